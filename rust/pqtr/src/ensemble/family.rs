//! One prior's fits at all its penalties, averaged by how well they predict held-out subjects.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::adjustment::Adjustment;
use super::index::Index;
use super::prior::Prior;
use crate::linalg::times_vector;

/// Of the exponential weights (Leung and Barron): a penalty loses a factor e for this much
/// held-out log-likelihood.
const TEMPERATURE: f64 = 2.0;

pub(super) struct Family {
    pub prior: Prior,
    /// The geometric mean of the penalties, by their weights.
    pub penalty: f64,
    pub index: Index,
}

impl Family {
    /// The average of `members`, a column of held-out indices for each penalty. Its maps are still to come.
    pub(super) fn average(
        prior: Prior,
        penalties: &[f64],
        members: ArrayView2<f64>,
        weights: &Array1<f64>,
    ) -> Self {
        let penalty =
            penalties.iter().zip(weights).map(|(penalty, w)| w * penalty.ln()).sum::<f64>().exp();
        let index =
            Index { held_out: times_vector(members, weights.view()), maps: Array2::zeros((0, 0)) };
        Self { prior, penalty, index }
    }

    pub(super) fn with_maps(self, maps: Array2<f64>) -> Self {
        Self { index: Index { maps, ..self.index }, ..self }
    }
}

/// Weights that sum to 1, in proportion to `start · exp(−cost)`.
pub(super) fn exponential_weights(
    costs: &Array1<f64>,
    start: impl Fn(usize) -> f64,
) -> Array1<f64> {
    let logs: Array1<f64> =
        costs.iter().enumerate().map(|(k, cost)| start(k).ln() - cost).collect();
    let weights = (&logs - logs.fold(f64::NEG_INFINITY, |most, log| most.max(*log))).exp();
    &weights / weights.sum()
}

/// Weights for `members` by their squared error in predicting a target that is cleared of the covariates.
pub(super) fn by_squared_error(
    adjustment: &Adjustment,
    cleared: &Array1<f64>,
    members: ArrayView2<f64>,
) -> Array1<f64> {
    let errors =
        members.map_axis(Axis(0), |member| adjustment.root_mean_square((cleared - &member).view()));
    let least = errors.fold(f64::INFINITY, |least, error| least.min(*error)).max(f64::MIN_POSITIVE);
    let costs = errors.mapv(|error| {
        (error / least).powi(2).min(1e100) * adjustment.total() / (2.0 * TEMPERATURE)
    });
    exponential_weights(&costs, |_| 1.0)
}
