//! What the models' predictions have in common.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::response::check_design;
use crate::error::{Result, invalid};
use crate::linalg::product;

/// A value for each row, with its standard error.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// The values.
    pub values: Array1<f64>,
    /// Their standard errors, by the delta method.
    pub std_errors: Array1<f64>,
}

impl Prediction {
    /// Of `exp(sign · value)`.
    pub(super) fn exponential(self, sign: f64) -> Self {
        let values = self.values.mapv(|value| (sign * value).exp());
        Self { std_errors: self.std_errors * &values, values }
    }
}

/// Each row's distribution at one value.
#[derive(Clone, Debug)]
pub struct Distribution {
    /// The probability of a response at or below it.
    pub cdf: Array1<f64>,
    /// The density there.
    pub density: Array1<f64>,
}

impl FromIterator<(f64, f64)> for Distribution {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(pairs: I) -> Self {
        let (cdf, density): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
        Self { cdf: cdf.into(), density: density.into() }
    }
}

/// A dropped parameter counts as 0.
pub(super) fn in_use(coef: ArrayView1<f64>) -> Array1<f64> {
    coef.mapv(|value| if value.is_nan() { 0.0 } else { value })
}

/// The covariance, in which a dropped parameter counts as 0.
pub(super) fn cov_in_use(coef: ArrayView1<f64>, cov: ArrayView2<f64>) -> Array2<f64> {
    let entry =
        |(i, j): (usize, usize)| if (coef[i] + coef[j]).is_nan() { 0.0 } else { cov[[i, j]] };
    Array2::from_shape_fn(cov.dim(), entry)
}

/// Rounding can leave a variance just below 0. A NaN stays.
pub(super) fn standard_error(variance: f64) -> f64 {
    if variance < 0.0 { 0.0 } else { variance.sqrt() }
}

/// `design · coef` and its standard error, for each row. A dropped parameter counts as 0.
pub fn linear_predictor(
    design: ArrayView2<f64>,
    coef: ArrayView1<f64>,
    cov: ArrayView2<f64>,
) -> Result<Prediction> {
    check_design(design, coef.len())?;
    if cov.dim() != (coef.len(), coef.len()) {
        return Err(invalid(
            "cov",
            format!("{0} by {0} entries", coef.len()),
            format!("{:?}", cov.dim()),
        ));
    }
    let pulls = product(design, cov_in_use(coef, cov).view());
    let errors =
        pulls.outer_iter().zip(design.outer_iter()).map(|(a, b)| standard_error(a.dot(&b)));
    Ok(Prediction { values: design.dot(&in_use(coef)), std_errors: errors.collect() })
}
