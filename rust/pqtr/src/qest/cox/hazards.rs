//! Predictions from a proportional hazards model.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::piecewise::Pieces;
use crate::checks::{check_count, check_memory, check_probability, check_vector};
use crate::error::{Result, invalid};
use crate::linalg::product;
use crate::qest::prediction::{
    Distribution, Prediction, cov_in_use, in_use, linear_predictor, standard_error,
};
use crate::qest::response::{Response, Rows, check_design, check_levels, check_not_nan};
use crate::special::normal_quantile;

/// The model `H(t | x) = exp(x'β) H₀(t)`. `H₀` is 0 up to the first knot, and linear between knots
/// and beyond the last.
#[derive(Clone, Debug)]
pub struct Hazards {
    /// All the knots, in order.
    pub knots: Vec<f64>,
    /// `β`, then each piece's log hazard at `x = 0`. A NaN counts as 0.
    pub coef: Array1<f64>,
    /// The covariance of `coef`.
    pub cov: Array2<f64>,
}

/// The scale on which a pointwise band around a survival curve is symmetric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Band {
    /// The cumulative hazard.
    Log,
    /// Its logarithm.
    LogLog,
    /// The survival itself.
    Plain,
}

/// Survival curves: a row for each row of the design, and a column for each time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Curves {
    /// `exp(−H)`.
    pub survival: Array2<f64>,
    /// `H`.
    pub cumulative: Array2<f64>,
    /// The standard error of `H`.
    pub standard_error: Array2<f64>,
    /// The lower and the upper limit of the survival.
    pub band: [Array2<f64>; 2],
}

/// How each row's event differs from the hazard that it met.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Residuals {
    /// The event flag less that hazard.
    pub martingale: Array1<f64>,
    /// The signed root of the row's part in the deviance.
    pub deviance: Array1<f64>,
}

impl Hazards {
    /// The number of covariates.
    fn width(&self) -> Result<usize> {
        let (len, pieces) = (self.coef.len(), self.knots.len().saturating_sub(1));
        if pieces == 0 || len < pieces || self.cov.dim() != (len, len) {
            return Err(invalid(
                "model",
                "parts of matching shapes",
                format!("{len} parameters for {pieces} pieces"),
            ));
        }
        Ok(len - pieces)
    }

    /// The hazard of each piece, for each row.
    fn rates(&self, design: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (width, pieces) = (self.width()?, self.knots.len().saturating_sub(1));
        check_design(design, width)?;
        let log_ratios = design.dot(&in_use(self.coef.slice(s![..width])));
        // Each of the two terms alone may overflow, for a covariate such as a year.
        let rate = |(i, j): (usize, usize)| {
            (log_ratios[i] + self.coef[width + j]).clamp(-700.0, 700.0).exp()
        };
        Ok(Array2::from_shape_fn((design.nrows(), pieces), rate))
    }

    /// For each row, and each span of time that `spans` gives it, the hazard that it meets and its
    /// standard error.
    fn meet<S: IntoIterator<Item = [f64; 2]>>(
        &self,
        design: ArrayView2<f64>,
        spans: impl Fn(usize) -> S,
    ) -> Result<Prediction> {
        let (rates, pieces, width) = (self.rates(design)?, Pieces(&self.knots), design.ncols());
        let cov = cov_in_use(self.coef.view(), self.cov.view());
        let (pulls, baseline) =
            (product(design, cov.slice(s![..width, ..])), cov.slice(s![width.., width..]));
        let (mut hazards, mut errors, mut parts) = (vec![], vec![], vec![0.0; pieces.count()]);
        for (i, pull) in pulls.outer_iter().enumerate() {
            let own = pull.slice(s![..width]).dot(&design.row(i));
            for [from, to] in spans(i) {
                for (j, part) in parts.iter_mut().enumerate() {
                    *part = rates[[i, j]] * (pieces.exposure(j, to) - pieces.exposure(j, from));
                }
                // The gradient is the total times the row, and then the parts.
                let total: f64 = parts.iter().sum();
                let terms = parts.iter().enumerate().map(|(j, part)| {
                    let others: f64 =
                        parts.iter().enumerate().map(|(k, p)| baseline[[j, k]] * p).sum();
                    part * (2.0 * total * pull[width + j] + others)
                });
                errors.push(standard_error(total * total * own + terms.sum::<f64>()));
                hazards.push(total);
            }
        }
        Ok(Prediction { values: hazards.into(), std_errors: errors.into() })
    }

    /// The distribution function and the density at `times`, for each row.
    pub fn distribution(
        &self,
        design: ArrayView2<f64>,
        times: ArrayView1<f64>,
    ) -> Result<Distribution> {
        let (rates, pieces) = (self.rates(design)?, Pieces(&self.knots));
        check_count("y", times.len(), design.nrows())?;
        check_not_nan(times)?;
        let at = |(rates, &time): (ArrayView1<f64>, &f64)| {
            let hazard: f64 =
                rates.iter().enumerate().map(|(j, rate)| rate * pieces.exposure(j, time)).sum();
            let rate = if time < self.knots[0] { 0.0 } else { rates[pieces.holding(time)] };
            (-(-hazard).exp_m1(), rate * (-hazard).exp())
        };
        Ok(rates.rows().into_iter().zip(times).map(at).collect())
    }

