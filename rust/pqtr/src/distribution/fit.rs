//! The distribution fit, step by step.

use ndarray::{Array1, ArrayD, Axis, s};

use super::calibration::{Calibrated, Calibration};
use super::cells::Cells;
use super::index::ArrayIndex;
use super::model::DistributionModel;
use super::outcome::Outcome;
use crate::control::Control;
use crate::ensemble::{self, Adjustment, Arrays, Cohort, Index, Learner, Loss, Prior, Trial};
use crate::error::Result;
use crate::linalg::scatter;
use crate::method::Caution;
use crate::study::{Data, Folds, Workload, wild_subjects};
use crate::tensor::{Source, Working, cells};

/// These paths are slow, and sharpen maps more than predictions.
const UNTRIED: [Prior; 2] = [Prior::Plain, Prior::LowVariance];
/// Other cells must beat the given ones by this much held-out log-likelihood, since their map is harder to read.
const CONVERSION_COST: f64 = 2.0;
/// Beyond this share of outcomes that are censored or alike, their median says little, so the loss is not robust.
const COARSE: f64 = 0.3;
/// A score for the spread is cut off here.
const WIDEST: f64 = 4.0;

/// About this many cells, scattered over the arrays, are enough to choose among the kinds of cell.
const PILOT_CELLS: f64 = 16_384.0;

/// The settings of [`fit_distribution`], which are also its [`Method`](crate::Method).
///
/// Build it with `..DistributionOptions::default()`, since it may gain fields.
#[derive(Clone, Debug, Default)]
pub struct DistributionOptions {
    /// Threads and interruption.
    pub control: Control,
}

/// The result of [`fit_distribution`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DistributionFit {
    /// What predicts.
    pub model: DistributionModel,
    /// The mean rise of the location, on the scale `g`, for a unit rise of each of the model's cells.
    pub coef: ArrayD<f64>,
    /// The same for the log spread. It is zero unless the data show that the spread follows the array.
    pub spread_coef: ArrayD<f64>,
    /// The same as `coef`, for each covariate with the array held fixed.
    pub gamma: Array1<f64>,
    /// Each subject's location, from indices that were fitted without it.
    pub locations: Array1<f64>,
    /// Its spread, likewise.
    pub spreads: Array1<f64>,
    /// Every prior that was tried for the location's index.
    pub trials: Vec<Trial>,
    /// The factor on each subject's weight: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// The fold of each subject, from 0.
    pub folds: Vec<usize>,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
    /// Faults of the data that it noticed.
    pub cautions: Vec<Caution>,
    /// Whether the likelihood reached its maximum.
    pub converged: bool,
}

