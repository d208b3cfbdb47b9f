//! The spread of the whole fit over resamples of the subjects.

use ndarray::{Array1, Array2, ArrayD, Zip};
use rand::RngExt;

use super::effects::{Effect, effects};
use super::resampling::Resampling;
use super::survey::Survey;
use crate::checks::check_taus;
use crate::error::{Error, Result, invalid};
use crate::linalg::largest;
use crate::method::{Fit, Fitted, Method, Replicate};
use crate::study::{Data, Workload};
use crate::tensor::{batch_size, cells};

const FEWEST_GROUPS: usize = 5;

/// The result of [`bootstrap`](crate::bootstrap) at one level.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bootstrap<F = Fit> {
    /// The fit to the subjects as they are.
    pub fit: F,
    /// The standard deviation of each coefficient over the replicates. The estimate is biased, so
    /// this gives no confidence interval.
    pub std_errors: ArrayD<f64>,
    /// The fraction of replicates in which each coefficient has the fit's sign; 0 where that is zero.
    pub sign_stability: ArrayD<f64>,
    /// The cross-fitted effect of each covariate.
    pub effects: Vec<Effect>,
    /// The factor on each subject's weight: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// The replicates that could not be fitted, and were left out.
    pub failures: usize,
}

/// Sums over replicates. Coefficients enter as changes from the fit's, in units of its largest.
struct Running<F> {
    fit: F,
    unit: f64,
    changes: ArrayD<f64>,
    squares: ArrayD<f64>,
    agreements: ArrayD<f64>,
}

/// As [`bootstrap`](crate::bootstrap), with another method for the `nuisance` fits behind the covariates' effects.
pub fn bootstrap_with<M: Method>(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    method: &M,
    nuisance: &impl Method,
) -> Result<Vec<Bootstrap<M::Fit>>> {
    check_taus(taus)?;
    let control = &data.checked_with_events(taus.len() << 8, method.control())?;
    let method = &method.with_control(control.without_progress());
    let groups = &resampling.checked_groups("replicates", data.y.len())?;
    if groups.len() < FEWEST_GROUPS {
        let (argument, what) = match resampling.groups {
            Some(_) => ("groups", "to resample (put fewer sites in Z instead)"),
            None => ("X", "subjects to resample"),
        };
        return Err(invalid(argument, format!("at least {FEWEST_GROUPS} {what}"), groups.len()));
    }
    let folds = &resampling.folds(groups.len());
    let mean = |weights: &Array1<f64>| Array2::ones((1, weights.len()));
    let trust = &control.enter(|| Survey::new(data, mean, control))?.trust;
    let masses = &(data.masses_or_ones() * trust);
    let data = &data.with_masses(masses.view());
    let fits = method.fit(data, taus, folds)?;
    let (levels, scores) = (taus.len(), fits[0].linear().map_or(1, |own| own.model.core.len()));
    let mut running: Vec<_> = fits.into_iter().map(Running::new).collect();
    let one =
        Workload { samples: 1, levels, scores, more: resampling.count * (8 + 2 * data.z.ncols()) };
    let batch = batch_size(data.x, resampling.count, one.each(data) as usize);
    Workload { samples: batch, ..one }.check(data, control)?;
    control.expect(resampling.count.div_ceil(batch) + 1);
    control.enter(|| {
        let mut failures = Vec::new();
        for first in (0..resampling.count).step_by(batch) {
            let draws = first..resampling.count.min(first + batch);
            let counts: Vec<_> =
                draws.map(|draw| counts(groups, resampling, draw) * masses).collect();
            let replicates = refit(&counts, &|counts| method.refit(data, taus, folds, counts))?;
            for replicate in replicates {
                match replicate {
                    Ok(levels) => {
                        running.iter_mut().zip(levels).for_each(|(sums, one)| sums.add(one))
                    }
                    Err(error) if error.is_fatal() => return Err(error),
                    Err(error) => failures.push(error),
                }
            }
            // The survivors of many failures would be no fair sample.
            if 10 * failures.len() > resampling.count {
                return Err(Error::InReplicates(Box::new(failures.swap_remove(0))));
            }
            control.advance(1);
        }
        let nuisance = &nuisance.with_control(control.without_progress());
        let effects = effects(data, taus, groups, resampling, nuisance)?;
        control.advance(1);
        let finish = |(sums, effects): (Running<M::Fit>, _)| {
            let (std_errors, sign_stability) = sums.spread(resampling.count - failures.len());
            let (trust, failures) = (trust.clone(), failures.len());
            Bootstrap { fit: sums.fit, std_errors, sign_stability, effects, trust, failures }
        };
        Ok(running.into_iter().zip(effects).map(finish).collect())
    })
}

/// How often each subject is drawn.
fn counts(groups: &[Vec<usize>], resampling: &Resampling, draw: usize) -> Array1<f64> {
    let (mut counts, mut rng) =
        (Array1::zeros(groups.iter().map(Vec::len).sum::<usize>()), resampling.rng(draw));
    for _ in groups {
        groups[rng.random_range(0..groups.len() as u64) as usize]
            .iter()
            .for_each(|&i| counts[i] += 1.0);
    }
    counts
}

/// Each resample's fits, or why it has none. A batch that fails is halved to find the culprit.
fn refit(
    counts: &[Array1<f64>],
    together: &impl Fn(&[Array1<f64>]) -> Result<Vec<Result<Vec<Replicate>>>>,
) -> Result<Vec<Result<Vec<Replicate>>>> {
    match together(counts) {
        Err(error) if error.is_fatal() => Err(error),
        Err(error) if counts.len() == 1 => Ok(vec![Err(error)]),
        Err(_) => {
            let halves = counts.chunks(counts.len().div_ceil(2)).map(|half| refit(half, together));
            Ok(halves.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        }
        found => found,
    }
}

impl<F: Fitted> Running<F> {
    fn new(fit: F) -> Self {
        let (zeros, unit) = (fit.coef() * 0.0, largest(cells(fit.coef())).max(f64::MIN_POSITIVE));
        Self { fit, unit, changes: zeros.clone(), squares: zeros.clone(), agreements: zeros }
    }

    fn add(&mut self, Replicate { coef }: Replicate) {
        let scale = 1.0 / self.unit;
        let sums = Zip::from(&mut self.changes).and(&mut self.squares).and(&mut self.agreements);
        sums.and(&coef).and(self.fit.coef()).for_each(|changes, squares, agreements, new, old| {
            let (new, old) = (new * scale, old * scale);
            *changes += new - old;
            *squares += (new - old) * (new - old);
            *agreements += f64::from(new * old > 0.0);
        });
    }

    /// The standard errors, and the stability of the signs.
    fn spread(&self, replicates: usize) -> (ArrayD<f64>, ArrayD<f64>) {
        let count = replicates as f64;
        let variances = (&self.squares - self.changes.pow2() / count) / (count - 1.0);
        (variances.mapv(|variance| self.unit * variance.max(0.0).sqrt()), &self.agreements / count)
    }
}
