//! Counts at risk, and the Kaplan–Meier check of a fitted model.

use ndarray::{Array1, ArrayView1};

use crate::checks::{check_count, check_vector};
use crate::error::Result;
use crate::qest::response::{Response, Rows};

/// Weights that can be summed up to any time.
struct Timeline {
    times: Vec<f64>,
    /// The total before each time, and then of all.
    totals: Vec<f64>,
}

impl Timeline {
    fn new(times: &[f64], weight: impl Fn(usize) -> f64) -> Self {
        let mut pairs: Vec<(f64, f64)> =
            (0..times.len()).map(|i| (times[i], weight(i))).filter(|p| p.1 > 0.0).collect();
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut totals = vec![0.0];
        pairs.iter().for_each(|(_, weight)| totals.push(totals[totals.len() - 1] + weight));
        Self { times: pairs.into_iter().map(|(time, _)| time).collect(), totals }
    }

    fn before(&self, time: f64) -> f64 {
        self.totals[self.times.partition_point(|&other| other < time)]
    }
}

/// Weighted counts at each of some increasing times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RiskTable {
    /// The rows that have entered before the time, and not left before it.
    pub at_risk: Array1<f64>,
    /// The events since the time before, up to and at this one.
    pub events: Array1<f64>,
    /// The same, for censored rows.
    pub censored: Array1<f64>,
}

fn count(rows: &Rows, weights: &[f64], times: &[f64]) -> RiskTable {
    let entries = Timeline::new(&rows.entry, |i| weights[i]);
    let [events, censored] = [true, false]
        .map(|event| Timeline::new(&rows.y, |i| weights[i] * f64::from(rows.event[i] == event)));
    let since = |line: &Timeline| {
        let through = |j: Option<usize>| j.map_or(0.0, |j| line.before(times[j].next_up()));
        Array1::from_shape_fn(times.len(), |j| through(Some(j)) - through(j.checked_sub(1)))
    };
    let at_risk = times
        .iter()
        .map(|&time| (entries.before(time) - events.before(time) - censored.before(time)).max(0.0));
    RiskTable { at_risk: at_risk.collect(), events: since(&events), censored: since(&censored) }
}

/// The counts at `times`, which must increase, with the weights as they are given.
pub fn risk_table(response: &Response, times: ArrayView1<f64>) -> Result<RiskTable> {
    check_vector("times", times, times.len())?;
    let (rows, times) = (Rows::new(response)?, times.to_vec());
    if !times.is_sorted() {
        return Err(crate::error::invalid("times", "increasing values", "another order"));
    }
    Ok(count(
        &rows,
        &response.weights.map_or(rows.weights.clone(), |weights| weights.to_vec()),
        &times,
    ))
}

/// The Kaplan–Meier distribution of the fitted levels, which is uniform under a correct model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uniformity {
    /// The distinct levels of the events.
    pub level: Array1<f64>,
    /// The estimated distribution function there.
    pub observed: Array1<f64>,
    /// Greenwood's standard error, which ignores that the model was estimated.
    pub standard_error: Array1<f64>,
    /// What a correct model gives: the level, rescaled to start at the lowest level of entry.
    pub expected: Array1<f64>,
}

/// Checks a fit, given its distribution function at each response and at each entry time.
pub fn uniformity(
    response: &Response,
    cdf: ArrayView1<f64>,
    entry_cdf: ArrayView1<f64>,
) -> Result<Uniformity> {
    let mut rows = Rows::new(response)?;
    check_vector("cdf", cdf, rows.len())?;
    check_count("entry_cdf", entry_cdf.len(), rows.len())?;
    // A row is at risk at its own level, even where the fit gives both its times the same one.
    (rows.y, rows.entry) =
        (cdf.to_vec(), entry_cdf.iter().zip(cdf).map(|(s, u)| s.min(u.next_down())).collect());
    let mut levels = rows.event_values();
    levels.sort_unstable_by(f64::total_cmp);
    levels.dedup();
    let table = count(&rows, &rows.weights, &levels);

    let (mut survival, mut variance) = (1.0, 0.0);
    let steps = table.at_risk.iter().zip(&table.events).map(|(at_risk, events)| {
        let left = at_risk - events;
        if left > 1e-9 * at_risk {
            (survival, variance) =
                (survival * left / at_risk, variance + events / (at_risk * left));
        } else {
            survival = 0.0;
        }
        (1.0 - survival, survival * f64::sqrt(variance))
    });
    let (observed, standard_error): (Vec<f64>, Vec<f64>) = steps.unzip();
    let origin = rows.entry.iter().fold(1.0_f64, |least, &entry| least.min(entry)).max(0.0);
    let level = Array1::from(levels);
    Ok(Uniformity {
        expected: (&level - origin) / (1.0 - origin),
        level,
        observed: observed.into(),
        standard_error: standard_error.into(),
    })
}
