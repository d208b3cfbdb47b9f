//! Fits every family to a target, and combines them into one index.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::adjustment::Adjustment;
use super::arrays::Arrays;
use super::axes::Axes;
use super::cohort::Cohort;
use super::dense::{self, Ridge, View};
use super::family::Family;
use super::few_cells;
use super::frame::Frame;
use super::index::Index;
use super::loss::Loss;
use super::low_rank;
use super::prior::Prior;
use super::stack::{Contest, stack};
use super::targets::{bounded, newton_step, ranks};
use super::trial::{Target, Trial};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::times_vector;
use crate::study::{Data, Partition};
use crate::tensor::{Neighbours, Source, Window, Working};

/// The index shrinks to zero as its held-out gain falls to this many noise units: what choosing
/// among the families gains on noise alone.
const CHANCE_GAIN: f64 = 1.0;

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
    pub axes: Arc<Axes>,
    pub adjustment: &'a Adjustment<'a>,
    pub partition: &'a Partition,
    cohort: &'a Cohort<'a>,
    priors: Vec<Prior>,
    frames: [Arc<Frame<'a>>; 2],
    ridges: Arc<Vec<Ridge<'a>>>,
}

/// About the most values that a learner holds.
pub(crate) fn memory(data: &Data, partition: &Partition, control: &Control) -> usize {
    let window = data.x.mask().and_then(Window::around);
    let shape = window.map_or(data.x.shape().to_vec(), |window| window.shape());
    let (count, cells, samples) =
        (data.y.len(), shape.iter().product::<usize>(), 1 + partition.folds.len());
    let maps =
        samples * ((4 * View::MOST + low_rank::MOST + 5) * cells + few_cells::SCREENED * count);
    let dense = dense::memory(count, cells, &partition.groups, control.threads());
    2 * Working::memory(count, cells)
        + maps
        + dense
        + low_rank::memory(count, &shape, samples, control)
}

impl<'a> Learner<'a> {
    /// It tries those of the `priors` that suit the arrays.
    pub(crate) fn new(
        cohort: &'a Cohort<'a>,
        arrays: &'a Arrays<'a>,
        priors: &[Prior],
    ) -> Result<Self> {
        let Cohort { adjustment, partition, .. } = cohort;
        let (control, neighbours) = (adjustment.control, cohort.neighbours);
        let axes = Arc::new(Axes::new(arrays, control)?);
        let frames =
            Frame::both(arrays, &axes, !matches!(neighbours, Neighbours::Mesh(_)), control)?;
        let mut views = View::candidates(arrays, &axes, &frames, neighbours)?;
        views.retain(|view| priors.contains(&view.prior));
        let ridges = Arc::new(dense::ridges(views, adjustment, &partition.groups)?);
        Ok(Self {
            arrays,
            axes,
            adjustment,
            partition,
            cohort,
            priors: priors.to_vec(),
            frames,
            ridges,
        })
    }

    /// For the same subjects and groups in other folds, with no new decomposition.
    pub(crate) fn refolded(&self, cohort: &'a Cohort<'a>) -> Self {
        let Cohort { adjustment, partition, .. } = cohort;
        let (axes, priors) = (self.axes.clone(), self.priors.clone());
        let (frames, ridges) = (self.frames.clone(), self.ridges.clone());
        Self { arrays: self.arrays, axes, adjustment, partition, cohort, priors, frames, ridges }
    }

    /// For each of some indices' `maps`, a column of each subject's value under the map without its fold.
    pub(crate) fn by_fold(&self, maps: &[ArrayView2<f64>]) -> Result<Array2<f64>> {
        let (fold_of, folds) = (&self.partition.fold_of, self.partition.folds.len());
        let without: Vec<_> = maps.iter().map(|own| own.slice(s![1.., ..])).collect();
        let without = ndarray::concatenate(Axis(0), &without).expect("whole maps");
        let all = self.arrays.x.inner_products(without.view())?;
        Ok(Array2::from_shape_fn((fold_of.len(), maps.len()), |(i, k)| {
            all[[i, k * folds + fold_of[i]]]
        }))
    }

