//! Wald tests and intervals.

use numpy::{PyArray1, PyArray2};
use pqtr::Wald;
use pyo3::prelude::*;

use crate::arrays::Vector;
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
