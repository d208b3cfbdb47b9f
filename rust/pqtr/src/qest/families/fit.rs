//! The fit of a built-in family.

use ndarray::ArrayView2;

use super::count_fit;
use super::counts::{middle_of_step, round_if_counts};
use super::family::Family;
use super::model::FamilyModel;
use super::shaped;
use super::uniform;
use crate::covariance::Coordinates;
use crate::error::{Result, invalid};
use crate::qest::equations::assembly::Assembly;
use crate::qest::equations::design::Design;
use crate::qest::estimate::Estimate;
use crate::qest::response::{Response, Rows, refuse_offset};
use crate::qest::settings::{Settings, Weighting};
use crate::qest::solving::Solver;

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
    let (mut rows, whole_counts) = checked_rows(family, response, settings)?;
    let rounding = settings.rounding(&rows, response.event.is_some() && family.takes_censoring());
    rounding.apply(&mut rows, if family == Family::Normal { f64::NEG_INFINITY } else { 0.0 });
    let (rows, control) = (&rows, &settings.control.for_work(rows.len() * 1000));
    let design = &Design::new(design, rows, control)?;
    if design.rank() == 0 {
        return Err(invalid("design", "a column that is not zero", "none"));
    }
    let assembly =
        &Assembly { design, channels: family.channels(), weights: &rows.weights, control };
    let (forward, dropped) = assembly.to_coefficients();
    rows.check_room(forward.ncols())?;
    let given = settings.kept_start(forward.nrows(), &dropped)?;
    let is_event = |i: usize| if family.is_count() { rows.y[i] >= 1.0 } else { rows.event[i] };
    let first_slope = forward.nrows() - design.to_coefficients.nrows();
    let unfixed = design.unfixed_by(is_event, control)?.iter().map(|j| first_slope + j).collect();
    let coordinates = &Coordinates::new(forward, dropped)?;
    let solver = &Solver { rows, settings, coordinates, rounding, unfixed };
    let estimate = control.enter(|| match family {
        Family::Normal | Family::LogNormal | Family::Gamma | Family::Weibull => {
            shaped::fit(family, assembly, solver, given)
        }
        Family::Uniform | Family::UniformFromZero => uniform::fit(family, assembly, solver, given),
        Family::Poisson => count_fit::poisson(assembly, solver, given, whole_counts),
        Family::NegativeBinomial => count_fit::negative_binomial(assembly, solver, given),
    })?;
    let model = FamilyModel { family, coef: estimate.coef.clone(), whole_counts };
    Ok(estimate.with_model(model))
}

/// The rows, and whether they hold whole counts.
fn checked_rows(family: Family, response: &Response, settings: &Settings) -> Result<(Rows, bool)> {
    let mut rows = Rows::new(response)?;
    if !family.is_count() {
        refuse_offset(response)?;
    }
    if !family.takes_censoring() {
        if !rows.is_complete() || settings.resolution.is_some_and(|step| step > 0.0) {
            let expected = "complete data for counts and the uniform families";
            return Err(invalid("response", expected, "censoring, truncation or rounding"));
        } else if settings.weighting == Weighting::Balanced {
            let expected =
                "the default for counts and the uniform families, which have one weighting";
            return Err(invalid("weighting", expected, "balanced"));
        }
    }
    let whole = family.is_count() && round_if_counts(&mut rows.y)?;
    match family {
        Family::Normal | Family::Uniform => {}
        Family::Poisson | Family::NegativeBinomial | Family::UniformFromZero => {
            rows.check_y("no negative value in this family", |y| y >= 0.0)?;
        }
        Family::LogNormal | Family::Gamma | Family::Weibull => {
            if response.event.is_some() {
                move_off_zero(&mut rows);
            }
            rows.check_y("positive values in this family", |y| y > 0.0)?;
        }
    }
    if whole {
        rows.y.iter_mut().for_each(|y| *y = middle_of_step(*y));
    }
    Ok((rows, whole))
}

/// A time of 0 stands for one too short to record: half of the shortest that was. Censored there, it
/// says nothing.
fn move_off_zero(rows: &mut Rows) {
    let shortest = rows.y.iter().filter(|&&y| y > 0.0).copied().reduce(f64::min).unwrap_or(0.0);
    for i in 0..rows.len() {
        if rows.y[i] == 0.0 {
            rows.y[i] = 0.5 * shortest;
            rows.weights[i] *= f64::from(rows.event[i]);
        }
    }
}
