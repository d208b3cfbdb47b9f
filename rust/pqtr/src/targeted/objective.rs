//! The profile objective `−2 log L / n`, up to a constant, as a function of the directions alone.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::spectrum::Spectrum;
use crate::error::{Error, Result};
use crate::linalg::{Columns, cholesky_and_inverse, gram, lane_sums, product, symmetric_eigen};

const FAILED: Error = Error::Breakdown("the likelihood");

/// Everything that has a closed form, given orthonormal directions `U`.
pub(super) struct Point {
    pub directions: Columns,
    pub value: f64,
    /// The variances `m` along the principal axes within `U`, and those axes as rows.
    pub variances: Array1<f64>,
    pub axes: Array2<f64>,
    pub noise_variance: f64,
    /// `G`, the coefficients on the directions.
    pub weights: Array2<f64>,
    /// `Σ`, the responses' covariance given the predictors.
    pub sigma: Array2<f64>,
    /// `Σ⁻¹G'`
    pulls: Array2<f64>,
    /// `S U`
    images: Columns,
    /// `(S + κI)(B − U G)`, where `B` is the fit on all predictors.
    misfit: Columns,
}

impl Point {
    pub(super) fn new(spectrum: &Spectrum, directions: Columns) -> Result<Self> {
        let images = directions.scaled_rows(&spectrum.values, 0.0);
        let (variances, axes) = symmetric_eigen(directions.cross(&images).view())?;
        let variances = Array1::from(variances);
        let inverse = along(&axes, &variances.mapv(|m| 1.0 / (m + spectrum.ridge)));
        let weights = product(inverse.view(), directions.cross(&spectrum.cross).view());
        let mut left = spectrum.full.copy();
        left.add_product(-1.0, &directions, weights.view());
        let misfit = left.scaled_rows(&spectrum.values, spectrum.ridge);
        let sigma = left.cross(&misfit) + &spectrum.least_noise;
        let (root, whitener) = cholesky_and_inverse(sigma.view()).ok_or(FAILED)?;
        let pulls = product(gram(whitener.t()).view(), weights.t());

        // Only directions with more variance than the rest count as spikes.
        let (width, count) = (spectrum.width(), variances.len());
        let noise_beyond = |spikes: usize| {
            (spectrum.trace - variances.iter().take(spikes).sum::<f64>()) / (width - spikes) as f64
        };
        let noise_variance = noise_beyond(
            (1..=count)
                .rev()
                .find(|&spikes| variances[spikes - 1] > noise_beyond(spikes))
                .unwrap_or(0),
        );
        let value = 2.0 * root.diag().fold(0.0, |sum, entry| sum + entry.ln())
            + variances.fold(0.0, |sum, m| sum + m.max(noise_variance).ln())
            + (width - count) as f64 * noise_variance.ln();
        let point = Self {
            directions,
            value,
            variances,
            axes,
            noise_variance,
            weights,
            sigma,
            pulls,
            images,
            misfit,
        };
        if value.is_finite() { Ok(point) } else { Err(FAILED) }
    }

    /// The matrix with this function of the model's variance along each principal axis.
    fn of_variances(&self, function: impl Fn(f64) -> f64) -> Array2<f64> {
        along(&self.axes, &self.variances.mapv(|m| function(m.max(self.noise_variance))))
    }

    /// `G Σ⁻¹ G'`
    pub(super) fn signal(&self) -> Array2<f64> {
        product(self.weights.view(), self.pulls.view())
    }

    fn precision_gap(&self) -> Array2<f64> {
        self.of_variances(|variance| 1.0 / variance - 1.0 / self.noise_variance)
    }

    /// Removes the part of `step` within the directions, which would only turn them among themselves.
    pub(super) fn tangent(&self, step: &mut Columns) {
        let within = self.directions.cross(step);
        step.add_product(-1.0, &self.directions, within.view());
    }

    pub(super) fn gradient(&self) -> Columns {
        let mut gradient = self.images.times(2.0, self.precision_gap().view());
        gradient.add_product(-2.0, &self.misfit, self.pulls.view());
        self.tangent(&mut gradient);
        gradient
    }

    /// An approximate inverse Hessian. In the eigenbasis each row of a step has its own curvature,
    /// and one small change of coordinates makes them all diagonal.
    pub(super) fn preconditioner(&self, spectrum: &Spectrum) -> Result<Preconditioner<'_>> {
        let (noise, ridge, signal) = (self.noise_variance, spectrum.ridge, self.signal());
        let slope = self.precision_gap() + &signal;
        let mut at_noise =
            self.of_variances(|variance| variance / noise - 1.0) + signal * ridge + &slope * noise;
        let floor = 1e-10 * at_noise.diag().sum() + 1e-8;
        at_noise.diag_mut().mapv_inplace(|entry| entry + floor);
        let (_, whitener) = cholesky_and_inverse(at_noise.view()).ok_or(FAILED)?;
        let (slopes, turn) = symmetric_eigen(sandwich(whitener.view(), slope.view()).view())?;
        let change = product(turn.view(), whitener.view());

