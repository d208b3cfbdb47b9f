//! Wald tests and intervals.

use ndarray::Array2;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::checks::check_probability;
use crate::error::Result;
use crate::special::{normal_quantile, normal_tails};

/// The quantiles of Student's distribution lose digits beyond this many degrees of freedom.
const MOST_DEGREES: f64 = 1e4;

/// An estimate whose error, in standard errors, has Student's distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wald {
    /// The estimate.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: f64,
    /// Infinite for the normal distribution. At 0 the interval has no limits.
    pub degrees_of_freedom: f64,
}

impl Wald {
    /// An estimate with a normal error.
    pub fn normal(estimate: f64, std_error: f64) -> Self {
        Self { estimate, std_error, degrees_of_freedom: f64::INFINITY }
    }

    /// The lower and the upper limit at a `confidence` such as 0.95.
    pub fn interval(&self, confidence: f64) -> Result<[f64; 2]> {
        check_probability("level", confidence)?;
        let upper = 0.5 + confidence / 2.0;
        let half_width = match self.student() {
            _ if self.degrees_of_freedom == f64::INFINITY => {
                normal_quantile(upper) * self.std_error
            }
            Some(student) => student.inverse_cdf(upper) * self.std_error,
            None => f64::INFINITY,
        };
        Ok([self.estimate - half_width, self.estimate + half_width])
    }

    /// A row of limits for each estimate.
    pub fn intervals(estimates: &[Self], confidence: f64) -> Result<Array2<f64>> {
        check_probability("level", confidence)?;
        let rows = estimates.iter().map(|estimate| estimate.interval(confidence));
        rows.collect::<Result<Vec<_>>>().map(Array2::from)
    }

    /// Of the two-sided test that the true value is 0. It is NaN without a positive standard error.
    pub fn p_value(&self) -> f64 {
        let statistic = (self.estimate / self.std_error).abs();
        match self.student() {
            _ if !statistic.is_finite() => f64::NAN,
            _ if self.degrees_of_freedom == f64::INFINITY => 2.0 * normal_tails(statistic)[1],
            Some(student) => 2.0 * student.sf(statistic),
            None => 1.0,
        }
    }

    fn student(&self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.degrees_of_freedom.min(MOST_DEGREES)).ok()
    }
}
