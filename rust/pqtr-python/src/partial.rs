//! Partial quantile tensor regression.

use ndarray::{ArcArrayD, Array2, IxDyn};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pqtr::{Control, CvOptions, Data, Fit, Folds, Options, Predictor, Solver, Ties};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::{Matrix, Tensor, Vector};
use crate::runner::{run, run_watched, to_python};
use crate::scans::Scans;

/// The repeats of a job that is never brief.
pub(crate) const LONG: usize = 1 << 20;

/// The arguments that every fit takes.
#[derive(FromPyObject)]
pub(crate) struct Problem {
    x: Scans,
    y: Vector,
    z: Matrix,
    weights: Option<Vector>,
    taus: Vec<f64>,
    ridge: f64,
    maxit: usize,
    tol: f64,
    strict: bool,
    n_jobs: Option<isize>,
    watcher: Option<Py<PyAny>>,
}

impl Problem {
    pub(crate) fn run<T: Send + 'static>(
        mut self,
        py: Python<'_>,
        repeats: usize,
        job: impl FnOnce(&Data, &[f64], Options) -> pqtr::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let brief = self.x.is_brief(repeats * self.taus.len(), self.z.view().ncols());
        run_watched(py, self.n_jobs, brief, self.watcher.take(), move |control| {
            let ties = if self.strict { Ties::Strict } else { Ties::Share };
            let solver = Solver { maxit: self.maxit, tol: self.tol };
            let options = Options { u: None, ridge: self.ridge, ties, solver, control };
            self.x.with_source(&options.control.clone(), |x| {
                let data = Data::new(x, self.y.view()).with_covariates(self.z.view());
                let weighted =
                    self.weights.as_ref().map(|weights| data.with_weights(weights.view()));
                job(&weighted.unwrap_or(data), &self.taus, options)
            })
        })
    }
}

/// The number of folds, their labels, the groups and the seed.
#[derive(FromPyObject)]
pub(crate) struct Split(usize, Option<Vec<usize>>, Option<Vec<usize>>, u64);

impl From<Split> for Folds {
    fn from(Split(count, labels, groups, seed): Split) -> Self {
        Self { count, labels, groups, seed }
    }
}

pub(crate) fn labels<'py>(py: Python<'py>, labels: &[usize]) -> Bound<'py, PyArray1<i64>> {
    PyArray1::from_iter(py, labels.iter().map(|&label| label as i64))
}

/// The fields of each Python `Fit`, which share one mean array.
pub(crate) fn describe(py: Python<'_>, fits: Vec<Fit>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let mut x_mean = ArcArrayD::default(IxDyn(&[0]));
    let mut described = Vec::new();
    for Fit { model, scores, fitted, residuals, loss, dropped_covariates, converged, .. } in fits {
        let fields = PyDict::new(py);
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
        described.push(fields);
        x_mean = model.x_mean;
    }
    let x_mean = x_mean.into_owned().into_pyarray(py);
    described.iter().try_for_each(|fields| fields.set_item(intern!(py, "x_mean"), &x_mean))?;
    Ok(described)
}

#[pyfunction]
pub(crate) fn fit(
    py: Python<'_>,
    problem: Problem,
    u: Option<Vec<usize>>,
) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let fits = problem.run(py, 1, |data, taus, options| {
        pqtr::fit_quantiles(data, taus, &Options { u, ..options })
    })?;
    describe(py, fits)
}

