//! The second pass: each subject's array, centred and multiplied by a few directions on every axis.

use ndarray::{Array2, ArrayViewD};

use super::contraction::{Contraction, Projectors};
use crate::checks::check_shape;
use crate::control::Control;
use crate::error::{Result, invalid, tuple};
use crate::linalg::{LINE, add_scaled, lane_sums, largest, vectorised};
use crate::tensor::modes::{AxisOrder, cells};
use crate::tensor::sources::subjects::{Source, check_size, explain_non_finite, walk};
use crate::tensor::tiles::reader::Reader;
use crate::tensor::tiles::tiling::{SLAB, Task, slabs};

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
pub fn project_onto_each(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    sets: &[&[Array2<f64>]],
    control: &Control,
) -> Result<Vec<Array2<f64>>> {
    for set in sets {
        let rows: Vec<usize> = set.iter().map(Array2::nrows).collect();
        if rows != centre.shape() || set.iter().any(Array2::is_empty) {
            let expected = format!("non-empty matrices of {} rows", tuple(centre.shape()));
            return Err(invalid("directions", expected, tuple(&rows)));
        }
    }
    check_centre(x, centre.shape())?;
    if sets.is_empty() {
        return Ok(Vec::new());
    } else if let Some(remote) = x.remote() {
        return finite(x, remote.project_onto_each(centre, sets)?);
    }
    let width = |set: &&[Array2<f64>]| set.iter().map(Array2::ncols).product::<usize>();
    let widths: Vec<usize> = sets.iter().map(width).collect();
    second_pass(x, centre, &widths, control, |pass, order| {
        let (dims, projectors) = (&order.arrange(x.shape()), &Projectors::new(sets, order));
        let width = projectors.width;
        let found = pass.run(dims, width, 4 + 3 * projectors.directions(), |task, scores| {
            let mut contraction = Contraction::new(dims, projectors);
            pass.reader.for_each_tile(task, pass.centre, None, control, |tile, ahead| {
                let start = (tile.members[0] - task.members[0]) * width;
                contraction.add_scores(tile, &mut scores[start..], ahead);
            })
        })?;
        Ok((found, sets.iter().map(|set| columns_in_order(set, order)).collect()))
    })
}

/// `⟨Xᵢ − centre, B⟩` for each subject and each array `B`, which has the shape of the centre.
pub fn inner_products(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    arrays: &[ArrayViewD<f64>],
    control: &Control,
) -> Result<Array2<f64>> {
    check_centre(x, centre.shape())?;
    arrays.iter().try_for_each(|array| check_shape("arrays", x.shape(), array.shape()))?;
    let width = arrays.len();
    if width == 0 {
        return Ok(Array2::zeros((x.count(), 0)));
    } else if let Some(remote) = x.remote() {
        return Ok(finite(x, vec![remote.inner_products(centre, arrays)?])?.remove(0));
    }
    let mut products = second_pass(x, centre, &[width], control, |pass, order| {
        let stored: Vec<_> = arrays.iter().map(|array| order.flatten(array.view())).collect();
        let arrays: &Vec<&[f64]> = &stored.iter().map(AsRef::as_ref).collect();
        let found = pass.run(&[pass.centre.len()], width, 2 * width, |task, products| {
            pass.reader.add_inner_products(task, pass.centre, arrays, products, control)
        })?;
        Ok((found, vec![(0..width).collect()]))
    })?;
    Ok(products.remove(0))
}

/// `Σ w (Xᵢ − centre)²` over the cells, for each subject and each array `w` of `weights`.
pub fn squared_distances(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    weights: &[ArrayViewD<f64>],
    control: &Control,
) -> Result<Array2<f64>> {
    check_centre(x, centre.shape())?;
    weights.iter().try_for_each(|array| check_shape("weights", x.shape(), array.shape()))?;
    let width = weights.len();
    if width == 0 {
        return Ok(Array2::zeros((x.count(), 0)));
    } else if let Some(found) =
        x.remote().and_then(|remote| remote.squared_distances(centre.view(), weights))
    {
        return Ok(finite(x, vec![found?])?.remove(0));
    }
    let mut distances = second_pass(x, centre, &[width], control, |pass, order| {
        let weights: &Vec<_> = &weights.iter().map(|array| order.flatten(array.view())).collect();
        let found = pass.run(&[pass.centre.len()], width, 2 * width, |task, out| {
            pass.reader.for_each_tile(task, pass.centre, None, control, |tile, _| {
                for (&member, values) in
                    tile.members.iter().zip(tile.values.chunks(tile.region.len))
                {
                    for (out, weights) in
                        out[(member - task.members[0]) * width..].iter_mut().zip(weights)
                    {
                        let inputs = [values, &weights[tile.region.first..]];
                        *out += vectorised(
                            #[inline(always)]
                            || lane_sums(inputs, |[value, weight]| [value * value * weight])[0],
                        );
                    }
                }
            })
        })?;
        Ok((found, vec![(0..width).collect()]))
    })?;
    Ok(distances.remove(0))
}

