//! Fits the outcome's scale, the location, the spread and the errors' shape to held-out indices.

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::index::Terms;
use super::likelihood::{Problem, Solution, mean_between};
use super::outcome::{Observation, Outcome};
use super::scale::{Place, Scale};
use crate::control::Control;
use crate::error::Result;
use crate::linalg::times_vector;

/// The prior precisions of a coefficient of the location and of the log spread, before any evidence.
const PRECISIONS: [f64; 2] = [0.1, 2.0];
/// The prior precisions of a change in the log slope, from line to line, of the outcome's scale and the errors'.
const SMOOTHNESS: f64 = 4.0;
const ERROR_SMOOTHNESS: f64 = 10.0;
/// The knots of the errors' scale.
const ERROR_KNOTS: [f64; 7] = [-5.0, -3.0, -1.5, 0.0, 1.5, 3.0, 5.0];
/// A term shrinks to nothing as its squared z-score falls to this.
const INDEX_COST: f64 = 1.0;
const CURVE_COST: f64 = 2.0;
const SPREAD_COST: f64 = 4.0;

pub(super) struct Calibration<'a> {
    pub outcome: &'a Outcome,
    pub masses: ArrayView1<'a, f64>,
    /// Standardised.
    pub covariates: Array2<f64>,
    pub control: &'a Control,
}

/// A solution, with its coefficients in the places of all terms.
pub(super) struct Calibrated {
    pub solution: Solution,
    pub terms: Terms,
    /// Each subject's.
    pub locations: Array1<f64>,
    pub spreads: Array1<f64>,
}

