//! The Poisson family's start, and its choice between the counts and the continuous model.

use ndarray::Array1;

use super::counts::{CountModel, middle_of_step};
use crate::error::Result;
use crate::optimise::{Equations, Root};
use crate::qest::equations::assembly::{Assembly, rough_root};
use crate::qest::estimate::Settings;
use crate::qest::response::Rows;

/// The continuous fit stands if it is within this many standard errors of the counts'.
const AGREEMENT: f64 = 0.5;
/// The start takes a count as at most this many times one more than its rate.
const WILD: f64 = 5.0;

/// The root of the `continuous` model where the counts bear it out, and otherwise theirs.
pub(super) fn root(
    assembly: &Assembly,
    rows: &Rows,
    whole_counts: bool,
    settings: &Settings,
    continuous: Equations,
    solve: impl Fn(Equations) -> Result<Root>,
) -> Result<Root> {
    let model = CountModel::new(&settings.weight);
    let counts: Equations = &|theta, _| {
        assembly.evaluate(theta, |i, at, out| {
            model.row(rows.y[i].floor(), at[0] + rows.offset[i], out).map(|()| 0.0)
        })
    };
    if !whole_counts {
        let root = solve(continuous)?;
        let distance = counts(&root.theta.to_vec(), true)?.distance();
        if settings.maxit == Some(0) || (root.converged && distance < AGREEMENT) {
            return Ok(root);
        }
    }
    let mut root = solve(counts)?;
    // The design has full rank, so only a rate that has run off to 0 leaves no covariance.
    root.converged &= root.at.sandwich().is_some();
    let theta = &root.theta.to_vec();
    root.at.loss = continuous(theta, true)?.loss;
    // A few events show too little spread, so the model's own is added, as if from a few more.
    let expected = assembly.evaluate(theta, |i, at, out| {
        out.score[0] = model.spread(at[0] + rows.offset[i])?;
        Ok(0.0)
    })?;
    let events = (0..rows.len()).filter(|&i| rows.y[i] >= 1.0 && rows.weights[i] > 0.0).count();
    root.at.spread.scaled_add((theta.len() + 2) as f64 / events.max(1) as f64, &expected.spread);
    Ok(root)
}

/// A Poisson regression of the counts, in which none is taken as more than a few times its rate.
pub(super) fn start(assembly: &Assembly, rows: &Rows) -> Result<Array1<f64>> {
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
        theta = rough_root(assembly, theta, |i, at, out| {
            // A trace of a count keeps the rate of a group of zeros finite.
            let (mean, count) = ((at[0] + rows.offset[i]).exp(), rows.y[i].floor() + 1e-3);
            (out.score[0], out.jacobian[0]) = (mean - count.min(limits[i]), mean);
        })?;
        if !is_limited {
            break;
        }
    }
    Ok(theta)
}
