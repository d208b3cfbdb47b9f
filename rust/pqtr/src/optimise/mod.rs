//! Solvers for smooth problems.

mod least_squares;
mod newton;

pub(crate) use least_squares::least_squares;
pub(crate) use newton::{Equations, Evaluation, Newton, Root};
