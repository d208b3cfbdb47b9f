//! The balanced weighting: the likelihood's score, tapered to zero in both tails.
//!
//! A row's equations are `∫ ψ dM`, for its counting process less its hazard. The published `ψ` grows
//! with the row's time scale, and draws on levels that follow-up never reaches. Here
//! `ψ = d(ω L) / dΛ`, with `L` the gradient of the cumulative hazard `Λ` and `ω(Λ)` a taper. So the
//! equations are unbiased, need the model only at the row's ends, and ignore a wild response.

use std::array::from_fn;

use super::assembly::RowTerms;
use crate::quantile::order_statistic;

/// The upper taper is a half at this cumulative hazard, or the level 0.999. A steeper one would let
/// the shape of a small sample run off by disowning its longest times.
const HIGH: f64 = 7.0;
/// A wild response was not really at risk for more hazard than this.
const MOST_MET: f64 = 5.0;
/// The lower taper is a half at this fraction of the events' median cumulative hazard.
const LOW: f64 = 0.005;

/// `ω(Λ) = Λ / (Λ + low) / (1 + (Λ / high)²)`.
#[derive(Clone, Copy)]
pub(crate) struct Taper {
    pub low: f64,
    pub high: f64,
}

impl Taper {
    /// It gives the likelihood.
    pub(crate) const NONE: Self = Self { low: 0.0, high: f64::INFINITY };

    /// For events at these cumulative hazards, which censoring lowers and late entry raises.
    pub(crate) fn around(mut hazards: Vec<f64>) -> Self {
        let count = hazards.len();
        let [median, upper] =
            [count / 2, 3 * count / 4].map(|rank| order_statistic(&mut hazards, rank));
        Self { low: LOW * median.min(1.0), high: HIGH * (upper / 4.0_f64.ln()).max(1.0) }
    }

    /// Nearer the likelihood by this factor.
    pub(crate) fn widened(self, factor: f64) -> Self {
        Self { low: self.low / factor, high: self.high * factor }
    }

    /// `ω` and its first two derivatives.
    #[inline]
    pub(crate) fn at(self, hazard: f64) -> [f64; 3] {
        if self.high == f64::INFINITY {
            return [1.0, 0.0, 0.0];
        }
        let (ratio, pace) = (hazard / self.high, 1.0 / (hazard + self.low).max(f64::MIN_POSITIVE));
        if ratio > 1e12 {
            return [0.0; 3];
        }
        let upper = 1.0 / (1.0 + ratio * ratio);
        // Both derivatives are relative to the taper.
        let upper_slope = -2.0 * ratio * upper / self.high;
        let upper_bend = 2.0 * (upper_slope * upper_slope - upper / (self.high * self.high));
        let (lower, slope) = (1.0 - self.low * pace, self.low * pace * pace);
        let bend = -2.0 * slope * pace + 2.0 * slope * upper_slope + lower * upper_bend;
        [lower * upper, (slope + lower * upper_slope) * upper, bend * upper]
    }

    /// What an event adds to the equations, given the cumulative hazard and the gradients of it and
    /// of the log hazard.
    #[inline]
    pub(crate) fn jump<const N: usize>(
        self,
        hazard: f64,
        gradient: &[f64; N],
        log_rate: &[f64; N],
    ) -> [f64; N] {
        let [taper, slope, _] = self.at(hazard);
        from_fn(|j| -taper * log_rate[j] - slope * gradient[j])
    }

    /// Fills in a row's terms for the last of its predictors, and gives minus its log-likelihood.
    #[inline]
    pub(crate) fn row<const N: usize>(
        self,
        entry: Option<&Jet<N>>,
        end: &End<N>,
        out: &mut RowTerms,
        size: usize,
    ) -> f64 {
        let mut sums = Jet::ZERO;
        entry.inspect(|entry| self.add_exposure(&mut sums, -1.0, entry));
        match end {
            End::Censored(hazard) => self.add_exposure(&mut sums, 1.0, hazard),
            End::Event { hazard, log_rate } => {
                self.add_exposure(&mut sums, 1.0, hazard);
                self.add_event(&mut sums, hazard, log_rate);
            }
            End::Between(from, to) => {
                self.add_exposure(&mut sums, 1.0, from);
                self.add_event_between(&mut sums, from, to);
            }
        }
        let (all, first) = (out.score.len(), out.score.len() - size);
        out.score[first..].copy_from_slice(&sums.gradient[..size]);
        for (row, own) in out.jacobian.chunks_exact_mut(all).skip(first).zip(&sums.hessian) {
            row[first..].copy_from_slice(&own[..size]);
        }
        sums.value
    }

