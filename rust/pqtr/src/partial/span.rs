//! An axis that is longer than its fibres are many, in coordinates for their span.
//!
//! PQTR does not depend on the basis along an axis, so the fit to these coordinates is the fit to the arrays.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewD, ArrayViewMutD, Axis, IxDyn, s};

use crate::checks::check_memory;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{
    add_gram_in_parallel, add_product, cholesky_and_inverse, mirror_lower, norm, product,
    product_in_parallel, symmetric_eigen,
};
use crate::tensor::{Source, Working, cells};

/// An eigenvalue of the fibres' Gram matrix below this fraction of the largest is rounding.
const ROUNDING: f64 = 1e-14;
/// Cholesky's factor gives the coordinates only if the condition number is below one over this.
const WELL_CONDITIONED: f64 = 1e-10;

pub(super) struct Span<'a> {
    /// The subjects, with the coordinates in place of the long axis.
    pub subjects: ArrayD<f64>,
    /// Whether the fibres are so far from dependent that the ridge is idle among them.
    pub are_independent: bool,
    /// The centred subjects, with the long axis last.
    fibres: Working<'a>,
    /// For each coordinate, a row of weights on the fibres that give its basis vector.
    recipes: Array2<f64>,
}

impl<'a> Span<'a> {
    pub(super) fn new(
        x: &'a dyn Source,
        axis: usize,
        mean: ArrayViewD<f64>,
        ridge: f64,
        control: &Control,
    ) -> Result<Self> {
        let order: Vec<usize> = (0..x.shape().len()).filter(|&k| k != axis).chain([axis]).collect();
        let shape: Vec<usize> = order.iter().map(|&k| x.shape()[k]).collect();
        let (own, turned, len) = (shape.clone(), order.clone(), x.shape()[axis]);
        let centre = mean.permuted_axes(order.clone()).as_standard_layout().into_owned();
        let convert = move |_, all: &[f64], row: &mut [f64]| {
            let all = ArrayViewD::from_shape(x.shape(), all)
                .expect("a whole subject")
                .permuted_axes(turned.clone());
            let mut row = ArrayViewMutD::from_shape(own.clone(), row).expect("a whole subject");
            ndarray::Zip::from(&mut row)
                .and(all)
                .and(&centre)
                .for_each(|to, from, mean| *to = from - mean);
            Ok(())
        };
        check_memory(Working::memory(x.count(), shape.iter().product()) as f64)?;
        let fibres = Working::new(x, &shape, Box::new(convert), control).held()?;
        let gram = fibre_gram(&fibres, len, control)?;
        let size = gram.diag().mean().unwrap_or(0.0);
        if size == 0.0 {
            return Err(Error::Constant { argument: "X" });
        } else if !(1e-280..1e280).contains(&size) {
            return Err(Error::OutOfRange { argument: "X" });
        }

        let gram = gram / size;
        let factors = independent(gram.clone(), x.count(), ridge.max(WELL_CONDITIONED));
        let are_independent = factors.is_some();
        let (coordinates, recipes) = factors.map_or_else(|| principal(gram.view()), Ok)?;
        let stacked: Vec<usize> = [x.count()]
            .into_iter()
            .chain(shape[..shape.len() - 1].to_vec())
            .chain([recipes.nrows()])
            .collect();
        let back: Vec<usize> =
            (0..=axis).chain([shape.len()]).chain(axis + 1..shape.len()).collect();
        let subjects = (coordinates * size.sqrt())
            .to_shape(IxDyn(&stacked))
            .expect("a row for each fibre")
            .into_owned();
        Ok(Self {
            subjects: subjects.permuted_axes(back),
            are_independent,
            fibres,
            recipes: recipes / size.sqrt(),
        })
    }

    /// Directions along the long axis, a row for each row of their `coordinates`.
    pub(super) fn expand(
        &self,
        coordinates: ArrayView2<f64>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        const WIDTH: usize = 2048;
        let weights = product(coordinates, self.recipes.view());
        let each = weights.ncols() / self.fibres.count();
        let mut directions = Array2::zeros((weights.nrows(), self.fibres.cells() / each));
        self.fibres.scan(|first, rows| {
            let own = weights.slice(s![.., first * each..(first + rows.nrows()) * each]);
            let rows = as_fibres(rows, directions.ncols());
            let parts = directions
                .axis_chunks_iter_mut(Axis(1), WIDTH)
                .zip(rows.axis_chunks_iter(Axis(1), WIDTH));
            control.each(parts, |(out, rows)| add_product(out, own, rows))
        })?;
        Ok(directions)
    }
}

fn as_fibres(rows: ArrayView2<'_, f64>, len: usize) -> ArrayView2<'_, f64> {
    rows.into_shape_with_order((rows.len() / len, len)).expect("whole fibres")
}

fn fibre_gram(fibres: &Working, len: usize, control: &Control) -> Result<Array2<f64>> {
    let (count, each) = (fibres.count(), fibres.cells() / len);
    let mut gram = Array2::zeros((count * each, count * each));
    fibres.scan(|first, rows| {
        let (own, span) = (as_fibres(rows, len), first * each..(first + rows.nrows()) * each);
        add_gram_in_parallel(gram.slice_mut(s![span.clone(), span.clone()]), own, control)?;
        let later: Vec<usize> = (first + rows.nrows()..count).collect();
        fibres.for_each_batch(&later, |place, others| {
            let found = product_in_parallel(as_fibres(others, len), own.t(), control)?;
            let start = span.end + place * each;
            gram.slice_mut(s![start..start + found.nrows(), span.clone()]).assign(&found);
            Ok(())
        })
    })?;
    mirror_lower(&mut gram);
    Ok(gram)
}

/// The coordinates and the recipes, if no eigenvalue is below `floor` times the largest.
fn independent(
    mut gram: Array2<f64>,
    subjects: usize,
    floor: f64,
) -> Option<(Array2<f64>, Array2<f64>)> {
    // Centring made the fibres dependent. An offset that all subjects share undoes that, and changes no fit.
    let each = gram.nrows() / subjects;
    (0..each).for_each(|k| {
        gram.slice_mut(s![k..;each, k..;each]).mapv_inplace(|entry| entry + 1.0 / subjects as f64)
    });
    let (root, inverse) = cholesky_and_inverse(gram.view())?;
    (floor * norm(cells(&gram)) * norm(cells(&inverse)).powi(2) <= 1.0).then_some((root, inverse))
}

fn principal(gram: ArrayView2<f64>) -> Result<(Array2<f64>, Array2<f64>)> {
    let (values, vectors) = symmetric_eigen(gram)?;
    let roots: Array1<f64> = values
        .iter()
        .take_while(|&&value| value > ROUNDING * values[0])
        .map(|v| v.sqrt())
        .collect();
    let vectors = vectors.slice(s![..roots.len(), ..]);
    Ok((&vectors.t() * &roots, &vectors / &roots.insert_axis(Axis(1))))
}
