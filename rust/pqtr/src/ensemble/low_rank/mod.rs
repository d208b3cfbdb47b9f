//! Penalised sums of outer products, fitted under a robust loss to everyone and without each fold.

mod factors;
mod path;
mod penalty;
mod step;

pub(super) use path::{Study, fit, memory};
pub(super) use penalty::MOST;
