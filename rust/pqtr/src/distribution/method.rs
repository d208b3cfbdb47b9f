//! The distribution model as a method, so that validation and intervals can take it.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, aview1};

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

    fn coef(&self) -> &ArrayD<f64> {
        &self.fit.coef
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

    fn exceedance(
        &self,
        levels: &[DistributionLevel],
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        value: f64,
    ) -> Result<Option<Array1<f64>>> {
        let Some(model) = levels.first().map(|level| &level.fit.model) else { return Ok(None) };
        let value = value.min(model.horizon.unwrap_or(value));
        Ok(Some(
            model.predict(x, z, &self.control)?.survival(aview1(&[value]))?.remove_axis(Axis(1)),
        ))
    }
}
