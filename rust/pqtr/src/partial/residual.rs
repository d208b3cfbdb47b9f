//! The working residual: which side of the covariate-only quantile each subject lies on.

use super::options::{Options, Ties};
use crate::error::{Error, Result};
use crate::quantile::order_statistics;
use crate::study::Sample;

/// A rank score within this of 0, ½ or 1 counts as equal to it.
const CLOSE: f64 = 1e-6;

pub(super) fn working_residual(sample: &Sample, tau: f64, options: &Options) -> Result<Vec<f64>> {
    let residual = match below_sample_quantile(sample, tau, options.ties) {
        Some(threshold) => sample.y.iter().map(|&y| tau - f64::from(y < threshold)).collect(),
        None => from_rank_scores(sample, tau, options)?,
    };
    let spread = residual.iter().fold(0.0_f64, |most, r| most.max((r - residual[0]).abs()));
    match (spread > 1e-9 * tau.min(1.0 - tau), options.ties) {
        (true, _) => Ok(residual),
        (false, Ties::Strict) => Err(Error::NoSignal(
            "every subject is on the same side of the covariate-only quantile; \
             let tied outcomes share, or use a less extreme tau",
        )),
        (false, Ties::Share) => Err(Error::NoSignal(
            "every subject is on the same side of the covariate-only quantile; \
             tau is too extreme for so few subjects, or the covariates determine y",
        )),
    }
}

/// A value that exactly the outcomes under the interpolated sample quantile are less than, or
/// `None` if covariates or ties call for rank scores.
fn below_sample_quantile(sample: &Sample, tau: f64, ties: Ties) -> Option<f64> {
    if !sample.covariates.is_empty() {
        return None;
    }
    // Ranks decide, not interpolated values, whose rounding would depend on the units.
    let rank = (sample.total() - 1.0) * tau;
    let [lower, upper] = [(rank * (1.0 + 1e-14)).floor(), (rank * (1.0 - 1e-14)).ceil()];
    let [low, high] = order_statistics(sample.y.clone(), sample.masses.as_deref(), [lower, upper]);
    let tied = low == high && count(sample, |member| sample.y[member] == high) > 1.5;
    (ties == Ties::Strict || !tied).then_some(high)
}

/// The number of subjects, with repeats, that `chosen` picks.
fn count(sample: &Sample, chosen: impl Fn(usize) -> bool) -> f64 {
    (0..sample.y.len()).filter(|&member| chosen(member)).map(|member| sample.mass(member)).sum()
}

fn from_rank_scores(sample: &Sample, tau: f64, options: &Options) -> Result<Vec<f64>> {
    let scores = sample.rank_scores(tau, options.solver, &options.control)?.scores;
    let fractional = count(sample, |member| scores[member] > CLOSE && scores[member] < 1.0 - CLOSE);
    let is_tied = options.ties == Ties::Share && fractional > sample.base().count() as f64 + 0.5;
    let residual = |score: f64| match is_tied {
        true => score - (1.0 - tau),
        false => tau - f64::from(score < 0.5 - CLOSE),
    };
    Ok(scores.into_iter().map(residual).collect())
}
