//! The signal matrix of each axis, and the number of directions that its eigenvalues suggest.

use ndarray::{Array2, ArrayView2, ArrayViewD, Axis};

use crate::error::Result;
use crate::linalg::{eigenvalues, gram, inverse_cholesky, symmetric_eigen};
use crate::tensor::{mode_gram, multiply_modes, unfold};

/// A matrix `M` with `M'M` proportional to the inverse of the covariance, once its eigenvalues are
/// raised to `ridge` times the largest.
pub(super) fn whitener(covariance: ArrayView2<f64>, ridge: f64) -> Result<Array2<f64>> {
    let scaled = &covariance / covariance.diag().sum();
    let squares = |matrix: &Array2<f64>| matrix.fold(0.0, |sum, value| sum + value * value);
    // These norms bound the extreme eigenvalues, so they can prove that the floor changes nothing.
    let floor_is_idle =
        |inverse: &Array2<f64>| ridge * squares(&scaled).sqrt() * squares(inverse) <= 1.0;
    if let Some(inverse) = inverse_cholesky(scaled.view()).filter(floor_is_idle) {
        return Ok(inverse);
    }
    let (values, mut vectors) = symmetric_eigen(scaled.view())?;
    for (mut vector, value) in vectors.rows_mut().into_iter().zip(&values) {
        vector /= value.max(ridge * values[0]).sqrt();
    }
    Ok(vectors)
}

/// The signal matrix `U` of one axis, up to scale, as rows `F` with `U = F'F`.
///
/// A factor keeps twice the digits that `U` would, and has few rows when the axis is long.
pub(super) struct Signal(pub Array2<f64>);

impl Signal {
    /// Whitens the cross-moment along every other axis, so that no Kronecker product is formed.
    /// Dividing by `size`, its largest entry, takes the units out.
    pub(super) fn new(
        cross: ArrayViewD<f64>,
        size: f64,
        whiteners: &[Array2<f64>],
        axis: usize,
    ) -> Result<Self> {
        let others =
            whiteners.iter().map(|matrix| matrix.view()).enumerate().filter(|(k, _)| *k != axis);
        let whitened = multiply_modes(cross, others)?;
        let whitened = whitened.into_owned() * (1.0 / size);
        let len = whitened.len_of(Axis(axis));
        if whitened.len() <= len * len {
            let rows = unfold(whitened.view(), axis)?.reversed_axes();
            return Ok(Self(rows.as_standard_layout().into_owned()));
        }
        let (values, vectors) = symmetric_eigen(mode_gram(whitened.view(), axis).view())?;
        let rank = values.iter().take_while(|&&value| value > 1e-14 * values[0]).count();
        Ok(Self(Array2::from_shape_fn((rank, len), |(i, j)| vectors[[i, j]] * values[i].sqrt())))
    }

    /// Whether two or more eigenvalues are equal and the rest are zero, so that none leads.
    pub(super) fn is_level(&self) -> bool {
        let gram = gram(self.0.view());
        let rank = gram.diag().sum().powi(2) / gram.fold(0.0, |sum, value| sum + value * value);
        rank > 1.5 && (rank - rank.round()).abs() < 1e-11
    }

    /// The place of the largest ratio between successive eigenvalues, among the first `limit`.
    pub(super) fn eigenvalue_ratio(&self, limit: usize) -> Result<usize> {
        let mut values = eigenvalues(gram(self.0.view()).view())?;
        values.truncate(values.iter().take(limit).take_while(|&&v| v > 1e-8 * values[0]).count());
        let ratios = values.windows(2).map(|pair| pair[0] / pair[1]).zip(1..);
        Ok(ratios.fold((0.0, 1), |best, next| if next.0 > best.0 { next } else { best }).1)
    }
}
