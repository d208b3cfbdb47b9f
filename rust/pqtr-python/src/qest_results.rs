//! Q-estimation: predictions and diagnostics.

use ndarray::{Array, Dimension, Ix1, Ix2};
use numpy::{IntoPyArray, PyArray, PyArray2};
use pqtr::qest::{self, Band, Hazards};
use pyo3::prelude::*;

use crate::arrays::{Held, Matrix, Vector};
use crate::callbacks::Callback;
use crate::qest::{Observations, family};
use crate::runner::{detached, to_python};

type Arrays<'py, D, const N: usize> = PyResult<[Bound<'py, PyArray<f64, D>>; N]>;

fn arrays<D: Dimension, const N: usize>(
    py: Python<'_>,
    job: impl FnOnce() -> pqtr::Result<[Array<f64, D>; N]> + Send,
) -> Arrays<'_, D, N> {
    Ok(py.detach(job).map_err(to_python)?.map(|array| array.into_pyarray(py)))
}

#[pyfunction]
pub(crate) fn family_quantiles<'py>(
    py: Python<'py>,
    name: &str,
    coef: Vector,
    design: Matrix,
    offset: Option<Vector>,
    levels: Vec<f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let family = family(name)?;
    detached(py, || {
        family.quantiles(coef.view(), design.view(), offset.as_ref().map(Held::view), &levels)
    })
}

#[pyfunction]
pub(crate) fn family_means<'py>(
    py: Python<'py>,
    name: &str,
    coef: Vector,
    design: Matrix,
    offset: Option<Vector>,
) -> PyResult<Bound<'py, PyArray<f64, Ix1>>> {
    let family = family(name)?;
    detached(py, || family.means(coef.view(), design.view(), offset.as_ref().map(Held::view)))
}

#[pyfunction]
pub(crate) fn family_distribution<'py>(
    py: Python<'py>,
    name: &str,
    coef: Vector,
    design: Matrix,
    offset: Option<Vector>,
    y: Vector,
) -> Arrays<'py, Ix1, 2> {
    let family = family(name)?;
    arrays(py, || {
        family.distribution(coef.view(), design.view(), offset.as_ref().map(Held::view), y.view())
    })
}

#[pyfunction]
pub(crate) fn function_quantiles(
    py: Python<'_>,
    function: Py<PyAny>,
    theta: Vec<f64>,
    count: usize,
    levels: Vec<f64>,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    Ok(Callback::run(py, &function, |function| qest::quantiles(function, &theta, count, &levels))?
        .into_pyarray(py))
}

#[pyfunction]
pub(crate) fn function_distribution(
    py: Python<'_>,
    function: Py<PyAny>,
    theta: Vec<f64>,
    y: Vector,
) -> Arrays<'_, Ix1, 2> {
    let found =
        Callback::run(py, &function, |function| qest::distribution(function, &theta, y.view()))?;
    Ok(found.map(|array| array.into_pyarray(py)))
}

#[pyfunction]
pub(crate) fn linear_predictor(
    py: Python<'_>,
    design: Matrix,
    coef: Vector,
    cov: Matrix,
) -> Arrays<'_, Ix1, 2> {
    arrays(py, || qest::linear_predictor(design.view(), coef.view(), cov.view()))
}

#[pyfunction]
pub(crate) fn uniformity(
    py: Python<'_>,
    rows: Observations,
    levels: Vector,
    entry_levels: Vector,
) -> Arrays<'_, Ix1, 4> {
    let table = || qest::uniformity(&rows.response(), levels.view(), entry_levels.view());
    arrays(py, || table().map(|t| [t.level, t.observed, t.standard_error, t.expected]))
}

#[pyfunction]
pub(crate) fn risk_table(py: Python<'_>, rows: Observations, times: Vector) -> Arrays<'_, Ix1, 3> {
    arrays(py, || {
        qest::risk_table(&rows.response(), times.view()).map(|t| [t.at_risk, t.events, t.censored])
    })
}

#[pyfunction]
pub(crate) fn concordance(
    py: Python<'_>,
    rows: Observations,
    risk: Vector,
) -> PyResult<(f64, f64)> {
    let found =
        py.detach(|| qest::concordance(&rows.response(), risk.view())).map_err(to_python)?;
    Ok((found.estimate, found.standard_error))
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

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        levels: Vec<f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        detached(py, || self.0.quantiles(design.view(), &levels))
    }

    fn distribution<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        times: Vector,
    ) -> Arrays<'py, Ix1, 2> {
        arrays(py, || self.0.distribution(design.view(), times.view()))
    }

    fn expected<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        rows: Observations,
    ) -> Arrays<'py, Ix1, 2> {
        arrays(py, || self.0.expected(design.view(), &rows.response()))
    }

    fn residuals<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        rows: Observations,
    ) -> Arrays<'py, Ix1, 2> {
        arrays(py, || self.0.residuals(design.view(), &rows.response()))
    }

    fn curves<'py>(
        &self,
        py: Python<'py>,
        design: Matrix,
        times: Vector,
        band: &str,
        level: f64,
    ) -> Arrays<'py, Ix2, 5> {
        let band = match band {
            "log-log" => Band::LogLog,
            "plain" => Band::Plain,
            _ => Band::Log,
        };
        arrays(py, || {
            let curves = self.0.curves(design.view(), times.view(), band, level)?;
            let [lower, upper] = curves.band;
            Ok([curves.survival, curves.cumulative, curves.standard_error, lower, upper])
        })
    }
}
