//! Targeted principal components regression.

use numpy::{IntoPyArray, PyArray2};
use pqtr::targeted::{self, Criterion, Fit, Options, Uncertainty};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Matrix, Vector};
use crate::errors::to_python;
use crate::runner::{detached, run};

/// The Python layer's `Request`.
#[derive(FromPyObject)]
pub(crate) struct Request {
    x: Matrix,
    y: Matrix,
    ks: Vec<usize>,
    rho: f64,
    center_x: bool,
    center_y: bool,
    scale_x: bool,
    scale_y: bool,
    /// None stands for BIC.
    penalty: Option<f64>,
    n_jobs: Option<isize>,
}

/// The parts of an [`Uncertainty`] that the fit does not hold already.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Factors {
    variances: Vector,
    within: Matrix,
    across: Matrix,
}

fn describe(py: Python<'_>, fit: Fit) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    let errors = fit
        .uncertainty
        .as_ref()
        .map(Uncertainty::standard_errors)
        .transpose()
        .map_err(to_python)?;
    fields.set_item("std_errors", errors.map(|errors| errors.into_pyarray(py)))?;
    let factors = fit.uncertainty.map(|found| -> PyResult<_> {
        let factors = PyDict::new(py);
        factors.set_item("variances", found.variances.into_pyarray(py))?;
        factors.set_item("within", found.within.into_pyarray(py))?;
        factors.set_item("across", found.across.into_pyarray(py))?;
        Ok(factors)
    });
    fields.set_item("_factors", factors.transpose()?)?;
    for (name, matrix) in [("coef", fit.coef), ("Sigma", fit.sigma), ("directions", fit.directions)]
    {
        fields.set_item(name, matrix.into_pyarray(py))?;
    }
    for (name, vector) in
        [("intercept", fit.intercept), ("spikes", fit.spikes), ("x_scale", fit.x_scale)]
    {
        fields.set_item(name, vector.into_pyarray(py))?;
    }
    for (name, value) in [
        ("noise_variance", fit.noise_variance),
        ("loglik", fit.loglik),
        ("penalized_loglik", fit.penalized_loglik),
        ("aic", fit.aic),
        ("bic", fit.bic),
        ("criterion", fit.criterion),
    ] {
        fields.set_item(name, value)?;
    }
    fields.set_item("k", fit.k)?;
    fields.set_item("n_params", fit.parameters)?;
    fields.set_item("boundary", fit.boundary)?;
    fields.set_item("converged", fit.converged)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn fit_targeted(
    py: Python<'_>,
    request: Request,
) -> PyResult<(Vec<Bound<'_, PyDict>>, usize)> {
    let Request { x, y, ks, rho, center_x, center_y, scale_x, scale_y, penalty, n_jobs } = request;
    let criterion = penalty.map_or(Criterion::Bic, Criterion::Penalty);
    let path = run(py, n_jobs, false, move |control| {
        let options = Options { rho, center_x, center_y, scale_x, scale_y, criterion, control };
        targeted::fit(x.view(), y.view(), &ks, &options)
    })?;
    Ok((path.fits.into_iter().map(|fit| describe(py, fit)).collect::<PyResult<_>>()?, path.best))
}

#[pyfunction]
pub(crate) fn predict_targeted(
    py: Python<'_>,
    coef: Matrix,
    intercept: Vector,
    x: Matrix,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    detached(py, || targeted::predict(coef.view(), intercept.view(), x.view()))
}

#[pyfunction]
pub(crate) fn spiked_covariance(
    py: Python<'_>,
    directions: Matrix,
    spikes: Vector,
    noise: f64,
    scale: Vector,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    detached(py, || {
        targeted::spiked_covariance(directions.view(), spikes.view(), noise, scale.view())
    })
}

#[pyfunction]
pub(crate) fn coef_covariance(
    py: Python<'_>,
    directions: Matrix,
    scale: Vector,
    factors: Factors,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let [variances, x_scale] = [factors.variances, scale].map(|vector| vector.view().to_owned());
    let [directions, within, across] =
        [directions, factors.within, factors.across].map(|matrix| matrix.view().to_owned());
    detached(py, || Uncertainty { directions, variances, x_scale, within, across }.covariance())
}
