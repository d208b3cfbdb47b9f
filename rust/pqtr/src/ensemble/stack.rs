//! From the families to one index: exponential weights, limits on wild maps, and stacking.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::adjustment::{Adjustment, LeastSquares};
use super::family::{Family, exponential_weights};
use super::loss::Loss;
use crate::error::Result;
use crate::linalg::{gram, times_vector};

/// The front-runners lie within about this many noise units of the best, per root of the number of subjects.
const FRONT: f64 = 0.3;
/// A family's log weight falls by these multiples of its lag and the lag's square. Steeper ones make the map
/// depend on the folds.
const LAG: [f64; 2] = [0.3, 0.25];
/// Added to a lag's standard error, in noise units, so that copies are not told apart by rounding.
const LEAST_ERROR: f64 = 0.05;
/// A map may be this many times as long as another, for the size of its index, with no evidence at all...
const FREE_LENGTH: f64 = 1.1;
/// ...and any length if it predicts better by this many standard errors.
const DECISIVE: f64 = 3.5;
/// The ridge that holds the stacked weights to the exponential ones, in squared noise units.
const ANCHOR: f64 = 1000.0;
const REWEIGHTINGS: usize = 6;
const SWEEPS: usize = 30;

/// The held-out losses of some indices, and last of none at all.
pub(super) struct Contest {
    /// A row for each, with a value for each subject, in noise units.
    losses: Array2<f64>,
    pub totals: Array1<f64>,
    /// The summed check losses at the median.
    pub check_losses: Vec<f64>,
    pub noise: f64,
}

impl Contest {
    pub(super) fn new(
        adjustment: &Adjustment,
        target: &Array1<f64>,
        indices: &[ArrayView1<f64>],
        loss: Loss,
    ) -> Result<Self> {
        let left = indices.iter().map(|index| target - index).chain([target.clone()]);
        let residuals =
            adjustment.control.map(left, |left| loss.residuals(adjustment, left.view()))?;
        let check_losses: Vec<f64> =
            residuals.iter().map(|own| Loss::Robust.total(adjustment, own.view())).collect();
        let sizes: Vec<f64> =
            residuals.iter().map(|own| loss.noise(adjustment, own.view())).collect();
        let best = (0..sizes.len())
            .min_by(|&a, &b| check_losses[a].total_cmp(&check_losses[b]))
            .unwrap_or(0);
        // An exact fit still needs a unit.
        let noise = sizes[best].max(1e-9 * sizes[indices.len()]).max(f64::MIN_POSITIVE);
        let losses = Array2::from_shape_fn((sizes.len(), target.len()), |(k, i)| {
            loss.of((residuals[k][i] / noise).clamp(-1e50, 1e50))
        });
        Ok(Self {
            totals: times_vector(losses.view(), adjustment.masses.view()),
            losses,
            check_losses,
            noise,
        })
    }

    /// Weights for the indices that sum to 1, each times its `limits` where that is below 1.
    ///
    /// An index is judged by how many standard errors it lags the front-runners. So of two that predict
    /// nearly alike the better wins, while two that differ are both kept until the evidence is clear.
    pub(super) fn weights(
        &self,
        adjustment: &Adjustment,
        limits: impl Fn(usize) -> f64,
    ) -> Array1<f64> {
        let (start, count) = (|k| limits(k).clamp(f64::MIN_POSITIVE, 1.0), adjustment.total());
        let (losses, totals) = (self.losses.slice(s![..-1, ..]), self.totals.slice(s![..-1]));
        let front = times_vector(
            losses.t(),
            exponential_weights(&(&totals / (FRONT * count.sqrt())), start).view(),
        );
        let costs = losses.map_axis(Axis(1), |losses| {
            let lag = &losses - &front;
            let error = adjustment.root_mean_square(lag.view()) * count.sqrt() + LEAST_ERROR;
            let z = adjustment.mean(lag.view()) * count / error;
            LAG[0] * z + LAG[1] * z.max(0.0).powi(2)
        });
        exponential_weights(&costs, start)
    }

