//! The covariance of the root of estimating equations: the sandwich, and its repair for small samples.

mod batch;
mod coordinates;
mod sandwich;

pub(crate) use batch::{Batch, BatchBuilder, Moments};
pub(crate) use coordinates::Coordinates;
pub use sandwich::CovType;
pub(crate) use sandwich::{Linearised, Uncertainty, number_clusters};
