//! A linear map `R` of the arrays. Ridge regression on `R x` gives the coefficients the prior covariance `R' R`.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};

use super::patches::Patches;
use crate::control::Control;
use crate::ensemble::arrays::Arrays;
use crate::ensemble::axes::Axes;
use crate::ensemble::prior::Prior;
use crate::error::Result;
use crate::linalg::symmetric_eigen;
use crate::tensor::{Neighbours, Source, Working, multiply_modes};

/// The standard deviations of the two smoothers, as shares of an axis, and the least in cells.
const WIDE: f64 = 0.04;
const NARROW: f64 = 0.02;
const LEAST_WIDTH: f64 = 0.5;

pub(crate) struct View {
    pub prior: Prior,
    /// A factor for each cell, and then a matrix along some axes or else the patches of a mesh.
    scales: Array1<f64>,
    matrices: Vec<(usize, Array2<f64>)>,
    patches: Option<Patches>,
    shape: Vec<usize>,
}

impl View {
    pub(crate) const MOST: usize = 6;

    /// The cells in their own units.
    pub(crate) fn standardised(arrays: &Arrays) -> Self {
        let (scales, shape) = (arrays.per_unit.clone(), arrays.x.shape().to_vec());
        Self { prior: Prior::DenseStandardised, scales, matrices: Vec::new(), patches: None, shape }
    }

    pub(crate) fn candidates(
        arrays: &Arrays,
        axes: &Axes,
        neighbours: &Neighbours,
        control: &Control,
    ) -> Result<Vec<Self>> {
        let shape = arrays.x.shape();
        let view = |prior, scales: &Array1<f64>, matrices: Vec<(usize, Array2<f64>)>| {
            let mut shape = shape.to_vec();
            matrices.iter().for_each(|(axis, matrix)| shape[*axis] = matrix.nrows());
            Self { prior, scales: scales.clone(), matrices, patches: None, shape }
        };
        // Unrelated cells may still have a smooth map, so where no axis is ordered all are tried.
        let to_smooth = |&axis: &usize| {
            shape[axis] > 5 && (axes.ordered[axis] || !axes.ordered.contains(&true))
        };
        let graph = || neighbours.graph(arrays.whole(arrays.per_unit.view()).view());
        let mesh = matches!(neighbours, Neighbours::Mesh(_)).then(graph).transpose()?;
        let smoothed = |prior, scales, width| match &mesh {
            Some(graph) => {
                let patches = Patches::new(graph, arrays, width, LEAST_WIDTH);
                Self {
                    shape: vec![patches.count()],
                    patches: Some(patches),
                    ..view(prior, scales, Vec::new())
                }
            }
            None => view(
                prior,
                scales,
                (0..shape.len())
                    .filter(to_smooth)
                    .map(|k| (k, smoother(shape[k], width)))
                    .collect(),
            ),
        };
        let known = axes.covariances.iter().enumerate().filter(|(axis, _)| shape[*axis] > 1);
        let spectra = control.map(
            known.filter_map(|(axis, both)| Some((axis, &both.as_ref()?[1]))),
            |(axis, own)| Ok((axis, symmetric_eigen(own.view())?)),
        )?;
        let whitened = |power, floor| {
            spectra.iter().map(|(axis, own)| (*axis, whitener(own, power, floor))).collect()
        };

        let (given, own) =
            (&Array1::from_elem(arrays.x.cells(), 1.0 / arrays.spread), &arrays.per_unit);
        let transformed = [
            smoothed(Prior::DenseSmooth, given, WIDE),
            smoothed(Prior::DenseStandardisedSmooth, own, NARROW),
            view(Prior::DenseHalfWhitened, own, whitened(0.25, 1e-3)),
            view(Prior::DenseWhitened, own, whitened(0.5, 0.1)),
        ];
        let plain = [view(Prior::Dense, given, Vec::new()), Self::standardised(arrays)];
        Ok(plain
            .into_iter()
            .chain(
                transformed
                    .into_iter()
                    .filter(|view| view.patches.is_some() || !view.matrices.is_empty()),
            )
            .collect())
    }

    /// The length of `R x`.
    pub(super) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// Writes `R x`, times the subject's entry of `roots`, for each of the `rows`.
    pub(super) fn apply(
        &self,
        x: &Working,
        rows: ArrayView2<f64>,
        roots: &[f64],
        mut out: ArrayViewMut2<f64>,
        control: &Control,
    ) -> Result<()> {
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

    /// `R' R` times each row: the maps of some weighted sums of the subjects.
    pub(super) fn maps(
        &self,
        x: &Working,
        sums: ArrayView2<f64>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let scaled = &sums * &self.scales;
        if let Some(patches) = &self.patches {
            return Ok(patches.spread(patches.sums(scaled.view()).view(), x.cells()) * &self.scales);
        }
        let forward = self.matrices.iter().map(|(axis, matrix)| (1 + axis, matrix.view()));
        let back = forward.clone().map(|(axis, matrix)| (axis, matrix.reversed_axes()));
        let found = multiply_modes(x.folded(scaled.view()), forward.chain(back), control)?;
        Ok(&found.to_shape(sums.dim()).expect("a row for each sum") * &self.scales)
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
fn whitener((values, vectors): &(Vec<f64>, Array2<f64>), power: f64, floor: f64) -> Array2<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let factors: Array1<f64> =
        values.iter().map(|value| (value.max(0.0) / mean + floor).powf(-power)).collect();
    vectors * &factors.insert_axis(Axis(1))
}