    /// The most weight that each family may get.
    ///
    /// Fits that predict alike can differ wildly as maps, along directions in which the arrays hardly vary.
    /// So a map that is much longer than another must predict clearly better than it, or it gives way.
    pub(super) fn limits(&self, adjustment: &Adjustment, families: &[Family]) -> Array1<f64> {
        let lengths: Vec<f64> =
            families.iter().map(|family| family.index.length(adjustment)).collect();
        let beside = |own: usize, other: usize| {
            let lead = &self.losses.row(other) - &self.losses.row(own);
            let mean = adjustment.mean(lead.view());
            let evidence = mean * adjustment.total().sqrt()
                / adjustment.root_mean_square((lead - mean).view());
            let allowed = FREE_LENGTH / (1.0 - (evidence.max(0.0) / DECISIVE).powi(2)).max(0.0);
            (allowed * lengths[other] / lengths[own]).powi(2)
        };
        // A family of zeros has no length, and `min` passes over its NaN.
        let others = || (0..families.len()).filter(|&other| lengths[other] > 0.0);
        (0..families.len())
            .map(|own| others().map(|other| beside(own, other)).fold(f64::INFINITY, f64::min))
            .collect()
    }
}

/// A regression of `target` on the covariates and the rows of `indices`, whose weights stay from 0 to
/// their `limits`, and near their `start` (Breiman's stacking). Gives the weights and the covariates' coefficients.
pub(super) fn stack(
    adjustment: &Adjustment,
    target: &Array1<f64>,
    indices: ArrayView2<f64>,
    (start, limits): (&Array1<f64>, &Array1<f64>),
    (loss, noise): (Loss, f64),
) -> Result<(Array1<f64>, Array1<f64>)> {
    let mut weights: Array1<f64> =
        start.iter().zip(limits).map(|(start, limit)| start.min(*limit)).collect();
    let left = |weights: &Array1<f64>| target - times_vector(indices.t(), weights.view());
    let (mut residuals, mut covariates) =
        (loss.residuals(adjustment, left(&weights).view())?, Array1::zeros(0));
    for _ in 0..REWEIGHTINGS {
        let masses = residuals.mapv(|residual| loss.weight(residual / noise)) * &adjustment.masses;
        let fit = LeastSquares::new(&adjustment.design, &masses, adjustment.control)?;
        let mut rows = ndarray::concatenate![Axis(0), indices, left(&weights).insert_axis(Axis(0))];
        for mut row in rows.outer_iter_mut() {
            let cleared = adjustment.less(row.view(), &fit.coefficients(row.view()));
            row.assign(&(cleared * &fit.roots / noise));
        }
        descend(&mut weights, gram(rows.view()), start, limits);
        covariates = fit.coefficients(left(&weights).view());
        residuals = adjustment.less(left(&weights).view(), &covariates);
    }
    Ok((weights, covariates))
}

/// Bounded ridge regression, given the Gram matrix of the indices and, last, the residuals. The indices are
/// nearly collinear, so most moves pass weight from one to another.
fn descend(
    weights: &mut Array1<f64>,
    mut gram: Array2<f64>,
    start: &Array1<f64>,
    limits: &Array1<f64>,
) {
    let count = weights.len();
    let mut slopes = &gram.row(count).slice(s![..count]) + (start - &*weights) * ANCHOR;
    gram.diag_mut().mapv_inplace(|entry| entry + ANCHOR);
    let gram = gram.slice(s![..count, ..count]);
    for (to, from) in
        (0..SWEEPS).flat_map(|_| (0..count).flat_map(|to| (0..=to).map(move |from| (to, from))))
    {
        let (mut low, mut high) = (-weights[to], limits[to] - weights[to]);
        let mut step = slopes[to] / gram[[to, to]];
        if from != to {
            (low, high) = (low.max(weights[from] - limits[from]), high.min(weights[from]));
            let curvature =
                (gram[[to, to]] + gram[[from, from]] - 2.0 * gram[[to, from]]).max(ANCHOR);
            step = (slopes[to] - slopes[from]) / curvature;
        }
        let step = step.min(high).max(low);
        for (k, change) in [(to, step), (from, -step)].into_iter().take(1 + usize::from(from != to))
        {
            weights[k] += change;
            slopes.scaled_add(-change, &gram.row(k));
        }
    }
}
