//! The integrals over quantile levels that all rows of a built-in model share.
//!
//! For each of a few functions `h(τ)`, a table holds `A(t) = ∫₀ᵗ w h` and
//! `R(t) = ∫ₜ¹ (1 − τ) w h / (1 − t)` as piecewise cubics in a standardised response. A row then
//! costs one look-up, whatever the weight, and its derivatives are those of the same cubics.

use std::array::from_fn;

use super::weight::Weight;
use crate::special::find_level;

/// A distribution at one value of the variable that is integrated over.
#[derive(Clone, Copy)]
pub(crate) struct Point<const N: usize> {
    pub tails: [f64; 2],
    pub density: f64,
    pub functions: [f64; N],
    /// One more quantity to interpolate, not integrate.
    pub mark: f64,
}

/// Nodes from `low` to `high` that are closest within about `spread` of `centre`.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub low: f64,
    pub centre: f64,
    pub high: f64,
    pub spread: f64,
    pub cells: usize,
}

/// What a table is looked up by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Key {
    Variable,
    Level,
}

/// Coefficients in the position within the cell, from 0 to 1.
struct Cell<const N: usize> {
    inverse_width: f64,
    below: [[f64; N]; 4],
    above: [[f64; N]; 4],
    mark: [f64; 3],
}

pub(crate) struct Table<const N: usize> {
    /// The key at the start of each cell.
    keys: Vec<f64>,
    cells: Vec<Cell<N>>,
    end: f64,
    /// For equal stretches of the keys' range, the cells that start in earlier ones. They spare a
    /// look-up most of its search.
    guides: Vec<u32>,
    stretches_per_key: f64,
}

/// `A` and `R` at one key, and their derivatives in it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<const N: usize> {
    /// The key, moved into the table's range.
    pub key: f64,
    pub below: [f64; N],
    pub above: [f64; N],
    pub below_slope: [f64; N],
    pub above_slope: [f64; N],
    pub mark: f64,
}

/// A row's `−∫ w h c` for each function, where `c` compares the level with what was observed.
pub(crate) struct RowIntegrals<const N: usize> {
    pub values: [f64; N],
    /// For the response and the entry time: its entry, and the derivative of `values` in its key.
    ends: [(Entry<N>, [f64; N]); 2],
}

impl<const N: usize> RowIntegrals<N> {
    /// The derivative of `values` in a parameter that moves each key at the rate `pace`.
    pub(crate) fn slopes(&self, pace: impl Fn(&Entry<N>) -> f64) -> [f64; N] {
        let [(y, by_y), (z, by_z)] = &self.ends;
        let (y, z) = (pace(y), pace(z));
        from_fn(|k| by_y[k] * y + by_z[k] * z)
    }
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(
        span: Span,
        key: Key,
        weight: &Weight,
        point: impl Fn(f64) -> Point<N>,
    ) -> Self {
        let nodes = nodes(span, weight, &point);
        let key_of =
            |(at, point): &(f64, Point<N>)| if key == Key::Level { point.tails[0] } else { *at };
        let (mut keys, mut cells) = (Vec::new(), Vec::new());
        let mut upper_parts = Vec::new();
        let mut below = [0.0; N];
        for [first, last] in nodes.windows(2).map(|pair| [&pair[0], &pair[1]]) {
            let (width, key_width) = (last.0 - first.0, key_of(last) - key_of(first));
            if key_width <= 0.0 {
                continue;
            }
            let points = [first.1, point(first.0 + 0.5 * width), last.1];
            let weights = points.map(|point| weight.beside(point.tails[0], points[1].tails[0]));
            let simpson = |factor: &dyn Fn(&Point<N>) -> f64| -> [f64; N] {
                let terms: [f64; 3] =
                    from_fn(|i| weights[i] * points[i].density * factor(&points[i]));
                let term = |i: usize, k: usize| terms[i] * points[i].functions[k];
                from_fn(|k| width / 6.0 * (term(0, k) + 4.0 * term(1, k) + term(2, k)))
            };
            // At each end: the level's change over a cell at that end's rate, and A's.
            let ends = [0, 2].map(|i| {
                let rate = key_width * if key == Key::Level { 1.0 } else { points[i].density };
                (rate, points[i].tails[1], points[i].functions.map(|h| rate * weights[i] * h))
            });
            let rise = simpson(&|_| 1.0);
            let [a, b, c] = points.map(|point| point.mark);
            keys.push(key_of(first));
            cells.push(Cell {
                inverse_width: 1.0 / key_width,
                below: cubic(below, rise, ends.map(|end| end.2)),
                above: [[0.0; N]; 4],
                mark: [a, 4.0 * b - 3.0 * a - c, 2.0 * (a + c) - 4.0 * b],
            });
            below = from_fn(|k| below[k] + rise[k]);
            upper_parts.push((simpson(&|point| point.tails[1]), ends));
        }

        let mut upper = [0.0; N];
        for (cell, (part, ends)) in cells.iter_mut().zip(upper_parts).rev() {
            let totals = [from_fn(|k| upper[k] + part[k]), upper];
            let per_survivor =
                |i: usize, value: f64| if ends[i].1 > 0.0 { value / ends[i].1 } else { 0.0 };
            let [start, end] = [0, 1].map(|i| totals[i].map(|total| per_survivor(i, total)));
            let slope = |i: usize, at: [f64; N]| {
                from_fn(|k| per_survivor(i, at[k] * ends[i].0) - ends[i].2[k])
            };
            cell.above =
                cubic(start, from_fn(|k| end[k] - start[k]), [slope(0, start), slope(1, end)]);
            upper = totals[0];
        }
        let (end, stretches) = (nodes.last().map_or(f64::NAN, key_of), 16 * keys.len());
        let stretches_per_key = stretches as f64 / (end - keys.first().unwrap_or(&0.0));
        let mut table =
            Self { keys, cells, end, guides: vec![0; stretches + 2], stretches_per_key };
        for index in 0..table.keys.len() {
            let stretch = table.stretch(table.keys[index]);
            table.guides[stretch + 1] += 1;
        }
        (1..stretches + 2).for_each(|at| table.guides[at] += table.guides[at - 1]);
        table
    }

