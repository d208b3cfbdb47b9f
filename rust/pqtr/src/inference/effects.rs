//! The covariates' effects, by double machine learning: with the arrays' part in the outcome and in each covariate
//! taken from fits that never saw the subject.
//!
//! A fit's own scores have absorbed some of the noise, so its `gamma` looks more precise than it is.

use ndarray::{Array1, Array2, ArrayView1, aview1};
use rand::RngExt;

use super::confounding::Confounding;
use super::resampling::Resampling;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, add_scaled, dot, largest, norm};
use crate::method::Method;
use crate::quantile::{Solver, order_statistic, solve};
use crate::study::{Data, Folds, Sample, centre};
use crate::wald::Wald;

/// Each proxy is one more regressor, so only the best are used, with this many subjects for each.
const SUBJECTS_PER_PROXY: usize = 8;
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
    /// The outcome is censored.
    Censored,
}

impl Withheld {
    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dropped => "dropped",
            Self::Scarce => "scarce",
            Self::Censored => "censored",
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
    /// The most bias that errors in the arrays' fits are likely to have left. It widens the interval.
    pub bias: f64,
    /// Why no interval would hold its level, if that is so.
    pub withheld: Option<Withheld>,
}

impl Effect {
    /// The lower and the upper limit at a `confidence` such as 0.95; infinite if they are withheld.
    pub fn interval(&self, confidence: f64) -> Result<[f64; 2]> {
        let Self { estimate, std_error, bias, .. } = *self;
        let degrees_of_freedom =
            if self.withheld.is_some() { 0.0 } else { self.degrees_of_freedom };
        let [lower, upper] =
            Wald { estimate, std_error, degrees_of_freedom }.interval(confidence)?;
        Ok([lower - bias, upper + bias])
    }

    fn withheld(why: Withheld) -> Self {
        Self {
            estimate: 0.0,
            std_error: 0.0,
            degrees_of_freedom: 0.0,
            bias: 0.0,
            withheld: Some(why),
        }
    }
}

/// For each level, the effect of each covariate.
pub(super) fn effects(
    data: &Data,
    taus: &[f64],
    groups: &[Vec<usize>],
    resampling: &Resampling,
    nuisance: &impl Method,
) -> Result<Vec<Vec<Effect>>> {
    let (control, folds) = (nuisance.control(), &resampling.folds(groups.len()));
    let sample = &Sample::everyone(data, control)?;
    let none = |why| Ok(vec![vec![Effect::withheld(why); data.z.ncols()]; taus.len()]);
    if sample.covariates.is_empty() {
        return none(Withheld::Dropped);
    } else if data.event.is_some() {
        return none(Withheld::Censored);
    }
    let own_part =
        |(index, _): &(usize, _)| unit(sample.unweighted(&sample.basis.influence(1 + index)));
    let own_parts: Vec<_> = sample.covariates.iter().map(own_part).collect();
    let series: Vec<_> =
        own_parts.iter().map(|own| sample.scattered(own.clone(), data.y.len())).collect();
    let both = &[folds.clone(), Folds { seed: !folds.seed, ..folds.clone() }];
    let held_out = || -> Result<_> {
        let splits = nuisance.held_out(data, taus, both)?;
        Ok((splits, nuisance.held_out_series(data, &series, folds)?))
    };
    let (splits, predictions) = match held_out() {
        Err(error) if !error.is_fatal() => return none(Withheld::Scarce),
        found => found?,
    };
    let members =
        |values: ArrayView1<f64>| sample.subjects.iter().map(|&i| values[i]).collect::<Vec<f64>>();
    let place = |subject: &usize| sample.subjects.binary_search(subject).ok();
    let groups = groups.iter().map(|group| group.iter().filter_map(place).collect()).collect();
    let mut study =
        Study { data, sample, groups, resampling, control, own_parts, proxies: Vec::new() };
    study.choose_proxies(predictions.iter().map(|values| members(aview1(values))));
    control.map(0..taus.len(), |k| {
        study.at(taus[k], [0, 1].map(|split| members(splits[split].column(k))))
    })
}

