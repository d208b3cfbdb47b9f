//! The outcomes and covariates of the subjects that one fit is trained on.

use ndarray::Array1;

use super::data::Data;
use super::unseen_levels::UnseenLevels;
use super::workload::Workload;
use crate::checks::check_table_memory;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, largest, norm};
use crate::quantile::{Solution, Solver, order_statistic, solve};
use crate::tensor::SubjectSet;

/// A covariate is redundant if the others explain all but this fraction of its spread, as in R's `lm`.
const REDUNDANT: f64 = 1e-7;

pub(crate) struct Sample {
    /// The group that is held out, if any.
    pub left_out: Option<usize>,
    pub subjects: Vec<usize>,
    /// How many times each counts, if not once.
    pub masses: Option<Vec<f64>>,
    /// The outcomes less `y_centre`, which spares the solver a large offset.
    pub y: Vec<f64>,
    pub y_centre: f64,
    pub z_mean: Array1<f64>,
    /// The covariates in use, each with its index and its centred values.
    pub covariates: Vec<(usize, Vec<f64>)>,
    /// Of the intercept and all the covariates, with each row [weighted](Self::weigh).
    pub basis: Basis,
    /// The held-out subjects, if the covariates single them out.
    pub unseen_levels: Option<UnseenLevels>,
}

pub(crate) struct RankScores {
    pub scores: Vec<f64>,
    pub residuals: Vec<f64>,
}

fn blame(left_out: Option<usize>, error: Error) -> Error {
    match left_out {
        Some(fold) if !error.is_fatal() => Error::InFold { fold, cause: Box::new(error) },
        _ => error,
    }
}

impl Sample {
    fn without(data: &Data, folds: &[usize], fold: usize, control: &Control) -> Result<Self> {
        let (subjects, left_out) =
            ((0..folds.len()).filter(|&i| folds[i] != fold).collect(), Some(fold));
        let sample = Self::gather(data, subjects, data.masses(), control);
        Ok(Self { left_out, ..sample.map_err(|error| blame(left_out, error))? })
    }

    pub(crate) fn everyone(data: &Data, control: &Control) -> Result<Self> {
        Self::gather(data, (0..data.y.len()).collect(), data.masses(), control)
    }

    /// Each subject as many times as it was drawn.
    pub(crate) fn drawn(data: &Data, counts: Array1<f64>, control: &Control) -> Result<Self> {
        Self::gather(data, (0..data.y.len()).collect(), Some(counts), control)
    }

    /// The number of subjects, with repeats.
    pub(crate) fn total(&self) -> f64 {
        self.masses.as_ref().map_or(self.y.len() as f64, |masses| masses.iter().sum())
    }

    pub(crate) fn mass(&self, member: usize) -> f64 {
        self.masses.as_ref().map_or(1.0, |masses| masses[member])
    }

    /// The check loss is homogeneous, so a subject's mass is a factor on its row.
    pub(crate) fn weigh(&self, values: &mut [f64]) {
        weigh(values, self.masses.as_deref());
    }

    /// The quantile regression of `values` on columns that are weighted already.
    pub(crate) fn solve(
        &self,
        basis: &Columns,
        mut values: Vec<f64>,
        tau: f64,
        solver: Solver,
        control: &Control,
    ) -> Result<Solution> {
        self.weigh(&mut values);
        solve(basis, &values, tau, solver, control)
    }

    /// The rank scores and the residuals of the covariate-only fit.
    pub(crate) fn rank_scores(
        &self,
        tau: f64,
        solver: Solver,
        control: &Control,
    ) -> Result<RankScores> {
        let solution = self.solve(self.base(), self.y.clone(), tau, solver, control)?;
        if !solution.certified {
            return Err(Error::Breakdown("the covariate-only fit"));
        }
        let scores = solution.central_rank_scores(self.base(), self.masses.as_deref(), control)?;
        Ok(RankScores { scores, residuals: solution.residuals })
    }

    /// A value for each of `count` subjects from one for each member, with 0 for the others.
    pub(crate) fn scattered(
        &self,
        values: impl IntoIterator<Item = f64>,
        count: usize,
    ) -> Vec<f64> {
        let mut all = vec![0.0; count];
        self.subjects.iter().zip(values).for_each(|(&subject, value)| all[subject] = value);
        all
    }

    /// The mass of each of `count` subjects, which is 0 outside the sample.
    pub(crate) fn masses_among(&self, count: usize) -> Array1<f64> {
        self.scattered((0..self.y.len()).map(|member| self.mass(member)), count).into()
    }

    /// Values for each member, without the factor that [`weigh`](Self::weigh) gives them.
    pub(crate) fn unweighted(&self, values: &[f64]) -> Vec<f64> {
        values.iter().enumerate().map(|(member, value)| value / self.mass(member)).collect()
    }

