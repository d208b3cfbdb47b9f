//! Preconditioned L-BFGS over subspaces.

use std::collections::VecDeque;

use super::objective::{Point, Preconditioner};
use super::spectrum::Spectrum;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled, cholesky_and_inverse, dot, vectorised};

const MEMORY: usize = 8;
const MAX_ITERATIONS: usize = 1000;
const MAX_TRIALS: usize = 30;

pub(super) struct Descent {
    pub point: Point,
    pub converged: bool,
}

/// A step, the change in the gradient over it, and their inner product.
struct Pair(Columns, Columns, f64);

/// The same span, with columns that are turned as little as a triangular change allows.
pub(super) fn orthonormal(columns: &Columns) -> Option<Columns> {
    let (_, whitener) = cholesky_and_inverse(columns.cross(columns).view())?;
    Some(columns.times(1.0, whitener.t()))
}

/// Descends until the objective can fall by about `tolerance` at most.
pub(super) fn descend(
    spectrum: &Spectrum,
    start: Columns,
    tolerance: f64,
    control: &Control,
) -> Result<Descent> {
    let mut point = Point::new(spectrum, start)?;
    let (mut gradient, mut pairs) = (point.gradient(), VecDeque::new());
    for _ in 0..MAX_ITERATIONS {
        control.check()?;
        let mut step = direction(&gradient, &pairs, &point.preconditioner(spectrum)?);
        point.tangent(&mut step);
        let decrease = inner(&gradient, &step);
        if decrease <= tolerance && (decrease >= 0.0 || pairs.is_empty()) {
            return Ok(Descent { point, converged: true });
        }
        let Some((next, length)) = search(spectrum, &point, &step, decrease) else {
            if pairs.is_empty() {
                break;
            }
            pairs.clear();
            continue;
        };
        let next_gradient = next.gradient();
        let mut change = next_gradient.copy();
        add(&mut change, -1.0, &gradient);
        step.entries_mut().iter_mut().for_each(|entry| *entry *= -length);
        [&mut step, &mut change].into_iter().for_each(|matrix| next.tangent(matrix));
        let curvature = inner(&step, &change);
        if curvature > 1e-10 * (inner(&step, &step) * inner(&change, &change)).sqrt() {
            pairs.truncate(MEMORY - 1);
            pairs.push_front(Pair(step, change, curvature));
        } else {
            pairs.clear();
        }
        (point, gradient) = (next, next_gradient);
    }
    Ok(Descent { point, converged: false })
}

/// The two-loop recursion, over `pairs` from the newest. The step is against the result.
fn direction(
    gradient: &Columns,
    pairs: &VecDeque<Pair>,
    preconditioner: &Preconditioner,
) -> Columns {
    let (mut left, mut multipliers) = (gradient.copy(), Vec::new());
    for Pair(step, change, curvature) in pairs {
        multipliers.push(inner(step, &left) / curvature);
        add(&mut left, -multipliers[multipliers.len() - 1], change);
    }
    let mut result = preconditioner.apply(left);
    if let Some(Pair(_, change, curvature)) = pairs.front() {
        let factor = curvature / preconditioner.square(change);
        result.entries_mut().iter_mut().for_each(|entry| *entry *= factor);
    }
    for (Pair(step, change, curvature), multiplier) in pairs.iter().zip(multipliers).rev() {
        let correction = multiplier - inner(change, &result) / curvature;
        add(&mut result, correction, step);
    }
    result
}

/// Backtracks against `step` to a sufficient decrease, and returns the point and the length.
fn search(
    spectrum: &Spectrum,
    from: &Point,
    step: &Columns,
    decrease: f64,
) -> Option<(Point, f64)> {
    let rounding = 8.0 * f64::EPSILON * (from.value.abs() + spectrum.trace / from.noise_variance);
    let mut length = (1.0 / inner(step, step).sqrt()).min(1.0);
    for _ in (0..MAX_TRIALS).filter(|_| decrease > 0.0) {
        let mut moved = from.directions.copy();
        add(&mut moved, -length, step);
        let trial =
            orthonormal(&moved).and_then(|directions| Point::new(spectrum, directions).ok());
        let rise = trial.as_ref().map_or(f64::INFINITY, |trial| trial.value - from.value);
        if rise <= rounding - 1e-4 * length * decrease {
            return trial.map(|trial| (trial, length));
        }
        length *= (0.5 * length * decrease / (rise + length * decrease)).clamp(0.1, 0.5);
    }
    None
}

fn inner(a: &Columns, b: &Columns) -> f64 {
    vectorised(
        #[inline(always)]
        || dot(a.entries(), b.entries()),
    )
}

fn add(target: &mut Columns, factor: f64, other: &Columns) {
    vectorised(
        #[inline(always)]
        || add_scaled(target.entries_mut(), factor, other.entries()),
    );
}
