//! The division of the subjects into folds.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::checks::number_labels;
use crate::error::{Result, invalid};

/// How to divide the subjects. Build it with `..Folds::default()`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct Folds {
    /// The number of random folds, of near-equal size.
    pub count: usize,
    /// A fold label for each subject, in place of random folds.
    pub labels: Option<Vec<usize>>,
    /// A label for each subject. Those that share one, such as a family, stay in one fold.
    pub groups: Option<Vec<usize>>,
    /// The seed of the random folds.
    pub seed: u64,
}

impl Default for Folds {
    fn default() -> Self {
        Self { count: 5, labels: None, groups: None, seed: 0 }
    }
}

/// The subjects of each fold, and those who must be left out together.
pub(crate) struct Partition {
    pub fold_of: Vec<usize>,
    pub folds: Vec<Vec<usize>>,
    /// The groups of several subjects. Folds that the caller chose count as groups.
    pub groups: Vec<Vec<usize>>,
    /// Kish's effective number of groups, for each subject: 1 if there are none.
    pub distinctness: f64,
}

fn members(labels: &[usize]) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); labels.iter().max().map_or(0, |last| last + 1)];
    labels.iter().enumerate().for_each(|(subject, &label)| members[label].push(subject));
    members
}

impl Folds {
    pub(crate) fn partition(&self, subjects: usize) -> Result<Partition> {
        let fold_of = self.assign(subjects)?;
        let given = members(&number_groups(self.groups.as_deref(), subjects)?.0);
        let distinctness =
            subjects as f64 / given.iter().map(|group| (group.len() as f64).powi(2)).sum::<f64>();
        let mut groups = if self.labels.is_some() { members(&fold_of) } else { given };
        groups.retain(|group| group.len() > 1);
        Ok(Partition { folds: members(&fold_of), fold_of, groups, distinctness })
    }

    /// For tuning on some of the subjects: random folds with the same groups and seed.
    pub(crate) fn inner(&self, subjects: &[usize]) -> Result<Self> {
        let groups =
            self.groups.as_ref().map(|all| subjects.iter().map(|&i| all[i]).collect::<Vec<_>>());
        let (_, group_count) = number_groups(groups.as_deref(), subjects.len())?;
        // One group can only be tuned on within itself.
        let units = if group_count > 1 { group_count } else { subjects.len() };
        let groups = groups.filter(|_| group_count > 1);
        Ok(Self {
            count: units.clamp(2, Self::default().count),
            labels: None,
            groups,
            seed: self.seed,
        })
    }

    /// The fold of each subject, numbered from 0 without gaps.
    pub(crate) fn assign(&self, subjects: usize) -> Result<Vec<usize>> {
        let (groups, group_count) = number_groups(self.groups.as_deref(), subjects)?;
        let Some(labels) = &self.labels else {
            if !(2..=group_count).contains(&self.count) {
                let unit = if self.groups.is_some() { "groups" } else { "subjects" };
                let expected = format!("a value from 2 to the number of {unit} ({group_count})");
                return Err(invalid("nfolds", expected, self.count));
            }
            return Ok(deal(&groups, group_count, self.count, self.seed));
        };
        let (folds, count) = number_labels("folds", labels, subjects)?;
        if count < 2 {
            return Err(invalid("folds", "at least 2 different labels", count));
        }
        let mut first_of = vec![None; group_count];
        for (subject, &group) in groups.iter().enumerate() {
            let first = *first_of[group].get_or_insert(subject);
            if folds[first] != folds[subject] {
                let found =
                    format!("subjects {first} and {subject} of one group in different folds");
                return Err(invalid("folds", "every group within one fold", found));
            }
        }
        Ok(folds)
    }
}

/// The group of each subject from 0, and the number of groups. Without labels, each is alone.
pub(crate) fn number_groups(
    labels: Option<&[usize]>,
    subjects: usize,
) -> Result<(Vec<usize>, usize)> {
    labels.map_or(Ok(((0..subjects).collect(), subjects)), |all| {
        number_labels("groups", all, subjects)
    })
}

/// Deals whole groups, the largest first and equal ones at random, each to the emptiest fold.
fn deal(groups: &[usize], group_count: usize, fold_count: usize, seed: u64) -> Vec<usize> {
    let mut sizes = vec![0; group_count];
    groups.iter().for_each(|&group| sizes[group] += 1);
    let mut order: Vec<usize> = (0..group_count).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    order.sort_by_key(|&group| std::cmp::Reverse(sizes[group]));
    let (mut filled, mut fold_of) = (vec![0_usize; fold_count], vec![0; group_count]);
    for group in order {
        fold_of[group] = (0..fold_count).min_by_key(|&fold| filled[fold]).unwrap_or(0);
        filled[fold_of[group]] += sizes[group];
    }
    groups.iter().map(|&group| fold_of[group]).collect()
}
