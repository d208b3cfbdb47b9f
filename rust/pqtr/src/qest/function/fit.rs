//! The fit of a quantile function that the caller supplies.

use ndarray::{Array1, Array2, ArrayView2, aview1};

use super::ends::EndEquations;
use super::grid::{Grid, GridEquations};
use super::quantiles::{QuantileFunction, chunks, evaluate, quantiles};
use super::start::{check_rows_are_separate, improve, natural_scales};
use crate::covariance::{Batch, Coordinates};
use crate::error::{Error, Result, invalid};
use crate::linalg::{cholesky_and_inverse, scatter};
use crate::optimise::{Evaluation, Root, if_usable, maximise_likelihood};
use crate::qest::estimate::Estimate;
use crate::qest::prediction::in_use;
use crate::qest::response::{Response, Rows, refuse_offset};
use crate::qest::settings::{Settings, Weighting};
use crate::qest::solving::{Kernel, Model, Solver};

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
/// A NaN in the start asks for one from the data, which also chooses the weighting. Only that uses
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
    let mut rows = Rows::new(response)?;
    let rounding = settings.rounding(&rows, response.event.is_some());
    rounding.apply(&mut rows, f64::NEG_INFINITY);
    let rows = &rows;
    rows.check_room(given.len())?;
    let grid = &Grid::new(settings.ntau, &settings.weight);
    let start = in_use(aview1(given));
    let first = chunks(rows.len()).next().unwrap_or_default();
    grid.observe(&evaluate(function, &start.to_vec(), first.clone(), grid.levels())?, rows, first)?;
    check_rows_are_separate(function, &start.to_vec(), rows.len())?;
    let model = Supplied { function, grid, rows, settings, is_regular: true };
    let coordinates = &Coordinates::new(Array2::eye(given.len()), Vec::new())?;
    let is_complete = !settings.restart && given.iter().all(|value| !value.is_nan());
    let pilot = match is_complete && settings.maxit == Some(0) {
        true => start.clone(),
        false => model.pilot(start.clone(), covariates)?,
    };
    let model = Supplied { is_regular: model.is_regular(&pilot)?, ..model };
    if !model.is_regular && settings.weighting == Weighting::Balanced {
        return Err(invalid(
            "weighting",
            "the default, since a parameter moves an end of Q",
            "balanced",
        ));
    }
    let weighting = if model.is_regular { settings.weighting } else { Weighting::Published };
    let settings = &Settings { weighting, ..settings.clone() };
    let solver = Solver { rows, settings, coordinates, rounding, unfixed: Vec::new() };
    let found = solver.fit(&model, pilot, is_complete.then(|| start.clone()))?;
    if found.converged || settings.maxit.is_some() || start.iter().all(|&value| value == 0.0) {
        return Ok(found.with_model(UserFunction));
    }
    // A start that is far enough off misleads the pilot too.
    let afresh = model
        .pilot(Array1::zeros(given.len()), covariates)
        .and_then(|pilot| solver.fit(&model, pilot, None));
    Ok(if_usable(afresh)?
        .filter(|afresh| afresh.converged)
        .unwrap_or(found)
        .with_model(UserFunction))
}

struct Supplied<'a> {
    function: &'a dyn QuantileFunction,
    grid: &'a Grid,
    rows: &'a Rows,
    settings: &'a Settings<'a>,
    is_regular: bool,
}

