//! The estimators on arrays: each one's options from Python, and its fit for Python.

use ndarray::{ArcArrayD, IxDyn};
use numpy::{IntoPyArray, PyArray1, ToPyArray};
use pqtr::{
    Caution, Control, CvFit, CvOptions, DistributionLevel, Fit, Options, RefinedFit, Solver, Ties,
};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use crate::distribution::describe_model;

pub(crate) type Fields<'py> = Bound<'py, PyDict>;

pub(crate) enum AnyMethod {
    Plain(Options),
    Tuned(CvOptions),
    Refined(pqtr::RefinedOptions),
    Distribution(pqtr::DistributionOptions),
}

/// Evaluates `$job` with `$method` as the estimator's own type, under `$control`.
macro_rules! with_method {
    ($any:expr, $control:expr, |$method:ident| $job:expr) => {{
        use pqtr::Method as _;
        match $any {
            AnyMethod::Plain(own) => {
                let $method = &own.with_control($control);
                $job
            }
            AnyMethod::Tuned(own) => {
                let $method = &own.with_control($control);
                $job
            }
            AnyMethod::Distribution(own) => {
                let $method = &own.with_control($control);
                $job
            }
            AnyMethod::Refined(own) => {
                let $method = &own.with_control($control);
                $job
            }
        }
    }};
}
pub(crate) use with_method;

/// The Python layer's `Method`.
#[derive(FromPyObject)]
struct Record {
    name: String,
    u: Option<Vec<usize>>,
    u_grid: Option<Vec<Vec<usize>>>,
    ridge: f64,
    ridge_grid: Option<Vec<f64>>,
    strict: bool,
    maxit: usize,
    tol: f64,
}

impl FromPyObject<'_, '_> for AnyMethod {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let Record { name, u, u_grid, ridge, ridge_grid, strict, maxit, tol } = object.extract()?;
        let ties = if strict { Ties::Strict } else { Ties::Share };
        let (solver, control) = (Solver { maxit, tol }, Control::default());
        match name.as_str() {
            "pqtr" => Ok(Self::Plain(Options { u, ridge, ties, solver, control })),
            "pqtr_cv" => {
                Ok(Self::Tuned(CvOptions { u_grid, ridge, ridge_grid, ties, solver, control }))
            }
            "pqtr_refined" => Ok(Self::Refined(pqtr::RefinedOptions { control })),
            "pqtr_distribution" => Ok(Self::Distribution(pqtr::DistributionOptions { control })),
            unknown => Err(PyValueError::new_err(format!("method: unknown name {unknown}"))),
        }
    }
}

