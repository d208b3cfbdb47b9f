//! The fits of counts, and their start.

use ndarray::{Array1, array};

use super::counts::{CountModel, middle_of_step};
use super::negative_binomial::{NegativeBinomial, Scores};
use super::poisson::PoissonModel;
use crate::error::Result;
use crate::optimise::maximise_likelihood;
use crate::qest::equations::assembly::{Assembly, joined};
use crate::qest::equations::balanced::golden_fraction;
use crate::qest::estimate::Estimate;
use crate::qest::response::Rows;
use crate::qest::solving::{Plain, Solver};

/// The continuous fit stands if it is within this many standard errors of the counts'.
const AGREEMENT: f64 = 0.5;
/// The start takes a count as at most this many times one more than its rate.
const WILD: f64 = 5.0;

/// The root of the continuous model where the counts bear it out, and otherwise theirs.
pub(super) fn poisson(
    assembly: &Assembly,
    solver: &Solver,
    given: Option<Array1<f64>>,
    whole_counts: bool,
) -> Result<Estimate<()>> {
    let Solver { rows, settings, .. } = *solver;
    let (counts, continuous) =
        (&CountModel::new(&settings.weight), &PoissonModel::new(&settings.weight));
    let log_rate = |i: usize, at: &[f64]| at[0] + rows.offset[i];
    let log_gammas: Vec<f64> = rows.y.iter().map(|&y| libm::lgamma(y)).collect();
    let batches = |theta: &[f64], as_counts: bool| {
        assembly.batches(theta, |i, at, mut terms, out| {
            let log_rate = log_rate(i, at);
            let step = counts.row(rows.y[i].floor(), log_rate, terms.reborrow())?;
            let mut spread = counts.spread(log_rate)?;
            if !as_counts {
                terms.score[0] = 0.0;
                continuous.row(rows.y[i], log_gammas[i], log_rate, terms.reborrow())?;
                spread = continuous.spread(log_rate)?;
            }
            let events = -(-log_rate.exp()).exp_m1();
            out.observed(terms.score, spread_hazards(step, i));
            out.jump(events, &[spread / events.sqrt()], &[]);
            Ok(())
        })
    };
    let of_counts = Plain {
        scales: assembly.scales(|_| 1.0),
        equations: &|theta| {
            assembly.evaluate(theta, |i, at, out| {
                counts.row(rows.y[i].floor(), log_rate(i, at), out).map(|_| 0.0)
            })
        },
        batches: &|theta| batches(theta, true),
    };
    let jittered = Plain {
        scales: of_counts.scales.clone(),
        equations: &|theta| {
            assembly.evaluate(theta, |i, at, out| {
                continuous.row(rows.y[i], log_gammas[i], log_rate(i, at), out)
            })
        },
        batches: &|theta| batches(theta, false),
    };
    let starts = &[start(assembly, rows)?];
    if !whole_counts {
        let found = solver.solve_plain(&jittered, given.clone(), starts)?;
        let distance = (of_counts.equations)(&solver.coordinates.own(&found.coef))?.distance();
        if settings.maxit == Some(0) || (found.converged && distance < AGREEMENT) {
            return Ok(found);
        }
    }
    let found = solver.solve_plain(&of_counts, given, starts)?;
    Ok(Estimate { loss: (jittered.equations)(&solver.coordinates.own(&found.coef))?.loss, ..found })
}

pub(super) fn negative_binomial(
    assembly: &Assembly,
    solver: &Solver,
    given: Option<Array1<f64>>,
) -> Result<Estimate<()>> {
    let Solver { rows, settings, .. } = *solver;
    let scores = &Scores::new(&settings.weight);
    let model = Plain {
        scales: assembly.scales(|_| 1.0),
        equations: &|theta| {
            let model = NegativeBinomial::new(scores, theta[0])?;
            assembly.evaluate(theta, |i, at, out| {
                model.row(rows.y[i].floor(), at[1] + rows.offset[i], out).map(|_| 0.0)
            })
        },
        batches: &|theta| {
            let model = NegativeBinomial::new(scores, theta[0])?;
            assembly.batches(theta, |i, at, mut terms, out| {
                let log_mean = at[1] + rows.offset[i];
                let step = model.row(rows.y[i].floor(), log_mean, terms.reborrow())?;
                out.observed(terms.score, spread_hazards(step, i));
                let events = -0.5 * (-log_mean.exp()).exp_m1();
                for jump in model.spread(log_mean)? {
                    out.jump(events, &jump.map(|entry| entry / events.sqrt()), &[]);
                }
                Ok(())
            })
        },
    };
    let beta = start(assembly, rows)?;
    // Without a root from a size of 1, the counts are about Poisson or very skewed.
    let starts = [0.0, 3.0, -2.0].map(|log_size| joined([&array![log_size], &beta]));
    let found = solver.solve_plain(&model, given, &starts)?;
    let theta = solver.coordinates.own(&found.coef);
    let log_means =
        assembly.design.predictor(&theta[1..]).into_iter().zip(&rows.offset).map(|(a, b)| a + b);
    let loss = super::negative_binomial::loss(theta[0], log_means, rows, &settings.weight);
    Ok(Estimate { loss, ..found })
}

/// The cumulative hazards of a row whose count has this probability below it and at it.
fn spread_hazards([below, mass]: [f64; 2], index: usize) -> [f64; 2] {
    [0.0, -(-(below + mass * golden_fraction(index)).min(1.0)).ln_1p()]
}

/// A Poisson regression of the counts, in which none is taken as more than a few times its rate.
fn start(assembly: &Assembly, rows: &Rows) -> Result<Array1<f64>> {
    let log_rate = |(y, offset): (&f64, &f64)| middle_of_step(y.floor()).ln() - offset;
    let logs: Vec<f64> = rows.y.iter().zip(&rows.offset).map(log_rate).collect();
    let mut theta = Array1::from(assembly.design.columns.projected(&logs));
    // The limits follow the fit, so that they spare rows whose rate really is high.
    for _ in 0..4 {
        let (mut limits, mut is_limited) = (assembly.design.predictor(&theta.to_vec()), false);
        for (i, limit) in limits.iter_mut().enumerate() {
            *limit = WILD * (1.0 + (*limit + rows.offset[i]).exp());
            is_limited |= rows.y[i] > *limit;
        }
        let likelihood = |theta: &[f64]| {
            assembly.evaluate(theta, |i, at, out| {
                // A trace of a count keeps the rate of a group of zeros finite.
                let (log_mean, count) =
                    (at[0] + rows.offset[i], (rows.y[i].floor() + 1e-3).min(limits[i]));
                let mean = log_mean.exp();
                (out.score[0], out.jacobian[0]) = (mean - count, mean);
                Ok(mean - count * log_mean)
            })
        };
        theta = maximise_likelihood(likelihood, &assembly.scales(|_| 2.0), theta)?;
        if !is_limited {
            break;
        }
    }
    Ok(theta)
}
