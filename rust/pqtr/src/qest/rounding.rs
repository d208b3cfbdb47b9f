//! Times that were rounded up, such as whole years.

use super::response::Rows;
use crate::quantile::order_statistic;

/// Times count as exact while two events tie with less than the first probability, and as wholly
/// rounded from the second. Taking them as exact moves a survival curve by about half of it.
const TIES: [f64; 2] = [0.02, 0.03];

/// 0 up to `from`, 1 from `to`, and linear between, so that no result jumps.
pub(super) fn ramp(value: f64, [from, to]: [f64; 2]) -> f64 {
    if value.is_nan() { 1.0 } else { ((value - from) / (to - from)).clamp(0.0, 1.0) }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Rounding {
    /// An event fell at most this long before its time.
    pub step: f64,
    /// From 0 to 1: how much that matters.
    pub coarseness: f64,
}

impl Rounding {
    pub(super) fn given(step: f64) -> Self {
        Self { step, coarseness: f64::from(step > 0.0) }
    }

    /// The step is the lower quartile of the events' gaps to the time before, which a few odd times
    /// do not move.
    pub(super) fn of(rows: &Rows) -> Self {
        let mut times = rows.event_values();
        times.sort_unstable_by(f64::total_cmp);
        let ties: Vec<&[f64]> = times.chunk_by(|a, b| a == b).collect();
        let pairs = |count: usize| (count * count.saturating_sub(1)) as f64;
        let tied = ties.iter().map(|tie| pairs(tie.len())).sum::<f64>();
        let coarseness = ramp(tied / pairs(times.len()).max(1.0), TIES);
        if coarseness == 0.0 || ties.len() < 2 {
            return Self::default();
        }
        let gaps = ties.windows(2).flat_map(|two| vec![two[1][0] - two[0][0]; two[1].len()]);
        let mut gaps: Vec<f64> = gaps.collect();
        let rank = gaps.len() / 4;
        Self { step: coarseness * order_statistic(&mut gaps, rank), coarseness }
    }

    /// Puts each event in its interval, which starts no earlier than its row's entry or `floor`.
    pub(super) fn apply(self, rows: &mut Rows, floor: f64) {
        if self.step > 0.0 {
            let interval = |i: usize| {
                let earliest = (rows.y[i] - self.step).max(rows.entry[i]).max(floor);
                [if rows.event[i] { earliest } else { rows.y[i] }, rows.y[i]]
            };
            let intervals: Vec<_> = (0..rows.len()).map(interval).collect();
            rows.y = intervals.iter().map(|[from, to]| 0.5 * (from + to)).collect();
            rows.intervals = Some(intervals);
        }
    }
}
