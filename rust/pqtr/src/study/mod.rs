//! What every estimator on arrays is given: the subjects, and the samples and folds made of them.

mod data;
mod folds;
mod outliers;
mod sample;
mod unseen_levels;
mod workload;

pub use data::Data;
pub(crate) use data::{no_covariates, pass_work};
pub use folds::Folds;
pub(crate) use folds::{Partition, number_groups};
pub(crate) use outliers::{trust, wild_subjects};
pub(crate) use sample::{RankScores, Sample, centre};
pub(crate) use workload::{SHORT_VECTOR, Workload, long_axis, only_axis};
