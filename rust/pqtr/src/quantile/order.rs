//! Order statistics, exact and rough.

use crate::special::hall_sheather;

/// The value of the given rank, from 0. It reorders `values`.
pub(crate) fn order_statistic(values: &mut [f64], rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The values of these ranks, from 0, when each of `values` is repeated as often as its mass says.
pub(crate) fn order_statistics<const N: usize>(
    mut values: Vec<f64>,
    masses: Option<&[f64]>,
    ranks: [f64; N],
) -> [f64; N] {
    let last = values.len() - 1;
    let Some(masses) = masses else {
        return ranks.map(|rank| order_statistic(&mut values, last.min(rank as usize)));
    };
    let mut pairs: Vec<(f64, f64)> = values.into_iter().zip(masses.iter().copied()).collect();
    pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    pairs.iter_mut().fold(0.0, |before, (_, mass)| {
        *mass += before;
        *mass
    });
    ranks.map(|rank| pairs[last.min(pairs.partition_point(|pair| pair.1 < rank.floor() + 0.5))].0)
}

/// About the `tau`-quantile of the finite values among `value(0..count)`, from a spaced sample.
pub(crate) fn rough_quantile(count: usize, tau: f64, value: impl Fn(usize) -> f64) -> Option<f64> {
    // An odd step avoids most periods that rows in a designed order have.
    let step = (count / (64 + count.isqrt() * 4)) | 1;
    let finite = |step| (0..count).step_by(step).map(&value).filter(|v| v.is_finite()).collect();
    let mut sample = [step, 1].into_iter().map(finite).find(|s: &Vec<f64>| !s.is_empty())?;
    let rank = (tau * (sample.len() - 1) as f64).round() as usize;
    Some(order_statistic(&mut sample, rank))
}

/// The median size of the values that are not zero, which neither ties nor outliers disturb.
pub(crate) fn typical_size(count: usize, value: impl Fn(usize) -> f64) -> f64 {
    let size = |i| Some(value(i).abs()).filter(|&size| size > 0.0).unwrap_or(f64::NAN);
    rough_quantile(count, 0.5, size).unwrap_or(1.0)
}

/// The slope of the residuals' quantile function at `tau`, over Hall and Sheather's bandwidth.
pub(crate) fn sparsity(residuals: Vec<f64>, masses: Option<&[f64]>, tau: f64) -> f64 {
    let count = masses.map_or(residuals.len() as f64, |masses| masses.iter().sum());
    let bandwidth = hall_sheather(tau, count).min(0.9 * tau.min(1.0 - tau));
    let ranks =
        [((tau - bandwidth) * (count - 1.0)).floor(), ((tau + bandwidth) * (count - 1.0)).ceil()];
    let [low, high] = order_statistics(residuals, masses, ranks);
    (high - low) * count / (ranks[1] - ranks[0])
}
