//! A linear map `R` of the arrays. Ridge regression on `R x` gives the coefficients the prior covariance `R' R`.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::patches::Patches;
use crate::control::Control;
use crate::ensemble::arrays::Arrays;
use crate::ensemble::axes::{Axes, Eigen};
use crate::ensemble::frame::Frame;
use crate::ensemble::prior::Prior;
use crate::error::Result;
use crate::linalg::{gram, product, symmetric_eigen};
use crate::tensor::{Neighbours, Source, multiply_modes};

/// The standard deviations of the two smoothers, as shares of an axis, and the least in cells.
const WIDE: f64 = 0.04;
const NARROW: f64 = 0.02;
const LEAST_WIDTH: f64 = 0.5;

pub(crate) struct View<'a> {
    pub prior: Prior,
    pub frame: Arc<Frame<'a>>,
    /// For the frame's rows: a factor for each cell, and then a matrix along some axes or else the patches of a mesh.
    scales: Array1<f64>,
    matrices: Vec<(usize, Array2<f64>)>,
    patches: Option<Patches>,
    shape: Vec<usize>,
}

impl<'a> View<'a> {
    pub(crate) const MOST: usize = 6;

    fn new(prior: Prior, frame: &Arc<Frame<'a>>, matrices: Vec<(usize, Array2<f64>)>) -> Self {
        let mut shape = frame.x().shape().to_vec();
        matrices.iter().for_each(|(axis, matrix)| shape[*axis] = matrix.nrows());
        Self {
            prior,
            frame: frame.clone(),
            scales: frame.pending(),
            matrices,
            patches: None,
            shape,
        }
    }

    /// The cells in their own units.
    pub(crate) fn standardised(arrays: &'a Arrays<'a>) -> Self {
        let frame = Arc::new(Frame::uncompressed(arrays, arrays.per_unit.clone()));
        Self::new(Prior::DenseStandardised, &frame, Vec::new())
    }

    pub(crate) fn candidates(
        arrays: &Arrays,
        axes: &Axes,
        [given, own]: &[Arc<Frame<'a>>; 2],
        neighbours: &Neighbours,
    ) -> Result<Vec<Self>> {
        let shape = arrays.x.shape();
        // Unrelated cells may still have a smooth map, so where no axis is ordered all are tried.
        let to_smooth = |&axis: &usize| {
            shape[axis] > 5 && (axes.ordered[axis] || !axes.ordered.contains(&true))
        };
        let graph = || neighbours.graph(arrays.whole(arrays.per_unit.view()).view());
        let mesh = matches!(neighbours, Neighbours::Mesh(_)).then(graph).transpose()?;
        let smoothed = |prior, frame: &Arc<Frame<'a>>, width| -> Result<Self> {
            let Some(graph) = &mesh else {
                let along =
                    |k: usize| Ok((k, on_basis(smoother(shape[k], width), &frame.bases[k])?));
                let matrices =
                    (0..shape.len()).filter(to_smooth).map(along).collect::<Result<_>>()?;
                return Ok(Self::new(prior, frame, matrices));
            };
            let patches = Patches::new(graph, arrays, width, LEAST_WIDTH);
            Ok(Self {
                shape: vec![patches.count()],
                patches: Some(patches),
                ..Self::new(prior, frame, Vec::new())
            })
        };
        let whitened = |prior, power, floor| {
            let along = |axis: usize| {
                let [_, spectrum] = axes.spectra[axis].as_ref().filter(|_| shape[axis] > 1)?;
                Some((axis, whitener(spectrum, power, floor, own.bases[axis].as_ref())))
            };
            Self::new(prior, own, (0..shape.len()).filter_map(along).collect())
        };
        let plain = [(Prior::Dense, given), (Prior::DenseStandardised, own)]
            .map(|(prior, frame)| Self::new(prior, frame, Vec::new()));
        let transformed = [
            smoothed(Prior::DenseSmooth, given, WIDE)?,
            smoothed(Prior::DenseStandardisedSmooth, own, NARROW)?,
            whitened(Prior::DenseHalfWhitened, 0.25, 1e-3),
            whitened(Prior::DenseWhitened, 0.5, 0.1),
        ];
        let differs = |view: &Self| view.patches.is_some() || !view.matrices.is_empty();
        Ok(plain.into_iter().chain(transformed.into_iter().filter(differs)).collect())
    }

