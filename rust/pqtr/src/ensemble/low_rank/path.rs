//! Paths from a heavy penalty to a light one. All folds and priors share each pass.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};

use super::factors::{COMPONENTS, Descent, Factors};
use super::penalty::{MOST, Penalty, candidates};
use super::step::SmoothedLoss;
use crate::control::Control;
use crate::ensemble::adjustment::Adjustment;
use crate::ensemble::arrays::Arrays;
use crate::ensemble::axes::Axes;
use crate::ensemble::family::{Family, exponential_weights};
use crate::ensemble::frame::Frame;
use crate::ensemble::loss::Loss;
use crate::ensemble::prior::Prior;
use crate::error::Result;
use crate::linalg::product;
use crate::tensor::{Source, cells, contract_others};

/// The most stages in a path. Each halves the penalty.
const STAGES: usize = 28;
/// Stages without a gain before a path may end.
const PATIENCE: usize = 3;
/// A path has overfitted once its own residuals are below this fraction of the held-out ones, or
/// its held-out loss is this many noise units above its best.
const OVERFITTED_NOISE: f64 = 0.5;
const OVERFITTED_LOSS: f64 = 10.0;
/// The bandwidth of the smoothed loss, in units of the held-out noise.
const BANDWIDTH: f64 = 2.0;
/// A stage loses a factor e of its weight for this many noise units of held-out loss.
const TEMPERATURE: f64 = 6.0;
/// An exact fit still needs a bandwidth: this fraction of what the covariates alone leave.
const LEAST_NOISE: f64 = 1e-9;
/// A pass gives as many regressor values as the arrays have cells, within these limits (32 and
/// 512 MB). Fits that need more take several passes.
const REGRESSORS: [usize; 2] = [4_000_000, 64_000_000];

#[derive(Clone, Copy)]
pub(crate) struct Study<'a> {
    pub arrays: &'a Arrays<'a>,
    pub axes: &'a Axes,
    pub frames: &'a [Arc<Frame<'a>>; 2],
    pub adjustment: &'a Adjustment<'a>,
    pub folds: &'a [usize],
    pub loss: Loss,
}

/// A family for each prior, given what the covariates leave of the outcome, and each sample's products of
/// the cells with that.
pub(crate) fn fit(
    study: Study,
    wanted: &[Prior],
    left: &Array1<f64>,
    crosses: ArrayView2<f64>,
) -> Result<Vec<Family>> {
    let Study { arrays, adjustment, .. } = study;
    let (control, unit) = (adjustment.control, study.loss.noise(adjustment, left.view()));
    let target = &(left / unit);
    // Whole arrays take their turns, so that memory does not grow with the threads.
    let values =
        study.frames.iter().map(|frame| frame.x().cells() * target.len()).max().unwrap_or(0);
    let each = candidates(arrays, study.axes).into_iter().zip(study.frames);
    let families = control.side_by_side(values / 2).map(each, |(mut priors, frame)| {
        let scales = &frame.scales;
        priors.retain(|prior| wanted.contains(prior));
        let crosses = &(&crosses * scales);
        let mut paths =
            control.map(priors, |prior| Path::new(study, target, crosses.view(), prior))?;
        follow(study, &mut paths, target, frame)?;
        control.map(paths, |path| {
            let mut family = path.average(study)?;
            family.index.held_out *= unit;
            family.index.maps *= &(scales * unit);
            arrays.blank_constant_cells(&mut family.index.maps);
            Ok(family)
        })
    })?;
    Ok(families.into_iter().flatten().collect())
}

/// Every sample's fit at one penalty, in units of the noise that the covariates alone leave.
struct Stage {
    penalty: f64,
    factors: Vec<Factors>,
    held_out: Array1<f64>,
    /// The summed loss of the held-out residuals, and their typical size.
    loss: f64,
    noise: f64,
}

