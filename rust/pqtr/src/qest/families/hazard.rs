//! The hazard of a location family with one shape, and its derivatives in the two.

use super::scale::{Kind, Standard};
use crate::qest::equations::balanced::Jet;
use crate::special::{gamma_tails, normal_density, normal_tails};

/// The step in the log shape over which the gamma hazard is differenced, at a shape of 1.
const SHAPE_STEP: f64 = 5e-4;
/// Below this probability of survival, the hazard is taken from its asymptote.
const VANISHING: f64 = 1e-200;

/// At one value of the variable.
#[derive(Clone, Copy)]
pub(super) struct Local {
    pub cumulative: f64,
    pub rate: f64,
    log_rate: f64,
    /// The first two derivatives of the log rate in the variable.
    slope: f64,
    bend: f64,
}

/// A standard distribution, with what its hazard needs at every row.
#[derive(Clone, Copy)]
pub(super) struct Hazard {
    kind: Kind,
    /// The shape a step down, as it is, and a step up; each with the log of its normalising constant.
    shapes: [(f64, f64); 3],
    step: f64,
}

impl Hazard {
    pub(super) fn new(Standard { kind, shape }: Standard) -> Self {
        let step = SHAPE_STEP / shape.max(1.0).sqrt();
        let shapes =
            [-step, 0.0, step].map(|change| shape * change.exp()).map(|shape| match kind {
                Kind::Gamma => (shape, libm::lgamma(shape)),
                Kind::Weibull | Kind::LogNormal => (shape, shape.ln()),
            });
        Self { kind, shapes, step }
    }

    pub(super) fn at(&self, x: f64) -> Local {
        self.with_shape(self.shapes[1], x)
    }

    #[inline]
    fn with_shape(&self, (shape, constant): (f64, f64), x: f64) -> Local {
        let log_survival =
            |[below, above]: [f64; 2]| if below < 0.5 { (-below).ln_1p() } else { above.ln() };
        match self.kind {
            Kind::Weibull => {
                let cumulative = (shape * x).min(600.0).exp();
                Local {
                    cumulative,
                    rate: shape * cumulative,
                    log_rate: constant + shape * x,
                    slope: shape,
                    bend: 0.0,
                }
            }
            Kind::LogNormal => {
                let (z, pace) = (x / shape, 1.0 / shape);
                let (tails, log_density) =
                    (normal_tails(z), -0.5 * (z * z + std::f64::consts::TAU.ln()));
                let (rate, cumulative) = match tails[1] > VANISHING {
                    true => (normal_density(z) / tails[1], -log_survival(tails)),
                    false => (z + 1.0 / z, (z + 1.0 / z).ln() - log_density),
                };
                let (slope, bend) = ((rate - z) * pace, (rate * (rate - z) - 1.0) * pace * pace);
                Local {
                    cumulative,
                    rate: rate * pace,
                    log_rate: log_density + cumulative - constant,
                    slope,
                    bend,
                }
            }
            Kind::Gamma => {
                let (value, tails) = (x.min(600.0).exp(), gamma_tails(shape, x));
                let log_density = shape * x - value - constant;
                if tails[1] <= VANISHING {
                    let rate = value - shape + 1.0;
                    let (log_rate, slope) = (rate.ln(), value / rate);
                    return Local {
                        cumulative: log_rate - log_density,
                        rate,
                        log_rate,
                        slope,
                        bend: slope * (1.0 - slope),
                    };
                }
                let cumulative = -log_survival(tails);
                let (log_rate, rate) = (log_density + cumulative, log_density.exp() / tails[1]);
                let slope = rate + shape - value;
                Local { cumulative, rate, log_rate, slope, bend: rate * slope - value }
            }
        }
    }

