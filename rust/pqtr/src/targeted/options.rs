//! The settings of a fit.

use crate::control::Control;

/// What is added to `−2 log L` for each parameter, to choose `k`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Criterion {
    /// 2.
    Aic,
    /// The logarithm of the number of rows.
    #[default]
    Bic,
    /// This value.
    Penalty(f64),
}

/// The settings of a fit. Build it with `..Options::default()`, since it may gain fields.
#[derive(Clone, Debug)]
pub struct Options {
    /// The ridge penalty `(rho / 2) tr(Σ⁻¹β'β)`. More predictors than rows need one.
    pub rho: f64,
    /// Whether to subtract the predictors' means.
    pub center_x: bool,
    /// Whether to subtract the responses' means.
    pub center_y: bool,
    /// Whether to divide the predictors by their standard deviations.
    pub scale_x: bool,
    /// Whether to divide the responses by theirs.
    pub scale_y: bool,
    /// How to choose among several `k`.
    pub criterion: Criterion,
    /// Threads and interruption.
    pub control: Control,
}

impl Default for Options {
    fn default() -> Self {
        let (criterion, control) = Default::default();
        Self {
            rho: 0.0,
            center_x: true,
            center_y: true,
            scale_x: false,
            scale_y: false,
            criterion,
            control,
        }
    }
}
