//! The root of a sum of estimating equations, and its sandwich covariance.

use ndarray::{Array1, Array2, Axis};

use super::least_squares::{Damping, if_usable};
use crate::error::{Result, unusable};
use crate::linalg::{cholesky_and_inverse, inverse};

/// A root that no step improves on is accepted within this many standard errors: differencing noise.
const NOISE: f64 = 1e-4;
/// Further from the root than this many standard errors, a cheap Jacobian serves as well.
const NEAR: f64 = 10.0;
/// Steps can shrink the scores and their spread together for ever. This many that come no nearer
/// in standard errors end the search.
const PATIENCE: usize = 25;

/// Equations summed over rows, at one value of the parameters.
#[derive(Clone)]
pub(crate) struct Evaluation {
    pub score: Array1<f64>,
    /// A row for each equation and a column for each parameter.
    pub jacobian: Array2<f64>,
    /// The sum of the outer products of the rows' scores.
    pub spread: Array2<f64>,
    pub loss: f64,
    /// Whether the Jacobian has all its terms.
    pub exact: bool,
}

impl Evaluation {
    pub(crate) fn zeros(size: usize) -> Self {
        let [jacobian, spread] = [(); 2].map(|()| Array2::zeros((size, size)));
        Self { score: Array1::zeros(size), jacobian, spread, loss: 0.0, exact: true }
    }

    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            score: self.score + other.score,
            jacobian: self.jacobian + other.jacobian,
            spread: self.spread + other.spread,
            loss: self.loss + other.loss,
            exact: self.exact && other.exact,
        }
    }

    pub(super) fn is_finite(&self) -> bool {
        (self.score.sum() + self.jacobian.sum() + self.spread.sum() + self.loss).is_finite()
    }

    /// The matrix that expresses a score in standard errors.
    pub(crate) fn standardiser(&self) -> Array2<f64> {
        let units = self.spread.diag().mapv(|d| if d > 0.0 { 1.0 / d.sqrt() } else { 1.0 });
        let mut correlation = &self.spread * &units * units.view().insert_axis(Axis(1));
        // A parameter that rests on one row has no spread at the root.
        correlation.diag_mut().fill(1.0 + 1e-8);
        let whitener = cholesky_and_inverse(correlation.view()).map(|(_, inverse)| inverse);
        whitener.unwrap_or_else(|| Array2::eye(units.len())) * units
    }

    /// How far the root is, in standard errors.
    pub(crate) fn distance(&self) -> f64 {
        length(&self.standardiser().dot(&self.score))
    }

    /// The inverse of the Jacobian, unless it is singular in any units.
    pub(crate) fn inverse_jacobian(&self) -> Option<Array2<f64>> {
        let standardiser = self.standardiser();
        let scaled = standardiser.dot(&self.jacobian);
        let units = scaled.map_axis(Axis(0), |column| 1.0 / length(&column.to_owned()));
        let inverted = inverse((scaled * &units).view())?;
        let sound = inverted.iter().all(|entry| entry.abs() < 1e7);
        sound.then(|| (inverted * units.insert_axis(Axis(1))).dot(&standardiser))
    }

    /// `J⁻¹ Ω J⁻ᵀ`, or `None` if the Jacobian is singular.
    pub(crate) fn sandwich(&self) -> Option<Array2<f64>> {
        self.inverse_jacobian().map(|inverse| inverse.dot(&self.spread).dot(&inverse.t()))
    }
}

fn length(vector: &Array1<f64>) -> f64 {
    vector.dot(vector).sqrt()
}

/// The equations at some parameters, or [`Unusable`](crate::Error::Unusable). The flag demands an exact Jacobian.
pub(crate) type Equations<'a> = &'a dyn Fn(&[f64], bool) -> Result<Evaluation>;

