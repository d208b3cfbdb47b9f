//! The result that every model shares.

use ndarray::{Array, Array1, Array2, Dimension};

use super::diagnostics::Misfit;
use crate::error::Result;
use crate::wald::{JointWald, Wald};

/// Why a fit has no estimate to trust.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// It was still coming nearer after [`Settings::maxit`](super::Settings::maxit) steps.
    OutOfSteps,
    /// The events do not fix these parameters, as for a group in which every row is censored.
    NoEvents(Vec<usize>),
    /// These parameters grow without bound.
    Runaway(Vec<usize>),
    /// The only roots found put most responses far out in a tail.
    Degenerate,
    /// No step brings the equations nearer zero.
    NoRoot,
}

impl Failure {
    /// The name in snake case.
    pub fn name(&self) -> &'static str {
        match self {
            Self::OutOfSteps => "out_of_steps",
            Self::NoEvents(_) => "no_events",
            Self::Runaway(_) => "runaway",
            Self::Degenerate => "degenerate",
            Self::NoRoot => "no_root",
        }
    }

    /// The parameters at fault, if it names any.
    pub fn parameters(&self) -> &[usize] {
        match self {
            Self::NoEvents(parameters) | Self::Runaway(parameters) => parameters,
            Self::OutOfSteps | Self::Degenerate | Self::NoRoot => &[],
        }
    }
}

/// A fitted model. Entries for a dropped parameter are NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimate<M> {
    /// What predicts: a [`FamilyModel`](super::FamilyModel), for instance.
    pub model: M,
    /// The parameters.
    pub coef: Array1<f64>,
    /// Their covariance; all NaN unless `identified`.
    pub cov: Array2<f64>,
    /// Of each parameter's t distribution.
    pub degrees_of_freedom: Array1<f64>,
    /// How far each row moves each parameter, to first order (dfbeta).
    pub influence: Array2<f64>,
    /// The rows that, alone or with their cluster, give a third of some parameter's variance.
    pub influential: Vec<usize>,
    /// The integrated check loss, with weights of mean 1. It is descriptive unless the data are
    /// complete and the weighting is the published one.
    pub loss: f64,
    /// The estimating equations, over the number of rows.
    pub score: Array1<f64>,
    /// Their derivatives, a row for each equation.
    pub jacobian: Array2<f64>,
    /// From 0 for the published estimate to 1 for the balanced one.
    pub balanced: f64,
    /// An event was taken to fall at most this long before its time.
    pub resolution: f64,
    /// The model's variance for this weighting over that of the likelihood.
    pub(super) inflation: f64,
    /// How far the fitted levels are from uniform.
    pub misfit: Misfit,
    /// The parameters of columns that the others explain.
    pub dropped: Vec<usize>,
    /// The number of steps taken.
    pub iterations: usize,
    /// How far the root still is, in standard errors.
    pub distance: f64,
    /// Whether the equations were solved.
    pub converged: bool,
    /// Why not, if they were not.
    pub failure: Option<Failure>,
    /// Whether most rows lie exactly on the fit, which leaves no spread and no covariance.
    pub exact: bool,
    /// Whether the Jacobian could be inverted.
    pub identified: bool,
    /// False if a quantile function's derivatives disagreed with differences of the equations,
    /// which then gave the Jacobian.
    pub smooth: bool,
}

impl<M> Estimate<M> {
    /// Each parameter with its standard error, for its test and its interval.
    pub fn wald(&self) -> Vec<Wald> {
        Wald::each(self.coef.view(), self.cov.view(), self.degrees_of_freedom.view())
    }

    /// The test that these `parameters` are all 0.
    pub fn wald_test(&self, parameters: &[usize]) -> Result<JointWald> {
        JointWald::of(parameters, self.coef.view(), self.cov.view(), self.degrees_of_freedom.view())
    }
}

impl Estimate<()> {
    /// Moves the `fraction` of the way to another estimate. The covariances' average is no smaller
    /// than the average's covariance.
    pub(super) fn towards(mut self, other: Option<Self>, fraction: f64) -> Self {
        let Some(other) = other.filter(|other| other.converged) else { return self };
        if fraction == 1.0 {
            return other;
        }
        fn mix<D: Dimension>(own: &mut Array<f64, D>, other: &Array<f64, D>, fraction: f64) {
            own.zip_mut_with(other, |own, other| *own += fraction * (other - *own));
        }
        mix(&mut self.coef, &other.coef, fraction);
        mix(&mut self.cov, &other.cov, fraction);
        mix(&mut self.influence, &other.influence, fraction);
        mix(&mut self.score, &other.score, fraction);
        mix(&mut self.jacobian, &other.jacobian, fraction);
        self.degrees_of_freedom
            .zip_mut_with(&other.degrees_of_freedom, |own, other| *own = own.min(*other));
        self.loss += fraction * (other.loss - self.loss);
        self.balanced += fraction * (other.balanced - self.balanced);
        self.misfit.gap += fraction * (other.misfit.gap - self.misfit.gap);
        self.iterations += other.iterations;
        self.smooth &= other.smooth;
        if fraction > 0.5 {
            self.influential = other.influential;
        }
        self
    }

    pub(super) fn with_model<M>(self, model: M) -> Estimate<M> {
        let Self {
            model: (),
            coef,
            cov,
            degrees_of_freedom,
            influence,
            influential,
            loss,
            score,
            jacobian,
            balanced,
            resolution,
            inflation,
            misfit,
            dropped,
            iterations,
            distance,
            converged,
            failure,
            exact,
            identified,
            smooth,
        } = self;
        Estimate {
            model,
            coef,
            cov,
            degrees_of_freedom,
            influence,
            influential,
            loss,
            score,
            jacobian,
            balanced,
            resolution,
            inflation,
            misfit,
            dropped,
            iterations,
            distance,
            converged,
            failure,
            exact,
            identified,
            smooth,
        }
    }
}
