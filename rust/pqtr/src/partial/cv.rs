//! The choice of `u` by cross-validation.

use super::fit::complete;
use super::options::{Options, Ties, per_axis};
use super::reduction::{Plan, Reduction};
use super::regression::regress;
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::method::Fit;
use crate::quantile::Solver;
use crate::study::{Data, Folds, Sample, Workload};

/// The largest `d` in the default grid.
const MAX_DEFAULT: usize = 12;
const MOST_CANDIDATES: usize = 10_000;
const MOST_RIDGES: usize = 100;

/// The settings of [`fit_cv`], which are also its [`Method`](crate::Method).
///
/// Build it with `..CvOptions::default()`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct CvOptions {
    /// The values of [`Options::u`] to try. By default `(d, …, d)` for `d` from 1 to at most 12.
    pub u_grid: Option<Vec<Vec<usize>>>,
    /// As [`Options::ridge`].
    pub ridge: f64,
    /// Values of `ridge` to choose among, in its place.
    pub ridge_grid: Option<Vec<f64>>,
    /// As [`Options::ties`].
    pub ties: Ties,
    /// As [`Options::solver`].
    pub solver: Solver,
    /// Threads and interruption.
    pub control: Control,
}

impl CvOptions {
    pub(super) fn at(&self, u: Option<Vec<usize>>, ridge: f64) -> Options {
        let Self { ties, solver, .. } = *self;
        Options { u, ridge, ties, solver, control: self.control.clone() }
    }
}

impl Default for CvOptions {
    fn default() -> Self {
        let Options { ridge, ties, solver, control, .. } = Options::default();
        Self { u_grid: None, ridge_grid: None, ridge, ties, solver, control }
    }
}

/// One value of `u` and how it did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The number of directions on each axis.
    pub u: Vec<usize>,
    /// The mean over folds of the summed held-out check loss, or why it failed in some fold.
    pub loss: Result<f64>,
}

/// The result of [`fit_cv`] at one level.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CvFit {
    /// The first candidate with the least loss, refitted to all subjects.
    pub fit: Fit,
    /// The grid, in order, at the chosen `ridge`.
    pub candidates: Vec<Candidate>,
    /// The first value of `ridge` with the least loss.
    pub ridge: f64,
    /// Each value of `ridge`, and the least loss of a candidate at it.
    pub ridge_losses: Vec<(f64, f64)>,
    /// The fold of each subject, from 0.
    pub folds: Vec<usize>,
}

impl AsRef<Fit> for CvFit {
    fn as_ref(&self) -> &Fit {
        &self.fit
    }
}

/// Chooses `u`, and `ridge` if it has a grid, for each level by cross-validation, and refits.
///
/// Each fold redoes the whole fit on its training subjects, yet all folds, candidates and levels
/// share two passes over the arrays for each `ridge`.
///
/// ```
/// use ndarray::{Array3, Axis, s};
/// use pqtr::{CvOptions, Data, Folds, Subjects};
///
/// let scans = Array3::from_shape_fn((80, 5, 4), |(i, j, k)| ((i * i * (j + 7 * k + 1)) as f64).sin());
/// let y = &scans.slice(s![.., 0, 0]) + &scans.slice(s![.., 1, 1]);
/// let x = Subjects::from_array(scans.view(), Axis(0))?;
/// let grid = CvOptions { u_grid: Some(vec![vec![1], vec![4]]), ..CvOptions::default() };
/// let tuned = pqtr::fit_cv(&Data::new(&x, y.view()), &[0.5], &Folds::default(), &grid)?;
/// assert_eq!(tuned[0].fit.model.core.shape(), [4, 4]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn fit_cv(data: &Data, taus: &[f64], folds: &Folds, cv: &CvOptions) -> Result<Vec<CvFit>> {
    let mut ridges = at_each_ridge(data, taus, folds, cv)?.into_iter();
    let mut chosen = ridges.next().unwrap_or_default();
    for fits in ridges {
        for (best, mut fit) in chosen.iter_mut().zip(fits) {
            let (own, mut tried) = (fit.ridge_losses[0], std::mem::take(&mut best.ridge_losses));
            if tried.iter().all(|earlier| own.1 < earlier.1) {
                std::mem::swap(best, &mut fit);
            }
            tried.push(own);
            best.ridge_losses = tried;
        }
    }
    Ok(chosen)
}

/// For each value of `ridge`, its fit at each level.
pub(super) fn at_each_ridge(
    data: &Data,
    taus: &[f64],
    folds: &Folds,
    cv: &CvOptions,
) -> Result<Vec<Vec<CvFit>>> {
    let ridges = cv.ridge_grid.clone().unwrap_or(vec![cv.ridge]);
    if !(1..=MOST_RIDGES).contains(&ridges.len()) {
        return Err(invalid("ridge", format!("from 1 to {MOST_RIDGES} values"), ridges.len()));
    }
    let checked = ridges.into_iter().map(|ridge| cv.at(None, ridge).checked(data, taus, 16));
    checked
        .collect::<Result<Vec<_>>>()?
        .iter()
        .map(|options| choose_u(data, taus, folds, cv, options))
        .collect()
}

