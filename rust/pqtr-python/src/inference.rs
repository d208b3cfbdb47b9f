//! Tests, the bootstrap, validation and prediction intervals.

use ndarray::IxDyn;
use numpy::{IntoPyArray, PyArray2, PyArrayDyn};
use pqtr::{Control, PermutationTest, RefinedOptions, Validation};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Held, Matrix, Tensor};
use crate::errors::to_python;
use crate::methods::{AnyMethod, Described, Fields, boxed, describe, labels, with_method};
use crate::problem::{Draws, Layout, MANY_FITS, Problem, Split};

fn describe_test(py: Python<'_>, test: PermutationTest) -> PyResult<Fields<'_>> {
    let fields = PyDict::new(py);
    fields.set_item("p_value", test.p_value)?;
    fields.set_item("correlations", test.correlations.into_pyarray(py))?;
    fields.set_item("cell_p_values", test.cell_p_values.into_pyarray(py))?;
    fields.set_item("cell_q_values", test.cell_q_values.into_pyarray(py))?;
    fields.set_item("uncorrected_p_values", test.uncorrected_p_values.into_pyarray(py))?;
    fields.set_item("cluster_p_values", test.cluster_p_values.map(|own| own.into_pyarray(py)))?;
    fields.set_item("trust", test.trust.into_pyarray(py))?;
    fields.set_item("scheme", test.scheme.name())?;
    fields.set_item("dropped", test.dropped_covariates)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn permutation_test(
    py: Python<'_>,
    problem: Problem,
    taus: Vec<f64>,
    draws: Draws,
) -> PyResult<Vec<Fields<'_>>> {
    let tests = problem.run(py, MANY_FITS, move |data, control| {
        pqtr::permutation_test(data, &taus, &draws.into(), &control)
    })?;
    tests.into_iter().map(|test| describe_test(py, test)).collect()
}

#[pyfunction]
pub(crate) fn difference_test(
    py: Python<'_>,
    problem: Problem,
    taus: Vec<f64>,
    draws: Draws,
) -> PyResult<Fields<'_>> {
    let test = problem.run(py, MANY_FITS, move |data, control: Control| {
        pqtr::difference_test(data, &taus, &draws.into(), &RefinedOptions { control })
    })?;
    describe_test(py, test)
}

#[pyfunction]
pub(crate) fn connected_cells(
    py: Python<'_>,
    map: Tensor,
    chosen: Held<bool, IxDyn>,
    neighbours: Layout,
) -> PyResult<Bound<'_, PyArrayDyn<usize>>> {
    Ok(pqtr::connected_cells(map.view(), chosen.view(), &neighbours.0)
        .map_err(to_python)?
        .into_pyarray(py))
}

#[derive(IntoPyObject)]
struct Effect {
    estimate: f64,
    std_error: f64,
    degrees_of_freedom: f64,
    bias: f64,
    withheld: Option<&'static str>,
}

impl From<&pqtr::Effect> for Effect {
    fn from(
        &pqtr::Effect { estimate, std_error, degrees_of_freedom, bias, withheld }: &pqtr::Effect,
    ) -> Self {
        Self {
            estimate,
            std_error,
            degrees_of_freedom,
            bias,
            withheld: withheld.map(|why| why.name()),
        }
    }
}

/// The fields of each level's bootstrap, with those of its fit under "fit".
#[pyfunction]
pub(crate) fn bootstrap(
    py: Python<'_>,
    problem: Problem,
    taus: Vec<f64>,
    method: AnyMethod,
    draws: Draws,
) -> PyResult<Vec<Fields<'_>>> {
    let (fits, spreads): (_, Vec<_>) = problem.run(py, MANY_FITS, move |data, control| {
        with_method!(method, control, |method| {
            let results = pqtr::bootstrap(data, &taus, &draws.into(), method)?.into_iter();
            Ok(results
                .map(|one| {
                    (
                        Box::new(one.fit) as Box<dyn Described>,
                        (one.std_errors, one.sign_stability, one.failures, one.effects, one.trust),
                    )
                })
                .unzip())
        })
    })?;
    let mut described = Vec::new();
    for (fit, (std_errors, stability, failures, effects, trust)) in
        describe(py, fits)?.iter().zip(spreads)
    {
        let fields = PyDict::new(py);
        fields.set_item("fit", fit)?;
        fields.set_item("std_errors", std_errors.into_pyarray(py))?;
        fields.set_item("sign_stability", stability.into_pyarray(py))?;
        fields.set_item("trust", trust.into_pyarray(py))?;
        fields.set_item("failures", failures)?;
        fields.set_item("_effects", effects.iter().map(Effect::from).collect::<Vec<_>>())?;
        described.push(fields);
    }
    Ok(described)
}

