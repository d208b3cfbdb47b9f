//! Wald tests and intervals.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, StudentsT};

use crate::checks::check_probability;
use crate::error::{Result, invalid};
use crate::linalg::cholesky_and_inverse;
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

    /// Each of some parameters, from their covariance.
    pub(crate) fn each(
        coef: ArrayView1<f64>,
        cov: ArrayView2<f64>,
        degrees: ArrayView1<f64>,
    ) -> Vec<Self> {
        let wald = |j: usize| Self {
            estimate: coef[j],
            std_error: cov[[j, j]].abs().sqrt(),
            degrees_of_freedom: degrees[j],
        };
        (0..coef.len()).map(wald).collect()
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

/// The test that several parameters are all 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct JointWald {
    /// `β' V⁻¹ β`, which in large samples is chi-squared.
    pub statistic: f64,
    /// The number of parameters.
    pub parameters: usize,
    /// From Hotelling's distribution, or with infinite degrees of freedom from the chi-squared.
    pub p_value: f64,
}

impl JointWald {
    /// Tests the `chosen` ones among all parameters, which have these `degrees` of freedom.
    pub fn of(
        chosen: &[usize],
        coef: ArrayView1<f64>,
        cov: ArrayView2<f64>,
        degrees: ArrayView1<f64>,
    ) -> Result<Self> {
        let (parameters, size) = (chosen.len(), coef.len());
        if cov.dim() != (size, size) || degrees.len() != size {
            return Err(invalid(
                "cov",
                format!("parts for {size} parameters"),
                format!("{:?}", cov.dim()),
            ));
        } else if parameters == 0 || chosen.iter().any(|&j| j >= size) {
            return Err(invalid(
                "parameters",
                format!("some positions below {size}"),
                format!("{chosen:?}"),
            ));
        }
        let degrees_of_freedom =
            chosen.iter().fold(f64::INFINITY, |least, &j| least.min(degrees[j]));
        let (coef, cov) =
            (coef.select(Axis(0), chosen), cov.select(Axis(0), chosen).select(Axis(1), chosen));
        let errors = cov.diag().sqrt();
        let correlation = &cov / &errors / errors.view().insert_axis(Axis(1));
        let Some((_, whitener)) = cholesky_and_inverse(correlation.view()) else {
            return Err(invalid("cov", "a covariance of full rank", "a singular or missing one"));
        };
        let (statistic, count) = (whitener.dot(&(&coef / &errors)).pow2().sum(), parameters as f64);
        let p_value = if !statistic.is_finite() {
            f64::NAN
        } else if degrees_of_freedom == f64::INFINITY {
            ChiSquared::new(count).map_or(f64::NAN, |law| law.sf(statistic))
        } else {
            let own = degrees_of_freedom.min(MOST_DEGREES);
            let left = own - count + 1.0;
            FisherSnedecor::new(count, left)
                .map_or(1.0, |law| law.sf(statistic * left / (own * count)))
        };
        Ok(Self { statistic, parameters, p_value })
    }
}
