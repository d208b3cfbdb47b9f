//! The cells in one choice of units, with large arrays compressed along each axis.
//!
//! A smooth image varies in far fewer directions than it has cells. Fits that read only those cost that much less,
//! and still give a coefficient to every cell.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewD, Axis, aview1, s};

use super::arrays::Arrays;
use super::axes::{Axes, Eigen};
use crate::control::Control;
use crate::error::Result;
use crate::tensor::{Source, Working, multiply_modes};

/// Directions are dropped, the weakest first, only until this many cells are left.
const FEW_CELLS: usize = 1 << 13;
/// No axis loses more than this share of its variance.
const MOST_LOST: f64 = 0.01;
/// Compression that keeps more than this share of the cells does not repay its pass.
const WORTHWHILE: f64 = 0.5;

pub(crate) struct Frame<'a> {
    /// One over each cell's unit.
    pub(super) scales: Array1<f64>,
    /// For each axis that is compressed, its leading directions as orthonormal columns.
    pub(super) bases: Vec<Option<Array2<f64>>>,
    whole: &'a Working<'a>,
    /// The scaled cells' coordinates on those.
    compressed: Option<Working<'a>>,
}

impl<'a> Frame<'a> {
    pub(super) fn uncompressed(arrays: &'a Arrays<'a>, scales: Array1<f64>) -> Self {
        Self {
            scales,
            bases: vec![None; arrays.x.shape().len()],
            whole: &arrays.x,
            compressed: None,
        }
    }

    /// In the given units, and in the cells' own.
    pub(super) fn both(
        arrays: &'a Arrays<'a>,
        axes: &Axes,
        may_compress: bool,
        control: &Control,
    ) -> Result<[Arc<Self>; 2]> {
        let frame = |units: usize, scales| {
            let plain = Self::uncompressed(arrays, scales);
            let spectra: Vec<_> =
                axes.spectra.iter().map(|own| own.as_ref().map(|both| &both[units])).collect();
            Ok(Arc::new(if may_compress { plain.compressed(&spectra, control)? } else { plain }))
        };
        let given = Array1::from_elem(arrays.x.cells(), 1.0 / arrays.spread);
        Ok([frame(0, given)?, frame(1, arrays.per_unit.clone())?])
    }

    fn compressed(self, spectra: &[Option<&Eigen>], control: &Control) -> Result<Self> {
        let (whole, values) =
            (self.whole, spectra.iter().map(|own| own.map(|own| own.0.as_slice())));
        let shape = ranks(whole.shape(), &values.collect::<Vec<_>>());
        let cells: usize = shape.iter().product();
        if cells as f64 > WORTHWHILE * whole.cells() as f64 || !Working::holds(whole.count(), cells)
        {
            return Ok(self);
        }
        let basis = |axis: usize| {
            let (_, vectors) = spectra[axis].filter(|_| shape[axis] < whole.shape()[axis])?;
            Some(vectors.slice(s![..shape[axis], ..]).t().to_owned())
        };
        let bases: Vec<_> = (0..shape.len()).map(basis).collect();
        let (own, scales, serial) =
            (bases.clone(), self.scales.clone(), Control { serial: true, ..control.clone() });
        let convert = move |_, cells: &[f64], row: &mut [f64]| {
            let scaled = &aview1(cells) * &scales;
            let subject = ArrayViewD::from_shape(whole.shape(), crate::tensor::cells(&scaled))
                .expect("a whole subject");
            let transposed = own
                .iter()
                .enumerate()
                .filter_map(|(axis, basis)| Some((axis, basis.as_ref()?.t())));
            let found = multiply_modes(subject, transposed, &serial)?;
            row.iter_mut().zip(&found).for_each(|(to, from)| *to = *from);
            Ok(())
        };
        let compressed = Some(Working::new(whole, &shape, Box::new(convert), control).held()?);
        Ok(Self { bases, compressed, ..self })
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.compressed.is_some()
    }

    /// The rows that fits read. They still need the factors of [`pending`](Self::pending).
    pub(super) fn x(&self) -> &Working<'a> {
        self.compressed.as_ref().unwrap_or(self.whole)
    }

    pub(super) fn pending(&self) -> Array1<f64> {
        self.compressed.as_ref().map_or_else(|| self.scales.clone(), |x| Array1::ones(x.cells()))
    }

    /// Maps of the window's cells that give what these `maps` give on the scaled rows.
    pub(super) fn expanded(&self, maps: ArrayView2<f64>, control: &Control) -> Result<Array2<f64>> {
        let bases = self
            .bases
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(axis, basis)| Some((1 + axis, basis.as_ref()?.view())));
        let found = multiply_modes(self.x().folded(maps), bases, control)?.into_owned();
        let mut found = found
            .into_shape_clone((maps.len_of(Axis(0)), self.scales.len()))
            .expect("a row for each map");
        found *= &self.scales;
        Ok(found)
    }
}

/// The directions to keep on each axis, given the falling eigenvalues of those that have a covariance.
fn ranks(shape: &[usize], spectra: &[Option<&[f64]>]) -> Vec<usize> {
    let mut ranks = shape.to_vec();
    while ranks.iter().product::<usize>() > FEW_CELLS {
        let lost = |axis: usize| {
            let values = spectra[axis]?;
            let share = values[ranks[axis] - 1..].iter().sum::<f64>() / values.iter().sum::<f64>();
            (share <= MOST_LOST).then_some((axis, share))
        };
        let Some((axis, _)) = (0..shape.len()).filter_map(lost).min_by(|a, b| a.1.total_cmp(&b.1))
        else {
            break;
        };
        ranks[axis] -= 1;
    }
    ranks
}
