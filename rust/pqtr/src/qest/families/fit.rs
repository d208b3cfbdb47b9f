//! The fit of a built-in family, and its starting values.

use ndarray::{Array1, ArrayView2, array};

use super::counts::{middle_of_step, round_if_counts};
use super::family::Family;
use super::location::LocationModel;
use super::model::FamilyModel;
use super::poisson::PoissonModel;
use super::poisson_fit;
use super::scale::ScaleModel;
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::optimise::{Equations, Evaluation};
use crate::qest::equations::assembly::{Assembly, Channel, joined};
use crate::qest::equations::design::Design;
use crate::qest::estimate::{Coordinates, Estimate, Settings};
use crate::qest::response::{Response, Rows, refuse_offset};
use crate::quantile::{rough_quantile, typical_size};
use crate::special::{find_level, normal_quantile};

/// Fits a built-in family. The design needs its own column of ones for an intercept.
///
/// The [module's page](crate::qest) has an example.
pub fn fit(
    family: Family,
    design: ArrayView2<f64>,
    response: &Response,
    settings: &Settings,
) -> Result<Estimate<FamilyModel>> {
    settings.check()?;
    let (ref rows, whole_counts) = checked_rows(family, response)?;
    let control = &settings.control.for_work(rows.len() * 1000);
    let orthogonal = &Design::new(design, rows, control)?;
    if orthogonal.rank() == 0 {
        return Err(invalid("design", "a column that is not zero", "none"));
    }
    let assembly = Assembly {
        design: orthogonal,
        channels: family.channels(),
        weights: &rows.weights,
        control,
    };
    let (forward, dropped) = assembly.to_coefficients();
    rows.check_room(forward.ncols())?;
    let given = settings.kept_start(forward.nrows(), &dropped)?;
    let coordinates = Coordinates::new(forward, dropped)?;

    let logs = family.standard(0.0).map(|_| logarithms(rows));
    let working = logs.as_ref().unwrap_or(rows);
    let (starts, spread) = starts(family, &assembly, working)?;
    let given = given.map(|given| coordinates.completed(&given, &starts[0]));
    let starts: Vec<_> = given.into_iter().chain(starts).collect();
    let scales =
        assembly.scales(|c| if family.channels()[c] == Channel::Linear { spread } else { 1.0 });
    let equations = equations(family, &assembly, rows, working, settings);
    let solve =
        |equations: Equations| settings.solve(equations, &scales, starts.iter().cloned().map(Ok));
    let root = control.enter(|| match family {
        Family::Poisson => {
            let continuous: Equations = &|theta, _| equations(theta);
            poisson_fit::root(&assembly, rows, whole_counts, settings, continuous, solve)
        }
        _ => solve(&|theta, _| equations(theta)),
    })?;
    let mut estimate = coordinates.estimate(root, rows.used(), |coef, _| FamilyModel {
        family,
        coef: coef.clone(),
        whole_counts,
    });
    estimate.converged &= orthogonal.is_fixed_by_events(rows, control)?;
    Ok(estimate)
}

/// The rows, and whether they hold whole counts for the Poisson family.
fn checked_rows(family: Family, response: &Response) -> Result<(Rows, bool)> {
    let mut rows = Rows::new(response)?;
    if family != Family::Poisson {
        refuse_offset(response)?;
    }
    let complete =
        rows.event.iter().all(|&event| event) && rows.entry.iter().all(|entry| entry.is_infinite());
    if !complete && family.channels()[0] == Channel::Linear {
        return Err(invalid(
            "response",
            "complete data for the Poisson and uniform families",
            "censoring or truncation",
        ));
    }
    let whole = family == Family::Poisson && round_if_counts(&mut rows.y)?;
    match family {
        Family::Normal | Family::Uniform => Ok(()),
        Family::Poisson | Family::UniformFromZero => {
            rows.check_y("no negative value in this family", |y| y >= 0.0)
        }
        _ => rows.check_y("positive values in this family", |y| y > 0.0),
    }?;
    if whole {
        rows.y.iter_mut().for_each(|y| *y = middle_of_step(*y));
    }
    Ok((rows, whole))
}

fn logarithms(rows: &Rows) -> Rows {
    let logs = |values: &[f64]| {
        values.iter().map(|&v| if v > 0.0 { v.ln() } else { f64::NEG_INFINITY }).collect()
    };
    Rows { y: logs(&rows.y), entry: logs(&rows.entry), ..rows.clone() }
}

type FamilyEquations<'a> = Box<dyn Fn(&[f64]) -> Result<Evaluation> + Sync + 'a>;

