//! The refined fit, step by step.

use ndarray::{Array1, Axis};

use super::blend::{self, Member, Tucker};
use super::path::{self, Path, Score, Study};
use super::prior::Prior;
use crate::control::Control;
use crate::error::Result;
use crate::method::{Fit, LowRank, Method, regress_covariates};
use crate::partial::{Options, Plan, Scores, twin_axes};
use crate::study::{Data, Folds, Sample, Workload};
use crate::tensor::project_onto_each;

/// A rank does about as well as the best within this many noise units of held-out loss.
const RANK_SLACK: f64 = 0.25;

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

    /// The fits to the folds that its tuning makes anyway.
    fn held_out(&self, data: &Data, folds: &Folds) -> Result<Array1<f64>> {
        Ok(fit_refined(data, &[0.5], folds, self)?.remove(0).held_out)
    }
}

/// One prior at one penalty, and how it did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What the penalty favours.
    pub prior: Prior,
    /// The level of its loss: the fit's own, or the median.
    pub tau: f64,
    /// The penalty's strength, relative to the variance of the regressors.
    pub penalty: f64,
    /// The mean over folds of the summed held-out check loss.
    pub loss: f64,
    /// Its weight in the average that the fit is cut from.
    pub weight: f64,
}

/// The result of [`fit_refined`] at one level.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefinedFit {
    /// The fit to all subjects.
    pub fit: Fit,
    /// The most directions that an axis keeps. At 0 the coefficient array is zero.
    pub rank: usize,
    /// For each rank from 0, the mean over folds of the summed held-out check loss.
    pub rank_losses: Vec<f64>,
    /// Every prior and penalty that was tried.
    pub trials: Vec<Trial>,
    /// The arrays' part of each subject's quantile, from the fit that left its fold out.
    held_out: Array1<f64>,
    /// The fold of each subject, from 0.
    pub folds: Vec<usize>,
}

impl AsRef<Fit> for RefinedFit {
    fn as_ref(&self) -> &Fit {
        &self.fit
    }
}

/// Fits a coefficient array of low rank to each level, with nothing to tune.
///
/// It minimises a smoothed check loss under several penalties, averages the fits that predict
/// held-out subjects best, and ends with an exact fit of the intercept and the covariates. It
/// usually estimates the array far better than [`fit_cv`](crate::fit_cv), and takes longer.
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
    let control = data.checked(taus, 1 << 10, &options.control)?;
    let options = &Options { control, ..Options::default() };
    let control = &options.control;
    // Held-out losses are weighed against the noise, so they must count subjects.
    let (given, masses) = (data, data.masses());
    let data = &Data { weights: masses.as_ref().map(|masses| masses.view()), ..*data };
    let folds = &folds.assign(data.y.len())?;
    let samples = &Sample::all_and_each_fold(data, folds, control)?;
    let (scores, more) = (
        blend::most_scores(data.x.shape()),
        path::memory(data, samples.len() * (1 + taus.len()), control),
    );
    Workload { samples: samples.len(), levels: 1 + taus.len(), scores, more }
        .check(data, control)?;
    control.enter(|| {
        // Where the arrays only shift the outcome, the median gives the best estimate for any level.
        let others = taus.iter().copied().filter(|&tau| tau != 0.5);
        let levels: &Vec<f64> = &std::iter::once(0.5).chain(others).collect();
        let plan = Plan { data, groups: folds, samples, taus: levels, u: None, options };
        let (moments, spread) = plan.moments()?;
        let mean = &moments[0].mean.to_shared();
        let study = &Study { data, folds, samples, mean, spread, options };
        let priors = Prior::candidates(&moments[0].covariances);
        let null = |tau: f64| study.score(tau, |_| Array1::zeros(folds.len()));
        let paths = control.map(levels.iter().enumerate(), |(level, &tau)| {
            let (serves, unit) =
                (if level == 0 { levels.clone() } else { vec![tau] }, null(tau)?.noise);
            control.map(&priors, |&prior| {
                Path::new(study, &moments, level, serves.clone(), unit, prior)
            })
        })?;
        let mut paths: Vec<Path> = paths.into_iter().flatten().collect();
        path::follow(study, &mut paths)?;
        let (_, reductions) = Plan { taus, u: Some(&vec![1; mean.ndim()]), ..plan }.reduce()?;
        for (level, &tau) in taus.iter().enumerate() {
            let own: Vec<_> = reductions.iter().skip(level).step_by(taus.len()).collect();
            match Path::partial(study, tau, &own, paths[0].unit) {
                Err(error) if error.is_fatal() => return Err(error),
                path => paths.extend(path),
            }
        }

        let twins = twin_axes(moments[0].cross[0].view(), &moments[0].covariances);
        control.map(taus, |&tau| {
            let mut refined =
                conclude(study, &blend::members(&paths, tau, null(tau)?), &twins, tau)?;
            refined.fit.loss = given.loss(0..folds.len(), &refined.fit.fitted, tau);
            Ok(refined)
        })
    })
}

/// Averages one level's stages, chooses the rank, and fits the intercept and the covariates.
fn conclude(study: &Study, members: &[Member], twins: &[usize], tau: f64) -> Result<RefinedFit> {
    let Study { data, samples, options, mean: x_mean, .. } = *study;
    let control = &options.control;
    let average = |sample| Tucker::of_average(study, members, sample, twins);
    let mut averages = control.map(0..samples.len(), average)?;
    let directions: Vec<_> = averages.iter().map(|tucker| tucker.directions.as_slice()).collect();
    let scores = project_onto_each(data.x, x_mean.view(), &directions, control)?;
    let scores: Vec<_> =
        scores.into_iter().zip(directions).map(|(s, w)| Scores::distinct(s, w)).collect();

    let highest = averages[0].core.shape().iter().copied().max().unwrap_or(1);
    let by_rank = control.map(0..=highest, |rank| {
        study.score(tau, |sample| scores[sample].latent(&averages[sample].core_of_rank(rank)))
    })?;
    let rank = simplest_good_rank(&by_rank);
    let latents: Vec<_> =
        scores.iter().zip(&averages).map(|(s, t)| s.latent(&t.core_of_rank(rank))).collect();
    let held_out = study.folds.iter().enumerate().map(|(i, fold)| latents[1 + fold][i]).collect();
    let core = averages[0].core_of_rank(rank);
    let rest = regress_covariates(data, &samples[0], scores[0].latent(&core), tau, control)?;
    let arrays = LowRank {
        scores: scores[0].values.select(Axis(1), &scores[0].columns(core.shape())),
        core,
        directions: averages.swap_remove(0).directions,
        x_mean: x_mean.clone(),
    };
    let fit = Fit::new(data, &samples[0], tau, arrays, rest, control)?;

    let per_fold = |score: &Score| score.loss / (samples.len() - 1) as f64;
    let trials = members.iter().map(|Member { path, stage, score, weight }| Trial {
        prior: path.prior,
        tau: path.serves[0],
        penalty: stage.penalty,
        loss: per_fold(score),
        weight: *weight,
    });
    let (trials, rank_losses) = (trials.collect(), by_rank.iter().map(per_fold).collect());
    Ok(RefinedFit { fit, rank, rank_losses, trials, held_out, folds: study.folds.to_vec() })
}

/// The lowest rank that does about as well as the best.
fn simplest_good_rank(by_rank: &[Score]) -> usize {
    let best = by_rank.iter().min_by(|a, b| a.loss.total_cmp(&b.loss)).unwrap_or(&by_rank[0]);
    by_rank.iter().position(|score| score.loss <= best.loss + RANK_SLACK * best.noise).unwrap_or(0)
}
