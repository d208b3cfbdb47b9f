//! The singular values and left vectors of a view of the arrays, with the covariates taken out.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::view::View;
use crate::control::Control;
use crate::ensemble::adjustment::LeastSquares;
use crate::error::{Error, Result};
use crate::linalg::{
    add_gram_in_parallel, add_product, cholesky_and_inverse, large_zeros, mirror_lower, product,
    product_in_parallel, symmetric_eigen,
};
use crate::tensor::{Source, Working};

/// The most values of the view, and of its singular vectors, that are held at once (512 MB each).
pub(super) const PANEL: usize = 1 << 26;
/// The sizes of the eigenproblem. Within these, it is as large as the singular vectors have room for.
const RANKS: [usize; 2] = [256, 4096];
/// An eigenvalue below this fraction of the view's sum of squares is rounding.
const ROUNDING: f64 = 1e-13;

pub(crate) struct Spectrum {
    /// The squared singular values.
    pub(super) values: Array1<f64>,
    /// A column for each, over the subjects times the roots of their masses.
    pub(super) vectors: Array2<f64>,
    /// Where the maps are confined to the span of some subjects: those, and a column of weights on them for
    /// each singular vector.
    pub(super) landmarks: Option<(Vec<usize>, Array2<f64>)>,
}

/// The most singular vectors for so many subjects.
pub(super) fn most_rank(count: usize) -> usize {
    (PANEL / count).clamp(RANKS[0], RANKS[1]).min(count)
}

/// Each view's spectrum. Large views take their turns at the arrays, so that memory does not grow with the threads.
pub(crate) fn decompose(
    views: &[View],
    covariates: &LeastSquares,
    control: &Control,
) -> Result<Vec<Spectrum>> {
    let count = covariates.roots.len();
    let serial =
        control.serial || views.iter().any(|view| count * view.frame.x().cells() > PANEL / 8);
    let (roots, base) = (&covariates.roots.to_vec(), covariates.basis.vectors.transposed());
    let forms = Control { serial, ..control.clone() }.map(views, |view| {
        Pass { x: view.frame.x(), view, roots, control }.form(most_rank(count), PANEL)
    })?;
    control.map(forms, |form| form.spectrum(base, control))
}

enum Form {
    /// The subjects' inner products.
    Dual(Array2<f64>),
    /// The view itself, where it has fewer columns than there are subjects.
    Primal(Array2<f64>),
    /// The inner products with some subjects, where both are too many.
    Nystrom(Vec<usize>, Array2<f64>),
}

impl Form {
    fn spectrum(self, base: ArrayView2<f64>, control: &Control) -> Result<Spectrum> {
        match self {
            Self::Dual(gram) => dual(gram, base),
            Self::Primal(features) => Ok(primal(features, base, control)?.0),
            Self::Nystrom(landmarks, cross) => nystrom(landmarks, cross, base, control),
        }
    }
}

struct Pass<'a> {
    x: &'a Working<'a>,
    view: &'a View<'a>,
    roots: &'a [f64],
    control: &'a Control,
}

impl Pass<'_> {
    /// For at most `rank` singular vectors, from panels of at most `room` values.
    fn form(&self, rank: usize, room: usize) -> Result<Form> {
        let (count, width) = (self.x.count(), self.view.width());
        let (all, size): (Vec<usize>, _) = ((0..count).collect(), (room / width).max(1));
        if width < rank {
            return Ok(Form::Primal(self.features(&all)?));
        }
        let landmarks: Vec<usize> = (0..rank).map(|k| k * count / rank).collect();
        let mut cross = Array2::zeros((count, rank));
        for (index, own) in landmarks.chunks(size).enumerate() {
            let (panel, columns) = (self.features(own)?, index * size..index * size + own.len());
            // A square matrix is symmetric, so its upper triangle is spared.
            let start = if rank == count { columns.end } else { 0 };
            if rank == count {
                let block = cross.slice_mut(s![columns.clone(), columns.clone()]);
                add_gram_in_parallel(block, panel.view(), self.control)?;
            }
            self.x.for_each_batch(&all[start..], |first, rows| {
                let span = start + first..start + first + rows.nrows();
                let mut batch = Array2::zeros((rows.nrows(), width));
                self.view.apply(rows, &self.roots[span.clone()], batch.view_mut(), self.control)?;
                let found = product_in_parallel(panel.view(), batch.t(), self.control)?;
                cross.slice_mut(s![span, columns.clone()]).assign(&found.t());
                Ok(())
            })?;
        }
        Ok(if rank == count { Form::Dual(cross) } else { Form::Nystrom(landmarks, cross) })
    }

    fn features(&self, subjects: &[usize]) -> Result<Array2<f64>> {
        let mut features = large_zeros(subjects.len(), self.view.width());
        let roots: Vec<f64> = subjects.iter().map(|&i| self.roots[i]).collect();
        self.x.for_each_batch(subjects, |first, rows| {
            let span = first..first + rows.nrows();
            self.view.apply(
                rows,
                &roots[span.clone()],
                features.slice_mut(s![span, ..]),
                self.control,
            )
        })?;
        Ok(features)
    }
}

