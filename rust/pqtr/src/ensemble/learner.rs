//! Fits every family to a target, and combines them into one index.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::adjustment::Adjustment;
use super::arrays::Arrays;
use super::axes::Axes;
use super::dense::{self, Ridge, View};
use super::family::Family;
use super::few_cells;
use super::index::Index;
use super::low_rank;
use super::prior::Prior;
use super::stack::{Contest, Loss, stack};
use super::window::Window;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::times_vector;
use crate::study::{Data, Partition, Sample};
use crate::tensor::{Source, Working};

/// Residuals are drawn in beyond about this many noise units: widely where nothing is fitted yet.
const CLIP: f64 = 2.0;
const WIDE_CLIP: f64 = 4.0;
/// The index shrinks to zero as its held-out gain falls to this many noise units: what choosing
/// among the families gains on noise alone.
const CHANCE_GAIN: f64 = 1.0;

/// In noise units: the size of a residual is blunt below the first, and stops growing at the second.
const SIZES: [f64; 2] = [0.3, 4.0];

/// What a family of fits was fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The outcome, under a robust loss.
    Outcome,
    /// The normal scores of what the covariates leave of it.
    Ranks,
}

/// The fits under one prior, averaged over its penalties, and how they did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What the penalty favours.
    pub prior: Prior,
    /// What was fitted.
    pub target: Target,
    /// The level of its loss, which is the median.
    pub tau: f64,
    /// The typical penalty in the average, relative to the variance of the regressors.
    pub penalty: f64,
    /// The mean over folds of the summed held-out check loss.
    pub loss: f64,
    /// Its share in the map that all levels start from.
    pub weight: f64,
}

/// An index for the centre of an outcome.
pub(crate) struct Location {
    pub index: Index,
    /// The factor from 0 to 1 that the evidence for it warrants.
    pub credit: f64,
    /// The coefficients of the design, beside the credited index.
    pub covariates: Array1<f64>,
    pub trials: Vec<Trial>,
}

pub(crate) struct Learner<'a> {
    pub arrays: &'a Arrays<'a>,
    pub axes: Axes,
    pub adjustment: Adjustment<'a>,
    pub partition: &'a Partition,
    /// Everyone, and then the subjects outside each fold.
    samples: &'a [Sample],
    /// A row of masses for each.
    masses: Array2<f64>,
    ridges: Vec<Ridge>,
}

/// About the most values that a learner holds.
pub(crate) fn memory(data: &Data, partition: &Partition, control: &Control) -> usize {
    let window = data.x.mask().and_then(Window::around);
    let shape = window.map_or(data.x.shape().to_vec(), |window| window.shape());
    let (count, cells, samples) =
        (data.y.len(), shape.iter().product::<usize>(), 1 + partition.folds.len());
    let maps =
        samples * ((4 * View::MOST + low_rank::MOST + 4) * cells + few_cells::SCREENED * count);
    let dense = dense::memory(count, cells, &partition.groups, control.threads());
    Working::memory(count, cells) + maps + dense + low_rank::memory(count, &shape, samples, control)
}

impl<'a> Learner<'a> {
    /// The `samples` must have the masses of the `arrays`.
    pub(crate) fn new(
        data: &Data,
        arrays: &'a Arrays<'a>,
        partition: &'a Partition,
        samples: &'a [Sample],
        control: &'a Control,
    ) -> Result<Self> {
        let adjustment = Adjustment::new(data, &samples[0], arrays.masses.clone(), control)?;
        let axes = Axes::new(arrays, control)?;
        let views = View::candidates(arrays, &axes, control)?;
        let spectra = dense::decompose(&arrays.x, &views, &adjustment.least_squares, control)?;
        let ridges = control.map(views.into_iter().zip(spectra), |(view, spectrum)| {
            Ridge::new(view, spectrum, &adjustment, &partition.groups)
        })?;
        let masses = Array2::from_shape_fn((samples.len(), data.y.len()), |(sample, i)| {
            if samples[sample].left_out == Some(partition.fold_of[i]) {
                0.0
            } else {
                arrays.masses[i]
            }
        });
        Ok(Self { arrays, axes, adjustment, partition, samples, masses, ridges })
    }

