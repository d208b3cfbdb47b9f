//! One Newton step of a ridge regression under the smoothed absolute loss.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use crate::error::{Error, Result};
use crate::linalg::{
    add_gram, add_product, cholesky_and_inverse, product, solve_large_positive, times_vector,
};
use crate::study::Sample;
use crate::tensor::cells;

const FAILED: Error = Error::Breakdown("a penalised regression");

/// `h √(r² + h²)`: least squares for residuals well within the bandwidth `h`, and
/// the absolute value for those well beyond it.
#[derive(Clone, Copy)]
pub(super) struct SmoothedLoss {
    pub bandwidth: f64,
}

impl SmoothedLoss {
    /// The slope at a residual, and the curvature of the parabola that lies above the loss there.
    fn slope_and_bound(self, residual: f64) -> (f64, f64) {
        let scaled = (residual / self.bandwidth).clamp(-1e12, 1e12);
        let bound = 1.0 / (1.0 + scaled * scaled).sqrt();
        (self.bandwidth * scaled * bound, bound)
    }
}

/// The regression of one sample's outcomes on its covariates and some penalised regressors.
pub(super) struct Ridge<'a> {
    pub sample: &'a Sample,
    /// A row for each regressor, and a column for each subject, held out or not.
    pub regressors: ArrayView2<'a, f64>,
    pub loss: SmoothedLoss,
    /// The penalty, as a fraction of the summed curvature along the `leading` regressors.
    pub penalty: f64,
    pub leading: std::ops::Range<usize>,
}

impl Ridge<'_> {
    /// Moves the `coefficients`, and the `targets`: the sample's outcomes less the covariates' part.
    /// Returns the regressors' part for every subject.
    pub(super) fn step(
        &self,
        coefficients: &mut Array1<f64>,
        targets: &mut Array1<f64>,
    ) -> Result<Array1<f64>> {
        let own = |values: &Array1<f64>| values.select(Axis(0), &self.sample.subjects);
        let mut latent = times_vector(self.regressors.t(), coefficients.view());
        let residuals = &*targets - &own(&latent);
        let (slopes, roots): (Vec<f64>, Vec<f64>) = residuals
            .iter()
            .enumerate()
            .map(|(member, &residual)| {
                let (slope, bound) = self.loss.slope_and_bound(residual);
                // A tenth of the bound keeps the step finite where the loss is nearly straight.
                let mass = self.sample.mass(member);
                let root = (mass * (0.9 * bound.powi(3) + 0.1 * bound)).sqrt();
                (mass * slope / root, root)
            })
            .unzip();
        let (slopes, roots) = (Array1::from(slopes), Array1::from(roots));

        // The covariates have no penalty, so they are taken out of the weighted regressors.
        let factors = Array1::from_shape_fn(roots.len(), |i| roots[i] / self.sample.mass(i));
        let base = &self.sample.base().transposed() * &factors;
        let (_, whitener) =
            cholesky_and_inverse(product(base.view(), base.t()).view()).ok_or(FAILED)?;
        let base = product(whitener.view(), base.view());
        let mut weighted = self.weighted(&roots);
        let size = |rows: &Array2<f64>| {
            self.leading.clone().map(|at| rows.row(at).dot(&rows.row(at))).sum::<f64>()
        };
        let whole = size(&weighted);
        let projections = product(weighted.view(), base.t());
        add_product(weighted.view_mut(), (-&projections).view(), base.view());

        let left = size(&weighted);
        let penalty = self.penalty * left;
        // What the covariates leave of the regressors may be only rounding noise.
        let change = match left > 1e-16 * whole && penalty > 0.0 {
            true => {
                let gradient =
                    times_vector(weighted.view(), slopes.view()) - &*coefficients * penalty;
                solve_ridge(weighted.view(), penalty, gradient)?
            }
            false => Array1::zeros(coefficients.len()),
        };
        let base_change =
            base.t().dot(&(base.dot(&slopes) - projections.t().dot(&change))) / &roots;
        let latent_change = times_vector(self.regressors.t(), change.view());
        let length = self.search(
            residuals.view(),
            (own(&latent_change) + &base_change).view(),
            [coefficients.dot(&change), change.dot(&change)].map(|product| penalty * product),
        );
        coefficients.scaled_add(length, &change);
        targets.scaled_add(-length, &base_change);
        latent.scaled_add(length, &latent_change);
        Ok(latent)
    }

    /// The sample's columns of the regressors, each times its entry of `roots`.
    fn weighted(&self, roots: &Array1<f64>) -> Array2<f64> {
        let (rows, subjects) = (self.regressors.nrows(), &self.sample.subjects);
        let (mut values, roots) = (Vec::with_capacity(rows * subjects.len()), cells(roots));
        for row in self.regressors.rows() {
            let row = row.to_slice().expect("a regressor is contiguous");
            values.extend(subjects.iter().zip(roots).map(|(&i, root)| row[i] * root));
        }
        Array2::from_shape_vec((rows, subjects.len()), values).expect("an entry for each pair")
    }

    /// The length of a step, by majorisation, so that the objective cannot rise. The penalty's slope
    /// along the step is `slope + length · curvature`.
    fn search(
        &self,
        residuals: ArrayView1<f64>,
        falls: ArrayView1<f64>,
        [slope, curvature]: [f64; 2],
    ) -> f64 {
        (0..10).fold(0.0, |length, _| {
            let start = (-slope - length * curvature, curvature);
            let (descent, bound) =
                residuals.iter().zip(falls).enumerate().fold(start, |sums, (i, (r, fall))| {
                    let (slope, bound) = self.loss.slope_and_bound(r - length * fall);
                    let weighted = self.sample.mass(i) * fall;
                    (sums.0 + slope * weighted, sums.1 + bound * fall * weighted)
                });
            if bound > 0.0 { length + descent / bound } else { length }
        })
    }
}

/// `(G G' + penalty · I)⁻¹ · right`, through the smaller of the two Gram matrices of `G`.
fn solve_ridge(rows: ArrayView2<f64>, penalty: f64, right: Array1<f64>) -> Result<Array1<f64>> {
    let solve = |rows: ArrayView2<f64>, right: Array1<f64>| {
        let mut gram = Array2::from_diag_elem(rows.nrows(), penalty).reversed_axes();
        add_gram(gram.view_mut(), rows);
        solve_large_positive(gram, right).ok_or(FAILED)
    };
    if rows.nrows() <= rows.ncols() {
        return solve(rows, right);
    }
    let dual = solve(rows.t(), times_vector(rows.t(), right.view()))?;
    Ok((right - times_vector(rows, dual.view())) / penalty)
}
