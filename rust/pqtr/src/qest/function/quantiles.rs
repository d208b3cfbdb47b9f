//! A quantile function that the caller supplies, and its predictions.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview1, s};

use crate::error::{Result, invalid, unusable};
use crate::linalg::largest;
use crate::qest::prediction::Distribution;
use crate::qest::response::{check_levels, check_not_nan};

/// The most rows that a function is asked for at once, which bounds the memory.
const CHUNK: usize = 8192;

/// A model `Q(τ | row, θ)` that increases in `τ` and is twice differentiable in `θ`.
///
/// Any closure `|theta: &[f64], tau: f64, row: usize| -> f64` is one. Implement the trait to share
/// work between rows or levels.
pub trait QuantileFunction {
    /// The quantiles of `rows`, with as many columns as `tau`. `tau` has one row for them all, or a
    /// row for each.
    fn quantiles(
        &self,
        theta: &[f64],
        rows: Range<usize>,
        tau: ArrayView2<f64>,
    ) -> Result<Array2<f64>>;
}

impl<F: Fn(&[f64], f64, usize) -> f64> QuantileFunction for F {
    fn quantiles(
        &self,
        theta: &[f64],
        rows: Range<usize>,
        tau: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        let quantile =
            |(i, k): (usize, usize)| self(theta, tau[[i.min(tau.nrows() - 1), k]], rows.start + i);
        Ok(Array2::from_shape_fn((rows.len(), tau.ncols()), quantile))
    }
}

pub(super) fn chunks(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(CHUNK).map(move |start| start..count.min(start + CHUNK))
}

/// Calls the function, and checks that it gave finite values in the right shape.
pub(super) fn evaluate(
    function: &dyn QuantileFunction,
    theta: &[f64],
    rows: Range<usize>,
    tau: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let (values, shape) =
        (function.quantiles(theta, rows.clone(), tau)?, (rows.len(), tau.ncols()));
    if values.dim() != shape {
        return Err(invalid(
            "Q",
            format!("a result of shape {shape:?}"),
            format!("{:?}", values.dim()),
        ));
    }
    let values =
        if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned() };
    if !largest(values.as_slice().expect("the standard layout is contiguous")).is_finite()
        && let Some(((i, _), value)) = values.indexed_iter().find(|(_, value)| !value.is_finite())
    {
        return Err(unusable(format!("Q is {value}")).for_subject(rows.start + i));
    }
    Ok(values)
}

/// The quantile of each row at its own level.
pub(super) fn evaluate_each(
    function: &dyn QuantileFunction,
    theta: &[f64],
    levels: &Array1<f64>,
) -> Result<Array1<f64>> {
    let mut values = Vec::with_capacity(levels.len());
    for rows in chunks(levels.len()) {
        let tau = levels.slice(s![rows.clone()]).insert_axis(Axis(1));
        values.extend(evaluate(function, theta, rows, tau)?);
    }
    Ok(values.into())
}

/// The quantiles of `count` rows at `levels`.
pub fn quantiles(
    function: &dyn QuantileFunction,
    theta: &[f64],
    count: usize,
    levels: &[f64],
) -> Result<Array2<f64>> {
    check_levels(levels, count)?;
    let mut values = Array2::zeros((count, levels.len()));
    for rows in chunks(count) {
        let found = evaluate(function, theta, rows.clone(), aview1(levels).insert_axis(Axis(0)))?;
        values.slice_mut(s![rows, ..]).assign(&found);
    }
    Ok(values)
}

/// The distribution function and the density of each row at `y`, which may be infinite.
pub fn distribution(
    function: &dyn QuantileFunction,
    theta: &[f64],
    y: ArrayView1<f64>,
) -> Result<Distribution> {
    let levels = invert(function, theta, y)?;
    let steps = levels.mapv(|level| (1e-5 * level.min(1.0 - level)).max(1e-15));
    let rise = evaluate_each(function, theta, &(&levels + &steps))?
        - evaluate_each(function, theta, &(&levels - &steps))?;
    let density = |i: usize| {
        if (1e-12..1.0 - 1e-12).contains(&levels[i]) { 2.0 * steps[i] / rise[i] } else { 0.0 }
    };
    let density = Array1::from_shape_fn(y.len(), density);
    Ok(Distribution { cdf: levels, density })
}

/// Bisects on the level, to 1e-12.
pub(super) fn invert(
    function: &dyn QuantileFunction,
    theta: &[f64],
    y: ArrayView1<f64>,
) -> Result<Array1<f64>> {
    check_not_nan(y)?;
    let mut levels = Array1::from_elem(y.len(), 0.5);
    for halving in 2..42 {
        let (values, step) = (evaluate_each(function, theta, &levels)?, 0.5_f64.powi(halving));
        ndarray::Zip::from(&mut levels)
            .and(&values)
            .and(y)
            .for_each(|level, q, y| *level += if q <= y { step } else { -step });
    }
    Ok(levels)
}
