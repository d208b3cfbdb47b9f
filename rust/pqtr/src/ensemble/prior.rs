//! The kinds of fit in an ensemble.

/// What a penalty expects of the coefficient array. The first seven also expect a low rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prior {
    /// Nothing more.
    Plain,
    /// A few indices of each axis matter.
    Sparse,
    /// Neighbours along every axis are alike, but for a few sharp edges.
    Smooth,
    /// As `Smooth`, along only the axes on which neighbours in the data are alike.
    PartlySmooth,
    /// It lies where the arrays vary least.
    LowVariance,
    /// As `Sparse`, with each cell in its own unit.
    StandardisedSparse,
    /// As `PartlySmooth`, with each cell in its own unit.
    StandardisedSmooth,
    /// A few cells matter, anywhere.
    FewCells,
    /// A few sets of cells that vary together matter, anywhere.
    FewPatches,
    /// Every cell matters a little.
    Dense,
    /// As `Dense`, and neighbours are alike.
    DenseSmooth,
    /// As `Dense`, with each cell in its own unit.
    DenseStandardised,
    /// As `DenseSmooth`, with each cell in its own unit.
    DenseStandardisedSmooth,
    /// As `DenseStandardised`, once half of the correlation along each axis is taken out.
    DenseHalfWhitened,
    /// As `DenseStandardised`, once nearly all of it is.
    DenseWhitened,
}

impl Prior {
    pub(crate) const ALL: [Self; 15] = [
        Self::Plain,
        Self::Sparse,
        Self::Smooth,
        Self::PartlySmooth,
        Self::LowVariance,
        Self::StandardisedSparse,
        Self::StandardisedSmooth,
        Self::FewCells,
        Self::FewPatches,
        Self::Dense,
        Self::DenseSmooth,
        Self::DenseStandardised,
        Self::DenseStandardisedSmooth,
        Self::DenseHalfWhitened,
        Self::DenseWhitened,
    ];

    /// The name in lower case, as the manual gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Sparse => "sparse",
            Self::Smooth => "smooth",
            Self::PartlySmooth => "partly smooth",
            Self::LowVariance => "quiet",
            Self::StandardisedSparse => "standardised sparse",
            Self::StandardisedSmooth => "standardised smooth",
            Self::FewCells => "few cells",
            Self::FewPatches => "few patches",
            Self::Dense => "dense",
            Self::DenseSmooth => "dense smooth",
            Self::DenseStandardised => "dense standardised",
            Self::DenseStandardisedSmooth => "dense standardised smooth",
            Self::DenseHalfWhitened => "dense half whitened",
            Self::DenseWhitened => "dense whitened",
        }
    }
}
