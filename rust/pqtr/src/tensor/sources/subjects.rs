//! Where the subjects' arrays come from.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArcArrayD, Array2, ArrayView, ArrayViewD, Axis, Dimension, IxDyn};

use super::request::{Totals, TotalsRequest};
use crate::error::{Error, Result, invalid, tuple};
use crate::tensor::modes::AxisOrder;
use crate::tensor::tiles::reader::Block;

/// The most axes that a subject's array may have.
const MAX_ORDER: usize = 16;

/// One array per subject, supplied a block of subjects at a time.
///
/// [`Subjects`] is the source for arrays in memory. Implement this trait for data that must be
/// loaded or converted first: a fit asks for every block twice, and holds one at a time.
pub trait Source: Sync {
    /// The number of subjects.
    fn count(&self) -> usize;

    /// The shape of one subject's array.
    fn shape(&self) -> &[usize];

    /// Calls `visit` on consecutive blocks that hold every subject once, in order.
    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()>;

    /// The cells in use, if the others are zero in every block. [`Masked`](crate::tensor::Masked) has one.
    fn mask(&self) -> Option<ArrayViewD<'_, bool>> {
        None
    }

    /// The same subjects with their missing cells, if those are [filled](crate::tensor::Filled) here.
    fn unfilled(&self) -> Option<&dyn Source> {
        None
    }

    /// A way to run passes where the subjects are, in place of bringing their blocks here.
    fn remote(&self) -> Option<&dyn Remote> {
        None
    }
}

/// Passes over subjects that other machines hold. Each method runs the function of the same name in
/// [`tensor`](crate::tensor) on every partition of the subjects, under any mask, and joins the results.
pub trait Remote: Sync {
    /// The partitions' totals, [added up](Totals::add), about one centre from the request's
    /// [`centre_subjects`](TotalsRequest::centre_subjects).
    fn totals(&self, request: TotalsRequest) -> Result<Totals>;

    /// For each set of directions, the partitions' rows of scores in order.
    fn project_onto_each(
        &self,
        centre: ArrayViewD<f64>,
        sets: &[&[Array2<f64>]],
    ) -> Result<Vec<Array2<f64>>>;

    /// The partitions' rows of inner products, in order.
    fn inner_products(
        &self,
        centre: ArrayViewD<f64>,
        arrays: &[ArrayViewD<f64>],
    ) -> Result<Array2<f64>>;

    /// The partitions' rows of squared distances, in order. Without them, the blocks are brought here.
    fn squared_distances(
        &self,
        _centre: ArrayViewD<f64>,
        _weights: &[ArrayViewD<f64>],
    ) -> Option<Result<Array2<f64>>> {
        None
    }
}

/// Arrays in memory, one per subject, read in place whatever their strides.
///
/// The elements may be of any type that converts to `f64` without loss.
///
/// ```
/// use ndarray::{Array2, Array3, Axis};
/// use pqtr::{Source, Subjects};
///
/// let scans = Array3::<f32>::zeros((8, 6, 100));
/// let x = Subjects::from_array(scans.view(), Axis(2))?;
/// assert_eq!((x.count(), x.shape()), (100, &[8, 6][..]));
///
/// let list = vec![Array2::<u8>::zeros((8, 6)); 100];
/// assert_eq!(Subjects::from_list(list.iter().map(|scan| scan.view()))?.count(), 100);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub struct Subjects<'a> {
    shape: Vec<usize>,
    /// The subjects, grouped by their strides.
    blocks: Vec<Block>,
    data: PhantomData<&'a [u8]>,
}

impl<'a> Subjects<'a> {
    /// The slices of `array` along `subject_axis`.
    pub fn from_array<T: Copy + Into<f64> + Sync, D: Dimension>(
        array: ArrayView<'a, T, D>,
        subject_axis: Axis,
    ) -> Result<Self> {
        if subject_axis.0 >= array.ndim() {
            let expected = format!("an axis below {}", array.ndim());
            return Err(invalid("subject_axis", expected, subject_axis.0));
        }
        let (mut shape, mut strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (count, step) = (shape.remove(subject_axis.0), strides.remove(subject_axis.0));
        check_size(count, &shape)?;
        let mut block = Block::new::<T>(strides);
        (0..count).for_each(|i| block.push(i, array.as_ptr().wrapping_offset(i as isize * step)));
        Ok(Self { shape, blocks: vec![block], data: PhantomData })
    }

    /// One array for each subject, all of one shape.
    pub fn from_list<T: Copy + Into<f64> + Sync + 'a, D: Dimension>(
        arrays: impl IntoIterator<Item = ArrayView<'a, T, D>>,
    ) -> Result<Self> {
        let mut arrays = arrays.into_iter().peekable();
        let shape = arrays.peek().map_or(Vec::new(), |first| first.shape().to_vec());
        check_size(usize::from(arrays.peek().is_some()), &shape)?;
        let mut blocks: Vec<Block> = Vec::new();
        for (subject, array) in arrays.enumerate() {
            check_shape(&shape, array.shape(), subject)?;
            let known = blocks.iter().position(|block| block.strides() == array.strides());
            let index = known.unwrap_or_else(|| {
                blocks.push(Block::new::<T>(array.strides().to_vec()));
                blocks.len() - 1
            });
            blocks[index].push(subject, array.as_ptr());
        }
        Ok(Self { shape, blocks, data: PhantomData })
    }