impl Calibration<'_> {
    /// The fit with the terms that have a finite precision: the location's, and then the spread's.
    fn fit(&self, indices: [ArrayView1<f64>; 2], precisions: &Array1<f64>) -> Result<Calibrated> {
        let all = Terms::regressors(self.covariates.view(), indices);
        let split = all[0].ncols();
        let used: Vec<usize> =
            (0..precisions.len()).filter(|&j| precisions[j].is_finite()).collect();
        let (own, others) = used.split_at(used.partition_point(|&j| j < split));
        let others: Vec<usize> = others.iter().map(|j| j - split).collect();
        let mut solution = Problem {
            scale: &self.outcome.scale,
            observations: &self.outcome.observations,
            masses: self.masses,
            location: all[0].select(Axis(1), own).view(),
            spread: all[1].select(Axis(1), &others).view(),
            precisions: precisions.select(Axis(0), &used),
            smoothness: SMOOTHNESS,
            control: self.control,
        }
        .solve()?;
        let (mut coefficients, mut evidence) =
            (Array1::zeros(precisions.len()), vec![(0.0, 1.0); precisions.len()]);
        for ((&j, coefficient), own) in used
            .iter()
            .zip(solution.location.iter().chain(&solution.spread))
            .zip(&solution.evidence)
        {
            (coefficients[j], evidence[j]) = (*coefficient, *own);
        }
        solution.evidence = evidence;
        let terms = Terms {
            location: coefficients.slice(s![..split]).to_owned(),
            spread: coefficients.slice(s![split..]).to_owned(),
        };
        let locations = times_vector(all[0].view(), terms.location.view());
        Ok(Calibrated {
            solution,
            locations,
            spreads: times_vector(all[1].view(), terms.spread.view()).exp(),
            terms,
        })
    }

    /// What each term must show. The covariates' part in the location is free, and an infinite cost rules a term out.
    fn costs(&self, credit: f64, has_spread_index: bool) -> Array1<f64> {
        // Two classes cannot tell a spread from a curve, nor either from the errors' shape.
        let shape = if self.outcome.classes.len() == 2 { f64::INFINITY } else { 1.0 };
        let (curve, spread) = (CURVE_COST * shape, SPREAD_COST * shape);
        let covariates = |cost: f64| vec![cost; self.covariates.ncols()];
        let own = if has_spread_index { spread } else { f64::INFINITY };
        [
            covariates(0.0),
            vec![INDEX_COST / credit, curve / credit, curve / credit],
            covariates(spread),
            vec![spread / credit, own],
        ]
        .concat()
        .into()
    }

    fn precisions(&self, is_used: impl Fn(usize) -> bool) -> Array1<f64> {
        let [split, others] = Terms::OWN.map(|own| own + self.covariates.ncols());
        (0..split + others)
            .map(|j| if is_used(j) { PRECISIONS[usize::from(j >= split)] } else { f64::INFINITY })
            .collect()
    }

    /// The fit whose location is linear in the covariates and any `index`, with one spread for all.
    pub(super) fn linear(&self, index: Option<ArrayView1<f64>>) -> Result<Calibrated> {
        let (none, count) = (
            Array1::zeros(self.masses.len()),
            self.covariates.ncols() + usize::from(index.is_some()),
        );
        self.fit(
            [index.map_or(none.view(), |index| index.reborrow()), none.view()],
            &self.precisions(|j| j < count),
        )
    }

    /// The fit with curves and spreads, each shrunk by its own evidence (Breiman's garrote).
    pub(super) fn flexible(
        &self,
        location: ArrayView1<f64>,
        credit: f64,
        spread: Option<ArrayView1<f64>>,
    ) -> Result<Calibrated> {
        let (none, costs) =
            (Array1::zeros(self.masses.len()), self.costs(credit, spread.is_some()));
        let indices = [location.reborrow(), spread.map_or(none.view(), |index| index.reborrow())];
        let mut precisions = self.precisions(|j| costs[j].is_finite());
        let free = self.fit(indices, &precisions)?;
        let mut evidence = free.solution.evidence;
        // The curves can stand in for the index, so its own evidence is what it shows without them.
        let index = self.covariates.ncols();
        evidence[index] = self.linear(Some(location))?.solution.evidence[index];
        // A spread index against its own sign is chance.
        evidence[costs.len() - 1].0 *=
            f64::from(free.terms.spread[free.terms.spread.len() - 1] > 0.0);
        for (j, (square, variance)) in
            evidence.into_iter().enumerate().filter(|own| costs[own.0] > 0.0)
        {
            precisions[j] += 1.0 / (variance * (square / costs[j] - 1.0).max(0.0));
        }
        self.fit(indices, &precisions)
    }

    /// Each outcome on the scale of `fit`, as far as the covariates and what was observed tell it. No subject's
    /// value depends on an array, so leaving one out stays honest.
    pub(super) fn target(&self, plain: &Calibrated, fit: &Calibrated) -> Array1<f64> {
        let [from, to] = [plain, fit].map(|one| &one.solution.scale);
        let range = |scale: &Scale| scale.heights[scale.lines()] - scale.heights[0];
        let stretch = if range(from) > 0.0 { range(to) / range(from) } else { 1.0 };
        let value = |((seen, location), mass): ((&Observation, &f64), &f64)| {
            if *mass == 0.0 {
                return 0.0;
            }
            let [low, high, entry] =
                [seen.low, seen.high, seen.entry].map(|place| from.height(place) - location);
            let error = if seen.is_exact() { low } else { mean_between(low, high) };
            let known =
                [seen.low, seen.high].into_iter().find(|place| matches!(place, Place::On(..)));
            let reshaping =
                known.map_or(0.0, |place| to.height(place) / stretch - from.height(place));
            location + error - mean_between(entry, f64::INFINITY) + reshaping
        };
        self.outcome.observations.iter().zip(&plain.locations).zip(self.masses).map(value).collect()
    }

    /// The scale that makes the standardised errors of `fit` logistic. Each subject is worth `independence` of a
    /// lone one.
    pub(super) fn errors(&self, fit: &Calibrated, independence: f64) -> Result<Solution> {
        let scale = &Scale {
            values: ERROR_KNOTS.to_vec(),
            heights: ERROR_KNOTS.to_vec(),
            closed: [false; 2],
        };
        let observation = |(i, seen): (usize, &Observation)| {
            let [low, high, entry] = [seen.low, seen.high, seen.entry].map(|place| match place {
                Place::On(..) => scale
                    .places((fit.solution.scale.height(place) - fit.locations[i]) / fit.spreads[i])
                    [0],
                end => end,
            });
            Observation { low, high, entry }
        };
        let observations: &Vec<_> =
            &self.outcome.observations.iter().enumerate().map(observation).collect();
        let none = self.covariates.slice(s![.., ..0]);
        let (masses, control, precisions) = (self.masses, self.control, Array1::zeros(0));
        let mut errors = Problem {
            scale,
            observations,
            masses,
            location: none,
            spread: none,
            precisions,
            smoothness: ERROR_SMOOTHNESS,
            control,
        }
        .solve()?;
        // The terms were fitted to these same subjects, so new ones err a little more. The scale
        // counts as two terms.
        let used =
            fit.terms.location.iter().chain(&fit.terms.spread).filter(|&&term| term != 0.0).count();
        let optimism = 1.0 + (used as f64 + 2.0) / (masses.sum() * independence);
        errors.scale.values.iter_mut().for_each(|value| *value *= optimism);
        Ok(errors)
    }
}
