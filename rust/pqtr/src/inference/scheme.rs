//! What a test may rearrange, given how the subjects are grouped.

use ndarray::ArrayView1;

/// Families and one person's visits rarely have more members than this, and sites rarely fewer.
const SMALL_GROUP: f64 = 12.0;
/// Groups also count as small if they are this many times as many as they are large.
const MANY_TIMES: f64 = 4.0;
/// The signs of fewer groups have too few patterns for a p-value of 0.05.
const FEWEST_TO_FLIP: usize = 6;

/// How a test rearranges the subjects' scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// It permutes all subjects.
    Subjects,
    /// It permutes within each group, and ignores their differences. This suits sites.
    WithinGroups,
    /// It flips the signs of whole groups, which allows any dependence within them. This suits families and visits.
    WholeGroups,
}

impl Scheme {
    /// Every scheme.
    pub const ALL: [Self; 3] = [Self::Subjects, Self::WithinGroups, Self::WholeGroups];

    /// The name in lower case, as the manual gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Subjects => "subjects",
            Self::WithinGroups => "within groups",
            Self::WholeGroups => "whole groups",
        }
    }

    /// The kind of group decides, so that one more site or family changes nothing.
    pub(super) fn suited_to(groups: &[Vec<usize>], y: ArrayView1<f64>) -> Self {
        let subjects = groups.iter().map(Vec::len).sum::<usize>() as f64;
        // That of the average subject's group, which a few stragglers do not pull down.
        let size = groups.iter().map(|group| group.len().pow(2) as f64).sum::<f64>() / subjects;
        let are_small = size <= SMALL_GROUP.max(subjects / size / MANY_TIMES);
        let share_outcomes = groups.iter().all(|group| group.iter().all(|&i| y[i] == y[group[0]]));
        if size == 1.0 {
            Self::Subjects
        } else if share_outcomes || are_small && groups.len() >= FEWEST_TO_FLIP {
            Self::WholeGroups
        } else {
            Self::WithinGroups
        }
    }
}