/// Every series here has a value for each member of the sample.
struct Study<'a> {
    data: &'a Data<'a>,
    sample: &'a Sample,
    groups: Vec<Vec<usize>>,
    resampling: &'a Resampling,
    control: &'a Control,
    /// What the other covariates leave of each one in use, with a length of 1.
    own_parts: Vec<Vec<f64>>,
    /// Held-out predictions of those parts from the arrays. Adjusting for them removes, to first
    /// order, the bias that an error in the coefficient array would cause.
    proxies: Vec<Vec<f64>>,
}

impl Study<'_> {
    fn choose_proxies(&mut self, predictions: impl Iterator<Item = Vec<f64>>) {
        let judged = predictions.zip(&self.own_parts).map(|(mut values, part)| {
            centre(&mut values, self.sample.masses.as_deref());
            (dot(&unit(self.cleared(&values)), part), values)
        });
        let mut useful: Vec<_> = judged.filter(|(correlation, _)| *correlation > 0.0).collect();
        useful.sort_by(|a, b| b.0.total_cmp(&a.0));
        useful.truncate(self.sample.y.len() / SUBJECTS_PER_PROXY);
        self.proxies = useful.into_iter().map(|(_, values)| values).collect();
    }

    /// The effects at one level, given the arrays' held-out part of each subject's quantile in two splits.
    fn at(&self, tau: f64, [first, second]: [Vec<f64>; 2]) -> Result<Vec<Effect>> {
        let Self { sample, resampling, control, .. } = self;
        // In this unit no square overflows.
        let size = largest(&sample.y);
        let [mut latent, gap] = [0.5, -0.5]
            .map(|sign| ((&aview1(&first) * 0.5 + &aview1(&second) * sign) / size).to_vec());
        // Two splits into k folds differ by 2 / k of a fit's sampling variance, and `gap` is half their difference.
        let folds = resampling.folds(self.groups.len()).count as f64;
        let noise =
            2.0 * folds * (norm(&self.cleared(&gap)) / norm(&self.cleared(&latent))).powi(2);
        centre(&mut latent, sample.masses.as_deref());
        let ones = vec![1.0; latent.len()];
        let covariates = sample.covariates.iter().map(|(_, values)| values);
        let columns: Vec<_> =
            [&ones].into_iter().chain(covariates).chain([&latent]).chain(&self.proxies).collect();
        let regress = |mut weights: Vec<f64>| {
            sample.weigh(&mut weights);
            let rows = Array2::from_shape_fn((columns.len(), weights.len()), |(j, i)| {
                columns[j][i] * weights[i]
            });
            let basis = Basis::new(
                Columns::from_transposed(rows.view()),
                |_, length| COLLINEAR * length,
                control,
            )?;
            let y: Vec<f64> = sample.y.iter().zip(&weights).map(|(y, w)| y * w).collect();
            let solution = solve(&basis.vectors, &y, tau, Solver::default(), control)?;
            Ok((basis.coefficients(&solution.coordinates), basis))
        };
        // Rubin's Bayesian bootstrap: exponential weights vary as
        // a resample's counts do, but never make an indicator vanish.
        let replicates = control.map(resampling.count..2 * resampling.count, |draw| {
            let (mut rng, mut weights) = (resampling.rng(draw), ones.clone());
            for group in &self.groups {
                let weight = -(1.0 - rng.random::<f64>()).ln() + LEAST_WEIGHT;
                group.iter().for_each(|&member| weights[member] = weight);
            }
            Ok(regress(weights)?.0)
        })?;
        let (estimates, basis) = regress(ones.clone())?;
        let combined = |first: usize| {
            let mut sum = vec![0.0; ones.len()];
            columns
                .iter()
                .zip(&estimates)
                .skip(first)
                .for_each(|(column, &by)| add_scaled(&mut sum, by / size, column));
            sum
        };
        let arrays = combined(1 + sample.covariates.len());
        let residuals = &aview1(&sample.y) / size - aview1(&combined(0));
        let outcome_odds =
            (norm(&self.cleared(&arrays)) / tamed_length(residuals, &sample.masses)).powi(2);

        let mut effects = vec![Effect::withheld(Withheld::Dropped); self.data.z.ncols()];
        for (j, (index, _)) in sample.covariates.iter().enumerate() {
            let mut values: Vec<f64> = replicates.iter().map(|all| all[1 + j]).collect();
            centre(&mut values, None);
            let std_error =
                dot(&unit(values.clone()), &values) / (values.len() as f64 - 1.0).sqrt();
            let [before, after] = [sample.basis.influence(1 + index), basis.influence(1 + j)];
            let effective = self.effective_count(&before).min(self.effective_count(&after));
            let confounding = self.confounding(&arrays, [outcome_odds, noise], [&before, &after]);
            let bias = size * confounding.remaining_bias(std_error / size);
            if !(std_error + bias).is_finite() {
                return Err(Error::OutOfRange { argument: "y" });
            }
            effects[*index] = Effect {
                estimate: estimates[1 + j],
                std_error,
                degrees_of_freedom: effective - 1.0,
                bias,
                withheld: (effective * tau.min(1.0 - tau) < FEWEST_IN_TAIL)
                    .then_some(Withheld::Scarce),
            };
        }
        Ok(effects)
    }

    /// From the `arrays`' fitted part of the outcome, and the rows' weights in a covariate's least-squares
    /// coefficient without and with the held-out fits.
    fn confounding(
        &self,
        arrays: &[f64],
        [outcome_odds, noise]: [f64; 2],
        [before, after]: [&[f64]; 2],
    ) -> Confounding {
        let (mut weighted, own) = (arrays.to_vec(), self.cleared(arrays));
        self.sample.weigh(&mut weighted);
        let by_group =
            self.groups.iter().map(|group| group.iter().map(|&i| before[i] * own[i]).sum());
        Confounding {
            correction: dot(before, &weighted),
            chance: norm(&by_group.collect::<Vec<f64>>()),
            odds: [outcome_odds, ((norm(after) / norm(before)).powi(2) - 1.0).max(0.0)],
            noise,
            crowding: self.data.cells() as f64 / arrays.len() as f64,
        }
    }

    /// What the covariates leave of the weighted `values`.
    fn cleared(&self, values: &[f64]) -> Vec<f64> {
        let (mut left, base) = (values.to_vec(), self.sample.base());
        self.sample.weigh(&mut left);
        base.add_combination(-1.0, &base.projected(&left), &mut left);
        left
    }

    /// Kish's effective sample size: the number of equal groups that would give an estimate's
    /// variance as evenly as these do.
    fn effective_count(&self, influence: &[f64]) -> f64 {
        let influence = unit(influence.to_vec());
        let variance =
            |group: &Vec<usize>| group.iter().map(|&i| influence[i].powi(2)).sum::<f64>();
        1.0 / self
            .groups
            .iter()
            .map(|group| variance(group).powi(2))
            .sum::<f64>()
            .max(f64::MIN_POSITIVE)
    }
}

/// The length of the weighted residuals about their median, with the largest twentieth drawn in.
fn tamed_length(residuals: Array1<f64>, masses: &Option<Vec<f64>>) -> f64 {
    let count = residuals.len();
    let sizes = (&residuals - order_statistic(&mut residuals.to_vec(), count / 2)).abs();
    let limit = order_statistic(&mut sizes.to_vec(), count - 1 - count / 20);
    let tamed = sizes
        .iter()
        .enumerate()
        .map(|(i, size)| size.min(limit) * masses.as_ref().map_or(1.0, |own| own[i]));
    norm(&tamed.collect::<Vec<f64>>()).max(f64::MIN_POSITIVE)
}

/// The same direction with a length of 1, whatever its units; or zeros.
fn unit(mut values: Vec<f64>) -> Vec<f64> {
    let top = largest(&values).max(f64::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= top);
    let length = norm(&values).max(1.0);
    values.into_iter().map(|value| value / length).collect()
}