#[pyfunction]
pub(crate) fn fit_cv(
    py: Python<'_>,
    problem: Problem,
    u_grid: Option<Vec<Vec<usize>>>,
    split: Split,
) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let cv = CvOptions::new(u_grid, split.into());
    let tuned = problem
        .run(py, LONG, move |data, taus, options| pqtr::fit_cv(data, taus, &cv, &options))?;
    let (fits, searches): (_, Vec<_>) =
        tuned.into_iter().map(|one| (one.fit, (one.candidates, one.folds))).unzip();
    let described = describe(py, fits)?;
    for (fields, (candidates, folds)) in described.iter().zip(searches) {
        let (grid, failures) = (pyo3::types::PyList::empty(py), PyDict::new(py));
        for candidate in &candidates {
            let u = PyTuple::new(py, &candidate.u)?;
            grid.append(&u)?;
            if let Err(error) = &candidate.loss {
                failures.set_item(u, error.to_string())?;
            }
        }
        let losses: Vec<f64> =
            candidates.into_iter().map(|c| c.loss.unwrap_or(f64::INFINITY)).collect();
        fields.set_item("u_grid", grid)?;
        fields.set_item("cv_loss", losses.into_pyarray(py))?;
        fields.set_item("cv_failures", failures)?;
        fields.set_item("folds", labels(py, &folds))?;
    }
    Ok(described)
}

#[pyfunction]
pub(crate) fn fit_refined(
    py: Python<'_>,
    problem: Problem,
    split: Split,
) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let refined = problem.run(py, LONG, move |data, taus, options| {
        pqtr::fit_refined(data, taus, &split.into(), &options)
    })?;
    let (fits, searches): (_, Vec<_>) = (refined.into_iter())
        .map(|one| (one.fit, (one.rank, one.rank_losses, one.trials, one.folds)))
        .unzip();
    let described = describe(py, fits)?;
    for (fields, (rank, losses, trials, folds)) in described.iter().zip(searches) {
        let trials = trials.iter().map(|t| (t.prior.name(), t.tau, t.penalty, t.loss, t.weight));
        fields.set_item("rank", rank)?;
        fields.set_item("cv_loss", losses.into_pyarray(py))?;
        fields.set_item("_trials", trials.collect::<Vec<_>>())?;
        fields.set_item("folds", labels(py, &folds))?;
    }
    Ok(described)
}

/// What a prediction reads from a Python `Fit`.
#[derive(FromPyObject)]
pub(crate) struct Fitted {
    tau: f64,
    alpha: f64,
    gamma: Vector,
    coef: Tensor,
    x_mean: Tensor,
    z_mean: Vector,
}

impl Fitted {
    fn predictor(&self) -> Predictor<'_> {
        let (gamma, z_mean) = (self.gamma.view(), self.z_mean.view());
        let (coef, x_mean) = (self.coef.view(), self.x_mean.view());
        Predictor { tau: self.tau, alpha: self.alpha, gamma, coef, x_mean, z_mean }
    }
}

#[pyfunction]
pub(crate) fn predict(
    py: Python<'_>,
    fits: Vec<Fitted>,
    x: Scans,
    z: Matrix,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let predictions = run(py, n_jobs, x.is_brief(1, 0), move |control: Control| {
        let models: Vec<_> = fits.iter().map(Fitted::predictor).collect();
        x.with_source(&control, |x| pqtr::predict_quantiles(&models, x, Some(z.view()), &control))
    })?;
    Ok(predictions.into_pyarray(py))
}

#[pyfunction]
pub(crate) fn uncross(
    py: Python<'_>,
    quantiles: Matrix,
    taus: Vec<f64>,
) -> PyResult<(Bound<'_, PyArray2<f64>>, usize)> {
    let mut sorted: Array2<f64> = quantiles.view().to_owned();
    let crossings = pqtr::uncross(sorted.view_mut(), &taus).map_err(to_python)?;
    Ok((sorted.into_pyarray(py), crossings))
}

/// The latent scores of new subjects.
#[pyfunction]
pub(crate) fn project(
    py: Python<'_>,
    centre: Tensor,
    directions: Vec<Matrix>,
    x: Scans,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let scores = run(py, n_jobs, x.is_brief(1, 0), move |control| {
        let directions: Vec<_> = directions.iter().map(|w| w.view().to_owned()).collect();
        x.with_source(&control, |x| pqtr::tensor::project(x, centre.view(), &directions, &control))
    })?;
    Ok(scores.into_pyarray(py))
}
