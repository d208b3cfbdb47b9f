//! Hunter and Lange's MM iteration, which brings the fit close to the minimum.
//!
//! With `vᵢ = 1 / (ε + |rᵢ|)`, a quadratic of curvature `A'VA` lies above the smoothed check loss.
//! Each step lowers that quadratic within the plane of the gradient and the previous step. This
//! costs two products with `A`, not a factorisation, and on an orthonormal basis loses little.

use super::order::{rough_quantile, typical_size};
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::{Columns, add_scaled, dot, lane_sums, norm, vectorised};

/// ε at the first and the last step, over a typical residual.
const SMOOTHING: [f64; 2] = [0.3, 0.005];
/// Any factor below 2 still lowers the quadratic, and the loss is flatter than it.
const OVERSHOOT: f64 = 1.6;

/// Limits on the MM phase. They change the time taken, not the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solver {
    /// The most MM steps.
    pub maxit: usize,
    /// MM ends once a step is below this fraction of a typical residual.
    pub tol: f64,
}

impl Default for Solver {
    fn default() -> Self {
        Self { maxit: 200, tol: 1e-8 }
    }
}

impl Solver {
    pub(crate) fn check(self) -> Result<()> {
        match self.tol >= 0.0 && self.tol.is_finite() {
            true => Ok(()),
            false => Err(invalid("tol", "a finite value of at least 0", self.tol)),
        }
    }
}

/// Coordinates near the minimum.
pub(super) fn approach(
    basis: &Columns,
    y: &[f64],
    tau: f64,
    solver: Solver,
    control: &Control,
) -> Result<Vec<f64>> {
    let (count, width) = (basis.rows(), basis.count());
    let (mut coordinates, mut residuals) = start(basis, y, tau, control)?;
    let scale = typical_size(count, |i| residuals[i]);
    let steps = worthwhile_steps(count, width).min(solver.maxit);
    let shrink = (SMOOTHING[1] / SMOOTHING[0]).powf(1.0 / worthwhile_steps(count, width) as f64);
    let mut epsilon = SMOOTHING[0] * scale;

    let mut step = vec![0.0; width];
    let [mut weights, mut along_gradient, mut along_step] = [count; 3].map(|len| vec![0.0; len]);
    vectorised(
        #[inline(always)]
        || {
            for _ in 0..steps {
                control.check()?;
                for ((weight, slope), r) in
                    weights.iter_mut().zip(&mut along_gradient).zip(&residuals)
                {
                    *weight = 1.0 / (epsilon + r.abs());
                    *slope = r * *weight + (2.0 * tau - 1.0);
                }
                let gradient = basis.tall_projected(&along_gradient, control)?;
                along_gradient.fill(0.0);
                basis.add_tall_combination(1.0, &gradient, &mut along_gradient, control)?;
                let curvature = lane_sums([&weights, &along_gradient, &along_step], |[v, g, s]| {
                    [v * g * g, v * g * s, v * s * s]
                });
                let slopes = [dot(&gradient, &gradient), dot(&gradient, &step)];
                let Some([forward, onward]) = plane_minimum(curvature, slopes) else { break };
                for (now, direction) in [(&mut step, &gradient), (&mut along_step, &along_gradient)]
                {
                    now.iter_mut().zip(direction).for_each(|(s, g)| *s = forward * g + onward * *s);
                }
                add_scaled(&mut coordinates, 1.0, &step);
                add_scaled(&mut residuals, -1.0, &along_step);
                if norm(&step) <= solver.tol * scale * (count as f64).sqrt() {
                    break;
                }
                epsilon *= shrink;
            }
            Ok::<_, Error>(())
        },
    )?;
    Ok(coordinates)
}

/// Least squares, moved up or down to leave a fraction `tau` of the rows below it.
fn start(basis: &Columns, y: &[f64], tau: f64, control: &Control) -> Result<(Vec<f64>, Vec<f64>)> {
    // One wild outcome would drag least squares further than the steps could bring it back.
    let centre = rough_quantile(y.len(), 0.5, |i| y[i]).unwrap_or(0.0);
    let limit = 30.0 * typical_size(y.len(), |i| y[i] - centre);
    let tame: Vec<f64> = y.iter().map(|y| y.clamp(centre - limit, centre + limit)).collect();
    let (mut coordinates, mut residuals) = (basis.tall_projected(&tame, control)?, y.to_vec());
    basis.add_tall_combination(-1.0, &coordinates, &mut residuals, control)?;
    let shift = rough_quantile(y.len(), tau, |i| residuals[i]).unwrap_or(0.0);
    let constant = basis.tall_projected(&vec![1.0; y.len()], control)?;
    add_scaled(&mut coordinates, shift, &constant);
    basis.add_tall_combination(-shift, &constant, &mut residuals, control)?;
    Ok((coordinates, residuals))
}

/// Past this many steps, pivots make faster progress. Tall problems pivot on few of their rows.
fn worthwhile_steps(count: usize, width: usize) -> usize {
    let steps = 3 + width.min(count - width) / 4;
    steps.min(if count > 50 * width { 8 } else { 40 })
}

/// The step, as multiples of two directions with these curvatures and slopes.
fn plane_minimum([gg, gs, ss]: [f64; 3], [g, s]: [f64; 2]) -> Option<[f64; 2]> {
    let determinant = gg * ss - gs * gs;
    let step = match determinant > 1e-8 * gg * ss {
        true => [(g * ss - s * gs) / determinant, (s * gg - g * gs) / determinant],
        false => [g / gg, 0.0],
    };
    step.iter().all(|length| length.is_finite()).then(|| step.map(|length| OVERSHOOT * length))
}
