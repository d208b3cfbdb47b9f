//! Checks of a fitted model.

mod concordance;
mod risk;

pub use concordance::{Concordance, concordance};
pub use risk::{RiskTable, Uniformity, risk_table, uniformity};
