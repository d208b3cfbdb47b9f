//! Copies tiles out of the caller's arrays: any strides and element type in, centred `f64` out.

use std::borrow::Cow;
use std::cell::Cell;

use ndarray::{ArcArrayD, ArrayView2, ArrayViewMut2};

use super::copy::{Extras, Segment, Transfer, copy};
use super::inner_product::{TOGETHER, inner_product};
use super::tiling::{Region, Task};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Ahead, Aligned, LINE, dot, vectorised};
use crate::tensor::modes::AxisOrder;

const LINE_BYTES: usize = LINE * size_of::<f64>();
/// About the floating-point operations in one step of a kernel, which prefetches one line.
const WORK_PER_STEP: usize = 256;

type InnerProduct = unsafe fn([*const u8; TOGETHER], isize, &[f64], &[f64]) -> [f64; TOGETHER];

/// Subjects that share an element type and strides. A member is a position in the block.
///
/// It holds no lifetime: only a [`Subjects`](crate::tensor::Subjects), which does, may own one.
pub(crate) struct Block {
    subjects: Vec<usize>,
    origins: Vec<*const u8>,
    strides: Vec<isize>,
    element_size: usize,
    /// Cells where this is false are read as 0.
    pub mask: Option<ArcArrayD<bool>>,
    copy: unsafe fn(Transfer),
    inner_product: InnerProduct,
}

// SAFETY: the pointers come from shared views of `Sync` elements, and are only read.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn new<T: Copy + Into<f64> + Sync>(strides: Vec<isize>) -> Self {
        let (subjects, origins) = (Vec::new(), Vec::new());
        Self {
            subjects,
            origins,
            strides,
            element_size: size_of::<T>(),
            mask: None,
            copy: copy::<T>,
            inner_product: inner_product::<T>,
        }
    }

    /// Adds a subject by the address of its first cell.
    pub(crate) fn push<T>(&mut self, subject: usize, origin: *const T) {
        self.subjects.push(subject);
        self.origins.push(origin.cast());
    }

    /// The members that `renumber` gives a number.
    pub(crate) fn select(&self, renumber: impl Fn(usize) -> Option<usize>) -> Self {
        let pairs = self.subjects.iter().zip(&self.origins);
        let (subjects, origins) =
            pairs.filter_map(|(&subject, &origin)| Some((renumber(subject)?, origin))).unzip();
        Self { subjects, origins, strides: self.strides.clone(), mask: self.mask.clone(), ..*self }
    }

    /// The same members from one of their cells on.
    pub(crate) fn starting_at(&self, corner: &[usize], mask: Option<ArcArrayD<bool>>) -> Self {
        let cells: isize =
            corner.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride).sum();
        let origins = self
            .origins
            .iter()
            .map(|origin| origin.wrapping_offset(cells * self.element_size as isize));
        Self { origins: origins.collect(), mask, ..self.select(Some) }
    }

    pub(crate) fn subjects(&self) -> &[usize] {
        &self.subjects
    }

    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Numbers the cells of the subjects' `shape` with the axes in `order`.
    pub(crate) fn reader(&self, shape: &[usize], order: &AxisOrder) -> Reader<'_> {
        let mut axes: Vec<(usize, isize)> = Vec::new();
        for &axis in order.0.iter().rev().filter(|&&axis| shape[axis] > 1) {
            match axes.last_mut() {
                Some((len, stride)) if *len as isize * *stride == self.strides[axis] => {
                    *len *= shape[axis];
                }
                _ => axes.push((shape[axis], self.strides[axis])),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        let mask = self.mask.as_ref().map(|mask| order.flatten(mask.view()));
        Reader { block: self, axes, cells: shape.iter().product(), mask, factors: None }
    }
}

/// Centred values, laid out as `[row][member][cell]`, with zeros between the rows.
pub(crate) struct Tile<'a> {
    pub values: &'a [f64],
    pub region: Region,
    pub members: &'a [usize],
    pub row_stride: usize,
}

#[derive(Default)]
struct Scratch {
    values: Aligned,
    segments: [Vec<Segment>; 2],
    lines: Vec<usize>,
}

thread_local! {
    /// Kept between tasks: fresh pages would cost more than a small task's arithmetic.
    static SCRATCH: Cell<Scratch> = Cell::default();
}

pub(crate) struct Reader<'a> {
    pub block: &'a Block,
    /// Lengths and strides, fastest first, with axes merged where they continue each other.
    axes: Vec<(usize, isize)>,
    cells: usize,
    mask: Option<Cow<'a, [bool]>>,
    /// For each member, a factor on its tiles. It does not reach the sums.
    pub factors: Option<Vec<f64>>,
}