fn equations<'a>(
    family: Family,
    assembly: &'a Assembly,
    rows: &'a Rows,
    logs: &'a Rows,
    settings: &'a Settings,
) -> FamilyEquations<'a> {
    let weight = &settings.weight;
    match family {
        Family::Normal => {
            let model = LocationModel::normal(weight);
            Box::new(move |theta| {
                let sigma = theta[0].exp();
                assembly
                    .evaluate(theta, |i, at, out| Ok(model.normal_row(rows, i, sigma, at[1], out)))
            })
        }
        Family::Uniform | Family::UniformFromZero => {
            let model = LocationModel::uniform(weight);
            Box::new(move |theta| {
                assembly.evaluate(theta, |i, ends, out| model.uniform_row(rows, i, ends, out))
            })
        }
        Family::Poisson => {
            let model = PoissonModel::new(weight);
            let log_gammas: Vec<f64> = rows.y.iter().map(|&y| libm::lgamma(y)).collect();
            Box::new(move |theta| {
                assembly.evaluate(theta, |i, at, out| {
                    model.row(rows.y[i], log_gammas[i], at[0] + rows.offset[i], out)
                })
            })
        }
        Family::Gamma | Family::Weibull | Family::LogNormal => Box::new(move |theta| {
            let standard = family.standard(theta[0]).expect("these families have one");
            let model = ScaleModel::new(standard, weight)?;
            assembly.evaluate(theta, |i, at, out| Ok(model.row(logs, rows.y[i], i, at[1], out)))
        }),
    }
}

/// Starts to try in turn, and a large change in a linear predictor. For a family with a scale,
/// `rows` holds logarithms.
fn starts(family: Family, assembly: &Assembly, rows: &Rows) -> Result<(Vec<Array1<f64>>, f64)> {
    let (design, control) = (assembly.design, assembly.control);
    if family == Family::Poisson {
        return Ok((vec![poisson_fit::start(assembly, rows)?], 1.0));
    }
    let (median, residuals) = design.quantile_fit(&rows.y, 0.5, control)?;
    let in_use = |i: usize| if rows.weights[i] > 0.0 { residuals[i] } else { f64::NAN };
    let [low, high] = [0.3, 0.7].map(|p| rough_quantile(rows.len(), p, in_use).unwrap_or(0.0));
    let typical = typical_size(rows.len(), in_use);
    // Rows on the fit can fill the middle of a small sample.
    let middle = (high - low).max(0.5 * typical);
    let constant = design.constant();
    match family {
        Family::Uniform => {
            let ends = uniform_ends(design, rows, control)?;
            let parallel = [-1.25, 1.25].map(|side| &median + side * middle * &constant);
            Ok((vec![joined(&ends), joined(&parallel)], 2.5 * middle))
        }
        Family::UniformFromZero => {
            let top = 2.0 * typical_size(rows.len(), |i| rows.y[i]);
            Ok((vec![2.0 * median, top * constant], top))
        }
        _ => {
            let quantile = |log_shape: f64, p: f64| {
                family
                    .standard(log_shape)
                    .map_or(log_shape.exp() * normal_quantile(p), |s| s.quantile(p))
            };
            let start = |middle: f64, shift: f64| {
                let log_shape = log_shape_for(family, middle);
                joined([
                    &array![log_shape],
                    &(&median + (shift - quantile(log_shape, 0.5)) * &constant),
                ])
            };
            // Censoring hides the upper part of the distribution, and truncation the lower.
            let starts = vec![
                start(middle, 0.0),
                start(2.0 * middle, 2.0 * middle),
                start(2.0 * middle, -2.0 * middle),
            ];
            Ok((starts, if family == Family::Normal { middle } else { middle.max(1.0) }))
        }
    }
}

/// The log shape at which the 30% and 70% quantiles (of the logarithm, with a scale) lie `middle` apart.
fn log_shape_for(family: Family, middle: f64) -> f64 {
    match family {
        Family::Weibull => (1.2166 / middle).ln(),
        // The log of a gamma variable is near normal for a large shape, and exponential for a small.
        Family::Gamma => find_level(
            |log| [middle - (1.1 * (-log).exp() + 0.718 * (-2.0 * log).exp()).sqrt(), 0.0],
            0.0,
            [-6.0, 18.0],
        ),
        _ => (middle / 1.0488).ln(),
    }
}

/// The 30% and 70% regression quantiles, extended to the levels 0 and 1.
fn uniform_ends(design: &Design, rows: &Rows, control: &Control) -> Result<[Array1<f64>; 2]> {
    let (low, high) = (
        design.quantile_fit(&rows.y, 0.3, control)?.0,
        design.quantile_fit(&rows.y, 0.7, control)?.0,
    );
    let tail = 0.75 * (&high - &low);
    Ok([low - &tail, high + tail])
}
