//! Partial quantile tensor regression.

mod cv;
mod directions;
mod fit;
mod folds;
mod model;
mod options;
mod reduction;
mod regression;
mod residual;
mod sample;
mod scores;
mod signal;

pub use cv::{Candidate, CvFit, CvOptions, fit_cv};
pub use fit::{Fit, fit, fit_quantiles};
pub use model::{Model, Predictor, predict_quantiles, uncross};
pub use options::{Data, Options, Ties};
