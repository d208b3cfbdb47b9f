//! PQTR and its cross-validation as methods. Resamples and series share their passes.

use ndarray::{Array1, Axis};

use super::cv::{CvFit, CvOptions, at_each_ridge, fit_cv};
use super::fit::fit_quantiles;
use super::options::{Options, per_axis};
use super::reduction::Plan;
use super::regression::regress;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Basis, Columns};
use crate::method::{Fit, Method, Replicate, expand};
use crate::study::{Data, Folds, Sample};

/// Partial least squares of a series takes up to this many directions on an axis: the second where
/// cells are many, since further ones are then mostly noise.
const MOST_DIRECTIONS: [usize; 2] = [12, 3];
/// It leaves this many subjects for each score.
const SUBJECTS_PER_SCORE: usize = 6;
/// A score is collinear with the others if less than this fraction of the scores' size is left of it.
const COLLINEAR: f64 = 1e-8;

impl Method for Options {
    type Fit = Fit;
    type Settled = Self;

    fn control(&self) -> &Control {
        &self.control
    }

    fn with_control(&self, control: Control) -> Self {
        Self { control, ..self.clone() }
    }

    fn fit(&self, data: &Data, taus: &[f64], _: &Folds) -> Result<Vec<Fit>> {
        fit_quantiles(data, taus, self)
    }

    fn settle(&self, _: &Data, _: &[f64], _: &Folds) -> Result<Self> {
        Ok(self.clone())
    }

    /// Partial least squares of each series on the arrays, fold by fold.
    fn held_out_series(
        &self,
        data: &Data,
        series: &[Vec<f64>],
        folds: &Folds,
    ) -> Result<Vec<Vec<f64>>> {
        let (control, u) = (&self.control, &series_directions(data));
        let groups = &folds.assign(data.y.len())?;
        let samples = &Sample::all_and_each_fold(data, groups, control)?[1..];
        let own = |sample: &Sample, values: &Vec<f64>| {
            sample.subjects.iter().map(|&i| values[i]).collect::<Vec<_>>()
        };
        let sets = samples.iter().map(|s| s.as_set(series.iter().map(|one| own(s, one)).collect()));
        let taus = &vec![0.5; series.len()];
        let plan = Plan { data, groups, samples, taus, u: Some(u), options: self };
        let (_, reductions) = plan.reduce_along(sets.collect())?;
        control.map(series.iter().enumerate(), |(index, values)| {
            let mut predictions = vec![0.0; values.len()];
            for (sample, all) in samples.iter().zip(reductions.chunks(series.len())) {
                let scores = &all[index].scores.values;
                let training = scores.select(Axis(0), &sample.subjects);
                let mean = training.mean_axis(Axis(0)).unwrap_or_default();
                let design = Columns::from_transposed((training - &mean).t());
                let floor = COLLINEAR * design.norm();
                let basis = Basis::new(design, |_, _| floor, control)?;
                let weights = Array1::from(
                    basis.coefficients(&basis.vectors.projected(&own(sample, values))),
                );
                for i in (0..values.len()).filter(|&i| Some(groups[i]) == sample.left_out) {
                    predictions[i] = (&scores.row(i) - &mean).dot(&weights);
                }
            }
            Ok(predictions)
        })
    }

    fn refit(
        &self,
        data: &Data,
        taus: &[f64],
        _: &Folds,
        counts: &[Array1<f64>],
    ) -> Result<Vec<Result<Vec<Replicate>>>> {
        let u = self.u.as_ref().map(|u| per_axis("u", u, data.x.shape())).transpose()?;
        let (u, control, groups) = (u.as_deref(), &self.control, &vec![0; data.y.len()]);
        let samples =
            &control.map(counts, |counts| Sample::drawn(data, counts.clone(), control))?;
        let (_, reductions) = Plan { data, groups, samples, taus, u, options: self }.reduce()?;
        control.map(samples.iter().zip(reductions.chunks(taus.len())), |(sample, own)| {
            let replicates = taus.iter().zip(own).map(|(&tau, reduction)| {
                let core =
                    regress(data, sample, reduction, u.unwrap_or(&reduction.u()), tau, self)?.core;
                let coef = expand(data, &core, &reduction.directions, control)?;
                Ok(Replicate { coef, latent: reduction.scores.latent(&core) })
            });
            Ok(replicates.collect())
        })
    }
}

fn series_directions(data: &Data) -> Vec<usize> {
    let u = |d: usize| data.x.shape().iter().map(move |&len| len.min(d));
    let has_room = |&d: &usize| SUBJECTS_PER_SCORE * u(d).product::<usize>() <= data.y.len();
    let most = MOST_DIRECTIONS[usize::from(data.has_many_cells())];
    u((2..=most).take_while(has_room).last().unwrap_or(1)).collect()
}

impl Method for CvOptions {
    type Fit = CvFit;
    type Settled = Options;

    fn control(&self) -> &Control {
        &self.control
    }

    fn with_control(&self, control: Control) -> Self {
        Self { control, ..self.clone() }
    }

    fn fit(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Vec<CvFit>> {
        fit_cv(data, taus, folds, self)
    }

    /// The candidate with the least held-out loss at all levels together.
    fn settle(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Options> {
        let count = folds.count.min(Folds::default().count);
        let ridges = at_each_ridge(data, taus, &Folds { count, ..folds.clone() }, self)?;
        let loss = |&(levels, at): &(&Vec<CvFit>, usize)| -> f64 {
            levels
                .iter()
                .map(|one| one.candidates[at].loss.as_ref().unwrap_or(&f64::INFINITY))
                .sum()
        };
        let all = ridges
            .iter()
            .flat_map(|levels| (0..levels[0].candidates.len()).map(move |at| (levels, at)));
        let (levels, at) =
            all.min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or((&ridges[0], 0));
        Ok(self.at(Some(levels[0].candidates[at].u.clone()), levels[0].ridge))
    }
}
