//! What a worker runs on its share of the subjects.

use numpy::IntoPyArray;
use pqtr::tensor::{self, Tally, Totals};
use pqtr::{Control, Error, Source};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{Matrix, Tensor};
use crate::cluster::{owned, to_numpy};
use crate::runner::to_python;
use crate::scans::Scans;

/// Runs a pass on this thread, since the scheduler supplies the parallelism. `first` is the place of
/// the share's first subject among all.
fn on_share<T: Send>(
    py: Python<'_>,
    x: &Scans,
    first: usize,
    pass: impl FnOnce(&dyn Source, &Control) -> pqtr::Result<T> + Send,
) -> PyResult<T> {
    let control = &Control { serial: true, ..Control::default() };
    py.detach(|| x.with_source(control, |x| pass(x, control))).map_err(|mut error| {
        if let Error::NonFinite { subject, .. } = &mut error {
            *subject += first;
        }
        to_python(error)
    })
}

#[pyfunction]
pub(crate) fn share_totals(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Option<Tensor>,
    tally: (Matrix, Matrix, bool),
) -> PyResult<Bound<'_, PyAny>> {
    let Totals { centre, sums, grams } = on_share(py, &x, first, |x, control| {
        let tally = Tally { sums: tally.0.view(), grams: tally.1.view(), squares: tally.2 };
        tensor::totals(x, tally, centre.as_ref().map(Tensor::view), control)
    })?;
    let grams: Vec<_> = grams.iter().map(|each| to_numpy(py, each)).collect();
    (centre.into_pyarray(py), sums.into_pyarray(py), grams).into_bound_py_any(py)
}

#[pyfunction]
pub(crate) fn share_scores(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Tensor,
    sets: Vec<Vec<Matrix>>,
) -> PyResult<Bound<'_, PyAny>> {
    let sets: Vec<_> = sets.into_iter().map(owned).collect();
    let sets: Vec<_> = sets.iter().map(Vec::as_slice).collect();
    let scores = on_share(py, &x, first, |x, control| {
        tensor::project_onto_each(x, centre.view(), &sets, control)
    })?;
    to_numpy(py, &scores).into_bound_py_any(py)
}

#[pyfunction]
pub(crate) fn share_products(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Tensor,
    arrays: Vec<Tensor>,
) -> PyResult<Bound<'_, PyAny>> {
    let arrays: Vec<_> = arrays.iter().map(Tensor::view).collect();
    let products = on_share(py, &x, first, |x, control| {
        tensor::inner_products(x, centre.view(), &arrays, control)
    })?;
    Ok(products.into_pyarray(py).into_any())
}
