//! The second pass: each subject's array, centred and multiplied by a few directions on every axis.

use ndarray::{Array2, ArrayViewD, ArrayViewMut2, Axis};

use super::modes::AxisOrder;
use super::reader::{Reader, Tile};
use super::subjects::{Source, check_size, explain_non_finite, walk};
use super::tiling::{Task, knob, slabs};
use crate::control::Control;
use crate::error::{Result, invalid, tuple};
use crate::linalg::{Ahead, Aligned, Cpu, LINE, Product, Steps};

/// The scores `(Xᵢ − centre) ×₁ W₁' … ×ₘ Wₘ'`, a row for each subject, in row-major order.
///
/// ```
/// use ndarray::{Axis, array};
/// use pqtr::{Control, Subjects, tensor};
///
/// let data = array![[[1., 2.], [3., 4.]]];
/// let x = Subjects::from_array(data.view(), Axis(0))?;
/// let centre = array![[1., 1.], [1., 1.]].into_dyn();
/// let directions = [array![[1.], [1.]], array![[1., 0.], [0., 1.]]];
/// let scores = tensor::project(&x, centre.view(), &directions, &Control::default())?;
/// assert_eq!(scores, array![[2., 4.]]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn project(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    directions: &[Array2<f64>],
    control: &Control,
) -> Result<Array2<f64>> {
    Ok(control.enter(|| project_onto_each(x, centre, &[directions], control))?.remove(0))
}

/// As [`project`], for several sets of directions in one pass.
pub(crate) fn project_onto_each(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    sets: &[&[Array2<f64>]],
    control: &Control,
) -> Result<Vec<Array2<f64>>> {
    let shape = x.shape();
    check_size(x.count(), shape)?;
    if shape != centre.shape() {
        let expected = format!("shape {} for each subject", tuple(centre.shape()));
        return Err(invalid("X", expected, tuple(shape)));
    }
    for set in sets {
        let rows: Vec<usize> = set.iter().map(Array2::nrows).collect();
        if rows != shape || set.iter().any(Array2::is_empty) {
            let expected = format!("non-empty matrices of {} rows", tuple(shape));
            return Err(invalid("directions", expected, tuple(&rows)));
        }
    }
    let width = |set: &&[Array2<f64>]| set.iter().map(Array2::ncols).product::<usize>();
    let mut scores: Vec<_> =
        sets.iter().map(|set| Array2::zeros((x.count(), width(set)))).collect();
    walk(x, |block, offset| {
        let order = AxisOrder::of(shape, block.strides());
        let centre = centre.view().permuted_axes(order.0.as_slice());
        let centre = centre.as_standard_layout();
        let pass = Pass {
            reader: &block.reader(shape, &order),
            dims: &order.arrange(shape),
            centre: centre.as_slice().expect("the standard layout is contiguous"),
            projectors: &sets.iter().map(|set| Projector::new(set, &order)).collect::<Vec<_>>(),
            control,
        };
        let found = pass.scores()?;
        let mut start = 0;
        for (scores, projector) in scores.iter_mut().zip(pass.projectors) {
            for (member, subject) in block.subjects().iter().enumerate() {
                for (stored, &column) in projector.columns.iter().enumerate() {
                    scores[[offset + subject, column]] = found[[member, start + stored]];
                }
            }
            start += projector.columns.len();
        }
        Ok(())
    })?;
    if scores.iter().all(|scores| scores.iter().all(|score| score.is_finite())) {
        return Ok(scores);
    }
    Err(explain_non_finite(x, |i| scores.iter().flat_map(|s| s.row(i)).any(|v| !v.is_finite())))
}

/// One set of directions, with the axes in memory order.
struct Projector {
    /// For each axis, the number of directions and their row-major matrix, with a spare line.
    factors: Vec<(usize, Vec<f64>)>,
    /// For each score in memory order, its column in the caller's order.
    columns: Vec<usize>,
}

impl Projector {
    fn new(directions: &[Array2<f64>], order: &AxisOrder) -> Self {
        let padded = |w: &Array2<f64>| (w.ncols(), w.iter().copied().chain([0.0; LINE]).collect());
        let counts: Vec<usize> = directions.iter().map(Array2::ncols).collect();
        let mut columns = vec![0];
        for &axis in &order.0 {
            let (count, step) = (counts[axis], counts[axis + 1..].iter().product::<usize>());
            columns = columns.iter().flat_map(|c| (0..count).map(move |i| c + i * step)).collect();
        }
        Self { factors: order.0.iter().map(|&axis| padded(&directions[axis])).collect(), columns }
    }

    /// The rows of an axis's directions from `start` on.
    fn factor(&self, axis: usize, start: usize) -> (usize, &[f64]) {
        let (count, values) = &self.factors[axis];
        (*count, &values[start * count..])
    }
}

struct Pass<'a> {
    reader: &'a Reader<'a>,
    dims: &'a [usize],
    centre: &'a [f64],
    projectors: &'a [Projector],
    control: &'a Control,
}

