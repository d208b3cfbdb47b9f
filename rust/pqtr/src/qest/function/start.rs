//! Starting values and step sizes for a quantile function, from the data alone.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use super::quantiles::{QuantileFunction, chunks, evaluate, evaluate_each, invert, quantiles};
use crate::control::Control;
use crate::error::{Error, Result, invalid, unusable};
use crate::optimise::least_squares;
use crate::qest::cox::piecewise::{Pieces, knots_among};
use crate::qest::equations::assembly::Assembly;
use crate::qest::equations::design::Design;
use crate::qest::response::Rows;

/// Rows go to the function in chunks, and later as new data, so none may depend on the others.
pub(super) fn check_rows_are_separate(
    function: &dyn QuantileFunction,
    theta: &[f64],
    count: usize,
) -> Result<()> {
    let Some(whole) = chunks(count).next().filter(|chunk| chunk.len() < count) else {
        return Ok(());
    };
    // Parameters of 0 would hide what they multiply.
    let theta: Vec<f64> =
        theta.iter().map(|&value| if value == 0.0 { 1e-6 } else { value }).collect();
    let (half, median) = (whole.len() / 2, ndarray::array![[0.5]]);
    let (all, some) = (
        evaluate(function, &theta, whole, median.view())?,
        evaluate(function, &theta, 0..half, median.view())?,
    );
    match all
        .slice(s![..half, ..])
        .iter()
        .zip(&some)
        .all(|(a, b)| (a - b).abs() <= 1e-12 * (a.abs() + b.abs()) + 1e-15)
    {
        true => Ok(()),
        false => Err(invalid(
            "Q",
            "each row's result to depend on that row alone",
            "one that changes with the other rows",
        )),
    }
}

/// For each parameter, the change that moves the quantiles by about their own spread.
///
/// Steps in these units serve a coefficient of income in dollars as well as a log scale.
pub(super) fn natural_scales(
    function: &dyn QuantileFunction,
    theta: &Array1<f64>,
    count: usize,
) -> Result<Vec<f64>> {
    const AIM: f64 = 1e-3;
    let at = |theta: &Array1<f64>| quantiles(function, &theta.to_vec(), count, &[0.1, 0.5, 0.9]);
    let centre = at(theta)?;
    let spread = (&centre.column(2) - &centre.column(0))
        .mapv(|spread| spread.abs().max(1e-300))
        .insert_axis(Axis(1));
    let scale = |j: usize| {
        let fallback = theta[j].abs().max(1.0);
        let mut step = AIM * fallback;
        for _ in 0..12 {
            let mut moved = theta.clone();
            moved[j] += step;
            let change = match at(&moved) {
                Err(Error::Unusable { .. }) => f64::INFINITY,
                found => ((found? - &centre) / &spread).pow2().mean().unwrap_or(0.0).sqrt(),
            };
            if (0.1 * AIM..10.0 * AIM).contains(&change) {
                return Ok(step / change);
            }
            step *= (AIM / change).clamp(1e-3, 1e3);
        }
        Ok(fallback)
    };
    (0..theta.len()).map(scale).collect()
}

/// Estimates each row's level without the model, then fits the quantiles there by least squares.
pub(super) fn improve(
    function: &dyn QuantileFunction,
    mut theta: Array1<f64>,
    covariates: ArrayView2<f64>,
    rows: &Rows,
    control: &Control,
) -> Result<Array1<f64>> {
    let (levels, origin) = estimate_levels(covariates, rows, control)?;
    let central = levels.iter().filter(|&&level| level > 0.1 && level < 0.9).count() > theta.len();
    let weight = |i: usize| {
        f64::from(!central || (levels[i] > 0.1 && levels[i] < 0.9)) * rows.weights[i].sqrt()
    };
    let weights = &Array1::from_shape_fn(rows.len(), weight);

    // Logarithms first, where they exist: a start in the wrong units is then a shift, not a factor.
    if rows.y.iter().all(|&y| y > 0.0) {
        theta = match_quantiles(function, theta, &levels, rows, weights, f64::ln)?;
    }
    theta = match_quantiles(function, theta, &levels, rows, weights, |value| value)?;
    // Under truncation the levels count only from the origin, which every row has survived.
    for _ in 0..if rows.entry.iter().all(|entry| entry.is_finite()) { 5 } else { 0 } {
        let before =
            invert(function, &theta.to_vec(), Array1::from_elem(rows.len(), origin).view())?;
        if before.iter().all(|&level| level < 1e-3) {
            break;
        }
        let shifted = (&before + (1.0 - &before) * &levels).mapv(|level| level.min(1.0 - 1e-6));
        theta = match_quantiles(function, theta, &shifted, rows, weights, |value| value)?;
    }
    Ok(theta)
}

