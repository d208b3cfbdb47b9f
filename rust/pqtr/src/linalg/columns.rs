//! A tall matrix stored by columns, for repeated products with vectors.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};

use super::inner::add_dot_products;
use super::matvec::{Combination, Projection, Update};
use super::outer::Steps;
use super::simd::{Ahead, Aligned, Cpu, LINE, vectorised};
use super::vector::add_scaled;
use crate::control::Control;
use crate::error::Result;

/// Rows of a tall matrix that one thread takes at a time. It never depends on the number of threads.
const CHUNK: usize = 1 << 14;

pub(crate) struct Columns {
    values: Aligned,
    rows: usize,
    count: usize,
    stride: usize,
}

impl Columns {
    pub(crate) fn zeros(rows: usize, count: usize) -> Self {
        // An odd number of lines spreads a row over all sets of the cache.
        let stride = (rows.div_ceil(LINE) | 1) * LINE;
        let mut values = Aligned::default();
        values.reserve(stride * count.max(1));
        Self { values, rows, count, stride }
    }

    /// From a matrix with a row for each column.
    pub(crate) fn from_transposed(rows: ArrayView2<f64>) -> Self {
        let mut columns = Self::zeros(rows.ncols(), rows.nrows());
        columns.transposed_mut().assign(&rows);
        columns
    }

    /// The root of the sum of all squares.
    pub(crate) fn norm(&self) -> f64 {
        super::vector::norm(self.entries())
    }

    /// All entries, with zeros between the columns that must stay zero.
    #[inline(always)]
    pub(crate) fn entries(&self) -> &[f64] {
        &self.values[..self.count * self.stride]
    }

    #[inline(always)]
    pub(crate) fn entries_mut(&mut self) -> &mut [f64] {
        &mut self.values[..self.count * self.stride]
    }

    pub(crate) fn copy(&self) -> Self {
        let mut copy = Self::zeros(self.rows, self.count);
        copy.entries_mut().copy_from_slice(self.entries());
        copy
    }

    /// Each row times its factor plus `shift`.
    pub(crate) fn scaled_rows(&self, factors: &[f64], shift: f64) -> Self {
        let mut scaled = self.copy();
        for index in 0..self.count {
            scaled
                .column_mut(index)
                .iter_mut()
                .zip(factors)
                .for_each(|(entry, factor)| *entry *= factor + shift);
        }
        scaled
    }

    /// `self' · other`
    pub(crate) fn cross(&self, other: &Self) -> Array2<f64> {
        let mut cross = vec![0.0; self.count * other.count];
        for (index, row) in cross.chunks_mut(other.count.max(1)).enumerate() {
            other.project(self.column(index), row);
        }
        Array2::from_shape_vec((self.count, other.count), cross).expect("an entry for each pair")
    }

    /// `self += factor · other · matrix`
    pub(crate) fn add_product(&mut self, factor: f64, other: &Self, matrix: ArrayView2<f64>) {
        let mut weights = vec![0.0; other.count];
        for index in 0..self.count {
            weights.iter_mut().enumerate().for_each(|(row, weight)| *weight = matrix[[row, index]]);
            other.add_combination(factor, &weights, self.column_mut(index));
        }
    }

    /// `factor · self · matrix`
    pub(crate) fn times(&self, factor: f64, matrix: ArrayView2<f64>) -> Self {
        let mut result = Self::zeros(self.rows, matrix.ncols());
        result.add_product(factor, self, matrix);
        result
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub(crate) fn column(&self, index: usize) -> &[f64] {
        &self.values[index * self.stride..][..self.rows]
    }

    #[inline(always)]
    pub(crate) fn column_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.values[index * self.stride..][..self.rows]
    }

    #[inline(always)]
    pub(crate) fn row(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[index..].iter().step_by(self.stride).take(self.count).copied()
    }

