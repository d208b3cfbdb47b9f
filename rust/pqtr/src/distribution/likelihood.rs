//! The transformation model `g(y) = location + spread × error` with logistic errors, by penalised likelihood.
//! Exact, tied, censored and truncated outcomes are all intervals on the scale `g`.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis, s};

use super::outcome::Observation;
use super::scale::{Place, Scale, logistic, softplus};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{gram, times_vector};
use crate::optimise::{Penalised, quasi_newton};

/// The prior precision of a log rise about its start. It only keeps an empty line finite.
const TETHER: f64 = 0.02;
/// The log precision is held back beyond this, so that an exact fit has a maximum too.
const SHARPEST: f64 = 10.0;

pub(super) struct Problem<'a> {
    /// The knots, and the start. A flat line stays flat.
    pub scale: &'a Scale,
    pub observations: &'a [Observation],
    pub masses: ArrayView1<'a, f64>,
    /// The regressors of the location and of the log spread, without intercepts.
    pub location: ArrayView2<'a, f64>,
    pub spread: ArrayView2<'a, f64>,
    /// The prior precision of each of their coefficients, and of each change in the log slope of `g`.
    pub precisions: Array1<f64>,
    pub smoothness: f64,
    pub control: &'a Control,
}

/// In the unit of the errors of a subject whose regressors are 0.
pub(super) struct Solution {
    pub scale: Scale,
    pub location: Array1<f64>,
    pub spread: Array1<f64>,
    /// For the coefficients of the location and then of the spread: each one's squared z-score, and its
    /// variance in the terms of [`Problem::precisions`].
    pub evidence: Vec<(f64, f64)>,
    /// Each subject's score for its log spread.
    pub spread_scores: Array1<f64>,
    pub log_likelihood: f64,
    pub converged: bool,
}

/// The parameters are the first height, a log precision, the log rises and the coefficients. With a precision of
/// its own, `g` stays near its start however small the errors are, which keeps the search well scaled.
struct Objective<'a, 'p> {
    problem: &'a Problem<'p>,
    /// The lines that rise.
    lines: Vec<usize>,
}

const HEAD: usize = 2;

impl Problem<'_> {
    pub(super) fn solve(&self) -> Result<Solution> {
        let lines: Vec<usize> =
            (0..self.scale.lines()).filter(|&line| self.scale.rise(line) > 0.0).collect();
        let first = HEAD + lines.len();
        let mut start = Array1::zeros(first + self.precisions.len());
        start[0] = self.scale.heights[0];
        let objective = Objective { problem: self, lines };
        let (found, covariance, converged) = quasi_newton(&objective, start, self.control)?;

        let (mut scale, precision) = (objective.scale(found.view()), found[1].exp());
        scale.heights.iter_mut().for_each(|height| *height *= precision);
        let (location, spread) = found.slice(s![first..]).split_at(Axis(0), self.location.ncols());
        let (log_likelihood, scores) = objective.subjects(found.view());
        Ok(Solution {
            scale,
            location: &location * precision,
            spread: spread.to_owned(),
            evidence: (first..found.len())
                .map(|j| (found[j].powi(2) / covariance[[j, j]], covariance[[j, j]]))
                .collect(),
            spread_scores: -&scores.column(1),
            log_likelihood,
            converged,
        })
    }
}

impl Objective<'_, '_> {
    fn scale(&self, parameters: ArrayView1<f64>) -> Scale {
        let start = self.problem.scale;
        let mut rises = vec![0.0; start.lines()];
        for (k, &line) in self.lines.iter().enumerate() {
            rises[line] = start.rise(line) * parameters[HEAD + k].exp();
        }
        let mut heights = vec![parameters[0]];
        rises.iter().for_each(|rise| heights.push(heights[heights.len() - 1] + rise));
        Scale { heights, ..start.clone() }
    }

    /// The summed log-likelihood, and a row of scores for the scale's parameters for each subject. Those for
    /// its location and its log precision are the first two, up to sign.
    fn subjects(&self, parameters: ArrayView1<f64>) -> (f64, Array2<f64>) {
        let (Problem { observations, masses, location, spread, .. }, scale) =
            (self.problem, self.scale(parameters));
        let first = HEAD + self.lines.len();
        let (own, others) = parameters.slice(s![first..]).split_at(Axis(0), location.ncols());
        let (locations, log_spreads) =
            (times_vector(location.view(), own), times_vector(spread.view(), others));
        let (mut total, mut scores) = (0.0, Array2::zeros((masses.len(), first)));
        for (i, mut row) in scores.outer_iter_mut().enumerate().filter(|(i, _)| masses[*i] > 0.0) {
            let log_precision = parameters[1] - log_spreads[i];
            total += masses[i]
                * self.subject(&scale, observations[i], locations[i], log_precision, &mut row);
        }
        (total, scores)
    }

