//! The refined fit, step by step.

use ndarray::{Array1, Array2, s};

use super::level::{Level, Shared};
use super::tucker::{Tucker, most_scores};
use crate::control::Control;
use crate::ensemble::{self, Cohort, Learner, Prior, Trial};
use crate::error::Result;
use crate::method::{Caution, Fit, Method, Model, linear_predictor};
use crate::quantile::{check_loss, typical_size};
use crate::study::{Data, Folds, Sample, Workload, wild_subjects};
use crate::tensor::Source;

/// The settings of [`fit_refined`], which are also its [`Method`].
///
/// Build it with `..RefinedOptions::default()`, since it may gain fields.
#[derive(Clone, Debug, Default)]
pub struct RefinedOptions {
    /// Threads and interruption.
    pub control: Control,
}

impl Method for RefinedOptions {
    type Fit = RefinedFit;
    type Settled = Self;

    fn control(&self) -> &Control {
        &self.control
    }

    fn with_control(&self, control: Control) -> Self {
        Self { control }
    }

    fn fit(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Vec<RefinedFit>> {
        fit_refined(data, taus, folds, self)
    }

    fn settle(&self, _: &Data, _: &[f64], _: &Folds) -> Result<Self> {
        Ok(self.clone())
    }

    /// The fits to the folds, which its tuning makes anyway. The median's is the map that all levels share.
    fn held_out(&self, data: &Data, taus: &[f64], splits: &[Folds]) -> Result<Vec<Array2<f64>>> {
        let Some(first) = splits.first() else { return Ok(Vec::new()) };
        with_learner(data, taus, first, &self.control, |first, y| {
            let control = first.adjustment.control;
            control.side_by_side(data.values()).map(splits, |split| {
                let partition = split.partition(data.y.len())?;
                let cohort = Cohort::new(data, first.arrays, &partition, control)?;
                let learner = &first.refolded(&cohort);
                let shared = Shared::new(learner, &y.values, taus)?;
                let index = |&tau: &f64| match tau == 0.5 {
                    true => Ok(shared.location.index.times(shared.location.credit)),
                    false => Ok(shared.level(learner, &y.values, tau)?.index),
                };
                let indices = taus.iter().map(index).collect::<Result<Vec<_>>>()?;
                let maps: Vec<_> = indices.iter().map(|index| index.maps.view()).collect();
                Ok(learner.by_fold(&maps)? * y.unit)
            })
        })
    }

    /// The dense priors alone, so that one decomposition serves any number of series.
    fn held_out_series(
        &self,
        data: &Data,
        series: &[Vec<f64>],
        folds: &Folds,
    ) -> Result<Vec<Vec<f64>>> {
        let Some(first) = series.first() else { return Ok(Vec::new()) };
        with_learner(&data.with_series(first.into()), &[0.5], folds, &self.control, |learner, _| {
            self.control.map(series, |values| Ok(learner.held_out_mean(values.into())?.to_vec()))
        })
    }
}

/// The result of [`fit_refined`] at one level.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefinedFit {
    /// The fit to all subjects. Its core, directions and scores are those of the map's leading directions,
    /// up to 16 on an axis.
    pub fit: Fit,
    /// The most of those directions on an axis. At 0 the coefficient array is zero.
    pub rank: usize,
    /// For the map cut to each rank from 0, the mean over folds of the summed held-out check loss. The
    /// last is for the whole map, which is the fit.
    pub rank_losses: Vec<f64>,
    /// Every prior that was tried for the map that all levels start from.
    pub trials: Vec<Trial>,
    /// The factor on each subject's weight: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// The fold of each subject, from 0.
    pub folds: Vec<usize>,
}

impl AsRef<Fit> for RefinedFit {
    fn as_ref(&self) -> &Fit {
        &self.fit
    }
}

/// Fits a coefficient array to each level, with nothing to tune.
///
/// It fits low-rank, sparse and dense priors under a robust loss, and stacks them by how well they predict
/// held-out subjects. The levels share that map, and depart from it as far as the data show. It usually
/// estimates the array far better than [`fit_cv`](crate::fit_cv), and takes longer.
///
/// ```
/// use ndarray::{Array3, Axis, s};
/// use pqtr::{Data, Folds, RefinedOptions, Subjects};
///
/// let scans = Array3::from_shape_fn((80, 5, 4), |(i, j, k)| ((i * i * (j + 7 * k + 1)) as f64).sin());
/// let y = &scans.slice(s![.., 0, 0]) + &scans.slice(s![.., 0, 1]);
/// let x = Subjects::from_array(scans.view(), Axis(0))?;
/// let data = Data::new(&x, y.view());
/// let refined = pqtr::fit_refined(&data, &[0.5], &Folds::default(), &RefinedOptions::default())?;
/// assert!((refined[0].fit.model.coef[[0, 1]] - 1.0).abs() < 0.01);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn fit_refined(
    data: &Data,
    taus: &[f64],
    folds: &Folds,
    options: &RefinedOptions,
) -> Result<Vec<RefinedFit>> {
    with_learner(data, taus, folds, &options.control, |learner, y| {
        let shared = Shared::new(learner, &y.values, taus)?;
        let trials: Vec<_> = shared
            .location
            .trials
            .iter()
            .map(|trial| Trial { loss: trial.loss * y.unit, ..*trial })
            .collect();
        // Each level's passes use all threads, so in turn they need the least memory.
        taus.iter()
            .map(|&tau| {
                conclude(
                    data,
                    learner,
                    &trials,
                    shared.level(learner, &y.values, tau)?.times(y.unit),
                    tau,
                )
            })
            .collect()
    })
}

