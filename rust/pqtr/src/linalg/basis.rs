//! An orthonormal basis for the columns of a design matrix, which may be dependent.

use ndarray::{Array2, Axis, s};

use super::columns::Columns;
use super::dense::{invert_lower, write_lower_product};
use super::simd::vectorised;
use super::vector::{add_scaled, dot, largest, norm};
use crate::control::Control;
use crate::error::Result;

/// A column that keeps less than this fraction of its squared length, once those before it are taken
/// out, cannot be trusted to a Cholesky factor.
const SUSPECT: f64 = 1e-5;
/// Rows to transform at a time.
const ROWS: usize = 1024;

pub(crate) struct Basis {
    /// Orthonormal to a few digits at least, which is enough to condition a solver.
    pub vectors: Columns,
    /// For each vector, its coefficients on the design's columns.
    recipes: Vec<Vec<f64>>,
    /// Each column that the others explain, with coefficients that combine the columns to zero.
    pub redundant: Vec<(usize, Vec<f64>)>,
    width: usize,
}

impl Basis {
    /// A column is redundant if what is left of it is no longer than `floor(index, its length)`.
    ///
    /// Well-separated columns go through a Cholesky factor, at the speed of matrix products; only
    /// the suspects need Gram–Schmidt.
    pub(crate) fn new(
        mut design: Columns,
        floor: impl Fn(usize, f64) -> f64,
        control: &Control,
    ) -> Result<Self> {
        let width = design.count();
        let scales: Vec<f64> = (0..width).map(|j| normalise(design.column_mut(j))).collect();
        let gram = design.gram();
        let floor = |j: usize| floor(j, gram[[j, j]].sqrt() / scales[j]) * scales[j];
        let (accepted, factor) = cholesky_of_separated(&gram, floor);
        let suspects: Vec<(usize, Vec<f64>)> = (0..width)
            .filter(|index| accepted.binary_search(index).is_err())
            .map(|index| (index, design.column(index).to_vec()))
            .collect();

        design.retain(&accepted);
        let inverse = invert_lower(factor.view());
        design.for_each_chunk(control, |_, mut chunk| {
            let mut buffer = Array2::zeros((accepted.len(), ROWS.min(chunk.ncols())));
            for mut block in chunk.axis_chunks_iter_mut(Axis(1), ROWS) {
                control.check()?;
                let mut buffer = buffer.slice_mut(s![.., ..block.ncols()]);
                write_lower_product(buffer.view_mut(), inverse.view(), block.view());
                block.assign(&buffer);
            }
            Ok(())
        })?;
        let recipe = |row: ndarray::ArrayView1<f64>| {
            let mut recipe = vec![0.0; width];
            accepted.iter().zip(row).for_each(|(&j, weight)| recipe[j] = weight * scales[j]);
            recipe
        };
        let recipes = inverse.rows().into_iter().map(recipe).collect();
        let mut basis = Self { vectors: design, recipes, redundant: Vec::new(), width };
        for (index, column) in suspects {
            control.check()?;
            basis.orthogonalise(index, column, scales[index], floor(index));
        }
        Ok(basis)
    }

    fn orthogonalise(&mut self, index: usize, mut column: Vec<f64>, scale: f64, floor: f64) {
        let mut recipe = vec![0.0; self.width];
        recipe[index] = scale;
        let mut length = norm(&column);
        // Repeat while a pass still removes most of the column: what is left is then mostly error.
        while length > floor {
            let projections = self.vectors.projected(&column);
            self.vectors.add_combination(-1.0, &projections, &mut column);
            add_scaled(&mut recipe, -1.0, &self.coefficients(&projections));
            let before = std::mem::replace(&mut length, norm(&column));
            if length > floor.max(0.9 * before) {
                column.iter_mut().chain(&mut recipe).for_each(|value| *value /= length);
                self.vectors.push(&column);
                return self.recipes.push(recipe);
            }
        }
        self.redundant.push((index, recipe));
    }

