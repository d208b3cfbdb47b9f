//! From a model's equations to its estimate: the root, and checks on it.

use ndarray::Array1;

use super::diagnostics::Misfit;
use super::equations::balanced::Taper;
use super::estimate::{Estimate, Failure};
use super::response::Rows;
use super::rounding::Rounding;
use super::settings::Settings;
use crate::covariance::{Batch, Coordinates, Linearised, Moments, Uncertainty};
use crate::error::{Error, Result};
use crate::optimise::{Evaluation, Root};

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

    pub(super) fn solve(
        &self,
        model: &impl Model,
        kernel: Kernel,
        starts: &[Array1<f64>],
    ) -> Result<Estimate<()>> {
        self.solve_until(model, kernel, starts, |found| found.converged)
    }

    /// The first start's root that is sound, or else the first attempt that could be made.
    pub(super) fn solve_until(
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

    pub(super) fn followed<'b>(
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
