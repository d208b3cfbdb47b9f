//! A fit that is linear in the array, and its intercept and covariates.

use ndarray::{ArcArrayD, Array1, Array2, ArrayD, s};

use super::caution::Caution;
use super::model::{Model, linear_predictor};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::largest;
use crate::quantile::Solver;
use crate::study::{Data, Sample};
use crate::tensor::{apply_mask, cells, multiply_modes};

/// A model, and how it fits the subjects that it was trained on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The coefficients.
    pub model: Model,
    /// A row of latent scores for each subject, in the row-major order of the core.
    pub scores: Array2<f64>,
    /// The fitted quantile of each subject.
    pub fitted: Array1<f64>,
    /// The outcomes less the fitted quantiles.
    pub residuals: Array1<f64>,
    /// The sum of the check losses.
    pub loss: f64,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
    /// Whether the last regression was proved to be at its minimum.
    pub converged: bool,
    /// Faults of the data that it noticed.
    pub cautions: Vec<Caution>,
}

impl AsRef<Self> for Fit {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// The part of a fit that every estimator gets from an exact quantile regression.
pub(crate) struct Unpenalised {
    pub alpha: f64,
    pub gamma: Array1<f64>,
    /// The fitted quantile of every subject, held out or not.
    pub predictions: Array1<f64>,
    pub converged: bool,
}

/// The arrays' part of a fit.
pub(crate) struct LowRank {
    pub core: ArrayD<f64>,
    /// For each axis, at least as many as the core uses.
    pub directions: Vec<Array2<f64>>,
    pub scores: Array2<f64>,
    pub x_mean: ArcArrayD<f64>,
}

impl Fit {
    pub(crate) fn new(
        data: &Data,
        sample: &Sample,
        tau: f64,
        LowRank { core, directions, scores, x_mean }: LowRank,
        Unpenalised { alpha, gamma, predictions, converged }: Unpenalised,
        control: &Control,
    ) -> Result<Self> {
        let leading = |(w, &count): (&Array2<f64>, &usize)| w.slice(s![.., ..count]).to_owned();
        let directions: Vec<_> = directions.iter().zip(core.shape()).map(leading).collect();
        let (coef, z_mean) = (expand(data, &core, &directions, control)?, sample.z_mean.clone());
        let model = Model { tau, alpha, gamma, coef, core, directions, x_mean, z_mean };
        Ok(Self::of_model(data, sample, model, scores, predictions, converged))
    }

    pub(crate) fn of_model(
        data: &Data,
        sample: &Sample,
        model: Model,
        scores: Array2<f64>,
        fitted: Array1<f64>,
        converged: bool,
    ) -> Self {
        let residuals = &data.y - &fitted;
        let is_tied = is_tied(sample, &residuals, &scores.dot(&model.core.flatten()));
        Self {
            loss: data.loss(0..fitted.len(), &fitted, model.tau),
            dropped_covariates: sample.dropped(),
            cautions: is_tied.then_some(Caution::Tied).into_iter().collect(),
            model,
            scores,
            residuals,
            fitted,
            converged,
        }
    }
}

/// Whether the arrays' part is nothing, and the fit passes through far more outcomes than it must.
fn is_tied(sample: &Sample, residuals: &Array1<f64>, latent: &Array1<f64>) -> bool {
    let rounding = 1e-9 * largest(cells(residuals));
    let on_the_fit = || sample.subjects.iter().filter(|&&i| residuals[i].abs() <= rounding).count();
    largest(cells(latent)) <= rounding
        && on_the_fit() > sample.base().count() + sample.subjects.len() / 10
}

/// The coefficient array of a core on the first of the `directions`.
pub(crate) fn expand(
    data: &Data,
    core: &ArrayD<f64>,
    directions: &[Array2<f64>],
    control: &Control,
) -> Result<ArrayD<f64>> {
    let factors = directions.iter().zip(core.shape()).map(|(w, &count)| w.slice(s![.., ..count]));
    let coef = multiply_modes(core.view(), factors.enumerate(), control)?;
    Ok(apply_mask(data.x, coef.into_owned()))
}

/// Fits the intercept and the covariates to what a known part of each subject's quantile, `latent`,
/// leaves.
pub(crate) fn regress_covariates(
    data: &Data,
    sample: &Sample,
    latent: Array1<f64>,
    tau: f64,
    control: &Control,
) -> Result<Unpenalised> {
    let left: Vec<f64> =
        sample.y.iter().zip(&sample.subjects).map(|(y, &i)| y - latent[i]).collect();
    let solution = sample.solve(sample.base(), left, tau, Solver::default(), control)?;
    let coefficients = sample.basis.coefficients(&solution.coordinates);
    let (alpha, gamma) =
        (sample.y_centre + coefficients[0], Array1::from(coefficients[1..].to_vec()));
    let predictions = linear_predictor(alpha, gamma.view(), sample.z_mean.view(), data.z, latent)?;
    Ok(Unpenalised { alpha, gamma, predictions, converged: solution.certified })
}
