//! A pass that contracts every axis but one: the regressors of one factor in a low-rank fit.

use ndarray::{Array2, Array3, ArrayView2, ArrayViewMut3, Axis, s};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::{LINE, add_product, even_part, large_zeros, vectorised};
use crate::tensor::modes::cells;
use crate::tensor::sources::subjects::Source;
use crate::tensor::sources::working::Working;

/// Fibres in one matrix product.
const DEPTH: usize = 256;
/// Values of the subjects in one matrix product.
const TILE: usize = 1 << 18;

/// Sums of the fibres along `axis` of each subject times the `cell_scales`, as `[column][index][subject]`.
///
/// In each column, a fibre's weight is the column's scale times the entries of the other axes'
/// `factors` at the fibre's position.
pub(crate) fn contract_others(
    x: &Working,
    cell_scales: &[f64],
    axis: usize,
    factors: &[Array2<f64>],
    scales: &[f64],
    control: &Control,
) -> Result<Array3<f64>> {
    let (len, inner) = (x.shape()[axis], x.shape()[axis + 1..].iter().product());
    let others = factors.iter().enumerate().filter(|own| own.0 != axis).map(|own| own.1).collect();
    let pass = Pass { cell_scales, len, inner, others, scales };
    let sums = large_zeros(scales.len() * len, x.count());
    let mut sums = sums
        .into_shape_with_order((scales.len(), len, x.count()))
        .expect("the sizes multiply to the same length");
    x.scan(|first, rows| {
        let batch =
            even_part(rows.nrows(), (TILE / x.cells().min(DEPTH * len)).clamp(LINE, 8 * LINE));
        let mut own = sums.slice_mut(s![.., .., first..first + rows.nrows()]);
        let jobs =
            own.axis_chunks_iter_mut(Axis(2), batch).zip(rows.axis_chunks_iter(Axis(0), batch));
        control.map(jobs, |(out, rows)| pass.run(rows, out, control)).map(drop)
    })?;
    Ok(sums)
}

struct Pass<'a> {
    cell_scales: &'a [f64],
    /// The length of a fibre, and the distance between its cells.
    len: usize,
    inner: usize,
    /// The other axes' factors, the slowest first.
    others: Vec<&'a Array2<f64>>,
    scales: &'a [f64],
}

impl Pass<'_> {
    fn run(
        &self,
        rows: ArrayView2<f64>,
        mut out: ArrayViewMut3<f64>,
        control: &Control,
    ) -> Result<()> {
        let Self { len, inner, .. } = *self;
        let (count, fibres, values) = (rows.nrows(), rows.ncols() / len, cells(&rows));
        let mut sums = Array2::zeros((self.scales.len(), count * len));
        let size = even_part(fibres, DEPTH);
        let mut buffer = vec![0.0; size * len * count];
        for first in (0..fibres).step_by(size) {
            control.check()?;
            let depth = size.min(fibres - first);
            // The tile keeps the cells' own runs whole: along the fibres if they are the fastest axis, else across them.
            let mut copy = |to: usize, member: usize, cell: usize, run: usize| {
                let from =
                    values[member * rows.ncols() + cell..].iter().zip(&self.cell_scales[cell..]);
                buffer[to..to + run]
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, (value, scale))| *to = value * scale);
            };
            vectorised(
                #[inline(always)]
                || {
                    for member in 0..count {
                        let mut done = 0;
                        while done < depth {
                            let (outer, at) = ((first + done) / inner, (first + done) % inner);
                            let run = (inner - at).min(depth - done);
                            match inner {
                                1 => copy((done * count + member) * len, member, outer * len, len),
                                _ => (0..len).for_each(|k| {
                                    copy(
                                        (member * len + k) * depth + done,
                                        member,
                                        (outer * len + k) * inner + at,
                                        run,
                                    )
                                }),
                            }
                            done += run;
                        }
                    }
                },
            );
            let tile = &buffer[..depth * len * count];
            let tile = if inner == 1 {
                matrix(tile, depth)
            } else {
                matrix(tile, count * len).reversed_axes()
            };
            add_product(
                sums.view_mut(),
                khatri_rao(&self.others, self.scales, first..first + depth).t(),
                tile,
            );
        }
        let sums = sums.into_shape_with_order((self.scales.len(), count, len));
        out.assign(&sums.expect("the sizes multiply to the same length").permuted_axes([0, 2, 1]));
        Ok(())
    }
}

fn matrix(values: &[f64], rows: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((rows, values.len() / rows), values).expect("the rows are whole")
}

/// Some `rows` of the column-wise Kronecker product of `factors`, each column times its scale.
pub(crate) fn khatri_rao(
    factors: &[&Array2<f64>],
    scales: &[f64],
    rows: std::ops::Range<usize>,
) -> Array2<f64> {
    let mut product = Array2::zeros((rows.len(), scales.len()));
    for (mut rest, mut row) in rows.zip(product.rows_mut()) {
        row.assign(&ndarray::aview1(scales));
        for factor in factors.iter().rev() {
            row *= &factor.row(rest % factor.nrows());
            rest /= factor.nrows();
        }
    }
    product
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, Dimension, ShapeBuilder};

    use super::*;
    use crate::linalg::scatter;
    use crate::tensor::Subjects;

    #[test]
    fn agrees_with_a_naive_sum() {
        for (shape, count) in
            [(&[7][..], 3), (&[300, 5], 70), (&[3, 290, 2], 9), (&[4, 1, 3, 5], 19)]
        {
            let mut seen = 0..;
            let mut noise = || scatter(seen.next().unwrap()) - 0.5;
            // Two layouts in turn leave gaps between the subjects of each block.
            let mut array =
                |i: usize| ArrayD::from_shape_simple_fn(shape.set_f(i % 3 == 1), &mut noise);
            let (subjects, units): (Vec<_>, _) = ((0..count).map(&mut array).collect(), array(0));
            let factor = |&len: &usize| Array2::from_shape_simple_fn((len, 2), &mut noise);
            let (factors, scales): (Vec<_>, _) = (shape.iter().map(factor).collect(), [2.0, -0.5]);
            let x = Subjects::from_list(subjects.iter().map(|subject| subject.view())).unwrap();
            let control = Control::default();
            let copy = |_, from: &[f64], to: &mut [f64]| {
                to.copy_from_slice(from);
                Ok(())
            };
            let streamed = Working::new(&x, shape, Box::new(copy), &control);
            let held = Working::new(&x, shape, Box::new(copy), &control).held().unwrap();
            for (axis, x) in (0..shape.len()).flat_map(|axis| [(axis, &streamed), (axis, &held)]) {
                let mut left =
                    contract_others(x, cells(&units), axis, &factors, &scales, &control).unwrap();
                for (column, subject) in ndarray::indices((2, count)) {
                    for (at, value) in (&subjects[subject] * &units).indexed_iter() {
                        let others = (0..at.ndim()).filter(|&other| other != axis);
                        let weight: f64 = others.map(|k| factors[k][[at[k], column]]).product();
                        left[[column, at[axis], subject]] -= scales[column] * weight * value;
                    }
                }
                assert!(left.iter().all(|error| error.abs() < 1e-12), "{shape:?}, axis {axis}");
            }
        }
    }
}
