//! Paths from a heavy penalty to a light one. All folds, priors and levels share each pass.

use ndarray::{ArcArrayD, Array1, Array2, Axis, concatenate};

use super::factors::{COMPONENTS, Descent, Factors};
use super::prior::Prior;
use super::step::SmoothedLoss;
use crate::control::Control;
use crate::error::Result;
use crate::method::regress_covariates;
use crate::partial::{Options, Reduction, regress};
use crate::quantile::order_statistics;
use crate::study::{Data, Sample};
use crate::tensor::{Moments, contract_others};

/// The most stages in a path. Each halves the penalty.
const STAGES: usize = 28;
/// Stages without a gain before a path may end.
const PATIENCE: usize = 3;
/// A path has overfitted once its own residuals are below this fraction of the held-out ones, or
/// its held-out loss is this many noise units above its best.
const OVERFITTED_NOISE: f64 = 0.5;
const OVERFITTED_LOSS: f64 = 10.0;
/// The bandwidth of the smoothed loss, in units of the held-out noise. Smoothing costs the median
/// least, and makes it more efficient, so it gets more.
const BANDWIDTH: f64 = 1.0;
const MEDIAN_BANDWIDTH: f64 = 2.0;
/// An exact fit still needs a bandwidth: this fraction of what the covariates alone leave.
const LEAST_NOISE: f64 = 1e-9;
/// Where ties leave no median distance, the noise is this fraction of the distances' upper decile.
const TIED_NOISE: f64 = 0.1;
/// A noise below this fraction of the largest residual is rounding.
const ROUNDING: f64 = 1e-12;
/// A pass gives as many regressor values as the arrays have cells, within these limits (32 and
/// 512 MB). Fits that need more take several passes.
const REGRESSORS: [usize; 2] = [4_000_000, 64_000_000];

/// The data of a refined fit. The first sample holds everyone, and each other leaves out a fold.
#[derive(Clone, Copy)]
pub(super) struct Study<'a> {
    pub data: &'a Data<'a>,
    pub folds: &'a [usize],
    pub samples: &'a [Sample],
    pub mean: &'a ArcArrayD<f64>,
    /// The standard deviation of a typical cell.
    pub spread: f64,
    pub options: &'a Options,
}

/// How the held-out subjects of all folds fared.
#[derive(Clone, Copy)]
pub(super) struct Score {
    /// Their summed check loss.
    pub loss: f64,
    /// The typical distance of their residuals from the median.
    pub noise: f64,
}

impl Study<'_> {
    /// Scores the arrays' part that each sample gives every subject, once the intercept and the
    /// covariates are fitted exactly to what it leaves.
    pub(super) fn score(
        &self,
        tau: f64,
        latent: impl Fn(usize) -> Array1<f64> + Sync,
    ) -> Result<Score> {
        let fits = self.options.control.map(1..self.samples.len(), |index| {
            let sample = &self.samples[index];
            regress_covariates(self.data, sample, latent(index), tau, &self.options.control)
                .map(|fit| sample.for_tuning(self.data, fit.predictions, tau))
                .map_err(|error| sample.blame(error))
        })?;
        let fitted: Array1<f64> =
            self.folds.iter().enumerate().map(|(i, &fold)| fits[fold][i]).collect();
        Ok(Score {
            loss: self.data.loss(0..fitted.len(), &fitted, tau),
            noise: noise(
                &self.samples[0],
                (&self.data.y - &fitted).select(Axis(0), &self.samples[0].subjects),
            ),
        })
    }
}

/// The median absolute deviation, with a floor for tied outcomes.
fn noise(sample: &Sample, residuals: Array1<f64>) -> f64 {
    let (masses, count) = (sample.masses.as_deref(), sample.total());
    let [median] = order_statistics(residuals.to_vec(), masses, [count / 2.0]);
    let distances = residuals.iter().map(|value| (value - median).abs()).collect();
    let [middle, high, most] =
        order_statistics(distances, masses, [count / 2.0, count * 9.0 / 10.0, count]);
    match middle.max(TIED_NOISE * high) {
        size if size > ROUNDING * most => size,
        _ => (most / count).max(f64::MIN_POSITIVE),
    }
}

/// Every sample's fit at one penalty.
pub(super) struct Stage {
    pub penalty: f64,
    /// At each level that the path serves.
    pub scores: Vec<Score>,
    pub factors: Vec<Factors>,
}

