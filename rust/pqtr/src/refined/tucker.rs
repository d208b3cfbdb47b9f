//! A map as a core and its leading directions on each axis.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, Slice, s};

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

    /// The most directions on an axis.
    pub(super) fn rank(&self) -> usize {
        self.core.shape().iter().copied().max().unwrap_or(1)
    }

    /// The map with at most `rank` directions on each axis.
    pub(super) fn cut(&self, rank: usize, control: &Control) -> Result<Array1<f64>> {
        let core = self.core.slice_each_axis(|axis| Slice::from(..axis.len.min(rank)));
        let directions = self.directions.iter().map(|w| w.slice(s![.., ..w.ncols().min(rank)]));
        Ok(multiply_modes(core, directions.enumerate(), control)?.flatten().into_owned())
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
