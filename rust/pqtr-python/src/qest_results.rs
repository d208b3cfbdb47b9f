//! Q-estimation: predictions and diagnostics.

use ndarray::{Array, ArrayView1, Dimension};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pqtr::qest::{self, Band, Distribution, FamilyModel, Hazards, Prediction};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arrays::{Held, Matrix, Vector};
use crate::callbacks::Callback;
use crate::errors::to_python;
use crate::qest::{Observations, family};
use crate::runner::detached;

type Named<'py> = PyResult<Bound<'py, PyDict>>;
type Column<'py> = PyResult<Bound<'py, PyArray1<f64>>>;
type Table<'py> = PyResult<Bound<'py, PyArray2<f64>>>;

/// Makes some arrays without the GIL, and gives them by name.
fn named<'py, D: Dimension, const N: usize>(
    py: Python<'py>,
    job: impl FnOnce() -> pqtr::Result<[(&'static str, Array<f64, D>); N]> + Send,
) -> Named<'py> {
    let arrays = py.detach(job).map_err(to_python)?;
    arrays.map(|(name, array)| (name, array.into_pyarray(py))).into_py_dict(py)
}

fn prediction<'py>(
    py: Python<'py>,
    job: impl FnOnce() -> pqtr::Result<Prediction> + Send,
) -> Named<'py> {
    named(py, || job().map(|found| [("values", found.values), ("std_errors", found.std_errors)]))
}

fn distribution<'py>(
    py: Python<'py>,
    job: impl FnOnce() -> pqtr::Result<Distribution> + Send,
) -> Named<'py> {
    named(py, || job().map(|found| [("cdf", found.cdf), ("density", found.density)]))
}

fn view(offset: &Option<Vector>) -> Option<ArrayView1<'_, f64>> {
    offset.as_ref().map(Held::view)
}

/// A built-in family with its parameters.
#[pyclass(frozen, name = "FamilyModel")]
pub(crate) struct FittedFamily(FamilyModel);

#[pymethods]
impl FittedFamily {
    #[new]
    fn new(name: &str, coef: Vector, whole_counts: bool) -> PyResult<Self> {
        Ok(Self(FamilyModel { family: family(name)?, coef: coef.view().to_owned(), whole_counts }))
    }

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        offset: Option<Vector>,
        levels: Vec<f64>,
    ) -> Table<'py> {
        detached(py, || self.0.quantiles(design.view(), view(&offset), &levels))
    }

    fn means<'py>(&self, py: Python<'py>, design: Matrix, offset: Option<Vector>) -> Column<'py> {
        detached(py, || self.0.means(design.view(), view(&offset)))
    }

    fn distribution<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        offset: Option<Vector>,
        y: Vector,
    ) -> Named<'py> {
        distribution(py, || self.0.distribution(design.view(), view(&offset), y.view()))
    }

    fn uniform_levels<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        offset: Option<Vector>,
        y: Vector,
    ) -> Column<'py> {
        detached(py, || self.0.uniform_levels(design.view(), view(&offset), y.view()))
    }
}

#[pyfunction]
pub(crate) fn function_quantiles(
    py: Python<'_>,
    function: Py<PyAny>,
    theta: Vec<f64>,
    count: usize,
    levels: Vec<f64>,
) -> Table<'_> {
    detached(py, || qest::quantiles(&Callback(&function), &theta, count, &levels))
}

#[pyfunction]
pub(crate) fn function_distribution(
    py: Python<'_>,
    function: Py<PyAny>,
    theta: Vec<f64>,
    y: Vector,
) -> Named<'_> {
    distribution(py, || qest::distribution(&Callback(&function), &theta, y.view()))
}

#[pyfunction]
pub(crate) fn linear_predictor(
    py: Python<'_>,
    design: Matrix,
    coef: Vector,
    cov: Matrix,
) -> Named<'_> {
    prediction(py, || qest::linear_predictor(design.view(), coef.view(), cov.view()))
}

#[pyfunction]
pub(crate) fn uniformity(
    py: Python<'_>,
    rows: Observations,
    levels: Vector,
    entry_levels: Vector,
) -> Named<'_> {
    named(py, || {
        let found = qest::uniformity(&rows.response(), levels.view(), entry_levels.view())?;
        Ok([
            ("level", found.level),
            ("observed", found.observed),
            ("std_error", found.standard_error),
            ("expected", found.expected),
        ])
    })
}

#[pyfunction]
pub(crate) fn risk_table(py: Python<'_>, rows: Observations, times: Vector) -> Named<'_> {
    named(py, || {
        let found = qest::risk_table(&rows.response(), times.view())?;
        Ok([("at_risk", found.at_risk), ("events", found.events), ("censored", found.censored)])
    })
}

#[pyfunction]
pub(crate) fn concordance(py: Python<'_>, rows: Observations, risk: Vector) -> Named<'_> {
    let found =
        py.detach(|| qest::concordance(&rows.response(), risk.view())).map_err(to_python)?;
    [("estimate", found.estimate), ("std_error", found.standard_error)].into_py_dict(py)
}

/// A proportional hazards model.
#[pyclass(frozen, name = "Hazards")]
pub(crate) struct HazardsModel(Hazards);

#[pymethods]
impl HazardsModel {
    #[new]
    fn new(knots: Vector, coef: Vector, cov: Matrix) -> Self {
        Self(Hazards {
            knots: knots.view().to_vec(),
            coef: coef.view().to_owned(),
            cov: cov.view().to_owned(),
        })
    }

    fn quantiles<'py>(&self, py: Python<'py>, design: Matrix, levels: Vec<f64>) -> Table<'py> {
        detached(py, || self.0.quantiles(design.view(), &levels))
    }

    fn distribution<'py>(&self, py: Python<'py>, design: Matrix, times: Vector) -> Named<'py> {
        distribution(py, || self.0.distribution(design.view(), times.view()))
    }

    fn log_ratios<'py>(&self, py: Python<'py>, design: Matrix, reference: Vector) -> Named<'py> {
        prediction(py, || self.0.log_ratios(design.view(), reference.view()))
    }

    fn ratios<'py>(&self, py: Python<'py>, design: Matrix, reference: Vector) -> Named<'py> {
        prediction(py, || self.0.ratios(design.view(), reference.view()))
    }

    fn expected<'py>(&self, py: Python<'py>, design: Matrix, rows: Observations) -> Named<'py> {
        prediction(py, || self.0.expected(design.view(), &rows.response()))
    }

    fn survival<'py>(&self, py: Python<'py>, design: Matrix, rows: Observations) -> Named<'py> {
        prediction(py, || self.0.survival(design.view(), &rows.response()))
    }

    fn residuals<'py>(&self, py: Python<'py>, design: Matrix, rows: Observations) -> Named<'py> {
        named(py, || {
            let found = self.0.residuals(design.view(), &rows.response())?;
            Ok([("martingale", found.martingale), ("deviance", found.deviance)])
        })
    }

    fn curves<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        times: Vector,
        band: &str,
        level: f64,
    ) -> Named<'py> {
        let band = match band {
            "log" => Band::Log,
            "log-log" => Band::LogLog,
            "plain" => Band::Plain,
            unknown => return Err(PyValueError::new_err(format!("band: unknown name {unknown}"))),
        };
        named(py, || {
            let curves = self.0.curves(design.view(), times.view(), band, level)?;
            let [lower, upper] = curves.band;
            Ok([
                ("survival", curves.survival),
                ("cumhaz", curves.cumulative),
                ("cumhaz_std_errors", curves.standard_error),
                ("lower", lower),
                ("upper", upper),
            ])
        })
    }
}
