//! The gamma, Weibull and log-normal models: a scale `exp(x'β)` times a variable with one shape.
//! Everything is in terms of that variable's logarithm.

use crate::error::{Result, unusable};
use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Entry, Key, Point, Span, Table};
use crate::qest::equations::weight::Weight;
use crate::qest::response::Rows;
use crate::special::{
    find_level, gamma_tails, log_gamma_density, normal_density, normal_quantile, normal_tails, rise,
};

/// The step in the log shape over which the gamma distribution is differenced.
const SHAPE_STEP: f64 = 1e-3;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Gamma,
    Weibull,
    LogNormal,
}

/// A distribution of scale 1. The log-normal's shape is its σ.
#[derive(Clone, Copy)]
pub(super) struct Standard {
    pub kind: Kind,
    pub shape: f64,
}

impl Standard {
    pub(super) fn check(self) -> Result<()> {
        match (1e-3..1e8).contains(&self.shape)
            || matches!(self.kind, Kind::LogNormal if self.shape < 1.0)
        {
            true => Ok(()),
            false => Err(unusable(format!("the shape is {}", self.shape))),
        }
    }

    pub(super) fn tails(self, log: f64) -> [f64; 2] {
        match self.kind {
            Kind::Gamma => gamma_tails(self.shape, log),
            Kind::LogNormal => normal_tails(log / self.shape),
            Kind::Weibull => {
                let hazard = (self.shape * log).exp();
                [-(-hazard).exp_m1(), (-hazard).exp()]
            }
        }
    }

    pub(super) fn density(self, log: f64) -> f64 {
        match self.kind {
            Kind::Gamma => log_gamma_density(self.shape, log),
            Kind::LogNormal => normal_density(log / self.shape) / self.shape,
            Kind::Weibull => self.shape * (self.shape * log - (self.shape * log).exp()).exp(),
        }
    }

    pub(super) fn quantile(self, p: f64) -> f64 {
        match self.kind {
            Kind::LogNormal => self.shape * normal_quantile(p),
            Kind::Weibull => (-(-p).ln_1p()).ln() / self.shape,
            Kind::Gamma => {
                let Span { low, high, .. } = self.span();
                find_level(|log| self.tails(log), p, [low + p.ln() / self.shape, high])
            }
        }
    }

    /// Far enough to hold all but 1e-15 of the probability, and of the mean.
    fn span(self) -> Span {
        let (shape, root) = (self.shape, self.shape.sqrt());
        let (low, centre, high, spread) = match self.kind {
            Kind::LogNormal => (-8.5 * shape, 0.0, (8.5 + shape) * shape, 3.0 * shape),
            Kind::Weibull => (-36.0 / shape, 0.0, (45.0 + 6.0 / shape).ln() / shape, 1.5 / shape),
            Kind::Gamma => {
                let high = (shape + 9.0 * root + 45.0).ln();
                (
                    shape.ln() - 9.0 / root - 36.0 / shape,
                    shape.max(1.0).ln(),
                    high,
                    1.5 / root.max(1.0),
                )
            }
        };
        Span { low, centre, high, spread, cells: 192 }
    }

    /// The first two derivatives of the log quantile in the log shape.
    fn drift(self, log: f64, tails: [f64; 2], density: f64) -> [f64; 2] {
        match self.kind {
            Kind::LogNormal => [log, log],
            Kind::Weibull => [-log, log],
            Kind::Gamma if density < 1e-200 => [0.0; 2],
            Kind::Gamma => {
                // Against its mean the distribution moves slowly with the shape, however large.
                let moved =
                    |step: f64| (Self { shape: self.shape * step.exp(), ..self }, log + step);
                let [(less, down), (more, up)] = [moved(-SHAPE_STEP), moved(SHAPE_STEP)];
                let (before, after) = (rise(less.tails(down), tails), rise(tails, more.tails(up)));
                let first = -(before + after) / (2.0 * SHAPE_STEP * density);
                let density_change = (more.density(up) - less.density(down)) / (2.0 * SHAPE_STEP);
                let bend =
                    (after - before) / (SHAPE_STEP * SHAPE_STEP) + 2.0 * density_change * first;
                [1.0 + first, -bend / density - (self.shape - log.exp()) * first * first]
            }
        }
    }
}

/// The integrals of the quantile function, of its two derivatives in the log shape, and of 1.
pub(super) struct ScaleModel {
    table: Table<4>,
    origin: Entry<4>,
}

impl ScaleModel {
    pub(super) fn new(standard: Standard, weight: &Weight) -> Result<Self> {
        standard.check()?;
        let table = Table::new(standard.span(), Key::Variable, weight, |log| {
            let (tails, density, q) = (standard.tails(log), standard.density(log), log.exp());
            let [first, second] = standard.drift(log, tails, density);
            Point {
                tails,
                density,
                functions: [q, q * first, q * (second + first * first), 1.0],
                mark: first,
            }
        });
        Ok(Self { origin: table.at(f64::NEG_INFINITY), table })
    }

    /// What an event at this logarithm adds to the equations of a row of scale 1.
    pub(super) fn jump(&self, log: f64) -> [f64; 2] {
        let [by_scale, by_shape, ..] = self.table.at(log).above;
        [by_shape, by_scale]
    }

    /// The predictors are the log shape and the log scale; `logs` holds the logarithms of the rows.
    pub(super) fn row(&self, logs: &Rows, y: f64, i: usize, log_scale: f64, out: RowTerms) -> f64 {
        let z = logs.entry[i] - log_scale;
        let entry = if z.is_finite() { &self.table.at(z) } else { &self.origin };
        let integrals = self.table.row(entry, logs.y[i] - log_scale, logs.event[i]);
        let (scale, [q, first, second, one]) = (log_scale.exp(), integrals.values);
        let (by_shape, by_scale) = (integrals.slopes(|end| -end.mark), integrals.slopes(|_| -1.0));
        out.score.copy_from_slice(&[scale * first, scale * q]);
        let jacobian =
            [second + by_shape[1], first + by_scale[1], first + by_shape[0], q + by_scale[0]];
        out.jacobian.copy_from_slice(&jacobian.map(|entry| scale * entry));
        scale * q - y * one
    }
}