        let values = &spectrum.values;
        let spread = self
            .directions
            .times(1.0, (&self.axes.t() * &self.variances.mapv(|m| m.max(0.0).sqrt())).view());
        let (leverages, spreads) = (self.directions.row_norms(), spread.row_norms());
        let outside = |i: usize| {
            (values[i] * (1.0 - 2.0 * leverages[i].powi(2)) + spreads[i].powi(2))
                / (1.0 - leverages[i].powi(2)).max(1e-8)
        };
        let residual_variances: Vec<f64> = (0..values.len())
            .map(|i| outside(i).clamp(values[values.len() - 1], values[0]))
            .collect();
        let (mut inverses, pace) =
            (Columns::zeros(values.len(), slopes.len()), 1.0 / (noise + ridge));
        for (j, slope) in slopes.iter().enumerate() {
            for (inverse, variance) in inverses.column_mut(j).iter_mut().zip(&residual_variances) {
                *inverse = 0.5
                    / (1.0 + (variance - noise) * slope)
                        .abs()
                        .max(0.05 * ((variance + ridge) * pace).min(1.0));
            }
        }
        Ok(Preconditioner { point: self, change, inverses })
    }
}

pub(super) struct Preconditioner<'a> {
    point: &'a Point,
    change: Array2<f64>,
    inverses: Columns,
}

impl Preconditioner<'_> {
    pub(super) fn apply(&self, mut step: Columns) -> Columns {
        self.point.tangent(&mut step);
        let mut turned = step.times(1.0, self.change.t());
        turned
            .entries_mut()
            .iter_mut()
            .zip(self.inverses.entries())
            .for_each(|(entry, inverse)| *entry *= inverse);
        let mut step = turned.times(1.0, self.change.view());
        self.point.tangent(&mut step);
        step
    }

    /// The inner product of a tangent with its own image.
    pub(super) fn square(&self, tangent: &Columns) -> f64 {
        let turned = tangent.times(1.0, self.change.t());
        lane_sums([turned.entries(), self.inverses.entries()], |[entry, inverse]| {
            [entry * entry * inverse]
        })[0]
    }
}

/// `axes' diag(values) axes`
fn along(axes: &Array2<f64>, values: &Array1<f64>) -> Array2<f64> {
    product(axes.t(), (axes * &values.view().insert_axis(Axis(1))).view())
}

/// `outer · inner · outer'`
pub(super) fn sandwich(outer: ArrayView2<f64>, inner: ArrayView2<f64>) -> Array2<f64> {
    product(product(outer, inner).view(), outer.t())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{add_scaled, dot, scatter};
    use crate::targeted::Options;
    use crate::targeted::descent::orthonormal;

    #[test]
    fn the_gradient_matches_finite_differences() -> Result<()> {
        let random = |shape: (usize, usize), seed: usize| {
            Array2::from_shape_fn(shape, |(i, j)| scatter(seed + 97 * i + j) - 0.5)
        };
        for (rows, rho, count) in [(60, 0.0, 1), (60, 0.0, 4), (60, 3.0, 3), (9, 2.0, 3)] {
            let x = random((rows, 12), 0) * Array1::linspace(1.0, 6.0, 12);
            let options = Options { rho, ..Options::default() };
            let spectrum = Spectrum::new(
                x.view(),
                random((rows, 2), 10_000).view(),
                &options,
                &options.control,
            )?;
            let matrix = |seed| {
                Columns::from_transposed(random((count, spectrum.values.len()), seed).view())
            };
            let point = Point::new(&spectrum, orthonormal(&matrix(20_000)).unwrap())?;
            let step = matrix(30_000);
            let value = |length: f64| {
                let mut moved = point.directions.copy();
                add_scaled(moved.entries_mut(), length, step.entries());
                Point::new(&spectrum, orthonormal(&moved).unwrap()).unwrap().value
            };
            let (slope, difference) = (
                dot(point.gradient().entries(), step.entries()),
                (value(1e-6) - value(-1e-6)) / 2e-6,
            );
            assert!(
                (slope - difference).abs() < 1e-6 * slope.abs(),
                "{slope} against {difference}"
            );
        }
        Ok(())
    }
}
