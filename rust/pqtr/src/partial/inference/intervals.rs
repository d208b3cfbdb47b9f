//! Prediction intervals by conformalised quantile regression, calibrated on held-out folds.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::validation::{Method, Validation, cross_validate, train};
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::partial::cv::{CvOptions, fit_cv};
use crate::partial::fit::Fit;
use crate::partial::folds::Folds;
use crate::partial::model::predict_quantiles;
use crate::partial::options::{Data, Options};
use crate::quantile::order_statistic;
use crate::tensor::Source;

/// The result of [`prediction_intervals`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictionIntervals {
    /// The fits of the lower and the upper quantile to all subjects.
    pub fits: Vec<Fit>,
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
/// [`Method::Tuned`] chooses one `u` for both levels and all folds.
pub fn prediction_intervals(
    data: &Data,
    coverage: f64,
    method: &Method,
    folds: &Folds,
    options: &Options,
) -> Result<PredictionIntervals> {
    let rank = conformal_rank(coverage, data.y.len())?;
    let taus = &[0.5 - coverage / 2.0, 0.5 + coverage / 2.0];
    let (method, u) = match method {
        Method::Tuned(grid) => (&Method::Plain, Some(common_u(data, taus, grid, folds, options)?)),
        _ => (method, options.u.clone()),
    };
    let options = &Options { u, ..options.clone() };
    let validation = cross_validate(data, taus, method, folds, options)?;
    let fits = train(data, taus, method, folds.groups.clone(), folds.seed, options)?;
    let [(margin, width), (_, baseline_width)] = [&validation.predictions, &validation.baseline]
        .map(|bands| {
            let excess =
                bands.outer_iter().zip(data.y).map(|(band, y)| (band[0] - y).max(y - band[1]));
            let margin = order_statistic(&mut excess.collect::<Vec<f64>>(), rank);
            let widths: Array1<f64> =
                widen(bands.view(), margin).map_axis(Axis(1), |band| band[1] - band[0]);
            (margin, widths.mean().unwrap_or(0.0))
        });
    Ok(PredictionIntervals { fits, margin, validation, width, baseline_width })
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

/// The candidate with the least held-out loss at both levels together.
///
/// Were each fold to choose its own, the margin would suit none of them.
fn common_u(
    data: &Data,
    taus: &[f64],
    grid: &Option<Vec<Vec<usize>>>,
    folds: &Folds,
    options: &Options,
) -> Result<Vec<usize>> {
    data.refuse_weights()?;
    let cv = CvOptions::new(grid.clone(), Folds { count: folds.count.min(5), ..folds.clone() });
    let tuned = fit_cv(data, taus, &cv, options)?;
    let loss = |at: &usize| -> f64 {
        tuned
            .iter()
            .map(|level| level.candidates[*at].loss.as_ref().unwrap_or(&f64::INFINITY))
            .sum()
    };
    let best = (0..tuned[0].candidates.len()).min_by(|a, b| loss(a).total_cmp(&loss(b)));
    Ok(tuned[0].candidates[best.unwrap_or(0)].u.clone())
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

impl PredictionIntervals {
    /// A row of the lower and the upper limit for each new subject.
    pub fn predict(
        &self,
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let models: Vec<_> = self.fits.iter().map(|fit| fit.model.predictor()).collect();
        Ok(widen(predict_quantiles(&models, x, z, control)?.view(), self.margin))
    }
}
