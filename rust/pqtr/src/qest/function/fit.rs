//! The fit of a quantile function that the caller supplies.

use ndarray::{Array1, Array2, ArrayView2, aview1};

use super::grid::{Grid, GridEquations};
use super::quantiles::{QuantileFunction, chunks, evaluate, quantiles};
use super::start::{check_rows_are_separate, improve, natural_scales};
use crate::error::{Error, Result, invalid};
use crate::linalg::{cholesky_and_inverse, scatter};
use crate::optimise::Root;
use crate::qest::estimate::{Coordinates, Estimate, Settings};
use crate::qest::prediction::in_use;
use crate::qest::response::{Response, Rows, refuse_offset};

/// Stands for the caller's function in its [`Estimate`].
#[derive(Clone, Copy, Debug)]
pub struct UserFunction;

impl Estimate<UserFunction> {
    /// The quantiles at `levels` of the `count` rows that `function` describes, which may be new ones.
    pub fn predict(
        &self,
        function: &dyn QuantileFunction,
        count: usize,
        levels: &[f64],
    ) -> Result<Array2<f64>> {
        quantiles(function, &self.coef.to_vec(), count, levels)
    }
}

/// Fits a quantile function from [`Settings::start`], whose length is the number of parameters.
///
/// A NaN in the start asks for one from the data, as does a start that fails. Only that uses
/// `covariates`: a row for each response, and perhaps no column.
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
) -> Result<Estimate<UserFunction>> {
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
    let start = in_use(aview1(given));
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
    Ok(Estimate { smooth, ..unchanged.estimate(root, rows.used(), |_, _| UserFunction) })
}

/// Compares the Jacobian with a difference of the equations, over a tenth of a standard error. If
/// they disagree, Q is not smooth: differences replace the Jacobian, and the answer is false.
fn confirm_jacobian(equations: &GridEquations, root: &mut Root) -> Result<bool> {
    let size = root.theta.len();
    let Some((factor, inverse)) =
        root.at.sandwich().and_then(|cov| cholesky_and_inverse(cov.view()))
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
        Err(Error::Unusable { .. }) => return Ok(true),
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
