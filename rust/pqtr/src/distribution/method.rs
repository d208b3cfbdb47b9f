//! The distribution model as a method, so that validation and intervals can take it.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::fit::{DistributionFit, DistributionOptions, fit_distribution};
use crate::checks::check_taus;
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::method::{Fit, Fitted, Method};
use crate::study::{Data, Folds};
use crate::tensor::Source;

/// One level of a fit that serves all of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DistributionLevel {
    /// The quantile level.
    pub tau: f64,
    /// The whole fit.
    pub fit: Arc<DistributionFit>,
}

impl Fitted for DistributionLevel {
    fn linear(&self) -> Result<&Fit> {
        Err(invalid(
            "method",
            "one whose quantiles are linear in the array",
            "the distribution model",
        ))
    }
}

impl Method for DistributionOptions {
    type Fit = DistributionLevel;
    type Settled = Self;

    fn control(&self) -> &Control {
        &self.control
    }

    fn with_control(&self, control: Control) -> Self {
        Self { control }
    }

    fn fit(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Vec<DistributionLevel>> {
        check_taus(taus)?;
        let fit = Arc::new(fit_distribution(data, folds, self)?);
        Ok(taus.iter().map(|&tau| DistributionLevel { tau, fit: fit.clone() }).collect())
    }

    fn settle(&self, _: &Data, _: &[f64], _: &Folds) -> Result<Self> {
        Ok(self.clone())
    }

    fn predict(
        &self,
        levels: &[DistributionLevel],
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let first = levels.first().ok_or_else(|| invalid("fits", "at least one", "none"))?;
        let taus: Vec<f64> = levels.iter().map(|level| level.tau).collect();
        first.fit.model.predict(x, z, &self.control)?.quantiles(&taus)
    }
}
