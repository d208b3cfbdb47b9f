//! Passes over subjects on other machines, as the client asks for them.

use ndarray::{Array2, ArrayD, ArrayViewD};
use numpy::ToPyArray;
use pqtr::tensor::{Remote, Tally, Totals};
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
