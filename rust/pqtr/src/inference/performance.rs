//! Figures for how well held-out predictions did.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::hazards::uncensoring_weights;
use crate::error::Result;
use crate::linalg::norm;
use crate::qest::{Response, concordance};
use crate::quantile::{check_loss, order_statistic};
use crate::study::Data;
use crate::wald::Wald;

/// Folds share their training subjects, so their losses covary. Where the arrays are idle, that doubles the
/// variance that independent subjects would give (Bengio and Grandvalet).
const OVERLAP: f64 = std::f64::consts::SQRT_2;

/// How some held-out subjects fared at one level.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Performance {
    /// How many there are.
    pub subjects: usize,
    /// Their mean check loss.
    pub loss: f64,
    /// The same under the covariate-only model.
    pub baseline_loss: f64,
    /// `1 − loss / baseline_loss`: 0 if the arrays do not help, and 1 if they predict exactly.
    pub gain: f64,
    /// The fraction of outcomes below the prediction, with those on it counted as half. For censored times it
    /// leaves out predictions beyond the horizon, and is NaN if that is all of them.
    pub below: f64,
    /// The mean distance from the prediction to the outcome.
    pub absolute_error: f64,
    /// Pearson's, of the two; 0 if either is constant.
    pub correlation: f64,
    /// The share of pairs that are put in the right order (Harrell). For two classes it is the AUC.
    pub concordance: f64,
}

impl Performance {
    /// Over several repeats on the same subjects.
    pub(super) fn mean(all: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
        let (loss, baseline_loss) = (mean(|own| own.loss), mean(|own| own.baseline_loss));
        Self {
            subjects: all[0].subjects,
            loss,
            baseline_loss,
            gain: gain(loss, baseline_loss),
            below: mean(|own| own.below),
            absolute_error: mean(|own| own.absolute_error),
            correlation: mean(|own| own.correlation),
            concordance: mean(|own| own.concordance),
        }
    }
}

fn gain(loss: f64, baseline_loss: f64) -> f64 {
    if loss == baseline_loss { 0.0 } else { 1.0 - loss / baseline_loss }
}

/// A gain, or a difference of two, with its standard error from each independent group's part in it.
pub fn gain_from_influence(estimate: f64, influence: ArrayView1<f64>) -> Wald {
    let degrees_of_freedom = influence.len() as f64 - 1.0;
    let std_error = OVERLAP * norm(&influence.to_vec()) * (1.0 + 1.0 / degrees_of_freedom).sqrt();
    Wald { estimate, std_error, degrees_of_freedom }
}

/// Held-out values, with a row for each subject and a column for each level.
pub(super) struct Predictions {
    pub own: Array2<f64>,
    pub baseline: Array2<f64>,
    /// What puts the subjects in order: the quantiles, unless the method has something finer.
    pub rankings: Array2<f64>,
}

pub(super) struct Judge<'a> {
    data: &'a Data<'a>,
    taus: &'a [f64],
    weights: Array1<f64>,
    /// Censored times and their predictions are cut off here.
    horizon: f64,
}

impl<'a> Judge<'a> {
    pub(super) fn new(data: &'a Data, taus: &'a [f64]) -> Result<Self> {
        let (weights, horizon) = match data.event {
            Some(_) => uncensoring_weights(data)?,
            None => (data.sampling_weights(), f64::INFINITY),
        };
        Ok(Self { data, taus, weights, horizon })
    }

    /// A middling outcome that some exceed.
    pub(super) fn middle(&self) -> f64 {
        let is_seen = |&i: &usize| self.data.event.is_none_or(|event| event[i]);
        let top = self.data.y.fold(f64::MIN, |top, y| top.max(*y));
        let seen = (0..self.weights.len()).filter(is_seen).map(|i| self.data.y[i]);
        let mut lower: Vec<f64> = seen.filter(|&y| y < top).collect();
        let rank = lower.len() / 2;
        if lower.is_empty() { top } else { order_statistic(&mut lower, rank) }
    }

    /// Each subject's weighted check loss at each level.
    pub(super) fn losses(&self, predictions: ArrayView2<f64>) -> Array2<f64> {
        Array2::from_shape_fn(predictions.dim(), |(i, k)| self.loss(i, predictions[[i, k]], k))
    }

    fn loss(&self, subject: usize, prediction: f64, level: usize) -> f64 {
        let miss = self.data.y[subject].min(self.horizon) - prediction.min(self.horizon);
        self.weights[subject] * check_loss([miss], self.taus[level])
    }

    /// At each level.
    pub(super) fn performance(&self, subjects: &[usize], found: &Predictions) -> Vec<Performance> {
        let pick = |values: ArrayView1<f64>| {
            values.select(Axis(0), subjects).mapv(|v| v.min(self.horizon))
        };
        let (y, weights) = (pick(self.data.y), self.weights.select(Axis(0), subjects));
        let total = weights.sum().max(f64::MIN_POSITIVE);
        let shares = weights / total;
        let at = |level: usize| {
            let [loss, baseline_loss] = [&found.own, &found.baseline].map(|all| {
                subjects.iter().map(|&i| self.loss(i, all[[i, level]], level)).sum::<f64>() / total
            });
            let own = pick(found.own.column(level));
            let side = |(y, own): (&f64, &f64)| 0.5 * (f64::from(y < own) + f64::from(y <= own));
            let judged = own.mapv(|own| f64::from(own < self.horizon)) * &shares;
            Performance {
                subjects: subjects.len(),
                loss,
                baseline_loss,
                gain: gain(loss, baseline_loss),
                below: judged.dot(&y.iter().zip(&own).map(side).collect::<Array1<f64>>())
                    / judged.sum(),
                absolute_error: shares.dot(&(&y - &own).abs()),
                correlation: correlation([&y, &own], &shares),
                concordance: self.concordance(subjects, found.rankings.column(level)),
            }
        };
        (0..self.taus.len()).map(at).collect()
    }

    /// It is a half where no pair can be ordered.
    fn concordance(&self, subjects: &[usize], rankings: ArrayView1<f64>) -> f64 {
        let risk = -rankings.select(Axis(0), subjects);
        let found =
            self.data.with_subset(subjects, |&Data { y, event, entry, weights, .. }| {
                concordance(&Response { event, entry, weights, ..Response::new(y) }, risk.view())
            });
        found.map_or(0.5, |found| found.estimate)
    }
}

fn correlation(series: [&Array1<f64>; 2], shares: &Array1<f64>) -> f64 {
    let [a, b] = series.map(|values| {
        let shifted = values - values[0];
        let deviations = (&shifted - shares.dot(&shifted)) * shares.sqrt();
        &deviations / norm(&deviations.to_vec()).max(f64::MIN_POSITIVE)
    });
    a.dot(&b).clamp(-1.0, 1.0)
}
