//! Special functions, each giving both tails so that neither is found by subtracting from 1.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::gamma::{checked_gamma_lr, checked_gamma_ur};

/// The standard normal probabilities below and above `z`.
pub(crate) fn normal_tails(z: f64) -> [f64; 2] {
    let small = 0.5 * libm::erfc(z.abs() / SQRT_2);
    if z < 0.0 { [small, 1.0 - small] } else { [1.0 - small, small] }
}

pub(crate) fn normal_density(z: f64) -> f64 {
    (-0.5 * z * z).exp() / TAU.sqrt()
}

pub(crate) fn normal_quantile(p: f64) -> f64 {
    -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p)
}

/// The unit-scale gamma probabilities below and above `exp(log_x)`.
pub(crate) fn gamma_tails(shape: f64, log_x: f64) -> [f64; 2] {
    let x = log_x.exp();
    if shape <= 0.0 || x == f64::INFINITY {
        [1.0, 0.0]
    } else if log_x < -40.0 {
        // A small shape has real probability where x underflows.
        let log_below = shape * log_x - libm::lgamma(shape + 1.0);
        [log_below.exp(), -log_below.exp_m1()]
    } else if shape > 1000.0 {
        large_gamma_tails(shape, log_x - shape.ln())
    } else if x <= shape.max(1.0) {
        checked_gamma_lr(shape, x).map_or([f64::NAN; 2], |below| [below, 1.0 - below])
    } else {
        checked_gamma_ur(shape, x).map_or([f64::NAN; 2], |above| [1.0 - above, above])
    }
}

/// Temme's uniform expansion, at `exp(excess)` times the mean. The usual series would take about
/// `√shape` terms, which stalls a fit whose shape runs away.
fn large_gamma_tails(shape: f64, excess: f64) -> [f64; 2] {
    const SERIES: [&[f64]; 3] = [
        &[-1.0 / 3.0, 1.0 / 12.0, -2.0 / 135.0, 1.0 / 864.0, 1.0 / 2835.0, -139.0 / 777600.0],
        &[-1.0 / 540.0, -1.0 / 288.0, 1.0 / 378.0, -77.0 / 77760.0],
        &[25.0 / 6048.0, -139.0 / 51840.0],
    ];
    let eta = (2.0 * (excess.exp_m1() - excess)).max(0.0).sqrt().copysign(excess);
    let in_eta = |terms: &[f64]| terms.iter().rfold(0.0, |sum, c| c + sum * eta.clamp(-1.0, 1.0));
    let series = SERIES.iter().rfold(0.0, |sum, terms| in_eta(terms) + sum / shape);
    let (z, root) = (eta * shape.sqrt(), shape.sqrt());
    let ([below, above], shift) = (normal_tails(z), normal_density(z) / root * series);
    [below - shift, above + shift]
}

/// The density of the logarithm of a unit-scale gamma variable.
pub(crate) fn log_gamma_density(shape: f64, log_x: f64) -> f64 {
    (shape * log_x - log_x.exp() - libm::lgamma(shape)).exp()
}

/// The change in probability from `before` to `after`, taken in the tail that has the digits.
pub(crate) fn rise(before: [f64; 2], after: [f64; 2]) -> f64 {
    if before[0] < 0.5 { after[0] - before[0] } else { before[1] - after[1] }
}

/// Where a distribution with these `tails` reaches the level `p`, within `[low, high]`.
pub(crate) fn find_level(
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

/// Hall and Sheather's half-width in levels, for the sparsity behind a 95% interval.
pub(crate) fn hall_sheather(tau: f64, count: f64) -> f64 {
    let place = normal_quantile(tau);
    let shape = 1.5 * normal_density(place).powi(2) / (2.0 * place * place + 1.0);
    (1.96_f64.powi(2) * shape / count).cbrt()
}
