//! The Poisson model for whole counts, which unlike the continuous one holds at any rate.
//!
//! With `W(t) = ∫₀ᵗ w`, and `h(y) = W(P(count < y))`, a row's equation is `√(1 + λ) (E h − h(y))`. With
//! `λ` as the factor and `w ≡ 1`, that is the slope of the integrated check loss, in which the rows of
//! the highest rates drown the rest. The root weighs them about as the likelihood does.

use super::lattice::Lattice;
use super::location::LocationModel;
use super::poisson::{span, tails};
use crate::error::{Error, invalid};
use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Span, Table};
use crate::qest::equations::weight::Weight;

/// Up to this count, adding the probabilities is faster than the incomplete gamma function.
const SHORT_SUM: f64 = 40.0;

/// A value this near a whole number is a count that went through some arithmetic.
const NEARLY_WHOLE: f64 = 0.01;

/// The continuous model takes a count at the middle of its step.
pub(super) fn middle_of_step(count: f64) -> f64 {
    (if is_whole(&count) { count.round_ties_even() } else { count }) + 0.5
}

fn is_whole(y: &f64) -> bool {
    (y - y.round_ties_even()).abs() < NEARLY_WHOLE
}

/// Rounds the responses and returns true if they are counts. Otherwise they must pass for counts plus
/// a uniform variable, which few whole numbers do.
pub(super) fn round_if_counts(y: &mut [f64]) -> Result<bool, Error> {
    let Some(odd) = y.iter().position(|y| !is_whole(y)) else {
        y.iter_mut().for_each(|y| *y = y.round_ties_even());
        return Ok(true);
    };
    if y.iter().filter(|y| is_whole(y)).count() > 6 + y.len() / 20 {
        let expected =
            "whole counts (for rates, give the counts and the log exposure as the offset)";
        return Err(invalid("y", expected, y[odd]).for_subject(odd));
    }
    Ok(false)
}

pub(super) struct CountModel {
    /// The uniform model's, whose first integral is `W`.
    table: Table<2>,
    /// The logarithms of `E h` and `E h²`, which keep their digits however small the rate.
    moments: Lattice<[f64; 2]>,
}

impl CountModel {
    pub(super) fn new(weight: &Weight) -> Self {
        Self { table: LocationModel::uniform(weight).table, moments: Lattice::new(32.0) }
    }

    fn log_moments(&self, log_rate: f64) -> [f64; 2] {
        let (Span { low, high, .. }, rate) = (span(log_rate), log_rate.exp());
        let mut count = low.floor();
        let (mut below, mut mass) = below_and_at(count, log_rate, rate);
        // The sum of the masses makes up for the digits that a large count's first one lacks.
        let (mut sums, mut total) = ([f64::MIN_POSITIVE; 2], 0.0);
        // However small the rate, the mean is that of the counts above 0.
        while count < high.max(3.0) {
            let [h, _] = self.table.at(below).below;
            (sums, total) = ([sums[0] + mass * h, sums[1] + mass * h * h], total + mass);
            (below, count) = (below + mass, count + 1.0);
            mass *= rate / count;
        }
        sums.map(|sum| (sum / total).ln())
    }

    /// The standard deviation of a row's equation under the model.
    pub(super) fn spread(&self, log_rate: f64) -> Result<f64, &'static str> {
        let around = self.moments.around(log_rate, |at| self.log_moments(at))?;
        let [mean, square] = [0, 1]
            .map(|k| around.iter().map(|(logs, weight, _)| weight * logs[k]).sum::<f64>().exp());
        Ok(((1.0 + log_rate.exp()) * (square - mean * mean).max(0.0)).sqrt())
    }

    /// Gives the probabilities below the count and at it.
    pub(super) fn row(
        &self,
        count: f64,
        log_rate: f64,
        out: RowTerms,
    ) -> Result<[f64; 2], &'static str> {
        let (mut log_mean, mut growth) = (0.0, 0.0);
        for ([value, _], weight, slope) in
            self.moments.around(log_rate, |at| self.log_moments(at))?
        {
            (log_mean, growth) = (log_mean + weight * value, growth + slope * value);
        }
        let (mean, rate) = (log_mean.exp(), log_rate.exp());
        let (below, mass) = below_and_at(count, log_rate, rate);
        let entry = self.table.at(below);
        let (excess, factor) = (mean - entry.below[0], (1.0 + rate).sqrt());
        out.score[0] = factor * excess;
        out.jacobian[0] = 0.5 * rate / factor * excess
            + factor * (growth * mean + entry.below_slope[0] * count * mass);
        Ok([below, mass])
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
