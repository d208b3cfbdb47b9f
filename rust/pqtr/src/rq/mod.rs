//! Linear quantile regression with standard errors.

mod fit;
mod sparsity;

pub use fit::{RqFit, RqOptions, rq};
