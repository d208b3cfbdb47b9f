//! Special functions, each giving both tails so that neither is found by subtracting from 1.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::gamma::{checked_gamma_lr, checked_gamma_ur};

/// The standard normal probabilities below and above `z`.
pub(super) fn normal_tails(z: f64) -> [f64; 2] {
    let small = 0.5 * libm::erfc(z.abs() / SQRT_2);
    if z < 0.0 { [small, 1.0 - small] } else { [1.0 - small, small] }
}

pub(super) fn normal_density(z: f64) -> f64 {
    (-0.5 * z * z).exp() / TAU.sqrt()
}

pub(super) fn normal_quantile(p: f64) -> f64 {
    -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p)
}

/// The unit-scale gamma probabilities below and above `exp(log_x)`.
pub(super) fn gamma_tails(shape: f64, log_x: f64) -> [f64; 2] {
    let x = log_x.exp();
    if shape <= 0.0 || x == f64::INFINITY {
        [1.0, 0.0]
    } else if log_x < -40.0 {
        // A small shape has real probability where x underflows.
        let log_below = shape * log_x - libm::lgamma(shape + 1.0);
        [log_below.exp(), -log_below.exp_m1()]
    } else if x <= shape.max(1.0) {
        checked_gamma_lr(shape, x).map_or([f64::NAN; 2], |below| [below, 1.0 - below])
    } else {
        checked_gamma_ur(shape, x).map_or([f64::NAN; 2], |above| [1.0 - above, above])
    }
}

/// The density of the logarithm of a unit-scale gamma variable.
pub(super) fn log_gamma_density(shape: f64, log_x: f64) -> f64 {
    (shape * log_x - log_x.exp() - libm::lgamma(shape)).exp()
}

/// The change in probability from `before` to `after`, taken in the tail that has the digits.
pub(super) fn rise(before: [f64; 2], after: [f64; 2]) -> f64 {
    if before[0] < 0.5 { after[0] - before[0] } else { before[1] - after[1] }
}

/// Where a distribution with these `tails` reaches the level `p`, within `[low, high]`.
pub(super) fn find_level(
    tails: impl Fn(f64) -> [f64; 2],
    p: f64,
    [mut low, mut high]: [f64; 2],
) -> f64 {
    for _ in 0..56 {
        let middle = 0.5 * (low + high);
        if rise([p, 1.0 - p], tails(middle)) < 0.0 { low = middle } else { high = middle }
    }
    0.5 * (low + high)
}
