//! The penalty `a' Ω a` on the factors of one axis.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMutD, Axis, s};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{cholesky_and_inverse, product};
use crate::tensor::multiply_modes;

/// The longest axis whose penalty may be a full matrix, which each step must factorise.
const LONGEST_FULL: usize = 320;
/// The power of a difference between neighbours that divides its weight. Total variation has 1.
const EDGES: f64 = 1.5;
/// Added to each relative square before it is reweighted, so that what has faded can return.
const FLOOR: f64 = 0.05;

/// What a penalty expects of the coefficient array, beyond a low rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prior {
    /// Nothing more.
    Plain,
    /// A few indices of each axis matter.
    Sparse,
    /// Neighbours along every axis are alike, but for a few sharp edges.
    Smooth,
    /// As `Smooth`, along only the axes on which neighbours in the data are alike.
    PartlySmooth,
    /// It lies where the arrays vary least.
    LowVariance,
    /// It is PQTR's estimate with one direction on each axis, which needs no penalty.
    Partial,
}

impl Prior {
    /// The most that have a path in one fit.
    pub(super) const MOST: usize = 5;

    /// The name in lower case, as the manual gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Sparse => "sparse",
            Self::Smooth => "smooth",
            Self::PartlySmooth => "partly smooth",
            Self::LowVariance => "quiet",
            Self::Partial => "partial",
        }
    }

    /// The priors that differ from each other on these data.
    pub(super) fn candidates(covariances: &[Array2<f64>]) -> Vec<Self> {
        let long = || covariances.iter().filter(|covariance| covariance.nrows() > 2);
        let is_mixed = long().any(is_ordered) && !long().all(is_ordered);
        let has_metric = covariances.iter().any(|c| (2..=LONGEST_FULL).contains(&c.nrows()));
        let optional = [(Self::PartlySmooth, is_mixed), (Self::LowVariance, has_metric)];
        let optional = optional.into_iter().filter_map(|(prior, useful)| useful.then_some(prior));
        [Self::Plain, Self::Sparse, Self::Smooth].into_iter().chain(optional).collect()
    }

    /// A long plain vector has no covariance.
    pub(super) fn on_axis(self, len: usize, covariance: Option<&Array2<f64>>) -> Penalty {
        // The same share of the axis is smoothed at any resolution.
        let smoothing = (len as f64 / 10.0).powi(2);
        let (sparsity, smoothing) = match self {
            Self::Plain | Self::Partial => (0.0, 0.0),
            Self::LowVariance => (0.5, 0.0),
            Self::Sparse => (1.0, 0.0),
            Self::PartlySmooth if !covariance.is_some_and(is_ordered) => (1.0, 0.0),
            Self::Smooth | Self::PartlySmooth => (1.0, smoothing),
        };
        let metric = covariance.filter(|_| self == Self::LowVariance && len <= LONGEST_FULL);
        Penalty { sparsity, smoothing, metric: metric.map(squared) }
    }
}

/// Whether neighbouring indices covary clearly more than indices do on the whole.
fn is_ordered(covariance: &Array2<f64>) -> bool {
    let (len, trace) = (covariance.nrows() as f64, covariance.diag().sum());
    let neighbours = covariance.slice(s![1.., ..]).diag().sum() / (len - 1.0);
    let anyone = (covariance.sum() - trace) / (len * (len - 1.0));
    neighbours - anyone > 0.3 * (trace / len - anyone)
}

/// The square of a covariance, in units of its mean eigenvalue, and away from zero.
fn squared(covariance: &Array2<f64>) -> Array2<f64> {
    let mut root = covariance * (covariance.nrows() as f64 / covariance.diag().sum());
    root.diag_mut().mapv_inplace(|variance| variance + 0.01);
    product(root.view(), root.view())
}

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
