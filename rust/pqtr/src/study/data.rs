//! The subjects of a study, and the checks on them.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, Ix2};

use crate::checks::{View, check_count, check_matrix, check_taus, check_vector, check_weights};
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::quantile::check_loss;
use crate::tensor::{Neighbours, Source, Subset, check_size};

/// The subjects of a study.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub(crate) x: &'a dyn Source,
    pub(crate) y: View<'a, f64>,
    pub(crate) z: View<'a, f64, Ix2>,
    pub(crate) weights: Option<View<'a, f64>>,
    /// Whether the weights count subjects even if they are fractions.
    pub(crate) are_masses: bool,
    pub(crate) event: Option<View<'a, bool>>,
    pub(crate) entry: Option<View<'a, f64>>,
    pub(crate) neighbours: &'a Neighbours,
}

impl<'a> Data<'a> {
    /// An array and an outcome for each subject.
    pub fn new(x: &'a dyn Source, y: ArrayView1<'a, f64>) -> Self {
        Self {
            x,
            y,
            z: no_covariates(x.count()),
            weights: None,
            are_masses: false,
            event: None,
            entry: None,
            neighbours: &Neighbours::Natural,
        }
    }

    /// Adds ordinary covariates, a row for each subject and no intercept. They are never reduced.
    pub fn with_covariates(self, z: ArrayView2<'a, f64>) -> Self {
        Self { z, ..self }
    }

    /// Adds a weight for each subject. A whole number equals repeating the subject that often.
    pub fn with_weights(self, weights: ArrayView1<'a, f64>) -> Self {
        Self { weights: Some(weights), are_masses: false, ..self }
    }

    /// Makes the outcomes times: of an event where `event` is true, and else of censoring. A subject had to
    /// outlive its `entry` to be in the data. Of the estimators, only [`fit_distribution`](crate::fit_distribution)
    /// takes these.
    pub fn with_events(
        self,
        event: ArrayView1<'a, bool>,
        entry: Option<ArrayView1<'a, f64>>,
    ) -> Self {
        Self { event: Some(event), entry, ..self }
    }

    /// Says which cells are next to each other.
    pub fn with_neighbours(self, neighbours: &'a Neighbours) -> Self {
        Self { neighbours, ..self }
    }

    /// The weights, with a mean of 1 among those that are not 0: in inference, each subject is one draw.
    pub(crate) fn sampling_weights(&self) -> Array1<f64> {
        self.weights.map_or_else(|| Array1::ones(self.y.len()), with_mean_of_one)
    }

    pub(crate) fn masses_or_ones(&self) -> Array1<f64> {
        self.masses().unwrap_or_else(|| Array1::ones(self.y.len()))
    }

    pub(crate) fn with_masses(self, masses: ArrayView1<'a, f64>) -> Self {
        let weights = Some(masses).filter(|masses| masses.iter().any(|&mass| mass != 1.0));
        Self { weights, are_masses: true, ..self }
    }

    /// How many subjects each stands for. Fractional weights have no unit, so they get a mean of 1.
    pub(crate) fn masses(&self) -> Option<Array1<f64>> {
        let weights = self.weights?;
        let top = weights.fold(0.0_f64, |top, weight| top.max(*weight));
        if self.are_masses || top < 1e9 && weights.iter().all(|weight| weight.fract() == 0.0) {
            return Some(weights.to_owned());
        }
        Some(with_mean_of_one(weights))
    }

    /// The weighted check loss of some subjects, given everyone's fitted quantiles.
    pub(crate) fn loss(
        &self,
        subjects: impl Iterator<Item = usize>,
        fitted: &Array1<f64>,
        tau: f64,
    ) -> f64 {
        let weighted = |i: usize| (self.y[i] - fitted[i]) * self.weights.map_or(1.0, |w| w[i]);
        check_loss(subjects.map(weighted), tau)
    }

