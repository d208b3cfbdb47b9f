//! The settings that every model shares.

use ndarray::Array1;

use super::equations::weight::Weight;
use super::response::Rows;
use super::rounding::Rounding;
use crate::control::Control;
use crate::covariance::CovType;
use crate::error::{Result, invalid};
use crate::optimise::{Equations, Newton, Root};

/// How the equations weigh rows and times against each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weighting {
    /// The published estimate where it is sound, the balanced one where it is not, and an average
    /// of the two between. [`Estimate::balanced`](super::Estimate::balanced) says which.
    #[default]
    Automatic,
    /// The integrated check loss, in which a row counts in proportion to its time scale.
    Published,
    /// The likelihood's score, tapered to zero in both tails.
    Balanced,
}

/// The settings of a fit. Build it with `..Settings::default()`, since it may gain fields.
#[derive(Clone)]
pub struct Settings<'a> {
    /// The weight on each quantile level.
    pub weight: Weight,
    /// How rows and times are weighed.
    pub weighting: Weighting,
    /// How the covariance is estimated.
    pub cov_type: CovType,
    /// An event fell at most this long before its recorded time. By default the ties show it.
    pub resolution: Option<f64>,
    /// Where to start. A model finds its own values for any NaN, and if this start leads to no root.
    pub start: Option<Vec<f64>>,
    /// Whether to find a start from the data, even if `start` holds no NaN.
    pub restart: bool,
    /// The fit has converged within this many standard errors of the root.
    pub tol: f64,
    /// The most Newton steps; by default 50, and 25 more for each parameter.
    pub maxit: Option<usize>,
    /// The number of levels at which a quantile function is evaluated.
    pub ntau: usize,
    /// A quantile function is differenced over steps that move it by this fraction of its spread.
    pub deriv_step: f64,
    /// Called with each iteration's number and its distance from the root, in standard errors.
    pub observer: Option<&'a (dyn Fn(usize, f64) + Sync)>,
    /// Threads and interruption.
    pub control: Control,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        let (weight, weighting, cov_type, resolution, start, maxit, observer, control) =
            Default::default();
        Self {
            weight,
            weighting,
            cov_type,
            resolution,
            start,
            restart: false,
            tol: 1e-8,
            maxit,
            ntau: 199,
            deriv_step: 1e-4,
            observer,
            control,
        }
    }
}

impl Settings<'_> {
    pub(super) fn check(&self) -> Result<()> {
        if !(self.tol > 0.0 && self.tol <= 0.1) {
            Err(invalid("tol", "a value above 0 and at most 0.1", self.tol))
        } else if !(9..=10_000).contains(&self.ntau) {
            Err(invalid("ntau", "a value from 9 to 10000", self.ntau))
        } else if !(self.deriv_step > 0.0 && self.deriv_step <= 0.1) {
            Err(invalid("deriv_step", "a value above 0 and at most 0.1", self.deriv_step))
        } else if let Some(step) =
            self.resolution.filter(|step| !(0.0..f64::INFINITY).contains(step))
        {
            Err(invalid("resolution", "a finite value of at least 0", step))
        } else if self.weighting == Weighting::Balanced && !self.weight.is_flat() {
            Err(invalid("wtau", "none, since the balanced weighting has its own taper", "a weight"))
        } else {
            Ok(())
        }
    }

    /// The caller's start for the parameters that are kept, which may hold a NaN.
    pub(super) fn kept_start(&self, len: usize, dropped: &[usize]) -> Result<Option<Array1<f64>>> {
        let Some(start) = self.start.as_ref().filter(|_| !self.restart) else { return Ok(None) };
        if start.len() != len || start.iter().any(|value| value.is_infinite()) {
            return Err(invalid(
                "start",
                format!("{len} values, finite or NaN"),
                format!("{start:?}"),
            ));
        }
        Ok(Some((0..len).filter(|j| !dropped.contains(j)).map(|j| start[j]).collect()))
    }

    /// Newton's method from one start.
    pub(super) fn root(
        &self,
        equations: Equations,
        scales: &[f64],
        start: &Array1<f64>,
    ) -> Result<Root> {
        let maxit = self.most_steps(scales.len());
        Newton { equations, scales, tol: self.tol, maxit, observer: self.observer }.solve(start)
    }

    pub(super) fn most_steps(&self, parameters: usize) -> usize {
        self.maxit.unwrap_or(50 + 25 * parameters)
    }

    /// The weighting to use. A caller who weighs the levels has chosen the published equations.
    pub(super) fn chosen_weighting(&self) -> Weighting {
        match self.weighting {
            Weighting::Automatic if !self.weight.is_flat() || self.maxit == Some(0) => {
                Weighting::Published
            }
            given => given,
        }
    }

    /// How the `rows` were rounded. Only `times` to an event are looked at unasked.
    pub(super) fn rounding(&self, rows: &Rows, times: bool) -> Rounding {
        match self.resolution {
            Some(step) => Rounding::given(step),
            None if times && self.weighting != Weighting::Published => Rounding::of(rows),
            None => Rounding::default(),
        }
    }
}
