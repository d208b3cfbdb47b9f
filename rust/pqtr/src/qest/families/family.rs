//! The built-in distributions, and their predictions.

use super::scale::{Kind, Standard};
use crate::qest::equations::assembly::Channel;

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
    /// `(log k, β)`: a count of mean `μ = exp(x'β + offset)` and variance `μ + μ²/k`. Complete data only.
    /// Its predictions are continuous, as the Poisson family's are.
    NegativeBinomial,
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
            Self::Normal
            | Self::LogNormal
            | Self::Gamma
            | Self::Weibull
            | Self::NegativeBinomial => &[Channel::Constant, Channel::Linear],
        }
    }

    pub(super) fn is_count(self) -> bool {
        matches!(self, Self::Poisson | Self::NegativeBinomial)
    }

    pub(super) fn takes_censoring(self) -> bool {
        matches!(self, Self::Normal | Self::LogNormal | Self::Gamma | Self::Weibull)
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
}