    /// Runs `job` on some subjects. An error still names a subject by its place among all.
    pub(crate) fn with_subset<T>(
        &self,
        subjects: &[usize],
        job: impl FnOnce(&Data) -> Result<T>,
    ) -> Result<T> {
        let (y, z) = (self.y.select(Axis(0), subjects), self.z.select(Axis(0), subjects));
        let weights = self.weights.map(|weights| weights.select(Axis(0), subjects));
        let event = self.event.map(|event| event.select(Axis(0), subjects));
        let entry = self.entry.map(|entry| entry.select(Axis(0), subjects));
        let x = &Subset { source: self.x, subjects };
        job(&Data {
            x,
            y: y.view(),
            z: z.view(),
            weights: weights.as_ref().map(|own| own.view()),
            event: event.as_ref().map(|own| own.view()),
            entry: entry.as_ref().map(|own| own.view()),
            ..*self
        })
        .map_err(|error| error.renumbered(|member| subjects[member]))
    }

    /// The same arrays and weights, with another outcome and no covariates.
    pub(crate) fn with_series(self, y: ArrayView1<'a, f64>) -> Self {
        Self { y, z: no_covariates(y.len()), event: None, entry: None, ..self }
    }

    /// In all the arrays.
    pub(crate) fn values(&self) -> usize {
        self.x.shape().iter().fold(self.x.count(), |values, &len| values.saturating_mul(len))
    }

    /// The cells inside any mask.
    pub(crate) fn cells(&self) -> usize {
        let inside = self.x.mask().map(|mask| mask.iter().filter(|&&inside| inside).count());
        inside.unwrap_or(self.x.shape().iter().product())
    }

    /// Checks the data and the levels, and gives the control for about `repeats` fits to them.
    pub(crate) fn checked(
        &self,
        taus: &[f64],
        repeats: usize,
        control: &Control,
    ) -> Result<Control> {
        check_taus(taus)?;
        if self.event.is_some() {
            return Err(invalid(
                "y",
                "outcomes without censoring, which only pqtr_distribution fits",
                "survival times",
            ));
        }
        self.checked_with_events(taus.len() * repeats, control)
    }

    /// As [`checked`](Self::checked), for a method that has no levels and takes censored times.
    pub(crate) fn checked_with_events(&self, repeats: usize, control: &Control) -> Result<Control> {
        self.check()?;
        let work = pass_work(self.x, self.x.shape().iter().sum());
        Ok(control.for_work(work.saturating_mul(repeats)))
    }

    fn check_times(&self) -> Result<()> {
        for (i, &time) in self.y.iter().enumerate() {
            let entry = self.entry.map_or(0.0, |entry| entry[i]);
            if time < 0.0 || entry < 0.0 {
                let (argument, found) = if time < 0.0 { ("y", time) } else { ("entry", entry) };
                return Err(invalid(argument, "no negative time", found).for_subject(i));
            } else if entry > 0.0 && entry >= time {
                return Err(invalid(
                    "entry",
                    format!("a time before the subject's last, {time}"),
                    entry,
                )
                .for_subject(i));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        check_size(self.x.count(), self.x.shape())?;
        self.neighbours.check(self.x.shape())?;
        check_vector("y", self.y, self.x.count())?;
        self.event.map_or(Ok(()), |event| check_count("event", event.len(), self.x.count()))?;
        self.entry.map_or(Ok(()), |entry| check_vector("entry", entry, self.x.count()))?;
        self.event.map_or(Ok(()), |_| self.check_times())?;
        if let Some(weights) = self.weights {
            check_weights(weights, self.x.count())?;
            if weights.iter().all(|&weight| weight == 0.0) {
                return Err(invalid("weights", "at least one positive value", "only zeros"));
            }
        }
        check_matrix("Z", self.z, self.x.count())
    }
}

fn with_mean_of_one(weights: ArrayView1<f64>) -> Array1<f64> {
    let relative = &weights / weights.fold(0.0_f64, |top, weight| top.max(*weight));
    &relative * (relative.iter().filter(|&&w| w > 0.0).count() as f64 / relative.sum())
}

/// About the arithmetic in a pass that reads the arrays and spends `per_cell` on each cell.
pub(crate) fn pass_work(x: &dyn Source, per_cell: usize) -> usize {
    x.shape().iter().fold(x.count() * (32 + per_cell), |work, &len| work.saturating_mul(len))
}

pub(crate) fn no_covariates(subjects: usize) -> ArrayView2<'static, f64> {
    ArrayView2::from_shape((subjects, 0), &[]).expect("an empty matrix needs no storage")
}
