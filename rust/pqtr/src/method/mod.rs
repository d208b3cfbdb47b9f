//! What the estimators on arrays have in common: their result, and the trait that inference uses.

mod caution;
mod estimator;
mod fit;
mod model;

pub use caution::Caution;
pub use estimator::{Fitted, Method, Replicate};
pub use fit::Fit;
pub(crate) use fit::{LowRank, Unpenalised, expand, regress_covariates};
pub use model::{Model, Predictor, predict_from_parts, predict_quantiles, uncross};
pub(crate) use model::{check_covariate_count, linear_predictor};
