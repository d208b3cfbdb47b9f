//! A vertex of the check loss: a fit through as many rows as it has coefficients.

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Columns, add_scaled, dot, norm};

pub(super) struct Vertex {
    /// The rows that the fit passes through.
    pub rows: Vec<usize>,
    /// The inverse of their matrix. Column `j` raises the fit by 1 at `rows[j]` and holds the rest.
    pub edges: Columns,
}

impl Vertex {
    /// The vertex through the first `candidates` that stand at an angle of `clearance` or more from
    /// those before them.
    pub(super) fn through(
        design: &Columns,
        mut candidates: impl Iterator<Item = usize>,
        clearance: f64,
        control: &Control,
    ) -> Result<Self> {
        let width = design.count();
        let mut vertex = Self { rows: vec![0; width], edges: Columns::zeros(width, width) };
        (0..width).for_each(|j| vertex.edges.column_mut(j)[j] = 1.0);
        let mut open: Vec<usize> = (0..width).collect();
        let [mut row, mut rises] = [width; 2].map(|len| vec![0.0; len]);
        while !open.is_empty() {
            control.check()?;
            let index = candidates.next().ok_or(Error::Breakdown("the search for a vertex"))?;
            vertex.rises(design, index, &mut row, &mut rises);
            let size = |slot: &usize| rises[open[*slot]].abs();
            let slot = (0..open.len()).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(0);
            if size(&slot) > clearance * norm(&row) * norm(vertex.edges.column(open[slot])) {
                vertex.exchange(open.swap_remove(slot), index, &rises, &mut row);
            }
        }
        Ok(vertex)
    }

    /// Copies a row of the design to `row`, and finds how far each edge raises the fit there.
    pub(super) fn rises(&self, design: &Columns, index: usize, row: &mut [f64], rises: &mut [f64]) {
        row.iter_mut().zip(design.row(index)).for_each(|(to, value)| *to = value);
        self.edges.project(row, rises);
    }

    /// Puts the row `index`, which has these `rises`, in the place of `rows[position]`.
    pub(super) fn exchange(
        &mut self,
        position: usize,
        index: usize,
        rises: &[f64],
        edge: &mut [f64],
    ) {
        self.rows[position] = index;
        let (old, factor) = (self.edges.column(position), 1.0 / rises[position]);
        edge.iter_mut().zip(old).for_each(|(new, old)| *new = old * factor);
        self.edges.subtract_outer_product(edge, rises);
        self.edges.column_mut(position).copy_from_slice(edge);
    }

    /// The coordinates of the fit to `y`, refined once against the rounding that exchanges leave.
    pub(super) fn coordinates(&self, design: &Columns, y: &[f64]) -> Vec<f64> {
        let through = design.select_rows(&self.rows);
        let mut left: Vec<f64> = self.rows.iter().map(|&i| y[i]).collect();
        let mut coordinates = vec![0.0; left.len()];
        self.edges.add_combination(1.0, &left, &mut coordinates);
        through.add_combination(-1.0, &coordinates, &mut left);
        self.edges.add_combination(1.0, &left, &mut coordinates);
        coordinates
    }

    /// The slopes of the vertex's own rows that balance `pull`, the gradient from all other rows.
    pub(super) fn balance(&self, design: &Columns, pull: &[f64]) -> Vec<f64> {
        let mut slopes: Vec<f64> = self.edges.projected(pull).iter().map(|slope| -slope).collect();
        let mut left = design.select_rows(&self.rows).projected(&slopes);
        add_scaled(&mut left, 1.0, pull);
        for (j, slope) in slopes.iter_mut().enumerate() {
            *slope -= dot(self.edges.column(j), &left);
        }
        slopes
    }
}