/// Gathers tables of these `widths` from each block. `of_block` gives a row for each member, with
/// the tables side by side, and for each table where its columns belong.
fn second_pass(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    widths: &[usize],
    control: &Control,
    of_block: impl Fn(&Pass, &AxisOrder) -> Result<(Array2<f64>, Vec<Vec<usize>>)>,
) -> Result<Vec<Array2<f64>>> {
    let shape = x.shape();
    let mut tables: Vec<_> =
        widths.iter().map(|&width| Array2::zeros((x.count(), width))).collect();
    walk(x, |block, offset| {
        let order = AxisOrder::of(shape, block.strides());
        let (reader, centre) = (&block.reader(shape, &order), &order.flatten(centre.view()));
        let (found, columns) = of_block(&Pass { reader, centre, control }, &order)?;
        let mut found = cells(&found).iter();
        for subject in block.subjects() {
            for (table, columns) in tables.iter_mut().zip(&columns) {
                let row = columns.iter().zip(found.by_ref());
                row.for_each(|(&column, value)| table[[offset + subject, column]] = *value);
            }
        }
        Ok(())
    })?;
    finite(x, tables)
}

fn check_centre(x: &dyn Source, centre: &[usize]) -> Result<()> {
    check_size(x.count(), x.shape())?;
    match x.shape() == centre {
        true => Ok(()),
        false => {
            Err(invalid("X", format!("shape {} for each subject", tuple(centre)), tuple(x.shape())))
        }
    }
}

fn finite(x: &dyn Source, tables: Vec<Array2<f64>>) -> Result<Vec<Array2<f64>>> {
    if tables.iter().all(|table| largest(cells(table)).is_finite()) {
        return Ok(tables);
    }
    Err(explain_non_finite(x, |i| tables.iter().flat_map(|t| t.row(i)).any(|v| !v.is_finite())))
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
    centre: &'a [f64],
    control: &'a Control,
}

/// Adds a task's part of the results to a row for each of its members.
type Leaf<'a> = &'a (dyn Fn(Task, &mut [f64]) -> Result<()> + Sync);

impl Pass<'_> {
    /// A row of `width` results for each member of the block, at `work` operations for each value.
    fn run(
        &self,
        dims: &[usize],
        width: usize,
        work: usize,
        leaf: impl Fn(Task, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Array2<f64>> {
        let members: Vec<usize> = (0..self.reader.block.subjects().len()).collect();
        // Several streams of reads keep memory busier than one; interleaved subjects need more.
        let (cells, batch) =
            if self.reader.is_interleaved() { (SLAB / LINE, 4 * LINE) } else { (SLAB, LINE) };
        let (regions, _) = slabs(dims, cells);
        let task = Task::new(&regions, &members, batch, work);
        let mut results = vec![0.0; members.len() * width];
        self.divide(task, task.grain(width * task.batch), &mut results, &leaf)?;
        Ok(Array2::from_shape_vec((members.len(), width), results).expect("a row for each member"))
    }

    /// Halves the task until it is small, keeping enough members together to reuse the centre.
    fn divide(&self, task: Task, grain: usize, results: &mut [f64], leaf: Leaf) -> Result<()> {
        let both = |(first, second), left: &mut [f64], right: &mut [f64]| {
            let first = || self.divide(first, grain, left, leaf);
            self.control.join(first, || self.divide(second, grain, right, leaf)).map(|_| ())
        };
        let by_regions = task.split_regions().filter(|_| task.members.len() <= 512);
        match (by_regions, task.split_members()) {
            _ if task.values() <= grain => leaf(task, results),
            (Some(halves), _) => {
                let mut more = vec![0.0; results.len()];
                both(halves, results, &mut more)?;
                add_scaled(results, 1.0, &more);
                Ok(())
            }
            (None, Some(halves)) => {
                let width = results.len() / task.members.len();
                let (left, right) = results.split_at_mut(halves.0.members.len() * width);
                both(halves, left, right)
            }
            (None, None) => leaf(task, results),
        }
    }
}