impl Reader<'_> {
    /// Whether neighbouring subjects lie closer together than neighbouring cells.
    pub(crate) fn is_interleaved(&self) -> bool {
        let cell_step = self.axes[0].1.unsigned_abs() * self.block.element_size;
        matches!(self.block.origins[..], [a, b, ..] if a.addr().abs_diff(b.addr()) < cell_step)
    }

    /// Calls `visit` on each tile of `task`, less `centre`, with the lines that the next will need.
    ///
    /// Given weights (a row for each member of the block) and sums (a row for each column of the
    /// weights, from the task's first cell on), it also adds the weighted tiles to the sums.
    pub(crate) fn for_each_tile(
        &self,
        task: Task,
        centre: &[f64],
        request: Option<(ArrayView2<f64>, ArrayViewMut2<f64>)>,
        control: &Control,
        mut visit: impl FnMut(&Tile, &mut Ahead),
    ) -> Result<()> {
        let mut scratch = SCRATCH.take();
        let Scratch { values, segments: [segments, next_segments], lines } = &mut scratch;
        let (all_weights, sums) = request.unzip();
        let rows = sums.into_iter().flat_map(ArrayViewMut2::into_outer_iter_mut);
        let sums: &mut Vec<_> =
            &mut rows.map(|row| row.into_slice().expect("a sum is contiguous")).collect();
        let (mut weights, first_cell) = (Vec::new(), task.regions[0].first);

        let mut tiles = task.tiles().peekable();
        self.locate(
            task.regions[0],
            task.regions[0].padded_row(task.batch.min(task.members.len())),
            segments,
        );
        while let Some((region, members)) = tiles.next() {
            control.check()?;
            lines.clear();
            let mut moves_on = false;
            if let Some(&(next, next_members)) = tiles.peek() {
                moves_on = (next.first, next_members.len()) != (region.first, members.len());
                if moves_on {
                    self.locate(next, next.padded_row(next_members.len()), next_segments);
                }
                self.list_lines(
                    if moves_on { next_segments } else { segments },
                    next_members,
                    lines,
                );
            }
            // Memory should be busy all the time, so the copy asks for what a short visit cannot.
            let visit_steps = region.cells() * members.len() * task.work / WORK_PER_STEP;
            let (early, late) = lines.split_at(lines.len().saturating_sub(visit_steps));
            let row_stride = region.padded_row(members.len());
            let values = values.reserve(region.rows * row_stride);
            for row in values.chunks_exact_mut(row_stride).take(region.rows) {
                row[members.len() * region.len..].fill(0.0);
            }
            weights.clear();
            if let Some(all) = &all_weights {
                weights.extend(members.iter().flat_map(|&member| all.row(member)));
            }
            let extras = Extras { weights: &weights, sums, first_cell, ahead: Ahead(early) };
            self.copy(segments, members, region.len, centre, values, extras);
            visit(&Tile { values, region, members, row_stride }, &mut Ahead(late));
            if moves_on {
                std::mem::swap(segments, next_segments);
            }
        }
        SCRATCH.set(scratch);
        Ok(())
    }

    /// Adds each member's inner product with each of `arrays`, less `centre`, to its row of `out`.
    /// Each region must be one run of cells.
    pub(crate) fn add_inner_products(
        &self,
        task: Task,
        centre: &[f64],
        arrays: &[&[f64]],
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let row_of = |member: usize| (member - task.members[0]) * arrays.len();
        if self.axes[0].1 != 1 || self.mask.is_some() {
            return self.for_each_tile(task, centre, None, control, |tile, _| {
                let (first, len) = (tile.region.first, tile.region.len);
                for (&member, cells) in tile.members.iter().zip(tile.values.chunks(len)) {
                    for (out, array) in out[row_of(member)..].iter_mut().zip(arrays) {
                        *out += vectorised(
                            #[inline(always)]
                            || dot(cells, &array[first..first + len]),
                        );
                    }
                }
            });
        }
        let mut segments = Vec::new();
        for &region in task.regions {
            control.check()?;
            self.locate(region, region.len, &mut segments);
            for members in task.members.chunks(TOGETHER) {
                let origins = std::array::from_fn(|slot| {
                    self.block.origins[members[slot.min(members.len() - 1)]]
                });
                for (&Segment { cell, len, from, .. }, (index, array)) in
                    segments.iter().flat_map(|s| arrays.iter().enumerate().map(move |a| (s, a)))
                {
                    // SAFETY: as in `copy`, and the cells of a segment are consecutive.
                    let sums = unsafe {
                        (self.block.inner_product)(
                            origins,
                            from,
                            &centre[cell..cell + len],
                            &array[cell..],
                        )
                    };
                    members
                        .iter()
                        .zip(sums)
                        .for_each(|(&member, sum)| out[row_of(member) + index] += sum);
                }
            }
        }
        Ok(())
    }

    /// Reads one tile, less `centre`, with no gaps between its rows.
    pub(crate) fn read(&self, region: Region, members: &[usize], centre: &[f64], out: &mut [f64]) {
        let mut segments = Vec::new();
        self.locate(region, members.len() * region.len, &mut segments);
        self.copy(&segments, members, region.len, centre, out, Extras::default());
    }

    fn copy(
        &self,
        segments: &[Segment],
        members: &[usize],
        spacing: usize,
        centre: &[f64],
        out: &mut [f64],
        extras: Extras,
    ) {
        let origins: &Vec<_> = &members.iter().map(|&member| self.block.origins[member]).collect();
        let (stride, mask, extras) = (self.axes[0].1, self.mask.as_deref(), Extras { ..extras });
        let transfer = Transfer { origins, stride, segments, centre, mask, out, spacing, extras };
        // SAFETY: `locate` keeps segments within a subject, and the block's function has its type.
        unsafe { (self.block.copy)(transfer) };
        let Some(factors) = &self.factors else { return };
        vectorised(
            #[inline(always)]
            || {
                for segment in segments {
                    for (cells, &member) in out[segment.to..].chunks_mut(spacing).zip(members) {
                        let factor = factors[member];
                        cells[..segment.len].iter_mut().for_each(|cell| *cell *= factor);
                    }
                }
            },
        );
    }

    pub(crate) fn whole_subject(&self, member: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.cells];
        self.read(Region::run(0..self.cells), &[member], &vec![0.0; self.cells], &mut values);
        values
    }

    fn locate(&self, region: Region, row_stride: usize, segments: &mut Vec<Segment>) {
        assert!(region.first + (region.rows - 1) * region.step + region.len <= self.cells);
        segments.clear();
        for row in 0..region.rows {
            let mut done = 0;
            while done < region.len {
                let cell = region.first + row * region.step + done;
                let (from, room) = self.offset(cell);
                let len = room.min(region.len - done);
                segments.push(Segment { cell, len, from, to: row * row_stride + done });
                done += len;
            }
        }
    }

    /// Where a cell lies, and how many cells from it on are evenly spaced.
    fn offset(&self, cell: usize) -> (isize, usize) {
        if let [(len, stride)] = self.axes[..] {
            return (cell as isize * stride, len - cell);
        }
        let (mut offset, mut rest) = (0, cell);
        for &(len, stride) in &self.axes {
            offset += (rest % len) as isize * stride;
            rest /= len;
        }
        (offset, self.axes[0].0 - cell % self.axes[0].0)
    }

    /// The cache lines that a tile will be read from, about in the order of memory.
    fn list_lines(&self, segments: &[Segment], members: &[usize], lines: &mut Vec<usize>) {
        let size = self.block.element_size as isize;
        let origins = members.iter().map(|&member| self.block.origins[member].addr());
        let step = self.axes[0].1 * size;
        if step == size {
            let touching = |a: &Segment, b: &Segment| a.from + a.len as isize == b.from;
            let spans = segments.chunk_by(touching).map(|run| {
                let (first, last) = (&run[0], &run[run.len() - 1]);
                (first.from * size, (last.from + last.len as isize) * size)
            });
            for (start, end) in spans {
                for origin in origins.clone() {
                    let first = origin.wrapping_add_signed(start) / LINE_BYTES;
                    let end = origin.wrapping_add_signed(end).div_ceil(LINE_BYTES);
                    lines.extend((first..end).map(|line| line * LINE_BYTES));
                }
            }
        } else if self.is_interleaved() {
            let mut anchors: Vec<usize> = origins.clone().collect();
            anchors.dedup_by(|next, kept| next.abs_diff(*kept) < LINE_BYTES);
            anchors.extend(origins.clone().next_back());
            for segment in segments {
                for anchor in &anchors {
                    let first = anchor.wrapping_add_signed(segment.from * size);
                    lines.extend(
                        (0..segment.len as isize).map(|i| first.wrapping_add_signed(i * step)),
                    );
                }
            }
        }
    }
}
