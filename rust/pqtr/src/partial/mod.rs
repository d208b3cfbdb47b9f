//! Partial quantile tensor regression.

mod cautions;
mod cv;
mod directions;
mod fit;
mod method;
mod options;
mod reduction;
mod regression;
mod residual;
mod scores;
mod signal;
mod span;

pub use cv::{Candidate, CvFit, CvOptions, fit_cv};
pub use fit::{fit, fit_quantiles};
pub use options::{Options, Ties};
