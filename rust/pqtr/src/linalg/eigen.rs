//! Eigenvalues and eigenvectors of positive semi-definite matrices.

use faer::Side;
use ndarray::{Array1, Array2, ArrayView2};

use super::dense::{gram, to_faer};
use super::simd::vectorised;
use super::vector::{add_scaled, largest, scatter};
use crate::control::Control;
use crate::error::{Error, Result};

/// Enough to separate eigenvalues that differ by 1e-7, and too few to magnify rounding past 1e-8.
const MAX_SQUARINGS: usize = 23;
/// Past this sum of squared shares, the second eigenvalue is below 0.4 of the first.
const CONCENTRATED: f64 = 0.6;
/// 0.4 to this power is far below rounding, even from a poor start.
const POWER_STEPS: usize = 44;

const FAILED: Error = Error::Breakdown("an eigendecomposition");

/// The matrix over its largest entry, and that entry: faer's tolerances assume a scale near 1.
fn normalised(matrix: ArrayView2<f64>) -> (Array2<f64>, f64) {
    let scale = matrix.diag().fold(f64::MIN_POSITIVE, |most, value| most.max(*value));
    (&matrix / scale, scale)
}

/// The eigenvalues, largest first.
pub(crate) fn eigenvalues(matrix: ArrayView2<f64>) -> Result<Vec<f64>> {
    let (matrix, scale) = normalised(matrix);
    let values = to_faer(matrix.view()).self_adjoint_eigenvalues(Side::Lower).or(Err(FAILED))?;
    Ok(values.iter().rev().map(|value| value * scale).collect())
}

/// The eigenvalues, largest first, and their eigenvectors as rows.
pub(crate) fn symmetric_eigen(matrix: ArrayView2<f64>) -> Result<(Vec<f64>, Array2<f64>)> {
    let (matrix, scale) = normalised(matrix);
    let eigen = to_faer(matrix.view()).self_adjoint_eigen(Side::Lower).or(Err(FAILED))?;
    let values = eigen.S().column_vector().iter().rev().map(|value| value * scale).collect();
    let vectors = eigen.U().reverse_cols();
    Ok((values, Array2::from_shape_fn(matrix.dim(), |(row, column)| vectors[(column, row)])))
}

/// The leading eigenvector of `rows' rows`, which must not be zero, at any length.
///
/// Squaring a matrix squares the ratio of its top two eigenvalues, at the speed of a matrix product;
/// power iterations finish the job. That is several times faster than a decomposition. If the top
/// eigenvalues are tied, the answer is a fixed vector's part in their span, not rounding's choice.
pub(crate) fn leading_direction(rows: &Array2<f64>, control: &Control) -> Result<Vec<f64>> {
    let mut power = gram(rows.view());
    power /= power.diag().sum();
    for _ in 0..MAX_SQUARINGS {
        // The eigenvalues sum to 1, so their squares do nearly once the first holds nearly all.
        if power.fold(0.0, |sum, value| sum + value * value) > CONCENTRATED {
            break;
        }
        control.check()?;
        power = gram(power.view());
        power *= 1.0 / power.diag().sum();
    }
    let start = Array1::from_shape_fn(rows.ncols(), |i| 0.5 + scatter(i));
    let mut mixture = rows.dot(&start).to_vec();
    for _ in 0..POWER_STEPS {
        mixture = combine_rows(&power, &mixture);
    }
    let direction = combine_rows(rows, &mixture);
    match largest(&direction).is_normal() {
        true => Ok(direction),
        false => Err(FAILED),
    }
}

/// `matrix' · weights`
fn combine_rows(matrix: &Array2<f64>, weights: &[f64]) -> Vec<f64> {
    let values = matrix.as_slice().expect("owned matrices are in row-major order");
    let mut sum = vec![0.0; matrix.ncols()];
    vectorised(
        #[inline(always)]
        || {
            for (row, weight) in values.chunks_exact(matrix.ncols()).zip(weights) {
                add_scaled(&mut sum, *weight, row);
            }
        },
    );
    sum
}
