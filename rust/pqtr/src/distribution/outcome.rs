//! What was observed of each outcome, and the knots of a scale that suits them.

use super::scale::{Place, Scale, logit};
use crate::error::{Error, Result, invalid};
use crate::study::Data;

/// An outcome with up to this many values, each seen twice on average, is one of classes.
const MOST_CLASSES: usize = 12;
/// The scale has this many lines for each cube root of the events, within these limits.
const LINES_PER_ROOT: f64 = 1.5;
const LINES: [f64; 2] = [2.0, 16.0];

/// An outcome that lies above `low` and no higher than `high`, or exactly there if they are one place.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub low: Place,
    pub high: Place,
    /// What it had to exceed to be in the data.
    pub entry: Place,
}

impl Observation {
    pub(super) fn is_exact(&self) -> bool {
        self.low == self.high
    }
}

pub(super) struct Outcome {
    /// With heights that roughly give the outcomes a logistic distribution. Times are on a log scale.
    pub scale: Scale,
    pub observations: Vec<Observation>,
    pub classes: Vec<f64>,
    pub time_offset: Option<f64>,
    /// The end of the follow-up, if any time is censored.
    pub horizon: Option<f64>,
    /// The share of the subjects that are censored or have the commonest value.
    pub coarseness: f64,
}

/// A value that was observed exactly, with the mass at it and below it.
struct Step {
    value: f64,
    mass: f64,
    below: f64,
}

impl Outcome {
    pub(super) fn new(data: &Data, masses: &[f64]) -> Result<Self> {
        let present = || (0..masses.len()).filter(|&i| masses[i] > 0.0);
        let is_event = |i: usize| data.event.is_none_or(|event| event[i]);
        let time_offset = data.event.map(|_| time_offset(data));
        let values: Vec<f64> = data.y.iter().map(|&y| knot_value(y, time_offset)).collect();
        let steps =
            steps(present().filter(|&i| is_event(i)).map(|i| (values[i], masses[i])).collect());
        let last_censored = present().filter(|&i| !is_event(i)).map(|i| values[i]).reduce(f64::max);
        match (steps.len(), data.event) {
            (0, _) => return Err(invalid("y", "at least one event", "only censored times")),
            (1, None) => {
                return Err(invalid(
                    "y",
                    "at least two classes or values",
                    format!("only {}", steps[0].value),
                ));
            }
            (1, Some(_)) => {
                return Err(invalid(
                    "y",
                    "events at two or more times",
                    "one time, so fit a 0/1 outcome",
                ));
            }
            _ => {}
        }
        let total: f64 = present().map(|i| masses[i]).sum();
        let has_classes = data.event.is_none()
            && steps.len() <= MOST_CLASSES
            && total >= 2.0 * steps.len() as f64;
        let scale = knots(&steps, total, has_classes, last_censored);
        if !scale.is_valid() || !(scale.values[scale.lines()] - scale.values[0]).is_finite() {
            return Err(Error::OutOfRange { argument: "y" });
        }
        let (events, commonest) = steps
            .iter()
            .fold((0.0, 0.0_f64), |(all, most), step| (all + step.mass, most.max(step.mass)));
        let observation = |i: usize| {
            let [low, high] = scale.places(values[i]);
            let entered = data.entry.map(|entry| entry[i]).filter(|&entry| entry > 0.0);
            let entry = entered
                .map_or(Place::Bottom, |entry| scale.places(knot_value(entry, time_offset))[1]);
            if is_event(i) {
                Observation { low, high, entry }
            } else {
                Observation { low: high, high: Place::Top, entry }
            }
        };
        Ok(Self {
            observations: (0..masses.len()).map(observation).collect(),
            classes: steps.iter().filter(|_| has_classes).map(|step| step.value).collect(),
            horizon: last_censored.and_then(|_| present().map(|i| data.y[i]).reduce(f64::max)),
            coarseness: 1.0 - (events - commonest) / total,
            time_offset,
            scale,
        })
    }
}

/// An outcome in the terms of the scale's knots: for a time, the logarithm of it plus an offset.
pub(super) fn knot_value(outcome: f64, time_offset: Option<f64>) -> f64 {
    time_offset.map_or(outcome, |offset| (outcome + offset).max(0.0).ln())
}

/// 0, or if one of the times is 0 the shortest other.
fn time_offset(data: &Data) -> f64 {
    let shortest =
        data.y.iter().filter(|&&time| time > 0.0).fold(f64::MAX, |least, time| least.min(*time));
    if data.y.iter().any(|&time| time == 0.0) { shortest } else { 0.0 }
}

fn steps(mut events: Vec<(f64, f64)>) -> Vec<Step> {
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut below = 0.0;
    let step = |tied: &[(f64, f64)]| {
        let mass: f64 = tied.iter().map(|event| event.1).sum();
        below += mass;
        Step { value: tied[0].0, mass, below: below - mass }
    };
    events.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}

/// Knots at quantiles of the events that crowd towards the tails, and a jump at each class or common value.
/// Between two jumps with nothing between, the scale is flat.
fn knots(steps: &[Step], total: f64, has_classes: bool, last_censored: Option<f64>) -> Scale {
    let last = &steps[steps.len() - 1];
    let events = last.below + last.mass;
    let lines = (LINES_PER_ROOT * events.cbrt()).clamp(LINES[0], LINES[1]).round();
    let jumps = |step: &Step| has_classes || step.mass >= (0.5 * events / lines).max(3.0);
    // The line that this much of the mass lies on: the inverse of a smooth step.
    let line = |mass: f64| {
        (lines * (0.5 - ((1.0 - 2.0 * mass / events).clamp(-1.0, 1.0).asin() / 3.0).sin()) + 1e-9)
            .floor()
    };
    let height = |mass: f64| logit((mass + 0.01) / (total + 0.02));

    // A gap wider than the bulk gets a line of its own, so that a wild outcome stretches no other.
    let decile =
        |share: f64| steps[steps.partition_point(|step| step.below <= share * events) - 1].value;
    let bulk = decile(0.9) - decile(0.1);
    let is_apart = |k: usize| bulk > 0.0 && steps[k].value - steps[k - 1].value > bulk;

    let outlived = last_censored.filter(|&censored| censored >= last.value);
    let closed = [jumps(&steps[0]), jumps(last) && outlived.is_none()];
    let mut knots: Vec<(f64, f64)> = Vec::new();
    for (k, step) in steps.iter().enumerate() {
        let (is_first, is_last, above) = (k == 0, k + 1 == steps.len(), step.below + step.mass);
        if jumps(step) {
            let edges = [(step.below, !is_first), (above, !(is_last && closed[1]))];
            knots.extend(
                edges.iter().filter(|edge| edge.1).map(|edge| (step.value, height(edge.0))),
            );
        } else if is_first
            || is_last
            || is_apart(k)
            || is_apart(k + 1)
            || line(above) > line(step.below)
        {
            knots.push((step.value, height(step.below + 0.5 * step.mass)));
        }
    }
    if let Some(censored) = outlived.filter(|&censored| censored > last.value || jumps(last)) {
        // The scale must end in a line, however short the follow-up after the last event.
        let (end, reach) = (knots[knots.len() - 1], 1e-3 * (last.value - steps[0].value));
        knots.push((censored.max(end.0 + reach), end.1 + 0.05));
    }
    let (values, heights) = knots.into_iter().unzip();
    Scale { values, heights, closed }
}
