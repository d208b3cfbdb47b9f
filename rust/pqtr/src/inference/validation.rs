//! Nested cross-validation: how a whole procedure, tuning included, does on subjects it never saw.

use ndarray::{Array1, Array2};

use crate::control::Control;
use crate::error::Result;
use crate::method::{Fitted, Method, regress_covariates, uncross};
use crate::study::{Data, Folds, Sample};

/// Up to this many values in all, the folds are fitted side by side.
const SMALL: usize = 1 << 22;

/// How some held-out subjects fared at one level.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Performance {
    /// How many there are.
    pub subjects: usize,
    /// Their mean check loss.
    pub loss: f64,
    /// The same under the covariate-only model.
    pub baseline_loss: f64,
    /// `1 − loss / baseline_loss`: 0 if the arrays do not help, and 1 if they predict exactly.
    pub gain: f64,
    /// The fraction of outcomes below the prediction, with those on it counted as half.
    pub below: f64,
}

/// The result of [`cross_validate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validation {
    /// For each level, over all subjects.
    pub overall: Vec<Performance>,
    /// For each fold and level.
    pub by_fold: Vec<Vec<Performance>>,
    /// For each fold, the shape of the core at each level; empty for a method that has none.
    pub u: Vec<Vec<Vec<usize>>>,
    /// Each subject's held-out quantiles, a column for each level. They do not cross.
    pub predictions: Array2<f64>,
    /// The same from the covariates alone.
    pub baseline: Array2<f64>,
    /// The fold of each subject, from 0.
    pub folds: Vec<usize>,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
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
    let control = &data.checked(taus, 1 << 8, method.control())?;
    data.refuse_weights()?;
    let (method, count) = (&method.with_control(control.without_progress()), data.y.len());
    let folds = split.assign(count)?;
    let samples = Sample::all_and_each_fold(data, &folds, control)?;
    let inside = |fold: usize| (0..count).filter(|&i| folds[i] == fold).collect::<Vec<_>>();
    let serial = control.serial || count * data.x.shape().iter().product::<usize>() > SMALL;
    control.expect(samples.len() - 1);
    let results = Control { serial, ..control.clone() }.map(
        samples[1..].iter().enumerate(),
        |(fold, sample)| {
            let found = HeldOut::new(data, taus, method, split, sample, &inside(fold));
            control.advance(1);
            found
        },
    )?;

    let mut predictions = Array2::zeros((count, taus.len()));
    let (mut baseline, mut u) = (predictions.clone(), Vec::new());
    for (fold, found) in results.into_iter().enumerate() {
        for (member, subject) in inside(fold).into_iter().enumerate() {
            predictions.row_mut(subject).assign(&found.predictions.row(member));
            baseline.row_mut(subject).assign(&found.baseline.row(member));
        }
        u.push(found.u);
    }
    uncross(baseline.view_mut(), taus)?;
    let column = |table: &Array2<f64>, level| table.column(level).to_owned();
    let levels: Vec<_> =
        (0..taus.len()).map(|k| (taus[k], column(&predictions, k), column(&baseline, k))).collect();
    let judge = |subjects: Vec<usize>| {
        levels
            .iter()
            .map(|(tau, own, plain)| Performance::new(data, &subjects, *tau, own, plain))
            .collect()
    };
    let (overall, by_fold) =
        (judge((0..count).collect()), (0..u.len()).map(inside).map(judge).collect());
    let dropped_covariates = samples[0].dropped();
    Ok(Validation { overall, by_fold, u, predictions, baseline, folds, dropped_covariates })
}

/// One fold's predictions, with a row for each of its subjects and a column for each level.
struct HeldOut {
    predictions: Array2<f64>,
    baseline: Array2<f64>,
    u: Vec<Vec<usize>>,
}

impl HeldOut {
    fn new(
        data: &Data,
        taus: &[f64],
        method: &impl Method,
        split: &Folds,
        training: &Sample,
        held_out: &[usize],
    ) -> Result<Self> {
        let (control, inner) = (method.control(), split.inner(&training.subjects)?);
        let fits = data.with_subset(&training.subjects, |data| method.fit(data, taus, &inner));
        let fits = fits.map_err(|error| training.blame(error))?;
        let averaged =
            training.unseen_levels.as_ref().map(|new| new.averaged(data, &training.z_mean));
        let data = &averaged.as_ref().map_or(*data, |z| Data { z: z.view(), ..*data });
        let plain = control.map(taus, |&tau| {
            regress_covariates(data, training, Array1::zeros(data.y.len()), tau, control)
        })?;
        let baseline = |(member, level): (usize, usize)| plain[level].predictions[held_out[member]];
        Ok(Self {
            predictions: data
                .with_subset(held_out, |new| method.predict(&fits, new.x, Some(new.z)))?,
            baseline: Array2::from_shape_fn((held_out.len(), taus.len()), baseline),
            u: fits
                .iter()
                .map(|fit| fit.linear().map_or(Vec::new(), |own| own.model.core.shape().to_vec()))
                .collect(),
        })
    }
}

impl Performance {
    fn new(
        data: &Data,
        subjects: &[usize],
        tau: f64,
        own: &Array1<f64>,
        plain: &Array1<f64>,
    ) -> Self {
        let count = subjects.len() as f64;
        let [loss, baseline_loss] =
            [own, plain].map(|fitted| data.loss(subjects.iter().copied(), fitted, tau) / count);
        let side =
            |&i: &usize| 0.5 * (f64::from(data.y[i] < own[i]) + f64::from(data.y[i] <= own[i]));
        let gain = if loss == baseline_loss { 0.0 } else { 1.0 - loss / baseline_loss };
        Self {
            subjects: subjects.len(),
            loss,
            baseline_loss,
            gain,
            below: subjects.iter().map(side).sum::<f64>() / count,
        }
    }
}
