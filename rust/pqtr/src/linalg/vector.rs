//! Loops over vectors, shaped so that the compiler vectorises them inside
//! [`vectorised`](super::vectorised).

use super::simd::{LINE, vectorised};

/// For each of `N` series, the sum of `terms` over the entries of equally long `inputs`.
///
/// Floating-point sums may not be reordered, so the lanes are written out.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "one index runs through every input")]
pub(crate) fn lane_sums<const N: usize, const INPUTS: usize>(
    inputs: [&[f64]; INPUTS],
    terms: impl Fn([f64; INPUTS]) -> [f64; N],
) -> [f64; N] {
    let len = inputs[0].len();
    let whole = len / LINE;
    let lines = inputs.map(|input| &input.as_chunks::<LINE>().0[..whole]);
    let mut sums = [[0.0; LINE]; N];
    for line in 0..whole {
        for lane in 0..LINE {
            let terms = terms(std::array::from_fn(|input| lines[input][line][lane]));
            for (sum, term) in sums.iter_mut().zip(terms) {
                sum[lane] += term;
            }
        }
    }
    let mut totals = [0.0; N];
    for (total, [a, b, c, d, e, f, g, h]) in totals.iter_mut().zip(sums) {
        *total = ((a + e) + (c + g)) + ((b + f) + (d + h));
    }
    for i in whole * LINE..len {
        let terms = terms(std::array::from_fn(|input| inputs[input][i]));
        for (total, term) in totals.iter_mut().zip(terms) {
            *total += term;
        }
    }
    totals
}

#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    lane_sums([a, b], |[a, b]| [a * b])[0]
}

#[inline(always)]
pub(crate) fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// `target += factor * values`
#[inline(always)]
pub(crate) fn add_scaled(target: &mut [f64], factor: f64, values: &[f64]) {
    for (target, value) in target.iter_mut().zip(values) {
        *target += factor * value;
    }
}

/// The largest magnitude, or a NaN if there is one.
pub(crate) fn largest(values: &[f64]) -> f64 {
    // Magnitudes order as their bits do, and an integer maximum vectorises.
    f64::from_bits(vectorised(
        #[inline(always)]
        || values.iter().map(|value| value.abs().to_bits()).fold(0, u64::max),
    ))
}

/// The sign of the largest entry. The first of equally large ones decides, so that rounding cannot.
pub(crate) fn sign_of_peak(values: &[f64]) -> f64 {
    let peak = (1.0 - 1e-9) * largest(values);
    values.iter().find(|value| value.abs() >= peak).map_or(1.0, |value| value.signum())
}

/// A number in [0, 1) with no pattern in `index` that a design could share.
pub(crate) fn scatter(index: usize) -> f64 {
    let mut bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    f64::from_bits(1.0_f64.to_bits() | (bits >> 12)) - 1.0
}
