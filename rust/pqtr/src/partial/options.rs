//! The settings of PQTR, and the checks on them.

use crate::control::Control;
use crate::error::{Result, invalid, tuple};
use crate::quantile::Solver;
use crate::study::Data;

/// How subjects count whose outcome lies exactly on the covariate-only fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ties {
    /// Tied subjects share the weight, through their rank scores.
    #[default]
    Share,
    /// Every subject is either below the fit or not.
    Strict,
}

/// The settings of [`fit`](crate::fit), which are also its [`Method`](crate::Method).
/// Build it with `..Options::default()`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of directions for each axis, or one number for all. By default the
    /// eigenvalue-ratio rule chooses.
    pub u: Option<Vec<usize>>,
    /// Before a mode covariance is inverted, its eigenvalues are raised to this fraction of the largest.
    pub ridge: f64,
    /// The treatment of tied outcomes.
    pub ties: Ties,
    /// Limits on the MM phase of each regression.
    pub solver: Solver,
    /// Threads and interruption.
    pub control: Control,
}

impl Default for Options {
    fn default() -> Self {
        let (ties, solver, control) = Default::default();
        Self { u: None, ridge: 1e-8, ties, solver, control }
    }
}

impl Options {
    /// Checks everything but `u`, and returns the options to run `data` with.
    pub(super) fn checked(&self, data: &Data, taus: &[f64], repeats: usize) -> Result<Self> {
        // A lower floor would whiten the rounding noise in a singular covariance into signal.
        if !(1e-14..=1.0).contains(&self.ridge) {
            return Err(invalid("ridge", "a value from 1e-14 to 1", self.ridge));
        }
        self.solver.check()?;
        Ok(Self { control: data.checked(taus, repeats, &self.control)?, ..self.clone() })
    }
}

/// An axis of length 1 is left at 1, so that it changes no fit.
fn on_every_axis(count: usize, shape: &[usize]) -> Vec<usize> {
    let has_others = shape.iter().any(|&len| len > 1);
    shape.iter().map(|&len| if len == 1 && has_others { 1 } else { count }).collect()
}

/// One number of directions for each axis of `shape`.
pub(super) fn per_axis(argument: &'static str, u: &[usize], shape: &[usize]) -> Result<Vec<usize>> {
    let each = if let [all] = u { on_every_axis(*all, shape) } else { u.to_vec() };
    if each.len() != shape.len() {
        let expected =
            format!("one integer, or one for each of the {} axes of a subject", shape.len());
        return Err(invalid(argument, expected, tuple(u)));
    }
    if !each.iter().zip(shape).all(|(count, &len)| (1..=len).contains(count)) {
        let expected = format!("values from 1 up to the axis lengths {}", tuple(shape));
        return Err(invalid(argument, expected, tuple(&each)));
    }
    Ok(each)
}
