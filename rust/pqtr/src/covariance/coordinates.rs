//! The linear map from a solver's parameters to the caller's.

use ndarray::{Array1, Array2, Axis};

use crate::error::{Error, Result};
use crate::linalg::inverse;

pub(crate) struct Coordinates {
    /// To the caller's parameters that are kept.
    pub forward: Array2<f64>,
    pub backward: Array2<f64>,
    pub dropped: Vec<usize>,
    pub kept: Vec<usize>,
}

impl Coordinates {
    pub(crate) fn new(forward: Array2<f64>, dropped: Vec<usize>) -> Result<Self> {
        let kept: Vec<usize> = (0..forward.nrows()).filter(|j| !dropped.contains(j)).collect();
        let forward = forward.select(Axis(0), &kept);
        let backward =
            inverse(forward.view()).ok_or(Error::OutOfRange { argument: "the design" })?;
        Ok(Self { forward, backward, dropped, kept })
    }

    /// The solver's parameters for the caller's `given`, with `own` where they are NaN.
    pub(crate) fn completed(&self, given: &Array1<f64>, own: &Array1<f64>) -> Array1<f64> {
        let mut start = self.forward.dot(own);
        start.zip_mut_with(given, |own, &given| *own = if given.is_nan() { *own } else { given });
        self.backward.dot(&start)
    }

    /// The solver's parameters for all of the caller's.
    pub(crate) fn own(&self, coef: &Array1<f64>) -> Vec<f64> {
        self.backward.dot(&coef.select(Axis(0), &self.kept)).to_vec()
    }

    /// With a column of NaN for each dropped parameter.
    pub(crate) fn columns(&self, kept: Array2<f64>) -> Array2<f64> {
        if self.dropped.is_empty() {
            return kept;
        }
        let mut all =
            Array2::from_elem((kept.nrows(), self.kept.len() + self.dropped.len()), f64::NAN);
        self.kept
            .iter()
            .zip(kept.columns())
            .for_each(|(&j, column)| all.column_mut(j).assign(&column));
        all
    }

    pub(crate) fn vector(&self, kept: Array1<f64>) -> Array1<f64> {
        self.columns(kept.insert_axis(Axis(0))).remove_axis(Axis(0))
    }

    pub(crate) fn matrix(&self, kept: Array2<f64>) -> Array2<f64> {
        self.columns(self.columns(kept.reversed_axes()).reversed_axes())
    }
}