    /// The length of `R x`.
    pub(super) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// Writes `R x`, times the subject's entry of `roots`, for each of the `rows`.
    pub(super) fn apply(
        &self,
        rows: ArrayView2<f64>,
        roots: &[f64],
        mut out: ArrayViewMut2<f64>,
        control: &Control,
    ) -> Result<()> {
        let x = self.frame.x();
        let (size, serial) = (x.piece(), &Control { serial: true, ..control.clone() });
        let pieces =
            out.axis_chunks_iter_mut(Axis(0), size).zip(rows.axis_chunks_iter(Axis(0), size));
        control.map(pieces.zip(roots.chunks(size)), |((mut out, rows), roots)| {
            let mut scaled = &rows * &self.scales;
            scaled.outer_iter_mut().zip(roots).for_each(|(mut row, &root)| row *= root);
            if let Some(patches) = &self.patches {
                out.assign(&patches.sums(scaled.view()));
                return Ok(());
            }
            let matrices = self.matrices.iter().map(|(axis, matrix)| (1 + axis, matrix.view()));
            let found = multiply_modes(x.folded(scaled.view()), matrices, serial)?;
            out.assign(
                &found.to_shape((roots.len(), self.width())).expect("a row for each subject"),
            );
            Ok(())
        })?;
        Ok(())
    }

    /// `R' R` times each row: the maps of some weighted sums of the frame's rows.
    pub(crate) fn maps(&self, sums: ArrayView2<f64>, control: &Control) -> Result<Array2<f64>> {
        let (x, scaled) = (self.frame.x(), &sums * &self.scales);
        if let Some(patches) = &self.patches {
            return self.frame.expanded(
                patches.spread(patches.sums(scaled.view()).view(), x.cells()).view(),
                control,
            );
        }
        let forward = self.matrices.iter().map(|(axis, matrix)| (1 + axis, matrix.view()));
        let back = forward.clone().map(|(axis, matrix)| (axis, matrix.reversed_axes()));
        let found = multiply_modes(x.folded(scaled.view()), forward.chain(back), control)?;
        self.frame.expanded(found.to_shape(sums.dim()).expect("a row for each sum").view(), control)
    }
}

/// Gaussian weights, about centres that are as far apart as they are wide, since closer ones add nothing.
fn smoother(len: usize, share: f64) -> Array2<f64> {
    let width = (share * len as f64).max(LEAST_WIDTH);
    let count = len.min((1.0 / share) as usize + 1);
    let step = (len - 1) as f64 / (count - 1) as f64;
    let gap = |(row, at): (usize, usize)| (row as f64 * step - at as f64) / width;
    // Far tails would be subnormal in products, which is slow.
    Array2::from_shape_fn((count, len), |at| {
        if gap(at).abs() < 8.0 { (-0.5 * gap(at).powi(2)).exp() } else { 0.0 }
    })
}

/// A covariance to the power `−power`, once `floor` times the mean is added to its eigenvalues.
fn whitener(
    (values, vectors): &Eigen,
    power: f64,
    floor: f64,
    basis: Option<&Array2<f64>>,
) -> Array2<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let factors: Array1<f64> =
        values.iter().map(|value| (value.max(0.0) / mean + floor).powf(-power)).collect();
    match basis {
        // The basis is the leading eigenvectors.
        Some(basis) => Array2::from_diag(&factors.slice(s![..basis.ncols()])),
        None => vectors * &factors.insert_axis(Axis(1)),
    }
}

/// A matrix with as few rows as can be that gives coordinates on `basis` the inner products that `matrix` would.
fn on_basis(matrix: Array2<f64>, basis: &Option<Array2<f64>>) -> Result<Array2<f64>> {
    let Some(basis) = basis else { return Ok(matrix) };
    let combined = product(matrix.view(), basis.view());
    if combined.nrows() <= combined.ncols() {
        return Ok(combined);
    }
    let (values, vectors) = symmetric_eigen(gram(combined.t()).view())?;
    Ok(vectors * Array1::from(values).mapv(|value| value.max(0.0).sqrt()).insert_axis(Axis(1)))
}
