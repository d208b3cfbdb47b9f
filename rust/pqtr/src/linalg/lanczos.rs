//! The leading eigenvector of a Gram matrix, by Lanczos's method.

use super::columns::Columns;
use super::vector::{dot, norm, scatter};
use crate::control::Control;
use crate::error::{Error, Result};

/// The residual, over the eigenvalue, at which to stop.
const TOLERANCE: f64 = 1e-12;

/// The leading eigenvector of `factor · factor'`, which must not be zero.
///
/// If the top eigenvalues are tied, it is a fixed vector's part in their span, not rounding's choice.
pub(crate) fn leading_direction(factor: &Columns, control: &Control) -> Result<Vec<f64>> {
    let (len, limit) = (factor.rows(), factor.count().min(factor.rows()));
    let mut mixture = vec![0.0; factor.count()];
    let mut multiply = |vector: &mut [f64]| {
        factor.project(vector, &mut mixture);
        factor.combine(&mixture, vector);
        dot(&mixture, &mixture)
    };
    let mut vector: Vec<f64> = (0..len).map(|i| 0.5 + scatter(i)).collect();
    multiply(&mut vector);
    let mut length = norm(&vector);

    // Rounding can leave the start just outside the factor's span, hence a few steps to spare.
    let limit = len.min(limit + 2);
    let mut basis = Columns::zeros(len, limit);
    basis.retain(&[]);
    let (mut matrix, mut projections) = (Tridiagonal::default(), vec![0.0; limit]);
    while length.is_normal() {
        control.check()?;
        let factor = 1.0 / length;
        vector.iter_mut().for_each(|value| *value *= factor);
        basis.push(&vector);
        matrix.diagonal.push(multiply(&mut vector));
        for _ in 0..2 {
            basis.project(&vector, &mut projections);
            basis.add_combination(-1.0, &projections, &mut vector);
        }
        length = norm(&vector);
        let exhausted = basis.count() == limit || length <= TOLERANCE * matrix.diagonal[0];
        if exhausted || basis.count().is_multiple_of(4) {
            let (value, weights) = matrix.top_pair();
            if exhausted || length * weights[weights.len() - 1] <= TOLERANCE * value {
                basis.combine(&weights, &mut vector);
                return Ok(vector);
            }
        }
        matrix.beside.push(length);
    }
    Err(Error::Breakdown("the search for a direction"))
}

/// A symmetric tridiagonal matrix with no negative entry.
#[derive(Default)]
struct Tridiagonal {
    diagonal: Vec<f64>,
    beside: Vec<f64>,
}

impl Tridiagonal {
    /// The largest eigenvalue and its unit eigenvector, whose entries are positive.
    fn top_pair(&self) -> (f64, Vec<f64>) {
        let size = self.diagonal.len();
        let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
        let bound = 1.01 * (most(&self.diagonal) + 2.0 * most(&self.beside));
        // Laguerre's iteration falls to the top root from above. The margin keeps it above, where
        // the shifted matrix is positive definite and needs no pivoting.
        let (mut shift, margin, degree) = (bound, 64.0 * f64::EPSILON * bound, size as f64);
        let mut inverses = vec![0.0; size];
        for _ in 0..100 {
            let [g, h] = self.factorise(shift, &mut inverses);
            let step = degree / (g + ((degree - 1.0) * (degree * h - g * g)).max(0.0).sqrt());
            if step <= 2.0 * margin {
                break;
            }
            // Rounding in a long step could carry it past the root.
            shift -= step * (1.0 - 1e-5) - margin;
        }
        let mut vector = vec![1.0; size];
        for _ in 0..3 {
            for i in 1..size {
                vector[i] += self.beside[i - 1] * inverses[i - 1] * vector[i - 1];
            }
            vector[size - 1] *= inverses[size - 1];
            for i in (0..size - 1).rev() {
                vector[i] = (vector[i] + self.beside[i] * vector[i + 1]) * inverses[i];
            }
            let factor = 1.0 / norm(&vector);
            vector.iter_mut().for_each(|value| *value *= factor);
        }
        (shift, vector)
    }

    /// Finds the inverse pivots of `shift − self`. Returns the sums of `1 / (shift − λ)` and of its
    /// square over the eigenvalues λ.
    fn factorise(&self, shift: f64, inverses: &mut [f64]) -> [f64; 2] {
        // A pivot's inverse, and its first two derivatives in the shift over the pivot itself.
        let (mut inverse, mut first, mut second) = (0.0, 0.0, 0.0);
        let mut sums = [0.0; 2];
        for (i, diagonal) in self.diagonal.iter().enumerate() {
            let coupling = if i == 0 { 0.0 } else { self.beside[i - 1].powi(2) * inverse };
            inverse = 1.0 / (shift - diagonal - coupling);
            second = coupling * (second - 2.0 * first * first) * inverse;
            first = (1.0 + coupling * first) * inverse;
            inverses[i] = inverse;
            sums = [sums[0] + first, sums[1] + first * first - second];
        }
        sums
    }
}
