//! Passes over subjects on other machines: the client's side, and what a worker runs.

use ndarray::{Array2, ArrayD, ArrayViewD};
use numpy::{IntoPyArray, ToPyArray};
use pqtr::tensor::{self, Remote, Tally, Totals};
use pqtr::{Control, Error, Source};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{Matrix, Tensor};
use crate::runner::to_python;
use crate::scans::{Scans, reading};

/// The Python layer's `Cluster`.
pub(crate) struct Cluster(pub Py<PyAny>);

fn owned(matrices: Vec<Matrix>) -> Vec<Array2<f64>> {
    matrices.iter().map(|matrix| matrix.view().as_standard_layout().into_owned()).collect()
}

fn to_numpy<'py>(
    py: Python<'py>,
    matrices: &[Array2<f64>],
) -> Vec<impl IntoPyObject<'py> + use<'py>> {
    matrices.iter().map(|matrix| matrix.to_pyarray(py)).collect()
}

impl Remote for Cluster {
    fn totals(&self, tally: Tally) -> pqtr::Result<Totals> {
        let (centre, sums, grams): (Tensor, Tensor, Vec<Vec<Matrix>>) = reading(|py| {
            let arguments = (tally.sums.to_pyarray(py), tally.grams.to_pyarray(py), tally.squares);
            self.0.call_method1(py, "totals", arguments)?.extract(py)
        })?;
        let [centre, sums]: [ArrayD<f64>; 2] =
            [centre, sums].map(|a| a.view().as_standard_layout().into_owned());
        Ok(Totals { centre, sums, grams: grams.into_iter().map(owned).collect() })
    }

    fn project_onto_each(
        &self,
        centre: ArrayViewD<f64>,
        sets: &[&[Array2<f64>]],
    ) -> pqtr::Result<Vec<Array2<f64>>> {
        reading(|py| {
            let sets: Vec<_> = sets.iter().map(|set| to_numpy(py, set)).collect();
            self.0
                .call_method1(py, "project", (centre.to_pyarray(py), sets))?
                .extract(py)
                .map(owned)
        })
    }

    fn inner_products(
        &self,
        centre: ArrayViewD<f64>,
        arrays: &[ArrayViewD<f64>],
    ) -> pqtr::Result<Array2<f64>> {
        reading(|py| {
            let arrays: Vec<_> = arrays.iter().map(|array| array.to_pyarray(py)).collect();
            let found =
                self.0.call_method1(py, "inner_products", (centre.to_pyarray(py), arrays))?;
            Ok(owned(vec![found.extract(py)?]).remove(0))
        })
    }
}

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
