//! The spread of the whole fit over resamples of the subjects.

use ndarray::{Array1, ArrayD, Zip};
use rand::RngExt;

use super::effects::{Effect, Effects};
use super::resampling::Resampling;
use crate::error::{Error, Result, invalid};
use crate::linalg::largest;
use crate::method::{Fit, Fitted, Method, Replicate};
use crate::study::{Data, Workload};
use crate::tensor::{batch_size, cells};

const FEWEST_GROUPS: usize = 5;

/// The result of [`bootstrap`] at one level.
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
    /// The replicates that could not be fitted, and were left out.
    pub failures: usize,
}

/// Sums over replicates. Coefficients enter as changes from the fit's, in units of its largest.
struct Running<F> {
    fit: F,
    coef: ArrayD<f64>,
    unit: f64,
    changes: ArrayD<f64>,
    squares: ArrayD<f64>,
    agreements: ArrayD<f64>,
    /// For each subject, over the replicates that did not draw it.
    held_out: Array1<f64>,
    absences: Array1<f64>,
}

/// Refits everything, tuning included, to resamples of the subjects or of whole groups.
///
/// For [`Options`](crate::Options), a batch of replicates shares two passes over the arrays.
pub fn bootstrap<M: Method>(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    method: &M,
) -> Result<Vec<Bootstrap<M::Fit>>> {
    let control = &data.checked(taus, 1 << 8, method.control())?;
    let method = &method.with_control(control.without_progress());
    data.refuse_weights()?;
    let groups = &resampling.checked_groups("replicates", data.y.len())?;
    if groups.len() < FEWEST_GROUPS {
        let (argument, what) = match resampling.groups {
            Some(_) => ("groups", "to resample (put fewer sites in Z instead)"),
            None => ("X", "subjects to resample"),
        };
        return Err(invalid(argument, format!("at least {FEWEST_GROUPS} {what}"), groups.len()));
    }
    let folds = &resampling.folds(groups.len());
    let fits = method.fit(data, taus, folds)?;
    let (levels, scores) = (taus.len(), fits[0].linear()?.model.core.len());
    let mut running = fits.into_iter().map(Running::new).collect::<Result<Vec<_>>>()?;
    let one =
        Workload { samples: 1, levels, scores, more: resampling.count * (8 + 2 * data.z.ncols()) };
    let batch = batch_size(data.x, resampling.count, one.each(data) as usize);
    Workload { samples: batch, ..one }.check(data, control)?;
    control.expect(resampling.count.div_ceil(batch) + 1);
    control.enter(|| {
        let mut failures = Vec::new();
        for first in (0..resampling.count).step_by(batch) {
            let draws = first..resampling.count.min(first + batch);
            let counts: Vec<_> = draws.map(|draw| counts(groups, resampling, draw)).collect();
            let replicates = refit(&counts, &|counts| method.refit(data, taus, folds, counts))?;
            for (replicate, counts) in replicates.into_iter().zip(&counts) {
                match replicate {
                    Ok(levels) => {
                        running.iter_mut().zip(levels).for_each(|(sums, one)| sums.add(one, counts))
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
        let effects = Effects::new(data, groups, resampling, method)?;
        let results =
            control.map(running, |sums| sums.finish(&effects, resampling.count, failures.len()));
        control.advance(1);
        results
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
    fn new(fit: F) -> Result<Self> {
        let Fit { model, fitted, .. } = fit.linear()?;
        let (zeros, none) = (&model.coef * 0.0, Array1::zeros(fitted.len()));
        let unit = largest(cells(&model.coef)).max(f64::MIN_POSITIVE);
        let (changes, squares, held_out) = (zeros.clone(), zeros.clone(), none.clone());
        let coef = model.coef.clone();
        Ok(Self { fit, coef, unit, changes, squares, agreements: zeros, held_out, absences: none })
    }

    fn add(&mut self, Replicate { coef, latent }: Replicate, counts: &Array1<f64>) {
        let (scale, mean) = (1.0 / self.unit, latent.mean().unwrap_or(0.0));
        let sums = Zip::from(&mut self.changes).and(&mut self.squares).and(&mut self.agreements);
        sums.and(&coef).and(&self.coef).for_each(|changes, squares, agreements, new, old| {
            let (new, old) = (new * scale, old * scale);
            *changes += new - old;
            *squares += (new - old) * (new - old);
            *agreements += f64::from(new * old > 0.0);
        });
        for subject in (0..counts.len()).filter(|&subject| counts[subject] == 0.0) {
            self.held_out[subject] += latent[subject] - mean;
            self.absences[subject] += 1.0;
        }
    }

    fn finish(self, effects: &Effects, replicates: usize, failures: usize) -> Result<Bootstrap<F>> {
        let count = (replicates - failures) as f64;
        let variances = (self.squares - self.changes.pow2() / count) / (count - 1.0);
        let held_out = self.held_out / self.absences.mapv(|absences| absences.max(1.0));
        Ok(Bootstrap {
            std_errors: variances.mapv(|variance| self.unit * variance.max(0.0).sqrt()),
            sign_stability: self.agreements / count,
            effects: effects.at(self.fit.linear()?.model.tau, &held_out)?,
            fit: self.fit,
            failures,
        })
    }
}
