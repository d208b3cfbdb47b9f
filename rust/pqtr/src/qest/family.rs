//! The built-in distributions, and their predictions.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::assembly::Channel;
use super::estimate::in_use;
use super::lattice::LOG_RATES;
use super::poisson;
use super::response::{check_design, check_levels, check_not_nan};
use super::scale::{Kind, Standard};
use super::special::{normal_density, normal_quantile, normal_tails};
use crate::checks::{check_count, check_vector};
use crate::error::{Result, invalid};

/// A built-in model, and the order of its parameters. `β` has an entry for each column of the design.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// `(log σ, β)`: mean `x'β` and standard deviation σ.
    Normal,
    /// `(log σ, β)`: the logarithm of the response is normal.
    LogNormal,
    /// `(log α, β)`: shape α and scale `exp(x'β)`, so the mean is `α exp(x'β)`.
    Gamma,
    /// `(log k, β)`: shape `k` and scale `exp(x'β)`. The log hazard ratios are `−k β`.
    Weibull,
    /// `β`: a count of mean `exp(x'β + offset)`. Complete data only.
    ///
    /// A response that is not whole is a count plus a uniform variable, and gets the published
    /// continuous model unless that disagrees with the fit to the counts, as it does at small rates.
    /// Predictions are always of the continuous model, which equals the count's at whole numbers.
    Poisson,
    /// `(β_min, β_max)`: uniform between `x'β_min` and `x'β_max`. Complete data only.
    Uniform,
    /// `β`: uniform between 0 and `x'β`. Complete data only.
    UniformFromZero,
}

impl Family {
    pub(super) fn channels(self) -> &'static [Channel] {
        match self {
            Self::Poisson | Self::UniformFromZero => &[Channel::Linear],
            Self::Uniform => &[Channel::Linear; 2],
            _ => &[Channel::Constant, Channel::Linear],
        }
    }

    /// The distribution of scale 1, for the families that have one.
    pub(super) fn standard(self, log_shape: f64) -> Option<Standard> {
        let kind = match self {
            Self::Gamma => Kind::Gamma,
            Self::Weibull => Kind::Weibull,
            Self::LogNormal => Kind::LogNormal,
            _ => return None,
        };
        Some(Standard { kind, shape: log_shape.exp() })
    }

    /// Each row's log shape or lower end (0 where there is neither), and its other predictor.
    fn predictors(
        self,
        coef: ArrayView1<f64>,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
    ) -> Result<Vec<[f64; 2]>> {
        let constants = usize::from(self.channels()[0] == Channel::Constant);
        let width = coef.len().saturating_sub(constants) / (self.channels().len() - constants);
        check_design(design, width.max(1))?;
        let coef = in_use(coef);
        let mut last = design.dot(&coef.slice(s![coef.len().saturating_sub(width)..]));
        if let Some(offset) = offset {
            check_vector("offset", offset, design.nrows())?;
            last += &offset;
        }
        let first = match self {
            Self::Uniform => design.dot(&coef.slice(s![..width])),
            _ => Array1::from_elem(design.nrows(), coef[0] * constants as f64),
        };
        let rows: Vec<[f64; 2]> = first.iter().zip(&last).map(|(&a, &b)| [a, b]).collect();
        let (expected, is_outside): (_, fn(&[f64; 2]) -> bool) = match self {
            Self::Uniform | Self::UniformFromZero => {
                ("rows whose upper end is above the lower", |[low, high]| high <= low)
            }
            Self::Poisson => ("rows with a log rate below 20", |[_, rate]| *rate > LOG_RATES[1]),
            _ => ("rows with a finite predictor", |[_, value]| !value.is_finite()),
        };
        match rows.iter().position(is_outside) {
            Some(row) => Err(invalid("design", expected, format!("another for subject {row}"))),
            None => Ok(rows),
        }
    }

    /// The quantiles at `levels`, a row for each row of the design. A NaN in `coef` counts as 0.
    pub fn quantiles(
        self,
        coef: ArrayView1<f64>,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        levels: &[f64],
    ) -> Result<Array2<f64>> {
        check_levels(levels, design.nrows())?;
        let rows = self.predictors(coef, design, offset)?;
        if self == Self::Poisson {
            return Ok(poisson::quantiles(rows.iter().map(|row| row[1]), levels));
        }
        let standard = self.standard(coef[0]);
        let shared: Vec<f64> = levels
            .iter()
            .map(|&p| standard.map_or(normal_quantile(p), |s| s.quantile(p)))
            .collect();
        Ok(Array2::from_shape_fn((rows.len(), levels.len()), |(i, j)| {
            let [first, last] = rows[i];
            match self {
                Self::Normal => last + first.exp() * shared[j],
                Self::Uniform | Self::UniformFromZero => first + levels[j] * (last - first),
                _ => (last + shared[j]).exp(),
            }
        }))
    }

    /// The mean of each row; for the Poisson family, that of the count.
    pub fn means(
        self,
        coef: ArrayView1<f64>,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
    ) -> Result<Array1<f64>> {
        let mean = |[first, last]: [f64; 2]| match self {
            Self::Normal => last,
            Self::Uniform | Self::UniformFromZero => 0.5 * (first + last),
            Self::Poisson | Self::Gamma => (first + last).exp(),
            Self::LogNormal => (last + 0.5 * (2.0 * first).exp()).exp(),
            Self::Weibull => (last + libm::lgamma(1.0 + (-first).exp())).exp(),
        };
        Ok(self.predictors(coef, design, offset)?.into_iter().map(mean).collect())
    }

    /// The distribution function and the density at `y`, for each row. `y` may be infinite.
    pub fn distribution(
        self,
        coef: ArrayView1<f64>,
        design: ArrayView2<f64>,
        offset: Option<ArrayView1<f64>>,
        y: ArrayView1<f64>,
    ) -> Result<[Array1<f64>; 2]> {
        let rows = self.predictors(coef, design, offset)?;
        check_count("y", y.len(), rows.len())?;
        check_not_nan(y)?;
        let (standard, sigma) = (self.standard(coef[0]), coef[0].exp());
        let at = |(&[first, last], &y): (&[f64; 2], &f64)| match (self, standard) {
            _ if y.is_infinite() => (f64::from(y > 0.0), 0.0),
            (Self::Normal, _) => {
                (normal_tails((y - last) / sigma)[0], normal_density((y - last) / sigma) / sigma)
            }
            (Self::Poisson, _) => poisson::distribution(y, last),
            (_, Some(_)) if y <= 0.0 => (0.0, 0.0),
            (_, Some(standard)) => {
                (standard.tails(y.ln() - last)[0], standard.density(y.ln() - last) / y)
            }
            (_, None) => (
                ((y - first) / (last - first)).clamp(0.0, 1.0),
                f64::from(first <= y && y <= last) / (last - first),
            ),
        };
        let (cdf, density): (Vec<f64>, Vec<f64>) = rows.iter().zip(y).map(at).unzip();
        Ok([cdf.into(), density.into()])
    }
}