    /// The cumulative hazard and the log hazard at `x` from the location, with their derivatives
    /// in the log shape and the location.
    #[inline]
    pub(super) fn jets(&self, x: f64) -> [Jet<2>; 2] {
        if x == f64::NEG_INFINITY {
            return [Jet::ZERO; 2];
        }
        let own = self.at(x);
        let Local { rate, slope, bend, .. } = own;
        // For each: the first and the second derivative in the shape, and the mixed one.
        let by_shape = match self.kind {
            Kind::Gamma => {
                let [less, more] = [0, 2].map(|side| self.with_shape(self.shapes[side], x));
                let first =
                    |part: fn(&Local) -> f64| (part(&more) - part(&less)) / (2.0 * self.step);
                let second = |part: fn(&Local) -> f64| {
                    (part(&more) - 2.0 * part(&own) + part(&less)) / self.step.powi(2)
                };
                [
                    [first(|at| at.cumulative), second(|at| at.cumulative), -first(|at| at.rate)],
                    [first(|at| at.log_rate), second(|at| at.log_rate), -first(|at| at.slope)],
                ]
            }
            // The shape multiplies the variable, or divides it.
            Kind::Weibull | Kind::LogNormal => {
                let sign = if matches!(self.kind, Kind::Weibull) { 1.0 } else { -1.0 };
                let (growth, turn) = (rate * (1.0 + x * slope), slope + x * bend);
                [
                    [sign * x * rate, x * growth, -sign * growth],
                    [sign * (1.0 + x * slope), x * turn, -sign * turn],
                ]
            }
        };
        let by_variable = [[own.cumulative, rate, rate * slope], [own.log_rate, slope, bend]];
        [0, 1].map(|part| {
            let ([first, second, mixed], [value, slope, bend]) =
                (by_shape[part], by_variable[part]);
            Jet { value, gradient: [first, -slope], hessian: [[second, mixed], [mixed, bend]] }
        })
    }
}

/// The logarithms of the cumulative hazards that a [`Profile`] covers, and its points for each unit.
const LOG_HAZARDS: [f64; 2] = [-24.0, 8.0];
const PER_UNIT: f64 = 5.0;

/// Some functions of the variable, tabulated by the logarithm of the cumulative hazard.
pub(super) struct Profile<const N: usize> {
    variables: Vec<f64>,
    values: Vec<[f64; N]>,
}

impl<const N: usize> Profile<N> {
    pub(super) fn new(standard: Standard, functions: impl Fn(f64) -> [f64; N]) -> Self {
        let hazard = Hazard::new(standard);
        // Newton's method from the point before, outwards from a hazard of 1.
        let mut next = |x: &mut f64, index: usize| {
            for _ in 0..20 {
                let Local { cumulative, rate, .. } = hazard.at(*x);
                let gap = LOG_HAZARDS[0] + index as f64 / PER_UNIT - cumulative.ln();
                *x += gap * cumulative / rate;
                if gap.abs() < 0.01 {
                    break;
                }
            }
            Some(*x)
        };
        let [middle, count] =
            [0.0, LOG_HAZARDS[1]].map(|end| ((end - LOG_HAZARDS[0]) * PER_UNIT) as usize);
        let start = standard.quantile(-(-1.0_f64).exp_m1());
        let mut variables: Vec<f64> = (0..middle).rev().scan(start, &mut next).collect();
        variables.reverse();
        variables.extend((middle..=count).scan(start, &mut next));
        Self { values: variables.iter().map(|&x| functions(x)).collect(), variables }
    }

    /// The cumulative hazard at a value of the variable.
    #[inline]
    pub(super) fn hazard(&self, x: f64) -> f64 {
        if x <= self.variables[0] {
            return 0.0;
        }
        let after =
            self.variables.partition_point(|&own| own < x).clamp(1, self.variables.len() - 1);
        let (from, to) = (self.variables[after - 1], self.variables[after]);
        let place = (after - 1) as f64 + ((x - from) / (to - from)).min(1.0);
        (LOG_HAZARDS[0] + place / PER_UNIT).exp()
    }

    #[inline]
    pub(super) fn at(&self, hazard: f64) -> [f64; N] {
        let place = ((hazard.ln() - LOG_HAZARDS[0]) * PER_UNIT).max(0.0);
        let before = (place as usize).min(self.values.len() - 2);
        let (from, to, fraction) =
            (&self.values[before], &self.values[before + 1], (place - before as f64).min(1.0));
        std::array::from_fn(|k| from[k] + fraction * (to[k] - from[k]))
    }
}
