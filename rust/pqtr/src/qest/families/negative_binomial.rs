//! The negative binomial model of counts.
//!
//! A count's level is uniform if it may lie anywhere within its step. So any function of the level,
//! averaged over the step, has a known mean. The equations use two: the normal score and its square,
//! both held constant in the far tails, which bounds the influence of a wild count.

use statrs::function::beta::checked_beta_reg;

use super::lattice::Lattice;
use super::poisson;
use crate::error::{Result, unusable};
use crate::qest::equations::assembly::RowTerms;
use crate::qest::equations::table::{Key, Point, Span, Table};
use crate::qest::equations::weight::Weight;
use crate::qest::response::Rows;
use crate::quantile::check_loss;
use crate::special::{find_level, normal_density, normal_tails, rise};

/// The scores are constant beyond this many standard deviations.
const CLIP: f64 = 2.5;
/// Up to this count, adding the probabilities is faster than the incomplete beta function.
const SHORT_SUM: f64 = 60.0;
/// The step over which a row's equations are differenced.
const STEP: f64 = 1e-6;
/// Counts that vary no more than Poisson ones have an infinite size. A pull of the size over this
/// many times the mean stops it where their variance is within a few percent of the Poisson's.
const LARGEST_SIZE: f64 = 1e4;
/// From this mean on, the steps are too fine to change the equations' variance.
const FINE_STEPS: f64 = 200.0;

/// At an integer `t`, the first is the probability of a count below `t`.
pub(super) fn tails(t: f64, log_mean: f64, size: f64) -> [f64; 2] {
    if t <= 0.0 {
        return [0.0, 1.0];
    }
    let mean = log_mean.exp();
    let below = checked_beta_reg(size, t, size / (size + mean)).unwrap_or(f64::NAN);
    [below, 1.0 - below]
}

/// The distribution function and the density of the continuous model.
pub(super) fn distribution(t: f64, log_mean: f64, size: f64) -> (f64, f64) {
    let (here, step) = (tails(t, log_mean, size), 1e-6 * (1.0 + t));
    (here[0], rise(here, tails(t + step, log_mean, size)) / step)
}

pub(super) fn quantile(log_mean: f64, level: f64, size: f64) -> f64 {
    let top = (log_mean.exp() * (1.0 + 50.0 / size) + 50.0).ln() + 1.0;
    find_level(|log| tails(log.exp(), log_mean, size), level, [-30.0, top]).exp()
}

/// The integrated check loss of the continuous model, by the midpoint rule.
pub(super) fn loss(
    log_size: f64,
    log_means: impl ExactSizeIterator<Item = f64>,
    rows: &Rows,
    weight: &Weight,
) -> f64 {
    let levels: Vec<f64> = (0..16).map(|k| (f64::from(k) + 0.5) / 16.0).collect();
    let quantiles = poisson::quantiles(log_means, &levels, 1.0, |at, level| {
        quantile(at, level, log_size.exp())
    });
    let at_level = |(column, &level): (ndarray::ArrayView1<f64>, &f64)| {
        let residuals = (0..rows.len()).map(|i| rows.weights[i] * (rows.y[i] - column[i]));
        weight.at(level) * check_loss(residuals, level)
    };
    quantiles.columns().into_iter().zip(&levels).map(at_level).sum::<f64>() / levels.len() as f64
}

/// The two scores as functions of the level, under a weight on the levels.
pub(super) struct Scores {
    table: Table<2>,
    means: [f64; 2],
}

impl Scores {
    pub(super) fn new(weight: &Weight) -> Self {
        let span = Span { low: -8.0, centre: 0.0, high: 8.0, spread: 2.0, cells: 256 };
        let table = Table::new(span, Key::Level, weight, |z| {
            let density = normal_density(z);
            let slope = normal_tails(4.0 * (CLIP - z.abs()))[0] / density;
            Point { tails: normal_tails(z), density, functions: [slope, z * slope], mark: 0.0 }
        });
        Self { means: table.at(-1.0).above, table }
    }

    /// Their means less their averages over a step of the level.
    fn over(&self, [below, mass]: [f64; 2]) -> [f64; 2] {
        if mass < 1e-5 {
            let middle = self.table.at(below + 0.5 * mass).below;
            return [0, 1].map(|k| self.means[k] - middle[k]);
        }
        let [from, to] = [below, below + mass].map(|level| {
            let entry = self.table.at(level);
            [0, 1].map(|k| (1.0 - level) * (entry.below[k] + entry.above[k]))
        });
        [0, 1].map(|k| self.means[k] - (from[k] - to[k]) / mass)
    }
}

pub(super) struct NegativeBinomial<'a> {
    scores: &'a Scores,
    size: f64,
    /// The scores' two variances and their covariance.
    moments: Lattice<[f64; 3]>,
}