impl Supplied<'_> {
    /// A consistent estimate: quantiles matched without the model, and then under censoring or
    /// truncation the likelihood's.
    fn pilot(&self, start: Array1<f64>, covariates: ArrayView2<f64>) -> Result<Array1<f64>> {
        let matched = |rows: &Rows| {
            improve(self.function, start.clone(), covariates, rows, &self.settings.control)
        };
        if self.rows.is_complete() {
            return matched(self.rows);
        }
        // Few rows are at risk early on under truncation, so a start that ignores it can be the better.
        let untruncated =
            Rows { entry: vec![f64::NEG_INFINITY; self.rows.len()], ..self.rows.clone() };
        let mut best = (matched(self.rows)?, f64::INFINITY);
        let others =
            (untruncated.entry != self.rows.entry).then(|| matched(&untruncated)).transpose()?;
        for theta in [best.0.clone(), start.clone()].into_iter().chain(others) {
            match self.ends(&theta).and_then(|ends| ends.likelihood(&theta.to_vec())) {
                Ok(at) if at.loss < best.1 => best = (theta, at.loss),
                Ok(_) | Err(Error::Unusable { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if !self.is_regular(&best.0)? {
            return Ok(best.0);
        }
        let (ends, scales) = (self.ends(&best.0)?, self.scales(&best.0)?);
        maximise_likelihood(|theta| ends.likelihood(theta), &scales, best.0)
    }

    fn is_regular(&self, theta: &Array1<f64>) -> Result<bool> {
        Ok(if_usable(self.ends(theta)?.is_regular(&theta.to_vec()))?.unwrap_or(false))
    }

    fn steps(&self, theta: &Array1<f64>) -> Result<Vec<f64>> {
        Ok(self.scales(theta)?.iter().map(|scale| scale * self.settings.deriv_step).collect())
    }

    fn on_grid(&self, theta: &Array1<f64>) -> Result<GridEquations<'_>> {
        let Self { function, grid, rows, settings, .. } = *self;
        Ok(GridEquations {
            function,
            grid,
            rows,
            steps: self.steps(theta)?,
            control: &settings.control,
        })
    }

    fn ends(&self, theta: &Array1<f64>) -> Result<EndEquations<'_>> {
        let Self { function, rows, settings, .. } = *self;
        Ok(EndEquations {
            function,
            rows,
            has_slopes: self.is_regular,
            steps: self.steps(theta)?,
            control: &settings.control,
        })
    }
}

impl Model for Supplied<'_> {
    fn root(
        &self,
        kernel: Kernel,
        start: &Array1<f64>,
        settings: &Settings,
    ) -> Result<(Root, bool)> {
        let scales = &self.scales(start)?;
        if let Kernel::Balanced(taper) = kernel {
            let ends = self.ends(start)?;
            return Ok((
                settings.root(&|theta, exact| ends.evaluate(taper, theta, exact), scales, start)?,
                true,
            ));
        }
        let equations = self.on_grid(start)?;
        let mut root =
            settings.root(&|theta, exact| equations.evaluate(theta, exact), scales, start)?;
        let smooth = !root.converged || confirm_jacobian(&self.on_grid(&root.theta)?, &mut root)?;
        Ok((root, smooth))
    }

    fn batches(&self, kernel: Kernel, theta: &[f64]) -> Result<Vec<Batch>> {
        let at = &Array1::from(theta.to_vec());
        let ends = self.ends(at)?;
        match kernel {
            Kernel::Balanced(taper) => ends.batches(theta, |_, found| Ok(found.balanced(taper))),
            Kernel::Published => {
                let grid = self.on_grid(at)?;
                ends.batches(theta, |range, found| grid.terms(theta, range, &found.node_levels()))
            }
        }
    }

    fn evaluate(&self, kernel: Kernel, theta: &[f64]) -> Result<Evaluation> {
        let at = &Array1::from(theta.to_vec());
        match kernel {
            Kernel::Published => self.on_grid(at)?.evaluate(theta, false),
            Kernel::Balanced(taper) => self.ends(at)?.evaluate(taper, theta, false),
        }
    }

    fn loss(&self, theta: &[f64]) -> Result<f64> {
        let Self { function, grid, rows, settings, .. } = *self;
        GridEquations { function, grid, rows, steps: Vec::new(), control: &settings.control }
            .loss(theta)
    }

    fn scales(&self, theta: &Array1<f64>) -> Result<Vec<f64>> {
        natural_scales(self.function, theta, self.rows.len())
    }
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
