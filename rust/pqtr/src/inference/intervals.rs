//! Prediction intervals by conformalised quantile regression, calibrated on held-out folds.

use ndarray::{Array2, ArrayView2, Axis};

use super::validation::{Validation, cross_validate};
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::method::Method;
use crate::quantile::order_statistic;
use crate::study::{Data, Folds};
use crate::tensor::Source;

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
/// New subjects must be drawn as these were. The coverage is an average over them.
/// The method is [settled](Method::settle) first: were each fold to choose its own `u`, the margin
/// would suit none of them.
pub fn prediction_intervals<M: Method>(
    data: &Data,
    coverage: f64,
    method: &M,
    folds: &Folds,
) -> Result<PredictionIntervals<M::Settled>> {
    let rank = conformal_rank(coverage, data.y.len())?;
    data.refuse_weights()?;
    let taus = &[0.5 - coverage / 2.0, 0.5 + coverage / 2.0];
    let method = method.settle(data, taus, folds)?;
    let validation = cross_validate(data, taus, &method, folds)?;
    let fits = method.fit(data, taus, &folds.inner(&(0..data.y.len()).collect::<Vec<_>>())?)?;
    let margin = |bands: &Array2<f64>| {
        let excess = bands.outer_iter().zip(data.y).map(|(band, y)| (band[0] - y).max(y - band[1]));
        order_statistic(&mut excess.collect::<Vec<f64>>(), rank)
    };
    let mean_width = |bands: &Array2<f64>| {
        let widths = widen(bands.view(), margin(bands)).map_axis(Axis(1), |band| band[1] - band[0]);
        widths.mean().unwrap_or(0.0)
    };
    Ok(PredictionIntervals {
        margin: margin(&validation.predictions),
        width: mean_width(&validation.predictions),
        baseline_width: mean_width(&validation.baseline),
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

/// The rank, from 0, of the held-out score that a new one stays under with this probability.
fn conformal_rank(coverage: f64, subjects: usize) -> Result<usize> {
    let most = subjects as f64 / (subjects + 1) as f64;
    if !(coverage > 0.0 && coverage <= most) {
        let expected = format!("a value above 0 and, for {subjects} subjects, at most {most:.4}");
        return Err(invalid("coverage", expected, coverage));
    }
    Ok(((coverage * (subjects + 1) as f64 - 1e-9).ceil() as usize).clamp(1, subjects) - 1)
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
