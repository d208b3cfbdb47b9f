//! Maximum likelihood, from which the robust fits start.

use ndarray::Array1;

use super::least_squares::if_usable;
use super::newton::Evaluation;
use crate::error::Result;
use crate::linalg::solve_positive;

const MOST_STEPS: usize = 100;
/// The search ends once a step gains less log-likelihood than this: about 0.05 standard errors.
const GAIN: f64 = 1e-3;

/// Newton's method with Marquardt's damping, where each evaluation's loss is minus the
/// log-likelihood. No step is longer than `scales`. A start that cannot be improved comes back.
pub(crate) fn maximise_likelihood(
    evaluate: impl Fn(&[f64]) -> Result<Evaluation>,
    scales: &[f64],
    mut theta: Array1<f64>,
) -> Result<Array1<f64>> {
    let usable = |theta: &Array1<f64>| {
        Ok(if_usable(evaluate(&theta.to_vec()))?.filter(Evaluation::is_finite))
    };
    let Some(mut at) = usable(&theta)? else { return Ok(theta) };
    let mut damping = 0.0_f64;
    for _ in 0..MOST_STEPS {
        let mut curvature = at.jacobian.clone();
        curvature.diag_mut().mapv_inplace(|own| own + damping * own.abs());
        if let Some(step) = solve_positive(curvature.view(), &at.score.to_vec()) {
            let excess =
                step.iter().zip(scales).fold(1.0_f64, |most, (a, b)| most.max(a.abs() / b));
            let step = Array1::from(step);
            let (promised, trial) = (0.5 * step.dot(&at.score), &theta - step / excess);
            if promised < GAIN && damping < 1e-3 {
                break;
            } else if let Some(next) = usable(&trial)?.filter(|next| next.loss < at.loss) {
                (theta, at, damping) = (trial, next, damping / 10.0);
                continue;
            } else if promised < GAIN {
                break;
            }
        }
        damping = (10.0 * damping).max(1e-3);
    }
    Ok(theta)
}
