//! One number for how far a fit's levels are from uniform.

/// Levels are counted in this many bins, which spares a sort.
const BINS: usize = 512;
/// A level counts if it is as well observed as in a complete sample of this fraction of the events.
const OBSERVED: f64 = 0.75;
/// A gap is gross above this. A tenth of wild responses give about half as much.
const GROSS: f64 = 0.2;
/// And above this over the root of the events, which a correct model passes in under 1 of 200 samples.
const CHANCE: f64 = 2.0;

/// The fit's Kaplan–Meier check in one number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Misfit {
    /// Kuiper's distance: the largest gaps above and below the uniform distribution, added up.
    pub gap: f64,
    /// The number of events.
    pub events: usize,
}

/// A row's cumulative hazards where it enters and ends, whether that is an event, and its weight.
pub(crate) type Followed = ([f64; 2], bool, f64);

impl Misfit {
    /// Whether the gap is both large and beyond chance.
    pub fn is_gross(&self) -> bool {
        self.exceeds(GROSS)
    }

    pub(crate) fn exceeds(&self, gap: f64) -> bool {
        self.gap > gap.max(CHANCE / (self.events as f64).sqrt())
    }

    pub(crate) fn new(rows: impl Iterator<Item = Followed>) -> Self {
        let bin = |hazard: f64| ((-(-hazard).exp_m1() * BINS as f64) as usize).min(BINS - 1);
        let ([mut entries, mut exits, mut failures], mut events) = ([[0.0; BINS]; 3], 0);
        for ([entry, exit], event, weight) in rows.filter(|row| row.2 > 0.0) {
            let last = bin(exit);
            entries[if entry > 0.0 { bin(entry) } else { 0 }] += weight;
            exits[last] += weight;
            failures[last] += weight * f64::from(event);
            events += usize::from(event);
        }
        let (mut at_risk, mut observed, mut expected, mut gaps) = (0.0, 1.0_f64, 1.0, [0.0_f64; 2]);
        for index in 0..BINS {
            at_risk += entries[index];
            if at_risk > 1e-9 && at_risk >= OBSERVED * events as f64 * observed.max(expected) {
                observed *= 1.0 - failures[index] / at_risk;
                expected *= 1.0 - 1.0 / (BINS - index) as f64;
                gaps = [gaps[0].max(observed - expected), gaps[1].max(expected - observed)];
            }
            at_risk -= exits[index];
        }
        Self { gap: gaps[0] + gaps[1], events }
    }
}
