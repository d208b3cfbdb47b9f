//! Learns a linear index of the arrays from fits under many priors. `docs/refined.md` has the method.

mod adjustment;
mod arrays;
mod axes;
mod cohort;
mod dense;
mod family;
mod few_cells;
mod frame;
mod index;
mod learner;
mod loss;
mod low_rank;
mod prior;
mod stack;
mod targets;
mod trial;

pub(crate) use adjustment::Adjustment;
pub(crate) use arrays::Arrays;
pub(crate) use cohort::Cohort;
pub(crate) use index::Index;
pub(crate) use learner::{Learner, Location, memory};
pub(crate) use loss::Loss;
pub use prior::Prior;
pub(crate) use targets::{sides, sizes};
pub use trial::{Target, Trial};
