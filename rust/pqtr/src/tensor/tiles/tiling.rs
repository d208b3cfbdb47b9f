//! How a pass cuts the data into tiles that fit the cache, and the tiles into tasks for threads.
//!
//! Axes here are in memory order, slowest first. The cuts depend on the data's shape and layout and
//! never on the number of threads, so sums are always taken in the same order.

use std::ops::Range;

use crate::linalg::{LINE, even_part};

/// Cells in a slab: with a line of subjects, a quarter of a megabyte of the second cache.
pub(crate) const SLAB: usize = 4096;
/// Values in a tile whose region is small.
const TILE: usize = 12 << 10;
/// The floating-point operations that make a task worth handing to another thread.
const LEAST_WORK: usize = 8 << 20;
/// The most tasks in a sweep.
const TASKS: usize = 256;

/// The cells in a tile: `rows` runs of `len` consecutive cells, `step` apart from `first` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub first: usize,
    pub rows: usize,
    pub step: usize,
    pub len: usize,
}

impl Region {
    pub(crate) fn run(cells: Range<usize>) -> Self {
        Self { first: cells.start, rows: 1, step: cells.len(), len: cells.len() }
    }

    pub(crate) fn cells(self) -> usize {
        self.rows * self.len
    }

    /// The distance between rows in a tile, which is laid out as `[row][subject][cell]`.
    pub(crate) fn padded_row(self, subjects: usize) -> usize {
        let len = (subjects * self.len).next_multiple_of(LINE);
        // Rows a power of two apart would compete for the same sets of the cache.
        if len.is_multiple_of(16 * LINE) { len + LINE } else { len }
    }
}

/// Consecutive regions of at most `limit` cells that span as many of the fastest axes as fit, and
/// the first axis that they span whole. Rows run along the last axis.
pub(crate) fn slabs(dims: &[usize], limit: usize) -> (Vec<Region>, usize) {
    let cells_from = |axis: usize| dims[axis..].iter().product::<usize>();
    let whole = (0..dims.len()).find(|&axis| cells_from(axis) <= limit).unwrap_or(dims.len());
    let cut = whole.saturating_sub(1);
    let (span, slice) = (cells_from(cut), cells_from(cut + 1));
    let size = even_part(dims[cut], limit / slice) * slice;
    let mut regions = Vec::new();
    for start in (0..cells_from(0)).step_by(span) {
        for offset in (0..span).step_by(size) {
            let cells = size.min(span - offset);
            let len = dims[dims.len() - 1].min(cells);
            regions.push(Region { first: start + offset, rows: cells / len, step: len, len });
        }
    }
    (regions, whole)
}

/// Regions that have one row of up to about `len` cells for each index along `axis`.
pub(crate) fn fibres(dims: &[usize], axis: usize, len: usize) -> Vec<Region> {
    let (rows, step) = (dims[axis], dims[axis + 1..].iter().product::<usize>());
    let size = even_part(step.div_ceil(LINE), len / LINE) * LINE;
    let mut regions = Vec::new();
    for start in (0..dims.iter().product()).step_by(rows * step) {
        for offset in (0..step).step_by(size) {
            regions.push(Region {
                first: start + offset,
                rows,
                step,
                len: size.min(step - offset),
            });
        }
    }
    regions
}

/// A part of a pass: some regions of some members of a block.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub regions: &'a [Region],
    pub members: &'a [usize],
    /// Members in each tile.
    pub batch: usize,
    /// The floating-point operations on each value once it is in a tile.
    pub work: usize,
}

impl<'a> Task<'a> {
    /// Tiles of at least `least_batch` members, and more if their regions are small.
    pub(crate) fn new(
        regions: &'a [Region],
        members: &'a [usize],
        least_batch: usize,
        work: usize,
    ) -> Self {
        // Whole cache lines of subjects waste nothing when they are the fastest axis.
        let batch = least_batch.max(TILE / regions[0].cells() / LINE * LINE);
        Self { regions, members, batch: batch.min(members.len()), work }
    }

    pub(crate) fn tiles(self) -> impl Iterator<Item = (Region, &'a [usize])> {
        let batches =
            move |&region| self.members.chunks(self.batch).map(move |batch| (region, batch));
        self.regions.iter().flat_map(batches)
    }

    pub(crate) fn values(self) -> usize {
        self.regions.len() * self.regions[0].cells() * self.members.len()
    }

    /// The largest task, in values, that is not worth cutting further: the whole is cut for a few
    /// hundred threads, unless making and merging a task's `partial` results would then show.
    pub(crate) fn grain(self, partial: usize) -> usize {
        let least_work = LEAST_WORK.max(partial << 10);
        (self.values() / TASKS).max(least_work / (self.work + 32))
    }

    pub(crate) fn split_regions(self) -> Option<(Self, Self)> {
        let (first, second) = self.regions.split_at(self.regions.len() / 2);
        let halves = (Self { regions: first, ..self }, Self { regions: second, ..self });
        (!first.is_empty()).then_some(halves)
    }

    pub(crate) fn split_members(self) -> Option<(Self, Self)> {
        let batches = self.members.len().div_ceil(self.batch);
        let (first, second) = self.members.split_at(batches / 2 * self.batch);
        let halves = (Self { members: first, ..self }, Self { members: second, ..self });
        (!first.is_empty()).then_some(halves)
    }
}