    /// The index that best predicts the centre of `outcome`.
    pub(crate) fn locate(&self, outcome: &Array1<f64>) -> Result<Location> {
        let adjustment = &self.adjustment;
        let left = &adjustment.about_quantile(outcome.view(), 0.5)?;
        if adjustment.root_mean_square(left.view())
            <= 1e-11 * adjustment.root_mean_square(outcome.view())
        {
            return Err(Error::NoSignal("the covariates determine y"));
        }
        let clipped = self.clipped(left, WIDE_CLIP);
        let crosses = self.crosses(&clipped)?;
        let study = low_rank::Study {
            arrays: self.arrays,
            axes: &self.axes,
            adjustment,
            samples: self.samples,
            folds: &self.partition.fold_of,
        };
        let mut families = low_rank::fit(study, left, crosses.view())?;
        families.push(self.few_cells(&clipped, crosses.view())?);

        // Huber's modified outcomes give least squares a robust loss, with no new decomposition.
        let ranks = self.ranks(left);
        let plain = adjustment.control.map(
            self.ridges.iter().flat_map(|ridge| [(ridge, left), (ridge, &ranks)]),
            |(ridge, target)| Ok(ridge.fit(adjustment, target).0),
        )?;
        let pilots = held_out(families.iter().chain(&plain));
        let contest = Contest::new(adjustment, left, &rows(&pilots), Loss::Robust)?;
        let pilot = times_vector(pilots.t(), contest.weights(adjustment, |_| 1.0).view());
        let residuals = adjustment.about_quantile((left - &pilot).view(), 0.5)?;
        families.extend(self.dense(&[pilot + self.newton_step(&residuals), ranks])?);

        let indices = held_out(&families);
        let contest = Contest::new(adjustment, left, &rows(&indices), Loss::Robust)?;
        let limits = contest.limits(adjustment, &families);
        // Each view has two families, which share one family's chance.
        let is_dense = |k: usize| k + 2 * self.ridges.len() >= families.len();
        let start = contest
            .weights(adjustment, |k| limits[k].min(1.0) * if is_dense(k) { 0.5 } else { 1.0 });
        let (weights, _) =
            stack(adjustment, left, indices.view(), (&start, &limits), contest.noise)?;
        let index = self.combine(&families, &weights);

        let verdict = Contest::new(adjustment, left, &[index.held_out.view()], Loss::Robust)?;
        let credit = 1.0 - CHANCE_GAIN / (verdict.totals[1] - verdict.totals[0]).max(CHANCE_GAIN);
        let (rest, none) = (outcome - &index.held_out * credit, &Array1::zeros(0));
        let (_, covariates) =
            stack(adjustment, &rest, indices.slice(s![..0, ..]), (none, none), verdict.noise)?;

        let trials = families.iter().enumerate().map(|(k, family)| Trial {
            prior: family.prior,
            target: if k + self.ridges.len() < families.len() {
                Target::Outcome
            } else {
                Target::Ranks
            },
            tau: 0.5,
            penalty: family.penalty,
            loss: contest.check_losses[k] / self.partition.folds.len() as f64,
            weight: credit * weights[k] / weights.sum().max(1.0),
        });
        Ok(Location { index, credit, covariates, trials: trials.collect() })
    }

    /// An index for the mean of a bounded `target`, up to scale.
    pub(crate) fn follow(&self, target: &Array1<f64>) -> Result<Index> {
        let cleared = self.adjustment.cleared(target.view());
        let families = self.dense(std::slice::from_ref(&cleared))?;
        let contest =
            Contest::new(&self.adjustment, &cleared, &rows(&held_out(&families)), Loss::Squared)?;
        let limits = contest.limits(&self.adjustment, &families);
        Ok(self.combine(&families, &contest.weights(&self.adjustment, |k| limits[k])))
    }

    /// An index for the size of `residuals`, up to scale.
    pub(crate) fn spread(&self, residuals: &Array1<f64>) -> Result<Index> {
        let noise = self.adjustment.noise(residuals.view());
        self.follow(
            &residuals.mapv(|residual| (residual / noise).abs().min(SIZES[1]).hypot(SIZES[0])),
        )
    }

    /// `residuals`, drawn in smoothly beyond some noise units.
    pub(crate) fn clipped(&self, residuals: &Array1<f64>, units: f64) -> Array1<f64> {
        let limit = units * self.adjustment.noise(residuals.view());
        residuals.mapv(|residual| residual / (residual / limit).hypot(1.0))
    }

