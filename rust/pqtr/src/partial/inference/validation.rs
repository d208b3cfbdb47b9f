//! Nested cross-validation: how a whole procedure, tuning included, does on subjects it never saw.

use ndarray::{Array1, Array2, Axis};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::partial::cv::{CvOptions, fit_cv};
use crate::partial::fit::{Fit, fit_quantiles};
use crate::partial::folds::{Folds, number_groups};
use crate::partial::model::{Model, predict_quantiles, uncross};
use crate::partial::options::{Data, Options};
use crate::partial::refined::fit_refined;
use crate::partial::regression::regress_covariates;
use crate::partial::sample::Sample;
use crate::tensor::Subset;

/// Up to this many values in all, the folds are fitted side by side.
const SMALL: usize = 1 << 22;

/// The fit to validate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Method {
    /// [`fit`](crate::fit), with [`Options::u`].
    Plain,
    /// [`fit_cv`], over these candidates or the default ones.
    Tuned(Option<Vec<Vec<usize>>>),
    /// [`fit_refined`].
    Refined,
}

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
    /// The share of outcomes below the prediction, with those on it counted as half.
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
    /// For each fold, the shape of the core at each level.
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
    method: &Method,
    split: &Folds,
    options: &Options,
) -> Result<Validation> {
    let options = &options.checked(data, taus, 1 << 8)?;
    data.refuse_weights()?;
    let (control, count) = (&options.control, data.y.len());
    let folds = split.assign(count)?;
    let samples = Sample::all_and_each_fold(data, &folds, control)?;
    let inside = |fold: usize| (0..count).filter(|&i| folds[i] == fold).collect::<Vec<_>>();
    let inner =
        &Options { control: Control { progress: None, ..control.clone() }, ..options.clone() };
    let serial = control.serial || count * data.x.shape().iter().product::<usize>() > SMALL;
    control.expect(samples.len() - 1);
    let results = Control { serial, ..control.clone() }.map(
        samples[1..].iter().enumerate(),
        |(fold, sample)| {
            let fits = with_subset(data, &sample.subjects, |data| {
                let groups = split
                    .groups
                    .as_ref()
                    .map(|all| sample.subjects.iter().map(|&i| all[i]).collect());
                train(data, taus, method, groups, split.seed, inner)
            });
            let models: Vec<Model> =
                fits.map_err(|e| sample.blame(e))?.into_iter().map(|fit| fit.model).collect();
            let averaged = sample.strangers.as_ref().map(|new| new.averaged(data, &sample.z_mean));
            let data = &averaged.as_ref().map_or(*data, |z| Data { z: z.view(), ..*data });
            let predictors: Vec<_> = models.iter().map(Model::predictor).collect();
            let predict =
                |data: &Data| predict_quantiles(&predictors, data.x, Some(data.z), control);
            let predictions = with_subset(data, &inside(fold), predict)?;
            let plain =
                |&tau: &f64| regress_covariates(data, sample, Array1::zeros(count), tau, options);
            let baseline = control.map(taus, plain)?;
            control.advance(1);
            Ok((
                models.iter().map(|model| model.core.shape().to_vec()).collect(),
                predictions,
                baseline,
            ))
        },
    )?;

    let mut predictions = Array2::zeros((count, taus.len()));
    let (mut baseline, mut u) = (predictions.clone(), Vec::new());
    for (fold, (own, found, plain)) in results.into_iter().enumerate() {
        for (subject, row) in inside(fold).into_iter().zip(found.rows()) {
            predictions.row_mut(subject).assign(&row);
            baseline
                .row_mut(subject)
                .iter_mut()
                .zip(&plain)
                .for_each(|(to, fit)| *to = fit.predictions[subject]);
        }
        u.push(own);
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

/// Runs `job` on some subjects. An error still names a subject by its place among all.
fn with_subset<T>(
    data: &Data,
    subjects: &[usize],
    job: impl FnOnce(&Data) -> Result<T>,
) -> Result<T> {
    let (y, z) = (data.y.select(Axis(0), subjects), data.z.select(Axis(0), subjects));
    let x = Subset { source: data.x, subjects };
    job(&Data::new(&x, y.view()).with_covariates(z.view())).map_err(|mut error| {
        if let Error::NonFinite { subject, .. } = &mut error {
            *subject = subjects[*subject];
        }
        error
    })
}

/// The fits of a method to all of `data`.
pub(super) fn train(
    data: &Data,
    taus: &[f64],
    method: &Method,
    groups: Option<Vec<usize>>,
    seed: u64,
    options: &Options,
) -> Result<Vec<Fit>> {
    let count = number_groups(groups.as_deref(), data.y.len())?.1.clamp(2, 5);
    let folds = Folds { count, labels: None, groups, seed };
    Ok(match method {
        Method::Plain => fit_quantiles(data, taus, options)?,
        Method::Tuned(grid) => {
            let cv = CvOptions::new(grid.clone(), folds);
            fit_cv(data, taus, &cv, options)?.into_iter().map(|tuned| tuned.fit).collect()
        }
        Method::Refined => {
            fit_refined(data, taus, &folds, options)?.into_iter().map(|tuned| tuned.fit).collect()
        }
    })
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
