//! The fit of proportional hazards with a piecewise linear cumulative baseline.

use std::iter::once_with;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::hazards::Hazards;
use super::piecewise::{Pieces, knots_among};
use super::rows::{CoxModel, MAX_PIECES};
use crate::error::{Result, invalid};
use crate::qest::equations::assembly::{Assembly, joined};
use crate::qest::equations::design::Design;
use crate::qest::estimate::{Coordinates, Estimate, Settings};
use crate::qest::prediction::in_use;
use crate::qest::response::{Response, Rows, refuse_offset};

/// So many events at one time show that the times were rounded.
const TIED: usize = 3;

/// Where the baseline hazard may change.
#[derive(Clone, Debug, Default)]
pub enum Knots {
    /// One inner knot for every 30 events, from 1 to 3.
    #[default]
    Automatic,
    /// So many inner knots, at quantiles of the event times.
    Inner(usize),
    /// All the knots, in order. They must cover every time, and each piece needs an event.
    At(Vec<f64>),
}

/// The result of [`fit_cox`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CoxFit {
    /// The parameters are the log hazard ratios, then each piece's log hazard at `x = 0`.
    pub estimate: Estimate<Hazards>,
    /// The mean of each column of the design.
    pub means: Array1<f64>,
}

impl CoxFit {
    /// The quantiles at `levels`, a row for each row of the design. The estimate's
    /// [`model`](Estimate::model) has the curves and the other predictions.
    pub fn predict(&self, design: ArrayView2<f64>, levels: &[f64]) -> Result<Array2<f64>> {
        self.estimate.model.quantiles(design, levels)
    }
}

/// Fits `H(t | x) = exp(x'β) H₀(t)`. The design has no intercept, and a start covers `β` alone.
///
/// ```
/// use pqtr::ndarray::{Array1, Array2};
/// use pqtr::qest::{Knots, Response, Settings, fit_cox};
///
/// // The second group has twice the hazard, and follow-up ends at time 2.
/// let group = Array2::from_shape_fn((400, 1), |(i, _)| (i % 2) as f64);
/// let lives = Array1::from_shape_fn(400, |i| -((i as f64 + 0.5) / 400.0).ln() / (1.0 + group[[i, 0]]));
/// let (times, died) = (lives.mapv(|t| t.min(2.0)), lives.mapv(|t| t < 2.0));
///
/// let response = Response { event: Some(died.view()), ..Response::new(times.view()) };
/// let fit = fit_cox(group.view(), &response, &Knots::Automatic, &Settings::default())?;
/// assert!((fit.estimate.coef[0].exp() - 2.0).abs() < 0.05);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn fit_cox(
    design: ArrayView2<f64>,
    response: &Response,
    knots: &Knots,
    settings: &Settings,
) -> Result<CoxFit> {
    settings.check()?;
    refuse_offset(response)?;
    let rows = &Rows::new(response)?;
    rows.check_y("positive times", |y| y > 0.0)?;
    rows.check_room(2)?;
    let knots = place(knots, rows)?;
    let pieces = Pieces(&knots);
    let control = &settings.control.for_work(rows.len() * 1000);
    let (orthogonal, means) = Design::centred(design, rows, control)?;
    let (width, rank) = (design.ncols(), orthogonal.rank());
    if rank == 0 {
        return Err(invalid("design", "a covariate that varies", "none"));
    }
    rows.check_room(rank + pieces.count())?;

    let assembly = Assembly {
        design: &orthogonal,
        channels: &pieces.channels(),
        weights: &rows.weights,
        control,
    };
    let (mut forward, dropped) = assembly.to_coefficients();
    forward.slice_mut(s![width.., ..rank]).assign(&-means.dot(&orthogonal.to_coefficients));
    let given = settings.kept_start(width, &dropped)?.map(|beta| in_use(beta.view()));
    let coordinates = Coordinates::new(forward, dropped)?;
    let model = CoxModel::new(pieces, rows, &settings.weight);
    let equations = |theta: &[f64], _| {
        let hazards: Vec<f64> = theta[rank..].iter().map(|log| log.exp()).collect();
        assembly.evaluate(theta, |i, at, out| Ok(model.row(i, at[0].exp(), &hazards, out)))
    };
    let root = control.enter(|| {
        let given = given.map(|beta| {
            let beta = coordinates.backward.slice(s![..rank, ..rank]).dot(&beta);
            Ok(joined([&beta, &pieces.log_rates(rows, &orthogonal.predictor(&beta.to_vec()))]))
        });
        let likely = once_with(|| pieces.likelihood_fit(&assembly, rows));
        let null = once_with(|| Ok(pieces.null_fit(&assembly, rows)));
        settings.solve(
            &equations,
            &assembly.scales(|_| 1.0),
            given.into_iter().chain(likely).chain(null),
        )
    })?;

    let estimate = coordinates.estimate(root, rows.used(), |coef, cov| Hazards {
        knots,
        coef: coef.clone(),
        cov: cov.clone(),
    });
    Ok(CoxFit { estimate, means })
}

fn place(knots: &Knots, rows: &Rows) -> Result<Vec<f64>> {
    let events = rows.event_values();
    let (first, last) =
        rows.y.iter().fold((f64::INFINITY, 0.0_f64), |(low, high), &y| (low.min(y), high.max(y)));
    let margin = 1e-6 * (last - first);
    // Events tied at the first time were rounded to it, and need a stretch of hazard before it.
    let step = match events.iter().filter(|&&time| time == first).count() {
        ..TIED => 0.0,
        _ => rows.y.iter().filter(|&&y| y > first).fold(first, |step, y| step.min(y - first)),
    };
    let ends = [first - margin.max(step), last + margin];
    let inner = match knots {
        Knots::Automatic => (events.len() / 30).clamp(1, 3),
        Knots::Inner(count) => *count,
        Knots::At(all) => all.len().saturating_sub(2),
    };
    if inner >= MAX_PIECES {
        return Err(invalid("knots", format!("fewer than {MAX_PIECES} inner knots"), inner));
    }
    let Knots::At(all) = knots else { return Ok(knots_among(events, inner, ends)) };
    let ordered =
        all.len() >= 2 && all.is_sorted_by(|a, b| a < b) && all.iter().all(|knot| knot.is_finite());
    if !ordered || all[0] > first || all[all.len() - 1] < last {
        return Err(invalid(
            "knots",
            format!("increasing values that cover the times, from {first} to {last}"),
            format!("{all:?}"),
        ));
    }
    let pieces = Pieces(all);
    match (0..pieces.count())
        .find(|&piece| events.iter().all(|&time| pieces.holding(time) != piece))
    {
        Some(j) => Err(invalid(
            "knots",
            "an event in every piece",
            format!("none from {} to {}", all[j], all[j + 1]),
        )),
        None => Ok(all.clone()),
    }
}
