//! A fit at given dimensions.

use ndarray::{ArcArrayD, Array1, Array2, ArrayD, Axis, s};

use super::memory::Workload;
use super::model::Model;
use super::options::{Data, Options, per_axis};
use super::reduction::{Plan, Reduction};
use super::regression::{Regression, regress};
use super::sample::Sample;
use crate::error::Result;
use crate::tensor::{apply_mask, multiply_modes};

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
}

/// Partial quantile tensor regression at the level `tau`. The [crate's page](crate) has an example.
pub fn fit(data: &Data, tau: f64, options: &Options) -> Result<Fit> {
    Ok(fit_quantiles(data, &[tau], options)?.remove(0))
}

/// A [`fit`] for each level, all from the same two passes over the arrays.
pub fn fit_quantiles(data: &Data, taus: &[f64], options: &Options) -> Result<Vec<Fit>> {
    let options = &options.checked(data, taus, 1)?;
    let u = options.u.as_ref().map(|u| per_axis("u", u, data.x.shape())).transpose()?;
    let (u, control) = (u.as_deref(), &options.control);
    let groups = &vec![0; data.y.len()];
    let samples = &[Sample::everyone(data, control)?];
    u.map_or(Ok(()), |u| samples[0].check_room(u))?;
    let scores = u.map_or(Workload::usual_scores(data), |u| u.iter().product());
    Workload { samples: 1, levels: taus.len(), scores, more: 0 }.check(data, control)?;
    control.enter(|| {
        let (x_mean, reductions) = Plan { data, groups, samples, taus, u, options }.reduce()?;
        control.map(taus.iter().zip(&reductions), |(&tau, reduction)| {
            complete(
                data,
                &samples[0],
                reduction,
                &x_mean,
                u.unwrap_or(&reduction.u()),
                tau,
                options,
            )
        })
    })
}

/// The fit to all subjects, on the first `u` directions of their reduction.
pub(super) fn complete(
    data: &Data,
    sample: &Sample,
    reduction: &Reduction,
    x_mean: &ArcArrayD<f64>,
    u: &[usize],
    tau: f64,
    options: &Options,
) -> Result<Fit> {
    let regression = regress(data, sample, reduction, u, tau, options)?;
    assemble(data, sample, reduction, x_mean, regression, tau, options)
}

/// The coefficient array of a core on the first of the `directions`.
pub(super) fn expand(
    data: &Data,
    core: &ArrayD<f64>,
    directions: &[Array2<f64>],
    options: &Options,
) -> Result<ArrayD<f64>> {
    let factors = directions.iter().zip(core.shape()).map(|(w, &count)| w.slice(s![.., ..count]));
    let coef = multiply_modes(core.view(), factors.enumerate(), &options.control)?;
    Ok(apply_mask(data.x, coef.into_owned()))
}

/// The fit that a regression on the first directions of a reduction amounts to.
pub(super) fn assemble(
    data: &Data,
    sample: &Sample,
    reduction: &Reduction,
    x_mean: &ArcArrayD<f64>,
    regression: Regression,
    tau: f64,
    options: &Options,
) -> Result<Fit> {
    let u = &regression.core.shape().to_vec();
    let leading = |(w, &count): (&Array2<f64>, &usize)| w.slice(s![.., ..count]).to_owned();
    let directions: Vec<_> = reduction.directions.iter().zip(u).map(leading).collect();
    let model = Model {
        coef: expand(data, &regression.core, &directions, options)?,
        tau,
        alpha: regression.alpha,
        gamma: regression.gamma,
        core: regression.core,
        directions,
        x_mean: x_mean.clone(),
        z_mean: sample.z_mean.clone(),
    };
    let residuals = &data.y - &regression.predictions;
    Ok(Fit {
        scores: reduction.scores.values.select(Axis(1), &reduction.scores.columns(u)),
        loss: data.loss(0..residuals.len(), &regression.predictions, tau),
        dropped_covariates: sample.dropped(),
        fitted: regression.predictions,
        converged: regression.converged,
        residuals,
        model,
    })
}
