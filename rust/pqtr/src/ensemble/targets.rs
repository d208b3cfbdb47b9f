//! Tamed versions of an outcome, for fits by least squares.

use ndarray::Array1;

use super::adjustment::Adjustment;

/// Residuals are drawn in beyond about this many noise units: widely where nothing is fitted yet.
const CLIP: f64 = 2.0;
const WIDE_CLIP: f64 = 4.0;
/// In noise units: the size of a residual is blunt below the first, and stops growing at the second.
const SIZES: [f64; 2] = [0.3, 4.0];

/// `residuals`, drawn in smoothly beyond some noise units.
fn clipped(adjustment: &Adjustment, residuals: &Array1<f64>, units: f64) -> Array1<f64> {
    let limit = units * adjustment.noise(residuals.view());
    residuals.mapv(|residual| residual / (residual / limit).hypot(1.0))
}

/// Clipped residuals over their mean slope. With any other factor the pilot would not cancel from the
/// modified outcomes, and would carry each subject's own outcome into the fits that leave it out.
pub(super) fn newton_step(adjustment: &Adjustment, residuals: &Array1<f64>) -> Array1<f64> {
    let limit = CLIP * adjustment.noise(residuals.view());
    let slopes = residuals.mapv(|residual| (residual / limit).hypot(1.0).powi(-3));
    clipped(adjustment, residuals, CLIP) / adjustment.mean(slopes.view())
}

/// Normal scores on the scale of the outcome's bulk. They tame a skewed outcome and keep the index linear.
pub(super) fn ranks(adjustment: &Adjustment, outcome: &Array1<f64>) -> Array1<f64> {
    let bulk = |values: &Array1<f64>| {
        let [low, median, high] = adjustment.quantiles(values.view(), [0.02, 0.5, 0.98]);
        adjustment.mean(values.mapv(|value| (value.clamp(low, high) - median).abs()).view())
    };
    let scores = adjustment.normal_scores(outcome.view());
    &scores * (bulk(outcome) / bulk(&scores).max(f64::MIN_POSITIVE))
}

/// `residuals` with only the wild ones drawn in.
pub(super) fn bounded(adjustment: &Adjustment, residuals: &Array1<f64>) -> Array1<f64> {
    clipped(adjustment, residuals, WIDE_CLIP)
}

/// A smooth sign of each residual.
pub(crate) fn sides(adjustment: &Adjustment, residuals: &Array1<f64>) -> Array1<f64> {
    clipped(adjustment, residuals, 1.0) / adjustment.noise(residuals.view())
}

pub(crate) fn sizes(adjustment: &Adjustment, residuals: &Array1<f64>) -> Array1<f64> {
    let noise = adjustment.noise(residuals.view());
    residuals.mapv(|residual| (residual / noise).abs().min(SIZES[1]).hypot(SIZES[0]))
}
