//! The covariate-only model of censored times: Cox's, with a product-limit baseline.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{product, times_vector};
use crate::optimise::{Evaluation, maximise_likelihood};
use crate::quantile::order_statistic;
use crate::study::{Data, Sample};

/// Predictions are judged up to the time by which this share of the events have happened. Later, few
/// subjects would stand for many.
const JUDGED_EVENTS: f64 = 0.9;
/// No step of the hazard takes a larger share of the survivors, so that later entrants still count.
const LARGEST_STEP: f64 = 1.0 - 1e-6;

/// Who is at risk at each time of an event.
struct RiskSets {
    times: Vec<f64>,
    /// For each subject, the range of `times` at which it is at risk. Any event is at the last.
    spans: Vec<[usize; 2]>,
    weights: Array1<f64>,
    /// The weights of those with an event, and else 0.
    events: Array1<f64>,
}

impl RiskSets {
    fn new(data: &Data, weights: Array1<f64>) -> Result<Self> {
        let entry = |i: usize| data.entry.map_or(f64::NEG_INFINITY, |entry| entry[i]);
        // Those who enter at 0 were there from the start, even if that is their time.
        let entry = |i: usize| if entry(i) == 0.0 { f64::NEG_INFINITY } else { entry(i) };
        let counts = |i: usize| data.event.is_none_or(|event| event[i]);
        let events = Array1::from_shape_fn(weights.len(), |i| weights[i] * f64::from(counts(i)));
        let mut times: Vec<f64> =
            (0..events.len()).filter(|&i| events[i] > 0.0).map(|i| data.y[i]).collect();
        times.sort_unstable_by(f64::total_cmp);
        times.dedup();
        if times.is_empty() {
            return Err(Error::NoSignal("every time is censored"));
        }
        let through = |time: f64| times.partition_point(|&other| other <= time);
        let spans = (0..events.len()).map(|i| [entry(i), data.y[i]].map(through)).collect();
        Ok(Self { times, spans, weights, events })
    }

    /// For each time, the sum of the `rows` of those at risk.
    fn at_risk(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        let mut sums = Array2::zeros((self.times.len() + 1, rows.ncols()));
        for (&[first, end], row) in self.spans.iter().zip(rows.outer_iter()) {
            sums.row_mut(end).scaled_add(1.0, &row);
            sums.row_mut(first).scaled_add(-1.0, &row);
        }
        // From the last time back, so that the small late sums keep their digits.
        let mut backwards = sums.slice_mut(s![1..;-1, ..]);
        backwards.accumulate_axis_inplace(Axis(0), |&later, sum| *sum += later);
        sums.slice_move(s![1.., ..])
    }

    /// For each time, the total of `values` among those at risk.
    fn total_at_risk(&self, values: &Array1<f64>) -> Array1<f64> {
        self.at_risk(values.view().insert_axis(Axis(1))).remove_axis(Axis(1))
    }

    /// For each time, the weighted total of `value` among those whose event it is.
    fn failing(&self, value: impl Fn(usize) -> f64) -> Array1<f64> {
        let mut sums = Array1::zeros(self.times.len());
        for i in (0..self.spans.len()).filter(|&i| self.events[i] > 0.0) {
            sums[self.spans[i][1] - 1] += self.events[i] * value(i);
        }
        sums
    }

    /// Minus the log of the partial likelihood, with Breslow's rule for ties.
    fn evaluate(&self, z: &Array2<f64>, coefficients: &[f64]) -> Evaluation {
        let predictors = times_vector(z.view(), aview1(coefficients));
        let risks = predictors.exp() * &self.weights;
        let (totals, deaths) = (self.total_at_risk(&risks), self.failing(|_| 1.0));
        let hazards = cumulative(&deaths / &totals);
        let exposure = |&[first, end]: &[usize; 2]| hazards[end] - hazards[first];
        let expected = self.spans.iter().map(exposure).collect::<Array1<f64>>() * &risks;
        let by_row = |factors: &Array1<f64>| factors.clone().insert_axis(Axis(1));
        let means = self.at_risk((z * &by_row(&risks)).view()) * by_row(&(deaths.sqrt() / &totals));
        Evaluation {
            score: times_vector(z.t(), (&expected - &self.events).view()),
            jacobian: product(z.t(), (z * &by_row(&expected)).view())
                - product(means.t(), means.view()),
            loss: deaths.dot(&totals.ln()) - self.events.dot(&predictors),
            ..Evaluation::zeros(z.ncols())
        }
    }

