//! The settings of a permutation test or a bootstrap, and their random numbers.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::scheme::Scheme;
use crate::error::{Result, invalid};
use crate::study::{Folds, number_groups};

const MOST_DRAWS: usize = 1_000_000;

/// How to resample. Build it with `..Resampling::new(count)`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct Resampling {
    /// The number of permutations or replicates.
    pub count: usize,
    /// A label for each subject. Those that share one, such as a family, are not independent.
    pub groups: Option<Vec<usize>>,
    /// The seed of the draws.
    pub seed: u64,
    /// What a test rearranges. By default the groups' sizes decide.
    pub scheme: Option<Scheme>,
    /// Whether a test also judges [clusters](crate::PermutationTest::cluster_p_values) of cells.
    pub clusters: bool,
}

impl Resampling {
    /// This many draws of independent subjects, with the seed 0.
    pub fn new(count: usize) -> Self {
        Self { count, groups: None, seed: 0, scheme: None, clusters: false }
    }

    /// Checks the count, and gives the subjects of each group.
    pub(super) fn checked_groups(
        &self,
        argument: &'static str,
        subjects: usize,
    ) -> Result<Vec<Vec<usize>>> {
        if !(19..=MOST_DRAWS).contains(&self.count) {
            return Err(invalid(argument, format!("a value from 19 to {MOST_DRAWS}"), self.count));
        }
        let (labels, count) = number_groups(self.groups.as_deref(), subjects)?;
        let mut groups = vec![Vec::new(); count];
        labels.into_iter().enumerate().for_each(|(subject, group)| groups[group].push(subject));
        Ok(groups)
    }

    /// Each draw has its own stream, so that neither threads nor batches can change it.
    pub(super) fn rng(&self, draw: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(1 + draw as u64);
        rng
    }

    /// Folds for cross-fitting.
    pub(super) fn folds(&self, groups: usize) -> Folds {
        Folds { count: groups.min(5), labels: None, groups: self.groups.clone(), seed: self.seed }
    }
}
