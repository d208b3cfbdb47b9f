//! The continuous Poisson model, for a count plus a uniform variable.
//!
//! At a fixed level a row's integrals are smooth in the log rate. So they are tabulated by level on
//! a lattice of log rates, and interpolated across it.

use ndarray::Array2;

use super::lattice::Lattice;
use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Entry, Key, Point, Span, Table};
use crate::qest::equations::weight::Weight;
use crate::special::{find_level, gamma_tails, log_gamma_density, rise};

/// At an integer `t`, the first is the probability of a count below `t`.
pub(super) fn tails(t: f64, log_rate: f64) -> [f64; 2] {
    let [above, below] = gamma_tails(t, log_rate);
    [below, above]
}

/// The distribution function and the density.
pub(super) fn distribution(t: f64, log_rate: f64) -> (f64, f64) {
    let (here, step) = (tails(t, log_rate), 1e-7 * span(log_rate).spread);
    (here[0], rise(here, tails(t + step, log_rate)) / step)
}

/// The continuous quantile.
pub(super) fn quantile(log_rate: f64, level: f64) -> f64 {
    let Span { low, high, .. } = span(log_rate);
    find_level(|t| tails(t, log_rate), level, [(2.0 * low - high).max(0.0), 2.0 * high - low])
}

/// A row of quantiles for each log rate, interpolated between so many for each unit of log rate.
pub(super) fn quantiles(
    log_rates: impl ExactSizeIterator<Item = f64>,
    levels: &[f64],
    per_unit: f64,
    quantile: impl Fn(f64, f64) -> f64,
) -> Array2<f64> {
    let logs_at = |log_rate: f64| -> Vec<f64> {
        levels.iter().map(|&level| quantile(log_rate, level).ln()).collect()
    };
    let (mut logs, lattice) =
        (Array2::zeros((log_rates.len(), levels.len())), Lattice::new(per_unit));
    for (mut row, log_rate) in logs.outer_iter_mut().zip(log_rates) {
        let mut add = |values: &[f64], weight: f64| {
            row.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
        };
        match lattice.around(log_rate, logs_at) {
            Ok(points) => points.into_iter().for_each(|(values, weight, _)| add(values, weight)),
            Err(_) => add(&logs_at(log_rate), 1.0),
        }
    }
    logs.mapv_into(f64::exp)
}

pub(super) fn span(log_rate: f64) -> Span {
    let (rate, root) = (log_rate.exp(), (0.5 * log_rate).exp());
    // Below a rate of 1, the upper tail is about exponential in `t · log(rate)`.
    let tail = 1.0 / (1.0 + 0.5 * (-log_rate).max(0.0));
    let (low, high) = ((rate - 7.0 * root).max(0.0), rate + 7.0 * root + 12.0 * tail);
    Span { low, centre: rate, high, spread: 2.0 * root + tail, cells: 48 }
}

/// The integrals of the quantile function's derivative, of 1, and of the quantile less the rate.
pub(super) struct PoissonModel<'a> {
    weight: &'a Weight,
    tables: Lattice<AtRate>,
}

struct AtRate {
    table: Table<3>,
    /// Its entry at level 0.
    origin: Entry<3>,
    /// The standard deviation of the equation.
    spread: f64,
}

impl<'a> PoissonModel<'a> {
    pub(super) fn new(weight: &'a Weight) -> Self {
        Self { weight, tables: Lattice::new(3.0) }
    }

    fn table(&self, log_rate: f64) -> AtRate {
        let table = Table::new(span(log_rate), Key::Level, self.weight, |t| {
            let (_, density) = distribution(t, log_rate);
            let slope = if density > 0.0 { log_gamma_density(t, log_rate) / density } else { 0.0 };
            Point {
                tails: tails(t, log_rate),
                density,
                functions: [slope, 1.0, t - log_rate.exp()],
                mark: 0.0,
            }
        });
        let origin = table.at(-1.0);
        let squares = (0..32)
            .map(|k| (origin.above[0] - table.at((f64::from(k) + 0.5) / 32.0).below[0]).powi(2));
        AtRate { spread: (squares.sum::<f64>() / 32.0).sqrt(), table, origin }
    }

    pub(super) fn spread(&self, log_rate: f64) -> Result<f64, &'static str> {
        let tables = self.tables.around(log_rate, |at| self.table(at))?;
        Ok(tables.iter().map(|(own, weight, _)| weight * own.spread).sum())
    }

    /// `log_gamma` is `ln Γ(y)`, which no iteration changes.
    pub(super) fn row(
        &self,
        y: f64,
        log_gamma: f64,
        log_rate: f64,
        out: RowTerms,
    ) -> Result<f64, &'static str> {
        let tables = self.tables.around(log_rate, |at| self.table(at))?;
        let (rate, level) = (log_rate.exp(), tails(y, log_rate)[0]);
        let level_change = -(y * log_rate - rate - log_gamma).exp();
        let mut loss = 0.0;
        for (AtRate { table, origin, .. }, weight, weight_change) in tables {
            let entry = table.at(level);
            let [score, one, excess] = std::array::from_fn(|k| origin.above[k] - entry.below[k]);
            out.score[0] += weight * score;
            out.jacobian[0] += weight_change * score - weight * entry.below_slope[0] * level_change;
            loss += weight * (excess - (y - rate) * one);
        }
        Ok(loss)
    }
}
