//! Eigenvalues and eigenvectors of symmetric matrices, and singular vectors.

use faer::Side;
use ndarray::{Array2, ArrayView2};

use super::dense::to_faer;
use super::vector::sign_of_peak;
use crate::error::{Error, Result};

const FAILED: Error = Error::Breakdown("an eigendecomposition");

/// The matrix over its largest entry, and that entry: faer's tolerances assume a scale near 1.
fn normalised(matrix: ArrayView2<f64>) -> (Array2<f64>, f64) {
    let scale = matrix.fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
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

/// The first `count` left singular vectors as columns, each with its largest entry positive. After
/// the first, those that rounding would choose are left out.
pub(crate) fn left_singular_vectors(matrix: ArrayView2<f64>, count: usize) -> Result<Array2<f64>> {
    let (matrix, _) = normalised(matrix);
    let svd = to_faer(matrix.view()).thin_svd().or(Err(FAILED))?;
    let values = svd.S().column_vector();
    let kept = values.iter().take(count).take_while(|&&value| value > 1e-8 * values[0]).count();
    let mut vectors = Array2::from_shape_fn((matrix.nrows(), kept.max(1)), |at| svd.U()[at]);
    for mut vector in vectors.columns_mut() {
        vector *= sign_of_peak(&vector.to_vec());
    }
    Ok(vectors)
}
