//! The balanced equations and the likelihood of any quantile function, from its values around the
//! ends of each row.
//!
//! In the variable `v = log Λ`, a response's place moves with the parameters at the rate
//! `D = −Q_θ / Q_v`. So `L = Λ D`, and the gradient of the log hazard is `D + D_v`.

use std::ops::Range;

use ndarray::{Array2, Array3, Axis, Zip, s};

use super::quantiles::{QuantileFunction, chunks, evaluate};
use crate::control::Control;
use crate::covariance::{Batch, BatchBuilder, Moments};
use crate::error::{Result, unusable};
use crate::linalg::gram;
use crate::optimise::Evaluation;
use crate::qest::equations::balanced::{Taper, nodes, survival_odds, within_step};
use crate::qest::response::Rows;

/// The cumulative hazards between which a response is placed.
const LOWEST: f64 = 1e-10;
const HIGHEST: f64 = 24.0;
/// The step in `v` of the differences.
const STEP: f64 = 0.01;
/// The Jacobian is a difference over this many of the equations' own steps.
const JACOBIAN_STEPS: f64 = 10.0;
/// Far out in a tail, a regular model's drift is under this many times that in the middle.
const EXPLOSION: f64 = 500.0;

pub(super) struct EndEquations<'a> {
    pub function: &'a dyn QuantileFunction,
    pub rows: &'a Rows,
    pub steps: Vec<f64>,
    /// Whether the gradients of the log hazard give the expected Jacobian.
    pub has_slopes: bool,
    pub control: &'a Control,
}

/// The model at some cumulative hazards, a few for each row.
struct Points {
    hazards: Array2<f64>,
    /// `log(dΛ/dt)`.
    log_rates: Array2<f64>,
    /// `D`, and the gradient of the log hazard, each with the parameters last.
    drifts: Array3<f64>,
    log_rate_gradients: Array3<f64>,
}

/// A chunk of rows, at each one's entry, its response and any rounding interval, and at the nodes between.
pub(super) struct Observed<'a> {
    rows: &'a Rows,
    range: Range<usize>,
    ends: Points,
    nodes: Points,
    /// The events that each node stands for.
    events: Array2<f64>,
}

/// A chunk's equations, and their jumps at the nodes.
pub(super) struct Terms {
    pub scores: Array2<f64>,
    pub jumps: Array3<f64>,
}

