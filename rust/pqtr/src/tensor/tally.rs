//! What the first pass is asked for, and what it gives.

use ndarray::{Array2, ArrayD, ArrayView2};

/// What to add up. Both matrices have a row for each subject.
#[derive(Clone, Copy, Debug)]
pub struct Tally<'a> {
    /// A column of weights for each sum of the arrays.
    pub sums: ArrayView2<'a, f64>,
    /// A column of weights for each sum of their Gram matrices. It is fastest if each subject has
    /// a weight in one column only.
    pub grams: ArrayView2<'a, f64>,
    /// Whether to take each cell's sum of squares.
    pub squares: bool,
}

/// The sums of a [`Tally`], of the arrays less `centre`.
#[derive(Clone, Debug)]
pub struct Totals {
    /// An array near the subjects' own, so that a large mean costs no digits.
    pub centre: ArrayD<f64>,
    /// The sums, along the first axis, and then the sums of squares if they were asked for.
    pub sums: ArrayD<f64>,
    /// For each column of weights, a matrix for each axis.
    pub grams: Vec<Vec<Array2<f64>>>,
}
