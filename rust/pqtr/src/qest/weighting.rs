//! The choice between the published weighting and the balanced one, or a blend.

use ndarray::Array1;

use super::diagnostics::Misfit;
use super::equations::balanced::Taper;
use super::estimate::{Estimate, Failure};
use super::rounding::ramp;
use super::settings::{Settings, Weighting};
use super::solving::{Kernel, Model, Solver};
use crate::covariance::Moments;
use crate::error::Result;
use crate::optimise::{Evaluation, if_usable};

/// The published weighting stands while its variance is at most the first of these times the
/// likelihood's, and is gone at the second. The published examples reach 1.7.
const INFLATION: [f64; 2] = [1.75, 2.25];
/// Under censoring it also must not be far from the balanced root: by these standard errors, beyond
/// the root of the parameters' number. Where the model is off, it follows the rows of least risk.
const DISAGREEMENT: [f64; 2] = [2.0, 3.5];
/// A small sample can have no balanced root until its taper is wider by one of these factors.
const WIDENINGS: [f64; 3] = [1.0, 4.0, 32.0];
/// A pilot whose levels are this far from uniform is tried again with a taper narrower by this factor.
const STRETCHED: f64 = 0.06;
const NARROWING: f64 = 0.15;
/// The published weighting also needs the first of these events for each parameter, and is gone at
/// the second. With fewer, its equations often have no root or a far one.
const EVENTS_PER_PARAMETER: [f64; 2] = [15.0, 10.0];

/// What the rows say at a pilot estimate.
struct Survey {
    pilot: Array1<f64>,
    taper: Taper,
    unsoundness: f64,
    misfit: Misfit,
}