impl EndEquations<'_> {
    /// Unless `exact`, the Jacobian is the expected one.
    pub(super) fn evaluate(&self, taper: Taper, theta: &[f64], exact: bool) -> Result<Evaluation> {
        let mut sums = self.sums(taper, theta)?;
        sums.exact = exact;
        for j in (0..theta.len()).filter(|_| exact) {
            let (mut moved, step) = (theta.to_vec(), JACOBIAN_STEPS * self.steps[j]);
            moved[j] += step;
            let change = (self.sums(taper, &moved)?.score - &sums.score) / step;
            sums.jacobian.column_mut(j).assign(&change);
        }
        Ok(sums)
    }

    /// With the expected information for a Jacobian.
    pub(super) fn likelihood(&self, theta: &[f64]) -> Result<Evaluation> {
        self.sums(Taper::NONE, theta)
    }

    /// Whether the likelihood has a finite information. It has none where a parameter moves an
    /// abrupt end of the distribution, as in a uniform one: the drift then explodes towards that end.
    pub(super) fn is_regular(&self, theta: &[f64]) -> Result<bool> {
        const HAZARDS: [f64; 5] = [1e-8, 15.0, 0.1, 0.7, 2.0];
        let range = chunks(self.rows.len()).next().unwrap_or_default();
        let hazards = Array2::from_shape_fn((range.len(), HAZARDS.len()), |(_, k)| HAZARDS[k]);
        let sizes = self.points(theta, range, hazards)?.drifts.abs().sum_axis(Axis(0));
        Ok(sizes
            .columns()
            .into_iter()
            .all(|own| own[0].max(own[1]) <= EXPLOSION * own.slice(s![2..]).sum()))
    }

    fn sums(&self, taper: Taper, theta: &[f64]) -> Result<Evaluation> {
        chunks(self.rows.len()).try_fold(Evaluation::zeros(theta.len()), |sums, range| {
            let observed = self.observe(theta, range)?;
            let batch = observed.batch(observed.balanced(taper), true);
            Ok(sums.merged(Evaluation {
                score: batch.scores.sum_axis(Axis(0)),
                spread: gram(batch.scores.t()),
                jacobian: Moments::of(&[batch]).jacobian,
                loss: observed.loss(),
                exact: true,
            }))
        })
    }

    pub(super) fn batches(
        &self,
        theta: &[f64],
        terms: impl Fn(Range<usize>, &Observed) -> Result<Terms>,
    ) -> Result<Vec<Batch>> {
        let batch = |range: Range<usize>| {
            let observed = self.observe(theta, range.clone())?;
            Ok(observed.batch(terms(range, &observed)?, self.has_slopes))
        };
        chunks(self.rows.len()).map(batch).collect()
    }

    fn observe(&self, theta: &[f64], range: Range<usize>) -> Result<Observed<'_>> {
        let rows = self.rows;
        let time = |(member, end): (usize, usize)| match (end, &rows.intervals) {
            (0, _) => rows.entry[range.start + member],
            (2.., Some(intervals)) => intervals[range.start + member][end - 2],
            _ => rows.y[range.start + member],
        };
        let times = Array2::from_shape_fn(
            (range.len(), if rows.intervals.is_some() { 4 } else { 2 }),
            time,
        );
        let hazards = self.hazards(theta, range.clone(), &times)?;
        let node = |part: usize| {
            Array2::from_shape_fn((range.len(), 3), |(i, k)| {
                nodes([hazards[[i, 0]], hazards[[i, 1]]])[k][part]
            })
        };
        let both =
            self.points(theta, range.clone(), ndarray::concatenate![Axis(1), hazards, node(0)])?;
        let (ends, nodes) =
            (both.columns(0..times.ncols()), both.columns(times.ncols()..times.ncols() + 3));
        Ok(Observed { rows, events: node(1), range, ends, nodes })
    }

    fn at(&self, theta: &[f64], range: Range<usize>, logs: &Array2<f64>) -> Result<Array2<f64>> {
        self.control.check()?;
        evaluate(self.function, theta, range, logs.mapv(|log| -(-log.exp()).exp_m1()).view())
    }

    /// Bisects on `v`, and then takes secant steps. Below all quantiles the hazard is 0.
    fn hazards(
        &self,
        theta: &[f64],
        range: Range<usize>,
        times: &Array2<f64>,
    ) -> Result<Array2<f64>> {
        const BISECTIONS: usize = 9;
        let mut logs = [LOWEST, HIGHEST].map(|end| Array2::from_elem(times.dim(), end.ln()));
        let mut gaps = [
            self.at(theta, range.clone(), &logs[0])? - times,
            self.at(theta, range.clone(), &logs[1])? - times,
        ];
        let secant = |logs: &[Array2<f64>; 2], gaps: &[Array2<f64>; 2], bisect: bool| {
            Zip::from(&logs[0]).and(&logs[1]).and(&gaps[0]).and(&gaps[1]).map_collect(
                |&low, &high, &under, &over| {
                    let fraction = if bisect { 0.5 } else { under / (under - over) };
                    if under >= 0.0 {
                        low
                    } else if over <= 0.0 {
                        high
                    } else {
                        low + fraction * (high - low)
                    }
                },
            )
        };
        for step in 0..BISECTIONS + 4 {
            let middle = secant(&logs, &gaps, step < BISECTIONS);
            for (at, &gap) in (self.at(theta, range.clone(), &middle)? - times).indexed_iter() {
                let side = usize::from(gap > 0.0);
                if gaps[0][at] < 0.0 && gaps[1][at] > 0.0 {
                    (logs[side][at], gaps[side][at]) = (middle[at], gap);
                }
            }
        }
        Ok(secant(&logs, &gaps, false).mapv(|log| if log <= LOWEST.ln() { 0.0 } else { log.exp() }))
    }

    fn points(&self, theta: &[f64], range: Range<usize>, hazards: Array2<f64>) -> Result<Points> {
        let (count, width) = hazards.dim();
        let around = |(i, k): (usize, usize)| {
            hazards[[i, k / 3]].max(LOWEST).ln() + STEP * ((k % 3) as f64 - 1.0)
        };
        let logs = &Array2::from_shape_fn((count, 3 * width), around);
        // A value, and its first two derivatives in `v`.
        let differences = |values: &Array2<f64>, (i, k): (usize, usize)| {
            let [down, own, up] = [0, 1, 2].map(|side| values[[i, 3 * k + side]]);
            [own, (up - down) / (2.0 * STEP), (up - 2.0 * own + down) / (STEP * STEP)]
        };
        let centre = self.at(theta, range.clone(), logs)?;
        if let Some(i) =
            (0..count).find(|&i| (0..width).all(|k| differences(&centre, (i, k))[1] < 0.0))
        {
            return Err(unusable("Q decreases in tau").for_subject(range.start + i));
        }
        let [mut drifts, mut log_rate_gradients] =
            [(); 2].map(|()| Array3::zeros((count, width, theta.len())));
        for (j, step) in self.steps.iter().enumerate() {
            let moved = |sign: f64| {
                let mut moved = theta.to_vec();
                moved[j] += sign * step;
                self.at(&moved, range.clone(), logs)
            };
            let change = (moved(1.0)? - moved(-1.0)?) / (2.0 * step);
            for (i, k) in ndarray::indices((count, width)) {
                let ([_, slope, bend], [own, own_slope, _]) =
                    (differences(&centre, (i, k)), differences(&change, (i, k)));
                if slope > 0.0 && hazards[[i, k]] > 0.0 {
                    drifts[[i, k, j]] = -own / slope;
                    log_rate_gradients[[i, k, j]] = (own * bend / slope - own - own_slope) / slope;
                }
            }
        }
        let log_rates = Array2::from_shape_fn(hazards.dim(), |at| {
            hazards[at].max(LOWEST).ln() - differences(&centre, at)[1].max(1e-300).ln()
        });
        Ok(Points { hazards, log_rates, drifts, log_rate_gradients })
    }
}