impl<'a> NegativeBinomial<'a> {
    pub(super) fn new(scores: &'a Scores, log_size: f64) -> Result<Self> {
        match (-8.0..30.0).contains(&log_size) {
            true => Ok(Self { scores, size: log_size.exp(), moments: Lattice::new(2.0) }),
            false => Err(unusable(format!("the size is {}", log_size.exp()))),
        }
    }

    /// The predictors are the log size and the log mean. Gives the probabilities below the count and at it.
    pub(super) fn row(
        &self,
        count: f64,
        log_mean: f64,
        out: RowTerms,
    ) -> std::result::Result<[f64; 2], &'static str> {
        super::lattice::check_log_rate(log_mean)?;
        let at = |size: f64, log_mean: f64| {
            let (step, mean) = (below_and_at(count, log_mean, size), log_mean.exp());
            let [by_size, by_mean] = combined(self.scores.over(step), mean, size);
            (
                [by_size + size / (LARGEST_SIZE * (1.0 + mean)) * size_weight(mean, size), by_mean],
                step,
            )
        };
        let (score, step) = at(self.size, log_mean);
        let moved = [at(self.size * (1.0 + STEP), log_mean).0, at(self.size, log_mean + STEP).0];
        out.score.copy_from_slice(&score);
        (0..4).for_each(|entry| {
            out.jacobian[entry] = (moved[entry % 2][entry / 2] - score[entry / 2]) / STEP
        });
        Ok(step)
    }

    /// Two vectors whose outer products add up to the variance of a row's equations.
    pub(super) fn spread(&self, log_mean: f64) -> std::result::Result<[[f64; 2]; 2], &'static str> {
        let around = self.moments.around(log_mean, |at| self.scaled_moments(at))?;
        let (mean, scale) = (log_mean.exp(), chance_of_event(log_mean.exp()));
        let [first, second, both] = [0, 1, 2]
            .map(|k| scale * around.iter().map(|(own, weight, _)| weight * own[k]).sum::<f64>());
        let root = first.max(f64::MIN_POSITIVE).sqrt();
        let rest = (second - (both / root).powi(2)).max(0.0).sqrt();
        Ok([[root, both / root], [0.0, rest]].map(|scores| combined(scores, mean, self.size)))
    }

    /// Over the chance of an event, which leaves them smooth in the log mean.
    fn scaled_moments(&self, log_mean: f64) -> [f64; 3] {
        let mean = log_mean.exp().min(FINE_STEPS);
        let (mut sums, mut step, mut count) =
            ([0.0; 3], below_and_at(0.0, mean.ln(), self.size), 0.0);
        while count < 3.0 || (step[0] < 1.0 - 1e-4 && count < 1e5) {
            let [first, second] = self.scores.over(step);
            sums.iter_mut()
                .zip([first * first, second * second, first * second])
                .for_each(|(sum, own)| *sum += step[1] * own);
            step = next_step(step, count, mean, self.size);
            count += 1.0;
        }
        sums.map(|sum| sum / chance_of_event(mean))
    }
}

fn chance_of_event(mean: f64) -> f64 {
    mean / (1.0 + mean)
}

/// A row says more about the size the more of its variance the size gives, up to a factor that all
/// rows share.
fn size_weight(mean: f64, size: f64) -> f64 {
    mean * (1.0 + size) / (mean + size)
}

/// The equations of the log size and the log mean. The second weighs the scores about as the
/// likelihood does: by the root of the information, and by Cornish and Fisher's term for the skewness.
fn combined([location, spread]: [f64; 2], mean: f64, size: f64) -> [f64; 2] {
    let information = mean / (1.0 + mean / size);
    let skewness = (1.0 + 2.0 * mean / size) / (mean * (1.0 + mean / size)).sqrt();
    let curve = skewness / (9.0 + skewness * skewness).sqrt();
    let by_mean = (0.25 + information).sqrt() * (location + curve * spread);
    [-size_weight(mean, size) * (spread - curve * location), by_mean]
}

fn next_step([below, mass]: [f64; 2], count: f64, mean: f64, size: f64) -> [f64; 2] {
    [below + mass, mass * (size + count) * mean / ((count + 1.0) * (size + mean))]
}

/// The probabilities of a smaller count, and of this one.
fn below_and_at(count: f64, log_mean: f64, size: f64) -> [f64; 2] {
    if count > SHORT_SUM {
        let [below, through] = [count, count + 1.0].map(|t| tails(t, log_mean, size)[0]);
        return [below, through - below];
    }
    let mean = log_mean.exp();
    let first = [0.0, (-size * (mean / size).ln_1p()).exp()];
    (0..count as u32).fold(first, |step, k| next_step(step, f64::from(k), mean, size))
}
