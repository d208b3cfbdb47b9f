//! Tests, the bootstrap, validation and prediction intervals.

use numpy::{IntoPyArray, PyArray2};
use pqtr::{
    Doubt, Effect, Method, Options, Performance, PermutationTest, Resampling, Scheme, Validation,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::Matrix;
use crate::partial::{LONG, Problem, Split, describe, labels};
use crate::runner::to_python;

type Fields<'py> = Bound<'py, PyDict>;

/// The count, the groups and the seed.
#[derive(FromPyObject)]
pub(crate) struct Draws(usize, Option<Vec<usize>>, u64);

impl From<Draws> for Resampling {
    fn from(Draws(count, groups, seed): Draws) -> Self {
        Self { count, groups, seed }
    }
}

/// The name of a fit, its `u` and its grid.
#[derive(FromPyObject)]
pub(crate) struct Recipe(String, Option<Vec<usize>>, Option<Vec<Vec<usize>>>);

impl Recipe {
    fn with(self, options: Options) -> (Method, Options) {
        let method = match self.0.as_str() {
            "pqtr" => Method::Plain,
            "pqtr_cv" => Method::Tuned(self.2),
            _ => Method::Refined,
        };
        (method, Options { u: self.1, ..options })
    }
}

fn describe_test(py: Python<'_>, test: PermutationTest) -> PyResult<Fields<'_>> {
    let fields = PyDict::new(py);
    let scheme = match test.scheme {
        Scheme::WithinGroups => "within groups",
        Scheme::WholeGroups => "whole groups",
        _ => "subjects",
    };
    fields.set_item("p_value", test.p_value)?;
    fields.set_item("correlations", test.correlations.into_pyarray(py))?;
    fields.set_item("cell_p_values", test.cell_p_values.into_pyarray(py))?;
    fields.set_item("cell_q_values", test.cell_q_values.into_pyarray(py))?;
    fields.set_item("uncorrected_p_values", test.uncorrected_p_values.into_pyarray(py))?;
    fields.set_item("scheme", scheme)?;
    fields.set_item("dropped", test.dropped_covariates)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn permutation_test(
    py: Python<'_>,
    problem: Problem,
    draws: Draws,
) -> PyResult<Vec<Fields<'_>>> {
    let tests = problem.run(py, LONG, |data, taus, options| {
        pqtr::permutation_test(data, taus, &draws.into(), &options)
    })?;
    tests.into_iter().map(|test| describe_test(py, test)).collect()
}

#[pyfunction]
pub(crate) fn difference_test(
    py: Python<'_>,
    problem: Problem,
    draws: Draws,
) -> PyResult<Fields<'_>> {
    let test = problem.run(py, LONG, |data, taus, options| {
        pqtr::difference_test(data, taus, &draws.into(), &options)
    })?;
    describe_test(py, test)
}

/// The confidence limits of an estimate, its standard error and its degrees of freedom.
#[pyfunction]
pub(crate) fn effect_interval(effect: (f64, f64, f64), level: f64) -> PyResult<[f64; 2]> {
    let (estimate, std_error, degrees_of_freedom) = effect;
    Effect { estimate, std_error, degrees_of_freedom, doubt: None }
        .interval(level)
        .map_err(to_python)
}

#[pyfunction]
pub(crate) fn bootstrap(
    py: Python<'_>,
    problem: Problem,
    u: Option<Vec<usize>>,
    draws: Draws,
) -> PyResult<(Vec<Fields<'_>>, Vec<Fields<'_>>)> {
    let results = problem.run(py, LONG, |data, taus, options| {
        pqtr::bootstrap(data, taus, &draws.into(), &Options { u, ..options })
    })?;
    let (mut fits, mut described) = (Vec::new(), Vec::new());
    for result in results {
        let doubt = |doubt| match doubt {
            Doubt::Dropped => "dropped",
            Doubt::Scarce => "scarce",
            _ => "confounded",
        };
        let effect =
            |e: &Effect| (e.estimate, e.std_error, e.degrees_of_freedom, e.doubt.map(doubt));
        let fields = PyDict::new(py);
        fields.set_item("std_errors", result.std_errors.into_pyarray(py))?;
        fields.set_item("sign_stability", result.sign_stability.into_pyarray(py))?;
        fields.set_item("failures", result.failures)?;
        fields.set_item("_effects", result.effects.iter().map(effect).collect::<Vec<_>>())?;
        described.push(fields);
        fits.push(result.fit);
    }
    Ok((describe(py, fits)?, described))
}

fn describe_validation<'py>(py: Python<'py>, found: &Validation) -> PyResult<Fields<'py>> {
    let figures = |p: &Performance| (p.subjects, p.loss, p.baseline_loss, p.gain, p.below);
    let each = |levels: &Vec<Performance>| levels.iter().map(figures).collect::<Vec<_>>();
    let fields = PyDict::new(py);
    fields.set_item("_overall", each(&found.overall))?;
    fields.set_item("_by_fold", found.by_fold.iter().map(each).collect::<Vec<_>>())?;
    fields.set_item("_us", &found.u)?;
    fields.set_item("_predictions", PyArray2::from_array(py, &found.predictions))?;
    fields.set_item("folds", labels(py, &found.folds))?;
    fields.set_item("dropped", &found.dropped_covariates)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn cross_validate(
    py: Python<'_>,
    problem: Problem,
    recipe: Recipe,
    split: Split,
) -> PyResult<Fields<'_>> {
    let found = problem.run(py, LONG, |data, taus, options| {
        let (method, options) = recipe.with(options);
        pqtr::cross_validate(data, taus, &method, &split.into(), &options)
    })?;
    describe_validation(py, &found)
}

/// The problem's one level is the coverage. Gives the fits, the validation, and the margin
/// with the two widths.
#[pyfunction]
pub(crate) fn prediction_intervals(
    py: Python<'_>,
    problem: Problem,
    recipe: Recipe,
    split: Split,
) -> PyResult<(Vec<Fields<'_>>, Fields<'_>, [f64; 3])> {
    let found = problem.run(py, LONG, |data, coverage, options| {
        let (method, options) = recipe.with(options);
        pqtr::prediction_intervals(data, coverage[0], &method, &split.into(), &options)
    })?;
    let figures = [found.margin, found.width, found.baseline_width];
    Ok((describe(py, found.fits)?, describe_validation(py, &found.validation)?, figures))
}

#[pyfunction]
pub(crate) fn widen(py: Python<'_>, quantiles: Matrix, margin: f64) -> Bound<'_, PyArray2<f64>> {
    pqtr::widen(quantiles.view(), margin).into_pyarray(py)
}