impl Pass<'_> {
    /// A row for each member of the block, with the projectors' scores side by side.
    fn scores(&self) -> Result<Array2<f64>> {
        let members: Vec<usize> = (0..self.reader.block.subjects().len()).collect();
        let (tile, batch) = if self.reader.is_interleaved() {
            (knob("IPT", 32) << 10, knob("IPB", 32))
        } else {
            (knob("PT", 16) << 10, knob("PB", 1))
        };
        let (regions, _) = slabs(self.dims, tile / batch);
        let task = Task::new(&regions, &members, tile);
        let width = self.projectors.iter().map(|projector| projector.columns.len()).sum();
        let directions: usize = self.projectors.iter().map(|p| p.factors[0].0).sum();
        let grain = task.grain(32 + 2 * directions, width * task.batch);
        let mut scores = Array2::zeros((members.len(), width));
        self.share_out(task, grain, scores.view_mut())?;
        Ok(scores)
    }

    /// Halves the task until it is small, keeping enough members together to reuse the centre.
    fn share_out(&self, task: Task, grain: usize, mut scores: ArrayViewMut2<f64>) -> Result<()> {
        let both = |(first, second), left: ArrayViewMut2<f64>, right: ArrayViewMut2<f64>| {
            let first = || self.share_out(first, grain, left);
            self.control.join(first, || self.share_out(second, grain, right)).map(|_| ())
        };
        let by_regions = task.split_regions().filter(|_| task.members.len() <= knob("PM", 512));
        match (by_regions, task.split_members()) {
            _ if task.values() <= grain => self.run(task, scores),
            (Some(halves), _) => {
                let mut more = Array2::zeros(scores.dim());
                both(halves, scores.view_mut(), more.view_mut())?;
                scores += &more;
                Ok(())
            }
            (None, Some(halves)) => {
                let (left, right) = scores.split_at(Axis(0), halves.0.members.len());
                both(halves, left, right)
            }
            (None, None) => self.run(task, scores),
        }
    }

    fn run(&self, task: Task, mut scores: ArrayViewMut2<f64>) -> Result<()> {
        let width = scores.ncols();
        let scores = scores.as_slice_mut().expect("whole rows are contiguous");
        let mut work = Contraction::new(self.dims);
        self.reader.for_each_tile(task, self.centre, self.control, |tile, ahead| {
            let mut start = (tile.members[0] - task.members[0]) * width;
            for projector in self.projectors {
                work.add_scores(tile, projector, &mut scores[start..], width, ahead);
                start += projector.columns.len();
            }
        })
    }
}

/// A tile on its way to scores, contracted one axis at a time. It stays `[row][member][cell]`.
struct Contraction<'a> {
    cpu: Cpu,
    dims: &'a [usize],
    /// The tile's first index on each axis.
    starts: Vec<usize>,
    /// The current length of each axis.
    extents: Vec<usize>,
    buffers: [Aligned; 2],
}

impl<'a> Contraction<'a> {
    fn new(dims: &'a [usize]) -> Self {
        let (starts, extents) = (vec![0; dims.len()], vec![0; dims.len()]);
        Self { cpu: Cpu::best(), dims, starts, extents, buffers: Default::default() }
    }

    /// Adds the tile's share of the scores to `out`, whose rows of `stride` values are its members.
    fn add_scores(
        &mut self,
        tile: &Tile,
        projector: &Projector,
        out: &mut [f64],
        stride: usize,
        ahead: &mut Ahead,
    ) {
        let (last, members) = (self.dims.len() - 1, tile.members.len());
        let (mut first, mut cells) = (tile.region.first, tile.region.cells());
        for (axis, &len) in self.dims.iter().enumerate().rev() {
            (self.starts[axis], self.extents[axis]) = (first % len, cells.min(len));
            (first, cells) = (first / len, cells.div_ceil(len));
        }
        // Slow axes vectorise fully, so those that shrink the tile go first, and any that grow it last.
        let shrinks = (0..last).filter(|&k| self.extents[k] > projector.factors[k].0);
        let early = shrinks.fold(0_u32, |set, axis| set | 1 << axis);
        let among = |wanted: u32| (0..last).rev().filter(move |axis| early >> axis & 1 == wanted);
        let mut row_stride = tile.row_stride;
        for (step, axis) in among(1).chain([last]).chain(among(0)).enumerate() {
            let (count, factor) = projector.factor(axis, self.starts[axis]);
            let [current, next] = &mut self.buffers;
            let values = if step == 0 { tile.values } else { &current[..] };
            let extent = self.extents[axis];
            let outer: usize = self.extents[..axis].iter().product();
            if axis == last {
                let (rows, by_member) =
                    (Steps::new(outer, row_stride), Steps::new(members, extent));
                row_stride = members * count;
                let next = next.reserve(outer * row_stride);
                let mut loops = [(rows, row_stride), (by_member, count)];
                loops.sort_by_key(|(steps, _)| steps.count);
                let [(calls, call_stride), (rows, out_stride)] = loops;
                for call in 0..calls.count {
                    let (left, depth) = (&values[call * calls.stride..], Steps::new(extent, 1));
                    Product {
                        left,
                        rows,
                        depth,
                        right: factor,
                        right_stride: count,
                        columns: count,
                    }
                    .write_to(
                        self.cpu,
                        &mut next[call * call_stride..],
                        out_stride,
                        ahead,
                    );
                }
            } else {
                let inner = self.extents[axis + 1..last].iter().product::<usize>() * row_stride;
                let next = next.reserve(outer * count * inner);
                let (rows, depth) = (Steps::new(count, 1), Steps::new(extent, count));
                for slice in 0..outer {
                    let right = &values[slice * extent * inner..];
                    Product {
                        left: factor,
                        rows,
                        depth,
                        right,
                        right_stride: inner,
                        columns: inner,
                    }
                    .write_to(
                        self.cpu,
                        &mut next[slice * count * inner..],
                        inner,
                        ahead,
                    );
                }
            }
            self.extents[axis] = count;
            self.buffers.swap(0, 1);
        }
        let count = self.extents[last];
        let rows = self.buffers[0].chunks_exact(row_stride).take(projector.columns.len() / count);
        for (index, row) in rows.enumerate() {
            for (member, scores) in row.chunks_exact(count).enumerate() {
                let out = &mut out[member * stride + index * count..][..count];
                out.iter_mut().zip(scores).for_each(|(out, score)| *out += score);
            }
        }
    }
}
