//! Folds that the covariates identify, as when a site is both a factor and a group.
//!
//! The other folds say nothing about such a fold's own levels. Left alone, they would get the effect of
//! whichever level happens to be the reference.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2};

use super::data::Data;
use crate::linalg::{Columns, dot};
use crate::quantile::order_statistics;

pub(crate) struct UnseenLevels {
    /// The covariates that are zero outside one fold or another.
    columns: Vec<usize>,
    /// The held-out subjects of each level.
    levels: Vec<Vec<usize>>,
}

impl UnseenLevels {
    /// `base` is an orthonormal basis for the intercept and the covariates of the `subjects` in use.
    pub(crate) fn of_fold(
        data: &Data,
        folds: &[usize],
        fold: usize,
        subjects: &[usize],
        base: &Columns,
    ) -> Option<Self> {
        let mass = |i: usize| data.weights.map_or(1.0, |weights| weights[i]);
        let top = subjects.iter().map(|&i| mass(i)).fold(0.0, f64::max);
        let inside: Vec<f64> =
            subjects.iter().map(|&i| f64::from(folds[i] == fold) * mass(i) / top).collect();
        let projections = base.projected(&inside);
        if dot(&projections, &projections) <= (1.0 - 1e-9) * dot(&inside, &inside) {
            return None;
        }
        let is_private = |&j: &usize| {
            let mut homes = subjects.iter().filter(|&&i| data.z[[i, j]] != 0.0).map(|&i| folds[i]);
            homes.next().is_some_and(|first| homes.all(|other| other == first))
        };
        let columns: Vec<usize> = (0..data.z.ncols()).filter(is_private).collect();
        let mut levels = BTreeMap::<Vec<bool>, Vec<usize>>::new();
        for &i in subjects.iter().filter(|&&i| folds[i] == fold) {
            levels
                .entry(columns.iter().map(|&j| data.z[[i, j]] != 0.0).collect())
                .or_default()
                .push(i);
        }
        Some(Self { columns, levels: levels.into_values().collect() })
    }

    /// For tuning: gives each held-out level its own intercept, as the final fit will.
    pub(crate) fn calibrate(&self, data: &Data, predictions: &mut Array1<f64>, tau: f64) {
        let all = data.masses();
        for level in &self.levels {
            let masses: Option<Vec<f64>> =
                all.as_ref().map(|all| level.iter().map(|&i| all[i]).collect());
            let total = masses.as_ref().map_or(level.len() as f64, |masses| masses.iter().sum());
            let residuals = level.iter().map(|&i| data.y[i] - predictions[i]).collect();
            let [shift] = order_statistics(residuals, masses.as_deref(), [tau * total]);
            level.iter().for_each(|&i| predictions[i] += shift);
        }
    }

    /// For prediction: the covariates, with every level taken as the training subjects' average.
    pub(crate) fn averaged(&self, data: &Data, z_mean: &Array1<f64>) -> Array2<f64> {
        let mut z = data.z.to_owned();
        for &i in self.levels.iter().flatten() {
            self.columns.iter().for_each(|&j| z[[i, j]] = z_mean[j]);
        }
        z
    }
}