    #[inline]
    fn add_exposure<const N: usize>(self, sums: &mut Jet<N>, sign: f64, hazard: &Jet<N>) {
        let ([taper, slope, _], own) = (self.at(hazard.value), &hazard.gradient);
        if taper > 0.0 {
            sums.value += sign * hazard.value;
            sums.add(
                |j| sign * taper * own[j],
                |j, k| sign * (slope * own[j] * own[k] + taper * hazard.hessian[j][k]),
            );
        }
    }

    #[inline]
    fn add_event<const N: usize>(self, sums: &mut Jet<N>, hazard: &Jet<N>, log_rate: &Jet<N>) {
        let ([taper, slope, bend], own) = (self.at(hazard.value), &hazard.gradient);
        if taper > 0.0 {
            sums.value -= log_rate.value;
            sums.add(
                |j| -taper * log_rate.gradient[j] - slope * own[j],
                |j, k| {
                    -(slope * log_rate.gradient[j] + bend * own[j]) * own[k]
                        - taper * log_rate.hessian[j][k]
                        - slope * hazard.hessian[j][k]
                },
            );
        }
    }

    /// The equations have mean zero over the interval, so their mean given an event in it follows
    /// from their value given none.
    #[inline]
    fn add_event_between<const N: usize>(self, sums: &mut Jet<N>, from: &Jet<N>, to: &Jet<N>) {
        let mut survived = Jet::ZERO;
        self.add_exposure(&mut survived, 1.0, to);
        self.add_exposure(&mut survived, -1.0, from);
        let odds = survival_odds(from.value, to.value);
        if odds > 0.0 {
            sums.value += odds.ln_1p();
            let rise = |k: usize| (1.0 + odds) * (to.gradient[k] - from.gradient[k]);
            sums.add(
                |j| -odds * survived.gradient[j],
                |j, k| odds * (survived.gradient[j] * rise(k) - survived.hessian[j][k]),
            );
        }
    }
}

/// A cumulative hazard between two, at which row `index` stands for a level that is uniform between
/// theirs. Multiples of the golden ratio fill a step evenly, and repeat no user's random numbers.
pub(crate) fn within_step([from, to]: [f64; 2], index: usize) -> f64 {
    from - (golden_fraction(index) * (from - to).exp_m1()).ln_1p()
}

pub(crate) fn golden_fraction(index: usize) -> f64 {
    ((index + 1) as f64 * 0.6180339887498949).fract()
}

/// The odds of surviving from one cumulative hazard to another.
pub(crate) fn survival_odds(from: f64, to: f64) -> f64 {
    1.0 / (to - from).max(1e-150).exp_m1()
}

/// A quantity with its derivatives in a row's predictors.
#[derive(Clone, Copy)]
pub(crate) struct Jet<const N: usize> {
    pub value: f64,
    pub gradient: [f64; N],
    pub hessian: [[f64; N]; N],
}

impl<const N: usize> Jet<N> {
    pub(crate) const ZERO: Self = Self { value: 0.0, gradient: [0.0; N], hessian: [[0.0; N]; N] };

    #[inline(always)]
    fn add(&mut self, gradient: impl Fn(usize) -> f64, hessian: impl Fn(usize, usize) -> f64) {
        for j in 0..N {
            self.gradient[j] += gradient(j);
            (0..N).for_each(|k| self.hessian[j][k] += hessian(j, k));
        }
    }
}

/// How a row ends, with its cumulative hazard there.
pub(crate) enum End<const N: usize> {
    Censored(Jet<N>),
    Event {
        hazard: Jet<N>,
        log_rate: Jet<N>,
    },
    /// An event at a time that was rounded up.
    Between(Jet<N>, Jet<N>),
}

/// Gauss–Laguerre nodes over the hazard that a row meets, which are exact for the powers of its
/// logarithm that a shape brings. Each is a cumulative hazard, and the events that it stands for.
pub(crate) fn nodes([entry, exit]: [f64; 2]) -> [[f64; 2]; 3] {
    const NODES: [[f64; 2]; 3] = [[0.6598, 0.7111], [0.1008, 0.2785], [0.001855, 0.0104]];
    // A wild response was not really at risk for so long.
    let met = (exit - entry).clamp(0.0, MOST_MET);
    NODES.map(|[place, weight]| [entry + place * met, weight * met])
}
