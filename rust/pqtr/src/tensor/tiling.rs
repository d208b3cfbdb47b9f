//! How a pass cuts the data into tiles that fit the cache, and the tiles into tasks for threads.
//!
//! Axes here are in memory order, slowest first. The cuts depend on the data's shape and layout and
//! never on the number of threads, so sums are always taken in the same order.

use std::ops::Range;

use crate::linalg::{LINE, even_part};

pub(crate) fn knob(name: &str, default: usize) -> usize {
    static KNOBS: std::sync::LazyLock<std::collections::HashMap<String, usize>> =
        std::sync::LazyLock::new(|| {
            std::env::vars()
                .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_string(), v.parse().ok()?)))
                .collect()
        });
    KNOBS.get(name).copied().unwrap_or(default)
}

/// The cells in a tile: `rows` runs of `len` consecutive cells, `step` apart from `first` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub first: usize,
    pub rows: usize,
    pub step: usize,
    pub len: usize,
}

impl Region {
    pub(super) fn run(cells: Range<usize>) -> Self {
        Self { first: cells.start, rows: 1, step: cells.len(), len: cells.len() }
    }

    pub(super) fn cells(self) -> usize {
        self.rows * self.len
    }

    /// The distance between rows in a tile, which is laid out as `[row][subject][cell]`.
    pub(super) fn padded_row(self, subjects: usize) -> usize {
        let len = (subjects * self.len).next_multiple_of(LINE);
        // Rows a power of two apart would compete for the same sets of the cache.
        if len.is_multiple_of(16 * LINE) { len + LINE } else { len }
    }
}

/// Consecutive regions of at most `limit` cells that span as many of the fastest axes as fit, and
/// the first axis that they span whole. Rows run along the last axis.
pub(super) fn slabs(dims: &[usize], limit: usize) -> (Vec<Region>, usize) {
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

/// Regions of about `limit` cells that have one row for each index along `axis`.
pub(super) fn fibres(dims: &[usize], axis: usize, limit: usize) -> Vec<Region> {
    let (rows, step) = (dims[axis], dims[axis + 1..].iter().product::<usize>());
    let size = even_part(step.div_ceil(LINE), limit / rows / LINE) * LINE;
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

/// A share of a pass: some regions of some members of a block.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub regions: &'a [Region],
    pub members: &'a [usize],
    /// Members in each tile.
    pub batch: usize,
}

impl<'a> Task<'a> {
    /// Tiles of at most about `limit` values.
    pub(super) fn new(regions: &'a [Region], members: &'a [usize], limit: usize) -> Self {
        let fitting = (limit / regions[0].cells()).max(1);
        // Whole cache lines of subjects waste nothing when they are the fastest axis.
        let batch = if fitting > LINE { fitting / LINE * LINE } else { fitting };
        Self { regions, members, batch: batch.min(members.len()) }
    }

    pub(super) fn values(self) -> usize {
        self.regions.len() * self.regions[0].cells() * self.members.len()
    }

    /// The largest share, in values, that is not worth cutting further: the whole is cut for a few
    /// hundred threads, unless starting and merging a share (`overhead`) would then show.
    pub(super) fn grain(self, work_per_value: usize, overhead: usize) -> usize {
        let least_work = (knob("GRAIN", 8) << 20).max(overhead << 10);
        (self.values() / knob("TASKS", 256)).max(least_work / work_per_value.max(1))
    }

    pub(super) fn split_regions(self) -> Option<(Self, Self)> {
        let (first, second) = self.regions.split_at(self.regions.len() / 2);
        let halves = (Self { regions: first, ..self }, Self { regions: second, ..self });
        (!first.is_empty()).then_some(halves)
    }

    pub(super) fn split_members(self) -> Option<(Self, Self)> {
        let batches = self.members.len().div_ceil(self.batch);
        let (first, second) = self.members.split_at(batches / 2 * self.batch);
        let halves = (Self { members: first, ..self }, Self { members: second, ..self });
        (!first.is_empty()).then_some(halves)
    }
}
