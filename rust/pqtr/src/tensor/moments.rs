//! Means, cross-moments and mode covariances from one pass, for any number of sets of subjects.

use ndarray::{ArcArrayD, Array1, Array2, ArrayD, ArrayView2, Axis, s};

use super::modes::{AxisOrder, cells, mode_gram};
use super::reader::Reader;
use super::subjects::{Source, check_size, explain_non_finite, walk};
use super::sums::{Pass, empty_gram};
use super::tiling::Region;
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::{largest, mirror_lower};

/// The longest axis that may have a covariance matrix (2 GiB).
pub(crate) const MAX_AXIS: usize = 16_384;

/// The first and second moments of a set of subjects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Moments {
    /// The mean array `X̄`.
    pub mean: ArrayD<f64>,
    /// `Σᵢ rᵢ (Xᵢ − X̄) / n`, for each series `r` of subject weights.
    pub cross: Vec<ArcArrayD<f64>>,
    /// For each axis, the mean outer product of the centred fibres along it.
    pub covariances: Vec<Array2<f64>>,
}

/// The moments of all subjects, with a cross-moment for each column of `weights`.
///
/// ```
/// use ndarray::{Axis, array};
/// use pqtr::{Control, Subjects, tensor};
///
/// let data = array![[1., 10.], [3., 10.]];
/// let x = Subjects::from_array(data.view(), Axis(0))?;
/// let found = tensor::moments(&x, array![[0.], [1.]].view(), &Control::default())?;
/// assert_eq!(found.mean, array![2., 10.].into_dyn());
/// assert_eq!(found.cross[0], array![0.5, 0.].into_dyn());
/// assert_eq!(found.covariances[0], array![[1., 0.], [0., 0.]]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn moments(x: &dyn Source, weights: ArrayView2<f64>, control: &Control) -> Result<Moments> {
    if weights.nrows() != x.count() || !weights.iter().all(|weight| weight.is_finite()) {
        let expected = format!("a row of finite values for each of {} subjects", x.count());
        return Err(invalid("weights", expected, format!("{} rows", weights.nrows())));
    }
    let weights = weights.columns().into_iter().map(|column| column.to_vec()).collect();
    let everyone = [SubjectSet { left_out: None, weights }];
    let groups = vec![0; x.count()];
    Ok(control.enter(|| moments_of_sets(x, &groups, &everyone, true, control))?.remove(0))
}

/// All subjects but one group, with series of weights that have an entry for each subject in the set.
pub(crate) struct SubjectSet {
    pub left_out: Option<usize>,
    pub weights: Vec<Vec<f64>>,
}

/// Sums about a provisional centre, with the axes in memory order.
struct Totals {
    order: AxisOrder,
    centre: Vec<f64>,
    /// A row for each column of subject weights.
    sums: Array2<f64>,
    /// For each group, the lower triangle of each axis's Gram matrix.
    grams: Vec<Vec<Array2<f64>>>,
}

/// The moments of each set. Every group's products are taken once, however many sets hold it.
pub(crate) fn moments_of_sets(
    x: &dyn Source,
    groups: &[usize],
    sets: &[SubjectSet],
    with_covariances: bool,
    control: &Control,
) -> Result<Vec<Moments>> {
    let shape = x.shape();
    check_size(x.count(), shape)?;
    if let Some(len) = shape.iter().find(|&&len| with_covariances && len > MAX_AXIS) {
        return Err(invalid("X", format!("axes no longer than {MAX_AXIS}"), len));
    }
    let weights = subject_weights(groups, sets);
    let Totals { order, centre, sums, grams } =
        accumulate(x, groups, weights.view(), with_covariances, control)?;
    if !grams.iter().flatten().chain([&sums]).all(|values| largest(cells(values)).is_finite()) {
        return Err(explain_non_finite(x, |_| true));
    }

    let positions = order.positions();
    let stored_shape = order.arrange(shape);
    let as_tensor = |cells: ndarray::ArcArray1<f64>| {
        let stored = cells.into_shape_with_order(stored_shape.as_slice());
        stored.expect("a row of sums is contiguous").permuted_axes(positions.as_slice())
    };
    let (centre, sums) = (as_tensor(Array1::from(centre).into_shared()), sums.into_shared());
    let mut rows =
        (0..sums.nrows()).map(|row| as_tensor(sums.clone().index_axis_move(Axis(0), row)));
    let jobs: Vec<(&SubjectSet, Vec<_>)> =
        sets.iter().map(|set| (set, rows.by_ref().take(1 + set.weights.len()).collect())).collect();
    let control = &control.for_work(sets.len() * centre.len() * shape.iter().sum::<usize>());
    control.map(jobs, |(set, mut cross)| {
        let offset = cross.remove(0);
        let included = |group: &usize| Some(*group) != set.left_out;
        let count = groups.iter().filter(|group| included(group)).count() as f64;
        let covariances = control.map(0..grams[0].len(), |axis| {
            let size = shape[axis];
            let mut scatter = mode_gram(offset.view(), axis, control)? * -count;
            for group in (0..grams.len()).filter(included) {
                scatter += &grams[group][positions[axis]].slice(s![.., ..size]);
            }
            mirror_lower(&mut scatter);
            Ok(scatter * (size as f64 / (count * centre.len() as f64)))
        })?;
        Ok(Moments { mean: &centre + &offset, cross, covariances })
    })
}

