//! The smallest box around the cells in use. A fit sees only this, so padding costs nothing and cannot change it.

use std::ops::Range;

use ndarray::{ArcArrayD, Array2, ArrayBase, ArrayD, ArrayViewD, Axis, IxDyn, RawData, Slice, s};

use super::subjects::{Source, Subjects};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Window(pub Vec<Range<usize>>);

impl Window {
    /// `None` if no cell is `inside`.
    pub(crate) fn around(mut inside: ArrayViewD<bool>) -> Option<Self> {
        let mut ranges = Vec::new();
        for axis in (0..inside.ndim()).map(Axis) {
            let any = |slice: ArrayViewD<bool>| slice.fold(false, |any, &inside| any | inside);
            let range =
                inside.axis_iter(axis).position(any)?..inside.axis_iter(axis).rposition(any)? + 1;
            inside.slice_axis_inplace(axis, Slice::from(range.clone()));
            ranges.push(range);
        }
        Some(Self(ranges))
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    pub(crate) fn of<S: RawData>(&self, mut array: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
        array.slice_each_axis_inplace(|axis| Slice::from(self.0[axis.axis.0].clone()));
        array
    }

    /// The window's `values` in an array of the whole `shape`, with zeros around them.
    pub(crate) fn padded(&self, values: ArrayViewD<f64>, shape: &[usize]) -> ArrayD<f64> {
        let mut whole = ArrayD::zeros(shape);
        self.of(whole.view_mut()).assign(&values);
        whole
    }

    /// The same for each axis's directions.
    pub(crate) fn padded_directions(
        &self,
        directions: &[Array2<f64>],
        shape: &[usize],
    ) -> Vec<Array2<f64>> {
        let padded = |((own, range), &len): ((&Array2<f64>, &Range<usize>), &usize)| {
            let mut whole = Array2::zeros((len, own.ncols()));
            whole.slice_mut(s![range.clone(), ..]).assign(own);
            whole
        };
        directions.iter().zip(&self.0).zip(shape).map(padded).collect()
    }
}

/// The box around a source's mask, read in place.
pub(crate) struct Cropped<'a> {
    source: &'a dyn Source,
    pub window: Window,
    shape: Vec<usize>,
    /// Unless it fills the box.
    mask: Option<ArcArrayD<bool>>,
}

impl<'a> Cropped<'a> {
    /// `None` if the source has no mask, or runs its passes elsewhere.
    pub(crate) fn new(source: &'a dyn Source) -> Option<Self> {
        let mask = source.mask().filter(|_| source.remote().is_none())?;
        let window = Window::around(mask.view())?;
        let mask = window.of(mask).as_standard_layout().into_owned().into_shared();
        let is_full = mask.iter().all(|&inside| inside);
        Some(Self { source, shape: window.shape(), window, mask: (!is_full).then_some(mask) })
    }

    /// An error's cell, in the whole array.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.shifted(self.window.0.iter().map(|range| range.start))
    }
}

impl Source for Cropped<'_> {
    fn count(&self) -> usize {
        self.source.count()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn mask(&self) -> Option<ArrayViewD<'_, bool>> {
        self.mask.as_ref().map(|mask| mask.view())
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        let mut seen = 0;
        self.source.for_each_block(&mut |subjects| {
            subjects.check_shape(self.source.shape(), seen)?;
            seen += subjects.count();
            visit(&subjects.cropped(&self.window.0, self.mask.as_ref()))
        })
    }
}