/// The fits under one prior.
struct Path<'a> {
    prior: Prior,
    stages: Vec<Stage>,
    /// Empty once the path has ended.
    descents: Vec<Descent<'a>>,
}

impl<'a> Path<'a> {
    fn new(
        study: Study<'a>,
        target: &Array1<f64>,
        crosses: ArrayView2<f64>,
        prior: Prior,
    ) -> Result<Self> {
        let (control, shape) = (study.adjustment.control, study.arrays.x.shape());
        let on_axis = |(axis, &len)| Penalty::new(prior, study.axes, axis, len);
        let penalties: &Vec<_> = &shape.iter().enumerate().map(on_axis).collect();
        let crosses = study.arrays.x.folded(crosses);
        let descents = control.map(
            study.adjustment.samples.iter().zip(crosses.outer_iter()),
            |(sample, cross)| {
                let factors = Factors::start(cross, penalties, axes_in_turn(shape)[0], control)?;
                let (targets, latent) =
                    (target.select(Axis(0), &sample.subjects), Array1::zeros(target.len()));
                Ok(Descent { sample, penalties: penalties.clone(), factors, targets, latent })
            },
        )?;
        Ok(Self { prior, stages: Vec::new(), descents })
    }

    /// The bandwidth follows the held-out residuals, since a flexible fit shrinks its own.
    fn loss(&self) -> SmoothedLoss {
        SmoothedLoss { bandwidth: BANDWIDTH * self.stages.last().map_or(1.0, |stage| stage.noise) }
    }

    fn record(&mut self, study: Study, target: &Array1<f64>, penalty: f64) -> Result<()> {
        let Study { adjustment, folds, loss, .. } = study;
        let latent: Array1<f64> =
            folds.iter().enumerate().map(|(i, fold)| self.descents[1 + fold].latent[i]).collect();
        let residuals = loss.residuals(adjustment, (target - &latent).view())?;
        self.stages.push(Stage {
            penalty,
            factors: self.descents.iter().map(|descent| descent.factors.clone()).collect(),
            held_out: adjustment.cleared(latent.view()),
            loss: loss.total(adjustment, residuals.view()),
            noise: loss.noise(adjustment, residuals.view()).max(LEAST_NOISE),
        });
        if self.has_passed_its_best(study) {
            self.descents.clear();
        }
        Ok(())
    }

    /// The stages' average, with exponential weights that are tilted towards heavy penalties.
    fn average(&self, study: Study) -> Result<Family> {
        let stages = &self.stages;
        let best = stages.iter().min_by(|a, b| a.loss.total_cmp(&b.loss)).unwrap_or(&stages[0]);
        let costs = stages.iter().map(|stage| stage.loss / (TEMPERATURE * best.noise)).collect();
        let weights = exponential_weights(&costs, |stage| 1.0 / (1 + stage) as f64);
        let mut maps = Array2::zeros((study.adjustment.samples.len(), study.arrays.x.cells()));
        study.adjustment.control.each(maps.outer_iter_mut().enumerate(), |(sample, map)| {
            let terms = stages.iter().zip(&weights).filter(|stage| *stage.1 > 1e-9);
            Factors::write_sum(terms.map(|(stage, &weight)| (weight, &stage.factors[sample])), map)
        })?;
        let members: Vec<_> = stages.iter().map(|stage| stage.held_out.view()).collect();
        let members = ndarray::stack(Axis(1), &members).expect("a value for each subject");
        let penalties: Vec<f64> = stages.iter().map(|stage| stage.penalty).collect();
        Ok(Family::average(self.prior, &penalties, members.view(), &weights).with_maps(maps))
    }