/// Fits each subject's whole outcome distribution, with nothing to tune.
///
/// The outcome may be skewed, bounded, tied, one of a few classes, or a [censored](Data::with_events) time.
///
/// ```
/// use ndarray::{Array3, Axis, s};
/// use pqtr::{Control, Data, DistributionOptions, Folds, Subjects};
///
/// let scans = Array3::from_shape_fn((150, 5, 4), |(i, j, k)| ((i * i * (j + 7 * k + 1)) as f64).sin());
/// let diagnosis = (&scans.slice(s![.., 0, 0]) + &scans.slice(s![.., 0, 1])).mapv(|risk| f64::from(risk > 0.5));
/// let x = Subjects::from_array(scans.view(), Axis(0))?;
/// let fit = pqtr::fit_distribution(&Data::new(&x, diagnosis.view()), &Folds::default(), &DistributionOptions::default())?;
/// let risks = fit.model.predict(&x, None, &Control::default())?.probabilities()?;
/// assert!((&risks.column(1) - &diagnosis).abs().mean() < Some(0.1));
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn fit_distribution(
    data: &Data,
    folds: &Folds,
    options: &DistributionOptions,
) -> Result<DistributionFit> {
    let control = &data.checked_with_events(1 << 10, &options.control)?;
    let partition = &folds.partition(data.y.len())?;
    let copies = Working::memory(data.y.len(), data.x.shape().iter().product());
    let more = ensemble::memory(data, partition, control) + copies;
    Workload { samples: 1, levels: 4, scores: 0, more }.check_without_covariances(data)?;
    // Faults of the outcomes show before the arrays are read.
    Outcome::new(data, cells(&data.masses_or_ones()))?;
    control.enter(|| {
        let (cohort, given) = Cohort::with_arrays(data, partition, control)?;
        let (trust, adjustment) = (given.trust.clone(), &cohort.adjustment);
        let outcome = &Outcome::new(data, cells(&adjustment.masses))?;
        let centred = adjustment.design.slice(s![.., 1..]);
        let z_scale = centred.map_axis(Axis(0), |own| {
            Some(adjustment.root_mean_square(own)).filter(|&size| size > 0.0).unwrap_or(1.0)
        });
        let calibration = Calibration {
            outcome,
            masses: adjustment.masses.view(),
            covariates: &centred / &z_scale,
            control,
        };

        let plain = calibration.linear(None)?;
        let candidates = Cells::candidates(&given, control)?;
        let converted: Vec<_> = candidates.iter().map(|cells| cells.of(data.x, control)).collect();
        let (choice, arrays, rescaled) =
            choose_cells(&cohort, &calibration, &plain, (data.x, given), &converted)?;

        let priors: Vec<_> =
            Prior::ALL.into_iter().filter(|prior| !UNTRIED.contains(prior)).collect();
        let learner = Learner::new(&cohort, &arrays, &priors)?;
        let loss = if outcome.coarseness > COARSE { Loss::Squared } else { Loss::Robust };
        let location = learner.locate(&calibration.target(&plain, &rescaled), loss)?;
        let index = standardised(adjustment, &location.index.held_out);
        let located = calibration.flexible(index.view(), location.credit, None)?;
        let spread =
            learner.follow(&located.solution.spread_scores.mapv(|score| score.min(WIDEST)))?;
        let fit = calibration.flexible(
            index.view(),
            location.credit,
            Some(standardised(adjustment, &spread.held_out).view()),
        )?;
        // Subjects of one group are taken as halfway between copies and strangers.
        let errors = calibration.errors(&fit, partition.distinctness.sqrt())?;

        let indices = [array_index(&learner, &location.index)?, array_index(&learner, &spread)?];
        let [slope, spread_slopes @ ..] =
            slopes(adjustment, &fit, [&index, &standardised(adjustment, &spread.held_out)]);
        let covariates = fit.terms.location.slice(s![..z_scale.len()]);
        Ok(DistributionFit {
            coef: &indices[0].map * slope,
            spread_coef: &indices[0].map * spread_slopes[0] + &indices[1].map * spread_slopes[1],
            gamma: &covariates / &z_scale + &indices[0].covariates.slice(s![1..]) * slope,
            converged: fit.solution.converged && errors.converged,
            model: DistributionModel {
                cells: choice.map_or(Cells::Given, |k| candidates[k].clone()),
                x_mean: arrays.mean.to_owned(),
                z_mean: adjustment.everyone().z_mean.clone(),
                z_scale,
                indices,
                terms: fit.terms,
                scale: fit.solution.scale,
                errors: errors.scale,
                time_offset: outcome.time_offset,
                is_positive: outcome.time_offset.is_some() || outcome.scale.values[0] >= 0.0,
                horizon: outcome.horizon,
                classes: outcome.classes.clone(),
            },
            locations: fit.locations,
            spreads: fit.spreads,
            trials: location.trials,
            folds: partition.fold_of.clone(),
            dropped_covariates: adjustment.everyone().dropped(),
            cautions: Caution::about(wild_subjects(&trust)).into_iter().collect(),
            trust,
        })
    })
}

