//! The continuous Poisson model, for a count plus a uniform variable.
//!
//! At a fixed level a row's integrals are smooth in the log rate. So they are tabulated by level on
//! a lattice of log rates, and interpolated across it.

use std::sync::OnceLock;

use super::assembly::RowTerms;
use super::special::{find_level, gamma_tails, log_gamma_density, rise};
use super::table::{Entry, Key, Point, Span, Table};
use super::weight::Weight;

/// The log rates that the model can take: means from 1e-13 to 5e8.
pub(super) const LOG_RATES: [f64; 2] = [-30.0, 20.0];
/// Tables for each unit of log rate.
const PER_UNIT: f64 = 3.0;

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

pub(super) fn quantile(p: f64, log_rate: f64) -> f64 {
    let Span { low, high, .. } = span(log_rate);
    find_level(|t| tails(t, log_rate), p, [(2.0 * low - high).max(0.0), 2.0 * high - low])
}

fn span(log_rate: f64) -> Span {
    let (rate, root) = (log_rate.exp(), (0.5 * log_rate).exp());
    // Below a rate of 1, the upper tail is about exponential in `t · log(rate)`.
    let tail = 1.0 / (1.0 + 0.5 * (-log_rate).max(0.0));
    let (low, high) = ((rate - 7.0 * root).max(0.0), rate + 7.0 * root + 12.0 * tail);
    Span { low, centre: rate, high, spread: 2.0 * root + tail, cells: 48 }
}

/// The integrals of the quantile function's derivative, of 1, and of the quantile less the rate.
pub(super) struct PoissonModel<'a> {
    weight: &'a Weight,
    /// Each is built when a row first needs it, along with its entry at level 0.
    tables: Vec<OnceLock<(Table<3>, Entry<3>)>>,
}

impl<'a> PoissonModel<'a> {
    pub(super) fn new(weight: &'a Weight) -> Self {
        let count = ((LOG_RATES[1] - LOG_RATES[0]) * PER_UNIT) as usize + 4;
        Self { weight, tables: (0..count).map(|_| OnceLock::new()).collect() }
    }

    fn table(&self, index: usize) -> &(Table<3>, Entry<3>) {
        self.tables[index].get_or_init(|| {
            let log_rate = LOG_RATES[0] + (index as f64 - 1.0) / PER_UNIT;
            let table = Table::new(span(log_rate), Key::Level, self.weight, |t| {
                let (_, density) = distribution(t, log_rate);
                let slope =
                    if density > 0.0 { log_gamma_density(t, log_rate) / density } else { 0.0 };
                Point {
                    tails: tails(t, log_rate),
                    density,
                    functions: [slope, 1.0, t - log_rate.exp()],
                    mark: 0.0,
                }
            });
            let origin = table.at(-1.0);
            (table, origin)
        })
    }

    /// `log_gamma` is `ln Γ(y)`, which no iteration changes.
    pub(super) fn row(
        &self,
        y: f64,
        log_gamma: f64,
        log_rate: f64,
        out: RowTerms,
    ) -> Result<f64, &'static str> {
        if !(LOG_RATES[0]..LOG_RATES[1]).contains(&log_rate) {
            return Err("the log rate is outside -30 to 20");
        }
        let (rate, level) = (log_rate.exp(), tails(y, log_rate)[0]);
        let level_change = -(y * log_rate - rate - log_gamma).exp();
        let place = (log_rate - LOG_RATES[0]) * PER_UNIT;
        let (first, t) = (place as usize, place - (place as usize) as f64);
        // Lagrange's cubic through the lattice points at -1, 0, 1 and 2, and its derivative.
        let (a, b, c, d) = (t + 1.0, t, t - 1.0, t - 2.0);
        let factors =
            [([b, c, d], -1.0 / 6.0), ([a, c, d], 0.5), ([a, b, d], -0.5), ([a, b, c], 1.0 / 6.0)];
        let mut loss = 0.0;
        for (index, ([a, b, c], factor)) in (first..).zip(factors) {
            let (share, share_change) =
                (factor * a * b * c, factor * PER_UNIT * (a * b + b * c + a * c));
            let (table, origin) = self.table(index);
            let entry = table.at(level);
            let [score, one, excess] = std::array::from_fn(|k| origin.above[k] - entry.below[k]);
            out.score[0] += share * score;
            out.jacobian[0] += share_change * score - share * entry.below_slope[0] * level_change;
            loss += share * (excess - (y - rate) * one);
        }
        Ok(loss)
    }
}