    /// Clipped residuals over their mean slope. With any other factor the pilot would not cancel from the
    /// modified outcomes, and would carry each subject's own outcome into the fits that leave it out.
    fn newton_step(&self, residuals: &Array1<f64>) -> Array1<f64> {
        let limit = CLIP * self.adjustment.noise(residuals.view());
        let slopes = residuals.mapv(|residual| (residual / limit).hypot(1.0).powi(-3));
        self.clipped(residuals, CLIP) / self.adjustment.mean(slopes.view())
    }

    /// Normal scores on the scale of the outcome's bulk. They tame a skewed outcome and keep the index linear.
    fn ranks(&self, outcome: &Array1<f64>) -> Array1<f64> {
        let adjustment = &self.adjustment;
        let bulk = |values: &Array1<f64>| {
            let [low, median, high] = adjustment.quantiles(values.view(), [0.02, 0.5, 0.98]);
            adjustment.mean(values.mapv(|value| (value.clamp(low, high) - median).abs()).view())
        };
        let scores = adjustment.normal_scores(outcome.view());
        &scores * (bulk(outcome) / bulk(&scores).max(f64::MIN_POSITIVE))
    }

    /// Each sample's products of the cells with what the covariates leave of `target`.
    fn crosses(&self, target: &Array1<f64>) -> Result<Array2<f64>> {
        let mut weights = &self.masses * &self.adjustment.cleared(target.view());
        for (mut weights, masses) in weights.outer_iter_mut().zip(self.masses.outer_iter()) {
            let mean = weights.sum() / masses.sum();
            weights.scaled_add(-mean, &masses);
        }
        self.arrays.x.sums(weights.view())
    }

    fn few_cells(&self, target: &Array1<f64>, crosses: ArrayView2<f64>) -> Result<Family> {
        let cleared = self.adjustment.cleared(target.view());
        few_cells::fit(
            self.arrays,
            &self.adjustment,
            &cleared,
            (self.masses.view(), crosses),
            &self.partition.folds,
        )
    }

    /// Each view's family for each target in turn. One pass gives all their maps.
    fn dense(&self, targets: &[Array1<f64>]) -> Result<Vec<Family>> {
        let Self { adjustment, arrays, .. } = self;
        let pairs = || {
            targets.iter().flat_map(|target| self.ridges.iter().map(move |ridge| (ridge, target)))
        };
        let fits = adjustment.control.map(pairs(), |(ridge, target)| {
            let (family, filter) = ridge.fit(adjustment, target);
            Ok((family, ridge.duals(adjustment, target, filter.view(), &self.partition.folds)?))
        })?;
        let duals: Vec<_> = fits.iter().map(|fit| fit.1.view()).collect();
        let sums = arrays.x.sums(
            ndarray::concatenate(Axis(0), &duals).expect("a weight for each subject").view(),
        )?;
        let jobs = pairs().zip(fits).zip(sums.axis_chunks_iter(Axis(0), self.samples.len()));
        adjustment.control.map(jobs, |(((ridge, _), (family, _)), sums)| {
            let mut maps = ridge.maps(&arrays.x, sums, adjustment.control)?;
            arrays.blank_constant_cells(&mut maps);
            Ok(family.with_maps(maps))
        })
    }

    fn combine(&self, families: &[Family], weights: &Array1<f64>) -> Index {
        let mut sum = families[0].index.times(weights[0]);
        families
            .iter()
            .zip(weights)
            .skip(1)
            .for_each(|(family, &weight)| sum.add(weight, &family.index));
        for mut map in sum.maps.outer_iter_mut() {
            let symmetric = self.axes.symmetric(map.view(), self.arrays.x.shape());
            map.assign(&symmetric);
        }
        sum
    }
}

/// A row for each family.
fn held_out<'f>(families: impl IntoIterator<Item = &'f Family>) -> Array2<f64> {
    let rows: Vec<_> = families.into_iter().map(|family| family.index.held_out.view()).collect();
    ndarray::stack(Axis(0), &rows).expect("a value for each subject")
}

fn rows(matrix: &Array2<f64>) -> Vec<ArrayView1<'_, f64>> {
    matrix.outer_iter().collect()
}
