//! The covariates' effects, with the arrays' part taken from fits that never saw the subject.
//!
//! A fit's own scores have absorbed some of the noise, so its `gamma` looks more precise than it is.

use ndarray::{Array1, Array2};
use rand::RngExt;

use super::resampling::Resampling;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, dot, largest, norm};
use crate::method::Method;
use crate::quantile::{Solver, solve};
use crate::study::{Data, Sample, centre};
use crate::wald::Wald;

/// A covariate follows the arrays if a held-out prediction from them has this z-score with it.
const FOLLOWS: f64 = 3.5;
/// Each proxy is one more regressor, so there are none unless each has this many subjects.
const SUBJECTS_PER_PROXY: usize = 4;
/// An interval needs this many effective groups on the thinner side of the quantile.
const FEWEST_IN_TAIL: f64 = 1.5;
/// A regressor is collinear with the others if less than this fraction of its length is left.
const COLLINEAR: f64 = 1e-9;
/// Added to each random weight, so that no row drops out of the basis.
const LEAST_WEIGHT: f64 = 1e-6;

/// Why a covariate gets no finite interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Withheld {
    /// The intercept and the other covariates explain it.
    Dropped,
    /// Too few subjects or groups bear on it at this level.
    Scarce,
    /// The arrays predict it and have too many cells to adjust for, so its estimate may be biased.
    Confounded,
}

impl Withheld {
    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dropped => "dropped",
            Self::Scarce => "scarce",
            Self::Confounded => "confounded",
        }
    }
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
    pub withheld: Option<Withheld>,
}

impl Effect {
    /// The lower and the upper limit at a `confidence` such as 0.95; infinite if they are withheld.
    pub fn interval(&self, confidence: f64) -> Result<[f64; 2]> {
        let Self { estimate, std_error, .. } = *self;
        let degrees_of_freedom =
            if self.withheld.is_some() { 0.0 } else { self.degrees_of_freedom };
        Wald { estimate, std_error, degrees_of_freedom }.interval(confidence)
    }
}

pub(super) struct Effects<'a> {
    data: &'a Data<'a>,
    groups: &'a [Vec<usize>],
    resampling: &'a Resampling,
    control: &'a Control,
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
        method: &'a impl Method,
    ) -> Result<Self> {
        let control = method.control();
        let sample = Sample::everyone(data, control)?;
        let own_part = |(index, _): &(usize, _)| unit(sample.basis.influence(1 + index));
        let own_parts: Vec<_> = sample.covariates.iter().map(own_part).collect();
        let mut proxies = Vec::new();
        if !own_parts.is_empty() && SUBJECTS_PER_PROXY * own_parts.len() < data.y.len() {
            proxies =
                match method.held_out_series(data, &own_parts, &resampling.folds(groups.len())) {
                    Err(error) if error.is_fatal() => return Err(error),
                    // A design that balances the arrays exactly has no direction to follow.
                    other => other.unwrap_or_default(),
                };
        }
        Ok(Self { data, groups, resampling, control, sample, own_parts, proxies })
    }

    /// The effects at one level, given the arrays' held-out part of each subject's quantile.
    pub(super) fn at(&self, tau: f64, held_out: &Array1<f64>) -> Result<Vec<Effect>> {
        let Self { sample, resampling, control, .. } = self;
        let dropped = Effect {
            estimate: 0.0,
            std_error: 0.0,
            degrees_of_freedom: 0.0,
            withheld: Some(Withheld::Dropped),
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
                |_, length| COLLINEAR * length,
                control,
            )
        };
        let coefficients = |weights: &[f64]| {
            let (basis, y) = (basis(weights)?, sample.y.iter().zip(weights).map(|(y, w)| y * w));
            let solution =
                solve(&basis.vectors, &y.collect::<Vec<_>>(), tau, Solver::default(), control)?;
            Ok(basis.coefficients(&solution.coordinates))
        };
        // Rubin's Bayesian bootstrap: exponential weights vary as
        // a resample's counts do, but never make an indicator vanish.
        let replicates = control.map(resampling.count..2 * resampling.count, |draw| {
            let (mut rng, mut weights) = (resampling.rng(draw), ones.clone());
            for group in self.groups {
                let weight = -(1.0 - rng.random::<f64>()).ln() + LEAST_WEIGHT;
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
            let effective = self
                .effective_count(&self.own_parts[j])
                .min(self.effective_count(&unit(basis.influence(1 + j))));
            let mut predictions = self.proxies.get(j).into_iter().chain([&latent]);
            let withheld = if effective * tau.min(1.0 - tau) < FEWEST_IN_TAIL {
                Some(Withheld::Scarce)
            } else if self.data.has_many_cells()
                && predictions.any(|p| self.follows(&self.own_parts[j], p))
            {
                Some(Withheld::Confounded)
            } else {
                None
            };
            effects[*index] = Effect {
                estimate: estimates[1 + j],
                std_error,
                degrees_of_freedom: effective - 1.0,
                withheld,
            };
        }
        Ok(effects)
    }

    /// Kish's effective sample size: the number of equal groups that would give an estimate's
    /// variance as evenly as these do.
    fn effective_count(&self, influence: &[f64]) -> f64 {
        let variance =
            |group: &Vec<usize>| group.iter().map(|&i| influence[i].powi(2)).sum::<f64>();
        1.0 / self
            .groups
            .iter()
            .map(|group| variance(group).powi(2))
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