/// The fits of one level under one prior.
pub(super) struct Path<'a> {
    /// The level of its loss, and then any others that may use its fits.
    pub serves: Vec<f64>,
    pub prior: Prior,
    pub stages: Vec<Stage>,
    /// Of the outcomes: the noise that the covariates alone leave.
    pub unit: f64,
    /// Empty once the path has ended.
    descents: Vec<Descent<'a>>,
}

impl<'a> Path<'a> {
    pub(super) fn new(
        study: &Study<'a>,
        moments: &[Moments],
        level: usize,
        serves: Vec<f64>,
        unit: f64,
        prior: Prior,
    ) -> Result<Self> {
        let (Study { data, options, .. }, shape) = (*study, study.mean.shape());
        let descents =
            options.control.map(study.samples.iter().zip(moments), |(sample, moments)| {
                let on_axis = |(axis, &len)| prior.on_axis(len, moments.covariances.get(axis));
                let penalties: Vec<_> = shape.iter().enumerate().map(on_axis).collect();
                let (cross, first) = (moments.cross[level].view(), axes_in_turn(shape)[0]);
                let factors = Factors::start(cross, &penalties, first, &options.control)?;
                let latent = Array1::zeros(data.y.len());
                let plain =
                    regress_covariates(data, sample, latent.clone(), serves[0], &options.control)?;
                let targets =
                    (&data.y - &plain.predictions).select(Axis(0), &sample.subjects) / unit;
                Ok(Descent { sample, penalties, factors, targets, latent })
            })?;
        Ok(Self { serves, prior, stages: Vec::new(), unit, descents })
    }

    /// PQTR's own fit with one direction on each axis, as a path of one stage that has ended.
    pub(super) fn partial(
        study: &Study,
        tau: f64,
        reductions: &[&Reduction],
        unit: f64,
    ) -> Result<Self> {
        let Study { data, samples, options, .. } = *study;
        let fits = options.control.map(samples.iter().zip(reductions), |(sample, reduction)| {
            let mut directions = reduction.directions.clone();
            let fit = regress(data, sample, reduction, &vec![1; directions.len()], tau, options);
            let size = fit.map_err(|error| sample.blame(error))?.core.sum();
            directions[0] *= size * study.spread / unit;
            Ok((Factors(directions), &reduction.scores.values.column(0) * size))
        })?;
        let scores = vec![study.score(tau, |sample| fits[sample].1.clone())?];
        let factors = fits.into_iter().map(|fit| fit.0).collect();
        let stages = vec![Stage { penalty: 0.0, scores, factors }];
        Ok(Self { serves: vec![tau], prior: Prior::Partial, stages, unit, descents: Vec::new() })
    }

    /// The bandwidth follows the held-out residuals, since a flexible fit shrinks its own.
    fn loss(&self) -> SmoothedLoss {
        let noise = self.stages.last().map_or(1.0, |stage| stage.scores[0].noise / self.unit);
        let width = if self.serves[0] == 0.5 { MEDIAN_BANDWIDTH } else { BANDWIDTH };
        SmoothedLoss { tau: self.serves[0], bandwidth: width * noise.max(LEAST_NOISE) }
    }

    fn record(&mut self, study: &Study, penalty: f64) -> Result<()> {
        let latent = |sample: usize| &self.descents[sample].latent * self.unit;
        let scores = study.options.control.map(&self.serves, |&tau| study.score(tau, latent))?;
        let factors = self.descents.iter().map(|descent| descent.factors.clone()).collect();
        self.stages.push(Stage { penalty, scores, factors });
        if self.has_passed_its_best() {
            self.descents.clear();
        }
        Ok(())
    }

    /// A plateau alone does not end a path: a strong direction of the arrays that has nothing
    /// to do with the outcome can hide the others for many stages.
    fn has_passed_its_best(&self) -> bool {
        let (earlier, recent) = self.stages.split_at(self.stages.len().saturating_sub(PATIENCE));
        let least = |stages: &[Stage]| {
            stages.iter().map(|s| s.scores[0].loss).fold(f64::INFINITY, f64::min)
        };
        let (everyone, last) = (&self.descents[0], recent[recent.len() - 1].scores[0]);
        let own_noise = noise(
            everyone.sample,
            &everyone.targets - everyone.latent.select(Axis(0), &everyone.sample.subjects),
        ) * self.unit;
        let (rise, unit) = (least(recent) - least(earlier), last.noise);
        rise > -unit
            && (own_noise < OVERFITTED_NOISE * unit
                || last.loss - least(earlier) > OVERFITTED_LOSS * unit)
    }
}

