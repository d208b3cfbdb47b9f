//! The fits to tables: Q-estimation and `rq`.

use ndarray::Ix1;
use numpy::IntoPyArray;
use pqtr::qest::{self, Estimate, Failure, Family, Knots, Response, Settings, Weight, Weighting};
use pqtr::{Control, CovType, RqOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Held, Matrix, Vector};
use crate::callbacks::Callback;
use crate::errors::to_python;
use crate::runner::run;

/// The Python layer's `Observations`.
#[derive(FromPyObject)]
pub(crate) struct Observations {
    y: Vector,
    event: Option<Held<bool, Ix1>>,
    entry: Option<Vector>,
    weights: Option<Vector>,
    offset: Option<Vector>,
    cluster: Option<Vec<usize>>,
}

impl Observations {
    pub(crate) fn response(&self) -> Response<'_> {
        let [entry, weights, offset] =
            [&self.entry, &self.weights, &self.offset].map(|v| v.as_ref().map(Held::view));
        Response {
            y: self.y.view(),
            event: self.event.as_ref().map(Held::view),
            entry,
            weights,
            offset,
            cluster: self.cluster.as_deref(),
        }
    }
}

/// A weight on the quantile levels.
#[pyclass(frozen, name = "Weight")]
pub(crate) struct LevelWeight(Weight);

#[pymethods]
impl LevelWeight {
    #[staticmethod]
    fn truncated(delta_left: f64, delta_right: f64, sigma: Option<f64>) -> PyResult<Self> {
        Weight::truncated(delta_left, delta_right, sigma).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn sampled(function: Py<PyAny>) -> PyResult<Self> {
        Weight::from_function(|levels| Callback(&function).weights(levels))
            .map(Self)
            .map_err(to_python)
    }

    fn at(&self, levels: Vec<f64>) -> Vec<f64> {
        levels.into_iter().map(|tau| self.0.at(tau)).collect()
    }
}

/// The Python layer's `Controls`.
#[derive(FromPyObject)]
pub(crate) struct Controls {
    weight: Py<LevelWeight>,
    #[pyo3(from_py_with = weighting)]
    weighting: Weighting,
    #[pyo3(from_py_with = cov_type)]
    cov_type: CovType,
    resolution: Option<f64>,
    start: Option<Vec<f64>>,
    restart: bool,
    tol: f64,
    maxit: Option<usize>,
    ntau: usize,
    deriv_step: f64,
    observer: Option<Py<PyAny>>,
    n_jobs: Option<isize>,
}

impl Controls {
    fn with_settings<T>(&self, control: Control, job: impl FnOnce(&Settings) -> T) -> T {
        // Progress that cannot be shown is no reason to lose the fit.
        let observer = |iteration: usize, distance: f64| {
            self.observer
                .as_ref()
                .map(|observer| Python::try_attach(|py| observer.call1(py, (iteration, distance))));
        };
        job(&Settings {
            weight: self.weight.get().0.clone(),
            weighting: self.weighting,
            cov_type: self.cov_type,
            resolution: self.resolution,
            start: self.start.clone(),
            restart: self.restart,
            tol: self.tol,
            maxit: self.maxit,
            ntau: self.ntau,
            deriv_step: self.deriv_step,
            observer: Some(&observer),
            control,
        })
    }
}

fn weighting(name: &Bound<'_, PyAny>) -> PyResult<Weighting> {
    match name.extract()? {
        "auto" => Ok(Weighting::Automatic),
        "published" => Ok(Weighting::Published),
        "balanced" => Ok(Weighting::Balanced),
        unknown => Err(PyValueError::new_err(format!("weighting: unknown name {unknown}"))),
    }
}

fn cov_type(name: &Bound<'_, PyAny>) -> PyResult<CovType> {
    match name.extract()? {
        "adjusted" => Ok(CovType::Adjusted),
        "sandwich" => Ok(CovType::Sandwich),
        unknown => Err(PyValueError::new_err(format!("cov_type: unknown name {unknown}"))),
    }
}

pub(crate) fn family(name: &str) -> PyResult<Family> {
    Ok(match name {
        "normal" => Family::Normal,
        "log-normal" => Family::LogNormal,
        "gamma" => Family::Gamma,
        "Weibull" => Family::Weibull,
        "Poisson" => Family::Poisson,
        "negative binomial" => Family::NegativeBinomial,
        "uniform" => Family::Uniform,
        "uniform from 0" => Family::UniformFromZero,
        _ => return Err(PyValueError::new_err(format!("Q: unknown family {name}"))),
    })
}

fn describe<M>(py: Python<'_>, estimate: Estimate<M>) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    let Estimate { coef, score, cov, jacobian, .. } = estimate;
    fields.set_item("coef", coef.into_pyarray(py))?;
    fields.set_item("score", score.into_pyarray(py))?;
    fields.set_item("cov", cov.into_pyarray(py))?;
    fields.set_item("jacobian", jacobian.into_pyarray(py))?;
    fields.set_item("loss", estimate.loss)?;
    fields.set_item("dropped", estimate.dropped)?;
    fields.set_item("iterations", estimate.iterations)?;
    fields.set_item("distance", estimate.distance)?;
    fields.set_item("converged", estimate.converged)?;
    fields.set_item("degrees_of_freedom", estimate.degrees_of_freedom.into_pyarray(py))?;
    fields.set_item("influence", estimate.influence.into_pyarray(py))?;
    fields.set_item("influential", estimate.influential)?;
    fields.set_item("balanced", estimate.balanced)?;
    fields.set_item("resolution", estimate.resolution)?;
    fields.set_item("misfit", estimate.misfit.gap)?;
    fields.set_item("is_gross", estimate.misfit.is_gross())?;
    fields.set_item("failure", estimate.failure.as_ref().map(Failure::name))?;
    fields.set_item("culprits", estimate.failure.as_ref().map(Failure::parameters))?;
    fields.set_item("exact", estimate.exact)?;
    fields.set_item("identified", estimate.identified)?;
    fields.set_item("smooth", estimate.smooth)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn fit_family<'py>(
    py: Python<'py>,
    name: &str,
    design: Matrix,
    rows: Observations,
    controls: Controls,
) -> PyResult<Bound<'py, PyDict>> {
    let family = family(name)?;
    let estimate = run(py, controls.n_jobs, design.view().len() < 2000, move |control| {
        controls.with_settings(control, |settings| {
            qest::fit(family, design.view(), &rows.response(), settings)
        })
    })?;
    let (whole_counts, fields) = (estimate.model.whole_counts, describe(py, estimate)?);
    fields.set_item("_whole_counts", whole_counts)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn fit_function(
    py: Python<'_>,
    function: Py<PyAny>,
    design: Matrix,
    rows: Observations,
    controls: Controls,
) -> PyResult<Bound<'_, PyDict>> {
    let estimate = Callback::run(py, &function, |function| {
        let control = Control { serial: true, ..Control::default() };
        controls.with_settings(control, |settings| {
            qest::fit_function(function, design.view(), &rows.response(), settings)
        })
    })?;
    describe(py, estimate)
}

