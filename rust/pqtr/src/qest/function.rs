//! The fit of a quantile function that the caller supplies, and its predictions.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview1, s};

use super::estimate::{Coordinates, Estimate, Settings};
use super::function_start::{check_rows_are_separate, improve, natural_scales};
use super::grid::{Grid, GridEquations};
use super::response::{Response, Rows, check_levels, check_not_nan, refuse_offset};
use crate::error::{Error, Result, invalid};
use crate::linalg::{largest, scatter};
use crate::optimise::Root;

/// The most rows that a function is asked for at once, which bounds the memory.
const CHUNK: usize = 8192;

/// A model `Q(τ | row, θ)` that increases in `τ` and is twice differentiable in `θ`.
///
/// Any closure `|theta: &[f64], tau: f64, row: usize| -> f64` is one. Implement the trait to share
/// work between rows or levels.
pub trait QuantileFunction {
    /// The quantiles of `rows`, with as many columns as `tau`. `tau` has one row for them all, or a
    /// row for each.
    fn quantiles(
        &self,
        theta: &[f64],
        rows: Range<usize>,
        tau: ArrayView2<f64>,
    ) -> Result<Array2<f64>>;
}

impl<F: Fn(&[f64], f64, usize) -> f64> QuantileFunction for F {
    fn quantiles(
        &self,
        theta: &[f64],
        rows: Range<usize>,
        tau: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        let quantile =
            |(i, k): (usize, usize)| self(theta, tau[[i.min(tau.nrows() - 1), k]], rows.start + i);
        Ok(Array2::from_shape_fn((rows.len(), tau.ncols()), quantile))
    }
}

pub(super) fn chunks(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(CHUNK).map(move |start| start..count.min(start + CHUNK))
}

/// Calls the function, and checks that it gave finite values in the right shape.
pub(super) fn evaluate(
    function: &dyn QuantileFunction,
    theta: &[f64],
    rows: Range<usize>,
    tau: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let (values, shape) =
        (function.quantiles(theta, rows.clone(), tau)?, (rows.len(), tau.ncols()));
    if values.dim() != shape {
        return Err(invalid(
            "Q",
            format!("a result of shape {shape:?}"),
            format!("{:?}", values.dim()),
        ));
    }
    let values =
        if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned() };
    if !largest(values.as_slice().expect("the standard layout is contiguous")).is_finite()
        && let Some(((i, _), value)) = values.indexed_iter().find(|(_, value)| !value.is_finite())
    {
        return Err(Error::Unusable(format!("Q is {value} for subject {}", rows.start + i)));
    }
    Ok(values)
}

/// The quantile of each row at its own level.
pub(super) fn evaluate_each(
    function: &dyn QuantileFunction,
    theta: &[f64],
    levels: &Array1<f64>,
) -> Result<Array1<f64>> {
    let mut values = Vec::with_capacity(levels.len());
    for rows in chunks(levels.len()) {
        let tau = levels.slice(s![rows.clone()]).insert_axis(Axis(1));
        values.extend(evaluate(function, theta, rows, tau)?);
    }
    Ok(values.into())
}

/// The quantiles of `count` rows at `levels`.
pub fn quantiles(
    function: &dyn QuantileFunction,
    theta: &[f64],
    count: usize,
    levels: &[f64],
) -> Result<Array2<f64>> {
    check_levels(levels, count)?;
    let mut values = Array2::zeros((count, levels.len()));
    for rows in chunks(count) {
        let found = evaluate(function, theta, rows.clone(), aview1(levels).insert_axis(Axis(0)))?;
        values.slice_mut(s![rows, ..]).assign(&found);
    }
    Ok(values)
}

/// The distribution function and the density of each row at `y`, which may be infinite.
pub fn distribution(
    function: &dyn QuantileFunction,
    theta: &[f64],
    y: ArrayView1<f64>,
) -> Result<[Array1<f64>; 2]> {
    let levels = invert(function, theta, y)?;
    let steps = levels.mapv(|level| (1e-5 * level.min(1.0 - level)).max(1e-15));
    let rise = evaluate_each(function, theta, &(&levels + &steps))?
        - evaluate_each(function, theta, &(&levels - &steps))?;
    let density = |i: usize| {
        if (1e-12..1.0 - 1e-12).contains(&levels[i]) { 2.0 * steps[i] / rise[i] } else { 0.0 }
    };
    let density = Array1::from_shape_fn(y.len(), density);
    Ok([levels, density])
}

/// Bisects on the level, to 1e-12.
pub(super) fn invert(
    function: &dyn QuantileFunction,
    theta: &[f64],
    y: ArrayView1<f64>,
) -> Result<Array1<f64>> {
    check_not_nan(y)?;
    let mut levels = Array1::from_elem(y.len(), 0.5);
    for halving in 2..42 {
        let (values, step) = (evaluate_each(function, theta, &levels)?, 0.5_f64.powi(halving));
        ndarray::Zip::from(&mut levels)
            .and(&values)
            .and(y)
            .for_each(|level, q, y| *level += if q <= y { step } else { -step });
    }
    Ok(levels)
}

