//! Products and unfoldings along one axis of an array.

use std::borrow::Cow;

use ndarray::{
    Array2, ArrayBase, ArrayD, ArrayView2, ArrayView3, ArrayViewD, Axis, CowArray, Ix2, Ix3,
};

use crate::control::Control;
use crate::error::{Result, invalid};
use crate::linalg::{add_gram, left_singular_vectors, mirror_lower, write_product};

/// Mirror images agree to this fraction of their size: the rounding of `f32` data. Fitting the
/// difference between them would give huge coefficients on noise.
pub(crate) const MIRRORED: f64 = 1e-5;

/// For each of so many axes, the first that `mirrors` it, or else itself.
pub(crate) fn first_mirrors(order: usize, mirrors: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let mut twins: Vec<usize> = Vec::new();
    for k in 0..order {
        twins.push((0..k).find(|&j| twins[j] == j && mirrors(j, k)).unwrap_or(k));
    }
    twins
}

/// The axes of an array from the slowest in memory to the fastest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AxisOrder(pub Vec<usize>);

impl AxisOrder {
    pub(crate) fn of(shape: &[usize], strides: &[isize]) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        // The stride of an axis of length 1 means nothing.
        axes.sort_by_key(|&axis| (shape[axis] > 1, std::cmp::Reverse(strides[axis].abs())));
        Self(axes)
    }

    /// Per-axis values, from the slowest axis to the fastest.
    pub(crate) fn arrange<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.0.iter().map(|&axis| values[axis]).collect()
    }

    /// The entries of an array with its axes in this order: a copy only if they lie otherwise.
    pub(crate) fn flatten<'a, T: Copy>(&self, array: ArrayViewD<'a, T>) -> Cow<'a, [T]> {
        let stored = array.permuted_axes(self.0.as_slice());
        stored
            .to_slice()
            .map_or_else(|| Cow::Owned(stored.iter().copied().collect()), Cow::Borrowed)
    }

    /// A row of entries in this order for each slice along the first axis.
    pub(crate) fn flatten_each<'a>(&self, arrays: ArrayViewD<'a, f64>) -> CowArray<'a, f64, Ix2> {
        let axes: Vec<usize> = [0].into_iter().chain(self.0.iter().map(|axis| axis + 1)).collect();
        let shape = (arrays.len_of(Axis(0)), arrays.shape()[1..].iter().product::<usize>());
        standard(arrays.permuted_axes(axes))
            .into_shape_with_order(shape)
            .expect("the rows are whole")
    }

    /// The array of this `shape` whose entries, in this order, are `values`.
    pub(crate) fn unflatten(&self, values: Vec<f64>, shape: &[usize]) -> ArrayD<f64> {
        let stored = ArrayD::from_shape_vec(self.arrange(shape), values);
        stored.expect("a value for each cell").permuted_axes(self.positions())
    }

    /// Where each axis stands in the order.
    pub(crate) fn positions(&self) -> Vec<usize> {
        let mut positions = vec![0; self.0.len()];
        for (position, &axis) in self.0.iter().enumerate() {
            positions[axis] = position;
        }
        positions
    }
}

fn standard(array: ArrayViewD<'_, f64>) -> CowArray<'_, f64, ndarray::IxDyn> {
    match array.is_standard_layout() {
        true => CowArray::from(array),
        false => CowArray::from(array.as_standard_layout().into_owned()),
    }
}

/// The array as (slower axes, `axis`, faster axes), with no copy if it is contiguous in any order.
fn around_axis<'a>(
    tensor: ArrayViewD<'a, f64>,
    axis: usize,
) -> (CowArray<'a, f64, Ix3>, AxisOrder) {
    let order = AxisOrder::of(tensor.shape(), tensor.strides());
    let (dims, position) = (order.arrange(tensor.shape()), order.positions()[axis]);
    let (outer, inner) = (dims[..position].iter().product(), dims[position + 1..].iter().product());
    let stored = standard(tensor.permuted_axes(order.0.as_slice()));
    let folded = stored.into_shape_with_order((outer, dims[position], inner));
    (folded.expect("the sizes multiply to the same length"), order)
}

/// Values that one thread takes at a time in a product along an axis.
const PIECE: usize = 1 << 16;

/// The axis of (slower axes, own axis, faster axes) to cut among threads, and the size of a piece.
fn pieces(folded: &ArrayView3<f64>) -> (Axis, usize) {
    let (outer, len, inner) = folded.dim();
    let (axis, slice) = if outer > 1 { (Axis(0), len * inner) } else { (Axis(2), len) };
    // A long axis makes every piece expensive to start, so it gets fewer.
    (axis, (PIECE.max(4 * len * len) / slice.max(1)).max(1))
}

/// The matrices whose columns together are the unfolding, as few as can be.
fn slices<S: ndarray::RawData>(folded: ArrayBase<S, Ix3>) -> ArrayBase<S, Ix3> {
    if folded.dim().2 == 1 { folded.reversed_axes() } else { folded }
}

fn check_axis(tensor: &ArrayViewD<f64>, axis: usize) -> Result<()> {
    match axis < tensor.ndim() {
        true => Ok(()),
        false => Err(invalid("axis", format!("a value below {}", tensor.ndim()), axis)),
    }
}

