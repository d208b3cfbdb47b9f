//! Proportional hazards.

mod fit;
mod hazards;
mod model;
pub(super) mod piecewise;
mod rows;

pub use fit::{CoxFit, Knots, fit_cox};
pub use hazards::{Band, Curves, Hazards, Residuals};
