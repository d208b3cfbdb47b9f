//! The smallest box around the cells that vary. A fit sees only this, so padding cannot change it.

use std::ops::Range;

use ndarray::{ArrayBase, ArrayViewD, Dimension, IxDyn, RawData, Slice};

#[derive(Clone)]
pub(crate) struct Window(pub Vec<Range<usize>>);

impl Window {
    /// `None` if no cell is `inside`.
    pub(super) fn around(inside: ArrayViewD<bool>) -> Option<Self> {
        let mut cells = inside.indexed_iter().filter(|cell| *cell.1).map(|cell| cell.0);
        let mut ranges: Vec<_> = cells.next()?.slice().iter().map(|&at| at..at + 1).collect();
        for cell in cells {
            for (range, &at) in ranges.iter_mut().zip(cell.slice()) {
                *range = range.start.min(at)..range.end.max(at + 1);
            }
        }
        Some(Self(ranges))
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    pub(crate) fn of<S: RawData>(&self, mut array: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
        array.slice_each_axis_inplace(|axis| Slice::from(self.0[axis.axis.0].clone()));
        array
    }
}
