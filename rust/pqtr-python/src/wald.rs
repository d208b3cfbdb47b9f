//! Wald tests and intervals.

use numpy::{PyArray1, PyArray2};
use pqtr::{JointWald, Wald};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Matrix, Vector};
use crate::errors::to_python;
use crate::runner::detached;

/// The Python layer's `Estimates`.
#[derive(FromPyObject)]
pub(crate) struct Estimates {
    values: Vector,
    std_errors: Vector,
    degrees_of_freedom: Option<Vector>,
}

impl Estimates {
    fn each(&self) -> Vec<Wald> {
        let pairs = self.values.view().into_iter().zip(self.std_errors.view());
        let mut all: Vec<_> = pairs.map(|(&value, &error)| Wald::normal(value, error)).collect();
        let degrees = self.degrees_of_freedom.iter().flat_map(|degrees| degrees.view());
        all.iter_mut().zip(degrees).for_each(|(wald, &own)| wald.degrees_of_freedom = own);
        all
    }
}

#[pyfunction]
pub(crate) fn wald_intervals(
    py: Python<'_>,
    estimates: Estimates,
    level: f64,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    detached(py, || Wald::intervals(&estimates.each(), level))
}

#[pyfunction]
pub(crate) fn wald_p_values(py: Python<'_>, estimates: Estimates) -> Bound<'_, PyArray1<f64>> {
    PyArray1::from_iter(py, estimates.each().iter().map(Wald::p_value))
}

#[pyfunction]
pub(crate) fn joint_wald(
    py: Python<'_>,
    chosen: Vec<usize>,
    coef: Vector,
    cov: Matrix,
    degrees: Vector,
) -> PyResult<Bound<'_, PyDict>> {
    let found =
        JointWald::of(&chosen, coef.view(), cov.view(), degrees.view()).map_err(to_python)?;
    let fields = PyDict::new(py);
    fields.set_item("statistic", found.statistic)?;
    fields.set_item("df", found.parameters)?;
    fields.set_item("p_value", found.p_value)?;
    Ok(fields)
}
