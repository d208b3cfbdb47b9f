//! What a worker runs on its partition of the subjects.

use numpy::IntoPyArray;
use pqtr::tensor::{self, Totals, TotalsRequest};
use pqtr::{Control, Source};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Matrix, Tensor};
use crate::cluster::{HeldTotals, owned, to_numpy};
use crate::errors::to_python;
use crate::scans::Scans;

/// Runs a pass on this thread, since the scheduler supplies the parallelism. `first` is the place of
/// the partition's first subject among all.
fn on_partition<T: Send>(
    py: Python<'_>,
    x: &Scans,
    first: usize,
    pass: impl FnOnce(&dyn Source, &Control) -> pqtr::Result<T> + Send,
) -> PyResult<T> {
    let control = &Control { serial: true, ..Control::default() };
    py.detach(|| x.with_source(control, |x| pass(x, control)))
        .map_err(|error| to_python(error.renumbered(|member| first + member)))
}

fn describe(py: Python<'_>, Totals { centre, sums, grams }: Totals) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("centre", centre.into_pyarray(py))?;
    fields.set_item("sums", sums.into_pyarray(py))?;
    fields.set_item("grams", grams.iter().map(|each| to_numpy(py, each)).collect::<Vec<_>>())?;
    Ok(fields)
}

/// The Python layer's `TotalsRequest`.
#[derive(FromPyObject)]
pub(crate) struct Request {
    sums: Matrix,
    grams: Matrix,
    squares: bool,
}

#[pyfunction]
pub(crate) fn partition_totals(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Option<Tensor>,
    request: Request,
) -> PyResult<Bound<'_, PyDict>> {
    let Request { sums, grams, squares } = request;
    let totals = on_partition(py, &x, first, |x, control| {
        let request = TotalsRequest { sums: sums.view(), grams: grams.view(), squares };
        tensor::totals(x, request, centre.as_ref().map(Tensor::view), control)
    })?;
    describe(py, totals)
}

#[pyfunction]
pub(crate) fn add_totals(py: Python<'_>, parts: Vec<HeldTotals>) -> PyResult<Bound<'_, PyDict>> {
    let mut parts = parts.into_iter().map(Totals::from);
    let mut sum = parts.next().ok_or_else(|| PyValueError::new_err("no totals to add"))?;
    parts.try_for_each(|part| sum.add(&part)).map_err(to_python)?;
    describe(py, sum)
}

#[pyfunction]
pub(crate) fn partition_scores(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Tensor,
    sets: Vec<Vec<Matrix>>,
) -> PyResult<Bound<'_, PyAny>> {
    let sets: Vec<_> = sets.into_iter().map(owned).collect();
    let sets: Vec<_> = sets.iter().map(Vec::as_slice).collect();
    let scores = on_partition(py, &x, first, |x, control| {
        tensor::project_onto_each(x, centre.view(), &sets, control)
    })?;
    to_numpy(py, &scores).into_bound_py_any(py)
}

#[pyfunction]
pub(crate) fn partition_products(
    py: Python<'_>,
    x: Scans,
    first: usize,
    centre: Tensor,
    arrays: Vec<Tensor>,
    squared: bool,
) -> PyResult<Bound<'_, PyAny>> {
    let arrays: Vec<_> = arrays.iter().map(Tensor::view).collect();
    let products = on_partition(py, &x, first, |x, control| {
        let pass = if squared { tensor::squared_distances } else { tensor::inner_products };
        pass(x, centre.view(), &arrays, control)
    })?;
    Ok(products.into_pyarray(py).into_any())
}
