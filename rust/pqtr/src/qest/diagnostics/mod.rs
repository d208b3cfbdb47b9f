//! Checks of a fitted model.

mod concordance;
mod misfit;
mod risk;

pub use concordance::{Concordance, concordance};
pub use misfit::Misfit;
pub use risk::{RiskTable, Uniformity, risk_table, uniformity};