fn choose_u(
    data: &Data,
    taus: &[f64],
    folds: &Folds,
    cv: &CvOptions,
    options: &Options,
) -> Result<Vec<CvFit>> {
    let control = &options.control;
    let groups = &folds.assign(data.y.len())?;
    let samples = &Sample::all_and_each_fold(data, groups, control)?;
    let grid = grid(cv, data.x.shape(), samples)?;
    let widest = widest(&grid, samples)?;
    let scores = widest.iter().product();
    Workload { samples: samples.len(), levels: taus.len(), scores, more: 0 }
        .check(data, control)?;

    control.enter(|| {
        let plan = Plan { data, groups, samples, taus, u: Some(&widest), options };
        let (x_mean, reductions) = plan.reduce()?;
        control.map(taus.iter().enumerate(), |(level, &tau)| {
            let own: Vec<_> = reductions.iter().skip(level).step_by(taus.len()).collect();
            // The largest regressions go first, so that no thread is left with one at the end.
            let mut candidates = control.map(grid.iter().rev(), |u| score(&plan, &own, u, tau))?;
            candidates.reverse();
            let (u, loss) = best(&candidates)?;
            let fit = complete(data, &samples[0], own[0], &x_mean, u, tau, options)?;
            let (ridge, folds) = (options.ridge, groups.clone());
            Ok(CvFit { fit, candidates, ridge, ridge_losses: vec![(ridge, loss)], folds })
        })
    })
}

fn grid(cv: &CvOptions, shape: &[usize], samples: &[Sample]) -> Result<Vec<Vec<usize>>> {
    match &cv.u_grid {
        Some(grid) if grid.is_empty() => Err(invalid("u_grid", "at least one candidate", "none")),
        Some(grid) if grid.len() > MOST_CANDIDATES => {
            Err(invalid("u_grid", format!("at most {MOST_CANDIDATES} candidates"), grid.len()))
        }
        Some(grid) => grid.iter().map(|u| per_axis("u_grid", u, shape)).collect(),
        None => {
            let last = samples[0].root_of_room(shape, MAX_DEFAULT + 1) - 1;
            let smallest = samples.iter().map(|sample| sample.y.len()).min().unwrap_or(0);
            let fits =
                |u: &Vec<usize>| samples[0].base().count() + u.iter().product::<usize>() < smallest;
            let larger = (2..=last).map_while(|d| per_axis("u_grid", &[d], shape).ok());
            Ok(std::iter::once(vec![1; shape.len()]).chain(larger.filter(fits)).collect())
        }
    }
}

/// The most directions on each axis among the candidates that every fold has room for.
fn widest(grid: &[Vec<usize>], samples: &[Sample]) -> Result<Vec<usize>> {
    let room =
        |u: &Vec<usize>| samples.iter().try_for_each(|s| s.check_room(u).map_err(|e| s.blame(e)));
    let wider = |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(&a, b)| a.max(b)).collect();
    match grid.iter().filter(|u| room(u).is_ok()).cloned().reduce(wider) {
        Some(widest) => Ok(widest),
        None => room(&grid[0]).map(|()| Vec::new()).map_err(|e| Error::NoCandidate(Box::new(e))),
    }
}

/// The mean held-out loss of a candidate, given each sample's reduction.
fn score(plan: &Plan, reductions: &[&Reduction], u: &[usize], tau: f64) -> Result<Candidate> {
    let Plan { data, groups, samples, options, .. } = *plan;
    let losses =
        options.control.map(samples.iter().zip(reductions).skip(1), |(sample, reduction)| {
            let regression = regress(data, sample, reduction, u, tau, options)
                .map_err(|e| sample.blame(e))?
                .rest;
            if !regression.converged {
                return Err(sample.blame(Error::Breakdown("the quantile regression")));
            }
            let held_out = (0..groups.len()).filter(|&i| Some(groups[i]) == sample.left_out);
            Ok(data.loss(held_out, &sample.for_tuning(data, regression.predictions, tau), tau))
        });
    options.control.check()?;
    let loss = losses.map(|losses| losses.iter().sum::<f64>() / losses.len() as f64);
    Ok(Candidate { u: u.to_vec(), loss })
}

fn best(candidates: &[Candidate]) -> Result<(&[usize], f64)> {
    let loss = |candidate: &&Candidate| *candidate.loss.as_ref().unwrap_or(&f64::INFINITY);
    let least =
        candidates.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or(&candidates[0]);
    match &least.loss {
        Ok(loss) => Ok((&least.u, *loss)),
        Err(error) => Err(Error::NoCandidate(Box::new(error.clone()))),
    }
}
