//! A fitted distribution model, and what it says of subjects.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, Zip, s};

use super::cells::Cells;
use super::index::{ArrayIndex, Terms};
use super::outcome::knot_value;
use super::scale::{Scale, logistic, logit};
use crate::checks::{check_count, check_matrix, check_memory, check_taus, check_vector};
use crate::control::Control;
use crate::error::{Error, Result, invalid, tuple};
use crate::linalg::times_vector;
use crate::method::{check_covariate_count, linear_predictor};
use crate::special::normal_quantile;
use crate::study::{no_covariates, pass_work};
use crate::tensor::{Source, inner_products};

/// The model `g(y) = location + spread × error`, where the location and the log spread follow the array and the
/// covariates.
#[derive(Clone, Debug, PartialEq)]
pub struct DistributionModel {
    /// What is done to the cells first.
    pub cells: Cells,
    /// The training subjects' mean of those.
    pub x_mean: ArrayD<f64>,
    /// Their mean covariates.
    pub z_mean: Array1<f64>,
    /// The covariates' standard deviations.
    pub z_scale: Array1<f64>,
    /// The location's index, and the spread's.
    pub indices: [ArrayIndex; 2],
    /// How the location and the spread follow from those.
    pub terms: Terms,
    /// `g`. For times, its knots are their logarithms.
    pub scale: Scale,
    /// The transformation that makes an error logistic.
    pub errors: Scale,
    /// For times, what is added to each before its logarithm is taken.
    pub time_offset: Option<f64>,
    /// Whether no outcome was negative, so that no quantile is.
    pub is_positive: bool,
    /// The end of the follow-up, if any time was censored. The model says nothing of later times.
    pub horizon: Option<f64>,
    /// The outcome's values, if it has only a few.
    pub classes: Vec<f64>,
}

/// The outcome's distribution for each of some subjects.
#[derive(Clone, Debug)]
pub struct Distributions<'a> {
    model: &'a DistributionModel,
    /// On the scale `g`.
    pub locations: Array1<f64>,
    /// Each is about 1 unless the spread follows the subject.
    pub spreads: Array1<f64>,
}

impl DistributionModel {
    /// The distributions of new subjects. `z` is needed if and only if the fit had covariates.
    pub fn predict(
        &self,
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        control: &Control,
    ) -> Result<Distributions<'_>> {
        self.check()?;
        let z = z.map_or(no_covariates(x.count()).reborrow(), ArrayView2::reborrow);
        check_covariate_count(self.z_mean.len(), z.ncols())?;
        check_matrix("Z", z, x.count())?;
        if x.shape() != self.x_mean.shape() {
            return Err(invalid(
                "X",
                format!("shape {} for every subject", tuple(self.x_mean.shape())),
                tuple(x.shape()),
            ));
        }
        let control = &control.for_work(pass_work(x, 0));
        let maps = [self.indices[0].map.view(), self.indices[1].map.view()];
        let converted = self.cells.of(x, control);
        let x = if self.cells == Cells::Given { x } else { &converted };
        let products = control.enter(|| inner_products(x, self.x_mean.view(), &maps, control))?;
        let [location, spread] = [0, 1].map(|k| {
            let own = &self.indices[k].covariates;
            linear_predictor(
                own[0],
                own.slice(s![1..]),
                self.z_mean.view(),
                z,
                products.column(k).to_owned(),
            )
        });
        let standard = (&z - &self.z_mean) / &self.z_scale;
        let [location, spread] =
            Terms::regressors(standard.view(), [location?.view(), spread?.view()]);
        let locations = times_vector(location.view(), self.terms.location.view());
        self.distributions(locations, times_vector(spread.view(), self.terms.spread.view()).exp())
    }

    /// The distributions with these locations and spreads, such as a fit's held-out ones.
    pub fn distributions(
        &self,
        locations: Array1<f64>,
        spreads: Array1<f64>,
    ) -> Result<Distributions<'_>> {
        self.check()?;
        check_count("spreads", spreads.len(), locations.len())?;
        match locations.iter().chain(&spreads).all(|value| value.is_finite()) {
            true => Ok(Distributions { model: self, locations, spreads }),
            false => Err(Error::OutOfRange { argument: "the prediction" }),
        }
    }

    fn check(&self) -> Result<()> {
        let (shape, covariates) = (self.x_mean.shape(), self.z_mean.len());
        let is_whole = self.cells.suits(shape)
            && self.indices.iter().all(|index| {
                index.map.shape() == shape && index.covariates.len() == 1 + covariates
            })
            && [self.terms.location.len(), self.terms.spread.len()]
                == Terms::OWN.map(|own| own + covariates)
            && self.z_scale.len() == covariates
            && self.scale.is_valid()
            && self.errors.is_valid();
        if is_whole { Ok(()) } else { Err(invalid("model", "parts of matching shapes", "others")) }
    }
}

