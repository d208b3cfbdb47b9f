//! From a model's equations to its estimate: the choice of weighting, the root, and checks on it.

use ndarray::Array1;

use super::diagnostics::Misfit;
use super::equations::balanced::Taper;
use super::estimate::{Estimate, Failure};
use super::response::Rows;
use super::rounding::{Rounding, ramp};
use super::settings::{Settings, Weighting};
use crate::covariance::{Batch, Coordinates, Linearised, Moments, Uncertainty};
use crate::error::{Error, Result};
use crate::optimise::{Evaluation, Root, if_usable};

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
/// The published weighting also needs the first of these events for each parameter, and is gone at the second. With
/// fewer, its equations often have no root or a far one.
const EVENTS_PER_PARAMETER: [f64; 2] = [15.0, 10.0];
/// A root is degenerate if the events that it expects are off by this factor, or if half of the
/// events lie beyond this cumulative hazard from their entry (the level 0.99995).
const MISCOUNT: f64 = 5.0;
const FAR_TAIL: f64 = 10.0;
/// A parameter has run off if the equations would have to move it by this many of its large steps.
const UNBOUNDED: f64 = 30.0;
/// Where a group has no event, these steps settle the other parameters, before the Jacobian fades.
const STEPS_WITHOUT_ROOT: usize = 4;
/// Its own coefficient could be anywhere, and gets a standard error of this many large steps.
const VAST: f64 = 1e3;

/// One set of a model's equations.
#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Published,
    Balanced(Taper),
}

/// A model with its data, in the solver's parameters.
pub(super) trait Model {
    /// Newton's method from one start, and whether the equations were smooth there.
    fn root(
        &self,
        kernel: Kernel,
        start: &Array1<f64>,
        settings: &Settings,
    ) -> Result<(Root, bool)> {
        let equations = |theta: &[f64], _| self.evaluate(kernel, theta);
        Ok((settings.root(&equations, &self.scales(start)?, start)?, true))
    }

    fn batches(&self, kernel: Kernel, theta: &[f64]) -> Result<Vec<Batch>>;

    /// The equations, perhaps with a rough Jacobian.
    fn evaluate(&self, kernel: Kernel, theta: &[f64]) -> Result<Evaluation>;

    /// The integrated check loss.
    fn loss(&self, theta: &[f64]) -> Result<f64> {
        Ok(self.evaluate(Kernel::Published, theta)?.loss)
    }

    /// A large step in each parameter.
    fn scales(&self, theta: &Array1<f64>) -> Result<Vec<f64>>;

    /// The taper, as far as this model needs it.
    fn adapt(&self, taper: Taper) -> Taper {
        taper
    }
}

/// A model of complete data with one set of equations.
pub(super) struct Plain<'a> {
    pub scales: Vec<f64>,
    pub equations: &'a dyn Fn(&[f64]) -> Result<Evaluation>,
    pub batches: &'a dyn Fn(&[f64]) -> Result<Vec<Batch>>,
}

impl Model for Plain<'_> {
    fn batches(&self, _: Kernel, theta: &[f64]) -> Result<Vec<Batch>> {
        (self.batches)(theta)
    }

    fn evaluate(&self, _: Kernel, theta: &[f64]) -> Result<Evaluation> {
        (self.equations)(theta)
    }

    fn scales(&self, _: &Array1<f64>) -> Result<Vec<f64>> {
        Ok(self.scales.clone())
    }
}

/// What the rows say at a pilot estimate.
struct Survey {
    pilot: Array1<f64>,
    taper: Taper,
    unsoundness: f64,
    misfit: Misfit,
}