pub(crate) struct Newton<'a> {
    pub equations: Equations<'a>,
    /// A large step in each parameter. None is longer, unless the parameter has come further.
    pub scales: &'a [f64],
    pub tol: f64,
    pub maxit: usize,
    pub observer: Option<&'a (dyn Fn(usize, f64) + Sync)>,
}

pub(crate) struct Root {
    pub theta: Array1<f64>,
    pub at: Evaluation,
    pub iterations: usize,
    /// The length of the Newton step in standard errors, which does not depend on units.
    pub distance: f64,
    pub converged: bool,
}

impl Newton<'_> {
    /// Newton steps with backtracking, and Levenberg–Marquardt steps where those fail.
    pub(crate) fn solve(&self, start: &Array1<f64>) -> Result<Root> {
        let mut theta = start.clone();
        let mut at = self.evaluate(&theta, false)?;
        let (mut iterations, mut damping) = (0, Damping::new());
        let (mut nearest, mut nearest_at) = (f64::INFINITY, 0);
        loop {
            let standardiser = at.standardiser();
            let standardised = standardiser.dot(&at.score);
            let distance = length(&standardised);
            let newton_step = at.inverse_jacobian().map(|inverse| inverse.dot(&at.score));
            // Where a parameter runs off to infinity the score fades away, but the step does not.
            let is_short =
                |(step, scale): (&f64, &f64)| step.abs() <= scale * (10.0 * self.tol).max(0.01);
            let settled =
                newton_step.as_ref().is_none_or(|step| step.iter().zip(self.scales).all(is_short));
            let (mut converged, mut next) = (settled && distance < self.tol, None);
            if distance < nearest {
                (nearest, nearest_at) = (distance, iterations);
            }
            if !converged && iterations < self.maxit.min(nearest_at + PATIENCE) {
                let cap = |step: Array1<f64>| self.capped(step, &(&theta - start));
                let attempt = |step: Array1<f64>| {
                    let trial = &theta - step;
                    let found = if_usable(self.evaluate(&trial, distance < NEAR))?;
                    Ok(found
                        .filter(|at| length(&standardiser.dot(&at.score)) < distance)
                        .map(|at| (trial, at)))
                };
                if let Some(step) = newton_step.map(cap) {
                    let halvings = if distance < NOISE { 1 } else { 7 };
                    let mut trials =
                        (0..halvings).map(|halving| attempt(&step * 0.5_f64.powi(halving)));
                    next = trials.find_map(Result::transpose).transpose()?;
                    converged = settled && next.is_none() && distance < NOISE;
                }
                if next.is_none() && !converged && at.exact {
                    let jacobian = standardiser.dot(&at.jacobian);
                    next = damping
                        .search(jacobian.view(), standardised.view(), |step| attempt(cap(step)))?;
                    converged = settled && next.is_none() && distance < NOISE;
                }
            }
            if next.is_none() && !at.exact {
                at = self.evaluate(&theta, true)?;
                continue;
            }
            self.observer.inspect(|observer| observer(iterations, distance));
            let Some(better) = next else {
                return Ok(Root { theta, at, iterations, distance, converged });
            };
            (theta, at) = better;
            iterations += 1;
        }
    }

    fn evaluate(&self, theta: &Array1<f64>, exact: bool) -> Result<Evaluation> {
        let at = (self.equations)(&theta.to_vec(), exact)?;
        // Scores that underflow would pass for a root.
        match at.is_finite() && at.spread.diag().sum() > 1e-280 {
            true => Ok(at),
            false => Err(unusable("the equations overflow or vanish")),
        }
    }

    fn capped(&self, step: Array1<f64>, travelled: &Array1<f64>) -> Array1<f64> {
        let limits = self.scales.iter().zip(travelled).map(|(scale, gone)| scale.max(gone.abs()));
        let excess = step
            .iter()
            .zip(limits)
            .fold(1.0_f64, |most, (step, limit)| most.max(step.abs() / limit));
        step / excess
    }
}
