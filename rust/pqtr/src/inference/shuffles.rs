//! Rearrangements of a series of scores that are as likely as the series, if the arrays are idle.

use ndarray::{Array1, Array2, aview1};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::scheme::Scheme;
use super::survey::{ROUNDING, Survey};
use crate::error::{Error, Result};
use crate::linalg::{Columns, lane_sums};
use crate::study::Sample;
use crate::tensor::cells;

/// What a test keeps its series clear of, a row for each: the covariates, and under some schemes the groups.
pub(super) fn design(
    sample: &Sample,
    scheme: Scheme,
    groups: &[Vec<usize>],
    weights: &Array1<f64>,
) -> Array2<f64> {
    let (base, unit) = (sample.base(), sample.total() / sample.y.len() as f64);
    let between = if scheme == Scheme::WholeGroups { base.count() } else { groups.len() };
    let mut design = Array2::zeros((base.count() + between, weights.len()));
    // The covariates' parts within and between groups are taken out separately.
    for j in 0..base.count() {
        let values = sample.unweighted(base.column(j)).into_iter().map(|value| value * unit);
        let values = sample.scattered(values, weights.len());
        let means = group_means(groups, cells(weights), &values);
        design.row_mut(j).assign(&(&aview1(&values) - &aview1(&means)));
        if scheme == Scheme::WholeGroups {
            design.row_mut(base.count() + j).assign(&aview1(&means));
        }
    }
    for (j, group) in groups.iter().enumerate().filter(|_| scheme != Scheme::WholeGroups) {
        group.iter().for_each(|&subject| design[[base.count() + j, subject]] = 1.0);
    }
    design
}

pub(super) struct Shuffler {
    pub scheme: Scheme,
    groups: Vec<Vec<usize>>,
    weights: Vec<f64>,
    /// What each subject's squared score adds to the variance of a cell's sum.
    variances: Vec<f64>,
    /// The first gives a series' coordinates on the design, and the second the series of some coordinates.
    fixed: [Columns; 2],
}

/// Scores that are clear of the design, with a weighted length of 1.
pub(super) struct Observed {
    scores: Vec<f64>,
    spreads: [f64; 2],
}

impl Shuffler {
    pub(super) fn new(
        scheme: Scheme,
        mut groups: Vec<Vec<usize>>,
        survey: &Survey,
        noise: Array1<f64>,
    ) -> Self {
        let Survey { weights, fixed, .. } = survey;
        groups.iter_mut().for_each(|group| group.retain(|&subject| weights[subject] > 0.0));
        let factors =
            [weights.sqrt(), weights.mapv(|w| if w > 0.0 { 1.0 / w.sqrt() } else { 0.0 })];
        let fixed =
            factors.map(|own| Columns::from_transposed((&fixed.transposed() * &own).view()));
        let variances = (noise * weights.pow2()).to_vec();
        Self { scheme, groups, weights: weights.to_vec(), variances, fixed }
    }

    pub(super) fn observed(&self, mut scores: Vec<f64>) -> Result<Observed> {
        let before = length(&scores, &self.weights);
        self.clear(&mut scores);
        let after = length(&scores, &self.weights);
        if after <= ROUNDING * before {
            return Err(Error::NoSignal(
                "the covariates and the groups leave the outcome no freedom",
            ));
        }
        scores.iter_mut().for_each(|score| *score /= after);
        Ok(Observed { spreads: self.split(&scores).1, scores })
    }

    /// Writes the subjects' factors in the cells' sums: for a rearrangement, or without `rng` as they are.
    ///
    /// Ties make the scores' spread follow the covariates, and scans may be noisier at one site. A rearrangement
    /// would then give the sums another variance, which thousands of cells would notice. So it is studentised
    /// (Chung and Romano): scaled to the variance of the observed sums.
    pub(super) fn draw(&self, observed: &Observed, rng: Option<ChaCha8Rng>, out: &mut [f64]) {
        out.copy_from_slice(&observed.scores);
        if let Some(rng) = rng {
            self.rearrange(&observed.scores, rng, out);
            self.clear(out);
            let (means, found) = self.split(out);
            let ratio =
                |k: usize| if found[k] > ROUNDING { observed.spreads[k] / found[k] } else { 0.0 };
            let [between, within] = [0, 1].map(ratio);
            out.iter_mut().for_each(|value| *value *= within);
            out.iter_mut().zip(means).for_each(|(value, mean)| *value += (between - within) * mean);
        }
        out.iter_mut().zip(&self.weights).for_each(|(value, weight)| *value *= weight);
    }

    fn rearrange(&self, scores: &[f64], mut rng: ChaCha8Rng, out: &mut [f64]) {
        for group in &self.groups {
            if self.scheme == Scheme::WholeGroups {
                let sign = if rng.random() { 1.0 } else { -1.0 };
                group.iter().for_each(|&subject| out[subject] *= sign);
            } else {
                let mut others = group.clone();
                others.shuffle(&mut rng);
                group.iter().zip(others).for_each(|(&subject, other)| out[subject] = scores[other]);
            }
        }
    }

    fn clear(&self, series: &mut [f64]) {
        self.fixed[1].add_combination(-1.0, &self.fixed[0].projected(series), series);
    }

    /// For whole groups, each subject's group mean; and the sums' standard deviations between and within them.
    fn split(&self, series: &[f64]) -> (Vec<f64>, [f64; 2]) {
        if self.scheme != Scheme::WholeGroups {
            return (Vec::new(), [0.0, length(series, &self.variances)]);
        }
        let means = group_means(&self.groups, &self.weights, series);
        let variance = |group: &Vec<usize>| {
            group.iter().map(|&i| means[i] * self.variances[i].sqrt()).sum::<f64>().powi(2)
        };
        let deviations: Vec<f64> =
            series.iter().zip(&means).map(|(value, mean)| value - mean).collect();
        let between = self.groups.iter().map(variance).sum::<f64>().sqrt();
        (means, [between, length(&deviations, &self.variances)])
    }
}

fn length(series: &[f64], weights: &[f64]) -> f64 {
    lane_sums([series, weights], |[value, weight]| [weight * value * value])[0].sqrt()
}

fn group_means(groups: &[Vec<usize>], weights: &[f64], series: &[f64]) -> Vec<f64> {
    let mut means = vec![0.0; series.len()];
    for group in groups {
        let total = group.iter().map(|&i| weights[i]).sum::<f64>().max(f64::MIN_POSITIVE);
        let mean = group.iter().map(|&i| weights[i] * series[i]).sum::<f64>() / total;
        group.iter().for_each(|&subject| means[subject] = mean);
    }
    means
}