    /// The subjects with these rising indices.
    pub(crate) fn select(&self, subjects: &[usize]) -> Self {
        let blocks =
            self.blocks.iter().map(|block| block.select(|i| subjects.binary_search(&i).ok()));
        let blocks = blocks.filter(|block| !block.subjects().is_empty()).collect();
        Self { shape: self.shape.clone(), blocks, data: PhantomData }
    }

    /// The same subjects, with the cells outside `mask` read as 0.
    pub(crate) fn masked(&self, mask: &ArcArrayD<bool>) -> Self {
        let mut blocks: Vec<Block> = self.blocks.iter().map(|block| block.select(Some)).collect();
        blocks.iter_mut().for_each(|block| block.mask = Some(mask.clone()));
        Self { shape: self.shape.clone(), blocks, data: PhantomData }
    }

    /// Some `ranges` of the same subjects, under another mask.
    pub(crate) fn cropped(&self, ranges: &[Range<usize>], mask: Option<&ArcArrayD<bool>>) -> Self {
        let fits =
            |(range, &len): (&Range<usize>, &usize)| range.start < range.end && range.end <= len;
        assert!(ranges.len() == self.shape.len() && ranges.iter().zip(&self.shape).all(fits));
        let corner: Vec<usize> = ranges.iter().map(|range| range.start).collect();
        let blocks =
            self.blocks.iter().map(|block| block.starting_at(&corner, mask.cloned())).collect();
        Self { shape: ranges.iter().map(Range::len).collect(), blocks, data: PhantomData }
    }

    /// The reader trusts the shape, so a source that misreports it must stop here.
    pub(crate) fn check_shape(&self, expected: &[usize], first_subject: usize) -> Result<()> {
        check_shape(expected, &self.shape, first_subject)
    }
}

impl Source for Subjects<'_> {
    fn count(&self) -> usize {
        self.blocks.iter().map(|block| block.subjects().len()).sum()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        visit(self)
    }
}

pub(crate) fn check_size(count: usize, shape: &[usize]) -> Result<()> {
    if count == 0 {
        return Err(invalid("X", "at least one subject", "none"));
    }
    if !(1..=MAX_ORDER).contains(&shape.len()) || shape.contains(&0) {
        let expected = format!("an array of 1 to {MAX_ORDER} non-empty axes for each subject");
        return Err(invalid("X", expected, format!("shape {}", tuple(shape))));
    }
    Ok(())
}

fn check_shape(expected: &[usize], found: &[usize], subject: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let expected = format!("shape {} for every subject", tuple(expected));
    Err(invalid("X", expected, tuple(found)).for_subject(subject))
}

/// Visits the blocks of `source`, each with the number to add to its subjects' indices.
pub(crate) fn walk(
    source: &dyn Source,
    mut visit: impl FnMut(&Block, usize) -> Result<()>,
) -> Result<()> {
    let (count, mut seen) = (source.count(), 0);
    let miscounted = |seen| invalid("X", format!("blocks of {count} subjects in all"), seen);
    source.for_each_block(&mut |subjects| {
        subjects.check_shape(source.shape(), seen)?;
        let first = seen;
        seen += subjects.count();
        if seen > count {
            return Err(miscounted(seen));
        }
        subjects.blocks.iter().try_for_each(|block| visit(block, first))
    })?;
    if seen == count { Ok(()) } else { Err(miscounted(seen)) }
}

/// Explains a result that is not finite: the first such cell in `source`, or else an overflow.
pub(crate) fn explain_non_finite(source: &dyn Source, suspect: impl Fn(usize) -> bool) -> Error {
    let shape = source.shape();
    let row_major = AxisOrder((0..shape.len()).collect());
    let mut first: Option<(usize, usize, f64)> = None;
    let walked = walk(source, |block, offset| {
        let order = AxisOrder::of(shape, block.strides());
        for (member, subject) in block.subjects().iter().map(|s| s + offset).enumerate() {
            if first.is_some_and(|(found, ..)| found < subject) || !suspect(subject) {
                continue;
            }
            let read = |order| block.reader(shape, order).whole_subject(member);
            if !read(&order).iter().all(|value| value.is_finite()) {
                let bad = read(&row_major).into_iter().enumerate().find(|(_, v)| !v.is_finite());
                first = bad.map(|(cell, value)| (subject, cell, value));
            }
        }
        Ok(())
    });
    match (walked, first) {
        (Err(error), _) => error,
        (_, None) => Error::OutOfRange { argument: "X" },
        (_, Some((subject, cell, value))) => non_finite(subject, cell, value, shape),
    }
}

/// Refuses a subject, given in row-major order, that has a cell that is not finite.
pub(crate) fn check_subject(subject: usize, values: &[f64], shape: &[usize]) -> Result<()> {
    match values.iter().fold(true, |all, value| all & value.is_finite()) {
        true => Ok(()),
        false => {
            let cell = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
            Err(non_finite(subject, cell, values[cell], shape))
        }
    }
}

fn non_finite(subject: usize, cell: usize, value: f64, shape: &[usize]) -> Error {
    let index = ndarray::indices(IxDyn(shape)).into_iter().nth(cell).unwrap_or_default();
    Error::NonFinite { argument: "X", subject, cell: index.slice().to_vec(), value }
}
