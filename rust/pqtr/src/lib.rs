#![doc = include_str!("../README.md")]
//!
//! The `tau`-quantile is modelled as `alpha + gamma · (z − z̄) + ⟨B, X − X̄⟩`. The coefficient array
//! `B` lies in a few directions along each axis, found from the subjects' sides of the quantile.
//! The method is that of Sun, Qiu, Peng, Guo and Manatunga, *JASA* 120(551), 1724–1735.
//!
//! | To | Call |
//! |---|---|
//! | fit one quantile, or several from the same passes | [`fit`], [`fit_quantiles`] |
//! | choose the number of directions by cross-validation | [`fit_cv`] |
//! | estimate the array as well as can be, with nothing to tune | [`fit_refined`] |
//! | model the whole distribution of a skewed, censored or binary outcome | [`fit_distribution`] |
//! | predict | [`Model::predict`], [`predict_quantiles`] |
//! | test whether the arrays matter, and whether their effect changes with the level | [`permutation_test`], [`difference_test`] |
//! | measure uncertainty and accuracy | [`bootstrap`], [`cross_validate`], [`prediction_intervals`] |
//! | do so for an estimator of your own | [`Method`] |
//! | solve an ordinary quantile regression exactly, or with standard errors | [`quantile_regression`], [`rq()`] |
//! | fit a parametric quantile function robustly, to censored data too | [`qest`] |
//! | regress on principal components that the responses help to find | [`targeted`] |
//! | supply arrays that are not in memory, or ignore some cells | [`Source`], [`Masked`] |
//! | set threads, or watch or interrupt a call | [`Control`] |

#![warn(missing_docs)]

mod chain;
mod checks;
mod control;
mod covariance;
mod distribution;
mod ensemble;
mod error;
mod inference;
mod linalg;
mod method;
mod optimise;
mod partial;
pub mod qest;
mod quantile;
mod recommended;
mod refined;
mod rq;
mod special;
mod study;
pub mod targeted;
pub mod tensor;
mod wald;

#[cfg(feature = "chain")]
pub use chain::spared;
pub use control::{Control, Progress};
pub use covariance::CovType;
pub use distribution::{
    ArrayIndex, Cells, DistributionFit, DistributionLevel, DistributionModel, DistributionOptions,
    Distributions, Scale, Terms, fit_distribution,
};
pub use ensemble::{Prior, Target, Trial};
pub use error::{Error, External, Place, Result};
pub use inference::{
    Bootstrap, Effect, Performance, PermutationTest, PredictionIntervals, Resampling, Scheme,
    Validation, Withheld, bootstrap_with, connected_cells, cross_validate,
    cross_validate_repeatedly, difference_test, permutation_test, prediction_intervals,
};
pub use method::{Caution, Fit, Fitted, Method, Model, Replicate, predict_quantiles};
pub use ndarray;
pub use partial::{Candidate, CvFit, CvOptions, Options, Ties, fit, fit_cv, fit_quantiles};
pub use quantile::{QuantileFit, Solver, check_loss, quantile_regression};
pub use recommended::bootstrap;
pub use refined::{RefinedFit, RefinedOptions, fit_refined};
pub use rq::{RqFit, RqOptions, rq};
pub use study::{Data, Folds};
pub use tensor::{Masked, Neighbours, Source, Subjects};
pub use wald::{JointWald, Wald};

/// For bindings, which keep a result's arrays in another language's objects.
pub mod bindings {
    pub use crate::inference::{gain_from_influence, widen};
    pub use crate::method::{Predictor, predict_from_parts, uncross};
}