/// The unfolding along `axis`: one row per index, with the other axes in row-major order.
///
/// ```
/// use ndarray::array;
///
/// let tensor = array![[[1., 2.], [3., 4.]], [[5., 6.], [7., 8.]]].into_dyn();
/// let unfolded = pqtr::tensor::unfold(tensor.view(), 1)?;
/// assert_eq!(unfolded, array![[1., 2., 5., 6.], [3., 4., 7., 8.]]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn unfold(tensor: ArrayViewD<f64>, axis: usize) -> Result<Array2<f64>> {
    check_axis(&tensor, axis)?;
    let others = (0..tensor.ndim()).filter(|&other| other != axis);
    let shape: (usize, usize) =
        (tensor.len_of(Axis(axis)), others.clone().map(|k| tensor.shape()[k]).product());
    let axes: Vec<usize> = std::iter::once(axis).chain(others).collect();
    let values = tensor.permuted_axes(axes).as_standard_layout().into_owned();
    Ok(values.into_shape_with_order(shape).expect("the sizes multiply to the same length"))
}

/// Multiplies every fibre along `axis` by `matrix`.
///
/// ```
/// use ndarray::array;
///
/// let tensor = array![[1., 2.], [3., 4.]].into_dyn();
/// let row_sums = pqtr::tensor::mode_product(tensor.view(), array![[1., 1.]].view(), 1)?;
/// assert_eq!(row_sums, array![[3.], [7.]].into_dyn());
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn mode_product(
    tensor: ArrayViewD<f64>,
    matrix: ArrayView2<f64>,
    axis: usize,
) -> Result<ArrayD<f64>> {
    multiply_mode(tensor, matrix, axis, &Control::default())
}

fn multiply_mode(
    tensor: ArrayViewD<f64>,
    matrix: ArrayView2<f64>,
    axis: usize,
    control: &Control,
) -> Result<ArrayD<f64>> {
    check_axis(&tensor, axis)?;
    let len = tensor.len_of(Axis(axis));
    if matrix.ncols() != len {
        return Err(invalid("matrix", format!("{len} columns"), matrix.ncols()));
    }
    let mut shape = tensor.shape().to_vec();
    shape[axis] = matrix.nrows();
    let (folded, order) = around_axis(tensor, axis);
    let (outer, _, inner) = folded.dim();
    let mut out = ndarray::Array3::zeros((outer, matrix.nrows(), inner));
    let (cut, size) = pieces(&folded.view());
    let pairs = out.axis_chunks_iter_mut(cut, size).zip(folded.axis_chunks_iter(cut, size));
    control.for_work(folded.len() * matrix.nrows()).map(pairs, |(out, piece)| {
        for (out, slice) in slices(out).outer_iter_mut().zip(slices(piece).outer_iter()) {
            write_product(out, matrix, slice);
        }
        Ok(())
    })?;
    let stored = out.into_shape_with_order(order.arrange(&shape));
    Ok(stored.expect("the sizes multiply to the same length").permuted_axes(order.positions()))
}

/// Applies each matrix along its axis, in turn.
pub(crate) fn multiply_modes<'a, 'm>(
    tensor: ArrayViewD<'a, f64>,
    matrices: impl IntoIterator<Item = (usize, ArrayView2<'m, f64>)>,
    control: &Control,
) -> Result<CowArray<'a, f64, ndarray::IxDyn>> {
    matrices.into_iter().try_fold(CowArray::from(tensor), |tensor, (axis, matrix)| {
        Ok(multiply_mode(tensor.view(), matrix, axis, control)?.into())
    })
}

/// The unfolding along `axis` times its transpose, without forming it.
pub(crate) fn mode_gram(
    tensor: ArrayViewD<f64>,
    axis: usize,
    control: &Control,
) -> Result<Array2<f64>> {
    let (folded, _) = around_axis(tensor, axis);
    let ((cut, size), len) = (pieces(&folded.view()), folded.dim().1);
    let parts =
        control.for_work(folded.len() * len).map(folded.axis_chunks_iter(cut, size), |piece| {
            let mut gram = Array2::zeros((len, len));
            slices(piece).outer_iter().for_each(|slice| add_gram(gram.view_mut(), slice));
            Ok(gram)
        })?;
    let mut gram = parts.into_iter().reduce(|sum, part| sum + part).unwrap_or_default();
    mirror_lower(&mut gram);
    Ok(gram)
}

/// Up to `count` orthonormal directions that hold most of the fibres along `axis`; at least one.
pub(crate) fn leading_directions(
    tensor: ArrayViewD<f64>,
    axis: usize,
    count: usize,
) -> Result<Array2<f64>> {
    left_singular_vectors(unfold(tensor, axis)?.view(), count)
}

/// The higher-order singular value decomposition: a core, and orthonormal directions for each axis.
///
/// ```
/// use ndarray::array;
///
/// let (core, directions) = pqtr::tensor::tucker(array![[3., 0.], [4., 0.]].into_dyn().view())?;
/// assert_eq!((core.round(), directions[0].dim()), (array![[5.]].into_dyn(), (2, 1)));
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn tucker(tensor: ArrayViewD<f64>) -> Result<(ArrayD<f64>, Vec<Array2<f64>>)> {
    let directions =
        (0..tensor.ndim()).map(|axis| leading_directions(tensor.view(), axis, usize::MAX));
    let directions = directions.collect::<Result<Vec<_>>>()?;
    let core = multiply_modes(
        tensor.view(),
        directions.iter().map(|w| w.t()).enumerate(),
        &Control::default(),
    )?;
    Ok((core.as_standard_layout().into_owned(), directions))
}

/// The entries of a contiguous array, in the order of memory.
pub(crate) fn cells<D: ndarray::Dimension>(array: &ndarray::ArrayRef<f64, D>) -> &[f64] {
    array.as_slice_memory_order().expect("the crate's own arrays are contiguous")
}
