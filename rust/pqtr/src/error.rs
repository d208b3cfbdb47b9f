//! The crate's one error type.

use std::fmt::{self, Display};
use std::sync::Arc;

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call could not give an answer. Subjects, cells and modes count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has the wrong size or lies outside its range.
    #[error("{}", self.naming(self.place()))]
    Invalid {
        /// The argument's name.
        argument: &'static str,
        /// What it may be.
        expected: String,
        /// What it was.
        found: String,
        /// Where, if one subject or column is at fault.
        place: Place,
    },
    /// The data hold a NaN or an infinity.
    #[error("{}", self.naming(self.place()))]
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
    #[error("{}", self.naming(self.place()))]
    Unusable {
        /// What goes wrong there.
        reason: String,
        /// The first subject for whom it does, if it is not all of them.
        place: Place,
    },
    /// A function or a source of the caller's failed, with this error of its own.
    #[error("{}", .0.0)]
    External(External),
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

/// The part of an argument that an error is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The subject, or the row of a table.
    pub subject: Option<usize>,
    /// The index within a subject, or a table's column; empty if no one cell is at fault.
    pub cell: Vec<usize>,
}

impl Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subject.map_or(Ok(()), |subject| write!(out, " for subject {subject}"))?;
        match (self.subject, &self.cell[..]) {
            (_, []) => Ok(()),
            (None, [column]) => write!(out, " in column {column}"),
            (_, cell) => write!(out, " at cell {}", tuple(cell)),
        }
    }
}

/// An error of the caller's, carried through a call unchanged. Two are equal if they are one object.
#[derive(Clone, Debug)]
pub struct External(pub Arc<dyn std::error::Error + Send + Sync>);

impl PartialEq for External {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Error {
    /// Wraps an error of the caller's own, which comes back in [`Error::External`].
    pub fn external(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::External(External(Arc::new(error)))
    }

    /// The variant's name in snake case, for callers in other languages.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "invalid",
            Self::NonFinite { .. } => "non_finite",
            Self::Constant { .. } => "constant",
            Self::OutOfRange { .. } => "out_of_range",
            Self::TooManyCoefficients { .. } => "too_many_coefficients",
            Self::TooFewDirections { .. } => "too_few_directions",
            Self::NoSignal { .. } => "no_signal",
            Self::InFold { .. } => "in_fold",
            Self::InReplicates { .. } => "in_replicates",
            Self::NoCandidate { .. } => "no_candidate",
            Self::UnboundedLikelihood => "unbounded_likelihood",
            Self::Unusable { .. } => "unusable",
            Self::External { .. } => "external",
            Self::Memory { .. } => "memory",
            Self::Breakdown { .. } => "breakdown",
            Self::Read { .. } => "read",
            Self::Interrupted => "interrupted",
        }
    }

    /// The argument at fault, if there is one.
    pub fn argument(&self) -> Option<&'static str> {
        match self {
            Self::Invalid { argument, .. }
            | Self::NonFinite { argument, .. }
            | Self::Constant { argument }
            | Self::OutOfRange { argument } => Some(argument),
            Self::InFold { cause, .. } | Self::InReplicates(cause) | Self::NoCandidate(cause) => {
                cause.argument()
            }
            _ => None,
        }
    }

    /// The subject and the cell at fault, where there are any.
    pub fn place(&self) -> Place {
        match self {
            Self::Invalid { place, .. } | Self::Unusable { place, .. } => place.clone(),
            Self::NonFinite { subject, cell, .. } => {
                Place { subject: Some(*subject), cell: cell.clone() }
            }
            _ => Place::default(),
        }
    }

    /// The message with other words for its [`place`](Self::place), such as `" for patient A7"`.
    pub fn naming(&self, place: impl Display) -> String {
        match self {
            Self::Invalid { argument, expected, found, .. } => {
                format!("{argument}: expected {expected}, got {found}{place}")
            }
            Self::NonFinite { argument, cell, value, .. } => {
                let remedy = if cell.len() > 1 { ", or outside the fit's mask" } else { "" };
                format!("{argument} is {value}{place}; values must be finite{remedy}")
            }
            Self::Unusable { reason, .. } => {
                format!("the model cannot be evaluated at these parameters: {reason}{place}")
            }
            other => other.to_string(),
        }
    }

    /// The same error, with its subject counted in another way.
    pub fn renumbered(mut self, number: impl FnOnce(usize) -> usize) -> Self {
        if let Self::NonFinite { subject, .. }
        | Self::Invalid { place: Place { subject: Some(subject), .. }, .. }
        | Self::Unusable { place: Place { subject: Some(subject), .. }, .. } = &mut self
        {
            *subject = number(*subject);
        }
        self
    }

    /// The same error about X, for arrays that begin at this `corner` of larger ones.
    pub(crate) fn shifted(mut self, corner: impl Iterator<Item = usize>) -> Self {
        if let Self::NonFinite { argument: "X", cell, .. } = &mut self {
            cell.iter_mut().zip(corner).for_each(|(index, start)| *index += start);
        }
        self
    }

    pub(crate) fn for_subject(self, subject: usize) -> Self {
        self.at(Place { subject: Some(subject), cell: Vec::new() })
    }

    pub(crate) fn in_column(self, column: usize) -> Self {
        self.at(Place { subject: None, cell: vec![column] })
    }

    fn at(mut self, found: Place) -> Self {
        if let Self::Invalid { place, .. } | Self::Unusable { place, .. } = &mut self {
            *place = found;
        }
        self
    }

    /// Whether it ends a whole call, and says nothing about one fold or resample.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(
            self,
            Self::Interrupted
                | Self::Read(_)
                | Self::External(_)
                | Self::Memory { .. }
                | Self::NonFinite { .. }
        )
    }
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
    let (expected, found) = (expected.to_string(), found.to_string());
    Error::Invalid { argument, expected, found, place: Place::default() }
}

pub(crate) fn unusable(reason: impl Display) -> Error {
    Error::Unusable { reason: reason.to_string(), place: Place::default() }
}