    /// The coefficients on the design's columns that match `coordinates` on the basis.
    pub(crate) fn coefficients(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut coefficients = vec![0.0; self.width];
        for (recipe, coordinate) in self.recipes.iter().zip(coordinates) {
            add_scaled(&mut coefficients, *coordinate, recipe);
        }
        coefficients
    }

    /// [`coefficients`](Self::coefficients) as a matrix, with a column for each coordinate.
    pub(crate) fn to_coefficients(&self) -> Array2<f64> {
        let axes = Array2::eye(self.vectors.count());
        let columns: Vec<_> =
            axes.outer_iter().map(|axis| self.coefficients(&axis.to_vec())).collect();
        Array2::from_shape_fn((columns.len() + self.redundant.len(), columns.len()), |(i, j)| {
            columns[j][i]
        })
    }

    /// The columns that the others explain, in order.
    pub(crate) fn dropped(&self) -> Vec<usize> {
        let mut dropped: Vec<usize> = self.redundant.iter().map(|(index, _)| *index).collect();
        dropped.sort_unstable();
        dropped
    }

    /// The weights on the rows that give the least-squares coefficient of one column.
    pub(crate) fn influence(&self, column: usize) -> Vec<f64> {
        let mut weights = vec![0.0; self.vectors.rows()];
        self.vectors
            .combine(&self.recipes.iter().map(|r| r[column]).collect::<Vec<_>>(), &mut weights);
        weights
    }

    /// Among coefficients with the same fit, moves to those whose entries from `start` on are shortest.
    pub(crate) fn shorten(&self, coefficients: &mut [f64], start: usize) {
        let mut done: Vec<Vec<f64>> = Vec::new();
        for (_, null) in &self.redundant {
            let mut null = null.clone();
            for earlier in done.iter().chain(&done) {
                let projection = dot(&null[start..], &earlier[start..]);
                add_scaled(&mut null, -projection, earlier);
            }
            let length = norm(&null[start..]);
            if length > 0.0 {
                null.iter_mut().for_each(|value| *value /= length);
                add_scaled(coefficients, -dot(&coefficients[start..], &null[start..]), &null);
                done.push(null);
            }
        }
    }
}

/// Scales a column to a largest entry of 1, so that its square is safe, and returns the factor.
fn normalise(column: &mut [f64]) -> f64 {
    vectorised(
        #[inline(always)]
        || {
            let scale = match largest(column) {
                size if size >= f64::MIN_POSITIVE => 1.0 / size,
                _ => 1.0,
            };
            column.iter_mut().for_each(|value| *value *= scale);
            scale
        },
    )
}

/// The columns that stand well clear of those before them, and the factor of their Gram matrix.
fn cholesky_of_separated(
    gram: &Array2<f64>,
    floor: impl Fn(usize) -> f64,
) -> (Vec<usize>, Array2<f64>) {
    let width = gram.nrows();
    let mut accepted: Vec<usize> = Vec::new();
    let mut factor = Array2::zeros((width, width));
    let values = factor.as_slice_mut().expect("a new array is contiguous");
    vectorised(
        #[inline(always)]
        || {
            for index in 0..width {
                let rank = accepted.len();
                let (earlier, row) = values.split_at_mut(rank * width);
                for (k, earlier) in earlier.chunks_exact(width).enumerate() {
                    row[k] =
                        (gram[[index, accepted[k]]] - dot(&row[..k], &earlier[..k])) / earlier[k];
                }
                let left = gram[[index, index]] - dot(&row[..rank], &row[..rank]);
                if left > (SUSPECT * gram[[index, index]]).max(floor(index).powi(2)) {
                    row[rank] = left.sqrt();
                    accepted.push(index);
                }
            }
        },
    );
    let rank = accepted.len();
    (accepted, factor.slice_move(s![..rank, ..rank]))
}
