//! From the paths to one coefficient array: an average of the good stages, cut to a low rank.

use ndarray::{Array2, ArrayD, ArrayViewD, Slice};

use super::path::{Path, Score, Stage, Study};
use super::prior::Prior;
use crate::control::Control;
use crate::error::Result;
use crate::tensor::{leading_directions, multiply_modes};

/// The most directions on an axis, and the most latent scores unless each axis has only two.
const MAX_RANK: usize = 16;
const MAX_SCORES: usize = 1296;
/// Of the exponential weights (Leung and Barron): a stage loses a factor e for
/// this many noise units of held-out loss.
const TEMPERATURE: f64 = 3.0;
/// PQTR's one fit starts with about the weight of all the stages together.
const PARTIAL: f64 = 32.0;

/// A stage that one level may use.
pub(super) struct Member<'a> {
    pub path: &'a Path<'a>,
    pub stage: &'a Stage,
    pub score: Score,
    /// What is missing from a sum of 1 belongs to the array of zeros.
    pub weight: f64,
}

/// The stages that serve `tau`, with exponential weights from their held-out loss, tilted towards
/// heavy penalties. `null` is the score of the covariates alone.
pub(super) fn members<'a>(paths: &'a [Path], tau: f64, null: Score) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for path in paths {
        let Some(place) = path.serves.iter().position(|&level| level == tau) else { continue };
        for (index, stage) in path.stages.iter().enumerate() {
            let start = if path.prior == Prior::Partial { PARTIAL } else { 1.0 };
            let weight = start / (1 + index) as f64;
            members.push(Member { path, stage, score: stage.scores[place], weight });
        }
    }
    let scores = members.iter().map(|member| member.score);
    let best = scores.fold(null, |best, score| if score.loss < best.loss { score } else { best });
    let likelihood = |score: Score| ((best.loss - score.loss) / (TEMPERATURE * best.noise)).exp();
    for member in &mut members {
        member.weight *= likelihood(member.score);
    }
    let total = likelihood(null) + members.iter().map(|member| member.weight).sum::<f64>();
    for member in &mut members {
        member.weight = Some(member.weight / total).filter(|&weight| weight > 1e-5).unwrap_or(0.0);
    }
    members
}

/// A coefficient array as a core and directions, the strongest first on each axis.
pub(super) struct Tucker {
    pub core: ArrayD<f64>,
    pub directions: Vec<Array2<f64>>,
}

impl Tucker {
    /// The weighted average of one sample's stages, in the units of the data.
    pub(super) fn of_average(
        study: &Study,
        members: &[Member],
        sample: usize,
        twins: &[usize],
    ) -> Result<Self> {
        let mut average = ArrayD::zeros(study.mean.shape());
        let unit = members[0].path.unit;
        for Member { path, stage, weight, .. } in members.iter().filter(|m| m.weight > 0.0) {
            study.options.control.check()?;
            average.scaled_add(weight * (path.unit / unit), &stage.factors[sample].to_array());
        }
        let mut tucker =
            Self::new(symmetric(average, twins).view(), twins, &study.options.control)?;
        tucker.core *= unit / study.spread;
        Ok(tucker)
    }

    fn new(array: ArrayViewD<f64>, twins: &[usize], control: &Control) -> Result<Self> {
        let mut directions: Vec<Array2<f64>> = Vec::new();
        for (axis, &twin) in twins.iter().enumerate() {
            directions.push(match directions.get(twin) {
                Some(shared) => shared.clone(),
                None => leading_directions(array.view(), axis, highest_rank(array.shape()))?,
            });
        }
        let transposed = directions.iter().map(|w| w.t()).enumerate();
        let core = multiply_modes(array.view(), transposed, control)?.into_owned();
        Ok(Self { core, directions })
    }

    /// The core with at most `rank` directions on each axis. Rank 0 gives one entry, a zero.
    pub(super) fn core_of_rank(&self, rank: usize) -> ArrayD<f64> {
        let kept = self.core.slice_each_axis(|axis| Slice::from(..axis.len.min(rank.max(1))));
        kept.as_standard_layout().mapv(|value| if rank == 0 { 0.0 } else { value })
    }
}

fn scores(shape: &[usize], rank: usize) -> usize {
    shape.iter().map(|&len| len.min(rank)).product()
}

fn highest_rank(shape: &[usize]) -> usize {
    (2..=MAX_RANK).take_while(|&rank| scores(shape, rank) <= MAX_SCORES).last().unwrap_or(2)
}

pub(super) fn most_scores(shape: &[usize]) -> usize {
    scores(shape, highest_rank(shape))
}

/// The mean over all exchanges of twin axes, which changes no prediction.
fn symmetric(mut array: ArrayD<f64>, twins: &[usize]) -> ArrayD<f64> {
    for axis in (0..twins.len()).filter(|&axis| twins[axis] != axis) {
        let (mut sum, mut count) = (array.clone(), 1.0);
        for earlier in (0..axis).filter(|&earlier| twins[earlier] == twins[axis]) {
            let mut swapped = array.view();
            swapped.swap_axes(earlier, axis);
            sum += &swapped;
            count += 1.0;
        }
        array = sum / count;
    }
    array
}
