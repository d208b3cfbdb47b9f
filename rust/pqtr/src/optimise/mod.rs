//! Solvers for smooth problems.

mod least_squares;
mod likelihood;
mod newton;
mod quasi_newton;

pub(crate) use least_squares::{if_usable, least_squares};
pub(crate) use likelihood::maximise_likelihood;
pub(crate) use newton::{Equations, Evaluation, Newton, Root};
pub(crate) use quasi_newton::{Penalised, quasi_newton};