    /// The quantiles at `levels`, a row for each row of the design.
    pub fn quantiles(&self, design: ArrayView2<f64>, levels: &[f64]) -> Result<Array2<f64>> {
        check_levels(levels, design.nrows())?;
        let rates = self.rates(design)?;
        Ok(Array2::from_shape_fn((design.nrows(), levels.len()), |(i, level)| {
            let (mut left, mut piece) = (-(-levels[level]).ln_1p(), 0);
            let gain =
                |piece: usize| rates[[i, piece]] * (self.knots[piece + 1] - self.knots[piece]);
            while piece + 1 < rates.ncols() && left > gain(piece) {
                (left, piece) = (left - gain(piece), piece + 1);
            }
            // Events at time 0 put the first knot below it.
            (self.knots[piece] + left / rates[[i, piece]]).max(0.0)
        }))
    }

    /// The hazard that each row meets while it is observed, and its standard error.
    pub fn expected(&self, design: ArrayView2<f64>, response: &Response) -> Result<Prediction> {
        let rows = Rows::new(response)?;
        check_count("y", rows.len(), design.nrows())?;
        self.meet(design, |i| [[rows.entry[i], rows.y[i]]])
    }

    /// Each row's probability of surviving the time that it is observed.
    pub fn survival(&self, design: ArrayView2<f64>, response: &Response) -> Result<Prediction> {
        Ok(self.expected(design, response)?.exponential(-1.0))
    }

    /// Each row's log hazard ratio to a `reference` row, such as the mean.
    pub fn log_ratios(
        &self,
        design: ArrayView2<f64>,
        reference: ArrayView1<f64>,
    ) -> Result<Prediction> {
        let width = self.width()?;
        check_design(design, width)?;
        check_design(reference.insert_axis(Axis(0)), width)?;
        let (coef, cov) = (self.coef.slice(s![..width]), self.cov.slice(s![..width, ..width]));
        linear_predictor((&design - &reference).view(), coef, cov)
    }

    /// The same ratios, not as logarithms.
    pub fn ratios(
        &self,
        design: ArrayView2<f64>,
        reference: ArrayView1<f64>,
    ) -> Result<Prediction> {
        Ok(self.log_ratios(design, reference)?.exponential(1.0))
    }

    /// The martingale residuals and the deviance residuals.
    pub fn residuals(&self, design: ArrayView2<f64>, response: &Response) -> Result<Residuals> {
        let expected = self.expected(design, response)?.values;
        let event = |i: usize| response.event.is_none_or(|event| event[i]);
        let martingale =
            Array1::from_shape_fn(expected.len(), |i| f64::from(event(i)) - expected[i]);
        let deviance = Array1::from_shape_fn(expected.len(), |i| {
            let log_term = if event(i) { expected[i].ln() } else { 0.0 };
            (-2.0 * (martingale[i] + log_term)).max(0.0).sqrt().copysign(martingale[i])
        });
        Ok(Residuals { martingale, deviance })
    }

    /// Survival curves at `times`, with pointwise bands at a `confidence` such as 0.95.
    pub fn curves(
        &self,
        design: ArrayView2<f64>,
        times: ArrayView1<f64>,
        band: Band,
        confidence: f64,
    ) -> Result<Curves> {
        check_vector("times", times, times.len())?;
        check_memory(7.0 * design.nrows() as f64 * times.len() as f64)?;
        check_probability("level", confidence)?;
        let critical = normal_quantile(0.5 + 0.5 * confidence);
        let spans = |_| times.iter().map(|&time| [f64::NEG_INFINITY, time]);
        let Prediction { values, std_errors } = self.meet(design, spans)?;
        let [cumulative, standard_error] = [values, std_errors].map(|values| {
            values.into_shape_with_order((design.nrows(), times.len())).expect("whole rows")
        });
        let limit = |hazard: f64, error: f64, side: f64| match band {
            _ if hazard == 0.0 => 1.0,
            Band::Log => (side * critical * error - hazard).exp(),
            Band::LogLog => (-hazard * (-side * critical * error / hazard).exp()).exp(),
            Band::Plain => (-hazard).exp() * (1.0 + side * critical * error),
        };
        let band = [-1.0, 1.0].map(|side| {
            let pairs = Zip::from(&cumulative).and(&standard_error);
            pairs.map_collect(|&hazard, &error| limit(hazard, error, side).clamp(0.0, 1.0))
        });
        let survival = cumulative.mapv(|hazard| (-hazard).exp());
        Ok(Curves { survival, cumulative, standard_error, band })
    }
}
