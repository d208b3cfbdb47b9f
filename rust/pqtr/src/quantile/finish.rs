//! From a fit near the minimum to a vertex that is proved to be one.

use super::order::{rough_quantile, typical_size};
use super::simplex::{Outcome, Position, Simplex};
use super::vertex::Vertex;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Columns, norm, scatter};

/// Tied rows can make pivots cycle, so they run on an outcome jittered by this fraction of a typical
/// residual. The result is checked on the true outcome, and a failure moves on to a finer jitter.
const JITTERS: [f64; 4] = [1e-7, 1e-9, 1e-11, 1e-13];
/// The fraction of the loss by which a certified fit may exceed its lower bound, beyond rounding.
const GAP: f64 = 1e-13;

/// A minimum of the check loss on an orthonormal basis.
pub(crate) struct Solution {
    pub coordinates: Vec<f64>,
    pub residuals: Vec<f64>,
    /// Optimal rank scores, which under ties depend on the path taken.
    pub(super) rank_scores: Vec<f64>,
    /// The rows on the fit.
    pub(super) on_fit: Vec<usize>,
    pub certified: bool,
}

struct Problem<'a> {
    basis: &'a Columns,
    y: &'a [f64],
    tau: f64,
    /// The length of each row, which sets the scale of its residual.
    lengths: Vec<f64>,
    flat: f64,
    control: &'a Control,
}

pub(super) fn finish(
    basis: &Columns,
    y: &[f64],
    tau: f64,
    mut coordinates: Vec<f64>,
    control: &Control,
) -> Result<Solution> {
    let count = y.len() as f64;
    let flat = 1e-13 * count.sqrt() * (tau.min(1.0 - tau) * count).min(1.0);
    let problem = Problem { basis, y, tau, lengths: basis.row_norms(), flat, control };
    let mut residuals = problem.residuals(y, &coordinates)?;
    let mut vertex = problem.nearest_vertex(&residuals)?;
    let mut jitters = JITTERS.iter().peekable();
    loop {
        // Fitting the residuals, not y, keeps the jitter above rounding however large y is.
        let unit = problem.unit(&residuals);
        let jitter = unit * jitters.next().unwrap_or(&0.0);
        for (i, (residual, length)) in residuals.iter_mut().zip(&problem.lengths).enumerate() {
            *residual += jitter * length * (scatter(i) - 0.5);
        }
        let position = problem.minimise(&residuals, &mut vertex)?;
        coordinates = vertex.coordinates(basis, y);
        let solution = problem.certify(&vertex, position, coordinates, unit)?;
        if solution.certified || jitters.peek().is_none() {
            return Ok(solution);
        }
        residuals = solution.residuals;
    }
}

