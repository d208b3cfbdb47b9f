//! The first pass over a block: weighted sums of the cells, and a Gram matrix for each axis.
//!
//! One sweep takes the sums and every axis that a tile can span whole. Each slower axis has a sweep
//! of its own. Axes here are in memory order.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Ix2, s};

use crate::checks::View;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{
    Ahead, Cpu, LINE, Steps, add_dot_products, add_gram_in_parallel, add_outer_products,
};
use crate::tensor::tiles::reader::{Reader, Tile};
use crate::tensor::tiles::tiling::{Region, SLAB, Task, fibres, slabs};

/// Past this length, a Gram matrix for each task would take too much memory.
const LONG_AXIS: usize = 640;
/// Values in a tile that serves one slow axis.
const FIBRE_TILE: usize = 16 << 10;
/// Values in a tile that all threads share.
const SHARED_TILE: usize = 1 << 19;

/// The lower triangle of a Gram matrix, in padded rows.
pub(super) fn empty_gram(size: usize) -> Array2<f64> {
    Array2::zeros((size, size.next_multiple_of(LINE)))
}

/// Some members of a block, to be added to the running sums.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub reader: &'a Reader<'a>,
    pub dims: &'a [usize],
    pub members: &'a [usize],
    pub centre: &'a [f64],
    /// A row for each member of the block, and a column for each sum.
    pub weights: View<'a, f64, Ix2>,
    pub control: &'a Control,
}

/// What a sweep takes from each tile.
#[derive(Clone, Copy)]
struct Sweep<'a> {
    /// The axes whose Gram matrices it adds to.
    axes: &'a [usize],
    /// Whether a tile's rows are the indices of its one axis, and not runs along the last.
    by_fibre: bool,
    grain: usize,
}