#[derive(IntoPyObject)]
struct Performance {
    subjects: usize,
    loss: f64,
    baseline_loss: f64,
    gain: f64,
    below: f64,
    absolute_error: f64,
    correlation: f64,
    concordance: f64,
}

impl From<&pqtr::Performance> for Performance {
    fn from(
        &pqtr::Performance {
            subjects,
            loss,
            baseline_loss,
            gain,
            below,
            absolute_error,
            correlation,
            concordance,
            ..
        }: &pqtr::Performance,
    ) -> Self {
        Self {
            subjects,
            loss,
            baseline_loss,
            gain,
            below,
            absolute_error,
            correlation,
            concordance,
        }
    }
}

fn describe_validation<'py>(py: Python<'py>, found: &Validation) -> PyResult<Fields<'py>> {
    let each = |levels: &Vec<_>| levels.iter().map(Performance::from).collect::<Vec<_>>();
    let fields = PyDict::new(py);
    fields.set_item("_overall", each(&found.overall))?;
    fields.set_item("_by_fold", found.by_fold.iter().map(each).collect::<Vec<_>>())?;
    fields.set_item("_influence", PyArray2::from_array(py, &found.influence))?;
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
    taus: Vec<f64>,
    method: AnyMethod,
    split: Split,
    repeats: usize,
) -> PyResult<Fields<'_>> {
    let found = problem.run(py, MANY_FITS, move |data, control| {
        with_method!(method, control, |method| pqtr::cross_validate_repeatedly(
            data,
            &taus,
            method,
            &split.into(),
            repeats
        ))
    })?;
    describe_validation(py, &found)
}

/// The standard error and the degrees of freedom for each column.
#[pyfunction]
pub(crate) fn gain_errors(influence: Matrix) -> Vec<[f64; 2]> {
    let gain = |column| pqtr::bindings::gain_from_influence(0.0, column);
    influence
        .view()
        .columns()
        .into_iter()
        .map(gain)
        .map(|own| [own.std_error, own.degrees_of_freedom])
        .collect()
}

/// [`pqtr::PredictionIntervals`] of any method.
struct Intervals {
    fits: Vec<Box<dyn Described>>,
    validation: Validation,
    margin: f64,
    width: f64,
    baseline_width: f64,
}

#[pyfunction]
pub(crate) fn prediction_intervals(
    py: Python<'_>,
    problem: Problem,
    coverage: f64,
    method: AnyMethod,
    split: Split,
) -> PyResult<Fields<'_>> {
    let found = problem.run(py, MANY_FITS, move |data, control| {
        with_method!(method, control, |method| {
            let found = pqtr::prediction_intervals(data, coverage, method, &split.into())?;
            let pqtr::PredictionIntervals { validation, margin, width, baseline_width, .. } = found;
            Ok(Intervals { fits: boxed(found.fits), validation, margin, width, baseline_width })
        })
    })?;
    let fields = PyDict::new(py);
    fields.set_item("fits", describe(py, found.fits)?)?;
    fields.set_item("validation", describe_validation(py, &found.validation)?)?;
    fields.set_item("margin", found.margin)?;
    fields.set_item("width", found.width)?;
    fields.set_item("baseline_width", found.baseline_width)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn widen(py: Python<'_>, quantiles: Matrix, margin: f64) -> Bound<'_, PyArray2<f64>> {
    pqtr::bindings::widen(quantiles.view(), margin).into_pyarray(py)
}
