//! The first pass: weighted sums of the subjects and of their Gram matrices. Totals of different
//! subjects about one centre add up, so they can be taken anywhere.

use ndarray::{Array2, ArrayView2, ArrayViewD, s};

use super::sums::{Pass, empty_gram};
use super::weighted::{add_many_sums, add_weighted_grams};
use crate::checks::{check_count, check_shape};
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::{even_part, large_zeros, largest, mirror_lower};
use crate::tensor::modes::{AxisOrder, cells};
use crate::tensor::sources::request::{CENTRE_SUBJECTS, Totals, TotalsRequest};
use crate::tensor::sources::subjects::{Source, check_size, explain_non_finite, walk};
use crate::tensor::tiles::reader::Reader;
use crate::tensor::tiles::tiling::Region;

/// The longest axis that may have a covariance matrix (2 GiB).
pub(crate) const MAX_AXIS: usize = 16_384;
/// From this many sums on, a matrix product beats taking them during the copy.
const MANY_SUMS: usize = 24;

/// Totals so far, with the axes in the first block's order of memory.
struct Running {
    order: AxisOrder,
    centre: Vec<f64>,
    sums: Array2<f64>,
    /// Lower triangles, in padded rows.
    grams: Vec<Vec<Array2<f64>>>,
}

/// Adds up the subjects about `centre`, or about one that it chooses.
///
/// A [`Remote`](crate::tensor::Remote) is asked only without a centre, and calls this on each partition with one.
pub fn totals(
    x: &dyn Source,
    request: TotalsRequest,
    centre: Option<ArrayViewD<f64>>,
    control: &Control,
) -> Result<Totals> {
    check_request(x, request)?;
    centre.iter().try_for_each(|centre| check_shape("centre", x.shape(), centre.shape()))?;
    let found = match x.remote().filter(|_| centre.is_none()) {
        Some(remote) => remote.totals(request)?,
        None => add_up(x, request, centre, control)?,
    };
    let is_finite = |values: &[f64]| largest(values).is_finite();
    match is_finite(cells(&found.sums)) && found.grams.iter().flatten().all(|g| is_finite(cells(g)))
    {
        true => Ok(found),
        false => Err(explain_non_finite(x, |_| true)),
    }
}

fn add_up(
    x: &dyn Source,
    request: TotalsRequest,
    centre: Option<ArrayViewD<f64>>,
    control: &Control,
) -> Result<Totals> {
    let shape = x.shape();
    let groups = as_groups(request.grams).filter(|_| !request.squares);
    let weighted = groups.as_ref().filter(|groups| groups.iter().any(|group| group.1 != 1.0));
    let may_centre = request.may_centre();
    let mut running: Option<Running> = None;
    walk(x, |block, offset| {
        let Running { order, centre, sums, grams } = match &mut running {
            Some(running) => running,
            None => {
                let order = AxisOrder::of(shape, block.strides());
                let members = 0..block.subjects().len();
                let counts = |member: &usize| may_centre(&(block.subjects()[*member] + offset));
                let first: Vec<usize> = members.filter(counts).take(CENTRE_SUBJECTS).collect();
                let centre = match &centre {
                    Some(centre) => order.flatten(centre.view()).into_owned(),
                    None if first.is_empty() => return Ok(()),
                    None => {
                        provisional_centre(&block.reader(shape, &order), &first, shape, control)?
                    }
                };
                running.insert(Running::new(order, centre, shape, request, control)?)
            }
        };
        let subjects: Vec<usize> = block.subjects().iter().map(|i| i + offset).collect();
        let own = |all: ArrayView2<f64>| {
            Array2::from_shape_fn((subjects.len(), all.ncols()), |(i, j)| all[[subjects[i], j]])
        };
        let mut reader = block.reader(shape, order);
        // The Gram matrix of an array times a root is weighted by its square.
        reader.factors =
            weighted.map(|groups| subjects.iter().map(|&i| groups[i].1.sqrt()).collect());
        let (reader, dims) = (&reader, &order.arrange(shape));
        let (everyone, weights): (Vec<usize>, _) =
            ((0..subjects.len()).collect(), own(request.sums));
        let pass =
            Pass { reader, dims, members: &everyone, centre, weights: weights.view(), control };
        if let Some(groups) = &groups {
            let mut members = vec![Vec::new(); grams.len()];
            subjects.iter().enumerate().for_each(|(member, &i)| members[groups[i].0].push(member));
            let mut each = members.iter().zip(grams).filter(|(members, _)| !members.is_empty());
            return each
                .try_for_each(|(members, grams)| Pass { members, ..pass }.add_to(sums, grams));
        }
        match request.squares || weights.ncols() >= MANY_SUMS {
            true => add_many_sums(&pass, sums.view_mut())?,
            false => pass.add_to(sums, &mut [])?,
        }
        add_weighted_grams(&pass, own(request.grams).view(), grams)
    })?;
    Ok(running.ok_or(Error::Read("the source gave no block".into()))?.finish(shape))
}