impl Pass<'_> {
    /// Adds to `sums` (a row for each column of the weights) and to `grams` (one per axis, or none).
    pub(super) fn add_to(&self, sums: &mut Array2<f64>, grams: &mut [Array2<f64>]) -> Result<()> {
        // A wider slab of fewer subjects pays if it spares an axis a sweep of its own.
        let widest = if self.reader.is_interleaved() { 3 * SLAB / 2 } else { 2 * SLAB };
        let tails = (0..self.dims.len()).map(|axis| self.dims[axis..].iter().product::<usize>());
        let cells = tails.filter(|&cells| cells <= widest).fold(SLAB, usize::max);
        let batch = if cells > 3 * SLAB / 2 { LINE / 2 } else { LINE };
        let (regions, whole) = slabs(self.dims, cells);
        let (long, short): (Vec<usize>, Vec<usize>) =
            (0..grams.len()).partition(|&axis| self.dims[axis] > LONG_AXIS);
        let (slow, fast) = short.split_at(short.partition_point(|&axis| axis < whole));

        // A large Gram matrix is worth loading only for many outer products.
        let is_wide = fast.last().is_some_and(|&axis| self.dims[axis] > 16 * LINE);
        let batch = if is_wide {
            batch.max((12 * LINE / regions[0].rows).next_multiple_of(LINE))
        } else {
            batch
        };
        self.sweep(&regions, batch, fast, Some(sums), grams)?;
        for &axis in slow {
            // Dot products need some length, and each run of the source some whole cache lines.
            let depth = (FIBRE_TILE / self.dims[axis]).max(16 * LINE);
            let batch =
                if self.reader.is_interleaved() { (depth / LINE / LINE).min(4) * LINE } else { 2 };
            let regions = fibres(self.dims, axis, depth / batch);
            self.sweep(&regions, (depth / regions[0].len).max(batch), &[axis], None, grams)?;
        }
        long.into_iter().try_for_each(|axis| self.sweep_long_axis(axis, &mut grams[axis]))
    }

    fn sweep(
        &self,
        regions: &[Region],
        least_batch: usize,
        axes: &[usize],
        sums: Option<&mut Array2<f64>>,
        grams: &mut [Array2<f64>],
    ) -> Result<()> {
        let sizes = axes.iter().map(|&axis| self.dims[axis]);
        let task = Task::new(regions, self.members, least_batch, sizes.clone().sum());
        let own_sums = sums.as_ref().map_or(0, |sums| sums.nrows() * regions[0].cells());
        let grain = task.grain(own_sums + sizes.map(|size| size * size).sum::<usize>());
        let sweep = Sweep { axes, by_fibre: sums.is_none(), grain };
        let sums = sums.map_or(ArrayViewMut2::from(&mut [] as &mut [[f64; 0]]), |s| s.view_mut());
        for (&axis, part) in axes.iter().zip(self.divide(sweep, task, sums)?) {
            grams[axis] += &part;
        }
        Ok(())
    }

    /// Halves the task until it is small. Regions go first, because they share no sums.
    fn divide(
        &self,
        sweep: Sweep,
        task: Task,
        mut sums: ArrayViewMut2<f64>,
    ) -> Result<Vec<Array2<f64>>> {
        if task.values() <= sweep.grain {
            return self.run(sweep, task, sums);
        }
        let both = |(first, second), left: ArrayViewMut2<f64>, right: ArrayViewMut2<f64>| {
            let (mut grams, more) = self
                .control
                .join(|| self.divide(sweep, first, left), || self.divide(sweep, second, right))?;
            grams.iter_mut().zip(more).for_each(|(gram, more)| *gram += &more);
            Ok(grams)
        };
        if let Some(halves @ (first, second)) = task.split_regions() {
            let cells = (second.regions[0].first - first.regions[0].first).min(sums.ncols());
            let (left, right) = sums.split_at(Axis(1), cells);
            both(halves, left, right)
        } else if let Some(halves) = task.split_members() {
            let mut more = Array2::zeros(sums.dim());
            let grams = both(halves, sums.view_mut(), more.view_mut());
            sums += &more;
            grams
        } else {
            self.run(sweep, task, sums)
        }
    }

    fn run(
        &self,
        sweep: Sweep,
        task: Task,
        mut sums: ArrayViewMut2<f64>,
    ) -> Result<Vec<Array2<f64>>> {
        let cpu = Cpu::best();
        let mut grams: Vec<_> =
            sweep.axes.iter().map(|&axis| empty_gram(self.dims[axis])).collect();
        let request = (!sums.is_empty()).then_some((self.weights.view(), sums.view_mut()));
        self.reader.for_each_tile(task, self.centre, request, self.control, |tile, ahead| {
            for (&axis, gram) in sweep.axes.iter().zip(&mut grams) {
                let gram = gram.as_slice_mut().expect("a new array is contiguous");
                let faster = if sweep.by_fibre { &[0][..] } else { &self.dims[axis + 1..] };
                add_axis_gram(cpu, tile, self.dims[axis], faster, gram, ahead);
            }
        })?;
        Ok(grams)
    }

    /// A Gram matrix too large to copy for each task: threads share one tile and split the result.
    fn sweep_long_axis(&self, axis: usize, gram: &mut Array2<f64>) -> Result<()> {
        let size = self.dims[axis];
        let tile = SHARED_TILE.max(256 * size);
        let cells = tile / if self.reader.is_interleaved() { 32 } else { 1 };
        let is_last = axis + 1 == self.dims.len();
        let regions = match is_last {
            true => slabs(&[self.centre.len() / size, size], cells.max(size)).0,
            false => fibres(self.dims, axis, cells / size),
        };
        let task = Task::new(&regions, self.members, (tile / regions[0].cells()).max(1), size);
        let mut buffer = vec![0.0; regions[0].cells() * task.batch];
        for (region, members) in task.tiles() {
            let values = &mut buffer[..region.cells() * members.len()];
            self.read_in_parallel(region, members, values)?;
            let depth = values.len() / size;
            let rows = match is_last {
                true => ArrayView2::from_shape((depth, size), values).map(|v| v.reversed_axes()),
                false => ArrayView2::from_shape((size, depth), values),
            };
            let rows = rows.expect("the tile spans the axis");
            add_gram_in_parallel(gram.slice_mut(s![.., ..size]), rows, self.control)?;
        }
        Ok(())
    }

    fn read_in_parallel(&self, region: Region, members: &[usize], out: &mut [f64]) -> Result<()> {
        let (rows, row_len) = (region.rows.div_ceil(16), members.len() * region.len);
        self.control.map(out.chunks_mut(rows * row_len).enumerate(), |(index, out)| {
            let first = region.first + index * rows * region.step;
            let part = Region { first, rows: out.len() / row_len, ..region };
            self.reader.read(part, members, self.centre, out);
            Ok(())
        })?;
        Ok(())
    }
}

/// Adds a tile to the Gram matrix of an axis of length `size` that `faster` axes follow.
fn add_axis_gram(
    cpu: Cpu,
    tile: &Tile,
    size: usize,
    faster: &[usize],
    gram: &mut [f64],
    ahead: &mut Ahead,
) {
    let Tile { values, region, members, row_stride } = *tile;
    let Some((_, between)) = faster.split_last() else {
        let vectors = [Steps::new(region.rows, row_stride), Steps::new(members.len(), size)];
        return add_outer_products(cpu, values, size, vectors, gram, ahead);
    };
    let rows_each: usize = between.iter().product();
    let stride = rows_each * row_stride;
    let len = stride - row_stride + (members.len() * region.len).next_multiple_of(LINE);
    let runs = Steps::new(region.rows / (size * rows_each), size * stride);
    add_dot_products(cpu, values, [Steps::new(size, stride), runs], len, gram, ahead);
}
