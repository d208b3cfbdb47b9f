//! Faults of the arrays that mislead PQTR, as far as its own two passes show them.

use ndarray::{Array1, Array2, Axis};

use crate::method::Caution;
use crate::study::{Sample, trust, wild_subjects};

/// Units differ if the standard deviations along an axis fall into two groups this many times apart, with
/// at least this share of the axis in the lower. An image's fading edge leaves no such gap.
const GAP: f64 = 30.0;
const SHARE: f64 = 0.1;

/// The first axis that mixes units, given the variances along each.
pub(super) fn mixed_units(variances: impl IntoIterator<Item = Array1<f64>>) -> Option<Caution> {
    let has_gap = |variances: Array1<f64>| {
        let mut sorted: Vec<f64> =
            variances.into_iter().filter(|&variance| variance > 0.0).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let first = ((SHARE * sorted.len() as f64).ceil() as usize).saturating_sub(1);
        sorted[first..].windows(2).any(|pair| pair[1] > GAP * GAP * pair[0])
    };
    variances.into_iter().position(has_gap).map(Caution::MixedUnits)
}

/// A wild subject draws the directions to itself, so its scores stand out.
pub(super) fn wild_scores(scores: &Array2<f64>, sample: &Sample) -> Option<Caution> {
    let lengths =
        scores.map_axis(Axis(1), |row| row.dot(&row).sqrt()).select(Axis(0), &sample.subjects);
    let members = wild_subjects(&trust(&lengths.to_vec(), sample.masses.as_deref()));
    Caution::about(members.into_iter().map(|member| sample.subjects[member]).collect())
}
