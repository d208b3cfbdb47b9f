//! About how much memory a call will hold, so that it can be refused before it starts.

use super::data::Data;
use crate::checks::check_memory;
use crate::control::Control;
use crate::error::Result;
use crate::tensor::{MAX_AXIS, Source};

/// Up to this length, a plain vector's covariance costs less than two more passes per direction.
pub(crate) const SHORT_VECTOR: usize = 1024;

/// The axis of a plain vector, whatever axes of length 1 it has besides.
pub(crate) fn only_axis(shape: &[usize]) -> Option<usize> {
    let cells = shape.iter().product();
    shape.iter().position(|&len| len == cells)
}

/// An axis that is long, and longer than its fibres in all subjects are many.
pub(crate) fn long_axis(x: &dyn Source) -> Option<usize> {
    let is_long = |&len: &usize| len > SHORT_VECTOR && fibres(x, len) < len.min(MAX_AXIS + 1);
    x.shape().iter().position(is_long).filter(|_| only_axis(x.shape()).is_none())
}

fn fibres(x: &dyn Source, len: usize) -> usize {
    x.count().saturating_mul(x.shape().iter().product::<usize>() / len)
}

/// The fits that a call holds at one time.
pub(crate) struct Workload {
    pub samples: usize,
    pub levels: usize,
    /// The latent scores of each fit.
    pub scores: usize,
    /// Values that the method holds besides.
    pub more: usize,
}

impl Workload {
    /// The most scores that the eigenvalue-ratio rule gives.
    pub(crate) fn usual_scores(data: &Data) -> usize {
        data.x.shape().iter().fold(1, |scores: usize, &len| scores * len.min(4)).min(data.y.len())
    }

    /// The values for each sample.
    pub(crate) fn each(&self, data: &Data) -> f64 {
        let (levels, cells) = (self.levels as f64, data.x.shape().iter().product::<usize>() as f64);
        let per_subject = (8 + 3 * data.z.ncols()) as f64 + levels * (4 + 2 * self.scores) as f64;
        data.y.len() as f64 * per_subject + 2.0 * cells * (1.0 + levels) + 4.0 * squares(data)
    }

    /// For a method that counts its own covariances and regressions in `more`.
    pub(crate) fn check_without_covariances(&self, data: &Data) -> Result<()> {
        check_memory(
            self.samples as f64 * (self.each(data) - 4.0 * squares(data)) + self.more as f64,
        )
    }

    pub(crate) fn check(&self, data: &Data, control: &Control) -> Result<()> {
        let (width, cells) =
            ((self.scores + data.z.ncols()) as f64, data.x.shape().iter().product::<usize>());
        let regression = 3.0 * (data.y.len() as f64 + 2.0 * width) * width;
        let scratch = regression + 5.0 * squares(data) + 3.0 * cells as f64;
        let at_once = control.threads().min(self.samples * self.levels) as f64;
        check_memory(self.samples as f64 * self.each(data) + at_once * scratch + self.more as f64)
    }
}

/// The entries of the axes' covariance matrices. An axis that is too long has an error of its own.
fn squares(data: &Data) -> f64 {
    let (shape, long) = (data.x.shape(), long_axis(data.x));
    let longest = if only_axis(shape).is_some() { SHORT_VECTOR } else { MAX_AXIS };
    let side =
        |axis: usize| if long == Some(axis) { fibres(data.x, shape[axis]) } else { shape[axis] };
    (0..shape.len()).map(side).filter(|&len| len <= longest).map(|len| (len * len) as f64).sum()
}