    /// Minus the log of the baseline's survival: 0, and then after each time.
    fn baseline(&self, risks: &Array1<f64>) -> Vec<f64> {
        let (totals, failing) =
            (self.total_at_risk(&(risks * &self.weights)), self.failing(|i| risks[i]));
        let steps = (&failing / totals).mapv(|share| -(-share.min(LARGEST_STEP)).ln_1p());
        cumulative(steps * self.failing(|_| 1.0) / failing)
    }
}

fn cumulative(steps: Array1<f64>) -> Vec<f64> {
    let mut sums = vec![0.0];
    steps.iter().for_each(|step| sums.push(sums[sums.len() - 1] + step));
    sums
}

pub(super) struct Hazards {
    sets: RiskSets,
    /// Every subject's relative risk, in the sample or not.
    risks: Array1<f64>,
    baseline: Vec<f64>,
}

impl Hazards {
    pub(super) fn new(data: &Data, sample: &Sample, control: &Control) -> Result<Self> {
        let (count, unit) = (data.y.len(), sample.total() / sample.y.len() as f64);
        let sets = RiskSets::new(data, sample.masses_among(count) / unit)?;
        // Uncorrelated covariates of variance 1, without the intercept.
        let recipes = sample.basis.to_coefficients() * (unit * (sample.y.len() as f64).sqrt());
        let z = product((&data.z - &sample.z_mean).view(), recipes.slice(s![1.., 1..]));
        let evaluate =
            |coefficients: &[f64]| control.check().map(|()| sets.evaluate(&z, coefficients));
        let coefficients =
            maximise_likelihood(evaluate, &vec![1.0; z.ncols()], Array1::zeros(z.ncols()))?;
        let risks = times_vector(z.view(), coefficients.view()).exp();
        Ok(Self { baseline: sets.baseline(&risks), sets, risks })
    }

    /// The chance that each time lies above its quantile, given what was seen, less that chance at entry.
    /// Without censoring or ties, these are the rank scores.
    pub(super) fn scores(&self, tau: f64) -> Vec<f64> {
        let score = |i: usize| {
            let ([first, end], hazard) =
                (self.sets.spans[i], |at: usize| self.risks[i] * self.baseline[at]);
            let outlives = |at: usize| ((1.0 - tau) * hazard(at).exp()).min(1.0);
            let seen = match self.sets.events[i] > 0.0 {
                true => {
                    let left = (hazard(end - 1) - hazard(end)).exp();
                    (outlives(end - 1) - left).max(0.0) / (1.0 - left).max(f64::MIN_POSITIVE)
                }
                false => outlives(end),
            };
            seen - outlives(first)
        };
        (0..self.risks.len()).map(score).collect()
    }

    /// Each subject's quantile, which is infinite beyond the last event.
    pub(super) fn quantiles(&self, tau: f64) -> Array1<f64> {
        self.risks.mapv(|risk| {
            let at = self.baseline[1..].partition_point(|hazard| risk * hazard < -(-tau).ln_1p());
            self.sets.times.get(at).copied().unwrap_or(f64::INFINITY)
        })
    }
}

/// Kaplan–Meier weights (Stute), under which the times stand for uncensored ones up to a horizon; and that.
pub(super) fn uncensoring_weights(data: &Data) -> Result<(Array1<f64>, f64)> {
    let sets = RiskSets::new(data, data.sampling_weights())?;
    let mut ends: Vec<f64> =
        (0..data.y.len()).filter(|&i| sets.events[i] > 0.0).map(|i| data.y[i]).collect();
    let rank = (JUDGED_EVENTS * (ends.len() - 1) as f64) as usize;
    let horizon = order_statistic(&mut ends, rank);
    let last = sets.times.partition_point(|&time| time < horizon);
    let (hazards, at_risk) =
        (sets.baseline(&Array1::ones(data.y.len())), sets.total_at_risk(&sets.weights));
    let share = |at: usize| (-hazards[at]).exp() / at_risk[at] * sets.weights.sum();
    let weight = |i: usize| match sets.spans[i] {
        [first, end] if (first..end).contains(&last) => sets.weights[i] * share(last),
        [_, end] if end <= last && sets.events[i] > 0.0 => sets.events[i] * share(end - 1),
        _ => 0.0,
    };
    Ok((Array1::from_shape_fn(data.y.len(), weight), horizon))
}
