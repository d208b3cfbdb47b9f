//! Proportional hazards with a hazard that is constant between knots, and its rough fit by maximum
//! likelihood, from which the robust fits start.

use ndarray::Array1;

use crate::error::Result;
use crate::optimise::maximise_likelihood;
use crate::qest::equations::assembly::{Assembly, Channel, RowTerms, joined};
use crate::qest::response::Rows;
use crate::quantile::order_statistic;

/// The pieces between successive knots. The last has no end, and none covers times before the first.
#[derive(Clone, Copy)]
pub(crate) struct Pieces<'a>(pub &'a [f64]);

impl Pieces<'_> {
    pub(crate) fn count(self) -> usize {
        self.0.len() - 1
    }

    /// A time on a knot belongs to the piece on its right.
    pub(crate) fn holding(self, time: f64) -> usize {
        self.0[1..self.count()].partition_point(|&knot| knot <= time)
    }

    /// The time spent in a piece before `time`.
    pub(crate) fn exposure(self, piece: usize, time: f64) -> f64 {
        let end = if piece + 1 == self.count() { time } else { time.min(self.0[piece + 1]) };
        (end - self.0[piece]).max(0.0)
    }

    /// The log hazard ratio, and then the log hazard of each piece.
    pub(crate) fn channels(self) -> Vec<Channel> {
        std::iter::once(Channel::Linear).chain(vec![Channel::Constant; self.count()]).collect()
    }

    /// Each piece's log of events over exposure, given the rows' log hazard ratios.
    pub(crate) fn log_rates(self, rows: &Rows, log_ratios: &[f64]) -> Array1<f64> {
        let (mut events, mut exposure) = (Array1::zeros(self.count()), Array1::zeros(self.count()));
        for (i, log_ratio) in log_ratios.iter().enumerate() {
            events[self.holding(rows.y[i])] += rows.weights[i] * f64::from(rows.event[i]);
            let weight = rows.weights[i] * log_ratio.exp();
            exposure
                .iter_mut()
                .enumerate()
                .for_each(|(j, sum)| *sum += weight * self.at_risk(rows, i, j));
        }
        ndarray::Zip::from(&events)
            .and(&exposure)
            .map_collect(|events: &f64, exposure: &f64| (events / exposure).ln())
    }

    fn at_risk(self, rows: &Rows, i: usize, piece: usize) -> f64 {
        self.exposure(piece, rows.y[i]) - self.exposure(piece, rows.entry[i])
    }

    /// The fit without covariates.
    fn null_fit(self, assembly: &Assembly, rows: &Rows) -> Array1<f64> {
        joined([
            &Array1::zeros(assembly.design.rank()),
            &self.log_rates(rows, &vec![0.0; rows.len()]),
        ])
    }

    pub(crate) fn likelihood_fit(self, assembly: &Assembly, rows: &Rows) -> Result<Array1<f64>> {
        let likelihood = |theta: &[f64]| {
            let hazards: Vec<f64> =
                theta[assembly.design.rank()..].iter().map(|log| log.exp()).collect();
            assembly.evaluate(theta, |i, at, out| {
                let (last, ratio, event) =
                    (self.holding(rows.y[i]), at[0].exp(), f64::from(rows.event[i]));
                let mut loss = -event * (at[0] + at[1 + last]);
                for (j, hazard) in (1..).zip(&hazards[..=last]) {
                    let expected = ratio * hazard * self.at_risk(rows, i, j - 1);
                    (out.score[j], out.jacobian[j * at.len() + j]) = (expected, expected);
                    loss += expected;
                }
                out.score[1 + last] -= event;
                sum_into_ratio(out);
                Ok(loss)
            })
        };
        maximise_likelihood(likelihood, &assembly.scales(|_| 2.0), self.null_fit(assembly, rows))
    }
}

/// The log hazard ratio adds to the log hazard of every piece, so its terms are the sums of theirs.
pub(crate) fn sum_into_ratio(RowTerms { score, jacobian }: RowTerms) {
    score[0] = score[1..].iter().sum();
    let (first, rest) = jacobian.split_at_mut(score.len());
    for row in rest.chunks_exact_mut(score.len()) {
        row[0] = row[1..].iter().sum();
        first.iter_mut().zip(row).for_each(|(sum, entry)| *sum += *entry);
    }
}

/// The distinct values between `low` and `high` that cut the events into `count + 1` equal parts,
/// with those two at the ends. Events at the middle of a rounding `step` are cut at its end.
pub(crate) fn knots_among(
    mut events: Vec<f64>,
    count: usize,
    [low, high]: [f64; 2],
    step: f64,
) -> Vec<f64> {
    let last = events.len() - 1;
    let mut knots = vec![low];
    for j in 1..=count {
        let place = last as f64 * (j as f64 / (count + 1) as f64);
        let [below, above] =
            [place.floor(), place.ceil()].map(|rank| order_statistic(&mut events, rank as usize));
        knots.push(below + place.fract() * (above - below) + 0.5 * step);
    }
    knots.dedup();
    // Tied events can leave a piece with none; it joins the one before.
    let holds_event = |from: f64, to: f64| events.iter().any(|&event| from <= event && event < to);
    let mut kept = vec![low];
    for &knot in &knots[1..] {
        if holds_event(kept[kept.len() - 1], knot) && holds_event(knot, f64::INFINITY) {
            kept.push(knot);
        }
    }
    kept.push(high);
    kept
}