/// Fits a quantile function from [`Settings::start`], whose length is the number of parameters.
///
/// A NaN in the start asks for one from the data, as does a start that fails. Only that uses `covariates`: a row for each
/// response, and perhaps no column.
///
/// ```
/// use pqtr::ndarray::{Array1, Array2};
/// use pqtr::qest::{Response, Settings, fit_function};
///
/// // A logistic distribution, with its location and its log scale as parameters.
/// let logistic = |theta: &[f64], tau: f64, _row: usize| theta[0] + theta[1].exp() * (tau / (1.0 - tau)).ln();
/// let y = Array1::from_shape_fn(200, |i| logistic(&[30.0, 1.0], (i as f64 + 0.5) / 200.0, i));
///
/// let settings = Settings { start: Some(vec![f64::NAN; 2]), ..Settings::default() };
/// let fit = fit_function(&logistic, Array2::zeros((200, 0)).view(), &Response::new(y.view()), &settings)?;
/// assert!((fit.coef[0] - 30.0).abs() < 0.01 && (fit.coef[1] - 1.0).abs() < 0.01);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn fit_function(
    function: &dyn QuantileFunction,
    covariates: ArrayView2<f64>,
    response: &Response,
    settings: &Settings,
) -> Result<Estimate> {
    settings.check()?;
    refuse_offset(response)?;
    let given = settings.start.as_deref().unwrap_or_default();
    if given.is_empty() || given.iter().any(|value| value.is_infinite()) {
        return Err(invalid(
            "start",
            "a finite value, or a NaN, for each parameter of Q",
            format!("{given:?}"),
        ));
    }
    let rows = &Rows::new(response)?;
    rows.check_room(given.len())?;
    let grid = &Grid::new(settings.ntau, &settings.weight);
    let start = super::estimate::in_use(aview1(given));
    let first = chunks(rows.len()).next().unwrap_or_default();
    grid.observe(&evaluate(function, &start.to_vec(), first.clone(), grid.levels())?, rows, first)?;
    check_rows_are_separate(function, &start.to_vec(), rows.len())?;
    let from_data =
        |rows: &Rows| improve(function, start.clone(), covariates, rows, &settings.control);
    let is_complete = !settings.restart && given.iter().all(|value| !value.is_nan());
    let first = if is_complete { start.clone() } else { from_data(rows)? };
    // Few rows are at risk early on under truncation, so a start that ignores it can be the better.
    let untruncated = Rows { entry: vec![f64::NEG_INFINITY; rows.len()], ..rows.clone() };
    let fallbacks =
        [is_complete.then_some(rows), (untruncated.entry != rows.entry).then_some(&untruncated)];

    let steps_at = |theta: &Array1<f64>| -> Result<_> {
        let scales = natural_scales(function, theta, rows.len())?;
        Ok((scales.iter().map(|scale| scale * settings.deriv_step).collect(), scales))
    };
    let attempt = |start: Array1<f64>| {
        let (steps, scales) = steps_at(&start)?;
        let equations = GridEquations { function, grid, rows, steps, control: &settings.control };
        settings.solve(&|theta, exact| equations.evaluate(theta, exact), &scales, [Ok(start)])
    };
    let starts = std::iter::once(Ok(first)).chain(fallbacks.into_iter().flatten().map(from_data));
    let mut root = settings.first_root(starts.map(|start| attempt(start?)))?;
    let equations = GridEquations {
        function,
        grid,
        rows,
        steps: steps_at(&root.theta)?.0,
        control: &settings.control,
    };
    let smooth = !root.converged || confirm_jacobian(&equations, &mut root)?;

    let unchanged = Coordinates::new(Array2::eye(given.len()), Vec::new())?;
    Ok(Estimate { smooth, ..unchanged.estimate(root, rows.used()) })
}

/// Compares the Jacobian with a difference of the equations, over a tenth of a standard error. If
/// they disagree, Q is not smooth: differences replace the Jacobian, and the answer is false.
fn confirm_jacobian(equations: &GridEquations, root: &mut Root) -> Result<bool> {
    let size = root.theta.len();
    let Some((factor, inverse)) =
        root.at.sandwich().and_then(|cov| crate::linalg::cholesky_and_inverse(cov.view()))
    else {
        return Ok(true);
    };
    let change = |step: Array1<f64>| -> Result<Array1<f64>> {
        let score =
            |theta: Array1<f64>| equations.evaluate(&theta.to_vec(), false).map(|at| at.score);
        Ok((score(&root.theta + 0.05 * &step)? - score(&root.theta - 0.05 * &step)?) / 0.1)
    };
    let step =
        factor.dot(&Array1::from_shape_fn(size, |j| (0.5 + scatter(j)) / (size as f64).sqrt()));
    let error = match change(step.clone()) {
        // The root lies at the edge of what Q can take.
        Err(Error::Unusable(_)) => return Ok(true),
        found => root.at.standardiser().dot(&(found? - root.at.jacobian.dot(&step))),
    };
    if error.dot(&error).sqrt() < 0.1 {
        return Ok(true);
    }
    let mut changes = Array2::zeros((size, size));
    for (mut column, step) in changes.columns_mut().into_iter().zip(factor.columns()) {
        column.assign(&change(step.to_owned())?);
    }
    root.at.jacobian = changes.dot(&inverse);
    Ok(false)
}
