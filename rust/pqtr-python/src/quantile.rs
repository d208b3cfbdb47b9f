//! The quantile regression solver.

use numpy::IntoPyArray;
use pqtr::Solver;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::{Held, Matrix, Vector};
use crate::runner::run;

/// The Python layer's `Limits`.
#[derive(FromPyObject)]
pub(crate) struct Limits {
    maxit: usize,
    tol: f64,
}

#[pyfunction]
pub(crate) fn quantile_regression<'py>(
    py: Python<'py>,
    design: Matrix,
    y: Vector,
    tau: f64,
    weights: Option<Vector>,
    limits: Limits,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyDict>> {
    let brief = design.view().len() < 100_000;
    let fit = run(py, n_jobs, brief, move |control| {
        let weights = weights.as_ref().map(Held::view);
        pqtr::quantile_regression(
            design.view(),
            y.view(),
            tau,
            weights,
            Solver { maxit: limits.maxit, tol: limits.tol },
            &control,
        )
    })?;
    let fields = PyDict::new(py);
    fields.set_item(intern!(py, "coef"), fit.coef.into_pyarray(py))?;
    fields.set_item(intern!(py, "loss"), fit.loss)?;
    fields.set_item(intern!(py, "rank_scores"), fit.rank_scores.into_pyarray(py))?;
    fields.set_item(intern!(py, "residuals"), fit.residuals.into_pyarray(py))?;
    fields.set_item(intern!(py, "dropped"), PyTuple::new(py, fit.dropped)?)?;
    fields.set_item(intern!(py, "converged"), fit.converged)?;
    Ok(fields)
}