/// The longest axis goes first, since it then needs no starting directions. An axis of length 1 has
/// nothing to fit.
fn axes_in_turn(shape: &[usize]) -> Vec<usize> {
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(shape[axis]));
    axes.truncate(shape.iter().filter(|&&len| len > 1).count().max(1));
    axes
}

fn room(data: &Data) -> usize {
    data.x
        .shape()
        .iter()
        .fold(data.y.len(), |all, len| all * len)
        .clamp(REGRESSORS[0], REGRESSORS[1])
}

/// About the values that the paths hold, given the number of `fits` under each prior.
pub(super) fn memory(data: &Data, fits: usize, control: &Control) -> usize {
    let (shape, count) = (data.x.shape(), data.y.len());
    let components = if shape.len() == 1 { 1 } else { COMPONENTS };
    let regressors = components * shape.iter().max().unwrap_or(&1);
    let step = regressors * count + regressors.min(count).pow(2);
    let stages = Prior::MOST * fits * STAGES * components * shape.iter().sum::<usize>();
    room(data).max(regressors * count) + control.threads().min(Prior::MOST * fits) * step + stages
}

/// Runs every path to its end.
pub(super) fn follow(study: &Study, paths: &mut [Path]) -> Result<()> {
    let (control, axes) = (&study.options.control, axes_in_turn(study.mean.shape()));
    let room = room(study.data);
    control.expect(STAGES * axes.len());
    for stage in 0..STAGES {
        let penalty = 0.5_f64.powi(stage as i32);
        let mut open: Vec<_> = paths.iter_mut().filter(|path| !path.descents.is_empty()).collect();
        for &axis in &axes {
            let mut fits = Vec::new();
            for path in &mut open {
                let loss = path.loss();
                fits.extend(path.descents.iter_mut().map(|descent| (descent, loss)));
            }
            let components = fits.iter().map(|fit| fit.0.factors.components()).max().unwrap_or(1);
            let each = components * study.mean.len_of(Axis(axis)) * study.folds.len();
            let passes = fits.chunks_mut((room / each).max(1));
            // Only small passes run side by side, so that memory does not grow with the threads.
            let serial = control.serial || room.max(each) > REGRESSORS[0];
            Control { serial, ..control.clone() }
                .map(passes, |fits| step_along(study, fits, axis, penalty))?;
            control.advance(1);
        }
        control.map(open, |path| path.record(study, penalty))?;
    }
    Ok(())
}

/// One pass over the arrays, and a step for each fit's factor of `axis`.
fn step_along(
    study: &Study,
    fits: &mut [(&mut Descent, SmoothedLoss)],
    axis: usize,
    penalty: f64,
) -> Result<()> {
    let control = &study.options.control;
    let turns = control.map(&mut *fits, |(fit, _)| fit.factors.turn_to(axis, &fit.penalties))?;
    let side_by_side = |axis: usize| -> Array2<f64> {
        let factors: Vec<_> = fits.iter().map(|(fit, _)| fit.factors.0[axis].view()).collect();
        let all = concatenate(Axis(1), &factors).expect("the factors of an axis are equally long");
        all.as_standard_layout().into_owned()
    };
    let factors: Vec<_> = (0..study.mean.ndim()).map(side_by_side).collect();
    let scales: Vec<f64> = turns.iter().flat_map(|turn| &turn.scales / study.spread).collect();
    let mut regressors =
        contract_others(study.data.x, study.mean.view(), axis, &factors, &scales, control)?;
    let (mut rest, mut jobs) = (regressors.view_mut(), Vec::new());
    for (fit, turn) in fits.iter_mut().zip(turns) {
        let (own, later) = rest.split_at(Axis(0), turn.scales.len());
        jobs.push((fit, turn, own));
        rest = later;
    }
    control.map(jobs, |((fit, loss), turn, own)| fit.step(turn, own, *loss, penalty, control))?;
    Ok(())
}
