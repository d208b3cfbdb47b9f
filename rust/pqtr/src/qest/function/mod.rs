//! A quantile function that the caller supplies.

mod ends;
mod fit;
mod grid;
mod quantiles;
mod start;

pub use fit::{UserFunction, fit_function};
pub use quantiles::{QuantileFunction, distribution, quantiles};
