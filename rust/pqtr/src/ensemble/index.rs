//! A linear function of the arrays, as fitted to everyone and as held-out subjects saw it.

use ndarray::{Array1, Array2};

use super::adjustment::Adjustment;
use crate::linalg::norm;
use crate::tensor::cells;

#[derive(Clone)]
pub(crate) struct Index {
    /// Each subject's value from fits that did not see it, less what the covariates explain of that.
    pub held_out: Array1<f64>,
    /// Over the window's cells: a map from everyone, and then one without each fold.
    pub maps: Array2<f64>,
}

impl Index {
    pub(crate) fn times(&self, factor: f64) -> Self {
        Self { held_out: &self.held_out * factor, maps: &self.maps * factor }
    }

    pub(crate) fn add(&mut self, factor: f64, other: &Self) {
        self.held_out.scaled_add(factor, &other.held_out);
        self.maps.scaled_add(factor, &other.maps);
    }

    /// The length of its map, for each unit that it predicts. It is large where the map lies along
    /// directions in which the arrays hardly vary.
    pub(crate) fn length(&self, adjustment: &Adjustment) -> f64 {
        norm(cells(&self.maps.row(0))) / adjustment.root_mean_square(self.held_out.view())
    }
}
