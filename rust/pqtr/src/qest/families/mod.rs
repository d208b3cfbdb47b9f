//! The built-in distributions.

mod count_fit;
mod counts;
mod family;
mod fit;
mod hazard;
mod lattice;
mod location;
mod model;
mod negative_binomial;
mod poisson;
mod scale;
mod shaped;
mod start;
mod uniform;

pub use family::Family;
pub use fit::fit;
pub use model::FamilyModel;
