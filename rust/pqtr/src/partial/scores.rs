//! The latent scores as regressors, with those that symmetry makes equal taken once.

use ndarray::{Array2, ArrayViewD, Dimension, IxDyn, Zip, indices};

use crate::linalg::largest;
use crate::tensor::{MIRRORED, cells, first_mirrors};

fn agree(a: ArrayViewD<f64>, b: ArrayViewD<f64>, size: f64) -> bool {
    Zip::from(a).and(b).all(|a, b| (a - b).abs() <= MIRRORED * size)
}

/// For each axis, the first that it can swap with and leave the moments as they are, as the two
/// axes of symmetric matrices can. Twins share their directions.
pub(super) fn twin_axes(cross: ArrayViewD<f64>, covariances: &[Array2<f64>]) -> Vec<usize> {
    let mirrors = |j: usize, k: usize| {
        let (a, b) = (covariances[j].view().into_dyn(), covariances[k].view().into_dyn());
        let mut swapped = cross.view();
        swapped.swap_axes(j, k);
        a.shape() == b.shape()
            && agree(a.view(), b, largest(cells(&a)))
            && agree(cross.view(), swapped, largest(cells(&cross)))
    };
    first_mirrors(cross.ndim(), mirrors)
}

pub(super) struct Scores {
    /// A row for each subject, held out or not, and a column for each entry of the largest core.
    pub values: Array2<f64>,
    /// The shape of that core.
    shape: Vec<usize>,
    /// For each column, the first that is its mirror image.
    originals: Vec<usize>,
}

impl Scores {
    pub(super) fn new(values: Array2<f64>, directions: &[Array2<f64>], twins: Vec<usize>) -> Self {
        let shape = directions.iter().map(Array2::ncols).collect();
        let mut scores = Self { originals: (0..values.ncols()).collect(), values, shape };
        if twins.iter().enumerate().all(|(axis, &twin)| axis == twin) {
            return scores;
        }
        let original = |mut index: IxDyn| {
            for (j, k) in (0..twins.len()).flat_map(|j| (j..twins.len()).map(move |k| (j, k))) {
                if twins[j] == twins[k] && index[j] > index[k] {
                    index.slice_mut().swap(j, k);
                }
            }
            scores.column(&index)
        };
        let originals: Vec<usize> =
            indices(IxDyn(&scores.shape)).into_iter().map(original).collect();
        // Symmetric moments nearly always mean symmetric subjects, but only the scores can tell.
        let size = largest(cells(&scores.values));
        let column = |index: usize| scores.values.column(index).into_dyn();
        if originals.iter().enumerate().all(|(a, &b)| agree(column(a), column(b), size)) {
            scores.originals = originals;
        }
        scores
    }

    fn column(&self, index: &IxDyn) -> usize {
        index.slice().iter().zip(&self.shape).fold(0, |column, (i, len)| column * len + i)
    }

    /// The columns for a core of shape `u`, in its row-major order. Directions nest, so a smaller
    /// core's scores are among a larger one's.
    pub(super) fn columns(&self, u: &[usize]) -> Vec<usize> {
        indices(IxDyn(u)).into_iter().map(|index| self.column(&index)).collect()
    }

    /// The positions in `columns`, with mirror images together.
    pub(super) fn classes(&self, columns: &[usize]) -> Vec<Vec<usize>> {
        let original = |position: &usize| self.originals[columns[*position]];
        let mut positions: Vec<usize> = (0..columns.len()).collect();
        positions.sort_by_key(original);
        positions.chunk_by(|a, b| original(a) == original(b)).map(<[usize]>::to_vec).collect()
    }
}
