//! The penalty `a' Ω a` on the factors of one axis.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMutD, Axis, s};

use crate::control::Control;
use crate::ensemble::arrays::Arrays;
use crate::ensemble::axes::Axes;
use crate::ensemble::prior::Prior;
use crate::error::{Error, Result};
use crate::linalg::{cholesky_and_inverse, largest, product};
use crate::tensor::{Source, cells, multiply_modes};

/// The longest axis whose penalty may be a full matrix, which each step must factorise.
const LONGEST_FULL: usize = 320;
/// The power of a difference between neighbours that divides its weight. Total variation has 1.
const EDGES: f64 = 1.5;
/// Added to each relative square before it is reweighted, so that what has faded can return.
const FLOOR: f64 = 0.05;

/// The low-variance prior treats an axis's directions as alike below this share of its mean variance.
const LEAST_VARIANCE: f64 = 0.01;
/// The cells have units of their own to try if the largest is this many times the smallest.
const UNEVEN: f64 = 3.0;
/// The most priors that have a path in one fit.
pub(crate) const MOST: usize = 7;

/// The priors that differ from each other on these data: in the given units, and in the cells' own.
pub(super) fn candidates(arrays: &Arrays, axes: &Axes) -> [Vec<Prior>; 2] {
    let shape = arrays.x.shape();
    let long = || shape.iter().zip(&axes.ordered).filter(|(len, _)| **len > 2).map(|axis| *axis.1);
    let is_mixed = long().any(|ordered| ordered) && !long().all(|ordered| ordered);
    let has_metric = shape.iter().any(|len| (2..=LONGEST_FULL).contains(len));
    let most = largest(cells(&arrays.per_unit));
    let is_uneven = arrays.per_unit.iter().any(|&own| own > 0.0 && UNEVEN * own < most);
    let useful =
        |priors: &[(Prior, bool)]| priors.iter().filter(|own| own.1).map(|own| own.0).collect();
    [
        useful(&[
            (Prior::Plain, true),
            (Prior::Sparse, true),
            (Prior::Smooth, true),
            (Prior::PartlySmooth, is_mixed),
            (Prior::LowVariance, has_metric),
        ]),
        useful(&[
            (Prior::StandardisedSparse, is_uneven),
            (Prior::StandardisedSmooth, is_uneven && long().count() > 0),
        ]),
    ]
}

/// The square of a covariance, in units of its mean eigenvalue, and away from zero.
fn squared(covariance: &Array2<f64>) -> Array2<f64> {
    let mut root = covariance * (covariance.nrows() as f64 / covariance.diag().sum());
    root.diag_mut().mapv_inplace(|variance| variance + LEAST_VARIANCE);
    product(root.view(), root.view())
}

#[derive(Clone)]
pub(super) struct Penalty {
    /// The power of an index's size that divides its weight.
    sparsity: f64,
    /// The weight of the differences between neighbours.
    smoothing: f64,
    /// In place of the identity. It is never combined with smoothing.
    metric: Option<Array2<f64>>,
}

/// A lower triangular `L` with `Ω = L L'`.
pub(super) enum Root {
    Bidiagonal { diagonal: Vec<f64>, below: Vec<f64> },
    Full { lower: Array2<f64>, inverse: Array2<f64> },
}

impl Penalty {
    pub(super) fn new(prior: Prior, axes: &Axes, axis: usize, len: usize) -> Self {
        // The same share of the axis is smoothed at any resolution.
        let smoothing = (len as f64 / 10.0).powi(2);
        let (sparsity, smoothing) = match prior {
            Prior::Plain => (0.0, 0.0),
            Prior::LowVariance => (0.5, 0.0),
            Prior::Smooth => (1.0, smoothing),
            Prior::PartlySmooth | Prior::StandardisedSmooth
                if axes.ordered[axis] || !axes.ordered.contains(&true) =>
            {
                (1.0, smoothing)
            }
            _ => (1.0, 0.0),
        };
        let covariance = axes.covariances[axis]
            .as_ref()
            .filter(|_| prior == Prior::LowVariance && len <= LONGEST_FULL);
        Self { sparsity, smoothing, metric: covariance.map(|both| squared(&both[0])) }
    }

