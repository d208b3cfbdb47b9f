//! The density of the residuals at a fitted quantile.

use crate::quantile::order_statistic;
use crate::special::{hall_sheather, normal_density};

/// The window holds at least this many spacings, if there are so many.
const FEWEST_SPACINGS: f64 = 6.0;

pub(super) struct Sparsity {
    /// One over the mean density.
    pub value: f64,
    /// Of a standard deviation that is as precise.
    pub degrees_of_freedom: f64,
    /// Half the window's width, in levels.
    pub bandwidth: f64,
}

impl Sparsity {
    /// Siddiqui's difference of order statistics, over Hall and Sheather's window. In a tail the window
    /// cannot be centred, so the slope is taken against the logit, along which it changes far less.
    ///
    /// The `residuals` lack the zeros that the fit forces. Ties widen the window, and so do
    /// `repeats`: the number of rows that may say no more than one.
    pub(super) fn new(mut residuals: Vec<f64>, tau: f64, repeats: f64) -> Option<Self> {
        let count = residuals.len() as f64;
        let logit = |rank: f64| ((rank + 0.5) / (count - rank - 0.5)).ln();
        let fewest = (FEWEST_SPACINGS * repeats).round();
        let mut half = (hall_sheather(tau, count / repeats) * count).max(0.5 * fewest);
        while count > 1.0 && half < 4.0 * count + fewest {
            let first = (tau * count - 0.5 - half).round().min(count - 1.0 - fewest).max(0.0);
            let last = (tau * count - 0.5 + half).round().max(first + fewest).min(count - 1.0);
            let [low, high] =
                [first, last].map(|rank| order_statistic(&mut residuals, rank as usize));
            if high > low {
                let value = (high - low) / (logit(last) - logit(first)) / (tau * (1.0 - tau));
                return Some(Self {
                    value,
                    degrees_of_freedom: (0.5 * (last - first) / repeats).max(1.0),
                    bandwidth: 0.5 * (last - first) / count,
                });
            }
            half *= 2.0;
        }
        None
    }

    /// Each row's density by Powell's kernel, with the mean of this sparsity. A few rows in the
    /// window say little about which rows are denser, so it is drawn towards an even one. A row that
    /// the fit passes through has a NaN residual, and gets the mean.
    pub(super) fn densities(&self, residuals: &[f64], parameters: usize) -> Vec<f64> {
        let width = 0.5 * self.value * self.bandwidth;
        let kernels: Vec<f64> =
            residuals.iter().map(|residual| normal_density(residual / width)).collect();
        let known = || kernels.iter().filter(|kernel| !kernel.is_nan());
        let mean = (known().sum::<f64>() / known().count() as f64).max(f64::MIN_POSITIVE);
        let even = parameters as f64 / (parameters as f64 + 2.0 * self.degrees_of_freedom);
        let relative =
            |kernel: &f64| if kernel.is_nan() { 1.0 } else { even + (1.0 - even) * kernel / mean };
        kernels.iter().map(|kernel| relative(kernel) / self.value).collect()
    }
}