impl Problem<'_> {
    fn residuals(&self, y: &[f64], coordinates: &[f64]) -> Result<Vec<f64>> {
        let mut residuals = y.to_vec();
        self.basis.add_tall_combination(-1.0, coordinates, &mut residuals, self.control)?;
        Ok(residuals)
    }

    /// A typical residual for a row of length 1.
    fn unit(&self, residuals: &[f64]) -> f64 {
        typical_size(residuals.len(), |i| residuals[i] / self.lengths[i])
    }

    /// How far the coordinates must move for the fit to meet a row; never, for a row of zeros.
    fn distance(&self, residuals: &[f64], row: usize) -> f64 {
        (residuals[row].abs() / self.lengths[row]).min(f64::MAX)
    }

    fn nearest_vertex(&self, residuals: &[f64]) -> Result<Vertex> {
        let mut rows: Vec<(u64, usize)> =
            (0..residuals.len()).map(|i| (self.distance(residuals, i).to_bits(), i)).collect();
        let likely = (2 * self.basis.count()).min(rows.len() - 1);
        rows.select_nth_unstable(likely);
        let (near, far) = rows.split_at_mut(likely);
        let in_order = [near, far].into_iter().flat_map(|rows| {
            rows.sort_unstable();
            rows.iter().map(|&(_, row)| row)
        });
        // A row passed over early may be the only one left for the last direction.
        Vertex::through(self.basis, in_order.chain(0..residuals.len()), 1e-4, self.control)
    }

    /// Pivots on the rows near the fit. The rest are taken to keep their side, and join if they do not.
    fn minimise(&self, y: &[f64], vertex: &mut Vertex) -> Result<Position> {
        let (count, width) = (y.len(), self.basis.count());
        let tilt: Vec<f64> = (0..width).map(|j| -1e4 * self.flat * (0.5 + scatter(j))).collect();
        let zeros = vec![0.0; width];
        let Self { basis: design, tau, flat, control, .. } = *self;
        let whole = Simplex { design, y, tau, outside: &zeros, flat, control };

        let mut fraction = 1.5 * (width as f64 / count as f64).sqrt();
        let mut inside = vec![false; if fraction < 0.4 { count } else { 0 }];
        while fraction < 0.4 {
            let radius = rough_quantile(count, fraction, |i| self.distance(y, i)).unwrap_or(0.0);
            (0..count).for_each(|i| inside[i] |= y[i].abs() <= radius * self.lengths[i]);
            vertex.rows.iter().for_each(|&row| inside[row] = true);
            let rows: Vec<usize> = (0..count).filter(|&i| inside[i]).collect();
            let mut assumed: Vec<f64> = y.iter().map(|&y| tau - f64::from(y < 0.0)).collect();
            rows.iter().for_each(|&row| assumed[row] = 0.0);

            let near_y: Vec<f64> = rows.iter().map(|&row| y[row]).collect();
            let (design, outside) =
                (&design.select_rows(&rows), &design.tall_projected(&assumed, control)?);
            vertex.rows.iter_mut().for_each(|row| *row = rows.partition_point(|r| r < row));
            let (outcome, near) =
                Simplex { design, y: &near_y, outside, ..whole }.minimise(vertex, &tilt)?;
            vertex.rows.iter_mut().for_each(|row| *row = rows[*row]);
            if outcome != Outcome::Optimal {
                fraction *= 3.0;
                continue;
            }
            let residuals = self.residuals(y, &vertex.coordinates(self.basis, y))?;
            let strays: Vec<usize> =
                (0..count).filter(|&i| residuals[i] * assumed[i] < 0.0).collect();
            if strays.is_empty() {
                rows.iter().zip(near.slopes).for_each(|(&row, slope)| assumed[row] = slope);
                return Ok(Position { residuals, slopes: assumed, pull: near.pull });
            }
            strays.iter().for_each(|&row| inside[row] = true);
            fraction *= 1.5;
        }
        Ok(whole.minimise(vertex, &tilt)?.1)
    }

    /// Slopes in `[tau − 1, tau]` that balance give a lower bound on the loss; compares with it.
    fn certify(
        &self,
        vertex: &Vertex,
        position: Position,
        coordinates: Vec<f64>,
        unit: f64,
    ) -> Result<Solution> {
        let (tau, mut slopes) = (self.tau, position.slopes);
        let own = vertex.balance(self.basis, &self.basis.tall_projected(&slopes, self.control)?);
        let mut feasible = true;
        for (j, (&row, slope)) in vertex.rows.iter().zip(own).enumerate() {
            slopes[row] = slope.clamp(tau - 1.0, tau);
            feasible &=
                (slope - slopes[row]).abs() <= 10.0 * self.flat * norm(vertex.edges.column(j));
        }
        let mut residuals = self.residuals(self.y, &coordinates)?;
        vertex.rows.iter().for_each(|&row| residuals[row] = 0.0);
        let rounding = 16.0 * f64::EPSILON * norm(&coordinates);
        let (mut gap, mut on_fit) = (0.0, Vec::new());
        for (i, (residual, length)) in residuals.iter().zip(&self.lengths).enumerate() {
            if residual * slopes[i] < 0.0 {
                gap += (residual.abs() - rounding * length).max(0.0);
            }
            if residual.abs() <= (1e-10 * unit + 16.0 * rounding) * length && *length > 0.0 {
                on_fit.push(i);
            }
        }
        // One wild outcome must not excuse an error in the rest, so the loss here is a robust one.
        let typical_loss =
            || self.unit(&residuals) * tau.min(1.0 - tau) * self.lengths.iter().sum::<f64>();
        let certified = feasible && (gap == 0.0 || gap <= GAP * typical_loss());
        let rank_scores = slopes.iter().map(|slope| (slope - (tau - 1.0)).min(1.0)).collect();
        Ok(Solution { coordinates, residuals, rank_scores, on_fit, certified })
    }
}
