//! The fit of proportional hazards with a piecewise linear cumulative baseline.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::hazards::Hazards;
use super::model::Proportional;
use super::piecewise::{Pieces, knots_among};
use super::rows::{CoxModel, MAX_PIECES};
use crate::covariance::Coordinates;
use crate::error::{Result, invalid};
use crate::qest::equations::assembly::{Assembly, joined};
use crate::qest::equations::design::Design;
use crate::qest::estimate::Estimate;
use crate::qest::prediction::in_use;
use crate::qest::response::{Response, Rows, refuse_offset};
use crate::qest::settings::Settings;
use crate::qest::solving::Solver;
use crate::qest::taming::tamed;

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

/// Fits `H(t | x) = exp(x'β) H₀(t)`. The design has no intercept and may have no column,
/// and a start covers `β` alone.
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
    let mut rows = Rows::new(response)?;
    rows.check_y("no negative time", |y| y >= 0.0)?;
    rows.check_room(2)?;
    let rounding = settings.rounding(&rows, true);
    let ends = ends(&rows, rounding.step);
    rounding.apply(&mut rows, ends[0]);
    let (rows, knots) = (&rows, place(knots, &rows, ends, rounding.step)?);
    let pieces = Pieces(&knots);
    let control = &settings.control.for_work(rows.len() * 1000);
    let (orthogonal, means) = Design::centred(design, rows, control)?;
    let (width, rank) = (design.ncols(), orthogonal.rank());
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
    let coordinates = &Coordinates::new(forward, dropped)?;
    let unfixed = orthogonal.unfixed_by(|i| rows.event[i], control)?;
    let solver = Solver { rows, settings, coordinates, rounding, unfixed };
    let published = CoxModel::new(pieces, rows, &settings.weight);
    let model = Proportional { assembly: &assembly, pieces, rows, published };
    let estimate = control.enter(|| {
        let given = given.map(|beta| {
            let beta = coordinates.backward.slice(s![..rank, ..rank]).dot(&beta);
            joined([&beta, &pieces.log_rates(rows, &orthogonal.predictor(&beta.to_vec()))])
        });
        // The caller's knots may give wild times a piece of their own.
        let (tamed, _) = tamed(rows);
        let fills_all = pieces.log_rates(&tamed, &vec![0.0; rows.len()]).sum().is_finite();
        solver.fit(
            &model,
            pieces.likelihood_fit(&assembly, if fills_all { &tamed } else { rows })?,
            given,
        )
    })?;
    let hazards =
        Hazards { knots: knots.clone(), coef: estimate.coef.clone(), cov: estimate.cov.clone() };
    Ok(CoxFit { estimate: estimate.with_model(hazards), means })
}

/// The first and the last knot, just outside the times, which were rounded up by at most `step`.
fn ends(rows: &Rows, step: f64) -> [f64; 2] {
    let (first, last) =
        rows.y.iter().fold((f64::INFINITY, 0.0_f64), |(low, high), &y| (low.min(y), high.max(y)));
    let margin = 1e-6 * (last - first);
    // Events tied at the first time were rounded to it, and need a stretch of hazard before it.
    let gap = match rows.event_values().iter().filter(|&&time| time == first).count() {
        ..TIED => 0.0,
        _ => rows.y.iter().filter(|&&y| y > first).fold(f64::INFINITY, |gap, y| gap.min(y - first)),
    };
    let stretch = gap.max(step).min(if first > 0.0 { first } else { last });
    [first - margin.max(stretch), last + margin]
}

fn place(knots: &Knots, rows: &Rows, ends: [f64; 2], step: f64) -> Result<Vec<f64>> {
    let events = rows.event_values();
    let (first, last) =
        rows.y.iter().fold((f64::INFINITY, 0.0_f64), |(low, high), &y| (low.min(y), high.max(y)));
    let inner = match knots {
        Knots::Automatic => (events.len() / 30).clamp(1, 3),
        Knots::Inner(count) => *count,
        Knots::At(all) => all.len().saturating_sub(2),
    };
    if inner >= MAX_PIECES {
        return Err(invalid("knots", format!("fewer than {MAX_PIECES} inner knots"), inner));
    }
    let Knots::At(all) = knots else { return Ok(knots_among(events, inner, ends, step)) };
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