    /// The quadratic that stands in for the penalty near these `loadings`, a row for each index.
    pub(super) fn root(&self, loadings: ArrayView2<f64>) -> Result<Root> {
        let weights = reweighted(loadings, self.sparsity);
        if let Some(metric) = &self.metric {
            let roots = weights.sqrt();
            let matrix = metric * &roots * roots.view().insert_axis(Axis(1));
            let (lower, inverse) =
                cholesky_and_inverse(matrix.view()).ok_or(Error::Breakdown("a penalty's root"))?;
            return Ok(Root::Full { lower, inverse });
        }
        let steps = &loadings.slice(s![1.., ..]) - &loadings.slice(s![..-1, ..]);
        let links = reweighted(steps.view(), EDGES) * self.smoothing;
        let (mut diagonal, mut below, mut carried) = (Vec::new(), Vec::new(), 0.0);
        for (weight, &link) in weights.iter().zip(links.iter().chain(&[0.0])) {
            let pivot = weight + carried + link;
            diagonal.push(pivot.sqrt());
            below.push(-link / pivot.sqrt());
            carried = link * (weight + carried) / pivot;
        }
        Ok(Root::Bidiagonal { diagonal, below })
    }
}

/// A weight for each row that falls as this power of its length, with a harmonic mean of 1.
fn reweighted(rows: ArrayView2<f64>, power: f64) -> Array1<f64> {
    let squares = rows.map_axis(Axis(1), |row| row.dot(&row));
    let typical = squares.mean().unwrap_or(0.0).max(f64::MIN_POSITIVE);
    let variances = squares.mapv(|square| (square / typical + FLOOR).powf(0.5 * power));
    variances.mean().unwrap_or(1.0) / variances
}

impl Root {
    /// `L' a`: coordinates in which the penalty is a plain sum of squares.
    pub(super) fn coordinates(&self, factor: ArrayView2<f64>) -> Array2<f64> {
        match self {
            Self::Full { lower, .. } => product(lower.t(), factor),
            Self::Bidiagonal { diagonal, below } => {
                Array2::from_shape_fn(factor.dim(), |(i, j)| {
                    diagonal[i] * factor[[i, j]]
                        + factor.get([i + 1, j]).map_or(0.0, |a| below[i] * a)
                })
            }
        }
    }

    /// The factor that has these [`coordinates`](Self::coordinates).
    pub(super) fn factor(&self, mut coordinates: Array2<f64>) -> Array2<f64> {
        match self {
            Self::Full { inverse, .. } => product(inverse.t(), coordinates.view()),
            Self::Bidiagonal { diagonal, below } => {
                for mut column in coordinates.columns_mut() {
                    column.iter_mut().enumerate().rev().fold(0.0, |next, (i, value)| {
                        *value = (*value - below[i] * next) / diagonal[i];
                        *value
                    });
                }
                coordinates
            }
        }
    }

    /// `L⁻¹` along an axis: turns a factor's regressors into those of its coordinates.
    pub(super) fn solve(
        &self,
        mut values: ArrayViewMutD<f64>,
        axis: usize,
        control: &Control,
    ) -> Result<()> {
        match self {
            Self::Full { inverse, .. } => {
                let solved = multiply_modes(values.view(), [(axis, inverse.view())], control)?;
                let solved = solved.into_owned();
                values.assign(&solved);
            }
            Self::Bidiagonal { diagonal, below } => {
                let mut slices = values.axis_iter_mut(Axis(axis));
                let mut last = slices.next().expect("an axis is never empty");
                last /= diagonal[0];
                for (mut slice, (pivot, link)) in slices.zip(diagonal[1..].iter().zip(below)) {
                    let scale = 1.0 / pivot;
                    slice
                        .zip_mut_with(&last, |value, last| *value = (*value - link * last) * scale);
                    last = slice;
                }
            }
        }
        Ok(())
    }
}
