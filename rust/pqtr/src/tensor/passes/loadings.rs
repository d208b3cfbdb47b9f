//! A pass that contracts every axis but one: the regressors of one factor in a low-rank fit.

use ndarray::{Array2, Array3, ArrayView2, ArrayViewD, ArrayViewMut3, Axis, s};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::{LINE, add_product, even_part};
use crate::tensor::modes::AxisOrder;
use crate::tensor::sources::subjects::{Source, walk};
use crate::tensor::tiles::reader::Reader;
use crate::tensor::tiles::tiling::{Region, fibres};

/// Fibres in one matrix product.
const DEPTH: usize = 256;
/// Values of the subjects in one matrix product.
const TILE: usize = 1 << 18;

/// Sums of the fibres along `axis` of each centred subject, as `[column][index][subject]`.
///
/// In each column, a fibre's weight is the column's scale times the entries of the other axes'
/// `factors` at the fibre's position.
pub(crate) fn contract_others(
    x: &dyn Source,
    centre: ArrayViewD<f64>,
    axis: usize,
    factors: &[Array2<f64>],
    scales: &[f64],
    control: &Control,
) -> Result<Array3<f64>> {
    let (shape, len) = (x.shape(), x.shape()[axis]);
    let mut sums = Array3::zeros((scales.len(), len, x.count()));
    walk(x, |block, offset| {
        let order = AxisOrder::of(shape, block.strides());
        let others = order.0.iter().filter(|&&other| other != axis);
        let pass = Pass {
            reader: &block.reader(shape, &order),
            centre: &order.flatten(centre.view()),
            tiles: tiles(&order.arrange(shape), order.positions()[axis]),
            others: others.map(|&other| &factors[other]).collect(),
            scales,
        };
        // A block's subjects rise but may have gaps, so each batch owns the span that it covers.
        let subjects = block.subjects();
        let tile = centre.len().min(DEPTH * len);
        let batch = even_part(subjects.len(), (TILE / tile).clamp(LINE, 8 * LINE));
        let (mut rest, mut start) = (sums.slice_mut(s![.., .., offset..]), 0);
        let mut jobs = Vec::new();
        for (index, subjects) in subjects.chunks(batch).enumerate() {
            let end = subjects[subjects.len() - 1] + 1;
            let (own, later) = rest.split_at(Axis(2), end - start);
            let places: Vec<usize> = subjects.iter().map(|subject| subject - start).collect();
            jobs.push((index * batch, places, own));
            (rest, start) = (later, end);
        }
        control.map(jobs, |(first, places, out)| pass.run(first, &places, out, control))?;
        Ok(())
    })?;
    Ok(sums)
}

/// The fibres in the order of memory, about [`DEPTH`] at a time.
enum Tiles {
    /// Along the fastest axis: a fibre is a row of a region.
    Rows(Vec<Region>),
    /// Along a slower one: a fibre is a column, and narrow regions lie side by side.
    Columns(Vec<Region>),
}

fn tiles(dims: &[usize], position: usize) -> Tiles {
    if position + 1 < dims.len() {
        return Tiles::Columns(fibres(dims, position, DEPTH));
    }
    let (len, count) = (dims[position], dims[..position].iter().product::<usize>());
    let region =
        |row: usize| Region { first: row * len, rows: DEPTH.min(count - row), step: len, len };
    Tiles::Rows((0..count).step_by(DEPTH).map(region).collect())
}

struct Pass<'a> {
    reader: &'a Reader<'a>,
    centre: &'a [f64],
    tiles: Tiles,
    /// The other axes' factors, the slowest first.
    others: Vec<&'a Array2<f64>>,
    scales: &'a [f64],
}

impl Pass<'_> {
    /// Fills the `places` of `out` with the sums of the block's members from `first` on.
    fn run(
        &self,
        first: usize,
        places: &[usize],
        mut out: ArrayViewMut3<f64>,
        control: &Control,
    ) -> Result<()> {
        let ((columns, len, _), count) = (out.dim(), places.len());
        let members: &Vec<usize> = &(first..first + count).collect();
        let mut sums = Array2::zeros((columns, len * count));
        let (mut buffer, mut done) = (Vec::new(), 0);
        let mut add = |tile: ArrayView2<f64>| {
            let weights = khatri_rao(&self.others, self.scales, done..done + tile.nrows());
            add_product(sums.view_mut(), weights.t(), tile);
            done += tile.nrows();
            control.check()
        };
        let sums = match &self.tiles {
            Tiles::Rows(regions) => {
                for &region in regions {
                    buffer.resize(region.cells() * count, 0.0);
                    self.reader.read(region, members, self.centre, &mut buffer);
                    add(matrix(&buffer, region.rows))?;
                }
                sums.into_shape_with_order((columns, count, len))
                    .map(|s| s.permuted_axes([0, 2, 1]))
            }
            Tiles::Columns(regions) => {
                for regions in regions.chunks((DEPTH / regions[0].len).max(1)) {
                    let depth: usize = regions.iter().map(|region| region.len).sum();
                    buffer.resize(depth * len * count, 0.0);
                    regions.iter().fold(0, |at, &region| {
                        let out = &mut buffer[at..];
                        self.reader.read_spaced(region, members, self.centre, depth, out);
                        at + region.len
                    });
                    add(matrix(&buffer, len * count).t())?;
                }
                sums.into_shape_with_order((columns, len, count))
            }
        };
        let sums = sums.expect("the sizes multiply to the same length");
        let mut start = 0;
        for run in places.chunk_by(|a, b| a + 1 == *b) {
            let found = sums.slice(s![.., .., start..start + run.len()]);
            out.slice_mut(s![.., .., run[0]..run[0] + run.len()]).assign(&found);
            start += run.len();
        }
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
            let (subjects, centre): (Vec<_>, _) = ((0..count).map(&mut array).collect(), array(0));
            let factor = |&len: &usize| Array2::from_shape_simple_fn((len, 2), &mut noise);
            let (factors, scales): (Vec<_>, _) = (shape.iter().map(factor).collect(), [2.0, -0.5]);
            let x = Subjects::from_list(subjects.iter().map(|subject| subject.view())).unwrap();
            for axis in 0..shape.len() {
                let control = Control::default();
                let mut left =
                    contract_others(&x, centre.view(), axis, &factors, &scales, &control).unwrap();
                for (column, subject) in ndarray::indices((2, count)) {
                    for (at, value) in (&subjects[subject] - &centre).indexed_iter() {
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
