//! Nested cross-validation: how a whole procedure, tuning included, does on subjects it never saw.

use ndarray::{Array1, Array2, Axis};

use super::hazards::Hazards;
use super::performance::{Judge, Performance, Predictions, gain_from_influence};
use crate::checks::check_taus;
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::method::{Fitted, Method, regress_covariates, uncross};
use crate::study::{Data, Folds, Sample, number_groups};
use crate::tensor::{Filled, gaps};
use crate::wald::Wald;

const MOST_REPEATS: usize = 1000;

/// The result of [`cross_validate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validation {
    /// For each level, over all subjects and repeats.
    pub overall: Vec<Performance>,
    /// For each fold and level. The folds of each repeat follow those of the one before.
    pub by_fold: Vec<Vec<Performance>>,
    /// For each of those folds, the shape of the core at each level; empty for a method that has none.
    pub u: Vec<Vec<Vec<usize>>>,
    /// Each subject's held-out quantiles in the first repeat, a column for each level. They do not cross.
    pub predictions: Array2<f64>,
    /// The same from the covariates alone.
    pub baseline: Array2<f64>,
    /// The fold of each subject in the first repeat, from 0.
    pub folds: Vec<usize>,
    /// The part of each group, or else of each subject, in the error of each level's gain.
    pub influence: Array2<f64>,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
}

impl Validation {
    /// Each level's gain, with its standard error.
    pub fn gains(&self) -> Vec<Wald> {
        let levels = self.overall.iter().zip(self.influence.columns());
        levels.map(|(own, influence)| gain_from_influence(own.gain, influence)).collect()
    }

    /// How far each level's gain exceeds that of `other`, which must be for the same subjects, groups and levels.
    pub fn compare(&self, other: &Self) -> Result<Vec<Wald>> {
        if self.influence.dim() != other.influence.dim() {
            return Err(invalid("other", "a validation of the same groups and levels", "another"));
        }
        let influence = &self.influence - &other.influence;
        let levels = self.overall.iter().zip(&other.overall).zip(influence.columns());
        Ok(levels
            .map(|((a, b), influence)| gain_from_influence(a.gain - b.gain, influence))
            .collect())
    }
}

/// Fits `method` to the subjects outside each fold, and predicts those inside.
///
/// A method that tunes itself does so on the training subjects alone, with the same groups and seed.
pub fn cross_validate(
    data: &Data,
    taus: &[f64],
    method: &impl Method,
    split: &Folds,
) -> Result<Validation> {
    cross_validate_repeatedly(data, taus, method, split, 1)
}

/// As [`cross_validate`], averaged over several random splits, whose seeds count up from that of `split`.
pub fn cross_validate_repeatedly(
    data: &Data,
    taus: &[f64],
    method: &impl Method,
    split: &Folds,
    repeats: usize,
) -> Result<Validation> {
    check_taus(taus)?;
    let control = &data.checked_with_events(taus.len() << 8, method.control())?;
    let most = if split.labels.is_some() { 1 } else { MOST_REPEATS };
    if !(1..=most).contains(&repeats) {
        return Err(invalid(
            "repeats",
            format!("a value from 1 to {MOST_REPEATS}, and 1 if folds are given"),
            repeats,
        ));
    }
    let (method, count) = (&method.with_control(control.without_progress()), data.y.len());
    let dropped_covariates = Sample::everyone(data, control)?.dropped();
    let (judge, everyone) = (Judge::new(data, taus)?, (0..count).collect::<Vec<_>>());
    control.expect(repeats * split.partition(count)?.folds.len());

    let (mut overall, mut by_fold, mut u) = (vec![Vec::new(); taus.len()], Vec::new(), Vec::new());
    let (mut losses, mut first) = ([(); 2].map(|()| Array2::zeros((count, taus.len()))), None);
    for repeat in 0..repeats as u64 {
        let split = &Folds { seed: split.seed.wrapping_add(repeat), ..split.clone() };
        let partition = split.partition(count)?;
        let run = Run { data, taus, method, split, middle: judge.middle() };
        let (found, cores) = run.each_fold(&partition.fold_of, &partition.folds, control)?;
        overall
            .iter_mut()
            .zip(judge.performance(&everyone, &found))
            .for_each(|(all, own)| all.push(own));
        by_fold.extend(partition.folds.iter().map(|fold| judge.performance(fold, &found)));
        u.extend(cores);
        losses[0] += &judge.losses(found.own.view());
        losses[1] += &judge.losses(found.baseline.view());
        first.get_or_insert((found, partition.fold_of));
    }
    let (Predictions { own: predictions, baseline, .. }, folds) = first.expect("there is a repeat");
    let overall = overall.iter().map(|all| Performance::mean(all)).collect();
    let influence = influence(&losses, split)?;
    Ok(Validation {
        overall,
        by_fold,
        u,
        predictions,
        baseline,
        folds,
        influence,
        dropped_covariates,
    })
}

