//! The predictions of a built-in family.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::counts::middle_of_step;
use super::family::Family;
use super::lattice::LOG_RATES;
use super::negative_binomial;
use super::poisson;
use crate::checks::{check_count, check_vector};
use crate::error::{Result, invalid};
use crate::qest::equations::assembly::Channel;
use crate::qest::equations::balanced::golden_fraction;
use crate::qest::estimate::Estimate;
use crate::qest::prediction::{Distribution, in_use};
use crate::qest::response::{check_design, check_levels, check_not_nan};
use crate::special::{normal_density, normal_quantile, normal_tails};

/// A family with its parameters.
#[derive(Clone, Debug)]
pub struct FamilyModel {
    /// The family, which gives the order of the parameters.
    pub family: Family,
    /// The parameters. A NaN counts as 0.
    pub coef: Array1<f64>,
    /// Whether the responses are whole counts, and not counts plus a uniform variable.
    pub whole_counts: bool,
}

impl Estimate<FamilyModel> {
    /// The quantiles at `levels`, a row for each row of the design. [`Estimate::model`] has the means
    /// and the distribution function.
    pub fn predict(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        levels: &[f64],
    ) -> Result<Array2<f64>> {
        self.model.quantiles(design, offset, levels)
    }
}

impl FamilyModel {
    /// Each row's log shape or lower end (0 where there is neither), and its other predictor.
    fn predictors(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
    ) -> Result<Vec<[f64; 2]>> {
        let constants = usize::from(self.family.channels()[0] == Channel::Constant);
        let coef = in_use(self.coef.view());
        let width =
            coef.len().saturating_sub(constants) / (self.family.channels().len() - constants);
        check_design(design, width.max(1))?;
        let mut last = design.dot(&coef.slice(s![coef.len().saturating_sub(width)..]));
        if let Some(offset) = offset {
            check_vector("offset", offset, design.nrows())?;
            last += &offset;
        }
        let first = match self.family {
            Family::Uniform => design.dot(&coef.slice(s![..width])),
            _ => Array1::from_elem(design.nrows(), coef[0] * constants as f64),
        };
        let rows: Vec<[f64; 2]> = first.iter().zip(&last).map(|(&a, &b)| [a, b]).collect();
        let (expected, is_outside): (_, fn(&[f64; 2]) -> bool) = match self.family {
            Family::Uniform | Family::UniformFromZero => {
                ("rows whose upper end is above the lower", |[low, high]| high <= low)
            }
            Family::Poisson | Family::NegativeBinomial => {
                ("rows with a log rate below 20", |[_, rate]| *rate > LOG_RATES[1])
            }
            _ => ("rows with a finite predictor", |[_, value]| !value.is_finite()),
        };
        match rows.iter().position(is_outside) {
            Some(row) => Err(invalid("design", expected, "another").for_subject(row)),
            None => Ok(rows),
        }
    }

    /// The quantiles at `levels`, a row for each row of the design.
    pub fn quantiles(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        levels: &[f64],
    ) -> Result<Array2<f64>> {
        check_levels(levels, design.nrows())?;
        let rows = self.predictors(design, offset)?;
        if self.family.is_count() {
            const PER_UNIT: f64 = 160.0;
            let quantile = |log_mean: f64, level: f64| match self.family {
                Family::Poisson => poisson::quantile(log_mean, level),
                _ => negative_binomial::quantile(log_mean, level, self.coef[0].exp()),
            };
            return Ok(poisson::quantiles(
                rows.iter().map(|row| row[1]),
                levels,
                PER_UNIT,
                quantile,
            ));
        }
        let standard = self.family.standard(self.coef[0]);
        let shared: Vec<f64> = levels
            .iter()
            .map(|&p| standard.map_or(normal_quantile(p), |s| s.quantile(p)))
            .collect();
        Ok(Array2::from_shape_fn((rows.len(), levels.len()), |(i, j)| {
            let [first, last] = rows[i];
            match self.family {
                Family::Normal => last + first.exp() * shared[j],
                Family::Uniform | Family::UniformFromZero => first + levels[j] * (last - first),
                _ => (last + shared[j]).exp(),
            }
        }))
    }

    /// The mean of each row; for a family of counts, that of the count.
    pub fn means(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
    ) -> Result<Array1<f64>> {
        let mean = |[first, last]: [f64; 2]| match self.family {
            Family::Normal => last,
            Family::Uniform | Family::UniformFromZero => 0.5 * (first + last),
            Family::Poisson | Family::Gamma => (first + last).exp(),
            Family::NegativeBinomial => last.exp(),
            Family::LogNormal => (last + 0.5 * (2.0 * first).exp()).exp(),
            Family::Weibull => (last + libm::lgamma(1.0 + (-first).exp())).exp(),
        };
        Ok(self.predictors(design, offset)?.into_iter().map(mean).collect())
    }

    /// Each row's distribution at `y`, which may be infinite.
    pub fn distribution(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        y: ArrayView1<f64>,
    ) -> Result<Distribution> {
        let y = y.mapv(|y| if self.whole_counts { middle_of_step(y) } else { y });
        self.continuous_distribution(design, offset, y.view())
    }

    /// Each response's level, which is uniform under a correct model. A count's is only if it may
    /// lie anywhere within its step, so counts are spread over theirs (Dunn and Smyth's residuals).
    pub fn uniform_levels(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        y: ArrayView1<f64>,
    ) -> Result<Array1<f64>> {
        let cdf = |y: ArrayView1<f64>| Ok(self.continuous_distribution(design, offset, y)?.cdf);
        if !self.family.is_count() {
            return cdf(y);
        }
        let counts = y.mapv(if self.whole_counts { f64::round } else { f64::floor });
        let (low, high) = (cdf(counts.view())?, cdf((counts + 1.0).view())?);
        Ok(Array1::from_shape_fn(y.len(), |i| low[i] + (high[i] - low[i]) * golden_fraction(i)))
    }

    fn continuous_distribution(
        &self,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        y: ArrayView1<f64>,
    ) -> Result<Distribution> {
        let rows = self.predictors(design, offset)?;
        check_count("y", y.len(), rows.len())?;
        check_not_nan(y)?;
        let (standard, sigma) = (self.family.standard(self.coef[0]), self.coef[0].exp());
        let at = |(&[first, last], &y): (&[f64; 2], &f64)| match (self.family, standard) {
            _ if y.is_infinite() => (f64::from(y > 0.0), 0.0),
            (Family::Normal, _) => {
                (normal_tails((y - last) / sigma)[0], normal_density((y - last) / sigma) / sigma)
            }
            (Family::Poisson, _) => poisson::distribution(y, last),
            (Family::NegativeBinomial, _) => negative_binomial::distribution(y, last, first.exp()),
            (_, Some(_)) if y <= 0.0 => (0.0, 0.0),
            (_, Some(standard)) => {
                (standard.tails(y.ln() - last)[0], standard.density(y.ln() - last) / y)
            }
            (_, None) => (
                ((y - first) / (last - first)).clamp(0.0, 1.0),
                f64::from(first <= y && y <= last) / (last - first),
            ),
        };
        Ok(rows.iter().zip(y).map(at).collect())
    }
}
