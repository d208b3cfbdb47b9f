//! PQTR and its cross-validation as methods. Resamples share their passes.

use ndarray::Array1;

use super::cv::{CvFit, CvOptions, at_each_ridge, fit_cv};
use super::fit::fit_quantiles;
use super::options::{Options, per_axis};
use super::reduction::Plan;
use super::regression::regress;
use crate::control::Control;
use crate::error::Result;
use crate::method::{Fit, Method, Replicate, expand};
use crate::study::{Data, Folds, Sample};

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
                Ok(Replicate { coef })
            });
            Ok(replicates.collect())
        })
    }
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
