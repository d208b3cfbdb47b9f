//! Inference with the estimator that suits its nuisance fits.

use crate::error::Result;
use crate::inference::{Bootstrap, Resampling, bootstrap_with};
use crate::method::Method;
use crate::refined::RefinedOptions;
use crate::study::Data;

/// Refits everything, tuning included, to resamples of the subjects or of whole groups.
///
/// For [`Options`](crate::Options), a batch of replicates shares two passes over the arrays. The covariates'
/// effects come from held-out refined fits, whatever the `method`.
pub fn bootstrap<M: Method>(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    method: &M,
) -> Result<Vec<Bootstrap<M::Fit>>> {
    bootstrap_with(data, taus, resampling, method, &RefinedOptions::default())
}