    /// A plateau alone does not end a path: a strong direction of the arrays that has nothing
    /// to do with the outcome can hide the others for many stages.
    fn has_passed_its_best(&self, study: Study) -> bool {
        let (earlier, recent) = self.stages.split_at(self.stages.len().saturating_sub(PATIENCE));
        let least = |stages: &[Stage]| stages.iter().map(|s| s.loss).fold(f64::INFINITY, f64::min);
        let (everyone, last) = (&self.descents[0], &recent[recent.len() - 1]);
        let mut own = -&everyone.latent;
        everyone
            .sample
            .subjects
            .iter()
            .zip(&everyone.targets)
            .for_each(|(&i, target)| own[i] += target);
        least(recent) - least(earlier) > -last.noise
            && (study.loss.noise(study.adjustment, own.view()) < OVERFITTED_NOISE * last.noise
                || last.loss - least(earlier) > OVERFITTED_LOSS * last.noise)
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

fn room(count: usize, shape: &[usize]) -> usize {
    count.saturating_mul(shape.iter().product()).clamp(REGRESSORS[0], REGRESSORS[1])
}

/// About the values that the paths hold.
pub(crate) fn memory(count: usize, shape: &[usize], samples: usize, control: &Control) -> usize {
    let components = if shape.len() == 1 { 1 } else { COMPONENTS };
    let regressors = components * shape.iter().max().unwrap_or(&1);
    let step = regressors * count + regressors.min(count).pow(2);
    let stages = MOST * STAGES * (samples * components * shape.iter().sum::<usize>() + count);
    room(count, shape).max(regressors * count)
        + control.threads().min(MOST * samples) * step
        + stages
}

/// Runs every path to its end.
fn follow(study: Study, paths: &mut [Path], target: &Array1<f64>, frame: &Frame) -> Result<()> {
    let (control, shape) = (study.adjustment.control, study.arrays.x.shape());
    let (axes, room) = (axes_in_turn(shape), room(target.len(), shape));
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
            let each = components * frame.x().shape()[axis] * study.folds.len();
            let passes = fits.chunks_mut((room / each).max(1));
            // Only small passes run side by side, so that memory does not grow with the threads.
            let serial = control.serial || room.max(each) > REGRESSORS[0];
            Control { serial, ..control.clone() }
                .map(passes, |fits| step_along(study, fits, axis, penalty, frame))?;
            control.advance(1);
        }
        control.map(open, |path| path.record(study, target, penalty))?;
    }
    Ok(())
}

/// One pass over the arrays, and a step for each fit's factor of `axis`.
fn step_along(
    study: Study,
    fits: &mut [(&mut Descent, SmoothedLoss)],
    axis: usize,
    penalty: f64,
    frame: &Frame,
) -> Result<()> {
    let (control, x) = (study.adjustment.control, frame.x());
    let turns = control.map(&mut *fits, |(fit, _)| fit.factors.turn_to(axis, &fit.penalties))?;
    let side_by_side = |axis: usize| -> Array2<f64> {
        let factors: Vec<_> = fits.iter().map(|(fit, _)| fit.factors.0[axis].view()).collect();
        let all = concatenate(Axis(1), &factors).expect("the factors of an axis are equally long");
        frame.bases[axis].as_ref().map_or_else(
            || all.as_standard_layout().into_owned(),
            |basis| product(basis.t(), all.view()),
        )
    };
    let factors: Vec<_> = (0..x.shape().len()).map(side_by_side).collect();
    let scales: Vec<f64> = turns.iter().flat_map(|turn| turn.scales.iter().copied()).collect();
    let mut regressors =
        contract_others(x, cells(&frame.pending()), axis, &factors, &scales, control)?;
    let (mut rest, mut jobs) = (regressors.view_mut(), Vec::new());
    for (fit, turn) in fits.iter_mut().zip(turns) {
        let (own, later) = rest.split_at(Axis(0), turn.scales.len());
        jobs.push((fit, turn, own));
        rest = later;
    }
    control.map(jobs, |((fit, loss), turn, own)| {
        fit.step(turn, own, frame.bases[axis].as_ref(), *loss, penalty, control)
    })?;
    Ok(())
}
