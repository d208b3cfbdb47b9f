//! What a fit reports of each family that it tried.

use super::prior::Prior;

/// What a family of fits was fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The outcome, under a robust loss.
    Outcome,
    /// The normal scores of what the covariates leave of it.
    Ranks,
}

/// The fits under one prior, averaged over its penalties, and how they did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What the penalty favours.
    pub prior: Prior,
    /// What was fitted.
    pub target: Target,
    /// The level of its loss, which is the median.
    pub tau: f64,
    /// The typical penalty in the average, relative to the variance of the regressors.
    pub penalty: f64,
    /// The mean over folds of the summed held-out check loss.
    pub loss: f64,
    /// Its share in the map that all levels start from.
    pub weight: f64,
}
