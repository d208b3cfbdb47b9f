//! The quantile regression solver.

use numpy::IntoPyArray;
use pqtr::Solver;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{Held, Matrix, Vector};
use crate::runner::run;

#[pyfunction]
pub(crate) fn quantile_regression<'py>(
    py: Python<'py>,
    design: Matrix,
    y: Vector,
    tau: f64,
    weights: Option<Vector>,
    limits: (usize, f64),
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let brief = design.view().len() < 100_000;
    let fit = run(py, n_jobs, brief, move |control| {
        let weights = weights.as_ref().map(Held::view);
        pqtr::quantile_regression(
            design.view(),
            y.view(),
            tau,
            weights,
            Solver { maxit: limits.0, tol: limits.1 },
            &control,
        )
    })?;
    let [coef, residuals, rank_scores] =
        [fit.coef, fit.residuals, fit.rank_scores].map(|v| v.into_pyarray(py));
    (coef, fit.loss, rank_scores, residuals, PyTuple::new(py, fit.dropped)?, fit.converged)
        .into_pyobject(py)
}
