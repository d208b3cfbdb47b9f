//! The one set of optimal rank scores that depends neither on the row order nor on the path.

use super::finish::Solution;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled, dot, gram, norm, solve_positive};

impl Solution {
    /// The optimal rank scores nearest ½ in (weighted) least squares.
    ///
    /// Only rows on the fit have a choice, and must keep their total `Σ aᵢ rowᵢ`. The answer is
    /// `aᵢ = clamp(½ + rowᵢ · λ / weightᵢ, 0, 1)`, and Newton's method finds λ.
    pub(crate) fn central_rank_scores(
        &self,
        basis: &Columns,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let mut all = self.rank_scores.clone();
        if self.on_fit.len() <= basis.count() {
            return Ok(all);
        }
        let rows = basis.select_rows(&self.on_fit);
        let pick = |values: &[f64]| self.on_fit.iter().map(|&i| values[i]).collect::<Vec<f64>>();
        let (start, weights) = (pick(&all), weights.map_or(vec![1.0; rows.rows()], pick));
        let tolerance = 1e-14 * rows.row_norms().iter().sum::<f64>();

        let mut unclamped = vec![0.5; rows.rows()];
        let mut change = vec![0.0; rows.rows()];
        for _ in 0..200 + 10 * rows.count() {
            control.check()?;
            let shortfall: Vec<f64> =
                start.iter().zip(&unclamped).map(|(a, s)| a - unit(*s)).collect();
            let gradient = rows.projected(&shortfall);
            if norm(&gradient) <= tolerance {
                self.on_fit.iter().zip(unclamped).for_each(|(&i, score)| all[i] = unit(score));
                break;
            }
            let Some(step) = newton_step(&rows, &weights, &unclamped, &gradient) else { break };
            rows.combine(&step, &mut change);
            let rates: Vec<f64> =
                change.iter().zip(&weights).map(|(c, weight)| c / weight).collect();
            let slope = |length: f64| -> f64 {
                let moved = |i: usize| start[i] - unit(unclamped[i] + length * rates[i]);
                (0..rates.len()).map(|i| change[i] * moved(i)).sum()
            };
            let length = near_root(slope, dot(&gradient, &step));
            add_scaled(&mut unclamped, length, &rates);
        }
        Ok(all)
    }
}

fn unit(score: f64) -> f64 {
    score.clamp(0.0, 1.0)
}

fn newton_step(
    rows: &Columns,
    weights: &[f64],
    unclamped: &[f64],
    gradient: &[f64],
) -> Option<Vec<f64>> {
    // Clamped rows keep a trace of curvature, so that every direction has some.
    let root =
        |i: usize| if unclamped[i] == unit(unclamped[i]) { 1.0 } else { 1e-5 } / weights[i].sqrt();
    let scaled = &rows.transposed() * &ndarray::Array1::from_shape_fn(rows.rows(), root);
    solve_positive(gram(scaled.view()).view(), gradient)
}

/// A length at which a falling `slope` has lost most of its value at 0, `initial`.
fn near_root(slope: impl Fn(f64) -> f64, initial: f64) -> f64 {
    let (mut short, mut long, mut length) = (0.0, f64::INFINITY, 1.0);
    for _ in 0..100 {
        match slope(length) / initial {
            left if left > 0.1 => short = length,
            left if left < -1e-3
                || (left <= 0.0 && length != 1.0 && long - short > 0.01 * length) =>
            {
                long = length
            }
            _ => break,
        }
        length = if long.is_finite() { 0.5 * (short + long) } else { 2.0 * length };
    }
    length
}
