//! A penalised low-rank fit that cross-validation tunes throughout. `docs/refined.md` has the method.

mod blend;
mod factors;
mod fit;
mod path;
mod prior;
mod step;

pub use fit::{RefinedFit, RefinedOptions, Trial, fit_refined};
pub use prior::Prior;