/// The cells in which a quick ridge fit gives the outcomes the highest held-out likelihood: their place among the
/// `converted`, unless they are the `given` ones, with their arrays and that fit.
fn choose_cells<'a>(
    cohort: &Cohort,
    calibration: &Calibration,
    plain: &Calibrated,
    (x, given): (&dyn Source, Arrays<'a>),
    converted: &'a [Working<'a>],
) -> Result<(Option<usize>, Arrays<'a>, Calibrated)> {
    let adjustment = &cohort.adjustment;
    // Each kind of cell may suit another scale of the outcome, so each gets a second fit on its own.
    let numbers = Array1::range(1.0, given.x.cells() as f64 + 0.5, 1.0);
    let varying = given.per_unit.iter().filter(|&&own| own > 0.0).count() as f64;
    let is_picked = |number: f64| number > 0.0 && scatter(number as usize) * varying <= PILOT_CELLS;
    let places = given.whole(numbers.view());
    let picked: &Vec<usize> =
        &places.iter().enumerate().filter(|own| is_picked(*own.1)).map(|own| own.0).collect();
    let pilot = |x: &dyn Source| -> Result<Calibrated> {
        let some = Working::gathered(x, picked, adjustment.control).held()?;
        let arrays = Arrays::trusted(&some, adjustment.masses.view(), adjustment.control)?;
        let ridge = cohort.pilot(&arrays)?;
        let refit = |last: &Calibrated| {
            calibration.linear(Some(
                standardised(adjustment, &ridge(&calibration.target(plain, last))).view(),
            ))
        };
        refit(&refit(plain)?)
    };
    let fit = pilot(x)?;
    let (mut most, mut best) = (fit.solution.log_likelihood + CONVERSION_COST, (None, fit));
    for (k, x) in converted.iter().enumerate() {
        let fit = pilot(x)?;
        if fit.solution.log_likelihood > most {
            (most, best) = (fit.solution.log_likelihood, (Some(k), fit));
        }
    }
    let (choice, fit) = best;
    let Some(k) = choice else { return Ok((None, given, fit)) };
    drop(given);
    Ok((choice, Arrays::trusted(&converted[k], adjustment.masses.view(), adjustment.control)?, fit))
}

fn unit(adjustment: &Adjustment, held_out: &Array1<f64>) -> f64 {
    Some(adjustment.root_mean_square(held_out.view()))
        .filter(|&size| size > 0.0)
        .unwrap_or(f64::INFINITY)
}

fn standardised(adjustment: &Adjustment, held_out: &Array1<f64>) -> Array1<f64> {
    held_out / unit(adjustment, held_out)
}

/// The fit to everyone, in the terms of its held-out values: standardised, and cleared of the covariates.
fn array_index(learner: &Learner, index: &Index) -> Result<ArrayIndex> {
    let map = &index.maps.row(0) / unit(learner.adjustment, &index.held_out);
    let covariates =
        -learner.adjustment.least_squares.coefficients(learner.arrays.latent(map.view())?.view());
    Ok(ArrayIndex { map: learner.arrays.whole(map.view()), covariates })
}

/// The subjects' mean slope of the location along its index, and of the log spread along each index.
fn slopes(
    adjustment: &Adjustment,
    fit: &Calibrated,
    [location, spread]: [&Array1<f64>; 2],
) -> [f64; 3] {
    let mean =
        |index: &Array1<f64>, slope: fn(f64) -> f64| adjustment.mean(index.mapv(slope).view());
    let (own, others) = (fit.terms.location.slice(s![-3..]), fit.terms.spread.slice(s![-2..]));
    let bounded = |v: f64| (0.5 * v).cosh().powi(-2);
    [
        own[0]
            + own[1] * mean(location, |m| m / m.hypot(1.0))
            + own[2] * mean(location, |m| m.cosh().powi(-2)),
        others[0] * mean(location, bounded),
        others[1] * mean(spread, bounded),
    ]
}
