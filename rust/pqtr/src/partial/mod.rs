//! Partial quantile tensor regression.

mod cv;
mod directions;
mod fit;
mod folds;
mod inference;
mod memory;
mod model;
mod options;
mod reduction;
mod refined;
mod regression;
mod residual;
mod sample;
mod scores;
mod signal;
mod strangers;

pub use cv::{Candidate, CvFit, CvOptions, fit_cv};
pub use fit::{Fit, fit, fit_quantiles};
pub use folds::Folds;
pub use inference::{
    Bootstrap, Doubt, Effect, Method, Performance, PermutationTest, PredictionIntervals,
    Resampling, Scheme, Validation, bootstrap, cross_validate, difference_test, permutation_test,
    prediction_intervals, widen,
};
pub use model::{Model, Predictor, predict_quantiles, uncross};
pub use options::{Data, Options, Ties};
pub use refined::{Prior, RefinedFit, Trial, fit_refined};
