//! Long-step simplex pivots (after Barrodale and Roberts), along the steepest edge.

use std::collections::BinaryHeap;

use super::vertex::Vertex;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Columns, add_scaled, largest, norm, vectorised};

/// How a run of pivots ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Optimal,
    /// The loss falls without end along an edge, which only rows that were set aside can cause.
    Unbounded,
    OutOfPivots,
}

/// Minimises the check loss of `y` on `design`, less a linear term.
pub(super) struct Simplex<'a> {
    pub design: &'a Columns,
    pub y: &'a [f64],
    pub tau: f64,
    /// The gradient of the linear term, which stands for the rows set aside.
    pub outside: &'a [f64],
    /// The slope of the loss, along an edge of unit length, that counts as flat.
    pub flat: f64,
    pub control: &'a Control,
}

/// What the fit through a vertex leaves of each row.
pub(super) struct Position {
    pub residuals: Vec<f64>,
    /// `tau` above the fit, `tau − 1` below it, and 0 for the rows of the vertex.
    pub slopes: Vec<f64>,
    /// The rows' sum, weighted by their slopes, plus the linear term.
    pub pull: Vec<f64>,
}

/// The edge to follow: its place in the vertex, its sign, and the rate at which the loss falls.
struct Descent {
    position: usize,
    sign: f64,
    rate: f64,
    length: f64,
}

impl Simplex<'_> {
    pub(super) fn position(&self, vertex: &Vertex) -> Position {
        let mut residuals = self.y.to_vec();
        self.design.add_combination(-1.0, &vertex.coordinates(self.design, self.y), &mut residuals);
        let mut slopes: Vec<f64> =
            residuals.iter().map(|&r| self.tau - f64::from(r < 0.0)).collect();
        for &row in &vertex.rows {
            (residuals[row], slopes[row]) = (0.0, 0.0);
        }
        let mut position = Position { residuals, slopes, pull: vec![0.0; self.design.count()] };
        self.sum_pull(&mut position);
        position
    }

    fn sum_pull(&self, position: &mut Position) {
        self.design.project(&position.slopes, &mut position.pull);
        add_scaled(&mut position.pull, 1.0, self.outside);
    }

    /// Pivots to the minimum: first of the loss less `tilt · coordinates`, then of the loss itself.
    ///
    /// A slight tilt picks one among equal minima, and the second stage never leaves a flat edge.
    pub(super) fn minimise(
        &self,
        vertex: &mut Vertex,
        tilt: &[f64],
    ) -> Result<(Outcome, Position)> {
        let (count, width) = (self.design.rows(), self.design.count());
        let mut position = self.position(vertex);
        let mut work = Workspace::new(count, width);
        // In the far tail the slopes are so small that updates would leave only their rounding.
        let far_tail = self.tau.min(1.0 - self.tau) * (count as f64) < 0.1;
        let mut tilt = Some(tilt);
        for pivots in 1..=1000 + 200 * width + count {
            self.control.check()?;
            let Some(descent) = self.steepest_edge(vertex, &position, tilt, &mut work) else {
                if tilt.take().is_none() {
                    return Ok((Outcome::Optimal, position));
                }
                continue;
            };
            if !self.pivot(vertex, &mut position, &descent, &mut work) {
                return Ok((Outcome::Unbounded, position));
            }
            if pivots % (100 + 2 * width) == 0 {
                let rows = vertex.rows.clone().into_iter();
                *vertex = Vertex::through(self.design, rows, 0.0, self.control)?;
                position = self.position(vertex);
            } else if far_tail {
                self.sum_pull(&mut position);
            }
        }
        Ok((Outcome::OutOfPivots, position))
    }

    fn steepest_edge(
        &self,
        vertex: &Vertex,
        position: &Position,
        tilt: Option<&[f64]>,
        work: &mut Workspace,
    ) -> Option<Descent> {
        work.row.copy_from_slice(&position.pull);
        add_scaled(&mut work.row, 1.0, tilt.unwrap_or_default());
        vertex.edges.project(&work.row, &mut work.rises);
        vectorised(
            #[inline(always)]
            || {
                let (mut best, mut steepest) = (None, self.flat);
                for (position, &pull) in work.rises.iter().enumerate() {
                    let (up, down) = (pull - (1.0 - self.tau), -pull - self.tau);
                    let (sign, rate) = if up > down { (1.0, up) } else { (-1.0, down) };
                    if rate > 0.0 {
                        let length = norm(vertex.edges.column(position));
                        if rate > steepest * length {
                            steepest = rate / length;
                            best = Some(Descent { position, sign, rate, length });
                        }
                    }
                }
                best
            },
        )
    }

    /// Follows an edge across rows until the loss stops falling. False if it never does.
    fn pivot(
        &self,
        vertex: &mut Vertex,
        at: &mut Position,
        descent: &Descent,
        work: &mut Workspace,
    ) -> bool {
        work.change.fill(0.0);
        self.design.add_combination(
            descent.sign,
            vertex.edges.column(descent.position),
            &mut work.change,
        );
        let Some((entering, distance)) = work.last_crossing(at, descent, self.flat) else {
            return false;
        };

        let leaving = vertex.rows[descent.position];
        let mut set_slope = |row: usize, slope: f64| {
            let change = slope - std::mem::replace(&mut at.slopes[row], slope);
            at.pull.iter_mut().zip(self.design.row(row)).for_each(|(pull, v)| *pull += change * v);
        };
        // A row that the fit rises past ends below it.
        for &row in &work.crossed {
            set_slope(row, self.tau - f64::from(work.change[row] > 0.0));
        }
        set_slope(leaving, self.tau - f64::from(descent.sign > 0.0));
        set_slope(entering, 0.0);
        vectorised(
            #[inline(always)]
            || add_scaled(&mut at.residuals, -distance, &work.change),
        );
        vertex.rises(self.design, entering, &mut work.row, &mut work.rises);
        vertex.exchange(descent.position, entering, &work.rises, &mut work.row);
        vertex.rows.iter().for_each(|&row| at.residuals[row] = 0.0);
        true
    }
}

