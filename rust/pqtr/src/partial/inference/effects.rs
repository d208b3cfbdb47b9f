//! The covariates' effects, with the arrays' part taken from fits that never saw the subject.
//!
//! A fit's own scores have absorbed some of the noise, so its `gamma` looks more precise than it is.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::resampling::Resampling;
use crate::checks::check_share;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, dot, largest, norm};
use crate::partial::options::{Data, Options};
use crate::partial::reduction::Plan;
use crate::partial::sample::{Sample, centre};
use crate::quantile::solve;

/// A covariate follows the arrays if a held-out prediction from them has this z-score with it.
const FOLLOWS: f64 = 3.5;

/// Why a covariate gets no finite interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Doubt {
    /// The intercept and the other covariates explain it.
    Dropped,
    /// Too few subjects or groups bear on it at this level.
    Scarce,
    /// The arrays predict it and have too many cells to adjust for, so its estimate may be biased.
    Confounded,
}

/// The effect of one covariate.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    /// The cross-fitted estimate.
    pub estimate: f64,
    /// Its standard deviation under random weights.
    pub std_error: f64,
    /// One less than the effective number of independent subjects or groups that bear on it.
    pub degrees_of_freedom: f64,
    /// Why no interval would hold its level, if that is so.
    pub doubt: Option<Doubt>,
}

impl Effect {
    /// The lower and the upper confidence limit, which are infinite if there is a doubt.
    pub fn interval(&self, level: f64) -> Result<[f64; 2]> {
        check_share("level", level)?;
        let reach = match StudentsT::new(0.0, 1.0, self.degrees_of_freedom.min(1e4)) {
            Ok(t) if self.doubt.is_none() => t.inverse_cdf(0.5 + level / 2.0) * self.std_error,
            _ => f64::INFINITY,
        };
        Ok([self.estimate - reach, self.estimate + reach])
    }
}

pub(super) struct Effects<'a> {
    data: &'a Data<'a>,
    groups: &'a [Vec<usize>],
    resampling: &'a Resampling,
    options: &'a Options,
    sample: Sample,
    /// What the other covariates leave of each one in use, with a length of 1.
    own_parts: Vec<Vec<f64>>,
    /// Held-out predictions of those parts from the arrays. Adjusting for them removes, to first
    /// order, the bias that an error in the coefficient array would cause.
    proxies: Vec<Vec<f64>>,
}

impl<'a> Effects<'a> {
    pub(super) fn new(
        data: &'a Data,
        groups: &'a [Vec<usize>],
        resampling: &'a Resampling,
        options: &'a Options,
    ) -> Result<Self> {
        let sample = Sample::everyone(data, &options.control)?;
        let own_part = |(index, _): &(usize, _)| unit(sample.basis.influence(1 + index));
        let own_parts = sample.covariates.iter().map(own_part).collect();
        let mut effects =
            Self { data, groups, resampling, options, sample, own_parts, proxies: vec![] };
        if !effects.own_parts.is_empty() && 4 * effects.own_parts.len() < data.y.len() {
            effects.proxies = match effects.predict_parts() {
                Err(error) if error.is_fatal() => return Err(error),
                // A design that balances the arrays exactly has no direction to follow.
                other => other.unwrap_or_default(),
            };
        }
        Ok(effects)
    }

    /// Partial least squares of each part on the arrays, fold by fold.
    fn predict_parts(&self) -> Result<Vec<Vec<f64>>> {
        let Self { data, options, own_parts, .. } = self;
        let (control, shape) = (&options.control, data.x.shape());
        let folds = &self.resampling.folds(self.groups.len()).assign(data.y.len())?;
        let samples = &Sample::all_and_each_fold(data, folds, control)?[1..];
        let scores = |d: &usize| shape.iter().map(|len| len.min(d)).product::<usize>();
        let d = (2..=12).take_while(|d| 6 * scores(d) <= data.y.len()).last().unwrap_or(1);
        let d = if self.has_many_cells() { d.min(3) } else { d };
        let u: &Vec<usize> = &shape.iter().map(|&len| len.min(d)).collect();
        let own = |sample: &Sample, part: &Vec<f64>| {
            sample.subjects.iter().map(|&i| part[i]).collect::<Vec<_>>()
        };
        let sets =
            samples.iter().map(|s| s.as_set(own_parts.iter().map(|part| own(s, part)).collect()));
        let plan = Plan {
            data,
            groups: folds,
            samples,
            taus: &vec![0.5; own_parts.len()],
            u: Some(u),
            options,
        };
        let (_, reductions) = plan.reduce_along(sets.collect())?;
        control.map(own_parts.iter().enumerate(), |(index, part)| {
            let mut proxy = vec![0.0; part.len()];
            for (sample, all) in samples.iter().zip(reductions.chunks(own_parts.len())) {
                let scores = &all[index].scores.values;
                let training = scores.select(Axis(0), &sample.subjects);
                let mean = training.mean_axis(Axis(0)).unwrap_or_default();
                let design = Columns::from_transposed((training - &mean).t());
                let floor = 1e-8 * design.norm();
                let basis = Basis::new(design, |_, _| floor, control)?;
                let weights =
                    Array1::from(basis.coefficients(&basis.vectors.projected(&own(sample, part))));
                for i in (0..part.len()).filter(|&i| Some(folds[i]) == sample.left_out) {
                    proxy[i] = (&scores.row(i) - &mean).dot(&weights);
                }
            }
            Ok(proxy)
        })
    }

