//! Sums the equations of a model whose parameters reach a row through a few scalar predictors.

use ndarray::{Array1, Array2, s};

use super::design::Design;
use crate::control::Control;
use crate::covariance::{Batch, BatchBuilder};
use crate::error::{Result, unusable};
use crate::linalg::{add_scaled, dot, mirror_lower, vectorised};
use crate::optimise::Evaluation;

/// Rows whose multipliers are held at a time.
const BLOCK: usize = 256;

/// One scalar predictor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Channel {
    /// A parameter of its own.
    Constant,
    /// The design times as many parameters as it has columns.
    Linear,
}

/// A row's equations in its predictors. `jacobian` is row-major, and both come zeroed.
pub(crate) struct RowTerms<'a> {
    pub score: &'a mut [f64],
    pub jacobian: &'a mut [f64],
}

impl RowTerms<'_> {
    pub(crate) fn reborrow(&mut self) -> RowTerms<'_> {
        RowTerms { score: self.score, jacobian: self.jacobian }
    }
}

pub(crate) struct Assembly<'a> {
    pub design: &'a Design,
    pub channels: &'a [Channel],
    pub weights: &'a [f64],
    pub control: &'a Control,
}

impl Assembly<'_> {
    /// For each parameter, its channel and its column of the design.
    fn parameters(&self) -> Vec<(usize, Option<usize>)> {
        let columns = |channel: &Channel| match channel {
            Channel::Constant => vec![None],
            Channel::Linear => (0..self.design.rank()).map(Some).collect(),
        };
        self.channels
            .iter()
            .enumerate()
            .flat_map(|(c, channel)| columns(channel).into_iter().map(move |j| (c, j)))
            .collect()
    }

    /// The step in each parameter that moves its predictor by about `size` for its channel.
    pub(crate) fn scales(&self, size: impl Fn(usize) -> f64) -> Vec<f64> {
        self.parameters()
            .iter()
            .map(|(c, j)| size(*c) * j.map_or(1.0, |_| self.design.unit))
            .collect()
    }

    /// The matrix that takes the parameters to the caller's, and those that it leaves out.
    pub(crate) fn to_coefficients(&self) -> (Array2<f64>, Vec<usize>) {
        let one = Array2::eye(1);
        let blocks = || {
            self.channels
                .iter()
                .map(|&c| if c == Channel::Linear { &self.design.to_coefficients } else { &one })
        };
        let mut matrix =
            Array2::zeros((blocks().map(Array2::nrows).sum(), blocks().map(Array2::ncols).sum()));
        let (mut row, mut column, mut dropped) = (0, 0, Vec::new());
        for (block, &channel) in blocks().zip(self.channels) {
            matrix
                .slice_mut(s![row..row + block.nrows(), column..column + block.ncols()])
                .assign(block);
            dropped.extend(
                self.design.dropped.iter().filter(|_| channel == Channel::Linear).map(|j| row + j),
            );
            (row, column) = (row + block.nrows(), column + block.ncols());
        }
        (matrix, dropped)
    }

    /// `row(index, predictors, terms)` fills in a row's terms and returns its loss, or says why it cannot.
    pub(crate) fn evaluate(
        &self,
        theta: &[f64],
        row: impl Fn(usize, &[f64], RowTerms) -> std::result::Result<f64, &'static str> + Sync,
    ) -> Result<Evaluation> {
        let (count, parameters) = (self.weights.len(), &self.parameters());
        let per_task = (count / 256).next_multiple_of(BLOCK).max(2 * BLOCK);
        let parts =
            self.control.for_work(count * 1000).map((0..count).step_by(per_task), |first| {
                let mut block = Block::new(self.channels.len(), parameters.len());
                let mut sums = Evaluation::zeros(parameters.len());
                for start in (first..count.min(first + per_task)).step_by(BLOCK) {
                    let rows = start..count.min(start + BLOCK);
                    let ones = [1.0; BLOCK];
                    let column = |j: Option<usize>| {
                        j.map_or(&ones[..rows.len()], |j| {
                            &self.design.columns.column(j)[rows.clone()]
                        })
                    };
                    let columns: Vec<(usize, &[f64])> =
                        parameters.iter().map(|&(c, j)| (c, column(j))).collect();
                    sums.loss +=
                        block.fill(theta, &columns, start, &self.weights[rows.clone()], &row)?;
                    block.add_to(&mut sums, &columns);
                }
                Ok(sums)
            })?;
        let mut sums =
            parts.into_iter().fold(Evaluation::zeros(parameters.len()), Evaluation::merged);
        mirror_lower(&mut sums.spread);
        Ok(sums)
    }

    /// `row(index, predictors, terms, out)` gives a row's observed and expected equations. `terms` is
    /// scratch space for the first.
    pub(crate) fn batches(
        &self,
        theta: &[f64],
        row: impl Fn(
            usize,
            &[f64],
            RowTerms,
            &mut BatchBuilder,
        ) -> std::result::Result<(), &'static str>
        + Sync,
    ) -> Result<Vec<Batch>> {
        let (count, parameters, channels) =
            (self.weights.len(), &self.parameters(), self.channels.len());
        self.control.for_work(count * 1000).map((0..count).step_by(2 * BLOCK), |first| {
            let rows = first..count.min(first + 2 * BLOCK);
            let mut out =
                BatchBuilder::new(parameters.iter().map(|own| own.0).collect(), rows.len());
            let columns: Vec<_> =
                parameters.iter().map(|own| own.1.map(|j| self.design.columns.column(j))).collect();
            let (mut predictors, mut terms) =
                (vec![0.0; channels], vec![0.0; channels * (channels + 1)]);
            for i in rows {
                let factors =
                    || columns.iter().map(|column| column.map_or(1.0, |column| column[i]));
                out.start_row(self.weights[i], factors());
                if self.weights[i] > 0.0 {
                    predictors.fill(0.0);
                    terms.fill(0.0);
                    for ((own, value), factor) in parameters.iter().zip(theta).zip(factors()) {
                        predictors[own.0] += value * factor;
                    }
                    let (score, jacobian) = terms.split_at_mut(channels);
                    row(i, &predictors, RowTerms { score, jacobian }, &mut out)
                        .map_err(|why| unusable(why).for_subject(i))?;
                }
            }
            Ok(out.finish())
        })
    }
}

