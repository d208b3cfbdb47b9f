//! Rows for a pilot fit by likelihood, which a wild response would carry off.

use super::response::Rows;
use crate::quantile::{rough_quantile, typical_size};

/// A response is taken as no further beyond the events' deciles than this many times their
/// distance. That is 6 standard deviations from the mean of normal responses.
const WILD: f64 = 2.0;

/// The rows with wild responses drawn in to a limit, and about the distance between their 30% and
/// 70% quantiles.
pub(super) fn tamed(rows: &Rows) -> (Rows, f64) {
    let events = rows.event_values();
    let [low, high] =
        [0.1, 0.9].map(|p| rough_quantile(events.len(), p, |i| events[i]).unwrap_or(0.0));
    let in_use = |i: usize| if rows.weights[i] > 0.0 { rows.y[i] } else { f64::NAN };
    let top = rough_quantile(rows.len(), 0.9, in_use).unwrap_or(high).max(high);
    let spread = if top > low { top - low } else { typical_size(rows.len(), |i| in_use(i) - low) };
    let (floor, ceiling) = (low - WILD * spread, top + WILD * spread);
    let mut tamed =
        rows.transformed(|time| if time.is_finite() { time.clamp(floor, ceiling) } else { time });
    for i in 0..rows.len() {
        tamed.event[i] &= rows.y[i] <= ceiling;
    }
    (tamed, 0.4 * spread)
}
