//! Arrays of any order, and the two operations that read the subjects' arrays: [`moments`] and
//! [`project`].

mod adapters;
mod contraction;
mod copy;
mod inner_product;
mod loadings;
mod modes;
mod moments;
mod projection;
mod reader;
mod subjects;
mod sums;
mod tally;
mod tiling;
mod totals;
mod weighted;

pub use adapters::Masked;
pub(crate) use adapters::{Subset, apply_mask};
pub(crate) use loadings::{contract_others, khatri_rao};
pub(crate) use modes::{AxisOrder, cells, leading_directions, mode_gram, multiply_modes};
pub use modes::{mode_product, unfold};
pub use moments::{Moments, moments};
pub(crate) use moments::{SubjectSet, moments_of_sets};
pub use projection::{inner_products, project, project_onto_each};
pub(crate) use subjects::check_size;
pub use subjects::{Remote, Source, Subjects};
pub use tally::{Tally, Totals};
pub use totals::totals;
pub(crate) use totals::{MAX_AXIS, batch_size};
