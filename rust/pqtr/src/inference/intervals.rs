//! Prediction intervals by conformalised quantile regression, calibrated on held-out folds.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::validation::{Validation, cross_validate};
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::method::Method;
use crate::quantile::{order_statistics, typical_size};
use crate::study::{Data, Folds, Sample, number_groups};
use crate::tensor::Source;
use crate::wald::Wald;

/// However many covariates there are, the fitted levels need not be nearer the median than this.
const WIDEST_TAIL: f64 = 0.3;
/// The chance that groups differ more than is allowed for.
const DOUBT: f64 = 0.1;

/// The result of [`prediction_intervals`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictionIntervals<M: Method> {
    /// The method, as it was settled.
    pub method: M,
    /// The fits of the lower and the upper quantile to all subjects.
    pub fits: Vec<M::Fit>,
    /// How far both quantiles move outwards. It may be negative.
    pub margin: f64,
    /// Their held-out performance, without the margin.
    pub validation: Validation,
    /// The mean width of the held-out intervals, with it.
    pub width: f64,
    /// The same from the covariates alone.
    pub baseline_width: f64,
}

/// Fits two quantiles, and finds the margin that gives their held-out versions this `coverage`.
///
/// New subjects, or with groups new groups, must be drawn as these were. The coverage is an average over them.
/// The method is [settled](Method::settle) first: were each fold to choose its own `u`, the margin
/// would suit none of them.
pub fn prediction_intervals<M: Method>(
    data: &Data,
    coverage: f64,
    method: &M,
    folds: &Folds,
) -> Result<PredictionIntervals<M::Settled>> {
    if data.event.is_some() {
        return Err(invalid("y", "outcomes without censoring, to calibrate on", "survival times"));
    }
    let control = &data.checked(&[0.5], 1, method.control())?;
    let (sample, weights) = (Sample::everyone(data, control)?, data.sampling_weights());
    check_coverage(coverage, sample.y.len())?;
    // A quantile with fewer subjects beyond it than coefficients is only an envelope. The margin makes up the rest.
    let least = ((sample.base().count() + 1) as f64 / sample.y.len() as f64).min(WIDEST_TAIL);
    let tail = (0.5 - coverage / 2.0).max(least);
    let taus = &[tail, if tail > least { 0.5 + coverage / 2.0 } else { 1.0 - tail }];
    let method = method.settle(data, taus, folds)?;
    let validation = cross_validate(data, taus, &method, folds)?;
    let fits = method.fit(data, taus, &folds.inner(&(0..data.y.len()).collect::<Vec<_>>())?)?;
    let groups = number_groups(folds.groups.as_deref(), data.y.len())?;
    let width = |bands: &Array2<f64>, margin: f64| {
        weights.dot(&widen(bands.view(), margin).map_axis(Axis(1), |band| band[1] - band[0]))
            / weights.sum()
    };
    let margin = |bands: &Array2<f64>| {
        let excess = bands.outer_iter().zip(data.y).map(|(band, y)| (band[0] - y).max(y - band[1]));
        let rank = (coverage * (sample.y.len() + 1) as f64 - 1e-9).ceil() - 1.0;
        let [margin] = order_statistics(excess.collect(), weights.as_slice(), [rank.max(0.0)]);
        let misses = &data.y - bands.sum_axis(Axis(1)) / 2.0;
        Ok(margin
            + 0.5
                * width(bands, margin)
                * (for_few_groups(&misses, &weights, &groups, coverage)? - 1.0))
    };
    let [own, plain]: [Result<f64>; 2] =
        [&validation.predictions, &validation.baseline].map(margin);
    let (margin, plain) = (own?, plain?);
    Ok(PredictionIntervals {
        margin,
        width: width(&validation.predictions, margin),
        baseline_width: width(&validation.baseline, plain),
        method,
        fits,
        validation,
    })
}

/// Moves the first and last entry of each row outwards, or inwards as far as their middle.
pub fn widen(quantiles: ArrayView2<f64>, margin: f64) -> Array2<f64> {
    let mut limits = Array2::zeros((quantiles.nrows(), 2));
    for (mut out, band) in limits.outer_iter_mut().zip(quantiles.outer_iter()) {
        if let (Some(low), Some(high)) = (band.first(), band.last()) {
            let middle = 0.5 * (low + high);
            (out[0], out[1]) = (middle.min(low - margin), middle.max(high + margin));
        }
    }
    limits
}

/// The factor on the intervals' width for a new group, when a few groups say little of how groups differ.
///
/// It is Student's quantile over the normal one, with Satterthwaite's degrees of freedom at an upper limit for the
/// groups' share of the variance of the `misses`, and a term for the error of their mean.
fn for_few_groups(
    misses: &Array1<f64>,
    weights: &Array1<f64>,
    (groups, count): &(Vec<usize>, usize),
    coverage: f64,
) -> Result<f64> {
    let unit = typical_size(misses.len(), |i| misses[i]);
    let mut sums = vec![[0.0; 2]; *count];
    for ((&group, miss), weight) in groups.iter().zip(misses).zip(weights) {
        sums[group] = [sums[group][0] + weight, sums[group][1] + weight * miss / unit];
    }
    let means: Array1<f64> =
        groups.iter().map(|&g| sums[g][1] / sums[g][0].max(f64::MIN_POSITIVE)).collect();
    let effective = weights.sum().powi(2) / sums.iter().map(|sum| sum[0].powi(2)).sum::<f64>();
    let (between, within) =
        (weights.dot(&means.pow2()), weights.dot(&(misses / unit - means).pow2()));
    let degrees = (effective - 1.0).max(1.0);
    let most =
        between * degrees / ChiSquared::new(degrees).map_or(degrees, |own| own.inverse_cdf(DOUBT));
    // Groups of one have no spread within, and the conformal rank allows for their number already.
    let share = (most / (most + within).max(f64::MIN_POSITIVE))
        * (1.0 - *count as f64 / groups.len() as f64);
    let limit = |degrees_of_freedom| {
        Wald { estimate: 0.0, std_error: 1.0, degrees_of_freedom }.interval(coverage)
    };
    let degrees =
        Some((degrees + 1.0) / share.powi(2)).filter(|&own| own < 1e5).unwrap_or(f64::INFINITY);
    Ok(limit(degrees)?[1] / limit(f64::INFINITY)?[1] * (1.0 + share / effective).sqrt())
}

fn check_coverage(coverage: f64, subjects: usize) -> Result<()> {
    let most = subjects as f64 / (subjects + 1) as f64;
    if !(coverage > 0.0 && coverage <= most) {
        let expected = format!("a value above 0 and, for {subjects} subjects, at most {most:.4}");
        return Err(invalid("coverage", expected, coverage));
    }
    Ok(())
}

impl<M: Method> PredictionIntervals<M> {
    /// A row of the lower and the upper limit for each new subject.
    pub fn predict(
        &self,
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let quantiles = self.method.with_control(control.clone()).predict(&self.fits, x, z)?;
        Ok(widen(quantiles.view(), self.margin))
    }
}