    pub(crate) fn as_set(&self, weights: Vec<Vec<f64>>) -> SubjectSet<'_> {
        let (left_out, masses) = (self.left_out, self.masses.as_deref());
        SubjectSet { left_out, subjects: &self.subjects, masses, weights }
    }

    /// Everyone, and then the subjects outside each fold.
    pub(crate) fn all_and_each_fold(
        data: &Data,
        folds: &[usize],
        control: &Control,
    ) -> Result<Vec<Self>> {
        let last = folds.iter().copied().max().unwrap_or(0);
        Workload { samples: last + 2, levels: 1, scores: 1, more: 0 }.check(data, control)?;
        let mut samples = vec![Self::everyone(data, control)?];
        for fold in 0..=last {
            let unseen_levels =
                UnseenLevels::of_fold(data, folds, fold, &samples[0].subjects, samples[0].base());
            samples.push(Self { unseen_levels, ..Self::without(data, folds, fold, control)? });
        }
        Ok(samples)
    }

    /// The predictions by which to judge a candidate that was fitted to this sample.
    pub(crate) fn for_tuning(
        &self,
        data: &Data,
        mut predictions: Array1<f64>,
        tau: f64,
    ) -> Array1<f64> {
        self.unseen_levels
            .iter()
            .for_each(|unseen_levels| unseen_levels.calibrate(data, &mut predictions, tau));
        predictions
    }

    /// An orthonormal basis for the intercept and the covariates.
    pub(crate) fn base(&self) -> &Columns {
        &self.basis.vectors
    }

    /// The covariates that the intercept and the other covariates explain.
    pub(crate) fn dropped(&self) -> Vec<usize> {
        let is_dropped = |index: &usize| self.covariates.iter().all(|(kept, _)| kept != index);
        (0..self.z_mean.len()).filter(is_dropped).collect()
    }

    /// Names this sample's fold in an error.
    pub(crate) fn blame(&self, error: Error) -> Error {
        blame(self.left_out, error)
    }

    fn gather(
        data: &Data,
        mut subjects: Vec<usize>,
        masses: Option<Array1<f64>>,
        control: &Control,
    ) -> Result<Self> {
        subjects.retain(|&i| masses.as_ref().is_none_or(|masses| masses[i] > 0.0));
        let masses = masses.map(|masses| subjects.iter().map(|&i| masses[i]).collect::<Vec<_>>());
        let count = subjects.len();
        if count == 0 {
            return Err(Error::TooManyCoefficients { coefficients: 2, subjects: 0 });
        }
        let outcomes = || subjects.iter().map(|&i| data.y[i]);
        let y_centre = order_statistic(&mut outcomes().collect::<Vec<f64>>(), count / 2);
        let y: Vec<f64> = outcomes().map(|y| y - y_centre).collect();
        if !(largest(&y) * count as f64).is_finite() {
            return Err(Error::OutOfRange { argument: "y" });
        } else if count > 1 && is_rounding(&y, y_centre) {
            return Err(Error::Constant { argument: "y" });
        }

        check_table_memory((count, data.z.ncols()), 4)?;
        let mut design = Columns::zeros(count, 1 + data.z.ncols());
        design.column_mut(0).fill(1.0);
        let mut z_mean = Array1::zeros(data.z.ncols());
        let mut covariates = Vec::new();
        for (index, column) in data.z.columns().into_iter().enumerate() {
            let mut values: Vec<f64> = subjects.iter().map(|&i| column[i]).collect();
            z_mean[index] = centre(&mut values, masses.as_deref());
            if !norm(&values).is_finite() {
                return Err(Error::OutOfRange { argument: "Z" });
            } else if !is_rounding(&values, z_mean[index]) {
                design.column_mut(1 + index).copy_from_slice(&values);
            }
            covariates.push((index, values));
        }
        (0..design.count()).for_each(|j| weigh(design.column_mut(j), masses.as_deref()));
        let basis = Basis::new(design, |_, length| REDUNDANT * length, control)?;
        covariates.retain(|(index, _)| basis.redundant.iter().all(|(j, _)| *j != 1 + index));
        let sample = Self {
            left_out: None,
            subjects,
            masses,
            y,
            y_centre,
            z_mean,
            covariates,
            basis,
            unseen_levels: None,
        };
        sample.check_room(&[1])?;
        Ok(sample)
    }

    /// Refuses a core of shape `u` that would let the fit pass through every subject.
    pub(crate) fn check_room(&self, u: &[usize]) -> Result<()> {
        let (coefficients, subjects) =
            (self.base().count() + u.iter().product::<usize>(), self.y.len());
        match coefficients < subjects {
            true => Ok(()),
            false => Err(Error::TooManyCoefficients { coefficients, subjects }),
        }
    }

    /// `⌊(n − 1 − q)^(1 / m)⌋` in integers, for `m` axes longer than 1, or `limit` if that is less.
    pub(crate) fn root_of_room(&self, shape: &[usize], limit: usize) -> usize {
        let order = shape.iter().filter(|&&len| len > 1).count();
        let room = (self.total().round() as usize).saturating_sub(self.base().count());
        (1..=limit).take_while(|d| d.saturating_pow(order as u32) <= room).count()
    }
}

/// Whether deviations from `centre` are no more than its last bits.
fn is_rounding(deviations: &[f64], centre: f64) -> bool {
    largest(deviations) <= 4.0 * f64::EPSILON * centre.abs()
}

fn weigh(values: &mut [f64], masses: Option<&[f64]>) {
    values.iter_mut().zip(masses.unwrap_or_default()).for_each(|(value, mass)| *value *= mass);
}

/// Subtracts the mean, and returns it.
pub(crate) fn centre(values: &mut [f64], masses: Option<&[f64]>) -> f64 {
    let first = values[0];
    let shifted = values.iter().map(|value| value - first);
    let mean = first
        + match masses {
            Some(masses) => {
                shifted.zip(masses).map(|(value, mass)| value * mass).sum::<f64>()
                    / masses.iter().sum::<f64>()
            }
            None => shifted.sum::<f64>() / values.len() as f64,
        };
    values.iter_mut().for_each(|value| *value -= mean);
    mean
}