/// How many of `count` jobs, which hold `each` values, should share a pass over `x`.
///
/// About a hundred repay the pass, and small ones go 4 MB at a time. The limit is 256 MB, or less for
/// a remote source, since each of its partitions holds them all.
pub(crate) fn batch_size(x: &dyn Source, count: usize, each: usize) -> usize {
    let most = if x.remote().is_some() { 1 << 23 } else { 1 << 25 };
    even_part(count, ((1 << 19) / each).max(100).min(most / each).max(4))
}

fn check_request(x: &dyn Source, request: TotalsRequest) -> Result<()> {
    check_size(x.count(), x.shape())?;
    check_count("weights", request.sums.nrows(), x.count())?;
    check_count("weights", request.grams.nrows(), x.count())?;
    match x.shape().iter().find(|&&len| request.grams.ncols() > 0 && len > MAX_AXIS) {
        Some(len) => Err(invalid("X", format!("axes no longer than {MAX_AXIS}"), len)),
        None => Ok(()),
    }
}

/// Each subject's column and its weight there, if none has a second weight or a negative one.
fn as_groups(weights: ArrayView2<f64>) -> Option<Vec<(usize, f64)>> {
    let group = |row: ndarray::ArrayView1<f64>| {
        let mut held = row.iter().copied().enumerate().filter(|(_, weight)| *weight != 0.0);
        let group = held.next().unwrap_or((0, 0.0));
        (!row.is_empty() && group.1 >= 0.0 && held.next().is_none()).then_some(group)
    };
    weights.rows().into_iter().map(group).collect()
}

impl Running {
    fn new(
        order: AxisOrder,
        centre: Vec<f64>,
        shape: &[usize],
        request: TotalsRequest,
        control: &Control,
    ) -> Result<Self> {
        let rows = request.sums.ncols() + usize::from(request.squares);
        let sums = touched_zeros(rows, centre.len(), control)?;
        let empty = |_| order.arrange(shape).into_iter().map(empty_gram).collect();
        let grams = (0..request.grams.ncols()).map(empty).collect();
        Ok(Self { order, centre, sums, grams })
    }

    /// Gives the axes the caller's order, without moving a cell.
    fn finish(self, shape: &[usize]) -> Totals {
        let positions = self.order.positions();
        let unfold = |rows: Array2<f64>| {
            let stored: Vec<_> =
                [rows.nrows()].into_iter().chain(self.order.arrange(shape)).collect();
            let axes: Vec<_> = [0].into_iter().chain(positions.iter().map(|at| at + 1)).collect();
            rows.into_shape_with_order(stored).expect("a row is contiguous").permuted_axes(axes)
        };
        let whole = |padded: &Array2<f64>| {
            let mut gram = padded.slice(s![.., ..padded.nrows()]).to_owned();
            mirror_lower(&mut gram);
            gram
        };
        let by_axis =
            |grams: Vec<Array2<f64>>| positions.iter().map(|&at| whole(&grams[at])).collect();
        Totals {
            centre: self.order.unflatten(self.centre, shape),
            sums: unfold(self.sums),
            grams: self.grams.into_iter().map(by_axis).collect(),
        }
    }
}

/// Adding to a page that was never written faults twice, and the second fault stalls every thread.
fn touched_zeros(rows: usize, columns: usize, control: &Control) -> Result<Array2<f64>> {
    const PAGE: usize = 512;
    let mut zeros = large_zeros(rows, columns);
    let values = zeros.as_slice_mut().expect("a new array is contiguous");
    control.for_work(4 * values.len()).map(values.chunks_mut(128 * PAGE), |chunk| {
        chunk.iter_mut().step_by(PAGE).for_each(|value| *value = std::hint::black_box(0.0));
        Ok(())
    })?;
    Ok(zeros)
}

/// Each cell's median over three members, or else its value in the first.
///
/// Raw sums lose every digit when the mean dwarfs the spread. A value of the data also leaves a
/// constant cell exactly zero, and a median ignores one wild subject.
fn provisional_centre(
    reader: &Reader,
    members: &[usize],
    shape: &[usize],
    control: &Control,
) -> Result<Vec<f64>> {
    const RUN: usize = 1 << 13;
    let members = if members.len() < 3 { &[members[0]; 3] } else { members };
    let zeros = &vec![0.0; shape.iter().product()];
    let mut centre = vec![0.0; zeros.len()];
    control.for_work(16 * zeros.len()).map(
        centre.chunks_mut(RUN).enumerate(),
        |(index, out)| {
            let (start, len) = (index * RUN, out.len());
            let mut values = vec![0.0; 3 * len];
            reader.read(Region::run(start..start + len), members, zeros, &mut values);
            for (i, out) in out.iter_mut().enumerate() {
                let (a, b, c) = (values[i], values[len + i], values[2 * len + i]);
                *out = a.min(b).max(a.max(b).min(c));
            }
            Ok(())
        },
    )?;
    Ok(centre)
}
