//! Products and factorisations of whole matrices.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular;
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::prelude::default;
use faer::{Accum, MatMut, MatRef, Par, Side};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder, s};

use crate::control::Control;
use crate::error::Result;

/// Rows of a Gram matrix that one thread takes at a time.
const BAND: usize = 96;

pub(super) fn to_faer(view: ArrayView2<'_, f64>) -> MatRef<'_, f64> {
    let ((rows, columns), strides) = (view.dim(), view.strides());
    // SAFETY: the same elements under the same borrow; both libraries count strides in elements.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1]) }
}

pub(super) fn to_faer_mut(mut view: ArrayViewMut2<'_, f64>) -> MatMut<'_, f64> {
    let ((rows, columns), [down, across]) = (view.dim(), [0, 1].map(|axis| view.strides()[axis]));
    // SAFETY: as in `to_faer`, and the view is consumed, so the borrow stays exclusive.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, columns, down, across) }
}

fn multiply(out: ArrayViewMut2<f64>, how: Accum, left: ArrayView2<f64>, right: ArrayView2<f64>) {
    let (left, right) = (to_faer(left), to_faer(right));
    faer::linalg::matmul::matmul(to_faer_mut(out), how, left, right, 1.0, Par::Seq);
}

pub(crate) fn write_product(out: ArrayViewMut2<f64>, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    multiply(out, Accum::Replace, a, b);
}

pub(crate) fn add_product(out: ArrayViewMut2<f64>, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    multiply(out, Accum::Add, a, b);
}

pub(crate) fn times_vector(matrix: ArrayView2<f64>, vector: ArrayView1<f64>) -> Array1<f64> {
    product(matrix, vector.insert_axis(Axis(1))).remove_axis(Axis(1))
}

pub(crate) fn product(left: ArrayView2<f64>, right: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((left.nrows(), right.ncols()));
    write_product(out.view_mut(), left, right);
    out
}

/// As [`product`], with bands of rows shared among threads.
pub(crate) fn product_in_parallel(
    left: ArrayView2<f64>,
    right: ArrayView2<f64>,
    control: &Control,
) -> Result<Array2<f64>> {
    let mut out = Array2::zeros((left.nrows(), right.ncols()));
    let bands = out.axis_chunks_iter_mut(Axis(0), BAND).zip(left.axis_chunks_iter(Axis(0), BAND));
    control.each(bands, |(out, left)| write_product(out, left, right))?;
    Ok(out)
}

/// `out = lower · right`, reading only the lower triangle of `lower`.
pub(super) fn write_lower_product(
    out: ArrayViewMut2<f64>,
    lower: ArrayView2<f64>,
    right: ArrayView2<f64>,
) {
    let (out, lower, right) = (to_faer_mut(out), to_faer(lower), to_faer(right));
    let how = Accum::Replace;
    triangular::matmul(
        out,
        Rectangular,
        how,
        lower,
        TriangularLower,
        right,
        Rectangular,
        1.0,
        Par::Seq,
    );
}

/// Adds `rows · rows'` to the lower triangle of `out`.
pub(crate) fn add_gram(out: ArrayViewMut2<f64>, rows: ArrayView2<f64>) {
    let (out, left) = (to_faer_mut(out), to_faer(rows));
    let right = left.transpose();
    let add = Accum::Add;
    triangular::matmul(
        out,
        TriangularLower,
        add,
        left,
        Rectangular,
        right,
        Rectangular,
        1.0,
        Par::Seq,
    );
}

/// As [`add_gram`], with the result shared among threads instead of copied for each.
pub(crate) fn add_gram_in_parallel(
    mut out: ArrayViewMut2<f64>,
    rows: ArrayView2<f64>,
    control: &Control,
) -> Result<()> {
    let bands = out.axis_chunks_iter_mut(Axis(0), BAND).enumerate().rev();
    control.map(bands, |(index, mut band)| {
        let (start, end) = (index * BAND, index * BAND + band.nrows());
        let own = rows.slice(s![start..end, ..]);
        multiply(band.slice_mut(s![.., ..start]), Accum::Add, own, rows.slice(s![..start, ..]).t());
        add_gram(band.slice_mut(s![.., start..end]), own);
        Ok(())
    })?;
    Ok(())
}

/// `rows · rows'`
pub(crate) fn gram(rows: ArrayView2<f64>) -> Array2<f64> {
    let mut out = Array2::zeros((rows.nrows(), rows.nrows()));
    add_gram(out.view_mut(), rows);
    mirror_lower(&mut out);
    out
}

/// Copies the lower triangle over the upper.
pub(crate) fn mirror_lower(matrix: &mut Array2<f64>) {
    let size = matrix.nrows();
    let values = matrix.as_slice_mut().expect("owned matrices are in row-major order");
    for row in 1..size {
        let (above, below) = values.split_at_mut(row * size);
        for (upper_row, value) in above.chunks_exact_mut(size).zip(below) {
            upper_row[row] = *value;
        }
    }
}

/// `L` and `L⁻¹` for `matrix = L L'`, or `None` unless the matrix is positive definite.
pub(crate) fn cholesky_and_inverse(matrix: ArrayView2<f64>) -> Option<(Array2<f64>, Array2<f64>)> {
    let factor = to_faer(matrix).llt(Side::Lower).ok()?;
    let mut lower = Array2::zeros(matrix.dim().f());
    to_faer_mut(lower.view_mut()).copy_from_triangular_lower(factor.L());
    let inverse = invert_lower(lower.view());
    Some((lower, inverse))
}

pub(super) fn invert_lower(lower: ArrayView2<f64>) -> Array2<f64> {
    let mut inverse = Array2::zeros(lower.dim().f());
    let out = to_faer_mut(inverse.view_mut());
    faer::linalg::triangular_inverse::invert_lower_triangular(out, to_faer(lower), Par::Seq);
    inverse
}

/// Solves a small positive definite system, or gives `None` if it is not one.
pub(crate) fn solve_positive(matrix: ArrayView2<f64>, right: &[f64]) -> Option<Vec<f64>> {
    let size = right.len();
    let factor = nalgebra::DMatrix::from_fn(size, size, |i, j| matrix[[i, j]]).cholesky()?;
    Some(factor.solve(&nalgebra::DVector::from_column_slice(right)).data.into())
}

/// As [`solve_positive`], in the place of a large matrix, from its lower triangle.
pub(crate) fn solve_large_positive(
    mut matrix: Array2<f64>,
    mut right: Array1<f64>,
) -> Option<Array1<f64>> {
    let scratch = llt::factor::cholesky_in_place_scratch::<f64>(right.len(), Par::Seq, default());
    let (mut buffer, mut lower) = (MemBuffer::new(scratch), to_faer_mut(matrix.view_mut()));
    let stack = MemStack::new(&mut buffer);
    llt::factor::cholesky_in_place(lower.as_mut(), default(), Par::Seq, stack, default()).ok()?;
    let column = to_faer_mut(right.view_mut().insert_axis(Axis(1)));
    llt::solve::solve_in_place(lower.as_ref(), column, Par::Seq, stack);
    Some(right)
}

/// The inverse of a small matrix, or `None` if it has none.
pub(crate) fn inverse(matrix: ArrayView2<f64>) -> Option<Array2<f64>> {
    let (size, _) = matrix.dim();
    let inverse =
        nalgebra::DMatrix::from_fn(size, size, |i, j| matrix[[i, j]]).lu().try_inverse()?;
    inverse
        .iter()
        .all(|entry| entry.is_finite())
        .then(|| Array2::from_shape_fn((size, size), |at| inverse[at]))
}
