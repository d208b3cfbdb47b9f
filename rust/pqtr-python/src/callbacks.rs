//! Python functions that the crate calls.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Dimension, Ix1, Ix2};
use numpy::ToPyArray;
use pqtr::Error;
use pqtr::qest::QuantileFunction;
use pyo3::exceptions::{PyException, PyImportError, PyMemoryError};
use pyo3::prelude::*;

use crate::arrays::Held;
use crate::errors::{InputError, to_python};

pub(crate) struct Callback<'a>(pub &'a Py<PyAny>);

impl Callback<'_> {
    /// Runs a job on this thread, where the user's function can be debugged and sees Ctrl-C. The GIL
    /// is held only while that function runs.
    pub(crate) fn run<T: Send>(
        py: Python<'_>,
        function: &Py<PyAny>,
        job: impl FnOnce(&Callback) -> pqtr::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| job(&Callback(function))).map_err(to_python)
    }

    fn call<D: Dimension>(
        &self,
        call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> pqtr::Result<ndarray::Array<f64, D>> {
        let values = Python::attach(|py| {
            Ok(call(self.0.bind(py))?.extract::<Held<f64, D>>()?.view().to_owned())
        });
        values.map_err(|error: PyErr| Error::external(error))
    }

    pub(crate) fn weights(&self, levels: &[f64]) -> pqtr::Result<Vec<f64>> {
        Ok(self
            .call::<Ix1>(|function| function.call1((levels.to_pyarray(function.py()),)))?
            .to_vec())
    }
}

impl QuantileFunction for Callback<'_> {
    fn quantiles(
        &self,
        theta: &[f64],
        rows: Range<usize>,
        tau: ArrayView2<f64>,
    ) -> pqtr::Result<Array2<f64>> {
        self.call::<Ix2>(|function| {
            let py = function.py();
            function.call1((theta.to_pyarray(py), rows.start, rows.end, tau.to_pyarray(py)))
        })
    }
}

/// Runs Python code that supplies subjects, from any thread.
pub(crate) fn reading<T>(job: impl FnOnce(Python<'_>) -> PyResult<T>) -> pqtr::Result<T> {
    let attached = |py: Python<'_>| job(py).map_err(|error| Error::external(unreadable(py, error)));
    Python::try_attach(attached).ok_or(Error::Interrupted)?
}

/// Blames X for a source's own failure. One that is not about the source stays as it is.
fn unreadable(py: Python<'_>, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyException>(py)
        || error.is_instance_of::<PyMemoryError>(py)
        || error.is_instance_of::<PyImportError>(py)
        || error.is_instance_of::<InputError>(py)
    {
        return error;
    }
    let blamed = to_python(Error::Read(error.value(py).to_string()));
    blamed.set_cause(py, Some(error));
    blamed
}