    #[inline(always)]
    fn stretch(&self, key: f64) -> usize {
        let place = (key - self.keys.first().unwrap_or(&0.0)) * self.stretches_per_key;
        (place as u32 as usize).min(self.guides.len() - 2)
    }

    /// Beyond its ends a table is constant. One that could not be built gives NaN.
    #[inline(always)]
    pub(crate) fn at(&self, key: f64) -> Entry<N> {
        let stretch = self.stretch(key);
        let [before, through] = [stretch, stretch + 1].map(|at| self.guides[at] as usize);
        let started = before + self.keys[before..through].partition_point(|&start| start <= key);
        let index = started.saturating_sub(1);
        let Some(cell) = self.cells.get(index) else {
            let [below, above, below_slope, above_slope] = [[f64::NAN; N]; 4];
            return Entry { key, below, above, below_slope, above_slope, mark: f64::NAN };
        };
        let start = self.keys[index];
        let (inside, key) = (
            key > self.keys[0] && key < self.end,
            if key < start {
                start
            } else if key > self.end {
                self.end
            } else {
                key
            },
        );
        let (t, pace) =
            ((key - start) * cell.inverse_width, if inside { cell.inverse_width } else { 0.0 });
        let value =
            |[a, b, c, d]: &[[f64; N]; 4]| from_fn(|k| a[k] + t * (b[k] + t * (c[k] + t * d[k])));
        let slope = |[_, b, c, d]: &[[f64; N]; 4]| {
            from_fn(|k| pace * (b[k] + t * (2.0 * c[k] + 3.0 * t * d[k])))
        };
        Entry {
            key,
            below: value(&cell.below),
            above: value(&cell.above),
            below_slope: slope(&cell.below),
            above_slope: slope(&cell.above),
            mark: cell.mark[0] + t * (cell.mark[1] + t * cell.mark[2]),
        }
    }

    /// `A(s) + R(s) − A(u) − (1 − d) R(u)`, for a row that enters at `s` and ends at `u`.
    #[inline(always)]
    pub(crate) fn row(&self, entry: &Entry<N>, y: f64, event: bool) -> RowIntegrals<N> {
        let (y, z, censored) = (self.at(y), *entry, f64::from(!event));
        let by_y = from_fn(|k| -y.below_slope[k] - censored * y.above_slope[k]);
        let by_z = from_fn(|k| z.below_slope[k] + z.above_slope[k]);
        let values = from_fn(|k| z.below[k] + z.above[k] - y.below[k] - censored * y.above[k]);
        RowIntegrals { values, ends: [(y, by_y), (z, by_z)] }
    }
}

/// The cubic from `start` that rises by `rise` over [0, 1], with these slopes at its ends.
fn cubic<const N: usize>(
    start: [f64; N],
    rise: [f64; N],
    [first, last]: [[f64; N]; 2],
) -> [[f64; N]; 4] {
    let square = from_fn(|k| 3.0 * rise[k] - 2.0 * first[k] - last[k]);
    [start, first, square, from_fn(|k| first[k] + last[k] - 2.0 * rise[k])]
}

/// The span's nodes, and one at each of the weight's breaks.
fn nodes<const N: usize>(
    span: Span,
    weight: &Weight,
    point: impl Fn(f64) -> Point<N>,
) -> Vec<(f64, Point<N>)> {
    let [from, to] = [span.low, span.high].map(|end| ((end - span.centre) / span.spread).asinh());
    let place = |i: usize| match i {
        0 => span.low,
        _ if i == span.cells => span.high,
        _ => span.centre + span.spread * (from + (to - from) * i as f64 / span.cells as f64).sinh(),
    };
    let mut nodes: Vec<_> = (0..=span.cells).map(place).map(|at| (at, point(at))).collect();
    for level in weight.breaks() {
        let next = nodes.partition_point(|(_, point)| point.tails[0] < level);
        if (1..nodes.len()).contains(&next) {
            let at = find_level(|at| point(at).tails, level, [nodes[next - 1].0, nodes[next].0]);
            // A break that all but meets a node takes its place: a sliver of a cell has no inside.
            let close = |i: &usize| (nodes[*i].1.tails[0] - level).abs() < 1e-8;
            match (next - 1..=next).find(close) {
                Some(index) => nodes[index] = (at, point(at)),
                None => nodes.insert(next, (at, point(at))),
            }
        }
    }
    nodes
}
