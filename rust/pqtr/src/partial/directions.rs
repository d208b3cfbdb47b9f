//! The directions of one axis, found one at a time by deflating its signal matrix.

use ndarray::{Array2, ArrayView2};

use super::signal::Signal;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled, dot, leading_direction, norm, sign_of_peak};

/// Once deflation leaves less than this fraction of the signal's size, the rest is rounding.
const SPENT: f64 = 1e-11;
/// A direction must add this fraction of the axis's total variance, or the data do not vary along it.
const FLAT: f64 = 1e-13;

pub(super) struct Deflation {
    /// The signal's factor, deflated for all accepted directions.
    factor: Columns,
    flat: f64,
    directions: Vec<Vec<f64>>,
    /// For each direction, its part that is uncorrelated with those before, scaled to unit
    /// variance, and the covariance times that part.
    conjugates: Vec<[Vec<f64>; 2]>,
}

impl Deflation {
    pub(super) fn new(Signal(factor): Signal, total_variance: f64) -> Self {
        Self { factor, flat: FLAT * total_variance, directions: vec![], conjugates: vec![] }
    }

    /// Up to `count` directions, fewer if the signal runs out.
    pub(super) fn run(
        mut self,
        covariance: ArrayView2<f64>,
        count: usize,
        control: &Control,
    ) -> Result<Array2<f64>> {
        while self.directions.len() < count {
            let Some(direction) = self.propose(control)? else { break };
            let image = covariance.dot(&ndarray::aview1(&direction)).to_vec();
            if !self.accept(direction, image) {
                break;
            }
        }
        Ok(self.into_matrix())
    }

    /// The leading eigenvector of the deflated signal, with its largest entry positive.
    pub(super) fn propose(&self, control: &Control) -> Result<Option<Vec<f64>>> {
        if self.directions.len() == self.factor.rows() || self.factor.norm() <= SPENT {
            return Ok(None);
        }
        let mut direction = leading_direction(&self.factor, control)?;
        // It is orthogonal to the earlier ones already, but for rounding.
        for earlier in &self.directions {
            let projection = dot(&direction, earlier);
            add_scaled(&mut direction, -projection, earlier);
        }
        let factor = sign_of_peak(&direction) / norm(&direction);
        Ok(Some(direction.into_iter().map(|value| value * factor).collect()))
    }

    /// Deflates by a direction, given the covariance times it. False if the data do not vary along it.
    pub(super) fn accept(&mut self, direction: Vec<f64>, mut image: Vec<f64>) -> bool {
        let mut conjugate = direction.clone();
        for [earlier, earlier_image] in &self.conjugates {
            let projection = dot(&conjugate, earlier_image);
            add_scaled(&mut conjugate, -projection, earlier);
            add_scaled(&mut image, -projection, earlier_image);
        }
        let variance = dot(&conjugate, &image);
        if variance <= self.flat {
            return false;
        }
        conjugate.iter_mut().chain(&mut image).for_each(|value| *value /= variance.sqrt());
        let projections = self.factor.projected(&conjugate);
        self.factor.subtract_outer_product(&image, &projections);
        self.keep(direction);
        self.conjugates.push([conjugate, image]);
        true
    }

    /// Takes a last direction, for which no deflation is needed.
    pub(super) fn keep(&mut self, direction: Vec<f64>) {
        self.directions.push(direction);
    }

    /// A column for each direction.
    pub(super) fn into_matrix(self) -> Array2<f64> {
        let shape = (self.factor.rows(), self.directions.len());
        Array2::from_shape_fn(shape, |(row, column)| self.directions[column][row])
    }
}
