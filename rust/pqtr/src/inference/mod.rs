//! Tests, uncertainty and validation. `docs/inference.md` has the methods.

mod bootstrap;
mod difference;
mod effects;
mod intervals;
mod null_distribution;
mod permutation;
mod resampling;
mod shuffles;
mod validation;

pub use bootstrap::{Bootstrap, bootstrap};
pub use difference::difference_test;
pub use effects::{Effect, Withheld};
pub use intervals::{PredictionIntervals, prediction_intervals, widen};
pub use permutation::{PermutationTest, permutation_test};
pub use resampling::Resampling;
pub use shuffles::Scheme;
pub use validation::{Performance, Validation, cross_validate};