/// What every model's fit has besides its equations.
pub(super) struct Solver<'a> {
    pub rows: &'a Rows,
    pub settings: &'a Settings<'a>,
    pub coordinates: &'a Coordinates,
    pub rounding: Rounding,
    /// The coefficients that the rows with an event do not fix.
    pub unfixed: Vec<usize>,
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

    /// Tries the caller's start, and then the model's `own`.
    pub(super) fn solve_plain(
        &self,
        model: &Plain,
        given: Option<Array1<f64>>,
        own: &[Array1<f64>],
    ) -> Result<Estimate<()>> {
        let given = given.map(|given| self.coordinates.completed(&given, &own[0]));
        self.solve(
            model,
            Kernel::Published,
            &given.into_iter().chain(own.iter().cloned()).collect::<Vec<_>>(),
        )
    }

    /// From 0 where the published weighting is sound, to 1 where it is not.
    fn unsoundness(&self, inflation: f64) -> f64 {
        let events = self.rows.event_values().len() as f64 / self.coordinates.kept.len() as f64;
        let scarcity =
            if self.rows.is_complete() { 0.0 } else { ramp(events, EVENTS_PER_PARAMETER) };
        ramp(inflation, INFLATION).max(scarcity).max(self.rounding.coarseness)
    }

    fn solve(
        &self,
        model: &impl Model,
        kernel: Kernel,
        starts: &[Array1<f64>],
    ) -> Result<Estimate<()>> {
        self.solve_until(model, kernel, starts, |found| found.converged)
    }

    /// The first start's root that is sound, or else the first attempt that could be made.
    fn solve_until(
        &self,
        model: &impl Model,
        kernel: Kernel,
        starts: &[Array1<f64>],
        is_sound: impl Fn(&Estimate<()>) -> bool,
    ) -> Result<Estimate<()>> {
        let (mut failures, mut settings) = (Vec::new(), self.settings.clone());
        if !self.unfixed.is_empty() {
            settings.maxit = Some(settings.maxit.unwrap_or(usize::MAX).min(STEPS_WITHOUT_ROOT));
        }
        for start in starts {
            let attempt = model.root(kernel, start, &settings).and_then(|(root, smooth)| {
                Ok(Estimate { smooth, ..self.estimate(model, kernel, root)? })
            });
            match attempt {
                Ok(found) if is_sound(&found) || self.settings.maxit == Some(0) => {
                    return Ok(found);
                }
                Ok(_) | Err(Error::Unusable { .. }) => failures.push(attempt),
                Err(error) => return Err(error),
            }
        }
        failures.swap_remove(failures.iter().position(Result::is_ok).unwrap_or(0))
    }

    fn estimate(&self, model: &impl Model, kernel: Kernel, root: Root) -> Result<Estimate<()>> {
        let (Coordinates { forward, backward, .. }, all) = (self.coordinates, self.coordinates);
        let (theta, rows) = (&root.theta.to_vec(), self.rows.used());
        let (batches, bread) = (&model.batches(kernel, theta)?, root.at.inverse_jacobian());
        let (clusters, control) =
            (self.rows.clusters.as_deref(), &self.settings.control.for_work(rows * 100));
        let found = bread
            .as_ref()
            .map(|bread| {
                Linearised { batches, bread, forward, clusters, rows, control }
                    .uncertainty(self.settings.cov_type)
            })
            .transpose()?;
        let scales = model.scales(&root.theta)?;
        // The square of each coefficient's large step.
        let large = forward.pow2().dot(&Array1::from(scales).pow2());
        let failure = self.failure(&root, batches, found.as_ref(), &large);
        let Uncertainty { mut cov, degrees_of_freedom, influence, influential } = found
            .unwrap_or_else(|| Uncertainty::unknown(self.rows.len(), theta.len()))
            .with_dropped(all);
        for (&j, large) in all.kept.iter().zip(large).filter(|(j, _)| self.unfixed.contains(j)) {
            cov[[j, j]] += VAST * VAST * large;
        }
        let is_balanced = matches!(kernel, Kernel::Balanced(_));
        Ok(Estimate {
            model: (),
            coef: all.vector(forward.dot(&root.theta)),
            cov,
            degrees_of_freedom,
            influence,
            influential,
            loss: if is_balanced { model.loss(theta)? } else { root.at.loss },
            score: all.vector(root.at.score.dot(backward) / rows as f64),
            jacobian: all.matrix(backward.t().dot(&root.at.jacobian).dot(backward) / rows as f64),
            balanced: f64::from(is_balanced),
            inflation: Moments::of(batches).variance_inflation(),
            resolution: self.rounding.step,
            misfit: Misfit::new(self.followed(batches)),
            dropped: all.dropped.clone(),
            iterations: root.iterations,
            distance: root.distance,
            converged: failure.is_none(),
            failure,
            exact: false,
            identified: bread.is_some(),
            smooth: true,
        })
    }

    fn followed<'b>(
        &'b self,
        batches: &'b [Batch],
    ) -> impl Iterator<Item = ([f64; 2], bool, f64)> + 'b {
        let hazards = batches.iter().flat_map(|batch| &batch.hazards).enumerate();
        hazards.map(|(i, &hazards)| (hazards, self.rows.event[i], self.rows.weights[i]))
    }

    fn failure(
        &self,
        root: &Root,
        batches: &[Batch],
        found: Option<&Uncertainty>,
        large: &Array1<f64>,
    ) -> Option<Failure> {
        if !self.unfixed.is_empty() {
            return Some(Failure::NoEvents(self.unfixed.clone()));
        } else if root.converged {
            return self.is_degenerate(batches).then_some(Failure::Degenerate);
        }
        // A parameter's standard error, in its own large steps.
        let looseness = found.map_or(Array1::zeros(0), |found| (&found.cov.diag() / large).sqrt());
        let most = looseness.fold(0.0_f64, |most, own| most.max(*own));
        let loose = (0..looseness.len()).filter(|&j| looseness[j] > 0.1 * most);
        let loose = loose.map(|j| self.coordinates.kept[j]).collect();
        Some(if most > UNBOUNDED {
            Failure::Runaway(loose)
        } else if root.iterations >= self.settings.most_steps(large.len()) {
            Failure::OutOfSteps
        } else {
            Failure::NoRoot
        })
    }

    fn is_degenerate(&self, batches: &[Batch]) -> bool {
        let (mut observed, mut expected, mut far) = (0.0, 0.0, 0.0);
        for ([entry, exit], event, weight) in self.followed(batches) {
            observed += weight * f64::from(event);
            expected += weight * (exit - entry).min(FAR_TAIL);
            far += weight * f64::from(event && exit - entry > FAR_TAIL);
        }
        expected > MISCOUNT * observed || observed > MISCOUNT * expected || 2.0 * far > observed
    }
}
