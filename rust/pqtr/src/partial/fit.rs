//! A fit at given dimensions.

use ndarray::{ArcArrayD, Axis};

use super::cautions::wild_scores;
use super::options::{Options, per_axis};
use super::reduction::{Plan, Reduction};
use super::regression::{Regression, regress};
use crate::error::Result;
use crate::method::{Fit, LowRank};
use crate::study::{Data, Sample, Workload};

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
    let Regression { core, rest } = regress(data, sample, reduction, u, tau, options)?;
    let scores = reduction.scores.values.select(Axis(1), &reduction.scores.columns(u));
    let arrays =
        LowRank { core, directions: reduction.directions.clone(), scores, x_mean: x_mean.clone() };
    let mut fit = Fit::new(data, sample, tau, arrays, rest, &options.control)?;
    // A wild cell also looks like a unit of its own.
    fit.cautions.extend(wild_scores(&fit.scores, sample).or(reduction.mixed_units.clone()));
    Ok(fit)
}
