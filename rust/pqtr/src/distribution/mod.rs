//! A subject's whole outcome distribution: a transformation model on the ensemble's indices.
//! `docs/distribution.md` has the method.

mod calibration;
mod cells;
mod fit;
mod index;
mod likelihood;
mod method;
mod model;
mod outcome;
mod scale;

pub use cells::Cells;
pub use fit::{DistributionFit, DistributionOptions, fit_distribution};
pub use index::{ArrayIndex, Terms};
pub use method::DistributionLevel;
pub use model::{DistributionModel, Distributions};
pub use scale::Scale;
