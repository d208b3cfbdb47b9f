//! The settings and the result that every model shares.

use ndarray::{Array1, Array2, Axis};

use super::equations::weight::Weight;
use super::prediction::standard_error;
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::inverse;
use crate::optimise::{Equations, Newton, Root};
use crate::wald::Wald;

/// The settings of a fit. Build it with `..Settings::default()`, since it may gain fields.
#[derive(Clone)]
pub struct Settings<'a> {
    /// The weight on each quantile level.
    pub weight: Weight,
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
        let (weight, start, maxit, observer, control) = Default::default();
        Self {
            weight,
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

    /// Tries `starts` in turn.
    pub(super) fn solve(
        &self,
        equations: Equations,
        scales: &[f64],
        starts: impl IntoIterator<Item = Result<Array1<f64>>>,
    ) -> Result<Root> {
        let maxit = self.maxit.unwrap_or(50 + 25 * scales.len());
        let newton = Newton { equations, scales, tol: self.tol, maxit, observer: self.observer };
        self.first_root(starts.into_iter().map(|start| newton.solve(&start?)))
    }

    /// The first attempt that converges, or else the first that could be made.
    pub(super) fn first_root(&self, attempts: impl Iterator<Item = Result<Root>>) -> Result<Root> {
        let mut failures = Vec::new();
        for attempt in attempts {
            match attempt {
                Ok(root) if root.converged || self.maxit == Some(0) => return Ok(root),
                Ok(_) | Err(Error::Unusable { .. }) => failures.push(attempt),
                Err(error) => return Err(error),
            }
        }
        failures.swap_remove(failures.iter().position(Result::is_ok).unwrap_or(0))
    }
}

/// A fitted model. Entries for a dropped parameter are NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimate<M> {
    /// What predicts: a [`FamilyModel`](super::FamilyModel), for instance.
    pub model: M,
    /// The parameters.
    pub coef: Array1<f64>,
    /// Their sandwich covariance; all NaN unless `identified`.
    pub cov: Array2<f64>,
    /// The integrated check loss, with weights of mean 1. Under censoring or truncation it is
    /// descriptive: the fit does not minimise it.
    pub loss: f64,
    /// The estimating equations, over the number of rows.
    pub score: Array1<f64>,
    /// Their derivatives, a row for each equation.
    pub jacobian: Array2<f64>,
    /// The parameters of columns that the others explain.
    pub dropped: Vec<usize>,
    /// The number of steps taken.
    pub iterations: usize,
    /// How far the root still is, in standard errors.
    pub distance: f64,
    /// Whether the equations were solved.
    pub converged: bool,
    /// Whether the Jacobian could be inverted.
    pub identified: bool,
    /// False if a quantile function's derivatives disagreed with differences of the equations,
    /// which then gave the Jacobian.
    pub smooth: bool,
}

impl<M> Estimate<M> {
    /// Each parameter with its standard error, for its test and its interval.
    pub fn wald(&self) -> Vec<Wald> {
        let pairs = self.coef.iter().zip(self.cov.diag());
        pairs.map(|(&coef, &variance)| Wald::normal(coef, standard_error(variance))).collect()
    }
}

/// The linear map from a solver's parameters to the caller's.
pub(super) struct Coordinates {
    forward: Array2<f64>,
    /// From the caller's parameters that are kept.
    pub backward: Array2<f64>,
    pub dropped: Vec<usize>,
}

impl Coordinates {
    pub(super) fn new(forward: Array2<f64>, dropped: Vec<usize>) -> Result<Self> {
        let kept: Vec<usize> = (0..forward.nrows()).filter(|j| !dropped.contains(j)).collect();
        let forward = forward.select(Axis(0), &kept);
        let backward =
            inverse(forward.view()).ok_or(Error::OutOfRange { argument: "the design" })?;
        Ok(Self { forward, backward, dropped })
    }

    /// The solver's parameters for the caller's `given`, with `own` where they are NaN.
    pub(super) fn completed(&self, given: &Array1<f64>, own: &Array1<f64>) -> Array1<f64> {
        let mut start = self.forward.dot(own);
        start.zip_mut_with(given, |own, &given| *own = if given.is_nan() { *own } else { given });
        self.backward.dot(&start)
    }

    /// The estimate at a root, with the `model` of its parameters and their covariance.
    pub(super) fn estimate<M>(
        self,
        root: Root,
        rows: usize,
        model: impl FnOnce(&Array1<f64>, &Array2<f64>) -> M,
    ) -> Estimate<M> {
        let Self { forward, backward, dropped } = self;
        let len = forward.nrows() + dropped.len();
        let place = |j: usize| dropped.binary_search(&j).err().map(|before| j - before);
        let vector = |kept: Array1<f64>| {
            Array1::from_shape_fn(len, |j| place(j).map_or(f64::NAN, |j| kept[j]))
        };
        let matrix = |kept: Array2<f64>| {
            Array2::from_shape_fn((len, len), |(i, j)| {
                place(i).zip(place(j)).map_or(f64::NAN, |at| kept[at])
            })
        };
        let cov = root.at.sandwich().map(|cov| forward.dot(&cov).dot(&forward.t()));
        let symmetric = |cov: Array2<f64>| matrix((&cov + &cov.t()) / 2.0);
        let (coef, identified) = (vector(forward.dot(&root.theta)), cov.is_some());
        let cov = cov.map_or_else(|| Array2::from_elem((len, len), f64::NAN), symmetric);
        Estimate {
            model: model(&coef, &cov),
            coef,
            identified,
            cov,
            loss: root.at.loss,
            score: vector(root.at.score.dot(&backward) / rows as f64),
            jacobian: matrix(backward.t().dot(&root.at.jacobian).dot(&backward) / rows as f64),
            iterations: root.iterations,
            distance: root.distance,
            converged: root.converged,
            smooth: true,
            dropped: dropped.clone(),
        }
    }
}