impl Solver<'_> {
    /// Fits with the weighting of the settings, from the `given` start and then from the `pilot`,
    /// which is a consistent estimate.
    pub(super) fn fit(
        &self,
        model: &impl Model,
        pilot: Array1<f64>,
        given: Option<Array1<f64>>,
    ) -> Result<Estimate<()>> {
        let starts = |pilot: &Array1<f64>| Vec::from_iter(given.iter().chain([pilot]).cloned());
        let weighting = self.settings.chosen_weighting();
        if weighting != Weighting::Balanced
            && (self.rows.is_complete() || self.settings.maxit == Some(0))
        {
            // On complete data the published equations are a loss's slope, and have no false root.
            let found = self.solve(model, Kernel::Published, &starts(&pilot))?;
            let fraction = if found.converged { self.unsoundness(found.inflation) } else { 1.0 };
            if weighting == Weighting::Published || !self.needs_balance(&found, fraction) {
                return Ok(found);
            }
            let pilot =
                if found.converged { self.coordinates.own(&found.coef).into() } else { pilot };
            let balanced = self
                .survey(model, pilot)
                .and_then(|at| self.solve_balanced(model, at.taper, &starts(&at.pilot)));
            return Ok(found.towards(if_usable(balanced)?, fraction));
        }
        let Survey { pilot, taper, unsoundness, .. } = self.resistant(model, pilot)?;
        let starts = &starts(&pilot);
        if weighting == Weighting::Published {
            return self.solve(model, Kernel::Published, starts);
        } else if weighting == Weighting::Balanced || unsoundness == 1.0 {
            return self.solve_balanced(model, taper, starts);
        }
        let near_pilot = if_usable(model.evaluate(Kernel::Balanced(taper), &pilot.to_vec()))?;
        let doubt = |found: &Estimate<()>| match &near_pilot {
            _ if !(found.converged && found.identified) => 1.0,
            Some(at) => self.disagreement(at, &pilot, found),
            None => 0.0,
        };
        let found =
            self.solve_until(model, Kernel::Published, starts, |found| doubt(found) < 1.0)?;
        let fraction = unsoundness.max(doubt(&found));
        if !self.needs_balance(&found, fraction) {
            return Ok(found);
        }
        Ok(match if_usable(self.solve_balanced(model, taper, starts))? {
            // Its failure says more than a root that is in doubt.
            Some(balanced) if fraction == 1.0 => balanced,
            balanced => found.towards(balanced, fraction),
        })
    }

    fn needs_balance(&self, published: &Estimate<()>, fraction: f64) -> bool {
        let was_stopped =
            published.failure == Some(Failure::OutOfSteps) && self.settings.maxit.is_some();
        fraction > 0.0 && !was_stopped
    }

    fn survey(&self, model: &impl Model, pilot: Array1<f64>) -> Result<Survey> {
        let batches = &model.batches(Kernel::Published, &pilot.to_vec())?;
        let at_events =
            self.followed(batches).filter(|row| row.1 && row.2 > 0.0).map(|row| row.0[1]);
        Ok(Survey {
            pilot,
            taper: model.adapt(Taper::around(at_events.collect())),
            unsoundness: self.unsoundness(Moments::of(batches).variance_inflation()),
            misfit: Misfit::new(self.followed(batches)),
        })
    }

    /// A likelihood fit stretches to take in wild times, and so does a root near it. Where it fits
    /// badly, a narrow taper lets go of them, and the pilot that fits better is kept.
    fn resistant(&self, model: &impl Model, pilot: Array1<f64>) -> Result<Survey> {
        let first = self.survey(model, pilot)?;
        if self.rows.is_complete() || !first.misfit.exceeds(STRETCHED) || !self.unfixed.is_empty() {
            return Ok(first);
        }
        let settings =
            Settings { tol: 0.1, maxit: Some(30), observer: None, ..self.settings.clone() };
        let narrow = Kernel::Balanced(first.taper.widened(NARROWING));
        let second = model
            .root(narrow, &first.pilot, &settings)
            .and_then(|(root, _)| self.survey(model, root.theta));
        Ok(if_usable(second)?
            .filter(|second| second.misfit.gap < 0.5 * first.misfit.gap)
            .unwrap_or(first))
    }

    /// The last of the `starts` is the pilot. Where truncation flattens the equations, another can
    /// lead to a root far from it, which gives way to the pilot's own.
    fn solve_balanced(
        &self,
        model: &impl Model,
        taper: Taper,
        starts: &[Array1<f64>],
    ) -> Result<Estimate<()>> {
        let found = self.solve_widening(model, taper, starts)?;
        let ([_, pilot], true) = (starts, found.converged) else { return Ok(found) };
        let at = if_usable(model.evaluate(Kernel::Balanced(taper), &pilot.to_vec()))?;
        if at.is_none_or(|at| self.disagreement(&at, pilot, &found) == 0.0) {
            return Ok(found);
        }
        Ok(found.towards(if_usable(self.solve_widening(model, taper, &starts[1..]))?, 1.0))
    }

    fn solve_widening(
        &self,
        model: &impl Model,
        taper: Taper,
        starts: &[Array1<f64>],
    ) -> Result<Estimate<()>> {
        let solve =
            |factor: f64| self.solve(model, Kernel::Balanced(taper.widened(factor)), starts);
        let mut found = solve(WIDENINGS[0])?;
        for factor in &WIDENINGS[1..] {
            if !found.converged && self.unfixed.is_empty() {
                found = solve(*factor)?;
            }
        }
        Ok(found)
    }

    /// From 0 to 1, by how far the root `found` is from solving the balanced equations. They are
    /// extended in a line from the `pilot`, since their taper would hide a root that is far out.
    fn disagreement(&self, at: &Evaluation, pilot: &Array1<f64>, found: &Estimate<()>) -> f64 {
        let step = Array1::from(self.coordinates.own(&found.coef)) - pilot;
        let distance =
            Evaluation { score: &at.score + at.jacobian.dot(&step), ..at.clone() }.distance();
        ramp(distance - (pilot.len() as f64).sqrt(), DISAGREEMENT)
    }

    /// From 0 where the published weighting is sound, to 1 where it is not.
    fn unsoundness(&self, inflation: f64) -> f64 {
        let events = self.rows.event_values().len() as f64 / self.coordinates.kept.len() as f64;
        let scarcity =
            if self.rows.is_complete() { 0.0 } else { ramp(events, EVENTS_PER_PARAMETER) };
        ramp(inflation, INFLATION).max(scarcity).max(self.rounding.coarseness)
    }
}
