//! The Poisson model for whole counts, which unlike the continuous one holds at any rate.
//!
//! With `W(t) = ∫₀ᵗ w`, and `h(y) = W(P(count < y))`, a row's equation is `(1 + λ) (E h − h(y))`. With
//! `λ` in place of `1 + λ` and `w ≡ 1`, that is the slope of the integrated check loss, which would
//! all but ignore the rows of a small rate.

use super::assembly::RowTerms;
use super::lattice::Lattice;
use super::poisson::{span, tails};
use super::table::{Key, Point, Span, Table};
use super::weight::Weight;

/// Up to this count, adding the probabilities is faster than the incomplete gamma function.
const SHORT_SUM: f64 = 40.0;

pub(super) struct CountModel {
    /// `W`.
    table: Table<1>,
    /// The logarithm of `E h`, which keeps its digits however small the rate.
    means: Lattice<f64>,
}

impl CountModel {
    pub(super) fn new(weight: &Weight) -> Self {
        let span = Span { low: 0.0, centre: 0.5, high: 1.0, spread: 1.0, cells: 256 };
        let point = |u| Point { tails: [u, 1.0 - u], density: 1.0, functions: [1.0], mark: 0.0 };
        Self { table: Table::new(span, Key::Variable, weight, point), means: Lattice::new(32.0) }
    }

    fn log_mean(&self, log_rate: f64) -> f64 {
        let (Span { low, high, .. }, rate) = (span(log_rate), log_rate.exp());
        let mut count = low.floor();
        let (mut below, mut mass) = below_and_at(count, log_rate, rate);
        // The sum of the masses makes up for the digits that a large count's first one lacks.
        let (mut sum, mut total) = (f64::MIN_POSITIVE, 0.0);
        while count < high {
            (sum, total) = (sum + mass * self.table.at(below).below[0], total + mass);
            (below, count) = (below + mass, count + 1.0);
            mass *= rate / count;
        }
        (sum / total).ln()
    }

    pub(super) fn row(&self, count: f64, log_rate: f64, out: RowTerms) -> Result<(), &'static str> {
        let (mut log_mean, mut growth) = (0.0, 0.0);
        for (value, share, slope) in self.means.around(log_rate, |at| self.log_mean(at))? {
            (log_mean, growth) = (log_mean + share * value, growth + slope * value);
        }
        let (mean, rate) = (log_mean.exp(), log_rate.exp());
        let (below, mass) = below_and_at(count, log_rate, rate);
        let entry = self.table.at(below);
        let excess = mean - entry.below[0];
        out.score[0] = (1.0 + rate) * excess;
        out.jacobian[0] =
            rate * excess + (1.0 + rate) * (growth * mean + entry.below_slope[0] * count * mass);
        Ok(())
    }
}

/// The probabilities of a smaller count, and of this one.
fn below_and_at(count: f64, log_rate: f64, rate: f64) -> (f64, f64) {
    if count > SHORT_SUM {
        let mass = (count * log_rate - rate - libm::lgamma(count + 1.0)).exp();
        return (tails(count, log_rate)[0], mass);
    }
    let next = |(below, mass): (f64, f64), k: u32| (below + mass, mass * (rate / f64::from(k)));
    (1..=count as u32).fold((0.0, (-rate).exp()), next)
}
