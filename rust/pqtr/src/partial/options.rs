//! What a fit is given, and the checks on it.

use ndarray::{Array1, ArrayView1, ArrayView2, Ix2};

use crate::checks::{View, check_matrix, check_share, check_vector, check_weights};
use crate::control::Control;
use crate::error::{Result, invalid, tuple};
use crate::quantile::{Solver, check_loss};
use crate::tensor::{Source, check_size};

const MOST_LEVELS: usize = 1000;

/// The subjects of a study.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub(super) x: &'a dyn Source,
    pub(super) y: View<'a, f64>,
    pub(super) z: View<'a, f64, Ix2>,
    pub(super) weights: Option<View<'a, f64>>,
}

impl<'a> Data<'a> {
    /// An array and an outcome for each subject.
    pub fn new(x: &'a dyn Source, y: ArrayView1<'a, f64>) -> Self {
        Self { x, y, z: no_covariates(x.count()), weights: None }
    }

    /// Adds ordinary covariates, a row for each subject and no intercept. They are never reduced.
    pub fn with_covariates(self, z: ArrayView2<'a, f64>) -> Self {
        Self { z, ..self }
    }

    /// Adds a weight for each subject. A whole number equals repeating the subject that often.
    pub fn with_weights(self, weights: ArrayView1<'a, f64>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// How many subjects each stands for. Fractional weights have no unit, so they get a mean of 1.
    pub(super) fn masses(&self) -> Option<Array1<f64>> {
        let weights = self.weights?;
        let top = weights.fold(0.0_f64, |top, weight| top.max(*weight));
        if top < 1e9 && weights.iter().all(|weight| weight.fract() == 0.0) {
            return Some(weights.to_owned());
        }
        let relative = &weights / top;
        Some(&relative * (relative.iter().filter(|&&w| w > 0.0).count() as f64 / relative.sum()))
    }

    /// The weighted check loss of some subjects, given everyone's fitted quantiles.
    pub(super) fn loss(
        &self,
        subjects: impl Iterator<Item = usize>,
        fitted: &Array1<f64>,
        tau: f64,
    ) -> f64 {
        let weighted = |i: usize| (self.y[i] - fitted[i]) * self.weights.map_or(1.0, |w| w[i]);
        check_loss(subjects.map(weighted), tau)
    }

    pub(super) fn refuse_weights(&self) -> Result<()> {
        match self.weights {
            Some(_) => Err(invalid("weights", "none, since inference takes no weights", "some")),
            None => Ok(()),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_size(self.x.count(), self.x.shape())?;
        check_vector("y", self.y, self.x.count())?;
        if let Some(weights) = self.weights {
            check_weights(weights, self.x.count())?;
            if weights.iter().all(|&weight| weight == 0.0) {
                return Err(invalid("weights", "at least one positive value", "only zeros"));
            }
        }
        check_matrix("Z", self.z, self.x.count())
    }
}

/// About the arithmetic in a pass that reads the arrays and spends `per_cell` on each cell.
pub(super) fn pass_work(x: &dyn Source, per_cell: usize) -> usize {
    x.shape().iter().fold(x.count() * (32 + per_cell), |work, &len| work.saturating_mul(len))
}

pub(super) fn no_covariates(subjects: usize) -> ArrayView2<'static, f64> {
    ArrayView2::from_shape((subjects, 0), &[]).expect("an empty matrix needs no storage")
}

/// How subjects count whose outcome lies exactly on the covariate-only fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ties {
    /// Tied subjects share the weight, through their rank scores.
    #[default]
    Share,
    /// Every subject is either below the fit or not.
    Strict,
}

/// The settings of a fit. Build it with `..Options::default()`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of directions for each axis, or one number for all. By default the
    /// eigenvalue-ratio rule chooses. [`fit_cv`](crate::fit_cv) takes a grid instead.
    pub u: Option<Vec<usize>>,
    /// Before a mode covariance is inverted, its eigenvalues are raised to this share of the largest.
    pub ridge: f64,
    /// The treatment of tied outcomes.
    pub ties: Ties,
    /// Limits on the MM phase of each regression.
    pub solver: Solver,
    /// Threads and interruption.
    pub control: Control,
}

impl Default for Options {
    fn default() -> Self {
        let (ties, solver, control) = Default::default();
        Self { u: None, ridge: 1e-8, ties, solver, control }
    }
}

impl Options {
    pub(super) fn refuse_u(&self) -> Result<()> {
        match self.u {
            Some(_) => Err(invalid("u", "none, since cross-validation chooses it", "a value")),
            None => Ok(()),
        }
    }

    /// Checks everything but `u`, and returns the options to run `data` with.
    pub(super) fn checked(&self, data: &Data, taus: &[f64], repeats: usize) -> Result<Self> {
        if taus.is_empty() {
            return Err(invalid("tau", "at least one value", "none"));
        } else if taus.len() > MOST_LEVELS {
            return Err(invalid("tau", format!("at most {MOST_LEVELS} levels"), taus.len()));
        }
        taus.iter().try_for_each(|&tau| check_share("tau", tau))?;
        // A lower floor would whiten the rounding noise in a singular covariance into signal.
        if !(1e-14..=1.0).contains(&self.ridge) {
            return Err(invalid("ridge", "a value from 1e-14 to 1", self.ridge));
        }
        self.solver.check()?;
        data.check()?;
        let work = pass_work(data.x, data.x.shape().iter().sum());
        let control = self.control.for_work(work.saturating_mul(taus.len() * repeats));
        Ok(Self { control, ..self.clone() })
    }
}

/// An axis of length 1 is left at 1, so that it changes no fit.
fn on_every_axis(count: usize, shape: &[usize]) -> Vec<usize> {
    let has_others = shape.iter().any(|&len| len > 1);
    shape.iter().map(|&len| if len == 1 && has_others { 1 } else { count }).collect()
}

/// One number of directions for each axis of `shape`.
pub(super) fn per_axis(argument: &'static str, u: &[usize], shape: &[usize]) -> Result<Vec<usize>> {
    let each = if let [all] = u { on_every_axis(*all, shape) } else { u.to_vec() };
    if each.len() != shape.len() {
        let expected =
            format!("one integer, or one for each of the {} axes of a subject", shape.len());
        return Err(invalid(argument, expected, tuple(u)));
    }
    if !each.iter().zip(shape).all(|(count, &len)| (1..=len).contains(count)) {
        let expected = format!("values from 1 up to the axis lengths {}", tuple(shape));
        return Err(invalid(argument, expected, tuple(&each)));
    }
    Ok(each)
}