#[pyfunction]
pub(crate) fn fit_cox(
    py: Python<'_>,
    inner: Option<usize>,
    knots: Option<Vec<f64>>,
    design: Matrix,
    rows: Observations,
    controls: Controls,
) -> PyResult<Bound<'_, PyDict>> {
    let knots = knots.map(Knots::At).or(inner.map(Knots::Inner)).unwrap_or_default();
    let fit = run(py, controls.n_jobs, design.view().len() < 500, move |control| {
        controls.with_settings(control, |settings| {
            qest::fit_cox(design.view(), &rows.response(), &knots, settings)
        })
    })?;
    let (knots, fields) = (fit.estimate.model.knots.clone(), describe(py, fit.estimate)?);
    fields.set_item("knots", knots.into_pyarray(py))?;
    fields.set_item("means", fit.means.into_pyarray(py))?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn rq(
    py: Python<'_>,
    design: Matrix,
    rows: Observations,
    taus: Vec<f64>,
    #[pyo3(from_py_with = cov_type)] covariance: CovType,
    n_jobs: Option<isize>,
) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let fits = run(py, n_jobs, design.view().len() * taus.len() < 10_000, move |control| {
        let Response { y, weights, cluster, .. } = rows.response();
        pqtr::rq(
            design.view(),
            y,
            &taus,
            &RqOptions { weights, cluster, cov_type: covariance, control },
        )
    })?;
    let describe = |fit: pqtr::RqFit| {
        let fields = PyDict::new(py);
        fields.set_item("tau", fit.tau)?;
        fields.set_item("coef", fit.coef.into_pyarray(py))?;
        fields.set_item("cov", fit.cov.into_pyarray(py))?;
        fields.set_item("degrees_of_freedom", fit.degrees_of_freedom.into_pyarray(py))?;
        fields.set_item("influence", fit.influence.into_pyarray(py))?;
        fields.set_item("influential", fit.influential)?;
        fields.set_item("loss", fit.loss)?;
        fields.set_item("dropped", fit.dropped)?;
        fields.set_item("converged", fit.converged)?;
        Ok(fields)
    };
    fits.into_iter().map(describe).collect()
}