    /// The transpose: a row for each column.
    pub(crate) fn transposed(&self) -> ArrayView2<'_, f64> {
        let shape = (self.count, self.rows).strides((self.stride, 1));
        ArrayView2::from_shape(shape, &self.values).expect("the storage holds every column")
    }

    pub(crate) fn transposed_mut(&mut self) -> ArrayViewMut2<'_, f64> {
        let shape = (self.count, self.rows).strides((self.stride, 1));
        ArrayViewMut2::from_shape(shape, &mut self.values).expect("the storage holds every column")
    }

    pub(crate) fn select_rows(&self, rows: &[usize]) -> Self {
        let mut selected = Self::zeros(rows.len(), self.count);
        for index in 0..self.count {
            let column = self.column(index);
            selected.column_mut(index).iter_mut().zip(rows).for_each(|(to, &i)| *to = column[i]);
        }
        selected
    }

    /// Keeps the columns `kept`, given in increasing order.
    pub(super) fn retain(&mut self, kept: &[usize]) {
        for (to, &from) in kept.iter().enumerate().filter(|(to, from)| to != *from) {
            let start = from * self.stride;
            self.values.copy_within(start..start + self.rows, to * self.stride);
        }
        self.count = kept.len();
    }

    /// Appends a column, in room that [`retain`](Self::retain) left.
    pub(super) fn push(&mut self, column: &[f64]) {
        self.column_mut(self.count).copy_from_slice(column);
        self.count += 1;
    }

    /// `out += factor · self · weights`
    pub(crate) fn add_combination(&self, factor: f64, weights: &[f64], out: &mut [f64]) {
        self.add_combination_from(0, factor, weights, &mut out[..self.rows]);
    }

    /// For the rows from `first`, which is a multiple of a line.
    fn add_combination_from(&self, first: usize, factor: f64, weights: &[f64], out: &mut [f64]) {
        let (values, weights) = (&self.values[first..], &weights[..self.count]);
        Cpu::best().run(Combination { values, stride: self.stride, factor, weights, out });
    }

    /// `self −= vector · weights'`
    pub(crate) fn subtract_outer_product(&mut self, vector: &[f64], weights: &[f64]) {
        let (vector, weights) = (&vector[..self.rows], &weights[..self.count]);
        Cpu::best().run(Update { stride: self.stride, values: &mut self.values, vector, weights });
    }

    /// `out = self · weights`
    pub(crate) fn combine(&self, weights: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.add_combination(1.0, weights, out);
    }

    /// `out = self' · vector`
    pub(crate) fn project(&self, vector: &[f64], out: &mut [f64]) {
        self.project_from(0, &vector[..self.rows], out);
    }

    fn project_from(&self, first: usize, vector: &[f64], out: &mut [f64]) {
        let (values, out) = (&self.values[first..], &mut out[..self.count]);
        Cpu::best().run(Projection { values, stride: self.stride, vector, out });
    }

    pub(crate) fn projected(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; self.count];
        self.project(vector, &mut out);
        out
    }

    /// As [`add_combination`](Self::add_combination), on several threads if the matrix is tall.
    pub(crate) fn add_tall_combination(
        &self,
        factor: f64,
        weights: &[f64],
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        if self.rows <= CHUNK {
            self.add_combination(factor, weights, out);
            return Ok(());
        }
        control.map(out[..self.rows].chunks_mut(CHUNK).enumerate(), |(chunk, out)| {
            self.add_combination_from(chunk * CHUNK, factor, weights, out);
            Ok(())
        })?;
        Ok(())
    }

    /// As [`projected`](Self::projected), on several threads if the matrix is tall.
    pub(crate) fn tall_projected(&self, vector: &[f64], control: &Control) -> Result<Vec<f64>> {
        if self.rows <= CHUNK {
            return Ok(self.projected(vector));
        }
        let parts =
            control.map(vector[..self.rows].chunks(CHUNK).enumerate(), |(chunk, vector)| {
                let mut part = vec![0.0; self.count];
                self.project_from(chunk * CHUNK, vector, &mut part);
                Ok(part)
            })?;
        let mut total = vec![0.0; self.count];
        parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
        Ok(total)
    }

    /// Runs `job` on each chunk of the rows, as a row for each column, with the place of its first.
    pub(crate) fn for_each_chunk(
        &mut self,
        control: &Control,
        job: impl Fn(usize, ArrayViewMut2<f64>) -> Result<()> + Sync,
    ) -> Result<()> {
        if self.rows <= CHUNK {
            return job(0, self.transposed_mut());
        }
        let mut all = self.transposed_mut();
        let chunks = all.axis_chunks_iter_mut(Axis(1), CHUNK).enumerate();
        control.map(chunks, |(chunk, rows)| job(chunk * CHUNK, rows)).map(drop)
    }

    pub(crate) fn row_norms(&self) -> Vec<f64> {
        let mut norms = vec![0.0; self.rows];
        vectorised(
            #[inline(always)]
            || {
                for index in 0..self.count {
                    norms.iter_mut().zip(self.column(index)).for_each(|(sum, v)| *sum += v * v);
                }
                norms.iter_mut().for_each(|sum| *sum = sum.sqrt());
            },
        );
        norms
    }

    /// The dot product of each pair of columns, in the lower triangle.
    pub(super) fn gram(&self) -> Array2<f64> {
        let mut gram = Array2::zeros((self.count, self.count.next_multiple_of(LINE)));
        let out = gram.as_slice_mut().expect("a new array is contiguous");
        let layout = [Steps::new(self.count, self.stride), Steps::ONCE];
        add_dot_products(
            Cpu::best(),
            &self.values,
            layout,
            self.stride,
            out,
            &mut Ahead::default(),
        );
        gram
    }
}
