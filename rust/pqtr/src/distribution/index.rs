//! From a subject's array and covariates to the regressors of its location and its spread.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, concatenate};

/// A linear function of the cells and the centred covariates, with a standard deviation of about 1.
#[derive(Clone, Debug, PartialEq)]
pub struct ArrayIndex {
    /// The coefficient of each cell.
    pub map: ArrayD<f64>,
    /// The coefficients of 1 and of the covariates, which take out what these explain.
    pub covariates: Array1<f64>,
}

/// The coefficients of the location and of the log spread. Both start with one for each standardised covariate.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// Then those of the location's index `m`, and of the curves `√(1 + m²)` and `tanh m`.
    pub location: Array1<f64>,
    /// Then those of the location's index and the spread's. Each regressor `v` enters as `2 tanh(v / 2)`, so that
    /// no spread is extrapolated far.
    pub spread: Array1<f64>,
}

impl Terms {
    /// The regressors that follow the covariates.
    pub(super) const OWN: [usize; 2] = [3, 2];

    /// The regressors of the location and of the spread, given the standardised covariates and the two indices.
    pub(super) fn regressors(
        covariates: ArrayView2<f64>,
        [location, spread]: [ArrayView1<f64>; 2],
    ) -> [Array2<f64>; 2] {
        let (location, spread) = (location.insert_axis(Axis(1)), spread.insert_axis(Axis(1)));
        // The bend is centred, so that the scale's heights need not move with it.
        let (bend, plateau) = (location.mapv(|m| m.hypot(1.0) - 1.35), location.mapv(f64::tanh));
        let unbounded = concatenate![Axis(1), covariates, location, spread];
        [
            concatenate![Axis(1), covariates, location, bend, plateau],
            unbounded.mapv(|v| 2.0 * (0.5 * v).tanh()),
        ]
    }
}
