//! The rows of the normal and the uniform models, whose quantiles are a location plus a width
//! times a fixed function.

use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Entry, Key, Point, Span, Table};
use crate::qest::equations::weight::Weight;
use crate::qest::response::Rows;
use crate::special::{normal_density, normal_tails};

/// The integrals of 1 and of the standard quantile function.
pub(super) struct LocationModel {
    pub table: Table<2>,
    origin: Entry<2>,
}

impl LocationModel {
    pub(super) fn normal(weight: &Weight) -> Self {
        let span = Span { low: -8.5, centre: 0.0, high: 8.5, spread: 2.0, cells: 256 };
        Self::new(span, weight, |z| (normal_tails(z), normal_density(z)))
    }

    pub(super) fn uniform(weight: &Weight) -> Self {
        let span = Span { low: 0.0, centre: 0.5, high: 1.0, spread: 1.0, cells: 256 };
        Self::new(span, weight, |u| ([u, 1.0 - u], 1.0))
    }

    fn new(span: Span, weight: &Weight, distribution: impl Fn(f64) -> ([f64; 2], f64)) -> Self {
        let table = Table::new(span, Key::Variable, weight, |at| {
            let (tails, density) = distribution(at);
            Point { tails, density, functions: [1.0, at], mark: 0.0 }
        });
        Self { origin: table.at(f64::NEG_INFINITY), table }
    }

    /// The score and its Jacobian in (location, width), and the loss.
    #[inline(always)]
    fn terms(
        &self,
        rows: &Rows,
        i: usize,
        location: f64,
        width: f64,
    ) -> ([f64; 2], [[f64; 2]; 2], f64) {
        let pace = 1.0 / width;
        let (y, z) = ((rows.y[i] - location) * pace, (rows.entry[i] - location) * pace);
        let entry = if z.is_finite() { &self.table.at(z) } else { &self.origin };
        let integrals = self.table.row(entry, y, rows.event[i]);
        let ([a, c], [b, d]) =
            (integrals.slopes(|_| -pace), integrals.slopes(|end| -pace * end.key));
        let score = integrals.values;
        (score, [[a, b], [c, d]], width * (score[1] - y * score[0]))
    }

    /// What an event at this standardised response adds to the equations in (location, width).
    pub(super) fn jump(&self, at: f64) -> [f64; 2] {
        self.table.at(at).above
    }

    /// The predictors are `log σ` and the mean; `sigma` is the same for every row.
    pub(super) fn normal_row(
        &self,
        rows: &Rows,
        i: usize,
        sigma: f64,
        mean: f64,
        out: RowTerms,
    ) -> f64 {
        let ([by_mean, by_width], [[a, b], [c, d]], loss) = self.terms(rows, i, mean, sigma);
        out.score.copy_from_slice(&[sigma * by_width, by_mean]);
        out.jacobian.copy_from_slice(&[sigma * (by_width + sigma * d), sigma * c, sigma * b, a]);
        loss
    }

    /// The predictors are the two ends, or the upper alone.
    pub(super) fn uniform_row(
        &self,
        rows: &Rows,
        i: usize,
        ends: &[f64],
        out: RowTerms,
    ) -> Result<f64, &'static str> {
        let (low, high) = (if ends.len() == 2 { ends[0] } else { 0.0 }, ends[ends.len() - 1]);
        if high <= low {
            return Err("the upper end of the uniform is not above the lower");
        }
        let ([by_low, by_high], [[a, b], [c, d]], loss) = self.terms(rows, i, low, high - low);
        if ends.len() == 2 {
            out.score.copy_from_slice(&[by_low - by_high, by_high]);
            out.jacobian.copy_from_slice(&[a - b - c + d, b - d, c - d, d]);
        } else {
            (out.score[0], out.jacobian[0]) = (by_high, d);
        }
        Ok(loss)
    }
}