/// An estimator's result at one level.
pub(crate) trait Described: Send {
    /// Sets its kind and its own fields, and gives the part that all linear estimators have.
    fn own_fields(self: Box<Self>, fields: &Fields<'_>) -> PyResult<Option<Fit>>;
}

pub(crate) fn boxed(fits: Vec<impl Described + 'static>) -> Vec<Box<dyn Described>> {
    fits.into_iter().map(|fit| Box::new(fit) as _).collect()
}

/// The fields of each Python `Fit`, which share one mean array.
pub(crate) fn describe(py: Python<'_>, fits: Vec<Box<dyn Described>>) -> PyResult<Vec<Fields<'_>>> {
    let mut x_mean = ArcArrayD::default(IxDyn(&[0]));
    let (mut described, mut linear) = (Vec::new(), Vec::new());
    for fit in fits {
        let fields = PyDict::new(py);
        described.push(fields.clone());
        let Some(fit) = fit.own_fields(&fields)? else { continue };
        let Fit {
            model,
            scores,
            fitted,
            residuals,
            loss,
            dropped_covariates,
            converged,
            cautions,
            ..
        } = fit;
        let directions = model.directions.into_iter().map(|w| w.into_pyarray(py));
        fields.set_item(intern!(py, "tau"), model.tau)?;
        fields.set_item(intern!(py, "coef"), model.coef.into_pyarray(py))?;
        fields.set_item(intern!(py, "core"), model.core.into_pyarray(py))?;
        fields.set_item(intern!(py, "W"), directions.collect::<Vec<_>>())?;
        fields.set_item(intern!(py, "alpha"), model.alpha)?;
        fields.set_item(intern!(py, "gamma"), model.gamma.into_pyarray(py))?;
        fields.set_item(intern!(py, "z_mean"), model.z_mean.into_pyarray(py))?;
        fields.set_item(intern!(py, "scores"), scores.into_pyarray(py))?;
        fields.set_item(intern!(py, "fitted"), fitted.into_pyarray(py))?;
        fields.set_item(intern!(py, "residuals"), residuals.into_pyarray(py))?;
        fields.set_item(intern!(py, "loss"), loss)?;
        fields.set_item(intern!(py, "converged"), converged)?;
        fields.set_item(intern!(py, "dropped"), dropped_covariates)?;
        fields.set_item(
            intern!(py, "cautions"),
            cautions.into_iter().map(caution).collect::<Vec<_>>(),
        )?;
        linear.push(fields);
        x_mean = model.x_mean;
    }
    let x_mean = x_mean.into_owned().into_pyarray(py);
    linear.iter().try_for_each(|fields| fields.set_item(intern!(py, "x_mean"), &x_mean))?;
    Ok(described)
}

/// Its kind, and the subjects or the axis that it is about.
fn caution(caution: Caution) -> (&'static str, Vec<usize>) {
    match caution {
        Caution::WildSubjects(subjects) => ("wild subjects", subjects),
        Caution::MixedUnits(axis) => ("mixed units", vec![axis]),
        Caution::Tied => ("tied", Vec::new()),
        _ => ("other", Vec::new()),
    }
}

impl Described for Fit {
    fn own_fields(self: Box<Self>, fields: &Fields<'_>) -> PyResult<Option<Fit>> {
        fields.set_item(intern!(fields.py(), "kind"), intern!(fields.py(), "pqtr"))?;
        Ok(Some(*self))
    }
}

impl Described for CvFit {
    fn own_fields(self: Box<Self>, fields: &Fields<'_>) -> PyResult<Option<Fit>> {
        let py = fields.py();
        let (mut grid, mut losses, failures) = (Vec::new(), Vec::new(), PyDict::new(py));
        for candidate in self.candidates {
            let u = PyTuple::new(py, candidate.u)?;
            if let Err(error) = &candidate.loss {
                failures.set_item(&u, error.to_string())?;
            }
            grid.push(u);
            losses.push(candidate.loss.unwrap_or(f64::INFINITY));
        }
        fields.set_item("kind", "pqtr_cv")?;
        fields.set_item("u_grid", grid)?;
        fields.set_item("ridge", self.ridge)?;
        fields.set_item("ridge_loss", self.ridge_losses.into_py_dict(py)?)?;
        fields.set_item("cv_loss", losses.into_pyarray(py))?;
        fields.set_item("cv_failures", failures)?;
        fields.set_item("folds", labels(py, &self.folds))?;
        Ok(Some(self.fit))
    }
}

#[derive(IntoPyObject)]
struct Trial {
    prior: &'static str,
    target: &'static str,
    tau: f64,
    penalty: f64,
    cv_loss: f64,
    weight: f64,
}

fn trials(all: &[pqtr::Trial]) -> Vec<Trial> {
    let trial = |&pqtr::Trial { prior, target, tau, penalty, loss, weight, .. }: &pqtr::Trial| {
        let target = if target == pqtr::Target::Ranks { "ranks" } else { "outcome" };
        Trial { prior: prior.name(), target, tau, penalty, cv_loss: loss, weight }
    };
    all.iter().map(trial).collect()
}

impl Described for DistributionLevel {
    fn own_fields(self: Box<Self>, fields: &Fields<'_>) -> PyResult<Option<Fit>> {
        let (py, fit) = (fields.py(), &*self.fit);
        fields.set_item("kind", "pqtr_distribution")?;
        fields.set_item("tau", self.tau)?;
        fields.set_item("_model", describe_model(py, &fit.model)?)?;
        fields.set_item("coef", fit.coef.to_pyarray(py))?;
        fields.set_item("spread_coef", fit.spread_coef.to_pyarray(py))?;
        fields.set_item("gamma", fit.gamma.to_pyarray(py))?;
        fields.set_item("locations", fit.locations.to_pyarray(py))?;
        fields.set_item("spreads", fit.spreads.to_pyarray(py))?;
        fields.set_item("_trials", trials(&fit.trials))?;
        fields.set_item("trust", fit.trust.to_pyarray(py))?;
        fields.set_item("folds", labels(py, &fit.folds))?;
        fields.set_item("dropped", &fit.dropped_covariates)?;
        fields.set_item("converged", fit.converged)?;
        fields
            .set_item("cautions", fit.cautions.iter().cloned().map(caution).collect::<Vec<_>>())?;
        Ok(None)
    }
}

impl Described for RefinedFit {
    fn own_fields(self: Box<Self>, fields: &Fields<'_>) -> PyResult<Option<Fit>> {
        fields.set_item("kind", "pqtr_refined")?;
        fields.set_item("rank", self.rank)?;
        fields.set_item("_is_tied", self.fit.cautions.contains(&Caution::Tied))?;
        fields.set_item("trust", self.trust.into_pyarray(fields.py()))?;
        fields.set_item("_trials", trials(&self.trials))?;
        fields.set_item("folds", labels(fields.py(), &self.folds))?;
        fields.set_item("cv_loss", self.rank_losses.into_pyarray(fields.py()))?;
        Ok(Some(self.fit))
    }
}

pub(crate) fn labels<'py>(py: Python<'py>, labels: &[usize]) -> Bound<'py, PyArray1<i64>> {
    PyArray1::from_iter(py, labels.iter().map(|&label| label as i64))
}
