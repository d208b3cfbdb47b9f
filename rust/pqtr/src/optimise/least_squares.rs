//! Levenberg–Marquardt steps, and nonlinear least squares.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use crate::error::{Error, Result};
use crate::linalg::{gram, solve_positive};

/// The damping of Levenberg–Marquardt steps, which falls with each success and rises with each failure.
pub(super) struct Damping(f64);

impl Damping {
    pub(super) fn new() -> Self {
        Self(1e-3)
    }

    /// Offers ever shorter steps `δ`, with `jacobian · δ ≈ residuals`, until `attempt` accepts one.
    pub(super) fn search<T>(
        &mut self,
        jacobian: ArrayView2<f64>,
        residuals: ArrayView1<f64>,
        mut attempt: impl FnMut(Array1<f64>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (normal, gradient) = (gram(jacobian.t()), jacobian.t().dot(&residuals).to_vec());
        while self.0 < 1e12 {
            let mut damped = normal.clone();
            // A parameter with no effect has no gradient either, and stays where it is.
            damped.diag_mut().mapv_inplace(|d| if d > 0.0 { d * (1.0 + self.0) } else { 1.0 });
            if let Some(step) = solve_positive(damped.view(), &gradient)
                && let Some(accepted) = attempt(step.into())?
            {
                self.0 = (self.0 / 10.0).max(1e-12);
                return Ok(Some(accepted));
            }
            self.0 *= 10.0;
        }
        *self = Self::new();
        Ok(None)
    }
}

/// `None` for parameters that the model cannot take, which a search treats as a failed step.
pub(crate) fn if_usable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Unusable { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Roughly minimises the sum of squared `residuals`, whose derivatives `jacobian` gives from the
/// parameters and the residuals there, along with the longest step that each parameter may take.
pub(crate) fn least_squares(
    residuals: impl Fn(&Array1<f64>) -> Result<Array1<f64>>,
    mut jacobian: impl FnMut(&Array1<f64>, &Array1<f64>) -> Result<(Array2<f64>, Vec<f64>)>,
    mut theta: Array1<f64>,
) -> Result<Array1<f64>> {
    let (mut current, mut damping) = (residuals(&theta)?, Damping::new());
    for _ in 0..300 {
        let Some((slopes, limits)) = if_usable(jacobian(&theta, &current))? else { break };
        let sum = current.dot(&current);
        let found = damping.search(slopes.view(), current.view(), |mut step| {
            step.iter_mut()
                .zip(&limits)
                .for_each(|(step, limit)| *step = step.clamp(-limit, *limit));
            let trial = &theta - step;
            Ok(if_usable(residuals(&trial))?.filter(|r| r.dot(r) < sum).map(|r| (trial, r)))
        })?;
        let Some(better) = found else { break };
        (theta, current) = better;
        // A short step under heavy damping says nothing about the minimum.
        if current.dot(&current) > (1.0 - 1e-4) * sum && damping.0 < 1e-3 {
            break;
        }
    }
    Ok(theta)
}
