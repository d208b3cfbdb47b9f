//! Starting directions. The likelihood has local maxima, and the principal components alone often
//! lead to one.

use ndarray::{Array2, Axis, s};

use super::descent::orthonormal;
use super::objective::sandwich;
use super::spectrum::Spectrum;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, cholesky_and_inverse, product, symmetric_eigen};

/// The full fit's directions, from the one that explains the most of the responses.
pub(super) fn targets(spectrum: &Spectrum) -> Result<Columns> {
    let (_, whitener) =
        cholesky_and_inverse(spectrum.least_noise.view()).ok_or(Error::UnboundedLikelihood)?;
    let explained = sandwich(whitener.view(), spectrum.full.cross(&spectrum.cross).view());
    let (_, mixtures) = symmetric_eigen(explained.view())?;
    Ok(spectrum.full.times(1.0, product(mixtures.view(), whitener.view()).t()))
}

/// The first `count` of `given`, completed to `k` directions by those of most variance among the
/// first `k` principal components. `None` if the given ones are dependent.
pub(super) fn fill(
    spectrum: &Spectrum,
    given: &Columns,
    count: usize,
    k: usize,
    control: &Control,
) -> Result<Option<Columns>> {
    let mut components = Columns::zeros(given.rows(), k);
    (0..k).for_each(|j| components.column_mut(j)[j] = 1.0);
    if count == 0 {
        return Ok(Some(components));
    }
    let leading = Columns::from_transposed(given.transposed().slice(s![..count, ..]));
    let basis = Basis::new(leading, |_, length| 1e-8 * length, control)?.vectors;
    let Some(kept) = orthonormal(&basis).filter(|kept| kept.count() == count) else {
        return Ok(None);
    };
    if count == k {
        return Ok(Some(kept));
    }
    components.add_product(-1.0, &kept, kept.cross(&components).view());
    let (squares, mixtures) = symmetric_eigen(components.cross(&components).view())?;
    let rank = squares.iter().take_while(|&&square| square > 1e-8).count();
    let others = components.times(
        1.0,
        Array2::from_shape_fn((k, rank), |(i, j)| mixtures[[j, i]] / squares[j].sqrt()).view(),
    );
    let (_, axes) =
        symmetric_eigen(others.cross(&others.scaled_rows(&spectrum.values, 0.0)).view())?;
    let added = others.times(1.0, axes.slice(s![..k - count, ..]).t());
    let all = ndarray::concatenate(Axis(0), &[kept.transposed(), added.transposed()]);
    Ok(orthonormal(&Columns::from_transposed(all.expect("the columns are equally long").view())))
}
