//! Rearrangements of a series of scores that are as likely as the series, if the arrays are idle.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, add_scaled, norm};

/// Fewer groups have too few patterns of signs to compare with each other.
const ENOUGH_GROUPS: usize = 20;
/// What is left of a vector of length 1 is rounding below this.
const ROUNDING: f64 = 1e-7;

/// How a test rearranges the subjects' scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// It permutes all subjects.
    Subjects,
    /// With fewer than 20 groups, it permutes within each, and ignores their differences.
    WithinGroups,
    /// With more, it flips the signs of whole groups, which allows any dependence within them.
    WholeGroups,
}

impl Scheme {
    /// The name in lower case, as the manual gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Subjects => "subjects",
            Self::WithinGroups => "within groups",
            Self::WholeGroups => "whole groups",
        }
    }
}

pub(super) struct Shuffler {
    pub scheme: Scheme,
    groups: Vec<Vec<usize>>,
    /// An orthonormal basis for what every series is kept clear of.
    pub fixed: Columns,
}

impl Shuffler {
    /// `base` is an orthonormal basis for the intercept and the covariates.
    pub(super) fn new(base: &Columns, groups: Vec<Vec<usize>>, control: &Control) -> Result<Self> {
        let count = base.rows();
        let (scheme, groups) = match groups.len() {
            each if each == count => (Scheme::Subjects, vec![(0..count).collect()]),
            ..ENOUGH_GROUPS => (Scheme::WithinGroups, groups),
            _ => (Scheme::WholeGroups, groups),
        };
        // The covariates' parts within and between groups are taken out separately.
        let is_whole = scheme == Scheme::WholeGroups;
        let mut design = Columns::zeros(
            count,
            base.count() + if is_whole { base.count() } else { groups.len() },
        );
        for j in 0..base.count() {
            let means = group_means(&groups, base.column(j));
            design.column_mut(j).copy_from_slice(base.column(j));
            add_scaled(design.column_mut(j), -1.0, &means);
            if is_whole {
                design.column_mut(base.count() + j).copy_from_slice(&means);
            }
        }
        for (j, group) in groups.iter().enumerate().filter(|_| !is_whole) {
            group.iter().for_each(|&subject| design.column_mut(base.count() + j)[subject] = 1.0);
        }
        let fixed = Basis::new(design, |_, _| ROUNDING, control)?.vectors;
        if fixed.count() + 2 > count {
            return Err(Error::TooManyCoefficients {
                coefficients: fixed.count() + 1,
                subjects: count,
            });
        }
        Ok(Self { scheme, groups, fixed })
    }

    /// The series clear of the fixed part, with a length of 1.
    pub(super) fn observed(&self, mut series: Vec<f64>) -> Result<Vec<f64>> {
        let before = norm(&series);
        self.clear(&mut series);
        let length = norm(&series);
        if length <= ROUNDING * before {
            return Err(Error::NoSignal(
                "the covariates and the groups leave the outcome no freedom",
            ));
        }
        Ok(series.into_iter().map(|value| value / length).collect())
    }

    /// Writes a rearrangement of an [`observed`](Self::observed) series.
    ///
    /// Clearing it shortens it a little. A sum over thousands of cells would notice, so it gets its
    /// length back: for whole groups, both between them and within them.
    pub(super) fn draw(&self, observed: &[f64], mut rng: ChaCha8Rng, out: &mut [f64]) {
        for group in &self.groups {
            if self.scheme == Scheme::WholeGroups {
                let sign = if rng.random() { 1.0 } else { -1.0 };
                group.iter().for_each(|&subject| out[subject] = sign * observed[subject]);
            } else {
                let mut others = group.clone();
                others.shuffle(&mut rng);
                group
                    .iter()
                    .zip(others)
                    .for_each(|(&subject, other)| out[subject] = observed[other]);
            }
        }
        self.clear(out);
        let ratio = |wanted: f64, found: f64| if found > ROUNDING { wanted / found } else { 0.0 };
        if self.scheme != Scheme::WholeGroups {
            let factor = ratio(1.0, norm(out));
            return out.iter_mut().for_each(|value| *value *= factor);
        }
        let ((means, found), (_, wanted)) = (self.split(out), self.split(observed));
        let [between, within] = [0, 1].map(|part| ratio(wanted[part], found[part]));
        out.iter_mut()
            .zip(means)
            .for_each(|(value, mean)| *value = between * mean + within * (*value - mean));
    }

    fn clear(&self, series: &mut [f64]) {
        self.fixed.add_combination(-1.0, &self.fixed.projected(series), series);
    }

    /// Each subject's group mean, and the lengths of the groups' sums and of the deviations.
    fn split(&self, series: &[f64]) -> (Vec<f64>, [f64; 2]) {
        let means = group_means(&self.groups, series);
        let sums = self.groups.iter().map(|group| (means[group[0]] * group.len() as f64).powi(2));
        let deviations = series.iter().zip(&means).map(|(value, mean)| (value - mean).powi(2));
        let lengths = [sums.sum::<f64>().sqrt(), deviations.sum::<f64>().sqrt()];
        (means, lengths)
    }
}

fn group_means(groups: &[Vec<usize>], series: &[f64]) -> Vec<f64> {
    let mut means = vec![0.0; series.len()];
    for group in groups {
        let mean = group.iter().map(|&subject| series[subject]).sum::<f64>() / group.len() as f64;
        group.iter().for_each(|&subject| means[subject] = mean);
    }
    means
}