/// The weighted terms of a block of rows, each a series over the rows.
struct Block {
    predictors: Vec<[f64; BLOCK]>,
    scores: Vec<[f64; BLOCK]>,
    jacobians: Vec<[f64; BLOCK]>,
    /// The score of each parameter.
    expanded: Vec<[f64; BLOCK]>,
}

impl Block {
    fn new(channels: usize, parameters: usize) -> Self {
        let [predictors, scores, jacobians, expanded] =
            [channels, channels, channels * channels, parameters]
                .map(|len| vec![[0.0; BLOCK]; len]);
        Self { predictors, scores, jacobians, expanded }
    }

    /// Returns the block's loss.
    fn fill(
        &mut self,
        theta: &[f64],
        columns: &[(usize, &[f64])],
        start: usize,
        weights: &[f64],
        row: &impl Fn(usize, &[f64], RowTerms) -> std::result::Result<f64, &'static str>,
    ) -> Result<f64> {
        self.predictors.fill([0.0; BLOCK]);
        for (&(channel, column), value) in columns.iter().zip(theta) {
            add_scaled(&mut self.predictors[channel], *value, column);
        }
        let channels = self.scores.len();
        let (mut predictors, mut terms, mut loss) =
            (vec![0.0; channels], vec![0.0; channels * (channels + 1)], 0.0);
        for (i, &weight) in weights.iter().enumerate() {
            predictors.iter_mut().zip(&self.predictors).for_each(|(to, series)| *to = series[i]);
            terms.fill(0.0);
            if weight > 0.0 {
                let (score, jacobian) = terms.split_at_mut(channels);
                let blame = |why| unusable(why).for_subject(start + i);
                loss += weight
                    * row(start + i, &predictors, RowTerms { score, jacobian }).map_err(blame)?;
            }
            let (score, jacobian) = terms.split_at(channels);
            self.scores.iter_mut().zip(score).for_each(|(series, term)| series[i] = weight * term);
            self.jacobians
                .iter_mut()
                .zip(jacobian)
                .for_each(|(series, term)| series[i] = weight * term);
        }
        Ok(loss)
    }

    fn add_to(&mut self, sums: &mut Evaluation, columns: &[(usize, &[f64])]) {
        let (channels, len) = (self.scores.len(), columns[0].1.len());
        let mut scaled = [0.0; BLOCK];
        vectorised(
            #[inline(always)]
            || {
                for (a, &(channel, column)) in columns.iter().enumerate() {
                    multiply(&mut self.expanded[a], &self.scores[channel], column);
                    sums.score[a] += dot(&self.scores[channel][..len], column);
                    for b in 0..=a {
                        sums.spread[[a, b]] +=
                            dot(&self.expanded[a][..len], &self.expanded[b][..len]);
                    }
                    for (b, &(other, other_column)) in columns.iter().enumerate() {
                        if b == 0 || columns[b - 1].0 != other {
                            multiply(
                                &mut scaled,
                                &self.jacobians[channel * channels + other],
                                column,
                            );
                        }
                        sums.jacobian[[a, b]] += dot(&scaled[..len], other_column);
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn multiply(out: &mut [f64], a: &[f64], b: &[f64]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a * b;
    }
}

/// Parameters from parts, in order.
pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a Array1<f64>>) -> Array1<f64> {
    parts.into_iter().flatten().copied().collect()
}
