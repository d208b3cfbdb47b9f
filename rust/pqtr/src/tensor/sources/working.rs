//! A source's subjects as rows of `f64`, converted one by one: a working copy, or a stream of batches.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewD, Axis, s};

use super::adapters::Subset;
use super::subjects::{Source, Subjects, walk};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{LINE, add_product, large_zeros, write_product};
use crate::tensor::modes::AxisOrder;
use crate::tensor::tiles::tiling::Region;

/// The most values in a working copy (1 GB), in a batch (64 MB), and in one thread's piece of a batch.
const HELD: usize = 1 << 27;
const BATCH: usize = 1 << 23;
const PIECE: usize = 1 << 15;

/// Fills a working row, given a subject's number and its cells in row-major order.
pub(crate) type Convert<'a> =
    Box<dyn Fn(usize, &[f64], &mut [f64]) -> Result<()> + Send + Sync + 'a>;

pub(crate) struct Working<'a> {
    source: &'a dyn Source,
    shape: Vec<usize>,
    convert: Convert<'a>,
    /// Subtracted from each converted row.
    centre: Array1<f64>,
    held: Option<Array2<f64>>,
    control: Control,
}

impl<'a> Working<'a> {
    /// Converts anew in every pass.
    pub(crate) fn new(
        source: &'a dyn Source,
        shape: &[usize],
        convert: Convert<'a>,
        control: &Control,
    ) -> Self {
        let centre = Array1::zeros(shape.iter().product::<usize>());
        Self {
            source,
            shape: shape.to_vec(),
            convert,
            centre,
            held: None,
            control: control.clone(),
        }
    }

    /// Only the cells at these `places` in row-major order, as plain vectors.
    pub(crate) fn gathered(source: &'a dyn Source, places: &'a [usize], control: &Control) -> Self {
        let gather = move |_, cells: &[f64], row: &mut [f64]| {
            row.iter_mut().zip(places).for_each(|(to, &place)| *to = cells[place]);
            Ok(())
        };
        Self::new(source, &[places.len()], Box::new(gather), control)
    }

    /// Converts once and for all, if the copy is small enough.
    pub(crate) fn held(mut self) -> Result<Self> {
        if Self::holds(self.count(), self.cells()) {
            let mut rows = large_zeros(self.count(), self.cells());
            self.fill(self.source, &|member| member, &mut rows)?;
            self.held = Some(rows);
        }
        Ok(self)
    }

    pub(crate) fn holds(count: usize, cells: usize) -> bool {
        count.saturating_mul(cells) <= HELD
    }

    /// The most values that it holds for so many subjects and cells.
    pub(crate) fn memory(count: usize, cells: usize) -> usize {
        if Self::holds(count, cells) { count * cells } else { BATCH.max(LINE * cells) }
    }

    pub(crate) fn cells(&self) -> usize {
        self.centre.len()
    }

    pub(crate) fn subtract(&mut self, row: ArrayView1<f64>) {
        self.centre += &row;
        self.held.iter_mut().for_each(|rows| *rows -= &row);
    }

    /// The rows that make a task worth a thread's while.
    pub(crate) fn piece(&self) -> usize {
        (PIECE / self.cells()).max(1)
    }