/// By the delta method for a ratio of two sums.
fn influence([own, baseline]: &[Array2<f64>; 2], split: &Folds) -> Result<Array2<f64>> {
    let total = baseline.sum_axis(Axis(0)).mapv(|sum| if sum > 0.0 { sum } else { f64::INFINITY });
    let parts = (baseline * (own.sum_axis(Axis(0)) / &total) - own) / total;
    let (groups, count) = number_groups(split.groups.as_deref(), own.nrows())?;
    let mut sums = Array2::zeros((count, own.ncols()));
    groups
        .iter()
        .zip(parts.outer_iter())
        .for_each(|(&group, row)| sums.row_mut(group).scaled_add(1.0, &row));
    Ok(sums)
}

/// The shape of the core at each level.
type Cores = Vec<Vec<usize>>;

/// One split into folds.
struct Run<'a, M> {
    data: &'a Data<'a>,
    taus: &'a [f64],
    method: &'a M,
    split: &'a Folds,
    middle: f64,
}

impl<M: Method> Run<'_, M> {
    fn each_fold(
        &self,
        fold_of: &[usize],
        folds: &[Vec<usize>],
        control: &Control,
    ) -> Result<(Predictions, Vec<Cores>)> {
        let Self { data, taus, .. } = *self;
        let samples = Sample::all_and_each_fold(data, fold_of, control)?;
        let results = control.side_by_side(data.values()).map(
            samples[1..].iter().zip(folds),
            |(sample, fold)| {
                let found = self.one_fold(sample, fold);
                control.advance(1);
                found
            },
        )?;
        let gathered = |part: fn(&Predictions) -> &Array2<f64>| {
            let mut all = Array2::zeros((data.y.len(), taus.len()));
            for (fold, (found, _)) in folds.iter().zip(&results) {
                fold.iter()
                    .zip(part(found).outer_iter())
                    .for_each(|(&i, row)| all.row_mut(i).assign(&row));
            }
            all
        };
        let mut all = Predictions {
            own: gathered(|found| &found.own),
            baseline: gathered(|found| &found.baseline),
            rankings: gathered(|found| &found.rankings),
        };
        uncross(all.baseline.view_mut(), taus)?;
        Ok((all, results.into_iter().map(|(_, cores)| cores).collect()))
    }

    fn one_fold(&self, training: &Sample, held_out: &[usize]) -> Result<(Predictions, Cores)> {
        let Self { data, taus, method, split, middle } = *self;
        let (control, inner) = (method.control(), split.inner(&training.subjects)?);
        let refill = |x| {
            let masses = training.masses_among(data.y.len());
            Filled::new(x, gaps(x, Some(masses.view()), control)?.means.view(), control)
        };
        let filled = data.x.unfilled().map(refill).transpose()?;
        let data = &filled.as_ref().map_or(*data, |x| Data { x, ..*data });
        let fits = data.with_subset(&training.subjects, |data| method.fit(data, taus, &inner));
        let fits = fits.map_err(|error| training.blame(error))?;
        let averaged =
            training.unseen_levels.as_ref().map(|new| new.averaged(data, &training.z_mean));
        let data = &averaged.as_ref().map_or(*data, |z| Data { z: z.view(), ..*data });
        let hazards = data.event.map(|_| Hazards::new(data, training, control)).transpose()?;
        let plain = control.map(taus, |&tau| match &hazards {
            Some(hazards) => Ok(hazards.quantiles(tau)),
            None => {
                Ok(regress_covariates(data, training, Array1::zeros(data.y.len()), tau, control)?
                    .predictions)
            }
        })?;
        let (own, chances) = data.with_subset(held_out, |new| {
            Ok((
                method.predict(&fits, new.x, Some(new.z))?,
                method.exceedance(&fits, new.x, Some(new.z), middle)?,
            ))
        })?;
        let table = |entry: &dyn Fn(usize, usize) -> f64| {
            Array2::from_shape_fn(own.dim(), |(i, k)| entry(i, k))
        };
        let baseline = table(&|member, level| plain[level][held_out[member]]);
        let rankings =
            table(&|i, level| chances.as_ref().map_or(own[[i, level]], |chances| chances[i]));
        let core =
            |fit: &M::Fit| fit.linear().map_or(Vec::new(), |own| own.model.core.shape().to_vec());
        Ok((Predictions { own, baseline, rankings }, fits.iter().map(core).collect()))
    }
}