    fn subject(
        &self,
        scale: &Scale,
        seen: Observation,
        location: f64,
        log_precision: f64,
        scores: &mut ArrayViewMut1<f64>,
    ) -> f64 {
        let precision = log_precision.exp();
        let [low, high, entry] = [seen.low, seen.high, seen.entry]
            .map(|place| (scale.height(place) - location) * precision);
        let (log_likelihood, slopes) = match seen.low {
            Place::On(line, _) if seen.is_exact() => {
                scores[1] += 1.0;
                self.lines.binary_search(&line).iter().for_each(|k| scores[HEAD + k] += 1.0);
                let density = -low.abs() - 2.0 * (-low.abs()).exp().ln_1p();
                (density + log_precision + scale.rise(line).ln(), [1.0 - 2.0 * logistic(low), 0.0])
            }
            _ => {
                let gap = 1.0 / (high - low).exp_m1();
                (
                    -softplus(low) - softplus(-high) - gap.ln_1p(),
                    [-logistic(low) - gap, logistic(-high) + gap],
                )
            }
        };
        for (place, error, slope) in [
            (seen.low, low, slopes[0]),
            (seen.high, high, slopes[1]),
            (seen.entry, entry, logistic(entry)),
        ] {
            let Place::On(own, fraction) = place else { continue };
            scores[0] += slope * precision;
            scores[1] += slope * error;
            for (k, &line) in self.lines.iter().enumerate().take_while(|(_, line)| **line <= own) {
                scores[HEAD + k] +=
                    slope * precision * scale.rise(line) * if line == own { fraction } else { 1.0 };
            }
        }
        log_likelihood + softplus(entry)
    }

    /// Calls `visit` on each term of the penalty: a combination of parameters, an offset, a precision, and
    /// whether the term turns linear far from 0.
    fn for_each_prior(
        &self,
        at: ArrayView1<f64>,
        mut visit: impl FnMut(&[(usize, f64)], f64, f64, bool),
    ) {
        let Problem { scale, precisions, smoothness, .. } = self.problem;
        // The rises and the precision share one unit between them, which this fixes.
        let rises: Vec<_> = (0..self.lines.len()).map(|k| (HEAD + k, 1.0)).collect();
        visit(if rises.is_empty() { &[(1, 1.0)] } else { &rises }, 0.0, 1e3, false);
        if at[1] > SHARPEST {
            visit(&[(1, 1.0)], -SHARPEST, self.problem.masses.sum(), false);
        }
        rises.iter().for_each(|rise| visit(&[*rise], 0.0, TETHER, false));
        let sloping = self.lines.iter().enumerate().filter(|(_, line)| scale.width(**line) > 0.0);
        let slopes: Vec<_> = sloping
            .map(|(k, &line)| (HEAD + k, scale.rise(line).ln() - scale.width(line).ln()))
            .collect();
        for pair in slopes.windows(2) {
            visit(&[(pair[1].0, 1.0), (pair[0].0, -1.0)], pair[1].1 - pair[0].1, *smoothness, true);
        }
        for (j, &precision) in precisions.iter().enumerate() {
            visit(&[(HEAD + rises.len() + j, 1.0)], 0.0, precision, false);
        }
    }
}

impl Penalised for Objective<'_, '_> {
    fn value_and_gradient(&self, parameters: ArrayView1<f64>) -> (f64, Array1<f64>) {
        let Problem { masses, location, spread, .. } = self.problem;
        let (log_likelihood, scores) = self.subjects(parameters);
        let scores = scores * masses.insert_axis(Axis(1));
        let parts = [
            -scores.sum_axis(Axis(0)),
            times_vector(location.t(), scores.column(0)),
            times_vector(spread.t(), scores.column(1)),
        ];
        let (mut value, mut gradient): (f64, Array1<f64>) =
            (-log_likelihood, parts.into_iter().flatten().collect());
        self.for_each_prior(parameters, |terms, offset, precision, is_robust| {
            let size = terms.iter().fold(offset, |sum, &(j, weight)| sum + weight * parameters[j]);
            let blunting = if is_robust { (2.0 * size).hypot(1.0) } else { 1.0 };
            value += precision * size * size / (1.0 + blunting);
            terms
                .iter()
                .for_each(|&(j, weight)| gradient[j] += precision * size * weight / blunting);
        });
        (value, gradient)
    }

    /// The outer product of the scores (Berndt, Hall, Hall and Hausman).
    fn information(&self, parameters: ArrayView1<f64>) -> Array2<f64> {
        let Problem { masses, location, spread, .. } = self.problem;
        let scores = self.subjects(parameters).1;
        let [own, others] = [(location, 0), (spread, 1)]
            .map(|(terms, k)| terms * &-&scores.slice(s![.., k..k + 1]));
        let all = ndarray::concatenate![Axis(1), scores, own, others];
        let mut information = gram((&all.t() * &masses.sqrt()).view());
        information.diag_mut().mapv_inplace(|entry| entry * (1.0 + 1e-10) + 1e-6);
        self.for_each_prior(parameters, |terms, _, precision, _| {
            for (a, b) in terms.iter().flat_map(|a| terms.iter().map(move |b| (a, b))) {
                information[[a.0, b.0]] += precision * a.1 * b.1;
            }
        });
        information
    }
}

/// The mean of a logistic error, given that it lies between `low` and `high`.
pub(super) fn mean_between(low: f64, high: f64) -> f64 {
    if low + high > 0.0 {
        return -mean_between(-high, -low);
    }
    // In the lower tail, where no digits cancel.
    let partial =
        |end: f64| if end.is_finite() { end * logistic(end) - softplus(end) } else { 0.0 };
    match logistic(high) - logistic(low) {
        mass if mass > 1e-12 => (partial(high) - partial(low)) / mass,
        _ => low.max(high - 1.0),
    }
}
