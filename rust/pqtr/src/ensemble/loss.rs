//! How to judge predictions of a target.

use ndarray::{Array1, ArrayView1};

use super::adjustment::Adjustment;
use crate::error::Result;

/// The robust loss is quadratic within about this many noise units, and linear beyond.
const BANDWIDTH: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// For an outcome, whose errors may have heavy tails.
    Robust,
    /// For a bounded or tied target, whose rare values are what matters.
    Squared,
}

impl Loss {
    /// What the covariates leave of `values`.
    pub(super) fn residuals(
        self,
        adjustment: &Adjustment,
        values: ArrayView1<f64>,
    ) -> Result<Array1<f64>> {
        match self {
            Self::Robust => adjustment.about_quantile(values, 0.5),
            Self::Squared => Ok(adjustment.cleared(values)),
        }
    }

    pub(super) fn noise(self, adjustment: &Adjustment, residuals: ArrayView1<f64>) -> f64 {
        match self {
            Self::Robust => adjustment.noise(residuals),
            Self::Squared => adjustment.root_mean_square(residuals).max(f64::MIN_POSITIVE),
        }
    }

    /// The summed check loss at the median, or what stands for it: a fall of one noise unit is about one
    /// unit of log-likelihood.
    pub(super) fn total(self, adjustment: &Adjustment, residuals: ArrayView1<f64>) -> f64 {
        adjustment.total()
            * match self {
                Self::Robust => 0.5 * adjustment.mean(residuals.abs().view()),
                Self::Squared => adjustment.root_mean_square(residuals),
            }
    }

    /// The smooth loss of a residual, both in noise units.
    pub(super) fn of(self, residual: f64) -> f64 {
        match self {
            Self::Robust => 0.5 * residual.hypot(BANDWIDTH),
            Self::Squared => 0.5 * residual * residual,
        }
    }

    /// Its weight in iteratively reweighted least squares.
    pub(super) fn weight(self, residual: f64) -> f64 {
        match self {
            Self::Robust => 1.0 / (residual / BANDWIDTH).hypot(1.0),
            Self::Squared => 1.0,
        }
    }
}
