//! The second pass: each subject's array, centred and multiplied by a few directions on every axis.

use ndarray::{Array2, ArrayViewD, ArrayViewMut2, Axis};

use super::contraction::{Contraction, Projectors};
use super::modes::{AxisOrder, cells};
use super::reader::Reader;
use super::subjects::{Source, check_size, explain_non_finite, walk};
use super::tiling::{SLAB, Task, slabs};
use crate::control::Control;
use crate::error::{Result, invalid, tuple};
use crate::linalg::{LINE, largest};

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
            projectors: &Projectors::new(sets, &order),
            control,
        };
        let columns: Vec<_> = sets.iter().map(|set| columns_in_order(set, &order)).collect();
        for (found, subject) in pass.scores()?.rows().into_iter().zip(block.subjects()) {
            let mut found = found.to_slice().expect("whole rows are contiguous").iter();
            for (scores, columns) in scores.iter_mut().zip(&columns) {
                let mut row = scores.row_mut(offset + subject);
                columns
                    .iter()
                    .zip(found.by_ref())
                    .for_each(|(&column, score)| row[column] = *score);
            }
        }
        Ok(())
    })?;
    if scores.iter().all(|scores| largest(cells(scores)).is_finite()) {
        return Ok(scores);
    }
    Err(explain_non_finite(x, |i| scores.iter().flat_map(|s| s.row(i)).any(|v| !v.is_finite())))
}

/// For each score with the axes in memory order, its column with them in the caller's order.
fn columns_in_order(directions: &[Array2<f64>], order: &AxisOrder) -> Vec<usize> {
    let counts: Vec<usize> = directions.iter().map(Array2::ncols).collect();
    order.0.iter().fold(vec![0], |columns, &axis| {
        let (count, step) = (counts[axis], counts[axis + 1..].iter().product::<usize>());
        columns.iter().flat_map(|column| (0..count).map(move |i| column + i * step)).collect()
    })
}

struct Pass<'a> {
    reader: &'a Reader<'a>,
    dims: &'a [usize],
    centre: &'a [f64],
    projectors: &'a Projectors,
    control: &'a Control,
}

impl Pass<'_> {
    /// A row for each member of the block, with the projectors' scores side by side.
    fn scores(&self) -> Result<Array2<f64>> {
        let members: Vec<usize> = (0..self.reader.block.subjects().len()).collect();
        // Several streams of reads keep memory busier than one; interleaved subjects need more.
        let batch = if self.reader.is_interleaved() { 4 * LINE } else { LINE };
        let cells = if self.reader.is_interleaved() { SLAB / LINE } else { SLAB };
        let (regions, _) = slabs(self.dims, cells);
        let task = Task::new(&regions, &members, batch, 4 + 3 * self.projectors.directions());
        let width = self.projectors.width;
        let grain = task.grain(width * task.batch);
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
        let by_regions = task.split_regions().filter(|_| task.members.len() <= 512);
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
        let mut contraction = Contraction::new(self.dims, self.projectors);
        self.reader.for_each_tile(task, self.centre, None, self.control, |tile, ahead| {
            let start = (tile.members[0] - task.members[0]) * width;
            contraction.add_scores(tile, &mut scores[start..], ahead);
        })
    }
}
