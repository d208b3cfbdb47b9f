//! Subjects whose arrays lie far from everyone else's, as a wrong scale or a corrupt cell leaves them.

use crate::quantile::order_statistics;

/// Trust starts to fall at this multiple of the distance that nine subjects in ten stay within.
/// The upper decile, and not the median, spares the long tails that lesion maps have by nature.
const FAR: f64 = 4.0;
/// Trust falls as the fourth power of the distance, so that a subject's pull falls too.
const POWER: i32 = 4;
const NEGLIGIBLE: f64 = 1e-8;

/// A factor from 0 to 1 for each subject's mass, given its distance from the mean.
pub(crate) fn trust(distances: &[f64], masses: Option<&[f64]>) -> Vec<f64> {
    let total = masses.map_or(distances.len() as f64, |masses| masses.iter().sum());
    let [usual] = order_statistics(distances.to_vec(), masses, [0.9 * total]);
    let of = |distance: &f64| match FAR * usual / distance {
        // Where nine in ten are alike, the others are all the data there are.
        ratio if ratio < 1.0 && usual > 0.0 => (ratio.powi(POWER) - NEGLIGIBLE).max(0.0),
        _ => 1.0,
    };
    distances.iter().map(of).collect()
}

/// The subjects that are worth a user's look: those with less than half of the usual trust.
pub(crate) fn wild_subjects<'a>(trust: impl IntoIterator<Item = &'a f64>) -> Vec<usize> {
    trust.into_iter().enumerate().filter(|(_, trust)| **trust < 0.5).map(|(i, _)| i).collect()
}
