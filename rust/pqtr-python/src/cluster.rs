//! Passes over subjects on other machines, as the client asks for them.

use ndarray::{Array2, ArrayViewD};
use numpy::ToPyArray;
use pqtr::tensor::{Remote, Totals, TotalsRequest};
use pyo3::prelude::*;

use crate::arrays::{Matrix, Tensor};
use crate::callbacks::reading;

/// The Python layer's `Cluster`.
pub(crate) struct Cluster(pub Py<PyAny>);

pub(crate) fn owned(matrices: Vec<Matrix>) -> Vec<Array2<f64>> {
    matrices.iter().map(|matrix| matrix.view().as_standard_layout().into_owned()).collect()
}

pub(crate) fn to_numpy<'py>(
    py: Python<'py>,
    matrices: &[Array2<f64>],
) -> Vec<impl IntoPyObject<'py> + use<'py>> {
    matrices.iter().map(|matrix| matrix.to_pyarray(py)).collect()
}

/// The Python layer's `Totals`: a dict of these arrays.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct HeldTotals {
    centre: Tensor,
    sums: Tensor,
    grams: Vec<Vec<Matrix>>,
}

impl From<HeldTotals> for Totals {
    fn from(HeldTotals { centre, sums, grams }: HeldTotals) -> Self {
        let [centre, sums] = [centre, sums].map(|a| a.view().as_standard_layout().into_owned());
        Self { centre, sums, grams: grams.into_iter().map(owned).collect() }
    }
}

impl Remote for Cluster {
    fn totals(&self, request: TotalsRequest) -> pqtr::Result<Totals> {
        reading(|py| {
            let (sums, grams) = (request.sums.to_pyarray(py), request.grams.to_pyarray(py));
            let arguments = (sums, grams, request.squares, request.centre_subjects());
            Ok(self.0.call_method1(py, "totals", arguments)?.extract::<HeldTotals>(py)?.into())
        })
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
        self.rows(centre, arrays, false)
    }

    fn squared_distances(
        &self,
        centre: ArrayViewD<f64>,
        weights: &[ArrayViewD<f64>],
    ) -> Option<pqtr::Result<Array2<f64>>> {
        Some(self.rows(centre, weights, true))
    }
}

impl Cluster {
    fn rows(
        &self,
        centre: ArrayViewD<f64>,
        arrays: &[ArrayViewD<f64>],
        squared: bool,
    ) -> pqtr::Result<Array2<f64>> {
        reading(|py| {
            let arrays: Vec<_> = arrays.iter().map(|array| array.to_pyarray(py)).collect();
            let found = self.0.call_method1(
                py,
                "inner_products",
                (centre.to_pyarray(py), arrays, squared),
            )?;
            Ok(owned(vec![found.extract(py)?]).remove(0))
        })
    }
}