    /// Whether the arrays are too large for a regression on their leading scores to stand for them.
    fn has_many_cells(&self) -> bool {
        let inside = self.data.x.mask().map(|mask| mask.iter().filter(|&&inside| inside).count());
        3 * inside.unwrap_or(self.data.x.shape().iter().product()) > self.data.y.len()
    }

    /// The effects at one level, given the arrays' held-out part of each subject's quantile.
    pub(super) fn at(&self, tau: f64, held_out: &Array1<f64>) -> Result<Vec<Effect>> {
        let Self { sample, resampling, options, .. } = self;
        let dropped = Effect {
            estimate: 0.0,
            std_error: 0.0,
            degrees_of_freedom: 0.0,
            doubt: Some(Doubt::Dropped),
        };
        let mut effects = vec![dropped; self.data.z.ncols()];
        if sample.covariates.is_empty() {
            return Ok(effects);
        }
        let mut latent = held_out.to_vec();
        centre(&mut latent, None);
        let ones = vec![1.0; latent.len()];
        let covariates = sample.covariates.iter().map(|(_, values)| values);
        let columns: Vec<_> =
            [&ones].into_iter().chain(covariates).chain([&latent]).chain(&self.proxies).collect();
        let basis = |weights: &[f64]| {
            let rows = Array2::from_shape_fn((columns.len(), weights.len()), |(j, i)| {
                columns[j][i] * weights[i]
            });
            Basis::new(
                Columns::from_transposed(rows.view()),
                |_, length| 1e-9 * length,
                &options.control,
            )
        };
        let coefficients = |weights: &[f64]| {
            let (basis, y) = (basis(weights)?, sample.y.iter().zip(weights).map(|(y, w)| y * w));
            let solution = solve(
                &basis.vectors,
                &y.collect::<Vec<_>>(),
                tau,
                options.solver,
                &options.control,
            )?;
            Ok(basis.coefficients(&solution.coordinates))
        };
        // Exponential weights vary as a resample's counts do, but never make an indicator vanish.
        let replicates = options.control.map(resampling.count..2 * resampling.count, |draw| {
            let (mut rng, mut weights) = (resampling.rng(draw), ones.clone());
            for group in self.groups {
                let weight = -(1.0 - rng.random::<f64>()).ln() + 1e-6;
                group.iter().for_each(|&subject| weights[subject] = weight);
            }
            coefficients(&weights)
        })?;
        let (estimates, basis) = (coefficients(&ones)?, basis(&ones)?);
        for (j, (index, _)) in sample.covariates.iter().enumerate() {
            let mut values: Vec<f64> = replicates.iter().map(|all| all[1 + j]).collect();
            centre(&mut values, None);
            let std_error =
                dot(&unit(values.clone()), &values) / (values.len() as f64 - 1.0).sqrt();
            if !std_error.is_finite() {
                return Err(Error::OutOfRange { argument: "y" });
            }
            let bearing = self
                .effective_count(&self.own_parts[j])
                .min(self.effective_count(&unit(basis.influence(1 + j))));
            let mut predictions = self.proxies.get(j).into_iter().chain([&latent]);
            let doubt = if bearing * tau.min(1.0 - tau) < 1.5 {
                Some(Doubt::Scarce)
            } else if self.has_many_cells()
                && predictions.any(|p| self.follows(&self.own_parts[j], p))
            {
                Some(Doubt::Confounded)
            } else {
                None
            };
            effects[*index] = Effect {
                estimate: estimates[1 + j],
                std_error,
                degrees_of_freedom: bearing - 1.0,
                doubt,
            };
        }
        Ok(effects)
    }

    /// The number of equal groups that would share an estimate's variance as evenly as these do.
    fn effective_count(&self, influence: &[f64]) -> f64 {
        let share = |group: &Vec<usize>| group.iter().map(|&i| influence[i].powi(2)).sum::<f64>();
        1.0 / self
            .groups
            .iter()
            .map(|group| share(group).powi(2))
            .sum::<f64>()
            .max(f64::MIN_POSITIVE)
    }

    fn follows(&self, part: &[f64], prediction: &[f64]) -> bool {
        let prediction = unit(prediction.to_vec());
        let product =
            |group: &Vec<usize>| group.iter().map(|&i| part[i] * prediction[i]).sum::<f64>();
        let products: Vec<f64> = self.groups.iter().map(product).collect();
        products.iter().sum::<f64>().abs() > FOLLOWS * norm(&products)
    }
}

/// The same direction with a length of 1, whatever its units; or zeros.
fn unit(mut values: Vec<f64>) -> Vec<f64> {
    let top = largest(&values).max(f64::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= top);
    let length = norm(&values).max(1.0);
    values.into_iter().map(|value| value / length).collect()
}