/// Takes the span of the rows of `base` out of each column.
fn clear(mut columns: ndarray::ArrayViewMut2<f64>, base: ArrayView2<f64>) {
    let shares = -product(base, columns.view());
    add_product(columns.view_mut(), base.t(), shares.view());
}

/// The eigenvalues above rounding, and their vectors as columns.
fn eigen(gram: ArrayView2<f64>, size: f64) -> Result<(Array1<f64>, Array2<f64>)> {
    let (values, vectors) = symmetric_eigen(gram)?;
    let values: Array1<f64> =
        values.into_iter().take_while(|&value| value > ROUNDING * size).collect();
    let vectors = vectors.slice(s![..values.len(), ..]).t().to_owned();
    Ok((values, vectors))
}

fn dual(mut gram: Array2<f64>, base: ArrayView2<f64>) -> Result<Spectrum> {
    mirror_lower(&mut gram);
    let size = gram.diag().sum();
    clear(gram.view_mut(), base);
    clear(gram.view_mut().reversed_axes(), base);
    let (values, vectors) = eigen(gram.view(), size)?;
    Ok(Spectrum { values, vectors, landmarks: None })
}

/// Also gives the right singular vectors.
fn primal(
    mut features: Array2<f64>,
    base: ArrayView2<f64>,
    control: &Control,
) -> Result<(Spectrum, Array2<f64>)> {
    let size = features.fold(0.0, |sum, value| sum + value * value);
    clear(features.view_mut(), base);
    let mut gram = Array2::zeros((features.ncols(), features.ncols()));
    add_gram_in_parallel(gram.view_mut(), features.t(), control)?;
    mirror_lower(&mut gram);
    let (values, right) = eigen(gram.view(), size)?;
    let vectors = product_in_parallel(features.view(), (&right / &values.sqrt()).view(), control)?;
    Ok((Spectrum { values, vectors, landmarks: None }, right))
}

/// Nyström's method: the primal form, in an orthonormal basis for the span of the landmarks.
fn nystrom(
    landmarks: Vec<usize>,
    cross: Array2<f64>,
    base: ArrayView2<f64>,
    control: &Control,
) -> Result<Spectrum> {
    let mut inner = cross.select(Axis(0), &landmarks);
    let jitter = (ROUNDING * 100.0 * inner.diag().sum()).max(f64::MIN_POSITIVE);
    inner.diag_mut().mapv_inplace(|value| value + jitter);
    let (_, inverse) =
        cholesky_and_inverse(inner.view()).ok_or(Error::Breakdown("a basis of subjects"))?;
    let features = product_in_parallel(cross.view(), inverse.t(), control)?;
    drop((cross, inner));
    let (spectrum, right) = primal(features, base, control)?;
    let weights = product_in_parallel(inverse.t(), right.view(), control)? * spectrum.values.sqrt();
    Ok(Spectrum { landmarks: Some((landmarks, weights)), ..spectrum })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ensemble::arrays::Arrays;
    use crate::ensemble::axes::Axes;
    use crate::ensemble::frame::Frame;
    use crate::linalg::{gram, scatter};
    use crate::tensor::{Neighbours, Subjects};

    /// The subjects have rank 5, so any 9 of them span the rest.
    #[test]
    fn every_form_gives_the_naive_inner_products() {
        let noise = |rows, columns| {
            Array2::from_shape_fn((rows, columns), |(i, j)| scatter(rows + i * columns + j) - 0.5)
        };
        let (rows, control) =
            (product(noise(30, 5).view(), noise(5, 42).view()), &Control::default());
        let source =
            Subjects::from_array(rows.view().into_shape_with_order((30, 6, 7)).unwrap(), Axis(0))
                .unwrap();
        let masses = Array1::from_shape_fn(30, |i| 1.0 + (i % 3) as f64);
        let arrays = Arrays::new(&source, masses.view(), control).unwrap();
        let fit = LeastSquares::new(&noise(30, 2), &masses, control).unwrap();
        let (x, roots, base) = (&arrays.x, &fit.roots.to_vec(), fit.basis.vectors.transposed());
        let axes = Axes::new(&arrays, control).unwrap();
        let frames = Frame::both(&arrays, &axes, true, control).unwrap();
        for view in &View::candidates(&arrays, &axes, &frames, &Neighbours::Natural).unwrap() {
            let pass = Pass { x, view, roots, control };
            let mut features = pass.features(&(0..30).collect::<Vec<_>>()).unwrap();
            clear(features.view_mut(), base);
            let expected = gram(features.view());
            for (rank, room) in [(30, 9999), (30, 7 * 42), (9, 4 * 42), (99, 9999)] {
                let Spectrum { values, vectors, landmarks } =
                    pass.form(rank, room).unwrap().spectrum(base, control).unwrap();
                let found = product((&vectors * &values).view(), vectors.t());
                assert!((found - &expected).iter().all(|error| error.abs() < 1e-8 * values[0]));
                // The landmarks' weights must give the map that the singular vectors give.
                let Some((subjects, weights)) = landmarks else { continue };
                let own = product(weights.t(), pass.features(&subjects).unwrap().view());
                assert!(
                    (own - product(vectors.t(), features.view()))
                        .iter()
                        .all(|error| error.abs() < 1e-7 * values[0].sqrt())
                );
            }
        }
    }
}
