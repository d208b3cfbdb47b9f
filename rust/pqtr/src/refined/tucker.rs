//! A map as a core and its leading directions on each axis.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayViewD, Dimension, s};

use crate::control::Control;
use crate::error::Result;
use crate::tensor::{leading_directions, multiply_modes};

/// The most directions on an axis, and the most latent scores unless each axis has only two.
const MAX_RANK: usize = 16;
const MAX_SCORES: usize = 1296;

/// A truncated higher-order singular value decomposition, the strongest directions first.
pub(super) struct Tucker {
    pub core: ArrayD<f64>,
    pub directions: Vec<Array2<f64>>,
}

impl Tucker {
    /// Twin axes share their directions.
    pub(super) fn new(
        map: ArrayView1<f64>,
        shape: &[usize],
        twins: &[usize],
        control: &Control,
    ) -> Result<Self> {
        let array = map.into_shape_with_order(shape).expect("a value for each cell");
        let mut directions: Vec<Array2<f64>> = Vec::new();
        for (axis, &twin) in twins.iter().enumerate() {
            directions.push(match directions.get(twin) {
                Some(shared) => shared.clone(),
                None => leading_directions(array.view(), axis, highest_rank(shape))?,
            });
        }
        let transposed = directions.iter().map(|w| w.t()).enumerate();
        let core = multiply_modes(array.view(), transposed, control)?;
        Ok(Self { core: core.as_standard_layout().into_owned(), directions })
    }

    /// A subject's coordinates, in the order of the core.
    pub(super) fn scores(&self, subject: ArrayViewD<f64>) -> Result<Array1<f64>> {
        let transposed = self.directions.iter().map(|w| w.t()).enumerate();
        let serial = &Control { serial: true, ..Control::default() };
        Ok(multiply_modes(subject, transposed, serial)?.flatten().into_owned())
    }

    /// The most directions on an axis.
    pub(super) fn rank(&self) -> usize {
        self.core.shape().iter().copied().max().unwrap_or(1)
    }

    /// For each rank up to `most`, a row of the core with at most that many directions on each axis.
    pub(super) fn cuts(&self, most: usize) -> Array2<f64> {
        let mut cuts = Array2::zeros((1 + most, self.core.len()));
        for (place, (index, &value)) in self.core.indexed_iter().enumerate() {
            let rank = 1 + index.slice().iter().max().unwrap_or(&0);
            cuts.slice_mut(s![rank.min(1 + most).., place]).fill(value);
        }
        cuts
    }
}

fn scores(shape: &[usize], rank: usize) -> usize {
    shape.iter().map(|&len| len.min(rank)).product()
}

fn highest_rank(shape: &[usize]) -> usize {
    (2..=MAX_RANK).take_while(|&rank| scores(shape, rank) <= MAX_SCORES).last().unwrap_or(2)
}

pub(super) fn most_scores(shape: &[usize]) -> usize {
    scores(shape, highest_rank(shape))
}
