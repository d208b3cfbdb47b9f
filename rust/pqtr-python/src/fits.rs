//! Fits to arrays, and their predictions.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pqtr::bindings::{self, Predictor};
use pqtr::{Control, Folds};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{Matrix, Tensor, Vector};
use crate::errors::to_python;
use crate::methods::{AnyMethod, Fields, boxed, describe, with_method};
use crate::problem::{MANY_FITS, Problem, Split};
use crate::runner::run;
use crate::scans::Scans;

/// A method that tunes nothing has no `split`.
#[pyfunction]
pub(crate) fn fit(
    py: Python<'_>,
    problem: Problem,
    taus: Vec<f64>,
    method: AnyMethod,
    split: Option<Split>,
) -> PyResult<Vec<Fields<'_>>> {
    let cost = if split.is_some() { MANY_FITS } else { taus.len() };
    let folds = split.map_or_else(Folds::default, Folds::from);
    let fits = problem.run(py, cost, move |data, control| {
        with_method!(method, control, |method| method.fit(data, &taus, &folds).map(boxed))
    })?;
    describe(py, fits)
}

/// What a prediction reads from a Python `Fit`.
#[derive(FromPyObject)]
pub(crate) struct Fitted {
    tau: f64,
    alpha: f64,
    gamma: Vector,
    coef: Tensor,
    x_mean: Tensor,
    z_mean: Vector,
}

impl Fitted {
    fn predictor(&self) -> Predictor<'_> {
        let (gamma, z_mean) = (self.gamma.view(), self.z_mean.view());
        let (coef, x_mean) = (self.coef.view(), self.x_mean.view());
        Predictor { tau: self.tau, alpha: self.alpha, gamma, coef, x_mean, z_mean }
    }
}

#[pyfunction]
pub(crate) fn predict(
    py: Python<'_>,
    fits: Vec<Fitted>,
    x: Scans,
    z: Matrix,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let predictions = run(py, n_jobs, x.is_brief(1, 0), move |control: Control| {
        let models: Vec<_> = fits.iter().map(Fitted::predictor).collect();
        x.with_source(&control, |x| {
            bindings::predict_from_parts(&models, x, Some(z.view()), &control)
        })
    })?;
    Ok(predictions.into_pyarray(py))
}

#[pyfunction]
pub(crate) fn uncross(
    py: Python<'_>,
    quantiles: Matrix,
    taus: Vec<f64>,
) -> PyResult<(Bound<'_, PyArray2<f64>>, usize)> {
    let mut sorted: Array2<f64> = quantiles.view().to_owned();
    let crossings = bindings::uncross(sorted.view_mut(), &taus).map_err(to_python)?;
    Ok((sorted.into_pyarray(py), crossings))
}

/// The latent scores of new subjects.
#[pyfunction]
pub(crate) fn project(
    py: Python<'_>,
    centre: Tensor,
    directions: Vec<Matrix>,
    x: Scans,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let scores = run(py, n_jobs, x.is_brief(1, 0), move |control| {
        let directions: Vec<_> = directions.iter().map(|w| w.view().to_owned()).collect();
        x.with_source(&control, |x| pqtr::tensor::project(x, centre.view(), &directions, &control))
    })?;
    Ok(scores.into_pyarray(py))
}

/// An array as a core and a matrix for each axis.
#[pyfunction]
pub(crate) fn tucker(py: Python<'_>, array: Tensor) -> PyResult<Bound<'_, PyTuple>> {
    let (core, directions) = py.detach(|| pqtr::tensor::tucker(array.view())).map_err(to_python)?;
    (
        core.into_pyarray(py),
        directions.into_iter().map(|own| own.into_pyarray(py)).collect::<Vec<_>>(),
    )
        .into_pyobject(py)
}

/// Each cell's mean over the subjects that have it, and each subject's number of missing cells.
#[pyfunction]
pub(crate) fn gaps(
    py: Python<'_>,
    x: Scans,
    weights: Option<Vector>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyTuple>> {
    let found = run(py, n_jobs, x.is_brief(1, 0), move |control| {
        x.with_source(&control, |x| {
            pqtr::tensor::gaps(x, weights.as_ref().map(Vector::view), &control)
        })
    })?;
    (found.means.into_pyarray(py), found.counts).into_pyobject(py)
}
