//! The weight `w(τ)` on each quantile level.

use crate::error::{Result, invalid};
use crate::special::normal_tails;

/// The intervals at which a user's weight function is sampled.
const SAMPLES: usize = 8192;
/// The most jumps to locate in it.
const MAX_JUMPS: usize = 64;

/// How much each quantile level counts. By default all count alike.
#[derive(Clone, Debug)]
pub struct Weight(Shape);

#[derive(Clone, Debug)]
enum Shape {
    /// 1 between the ends, with edges of this width, or sharp ones.
    Window([f64; 2], Option<f64>),
    /// Linear between equally spaced values, and constant up to a jump.
    Sampled { values: Vec<f64>, jumps: Vec<f64> },
}

impl Default for Weight {
    fn default() -> Self {
        Self(Shape::Window([0.0, 1.0], None))
    }
}

impl Weight {
    /// Leaves out these fractions of the two tails: sharply, or over a normal edge of width `sigma`.
    pub fn truncated(delta_left: f64, delta_right: f64, sigma: Option<f64>) -> Result<Self> {
        if !(delta_left >= 0.0 && delta_right >= 0.0 && delta_left + delta_right < 1.0 - 1e-9) {
            let found = format!("{delta_left} and {delta_right}");
            return Err(invalid(
                "delta_left and delta_right",
                "the shares to leave out of the two tails: at least 0, with a sum below 1",
                found,
            ));
        }
        match sigma {
            Some(sigma) if !(sigma > 0.0 && sigma.is_finite()) => {
                Err(invalid("sigma", "a positive value", sigma))
            }
            _ => Ok(Self(Shape::Window([delta_left, 1.0 - delta_right], sigma))),
        }
    }

    /// Any finite, non-negative function, given as a map from levels to their weights. It is sampled
    /// once, and its jumps are located.
    pub fn from_function(function: impl Fn(&[f64]) -> Result<Vec<f64>>) -> Result<Self> {
        let checked = |levels: &[f64]| {
            let values = function(levels)?;
            if values.len() != levels.len() {
                return Err(invalid(
                    "wtau",
                    format!("a value for each of {} levels", levels.len()),
                    values.len(),
                ));
            }
            match values
                .iter()
                .zip(levels)
                .find(|(value, _)| !(0.0..f64::INFINITY).contains(*value))
            {
                Some((value, tau)) => Err(invalid(
                    "wtau",
                    "finite values of at least 0",
                    format!("{value} at tau = {tau}"),
                )),
                None => Ok(values),
            }
        };
        let level = |index: usize| index as f64 / SAMPLES as f64;
        let values = checked(&(0..=SAMPLES).map(level).collect::<Vec<_>>())?;
        let step = |cell: usize| {
            values.get(cell..cell.saturating_add(2)).map_or(0.0, |v| (v[1] - v[0]).abs())
        };
        let is_jump =
            |&cell: &usize| step(cell) > 8.0 * (step(cell.wrapping_sub(1)) + step(cell + 1));
        let mut jumps = Vec::new();
        for cell in (0..SAMPLES).filter(is_jump).take(MAX_JUMPS) {
            let (mut low, mut high) = (level(cell), level(cell + 1));
            for _ in 0..40 {
                let middle = 0.5 * (low + high);
                let is_before = (checked(&[middle])?[0] - values[cell]).abs() < 0.5 * step(cell);
                if is_before { low = middle } else { high = middle }
            }
            jumps.push(high);
        }
        match values[1..SAMPLES].iter().any(|&value| value > 0.0) {
            true => Ok(Self(Shape::Sampled { values, jumps })),
            false => Err(invalid("wtau", "a positive weight somewhere", "0 everywhere")),
        }
    }

    /// The weight at a level from 0 to 1.
    pub fn at(&self, tau: f64) -> f64 {
        match &self.0 {
            Shape::Window([left, right], sigma) => {
                let edge = |inside: f64| {
                    sigma.map_or(f64::from(inside >= 0.0), |s| normal_tails(inside / s)[0])
                };
                (if *left > 0.0 { edge(tau - left) } else { 1.0 })
                    * (if *right < 1.0 { edge(right - tau) } else { 1.0 })
            }
            Shape::Sampled { values, jumps } => {
                let place = tau * SAMPLES as f64;
                let cell = (place as usize).min(SAMPLES - 1);
                let in_cell = |jump: &&f64| (*jump * SAMPLES as f64).ceil() as usize == cell + 1;
                let fraction = jumps
                    .iter()
                    .find(in_cell)
                    .map_or(place - cell as f64, |jump| f64::from(tau >= *jump));
                values[cell] + fraction * (values[cell + 1] - values[cell])
            }
        }
    }

    pub(crate) fn is_flat(&self) -> bool {
        matches!(self.0, Shape::Window([0.0, 1.0], _))
    }

    /// The weight at `tau`, as it is approached from the side of `inside`.
    pub(crate) fn beside(&self, tau: f64, inside: f64) -> f64 {
        self.at(tau + 1e-6 * (inside - tau))
    }

    /// The levels that a quadrature must have as nodes, in order: jumps, and points along steep edges.
    pub(crate) fn breaks(&self) -> Vec<f64> {
        let mut breaks = match &self.0 {
            Shape::Sampled { jumps, .. } => jumps.clone(),
            Shape::Window(ends, sigma) => {
                let (steps, spacing) = sigma.map_or((0, 0.0), |sigma| (6, 0.75 * sigma));
                let ends = ends.iter().filter(|&&end| end > 0.0 && end < 1.0);
                ends.flat_map(|end| (-steps..=steps).map(move |k| end + f64::from(k) * spacing))
                    .collect()
            }
        };
        breaks.retain(|&tau| tau > 1e-9 && tau < 1.0 - 1e-9);
        breaks.sort_by(f64::total_cmp);
        breaks
    }
}
