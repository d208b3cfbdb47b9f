//! The BFGS method, for a penalised likelihood whose information is cheap only now and then.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{cholesky_and_inverse, gram, times_vector};

/// It starts afresh from the information this many times, and takes this many steps from each.
const ROUNDS: usize = 30;
const STEPS: usize = 15;
/// It stops once the value can fall by no more than this, and has converged if that is below the second.
const TOLERANCES: [f64; 2] = [1e-12, 1e-3];
const HALVINGS: i32 = 30;
/// No parameter moves further in one step.
const LONGEST_STEP: f64 = 2.0;

/// A negative log-likelihood plus a penalty, in parameters of about unit size.
pub(crate) trait Penalised {
    fn value_and_gradient(&self, parameters: ArrayView1<f64>) -> (f64, Array1<f64>);

    /// A positive definite stand-in for the Hessian.
    fn information(&self, parameters: ArrayView1<f64>) -> Array2<f64>;
}

/// The minimum, the inverse of the information there, and whether the search converged.
pub(crate) fn quasi_newton(
    objective: &impl Penalised,
    mut at: Array1<f64>,
    control: &Control,
) -> Result<(Array1<f64>, Array2<f64>, bool)> {
    let covariance = |at: &Array1<f64>| {
        let (_, root) = cholesky_and_inverse(objective.information(at.view()).view())
            .ok_or(Error::Breakdown("the outcome's scale"))?;
        Ok(gram(root.t()))
    };
    let (mut value, mut gradient) = objective.value_and_gradient(at.view());
    let mut decrement = f64::INFINITY;
    'search: for _ in 0..ROUNDS {
        let mut inverse = covariance(&at)?;
        for taken in 0..STEPS {
            control.check()?;
            let direction = -times_vector(inverse.view(), gradient.view());
            decrement = -direction.dot(&gradient);
            if decrement < TOLERANCES[0] {
                break 'search;
            }
            let longest = (LONGEST_STEP
                / direction.fold(0.0_f64, |most, entry| most.max(entry.abs())))
            .min(1.0);
            let accepted = (0..HALVINGS).map(|k| longest * 0.5_f64.powi(k)).find_map(|length| {
                let found = objective.value_and_gradient((&at + &direction * length).view());
                (found.0 < value - 1e-4 * length * decrement).then(|| (&direction * length, found))
            });
            let Some((step, found)) = accepted else {
                if taken == 0 || decrement < 1e-8 { break 'search } else { continue 'search }
            };
            update(&mut inverse, &step, &(&found.1 - &gradient));
            (at, (value, gradient)) = (at + step, found);
        }
    }
    Ok((at.clone(), covariance(&at)?, decrement < TOLERANCES[1] + 1e-9 * value.abs()))
}

/// Makes the inverse Hessian take this `change` of the gradient to the `step`, if the curvature allows.
fn update(inverse: &mut Array2<f64>, step: &Array1<f64>, change: &Array1<f64>) {
    let (curvature, image) = (step.dot(change), times_vector(inverse.view(), change.view()));
    if curvature > 0.0 {
        let half = (step * (0.5 + 0.5 * change.dot(&image) / curvature) - image) / curvature;
        let product = half.insert_axis(Axis(1)) * step;
        *inverse += &(&product + &product.t());
    }
}
