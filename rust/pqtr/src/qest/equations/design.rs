//! A design matrix in orthogonal coordinates, in which no fit depends on the covariates' units.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, aview1};

use crate::checks::{check_matrix, check_table_memory};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Basis, Columns};
use crate::qest::response::Rows;
use crate::quantile::{Solver, solve, table_basis};

pub(crate) struct Design {
    /// Orthonormal, and zero on rows of no weight.
    pub columns: Columns,
    /// A row for each of the caller's columns, and a column for each coordinate.
    pub to_coefficients: Array2<f64>,
    pub dropped: Vec<usize>,
    /// The length of a coordinate that moves a typical row's predictor by 1.
    pub unit: f64,
    /// Whether the model has a constant besides these columns.
    is_centred: bool,
}

impl Design {
    pub(crate) fn new(design: ArrayView2<f64>, rows: &Rows, control: &Control) -> Result<Self> {
        check_table_memory(design.dim(), 5)?;
        check_matrix("design", design, rows.len())?;
        let in_use: Vec<f64> = rows.weights.iter().map(|&weight| f64::from(weight > 0.0)).collect();
        let basis = table_basis(design, &in_use, control)?;
        let (to_coefficients, dropped) = (basis.to_coefficients(), basis.dropped());
        Ok(Self {
            columns: basis.vectors,
            to_coefficients,
            dropped,
            unit: (rows.used() as f64).sqrt(),
            is_centred: false,
        })
    }

    /// The columns less their means, and the means, for a model whose baseline absorbs a constant.
    pub(crate) fn centred(
        design: ArrayView2<f64>,
        rows: &Rows,
        control: &Control,
    ) -> Result<(Self, Array1<f64>)> {
        check_matrix("design", design, rows.len())?;
        // About the first row in use, so that a constant column becomes exactly zero.
        let first = design.row(rows.weights.iter().position(|&weight| weight > 0.0).unwrap_or(0));
        let mut centred = &design - &first;
        let unit = 1.0 / rows.used() as f64;
        let averager: Array1<f64> =
            rows.weights.iter().map(|&w| f64::from(w > 0.0) * unit).collect();
        let offset = averager.dot(&centred);
        centred -= &offset;
        Ok((Self { is_centred: true, ..Self::new(centred.view(), rows, control)? }, offset + first))
    }

    /// The columns whose coefficients the rows with an event do not fix. These can run off to
    /// infinity, where the censored rows' equations fade into rounding and pass for a root.
    pub(crate) fn unfixed_by(
        &self,
        is_event: impl Fn(usize) -> bool,
        control: &Control,
    ) -> Result<Vec<usize>> {
        let events: Vec<usize> = (0..self.columns.rows()).filter(|&i| is_event(i)).collect();
        let all = 0..self.to_coefficients.nrows();
        if events.len() == self.columns.rows() || self.rank() == 0 {
            return Ok(Vec::new());
        } else if events.is_empty() {
            return Ok(all.filter(|j| !self.dropped.contains(j)).collect());
        }
        let mut among_events = self.columns.select_rows(&events);
        for j in (0..self.rank()).filter(|_| self.is_centred) {
            let first = among_events.column(j)[0];
            among_events.column_mut(j).iter_mut().for_each(|value| *value -= first);
        }
        let free = Basis::new(among_events, |_, _| 1e-7, control)?.redundant;
        let moves = |j: usize, direction: ArrayView1<f64>| {
            let own = self.to_coefficients.row(j);
            own.dot(&direction).powi(2) > 1e-10 * own.dot(&own) * direction.dot(&direction)
        };
        Ok(all.filter(|&j| free.iter().any(|(_, direction)| moves(j, aview1(direction)))).collect())
    }

    pub(crate) fn rank(&self) -> usize {
        self.columns.count()
    }

    pub(crate) fn predictor(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.columns.rows()];
        self.columns.combine(coordinates, &mut values);
        values
    }

    /// The coordinates whose predictor is nearest 1.
    pub(crate) fn constant(&self) -> Array1<f64> {
        self.columns.projected(&vec![1.0; self.columns.rows()]).into()
    }

    /// The coordinates and residuals of an unweighted quantile regression.
    pub(crate) fn quantile_fit(
        &self,
        y: &[f64],
        tau: f64,
        control: &Control,
    ) -> Result<(Array1<f64>, Vec<f64>)> {
        let solution = solve(&self.columns, y, tau, Solver::default(), control)?;
        Ok((solution.coordinates.into(), solution.residuals))
    }
}