/// Each row's level under proportional hazards, and the value from which they count.
fn estimate_levels(
    covariates: ArrayView2<f64>,
    rows: &Rows,
    control: &Control,
) -> Result<(Array1<f64>, f64)> {
    let (design, _) = Design::centred(covariates, rows, control)?;
    let values = || rows.y.iter().chain(&rows.entry).copied().filter(|value| value.is_finite());
    let (low, high) =
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
    let events = rows.event_values();
    let breaks = (events.len() / (10 * (design.rank() + 1))).clamp(1, 10);
    let knots = knots_among(events, breaks, [low - 1e-6 * (high - low), high], 0.0);
    let pieces = Pieces(&knots);
    let assembly =
        Assembly { design: &design, channels: &pieces.channels(), weights: &rows.weights, control };
    let theta = pieces.likelihood_fit(&assembly, rows)?.to_vec();
    let (beta, log_rates) = theta.split_at(design.rank());
    let level = |(&y, log_ratio): (&f64, f64)| {
        let parts = log_rates
            .iter()
            .enumerate()
            .map(|(j, log_rate)| (log_ratio + log_rate).exp() * pieces.exposure(j, y));
        (-(-parts.sum::<f64>()).exp_m1()).clamp(1e-4, 1.0 - 1e-4)
    };
    Ok((rows.y.iter().zip(design.predictor(beta)).map(level).collect(), knots[0]))
}

/// Least squares between the transformed responses and the quantiles at their levels. It leaves
/// `theta` as it is if the transform does not apply there.
fn match_quantiles(
    function: &dyn QuantileFunction,
    theta: Array1<f64>,
    levels: &Array1<f64>,
    rows: &Rows,
    weights: &Array1<f64>,
    transform: fn(f64) -> f64,
) -> Result<Array1<f64>> {
    let targets = aview1(&rows.y).mapv(transform);
    let at = |theta: &Array1<f64>| evaluate_each(function, &theta.to_vec(), levels);
    let compare = |quantiles: Array1<f64>| {
        let differences = (quantiles.mapv(transform) - &targets) * weights;
        match differences.dot(&differences).is_finite() {
            true => Ok(differences),
            false => Err(unusable("the transform does not apply")),
        }
    };
    let jacobian = |theta: &Array1<f64>, current: &Array1<f64>| {
        let mut slopes = Array2::zeros((rows.len(), theta.len()));
        let (quantiles, mut limits) = (at(theta)?, natural_scales(function, theta, rows.len())?);
        for (j, limit) in limits.iter_mut().enumerate() {
            let moved = |step: f64| {
                let mut moved = theta.clone();
                moved[j] += step;
                at(&moved)
            };
            let step = 1e-4 * *limit;
            let near = moved(step)?;
            // A location may have a long way to go at once, while a log scale would run off with it.
            let expected = (&near - &quantiles) * 1e4;
            let error = moved(*limit).map(|far| far - &quantiles - &expected);
            match error {
                Ok(error) if error.dot(&error) < 1e-6 * expected.dot(&expected) => {
                    *limit = f64::INFINITY
                }
                Ok(_) | Err(Error::Unusable { .. }) => {}
                Err(error) => return Err(error),
            }
            slopes.column_mut(j).assign(&((compare(near)? - current) / step));
        }
        Ok((slopes, limits))
    };
    match least_squares(|theta| compare(at(theta)?), jacobian, theta.clone()) {
        Err(Error::Unusable { .. }) => Ok(theta),
        found => found,
    }
}