    /// Some rows with the subjects' own axes.
    pub(crate) fn folded<'r>(&self, rows: ArrayView2<'r, f64>) -> ArrayViewD<'r, f64> {
        let shape: Vec<usize> = [rows.nrows()].iter().chain(&self.shape).copied().collect();
        rows.into_shape_with_order(shape).expect("a row holds a subject")
    }

    /// Visits the rows of some rising `subjects`, each batch with its first place among them.
    pub(crate) fn for_each_batch(
        &self,
        subjects: &[usize],
        mut visit: impl FnMut(usize, ArrayView2<f64>) -> Result<()>,
    ) -> Result<()> {
        let size = (BATCH / self.cells()).max(LINE);
        if subjects.is_empty() {
            return Ok(());
        }
        if let Some(held) = &self.held {
            let mut gathered = None;
            return subjects.chunks(size).enumerate().try_for_each(|(index, batch)| {
                let span = batch[0]..batch[batch.len() - 1] + 1;
                match span.len() == batch.len() {
                    true => visit(index * size, held.slice(s![span, ..])),
                    false => {
                        let rows =
                            gathered.get_or_insert_with(|| large_zeros(batch.len(), self.cells()));
                        let pairs = rows
                            .axis_chunks_iter_mut(Axis(0), self.piece())
                            .zip(batch.chunks(self.piece()));
                        self.control.each(pairs, |(mut rows, own)| {
                            rows.outer_iter_mut()
                                .zip(own)
                                .for_each(|(mut row, &i)| row.assign(&held.row(i)))
                        })?;
                        visit(index * size, rows.slice(s![..batch.len(), ..]))
                    }
                }
            });
        }
        let (mut rows, mut seen) = (large_zeros(size.min(subjects.len()), self.cells()), 0);
        Subset { source: self.source, subjects }.for_each_block(&mut |block| {
            block.check_shape(self.source.shape(), subjects[seen])?;
            (0..block.count()).collect::<Vec<_>>().chunks(size).try_for_each(|batch| {
                self.fill(&block.select(batch), &|member| subjects[seen + member], &mut rows)?;
                seen += batch.len();
                visit(seen - batch.len(), rows.slice(s![..batch.len(), ..]))
            })
        })
    }

    /// As [`for_each_batch`](Self::for_each_batch), for everyone. A held copy is one batch.
    pub(crate) fn scan(
        &self,
        mut visit: impl FnMut(usize, ArrayView2<f64>) -> Result<()>,
    ) -> Result<()> {
        match &self.held {
            Some(rows) => visit(0, rows.view()),
            None => self.for_each_batch(&(0..self.count()).collect::<Vec<_>>(), visit),
        }
    }

    /// A sum of the subjects for each row of `weights`.
    pub(crate) fn sums(&self, weights: ArrayView2<f64>) -> Result<Array2<f64>> {
        const WIDTH: usize = 2048;
        let mut sums = large_zeros(weights.nrows(), self.cells());
        self.scan(|first, rows| {
            let own = weights.slice(s![.., first..first + rows.nrows()]);
            let parts = sums
                .axis_chunks_iter_mut(Axis(1), WIDTH)
                .zip(rows.axis_chunks_iter(Axis(1), WIDTH));
            self.control.each(parts, |(sums, rows)| add_product(sums, own, rows))
        })?;
        Ok(sums)
    }

    /// The inner products with each row of `maps`, a row for each subject.
    pub(crate) fn inner_products(&self, maps: ArrayView2<f64>) -> Result<Array2<f64>> {
        const HEIGHT: usize = 16;
        let mut products = Array2::zeros((self.count(), maps.nrows()));
        self.scan(|first, rows| {
            let mut own = products.slice_mut(s![first..first + rows.nrows(), ..]);
            let parts = own
                .axis_chunks_iter_mut(Axis(0), HEIGHT)
                .zip(rows.axis_chunks_iter(Axis(0), HEIGHT));
            self.control.each(parts, |(out, rows)| write_product(out, rows, maps.t()))
        })?;
        Ok(products)
    }

    /// Converts all of `source` into the first of the `rows`.
    fn fill(
        &self,
        source: &dyn Source,
        number: &(dyn Fn(usize) -> usize + Sync),
        rows: &mut Array2<f64>,
    ) -> Result<()> {
        let (shape, cells) = (source.shape(), source.shape().iter().product::<usize>());
        let (row_major, zeros) = (AxisOrder((0..shape.len()).collect()), vec![0.0; cells]);
        let mut free: Vec<_> = rows.outer_iter_mut().map(Some).collect();
        walk(source, |block, offset| {
            let reader = block.reader(shape, &row_major);
            let mut own: Vec<_> = (block.subjects().iter().enumerate())
                .filter_map(|(member, i)| Some((member, offset + i, free[offset + i].take()?)))
                .collect();
            let size = (PIECE / cells).max(if reader.is_interleaved() { LINE } else { 1 });
            self.control.map(own.chunks_mut(size), |piece| {
                let members: Vec<usize> = piece.iter().map(|one| one.0).collect();
                let mut values = vec![0.0; members.len() * cells];
                reader.read(Region::run(0..cells), &members, &zeros, &mut values);
                piece.iter_mut().zip(values.chunks(cells)).try_for_each(
                    |((_, subject, row), cells)| {
                        (self.convert)(
                            number(*subject),
                            cells,
                            row.as_slice_mut().expect("a row is contiguous"),
                        )?;
                        *row -= &self.centre;
                        Ok(())
                    },
                )
            })?;
            Ok(())
        })
    }
}

impl Source for Working<'_> {
    fn count(&self) -> usize {
        self.source.count()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        let mut block =
            |rows: ArrayView2<f64>| visit(&Subjects::from_array(self.folded(rows), Axis(0))?);
        match &self.held {
            Some(rows) => block(rows.view()),
            None => self.scan(|_, rows| block(rows)),
        }
    }
}