    /// The index that best predicts the centre of `outcome`.
    pub(crate) fn locate(&self, outcome: &Array1<f64>, loss: Loss) -> Result<Location> {
        let adjustment = self.adjustment;
        let left = &loss.residuals(adjustment, outcome.view())?;
        if adjustment.root_mean_square(left.view())
            <= 1e-11 * adjustment.root_mean_square(outcome.view())
        {
            return Err(Error::NoSignal("the covariates determine y"));
        }
        let mut families = self.structured(left, loss)?;
        let structured = families.len();
        let targets = match loss {
            Loss::Robust => self.robust_targets(left, &families)?,
            Loss::Squared => vec![left.clone()],
        };
        families.extend(self.dense(&targets)?);

        let indices = held_out(&families);
        let contest = Contest::new(adjustment, left, &rows(&indices), loss)?;
        let limits = contest.limits(adjustment, &families);
        // A view's families share one family's chance.
        let chance = |k: usize| if k < structured { 1.0 } else { 1.0 / targets.len() as f64 };
        let start = contest.weights(adjustment, |k| limits[k].min(1.0) * chance(k));
        let (weights, _) =
            stack(adjustment, left, indices.view(), (&start, &limits), (loss, contest.noise))?;
        let index = self.combine(&families, &weights);

        let verdict = Contest::new(adjustment, left, &[index.held_out.view()], loss)?;
        let credit = 1.0 - CHANCE_GAIN / (verdict.totals[1] - verdict.totals[0]).max(CHANCE_GAIN);
        let (rest, none) = (outcome - &index.held_out * credit, &Array1::zeros(0));
        let (_, covariates) = stack(
            adjustment,
            &rest,
            indices.slice(s![..0, ..]),
            (none, none),
            (loss, verdict.noise),
        )?;

        let trials = families.iter().enumerate().map(|(k, family)| Trial {
            prior: family.prior,
            target: if k < structured + self.ridges.len() {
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

    /// The families that expect a low rank or few cells, given what the covariates leave of the outcome.
    fn structured(&self, left: &Array1<f64>, loss: Loss) -> Result<Vec<Family>> {
        let Self { arrays, adjustment, partition, .. } = *self;
        let target = &if loss == Loss::Robust { bounded(adjustment, left) } else { left.clone() };
        let (crosses, masses) = (self.crosses(target)?, self.cohort.masses.view());
        let study = low_rank::Study {
            arrays,
            axes: &self.axes,
            frames: &self.frames,
            adjustment,
            folds: &partition.fold_of,
            loss,
        };
        let mut families = low_rank::fit(study, &self.priors, left, crosses.view())?;
        if self.frames.iter().any(|frame| frame.is_compressed()) && !families.is_empty() {
            // Their paths saw only the leading directions, but new subjects will be read whole.
            let maps: Vec<_> = families.iter().map(|family| family.index.maps.view()).collect();
            let found = self.by_fold(&maps)?;
            for (family, own) in families.iter_mut().zip(found.columns()) {
                family.index.held_out = adjustment.cleared(own);
            }
        }
        let (cleared, moments) = (&adjustment.cleared(target.view()), (masses, crosses.view()));
        families.extend(few_cells::fit(arrays, adjustment, cleared, moments, &partition.folds)?);
        Ok(families)
    }

    /// Two targets that give least squares a robust loss with no new decomposition: Huber's modified outcomes
    /// about a pilot fit, and normal scores.
    fn robust_targets(&self, left: &Array1<f64>, families: &[Family]) -> Result<Vec<Array1<f64>>> {
        let (adjustment, ranks) = (self.adjustment, ranks(self.adjustment, left));
        let pairs = self.ridges.iter().flat_map(|ridge| [(ridge, left), (ridge, &ranks)]);
        let plain =
            adjustment.control.map(pairs, |(ridge, target)| Ok(ridge.fit(adjustment, target).0))?;
        let pilots = held_out(families.iter().chain(&plain));
        let contest = Contest::new(adjustment, left, &rows(&pilots), Loss::Robust)?;
        let pilot = times_vector(pilots.t(), contest.weights(adjustment, |_| 1.0).view());
        let residuals = adjustment.about_quantile((left - &pilot).view(), 0.5)?;
        Ok(vec![pilot + newton_step(adjustment, &residuals), ranks])
    }

    /// An index for the mean of a bounded `target`, up to scale.
    pub(crate) fn follow(&self, target: &Array1<f64>) -> Result<Index> {
        let cleared = self.adjustment.cleared(target.view());
        let families = self.dense(std::slice::from_ref(&cleared))?;
        let contest =
            Contest::new(self.adjustment, &cleared, &rows(&held_out(&families)), Loss::Squared)?;
        let limits = contest.limits(self.adjustment, &families);
        Ok(self.combine(&families, &contest.weights(self.adjustment, |k| limits[k])))
    }

    /// Held-out predictions of the mean of `target`, with no maps.
    pub(crate) fn held_out_mean(&self, target: ArrayView1<f64>) -> Result<Array1<f64>> {
        let (adjustment, cleared) = (self.adjustment, &self.adjustment.cleared(target));
        let families: Vec<_> =
            self.ridges.iter().map(|ridge| ridge.fit(adjustment, cleared).0).collect();
        let indices = held_out(&families);
        let contest = Contest::new(adjustment, cleared, &rows(&indices), Loss::Squared)?;
        Ok(times_vector(indices.t(), contest.weights(adjustment, |_| 1.0).view()))
    }

    /// Each sample's products of the cells with what the covariates leave of `target`.
    fn crosses(&self, target: &Array1<f64>) -> Result<Array2<f64>> {
        let mut weights = &self.cohort.masses * self.adjustment.cleared(target.view());
        for (mut weights, masses) in weights.outer_iter_mut().zip(self.cohort.masses.outer_iter()) {
            let mean = weights.sum() / masses.sum();
            weights.scaled_add(-mean, &masses);
        }
        self.arrays.x.sums(weights.view())
    }

    /// Each view's family for each target in turn. One pass over each frame gives all their maps.
    fn dense(&self, targets: &[Array1<f64>]) -> Result<Vec<Family>> {
        let Self { adjustment, arrays, .. } = self;
        let pairs = || {
            targets.iter().flat_map(|target| self.ridges.iter().map(move |ridge| (ridge, target)))
        };
        let fits = adjustment.control.map(pairs(), |(ridge, target)| {
            let (family, filter) = ridge.fit(adjustment, target);
            Ok((family, ridge.duals(adjustment, target, filter.view(), &self.partition.folds)?))
        })?;
        let sums = adjustment.control.map(&self.frames, |frame| {
            let own =
                pairs().zip(&fits).filter(|((ridge, _), _)| Arc::ptr_eq(&ridge.view.frame, frame));
            let mut duals = Array2::zeros((0, arrays.masses.len()));
            own.for_each(|(_, fit)| {
                duals.append(Axis(0), fit.1.view()).expect("a weight for each subject")
            });
            frame.x().sums(duals.view())
        })?;
        let mut chunks: Vec<_> = sums
            .iter()
            .map(|own| own.axis_chunks_iter(Axis(0), adjustment.samples.len()))
            .collect();
        let sums = pairs().flat_map(|(ridge, _)| {
            chunks[usize::from(Arc::ptr_eq(&ridge.view.frame, &self.frames[1]))].next()
        });
        adjustment.control.map(pairs().zip(fits).zip(sums), |(((ridge, _), (family, _)), sums)| {
            let mut maps = ridge.view.maps(sums, adjustment.control)?;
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
