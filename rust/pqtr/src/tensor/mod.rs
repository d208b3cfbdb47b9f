//! Arrays of any order, and the two operations that read the subjects' arrays: [`moments`] and
//! [`project`].

mod modes;
mod neighbours;
mod passes;
mod sources;
mod tiles;

pub(crate) use modes::{
    AxisOrder, MIRRORED, cells, first_mirrors, leading_directions, mode_gram, multiply_modes,
};
pub use modes::{mode_product, tucker, unfold};
pub(crate) use neighbours::Graph;
pub use neighbours::Neighbours;
pub(crate) use passes::loadings::{contract_others, khatri_rao};
pub use passes::moments::{Moments, moments};
pub(crate) use passes::moments::{SubjectSet, moments_of_sets};
pub use passes::projection::{inner_products, project, project_onto_each, squared_distances};
pub use passes::totals::totals;
pub(crate) use passes::totals::{MAX_AXIS, batch_size};
pub use sources::adapters::Masked;
pub(crate) use sources::adapters::{Subset, apply_mask};
pub use sources::missing::{Filled, Gaps, gaps};
pub use sources::request::{Totals, TotalsRequest};
pub use sources::subjects::{Remote, Source, Subjects};
pub(crate) use sources::subjects::{check_size, check_subject, explain_non_finite};
pub(crate) use sources::window::{Cropped, Window};
pub(crate) use sources::working::Working;