impl Points {
    fn columns(&self, range: Range<usize>) -> Self {
        let [hazards, log_rates] =
            [&self.hazards, &self.log_rates].map(|all| all.slice(s![.., range.clone()]).to_owned());
        let [drifts, log_rate_gradients] = [&self.drifts, &self.log_rate_gradients]
            .map(|all| all.slice(s![.., range.clone(), ..]).to_owned());
        Self { hazards, log_rates, drifts, log_rate_gradients }
    }

    /// `ω L`.
    fn exposures(&self, taper: Taper) -> Array3<f64> {
        &self.drifts * self.hazards.mapv(|hazard| hazard * taper.at(hazard)[0]).insert_axis(Axis(2))
    }

    fn jumps(&self, taper: Taper) -> Array3<f64> {
        Array3::from_shape_fn(self.drifts.dim(), |(i, k, j)| {
            let hazard = self.hazards[[i, k]];
            taper.jump(
                hazard,
                &[hazard * self.drifts[[i, k, j]]],
                &[self.log_rate_gradients[[i, k, j]]],
            )[0]
        })
    }
}

impl Observed<'_> {
    pub(super) fn node_levels(&self) -> Array2<f64> {
        self.nodes.hazards.mapv(|hazard| -(-hazard).exp_m1())
    }

    pub(super) fn balanced(&self, taper: Taper) -> Terms {
        let (exposures, at_ends) = (self.ends.exposures(taper), self.ends.jumps(taper));
        let score = |(i, j): (usize, usize)| {
            let met = |from: usize, to: usize| exposures[[i, to, j]] - exposures[[i, from, j]];
            match (self.rows.event[self.range.start + i], &self.rows.intervals) {
                (false, _) => met(0, 1),
                (true, None) => met(0, 1) + at_ends[[i, 1, j]],
                (true, Some(_)) => met(0, 2) - self.odds(i) * met(2, 3),
            }
        };
        Terms {
            scores: Array2::from_shape_fn((self.range.len(), exposures.dim().2), score),
            jumps: self.nodes.jumps(taper),
        }
    }

    fn odds(&self, member: usize) -> f64 {
        survival_odds(self.ends.hazards[[member, 2]], self.ends.hazards[[member, 3]])
    }

    /// Minus the log-likelihood, which is not known if most events lie beyond the hazards' range.
    fn loss(&self) -> f64 {
        let events = || self.range.clone().enumerate().filter(|(_, i)| self.rows.event[*i]);
        let is_beyond =
            |member: usize| !(LOWEST..0.999 * HIGHEST).contains(&self.ends.hazards[[member, 1]]);
        if 2 * events().filter(|(member, _)| is_beyond(*member)).count() > events().count().max(2) {
            return f64::INFINITY;
        }
        let loss = |(member, i): (usize, usize)| {
            let met =
                |end: usize| self.ends.hazards[[member, end]] - self.ends.hazards[[member, 0]];
            self.rows.weights[i]
                * match (self.rows.event[i], &self.rows.intervals) {
                    (false, _) => met(1),
                    (true, None) => met(1) - self.ends.log_rates[[member, 1]],
                    (true, Some(_)) => met(2) + self.odds(member).ln_1p(),
                }
        };
        self.range.clone().enumerate().map(loss).sum()
    }

    fn batch(&self, Terms { scores, jumps }: Terms, has_slopes: bool) -> Batch {
        let mut out = BatchBuilder::new((0..scores.ncols()).collect(), scores.nrows());
        let slopes = -&self.nodes.log_rate_gradients;
        let [jumps, slopes] = [&jumps, &slopes].map(|all| all.as_standard_layout());
        for (member, i) in self.range.clone().enumerate() {
            let hazards = self.ends.hazards.row(member);
            let exit = if hazards.len() > 2 {
                within_step([hazards[2], hazards[3]], i)
            } else {
                hazards[1]
            };
            out.start_row(self.rows.weights[i], []);
            out.observed(&scores.row(member).to_vec(), [hazards[0], exit]);
            for k in 0..3 {
                let [jump, slope] = [&jumps, &slopes].map(|all| {
                    all.slice(s![member, k, ..]).to_slice().expect("a row is contiguous")
                });
                out.jump(self.events[[member, k]], jump, if has_slopes { slope } else { &[] });
            }
        }
        out.finish()
    }
}
