//! Arrays of any order, and the two operations that read the subjects' arrays: [`moments`] and
//! [`project`].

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
mod tiling;

pub(crate) use loadings::{contract_others, khatri_rao};
pub(crate) use modes::{cells, leading_directions, mode_gram, multiply_modes};
pub use modes::{mode_product, unfold};
pub(crate) use moments::{MAX_AXIS, SubjectSet, moments_of_sets};
pub use moments::{Moments, moments};
pub use projection::project;
pub(crate) use projection::{inner_products, project_onto_each};
pub(crate) use subjects::check_size;
pub use subjects::{Source, Subjects};
