//! A linear map for each level, from an ensemble that held-out subjects tune. `docs/refined.md` has the method.

mod fit;
mod level;
mod tucker;

pub use fit::{RefinedFit, RefinedOptions, fit_refined};
