//! The equations of any quantile function, from its values on a grid of levels.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView1, ArrayView2, Axis, aview1};

use super::ends::Terms;
use super::quantiles::{QuantileFunction, chunks, evaluate};
use crate::control::Control;
use crate::error::{Result, unusable};
use crate::linalg::gram;
use crate::optimise::Evaluation;
use crate::qest::equations::weight::Weight;
use crate::qest::response::Rows;
use crate::special::find_level;

/// The outermost levels, and those just inside them.
const EDGES: [f64; 2] = [0.0005, 0.00055];

pub(super) struct Grid {
    levels: Vec<f64>,
    /// For each cell, half its width times the weight at its two ends.
    cells: Vec<[f64; 2]>,
    /// The weight at the first level.
    first: f64,
}

/// Where a value falls among a row's quantiles.
#[derive(Clone, Copy)]
struct Place {
    cell: usize,
    fraction: f64,
    level: f64,
    /// 0 beyond the ends of the grid.
    density: f64,
}

/// A row's response and its entry time on the grid.
#[derive(Clone, Copy)]
pub(super) struct Observed {
    y: Place,
    entry: Option<Place>,
    event: bool,
}

/// A row's `−∫ w h c` for a function `h` on the grid.
#[derive(Clone, Copy, Default)]
struct Integral {
    value: f64,
    /// Its derivatives in the levels of the response and the entry time.
    slopes: [f64; 2],
    /// How fast those levels move, if `h` is a derivative of the quantile function.
    paces: [f64; 2],
}

impl Grid {
    /// `count` levels that crowd into the tails, and one at each of the weight's breaks.
    pub(super) fn new(count: usize, weight: &Weight) -> Self {
        let ease = |t: f64| t * t * (3.0 - 2.0 * t);
        let from = find_level(|t| [ease(t), 1.0 - ease(t)], EDGES[1], [0.0, 1.0]);
        let inner =
            (0..count - 2).map(|k| ease(from + (1.0 - 2.0 * from) * k as f64 / (count - 3) as f64));
        let breaks = weight.breaks();
        let mut levels: Vec<f64> = inner.chain([EDGES[0], 1.0 - EDGES[0]]).collect();
        levels.retain(|level| breaks.iter().all(|other| (level - other).abs() > 1e-7));
        levels.extend(breaks);
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        let cell = |ends: &[f64]| {
            [0, 1].map(|k| 0.5 * (ends[1] - ends[0]) * weight.beside(ends[k], ends[1 - k]))
        };
        Self {
            cells: levels.windows(2).map(cell).collect(),
            first: weight.beside(levels[0], 0.0),
            levels,
        }
    }