struct Workspace {
    row: Vec<f64>,
    rises: Vec<f64>,
    /// How fast the fit rises at each row along the edge.
    change: Vec<f64>,
    /// The inverse of the distance at which the fit meets each row, or 0 if it never does.
    nearness: Vec<f64>,
    queue: BinaryHeap<(u64, usize)>,
    crossed: Vec<usize>,
}

impl Workspace {
    fn new(count: usize, width: usize) -> Self {
        let [row, rises, change, nearness] = [width, width, count, count].map(|len| vec![0.0; len]);
        Self { row, rises, change, nearness, queue: BinaryHeap::new(), crossed: Vec::new() }
    }

    /// The row at which the loss stops falling and its distance, with those before it in `crossed`.
    fn last_crossing(
        &mut self,
        at: &Position,
        descent: &Descent,
        flat: f64,
    ) -> Option<(usize, f64)> {
        let negligible = 1e-13 * descent.length;
        let mut upper = f64::INFINITY;
        let mut lower = vectorised(
            #[inline(always)]
            || {
                let rows = self.change.iter().zip(&at.residuals).zip(&at.slopes);
                for (nearness, ((&change, residual), slope)) in self.nearness.iter_mut().zip(rows) {
                    let approaches = (change * slope > 0.0) & (change.abs() > negligible);
                    // Rounding can leave a residual just on the wrong side: it is met at once.
                    let gap = (residual * 1.0_f64.copysign(*slope)).max(1e-200);
                    *nearness = if approaches { change.abs() / gap } else { 0.0 };
                }
                largest(&self.nearness)
            },
        );
        self.crossed.clear();
        let mut rate = descent.rate - 0.5 * flat * descent.length;
        // Most steps end among the nearest few rows, so order those before looking further.
        for widening in [1.0 / 16.0, 1.0 / 32.0, 0.0] {
            lower *= widening;
            let band =
                self.nearness.iter().enumerate().filter(|&(_, &v)| (v > lower) & (v <= upper));
            self.queue.clear();
            self.queue.extend(band.map(|(row, nearness)| (nearness.to_bits(), row)));
            while let Some((_, row)) = self.queue.pop() {
                rate -= self.change[row].abs();
                if rate <= 0.0 {
                    return Some((row, 1.0 / self.nearness[row]));
                }
                self.crossed.push(row);
            }
            upper = lower;
        }
        None
    }
}
