//! Turns a tile into its part of the scores, one axis at a time. Axes here are in memory order.

use ndarray::Array2;

use crate::linalg::{Ahead, Aligned, Cpu, LINE, Product, Steps, dot, vectorised};
use crate::tensor::modes::AxisOrder;
use crate::tensor::tiles::reader::Tile;

/// The directions of one axis: a row-major matrix of `count` columns, and a spare line.
struct Factor {
    count: usize,
    values: Vec<f64>,
}

impl Factor {
    fn side_by_side(sets: &[&[Array2<f64>]], axis: usize) -> Self {
        let count = sets.iter().map(|set| set[axis].ncols()).sum();
        let mut values = vec![0.0; sets[0][axis].nrows() * count + LINE];
        let columns = sets.iter().flat_map(|set| set[axis].columns());
        for (j, column) in columns.enumerate() {
            values[j..].iter_mut().step_by(count).zip(column).for_each(|(to, from)| *to = *from);
        }
        Self { count, values }
    }
}

/// Sets of directions, each with a factor for every axis.
pub(super) struct Projectors {
    sets: Vec<Vec<Factor>>,
    /// For every axis but the last, all the sets' directions together.
    stacked: Vec<Factor>,
    /// The number of scores in all.
    pub width: usize,
}

impl Projectors {
    pub(super) fn new(sets: &[&[Array2<f64>]], order: &AxisOrder) -> Self {
        let factors = |sets, axes: &[usize]| -> Vec<_> {
            axes.iter().map(|&axis| Factor::side_by_side(sets, axis)).collect()
        };
        Self {
            sets: sets.chunks(1).map(|set| factors(set, &order.0)).collect(),
            stacked: factors(sets, &order.0[..order.0.len() - 1]),
            width: sets.iter().map(|set| set.iter().map(Array2::ncols).product::<usize>()).sum(),
        }
    }

    /// About the number of directions that meet each value of a tile.
    pub(super) fn directions(&self) -> usize {
        self.sets.iter().map(|factors| factors[0].count).sum()
    }
}

/// The shape of a tile on its way to scores. It stays laid out as `[row][member][cell]`.
#[derive(Default)]
struct Layout {
    /// The tile's first index on each axis.
    starts: Vec<usize>,
    /// The current length of each axis.
    extents: Vec<usize>,
    members: usize,
    row_stride: usize,
}

impl Layout {
    fn reset(&mut self, tile: &Tile, dims: &[usize]) {
        let (mut first, mut cells) = (tile.region.first, tile.region.cells());
        self.starts.resize(dims.len(), 0);
        self.extents.resize(dims.len(), 0);
        for (axis, &len) in dims.iter().enumerate().rev() {
            (self.starts[axis], self.extents[axis]) = (first % len, cells.min(len));
            (first, cells) = (first / len, cells.div_ceil(len));
        }
        (self.members, self.row_stride) = (tile.members.len(), tile.row_stride);
    }

    /// The distance between successive indices of an axis other than the last.
    fn stride(&self, axis: usize) -> usize {
        self.extents[axis + 1..self.extents.len() - 1].iter().product::<usize>() * self.row_stride
    }

    /// Multiplies `values` by `factor` along `axis`, into `out`.
    fn contract(
        &mut self,
        values: &[f64],
        axis: usize,
        factor: &Factor,
        out: &mut Aligned,
        ahead: &mut Ahead,
    ) {
        let (cpu, count, extent) = (Cpu::best(), factor.count, self.extents[axis]);
        let directions = &factor.values[self.starts[axis] * count..];
        let outer: usize = self.extents[..axis].iter().product();
        if axis + 1 < self.extents.len() {
            let inner = self.stride(axis);
            let out = out.reserve(outer * count * inner);
            let (rows, depth) = (Steps::new(count, 1), Steps::new(extent, count));
            for slice in 0..outer {
                let right = &values[slice * extent * inner..];
                Product {
                    left: directions,
                    rows,
                    depth,
                    right,
                    right_stride: inner,
                    columns: inner,
                }
                .write_to(cpu, &mut out[slice * count * inner..], inner, ahead);
            }
        } else {
            let (rows, members) = (Steps::new(self.members, extent), self.members);
            let out = out.reserve(outer * members * count).chunks_mut(members * count);
            for (left, out) in values.chunks(self.row_stride).zip(out).take(outer) {
                if count == 1 {
                    // A product with one column would use one lane of each vector.
                    vectorised(
                        #[inline(always)]
                        || {
                            for (out, cells) in out.iter_mut().zip(left.chunks(extent)) {
                                *out = dot(cells, &directions[..extent]);
                            }
                        },
                    );
                } else {
                    let depth = Steps::new(extent, 1);
                    Product {
                        left,
                        rows,
                        depth,
                        right: directions,
                        right_stride: count,
                        columns: count,
                    }
                    .write_to(cpu, out, count, ahead);
                }
            }
            self.row_stride = members * count;
        }
        self.extents[axis] = count;
    }
}

pub(super) struct Contraction<'a> {
    dims: &'a [usize],
    projectors: &'a Projectors,
    layout: Layout,
    shared: Aligned,
    buffers: [Aligned; 2],
}

impl<'a> Contraction<'a> {
    pub(super) fn new(dims: &'a [usize], projectors: &'a Projectors) -> Self {
        let (layout, shared, buffers) = Default::default();
        Self { dims, projectors, layout, shared, buffers }
    }

    /// Adds the tile's part of the scores to `out`, which has a row of them all for each member.
    pub(super) fn add_scores(&mut self, tile: &Tile, out: &mut [f64], ahead: &mut Ahead) {
        let Self { dims, projectors, layout, shared, buffers } = self;
        let last = dims.len() - 1;
        // The first product is by far the largest, so one serves all the sets.
        layout.reset(tile, dims);
        let slowest = (0..last).find(|&axis| layout.extents[axis] > 1);
        let lead = slowest.filter(|&axis| {
            projectors.sets.iter().all(|set| set[axis].count < layout.extents[axis])
        });
        if let Some(axis) = lead {
            layout.contract(tile.values, axis, &projectors.stacked[axis], shared, ahead);
        }
        let (mut shared_start, mut out_start) = (0, 0);
        for factors in &projectors.sets {
            layout.reset(tile, dims);
            let mut first = tile.values;
            if let Some(axis) = lead {
                (first, layout.extents[axis]) = (&shared[shared_start..], factors[axis].count);
                shared_start += factors[axis].count * layout.stride(axis);
            }
            // Slow axes vectorise fully, so those that shrink the tile go before the last.
            let slow = (0..last).rev().filter(|&axis| Some(axis) != lead);
            let shrinks = slow.clone().filter(|&axis| layout.extents[axis] > factors[axis].count);
            let early = shrinks.fold(0_u32, |set, axis| set | 1 << axis);
            let among = |wanted: u32| slow.clone().filter(move |axis| early >> axis & 1 == wanted);
            for (step, axis) in among(1).chain([last]).chain(among(0)).enumerate() {
                let [current, next] = buffers;
                let values = if step == 0 { first } else { &current[..] };
                layout.contract(values, axis, &factors[axis], next, ahead);
                buffers.swap(0, 1);
            }
            let (count, rows) = (layout.extents[last], layout.extents[..last].iter().product());
            for row in buffers[0].chunks_exact(layout.row_stride).take(rows) {
                for (member, scores) in row.chunks_exact(count).enumerate() {
                    let out = &mut out[member * projectors.width + out_start..][..count];
                    out.iter_mut().zip(scores).for_each(|(out, score)| *out += score);
                }
                out_start += count;
            }
        }
    }
}