    pub(super) fn levels(&self) -> ArrayView2<'_, f64> {
        aview1(&self.levels).insert_axis(Axis(0))
    }

    /// Places each row of `range` among its `quantiles`, which must increase.
    pub(super) fn observe(
        &self,
        quantiles: &Array2<f64>,
        rows: &Rows,
        range: Range<usize>,
    ) -> Result<Vec<Observed>> {
        let observe = |(values, i): (ArrayView1<f64>, usize)| {
            let values = values.to_slice().expect("`evaluate` gives contiguous rows");
            let (first, last) = (values[0], values[values.len() - 1]);
            let slack = 1e-8 * first.abs().max(last.abs());
            if let Some(k) = values.windows(2).position(|pair| pair[1] < pair[0] - slack) {
                let reason = format!("Q decreases in tau near {:.3}", self.levels[k]);
                return Err(unusable(reason).for_subject(i));
            } else if last <= first {
                return Err(unusable("Q does not depend on tau").for_subject(i));
            }
            let entry = rows.entry[i].is_finite().then(|| self.place(values, rows.entry[i]));
            Ok(Observed { y: self.place(values, rows.y[i]), entry, event: rows.event[i] })
        };
        quantiles.rows().into_iter().zip(range).map(observe).collect()
    }

    fn place(&self, quantiles: &[f64], value: f64) -> Place {
        let above = quantiles.partition_point(|&quantile| quantile <= value);
        let cell = above.clamp(1, self.cells.len()) - 1;
        let (width, rise) =
            (self.levels[cell + 1] - self.levels[cell], quantiles[cell + 1] - quantiles[cell]);
        let (fraction, density) = match above == cell + 1 && rise > 0.0 {
            true => ((value - quantiles[cell]) / rise, width / rise),
            false => (f64::from(above > 0), 0.0),
        };
        Place { cell, fraction, level: self.levels[cell] + fraction * width, density }
    }

    /// Takes `A = ∫ w h` and `C = ∫ A` by trapezoids, into `sums`, and reads the row off them.
    fn integrate(&self, h: &[f64], row: &Observed, sums: &mut [[f64; 2]]) -> Integral {
        let first = self.levels[0];
        let mut a = first * self.first * h[0];
        let mut c = 0.5 * first * a;
        sums[0] = [a, c];
        for (((h, levels), [left, right]), sums) in
            h.windows(2).zip(self.levels.windows(2)).zip(&self.cells).zip(&mut sums[1..])
        {
            let next = a + (left * h[0] + right * h[1]);
            c += 0.5 * (levels[1] - levels[0]) * (a + next);
            (a, *sums) = (next, [next, c]);
        }
        let read = |place: Place, mean: bool| self.read(h, sums, place, mean);
        let ([at_y, by_y, y_pace], [at_z, by_z, z_pace]) = (
            read(row.y, !row.event),
            row.entry.map_or([self.total(sums), 0.0, 0.0], |z| read(z, true)),
        );
        Integral { value: at_z - at_y, slopes: [-by_y, by_z], paces: [y_pace, z_pace] }
    }

    /// `C(1)`.
    fn total(&self, sums: &[[f64; 2]]) -> f64 {
        let ([a, c], last) = (sums[self.cells.len()], self.levels[self.cells.len()]);
        c + (1.0 - last) * a
    }

    /// `A`, or with `mean` its mean over the levels above; the slope; and the pace of the level.
    fn read(&self, h: &[f64], sums: &[[f64; 2]], place: Place, mean: bool) -> [f64; 3] {
        let Place { cell, fraction, level, density } = place;
        let [start, end] = [cell, cell + 1].map(|k| sums[k][usize::from(mean)]);
        let (value, slope) = (
            start + fraction * (end - start),
            (end - start) / (self.levels[cell + 1] - self.levels[cell]),
        );
        let pace = -density * (h[cell] + fraction * (h[cell + 1] - h[cell]));
        let above = (self.total(sums) - value) / (1.0 - level);
        if mean { [above, (above - slope) / (1.0 - level), pace] } else { [value, slope, pace] }
    }

    /// The integral for each row, of `h(row, level)`.
    fn integrate_rows<const N: usize>(
        &self,
        observed: &[Observed],
        parts: [&Array2<f64>; N],
        h: impl Fn(usize, [f64; N]) -> f64,
    ) -> Vec<Integral> {
        let len = self.levels.len();
        let (mut values, mut sums) = (vec![0.0; len], vec![[0.0; 2]; len]);
        let parts = parts.map(|part| part.as_slice().expect("`evaluate` gives contiguous rows"));
        let integrate = |(i, row): (usize, &Observed)| {
            let rows = parts.map(|part| &part[i * len..][..len]);
            values
                .iter_mut()
                .enumerate()
                .for_each(|(k, value)| *value = h(i, rows.map(|row| row[k])));
            self.integrate(&values, row, &mut sums)
        };
        observed.iter().enumerate().map(integrate).collect()
    }
}

/// A quantile function's equations, with derivatives by central differences over `steps`.
pub(super) struct GridEquations<'a> {
    pub function: &'a dyn QuantileFunction,
    pub grid: &'a Grid,
    pub rows: &'a Rows,
    pub steps: Vec<f64>,
    pub control: &'a Control,
}