/// For each set, a column that gives its mean and one that gives each of its cross-moments.
fn subject_weights(groups: &[usize], sets: &[SubjectSet]) -> Array2<f64> {
    let probes = sets.iter().map(|set| 1 + set.weights.len()).sum();
    let mut weights = Array2::zeros((groups.len(), probes));
    let mut columns = weights.columns_mut().into_iter();
    for set in sets {
        let members = || (0..groups.len()).filter(|&i| Some(groups[i]) != set.left_out);
        let count = members().count() as f64;
        if let Some(mut column) = columns.next() {
            members().for_each(|subject| column[subject] = 1.0 / count);
        }
        for (series, mut column) in set.weights.iter().zip(columns.by_ref()) {
            // Weights that sum to zero give the same result about any centre.
            let mean = series.iter().sum::<f64>() / count;
            members().zip(series).for_each(|(i, weight)| column[i] = (weight - mean) / count);
        }
    }
    weights
}

fn accumulate(
    x: &dyn Source,
    groups: &[usize],
    weights: ArrayView2<f64>,
    with_grams: bool,
    control: &Control,
) -> Result<Totals> {
    let shape = x.shape();
    let group_count = groups.iter().max().map_or(0, |last| last + 1);
    let mut totals: Option<Totals> = None;
    walk(x, |block, offset| {
        let totals = match &mut totals {
            Some(totals) => totals,
            None => {
                let order = AxisOrder::of(shape, block.strides());
                let sums = touched_zeros(weights.ncols(), shape.iter().product(), control)?;
                let zeros = &cells(&sums)[..sums.ncols()];
                let centre = provisional_centre(&block.reader(shape, &order), zeros, control)?;
                let sizes = if with_grams { order.arrange(shape) } else { Vec::new() };
                let empty = || sizes.iter().map(|&size| empty_gram(size)).collect();
                let grams = (0..group_count).map(|_| empty()).collect();
                totals.insert(Totals { order, centre, sums, grams })
            }
        };
        let subjects: Vec<usize> = block.subjects().iter().map(|i| i + offset).collect();
        let mut members = vec![Vec::new(); group_count];
        subjects.iter().enumerate().for_each(|(member, &i)| members[groups[i]].push(member));
        let weights =
            Array2::from_shape_fn((subjects.len(), weights.ncols()), |(member, probe)| {
                weights[[subjects[member], probe]]
            });
        let (reader, dims) = (&block.reader(shape, &totals.order), &totals.order.arrange(shape));
        for (members, grams) in members.iter().zip(&mut totals.grams) {
            if !members.is_empty() {
                let (centre, weights) = (&totals.centre, weights.view());
                Pass { reader, dims, members, centre, weights, control }
                    .add_to(&mut totals.sums, grams)?;
            }
        }
        Ok(())
    })?;
    totals.ok_or(Error::Read("the source gave no block".into()))
}

/// Adding to a page that was never written faults twice, and the second fault stalls every thread.
fn touched_zeros(rows: usize, columns: usize, control: &Control) -> Result<Array2<f64>> {
    const PAGE: usize = 512;
    let mut zeros = Array2::zeros((rows, columns));
    let values = zeros.as_slice_mut().expect("a new array is contiguous");
    control.for_work(4 * values.len()).map(values.chunks_mut(128 * PAGE), |chunk| {
        chunk.iter_mut().step_by(PAGE).for_each(|value| *value = std::hint::black_box(0.0));
        Ok(())
    })?;
    Ok(zeros)
}

/// Each cell's median over the first three subjects.
///
/// Raw sums lose every digit when the mean dwarfs the spread. A value of the data also leaves a
/// constant cell exactly zero, and a median ignores one wild subject.
fn provisional_centre(reader: &Reader, zeros: &[f64], control: &Control) -> Result<Vec<f64>> {
    const RUN: usize = 1 << 13;
    let members: &[usize] = if reader.block.subjects().len() < 3 { &[0, 0, 0] } else { &[0, 1, 2] };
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
