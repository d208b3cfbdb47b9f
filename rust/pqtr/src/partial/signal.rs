//! The signal matrix of each axis, and the number of directions that its eigenvalues suggest.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewD, Axis, CowArray, IxDyn};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::{
    Columns, cholesky_and_inverse, eigenvalues, gram, norm, symmetric_eigen, write_product,
};
use crate::tensor::{cells, mode_gram, multiply_modes, unfold};

/// A square root of a covariance, up to scale, once its eigenvalues are raised to `ridge` times the
/// largest.
pub(super) struct Whitener {
    root: Array2<f64>,
    inverse: Array2<f64>,
}

impl Whitener {
    pub(super) fn identity(len: usize) -> Self {
        Self { root: Array2::eye(len), inverse: Array2::eye(len) }
    }

    pub(super) fn new(covariance: ArrayView2<f64>, ridge: f64) -> Result<Self> {
        let scaled = &covariance * (1.0 / covariance.diag().sum());
        if let Some((root, inverse)) = cholesky_and_inverse(scaled.view()) {
            // These norms bound the extreme eigenvalues, so they can prove that the floor is idle.
            if ridge * norm(cells(&scaled)) * norm(cells(&inverse)).powi(2) <= 1.0 {
                return Ok(Self { root, inverse });
            }
        }
        let (values, vectors) = symmetric_eigen(scaled.view())?;
        let roots = Array1::from_iter(values.iter().map(|v| v.max(ridge * values[0]).sqrt()));
        Ok(Self { root: &vectors.t() * &roots, inverse: vectors / &roots.insert_axis(Axis(1)) })
    }
}

/// A cross-moment, ready to give the signal matrix of each axis. No Kronecker product is formed.
pub(super) struct Cross<'a> {
    values: ArrayViewD<'a, f64>,
    whiteners: &'a [Whitener],
    control: &'a Control,
    /// Whitened along every axis, where that takes fewer products than leaving out each in turn.
    whitened: Option<CowArray<'a, f64, IxDyn>>,
}

impl<'a> Cross<'a> {
    /// With no whiteners, the signal is that of the cross-moment as it is.
    pub(super) fn new(
        values: ArrayViewD<'a, f64>,
        whiteners: &'a [Whitener],
        control: &'a Control,
    ) -> Result<Self> {
        let mut cross = Self { values, whiteners, control, whitened: None };
        cross.whitened = (whiteners.len() > 2).then(|| cross.whiten_all_but(None)).transpose()?;
        Ok(cross)
    }

    fn whiten_all_but(&self, axis: Option<usize>) -> Result<CowArray<'a, f64, IxDyn>> {
        let inverses = self.whiteners.iter().map(|whitener| whitener.inverse.view()).enumerate();
        multiply_modes(
            self.values.clone(),
            inverses.filter(|(k, _)| Some(*k) != axis),
            self.control,
        )
    }

    pub(super) fn signal(&self, axis: usize) -> Result<Signal> {
        let len = self.values.len_of(Axis(axis));
        let mut factor = if self.values.len() <= len * len {
            Columns::from_transposed(unfold(self.whiten_all_but(Some(axis))?.view(), axis)?.t())
        } else if let Some(whitened) = &self.whitened {
            let rows = factor_rows(&mode_gram(whitened.view(), axis, self.control)?)?;
            let mut factor = Columns::zeros(len, rows.nrows());
            write_product(factor.transposed_mut(), rows.view(), self.whiteners[axis].root.t());
            factor
        } else {
            let gram = mode_gram(self.whiten_all_but(Some(axis))?.view(), axis, self.control)?;
            Columns::from_transposed(factor_rows(&gram)?.view())
        };
        // Takes the units out.
        let scale = 1.0 / factor.norm();
        factor.transposed_mut().mapv_inplace(|value| value * scale);
        Ok(Signal(factor))
    }
}

/// Rows `F` with `F'F = gram`, leaving out its rounding noise.
fn factor_rows(gram: &Array2<f64>) -> Result<Array2<f64>> {
    let (values, vectors) = symmetric_eigen(gram.view())?;
    let rank = values.iter().take_while(|&&value| value > 1e-14 * values[0]).count();
    Ok(Array2::from_shape_fn((rank, gram.ncols()), |(i, j)| vectors[[i, j]] * values[i].sqrt()))
}

/// The signal matrix `U` of one axis, scaled to a trace of 1, as a factor `F` with `U = F F'`.
///
/// A factor keeps twice the digits that `U` would, and has few columns when the axis is long.
pub(super) struct Signal(pub Columns);

impl Signal {
    /// Whether two or more eigenvalues are equal and the rest are zero, so that none leads.
    pub(super) fn has_flat_spectrum(&self) -> bool {
        let gram = gram(self.0.transposed());
        let rank = (gram.diag().sum() / norm(cells(&gram))).powi(2);
        rank > 1.5 && (rank - rank.round()).abs() < 1e-11
    }

    /// The place of the largest ratio between successive eigenvalues, among the first `limit`.
    pub(super) fn eigenvalue_ratio(&self, limit: usize) -> Result<usize> {
        let mut values = eigenvalues(gram(self.0.transposed()).view())?;
        values.truncate(values.iter().take(limit).take_while(|&&v| v > 1e-8 * values[0]).count());
        let ratios = values.windows(2).map(|pair| pair[0] / pair[1]).zip(1..);
        Ok(ratios.fold((0.0, 1), |best, next| if next.0 > best.0 { next } else { best }).1)
    }
}