impl Distributions<'_> {
    /// A column for each level. They never cross, and one beyond the follow-up is infinite.
    pub fn quantiles(&self, taus: &[f64]) -> Result<Array2<f64>> {
        check_taus(taus)?;
        let model = self.model;
        let errors: Vec<f64> = taus.iter().map(|&tau| model.errors.inverse(logit(tau))).collect();
        self.table(taus.len(), |i, k| {
            let value = model.scale.inverse(self.locations[i] + self.spreads[i] * errors[k]);
            if model.horizon.is_some_and(|horizon| value > knot_value(horizon, model.time_offset)) {
                return f64::INFINITY;
            }
            // A time of 0 must come back as exactly that.
            let time = |offset: f64| {
                if offset > 0.0 { offset * (value - offset.ln()).exp_m1() } else { value.exp() }
            };
            let value =
                model.time_offset.map_or(value, time).min(model.horizon.unwrap_or(f64::MAX));
            if model.is_positive { value.max(0.0) } else { value }
        })
    }

    /// The centile of each subject's outcome, from 0 to 1. A value that many share counts half of its own
    /// probability. It is NaN beyond the follow-up.
    pub fn cdf(&self, y: ArrayView1<f64>) -> Result<Array1<f64>> {
        self.for_outcomes(y, |[low, high]| 0.5 * (logistic(low) + logistic(high)))
    }

    /// The normal quantile of each [centile](Self::cdf).
    pub fn z_scores(&self, y: ArrayView1<f64>) -> Result<Array1<f64>> {
        self.for_outcomes(y, |[low, high]| {
            // The nearer tail keeps its digits.
            let side = if low + high > 0.0 { -1.0 } else { 1.0 };
            let tail = 0.5 * (logistic(side * low) + logistic(side * high));
            if tail.is_nan() { tail } else { side * normal_quantile(tail.max(f64::MIN_POSITIVE)) }
        })
    }

    /// The probability that the outcome exceeds each of `times`. It is NaN beyond the follow-up.
    pub fn survival(&self, times: ArrayView1<f64>) -> Result<Array2<f64>> {
        check_vector("times", times, times.len())?;
        self.table(times.len(), |i, k| logistic(-self.log_odds(i, times[k])[1]))
    }

    /// The probability of each of the model's [classes](DistributionModel::classes).
    pub fn probabilities(&self) -> Result<Array2<f64>> {
        let classes = &self.model.classes;
        if classes.is_empty() {
            return Err(invalid(
                "y",
                "an outcome with a few values, for probabilities",
                "one with many; use survival",
            ));
        }
        self.table(classes.len(), |i, k| {
            let [low, high] = self.log_odds(i, classes[k]);
            if low > 0.0 {
                logistic(-low) - logistic(-high)
            } else {
                logistic(high) - logistic(low)
            }
        })
    }

    /// Of an outcome below `value`, and of one no higher.
    fn log_odds(&self, subject: usize, value: f64) -> [f64; 2] {
        let model = self.model;
        if model.horizon.is_some_and(|horizon| value > horizon) {
            return [f64::NAN; 2];
        } else if model.time_offset.is_some_and(|offset| value < 0.0 || value + offset == 0.0) {
            return [f64::NEG_INFINITY; 2];
        }
        model.scale.at(knot_value(value, model.time_offset)).map(|height| {
            let error = (height - self.locations[subject]) / self.spreads[subject];
            if error.is_finite() { model.errors.at(error)[0] } else { error }
        })
    }

    fn for_outcomes(
        &self,
        y: ArrayView1<f64>,
        of: impl Fn([f64; 2]) -> f64,
    ) -> Result<Array1<f64>> {
        check_vector("y", y, self.locations.len())?;
        Ok(Zip::indexed(y).map_collect(|i, &value| of(self.log_odds(i, value))))
    }

    fn table(&self, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Result<Array2<f64>> {
        check_memory(self.locations.len() as f64 * columns as f64)?;
        Ok(Array2::from_shape_fn((self.locations.len_of(Axis(0)), columns), |(i, k)| entry(i, k)))
    }
}
