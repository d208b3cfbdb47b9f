//! The fit of the uniform families.

use ndarray::Array1;

use super::family::Family;
use super::location::LocationModel;
use super::start::MedianFit;
use crate::error::Result;
use crate::qest::equations::assembly::{Assembly, joined};
use crate::qest::equations::balanced::nodes;
use crate::qest::estimate::Estimate;
use crate::qest::solving::{Plain, Solver};
use crate::quantile::typical_size;

pub(super) fn fit(
    family: Family,
    assembly: &Assembly,
    solver: &Solver,
    given: Option<Array1<f64>>,
) -> Result<Estimate<()>> {
    let (rows, model) = (solver.rows, &LocationModel::uniform(&solver.settings.weight));
    let (median, constant) = (MedianFit::new(assembly, rows)?, assembly.design.constant());
    let (starts, width) = if family == Family::Uniform {
        let parallel =
            [-1.25, 1.25].map(|side| &median.coordinates + side * median.width * &constant);
        ([joined(&extended_quantiles(assembly, &rows.y)?), joined(&parallel)], 2.5 * median.width)
    } else {
        let top = 2.0 * typical_size(rows.len(), |i| rows.y[i]);
        ([2.0 * median.coordinates, top * constant], top)
    };
    let equations = Plain {
        scales: assembly.scales(|_| width),
        equations: &|theta| {
            assembly.evaluate(theta, |i, ends, out| model.uniform_row(rows, i, ends, out))
        },
        batches: &|theta| {
            assembly.batches(theta, |i, ends, mut terms, out| {
                model.uniform_row(rows, i, ends, terms.reborrow())?;
                let (low, high) =
                    (if ends.len() == 2 { ends[0] } else { 0.0 }, ends[ends.len() - 1]);
                let hazards = [0.0, -(-((rows.y[i] - low) / (high - low)).clamp(0.0, 1.0)).ln_1p()];
                out.observed(terms.score, hazards);
                for [hazard, events] in nodes(hazards) {
                    let [by_location, by_width] = model.jump(-(-hazard).exp_m1());
                    out.jump(events, &[by_location - by_width, by_width][2 - ends.len()..], &[]);
                }
                Ok(())
            })
        },
    };
    solver.solve_plain(&equations, given, &starts)
}

/// The 30% and 70% regression quantiles, extended to the levels 0 and 1.
fn extended_quantiles(assembly: &Assembly, y: &[f64]) -> Result<[Array1<f64>; 2]> {
    let at = |tau: f64| assembly.design.quantile_fit(y, tau, assembly.control).map(|fit| fit.0);
    let (low, high) = (at(0.3)?, at(0.7)?);
    let tail = 0.75 * (&high - &low);
    Ok([low - &tail, high + tail])
}
