//! The crate's one error type.

use std::fmt::Display;

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call could not give an answer. Subjects, cells and modes count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has the wrong size or lies outside its range.
    #[error("{argument}: expected {expected}, got {found}")]
    Invalid {
        /// The argument's name.
        argument: &'static str,
        /// What it may be.
        expected: String,
        /// What it was.
        found: String,
    },
    /// The data hold a NaN or an infinity.
    #[error("{argument} is {value} for subject {subject}{}", remedy(.cell))]
    NonFinite {
        /// The argument's name.
        argument: &'static str,
        /// The first subject with such a value.
        subject: usize,
        /// Its index within that subject; empty for a vector.
        cell: Vec<usize>,
        /// The value.
        value: f64,
    },
    /// Every subject has the same value.
    #[error("{argument} is constant: it is the same for every subject, so there is nothing to fit")]
    Constant {
        /// The argument's name.
        argument: &'static str,
    },
    /// Squares of the data leave the range of `f64`.
    #[error("{argument} is too large or too small to square in double precision; rescale it")]
    OutOfRange {
        /// The argument's name.
        argument: &'static str,
    },
    /// The model could pass through every subject.
    #[error(
        "the model has {coefficients} coefficients but only {subjects} subjects; \
         it needs more subjects than coefficients"
    )]
    TooManyCoefficients {
        /// The intercept, the covariates and the latent scores.
        coefficients: usize,
        /// The subjects in the fit.
        subjects: usize,
    },
    /// Further directions along a mode would be rounding noise.
    #[error(
        "u asks for {requested} directions in mode {mode}, but the data hold only {available} \
         above rounding noise; lower u"
    )]
    TooFewDirections {
        /// The axis of a subject's array.
        mode: usize,
        /// The directions asked for.
        requested: usize,
        /// The directions that exist.
        available: usize,
    },
    /// Even the first direction would be rounding noise.
    #[error("no direction can be estimated: {0}")]
    NoSignal(&'static str),
    /// The subjects outside one fold could not be fitted.
    #[error("without fold {fold}, {cause}")]
    InFold {
        /// The fold that was held out.
        fold: usize,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// Too many resamples could not be fitted.
    #[error("over a tenth of the resamples could not be fitted; in the first, {0}")]
    InReplicates(Box<Error>),
    /// Every candidate of a cross-validation failed.
    #[error("no candidate in u_grid could be fitted in every fold; the first failed with: {0}")]
    NoCandidate(Box<Error>),
    /// The predictors fit some combination of the responses exactly.
    #[error(
        "the likelihood is unbounded, because X fits some combination of the responses exactly; \
         with too few rows for the predictors set rho > 0, and drop any response that repeats others"
    )]
    UnboundedLikelihood,
    /// A model cannot take these parameters. A search treats that as a failed step, so a caller
    /// sees it only for the start.
    #[error("the model cannot be evaluated at these parameters: {0}")]
    Unusable(String),
    /// A function of the caller's failed.
    #[error("{0}")]
    Callback(String),
    /// The system would not grant the memory that the work needs.
    #[error("this needs about {:.1} GB of memory, which is more than is available", .bytes / 1e9)]
    Memory {
        /// The estimate.
        bytes: f64,
    },
    /// A factorisation broke down.
    #[error("{0} did not converge")]
    Breakdown(&'static str),
    /// A [`Source`](crate::Source) could not supply a block.
    #[error("X could not be read: {0}")]
    Read(String),
    /// [`Control::stop`](crate::Control::stop) was set.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether it ends a whole call, and says nothing about one fold or resample.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(
            self,
            Self::Interrupted | Self::Read(_) | Self::Memory { .. } | Self::NonFinite { .. }
        )
    }
}

fn remedy(cell: &[usize]) -> String {
    let place = if cell.is_empty() { String::new() } else { format!(" at cell {}", tuple(cell)) };
    let way_out = if cell.len() > 1 { ", or outside the fit's mask" } else { "" };
    format!("{place}; values must be finite{way_out}")
}

/// A shape or an index as `(2, 3)`.
pub(crate) fn tuple(values: &[usize]) -> String {
    let texts: Vec<String> = values.iter().map(usize::to_string).collect();
    format!("({})", texts.join(", "))
}

pub(crate) fn invalid(
    argument: &'static str,
    expected: impl Display,
    found: impl Display,
) -> Error {
    Error::Invalid { argument, expected: expected.to_string(), found: found.to_string() }
}
