//! The built-in distributions.

mod counts;
mod family;
mod fit;
mod lattice;
mod location;
mod model;
mod poisson;
mod poisson_fit;
mod scale;

pub use family::Family;
pub use fit::fit;
pub use model::FamilyModel;
