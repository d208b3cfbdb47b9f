//! Smoothing on a mesh: sums over overlapping patches, with Gaussian weights by the steps from each one's centre.

use ndarray::{Array2, ArrayView2, Zip};

use crate::ensemble::arrays::Arrays;
use crate::tensor::Graph;

/// A patch ends this many standard deviations from its centre.
const REACH: f64 = 2.5;

/// For each patch, its cells' places in the window and their weights.
pub(super) struct Patches(Vec<Vec<(u32, f32)>>);

impl Patches {
    /// A patch's standard deviation is a `share` of the side of a square with as many cells as its mesh, and at
    /// least `least` steps. The centres are as far apart as that, since closer ones add nothing.
    pub(super) fn new(graph: &Graph, arrays: &Arrays, share: f64, least: f64) -> Self {
        let numbers = ndarray::Array1::range(1.0, arrays.x.cells() as f64 + 0.5, 1.0);
        let places = arrays.whole(numbers.view()).into_flat();
        let (mut widths, mut patches) = (vec![0.0; places.len()], Vec::new());
        let (mut covered, mut seen) = (vec![false; places.len()], vec![false; places.len()]);
        for centre in (0..places.len()).filter(|&cell| places[cell] > 0.0) {
            if widths[centre] == 0.0 {
                let mesh = graph.ball(centre, usize::MAX, &mut seen);
                let width = (share * (mesh.len() as f64).sqrt()).max(least);
                mesh.iter().for_each(|&(cell, _)| widths[cell] = width);
            }
            if !covered[centre] {
                let width = widths[centre];
                let ball = graph.ball(centre, (REACH * width) as usize, &mut seen);
                ball.iter().for_each(|&(cell, steps)| covered[cell] |= (steps as f64) < width);
                let weight = |steps: usize| (-0.5 * (steps as f32 / width as f32).powi(2)).exp();
                let mut patch: Vec<_> = ball
                    .iter()
                    .map(|&(cell, steps)| (places[cell] as u32 - 1, weight(steps)))
                    .collect();
                patch.sort_unstable_by_key(|&(place, _)| place);
                patches.push(patch);
            }
        }
        Self(patches)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Each row's sum over each patch.
    pub(super) fn sums(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((rows.nrows(), self.count()), |(i, k)| {
            let row = rows.row(i);
            self.0[k].iter().map(|&(place, weight)| row[place as usize] * f64::from(weight)).sum()
        })
    }

    /// The transpose of [`sums`](Self::sums).
    pub(super) fn spread(&self, sums: ArrayView2<f64>, cells: usize) -> Array2<f64> {
        let mut rows = Array2::zeros((sums.nrows(), cells));
        Zip::from(rows.rows_mut()).and(sums.rows()).for_each(|mut row, sums| {
            for (patch, sum) in self.0.iter().zip(sums) {
                patch
                    .iter()
                    .for_each(|&(place, weight)| row[place as usize] += sum * f64::from(weight));
            }
        });
        rows
    }
}
