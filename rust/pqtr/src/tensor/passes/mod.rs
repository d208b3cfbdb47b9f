//! The passes over the subjects' arrays: totals and moments, projections, and loadings.

mod contraction;
pub(super) mod loadings;
pub(super) mod moments;
pub(super) mod projection;
mod sums;
pub(super) mod totals;
mod weighted;
