//! Tests, uncertainty and validation. `docs/inference.md` has the methods.

mod bootstrap;
mod clusters;
mod confounding;
mod difference;
mod effects;
mod hazards;
mod inside;
mod intervals;
mod null_distribution;
mod performance;
mod permutation;
mod resampling;
mod scheme;
mod shuffles;
mod survey;
mod validation;

pub use bootstrap::{Bootstrap, bootstrap_with};
pub use clusters::connected_cells;
pub use difference::difference_test;
pub use effects::{Effect, Withheld};
pub use intervals::{PredictionIntervals, prediction_intervals, widen};
pub use performance::{Performance, gain_from_influence};
pub use permutation::{PermutationTest, permutation_test};
pub use resampling::Resampling;
pub use scheme::Scheme;
pub use validation::{Validation, cross_validate, cross_validate_repeatedly};