/// The centred outcomes, in a unit that keeps their squares in range.
struct Outcome {
    values: Array1<f64>,
    unit: f64,
}

impl Outcome {
    fn new(data: &Data, everyone: &Sample) -> Self {
        let unit = typical_size(everyone.y.len(), |i| everyone.y[i]).log2().floor().exp2();
        let mut values = Array1::zeros(data.y.len());
        everyone.subjects.iter().zip(&everyone.y).for_each(|(&i, y)| values[i] = y / unit);
        Self { values, unit }
    }
}

/// Checks the work, and runs `job` on a learner.
fn with_learner<T: Send>(
    data: &Data,
    taus: &[f64],
    folds: &Folds,
    control: &Control,
    job: impl FnOnce(&Learner, &Outcome) -> Result<T> + Send,
) -> Result<T> {
    let control = &data.checked(taus, 1 << 10, control)?;
    let partition = &folds.partition(data.y.len())?;
    let (scores, more) = (most_scores(data.x.shape()), ensemble::memory(data, partition, control));
    Workload { samples: 1, levels: taus.len(), scores, more }.check_without_covariances(data)?;
    control.enter(|| {
        let (cohort, arrays) = Cohort::with_arrays(data, partition, control)?;
        job(
            &Learner::new(&cohort, &arrays, &Prior::ALL)?,
            &Outcome::new(data, cohort.adjustment.everyone()),
        )
    })
}

/// Puts one level in the user's terms.
fn conclude(
    data: &Data,
    learner: &Learner,
    trials: &[Trial],
    level: Level,
    tau: f64,
) -> Result<RefinedFit> {
    let Learner { arrays, adjustment, partition, .. } = learner;
    let (control, everyone) = (adjustment.control, adjustment.everyone());
    let (maps, shape) = (&level.index.maps, arrays.x.shape());
    let latent = arrays.latent(maps.row(0))?;
    // The held-out indices were cleared of the covariates, so the map's own index must be too.
    let covariates = level.covariates - adjustment.least_squares.coefficients(latent.view());
    let (alpha, gamma) = (everyone.y_centre + covariates[0], covariates.slice(s![1..]).to_owned());
    let fitted =
        linear_predictor(alpha, gamma.view(), everyone.z_mean.view(), data.z, latent.clone())?;

    let mut tuckers = control
        .map(maps.outer_iter(), |map| Tucker::new(map, shape, &learner.axes.twins, control))?;
    let rank = if maps.row(0).iter().any(|&value| value != 0.0) { tuckers[0].rank() } else { 0 };
    let mut cuts = Array2::zeros((latent.len(), 1 + rank));
    let mut scores = Array2::zeros((latent.len(), tuckers[0].core.len()));
    let cores: Vec<_> = tuckers[1..].iter().map(|own| own.cuts(rank)).collect();
    arrays.x.scan(|first, rows| {
        let outputs =
            scores.outer_iter_mut().zip(cuts.outer_iter_mut()).zip(&partition.fold_of).skip(first);
        let subjects = arrays.x.folded(rows);
        let done = control.map(
            outputs.zip(subjects.outer_iter()),
            |(((mut scores, mut cuts), &fold), subject)| {
                scores.assign(&tuckers[0].scores(subject.view())?);
                cuts.assign(&cores[fold].dot(&tuckers[1 + fold].scores(subject)?));
                Ok(())
            },
        );
        done.map(drop)
    })?;
    if rank > 0 {
        cuts.column_mut(rank).assign(&learner.by_fold(&[maps.view()])?.column(0));
    }
    let rank_losses = control.map(cuts.columns(), |cut| {
        let residuals =
            adjustment.about_quantile((&data.y - everyone.y_centre - cut).view(), tau)?;
        Ok(check_loss(residuals * &adjustment.masses, tau) / partition.folds.len() as f64)
    })?;

    let Tucker { core, directions } = tuckers.swap_remove(0);
    let directions = arrays.window.padded_directions(&directions, data.x.shape());
    let (coef, x_mean, z_mean) =
        (arrays.whole(maps.row(0)), arrays.mean.clone(), everyone.z_mean.clone());
    let model = Model { tau, alpha, gamma, coef, core, directions, x_mean, z_mean };
    let mut fit = Fit::of_model(data, everyone, model, scores, fitted, level.converged);
    fit.cautions.extend(Caution::about(wild_subjects(&arrays.trust)));
    let (trials, trust) = (trials.to_vec(), arrays.trust.clone());
    Ok(RefinedFit { fit, rank, rank_losses, trials, trust, folds: partition.fold_of.clone() })
}