impl GridEquations<'_> {
    /// Unless `exact`, the Jacobian lacks the mixed derivatives of Q, which have mean zero at the truth.
    pub(super) fn evaluate(&self, theta: &[f64], exact: bool) -> Result<Evaluation> {
        chunks(self.rows.len()).try_fold(Evaluation::zeros(theta.len()), |sums, range| {
            Ok(sums.merged(self.chunk(theta, range, exact)?))
        })
    }

    pub(super) fn loss(&self, theta: &[f64]) -> Result<f64> {
        let of_chunk = |range: Range<usize>| {
            let centre = self.moved(theta, range.clone(), &[], 0.0)?;
            Ok(self.chunk_loss(
                &centre,
                &self.grid.observe(&centre, self.rows, range.clone())?,
                range,
            ))
        };
        chunks(self.rows.len()).map(of_chunk).sum()
    }

    fn chunk_loss(&self, centre: &Array2<f64>, observed: &[Observed], range: Range<usize>) -> f64 {
        let losses =
            self.grid.integrate_rows(observed, [centre], |i, [q]| q - self.rows.y[range.start + i]);
        losses.iter().zip(&self.rows.weights[range]).map(|(row, weight)| weight * row.value).sum()
    }

    /// The quantiles with some `parameters` a step up or down.
    fn moved(
        &self,
        theta: &[f64],
        range: Range<usize>,
        parameters: &[usize],
        sign: f64,
    ) -> Result<Array2<f64>> {
        self.control.check()?;
        let mut theta = theta.to_vec();
        parameters.iter().for_each(|&j| theta[j] += sign * self.steps[j]);
        evaluate(self.function, &theta, range, self.grid.levels())
    }

    /// Each row's equations, and what an event at each of its `levels` would add to them.
    pub(super) fn terms(
        &self,
        theta: &[f64],
        range: Range<usize>,
        levels: &Array2<f64>,
    ) -> Result<Terms> {
        let (grid, (count, nodes)) = (self.grid, levels.dim());
        let observed =
            grid.observe(&self.moved(theta, range.clone(), &[], 0.0)?, self.rows, range.clone())?;
        let (mut scores, mut jumps) =
            (Array2::zeros((count, theta.len())), Array3::zeros((count, nodes, theta.len())));
        let places = levels.mapv(|level| grid.place(&grid.levels, level));
        let mut sums = vec![[0.0; 2]; grid.levels.len()];
        for j in 0..theta.len() {
            let [up, down] = [1.0, -1.0].map(|sign| self.moved(theta, range.clone(), &[j], sign));
            let slopes = (up? - down?) / (2.0 * self.steps[j]);
            for (i, (row, h)) in observed.iter().zip(slopes.rows()).enumerate() {
                let h = h.to_slice().expect("`evaluate` gives contiguous rows");
                scores[[i, j]] = grid.integrate(h, row, &mut sums).value;
                for k in 0..nodes {
                    let read = |mean: bool| grid.read(h, &sums, places[[i, k]], mean)[0];
                    jumps[[i, k, j]] = read(true) - read(false);
                }
            }
        }
        Ok(Terms { scores, jumps })
    }

    fn chunk(&self, theta: &[f64], range: Range<usize>, exact: bool) -> Result<Evaluation> {
        let (grid, steps, size) = (self.grid, &self.steps, theta.len());
        let (weights, y) = (&self.rows.weights[range.clone()], &self.rows.y[range.clone()]);
        let moved =
            |parameters: &[usize], sign: f64| self.moved(theta, range.clone(), parameters, sign);
        let centre = moved(&[], 0.0)?;
        let observed = grid.observe(&centre, self.rows, range.clone())?;
        let total = |integrals: Vec<Integral>| {
            integrals.iter().zip(weights).map(|(row, weight)| weight * row.value).sum::<f64>()
        };
        let bend =
            |up: &Array2<f64>, down: &Array2<f64>| {
                total(grid.integrate_rows(&observed, [up, down, &centre], |_, [a, b, c]| {
                    (a - c) + (b - c)
                }))
            };

        let mut sums = Evaluation { exact: exact || size == 1, ..Evaluation::zeros(size) };
        sums.loss = self.chunk_loss(&centre, &observed, range.clone());
        let (mut firsts, mut bends) = (Vec::new(), Vec::new());
        for j in 0..size {
            let (up, down, pace) = (moved(&[j], 1.0)?, moved(&[j], -1.0)?, 0.5 / steps[j]);
            firsts.push(grid.integrate_rows(&observed, [&up, &down], |_, [a, b]| (a - b) * pace));
            bends.push(bend(&up, &down));
            sums.jacobian[[j, j]] = bends[j] / (steps[j] * steps[j]);
            for k in (0..j).filter(|_| exact) {
                let both = bend(&moved(&[j, k], 1.0)?, &moved(&[j, k], -1.0)?);
                let mixed = (both - bends[j] - bends[k]) / (2.0 * steps[j] * steps[k]);
                (sums.jacobian[[j, k]], sums.jacobian[[k, j]]) = (mixed, mixed);
            }
        }
        let table = |entry: &dyn Fn(&Integral, f64) -> f64| {
            Array2::from_shape_fn((size, y.len()), |(j, i)| entry(&firsts[j][i], weights[i]))
        };
        let scores = table(&|row, weight| weight * row.value);
        (sums.score, sums.spread) = (scores.sum_axis(Axis(1)), gram(scores.view()));
        for end in 0..2 {
            sums.jacobian += &table(&|row, weight| weight * row.slopes[end])
                .dot(&table(&|row, _| row.paces[end]).t());
        }
        Ok(sums)
    }
}
