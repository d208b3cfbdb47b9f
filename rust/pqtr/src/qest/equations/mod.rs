//! What the models' equations are built from: the design, the weight, tables of integrals, and sums.

pub(super) mod assembly;
pub(super) mod balanced;
pub(super) mod design;
pub(super) mod table;
pub(super) mod weight;
