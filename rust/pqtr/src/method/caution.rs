//! Faults of the data that a fit noticed, and that its user should hear of.

/// Why a fit may mislead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caution {
    /// The arrays of these subjects lie far from the others'. The published estimators follow them; the
    /// refined fit gives them little weight.
    WildSubjects(Vec<usize>),
    /// Along this axis some cells vary far less than others, so the published estimators can miss their effect.
    MixedUnits(usize),
    /// So many outcomes are tied at the quantile that it is the same whatever the array.
    Tied,
}

impl Caution {
    pub(crate) fn about(wild_subjects: Vec<usize>) -> Option<Self> {
        (!wild_subjects.is_empty()).then_some(Self::WildSubjects(wild_subjects))
    }
}
