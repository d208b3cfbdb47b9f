//! The seam between the estimators and the inference.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis};

use super::fit::Fit;
use super::model::predict_quantiles;
use crate::control::Control;
use crate::error::Result;
use crate::study::{Data, Folds};
use crate::tensor::{Source, inner_products};

/// A method's result at one level.
pub trait Fitted {
    /// Its linear model, or an error if its quantiles are not linear in the array.
    fn linear(&self) -> Result<&Fit>;
}

impl<T: AsRef<Fit>> Fitted for T {
    fn linear(&self) -> Result<&Fit> {
        Ok(self.as_ref())
    }
}

/// An estimator with its options. [`Options`](crate::Options), [`CvOptions`](crate::CvOptions),
/// [`RefinedOptions`](crate::RefinedOptions) and [`DistributionOptions`](crate::DistributionOptions) are the built-in ones.
///
/// Validation, intervals, the bootstrap and the test of a difference work for any of them. The
/// provided methods refit from scratch; an estimator replaces those that it can do for less.
pub trait Method: Sized + Sync {
    /// Its result at one level.
    type Fit: Fitted + Send;
    /// What [`settle`](Self::settle) gives.
    type Settled: Method;

    /// Its threads and interruption, which a call that is given the method also uses.
    fn control(&self) -> &Control;

    /// The same method under another control.
    fn with_control(&self, control: Control) -> Self;

    /// A fit for each level. A method that tunes itself does so in `folds`.
    fn fit(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Vec<Self::Fit>>;

    /// The method with any discrete choice made once, so that fits to different folds are alike.
    fn settle(&self, data: &Data, taus: &[f64], folds: &Folds) -> Result<Self::Settled>;

    /// A column of quantiles for each fit.
    fn predict(
        &self,
        fits: &[Self::Fit],
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let models = fits.iter().map(|fit| Ok(&fit.linear()?.model)).collect::<Result<Vec<_>>>()?;
        predict_quantiles(&models, x, z, self.control())
    }

    /// The arrays' part of each subject's median, from a fit that left the subject's fold out.
    fn held_out(&self, data: &Data, folds: &Folds) -> Result<Array1<f64>> {
        let assigned = folds.assign(data.y.len())?;
        let mut parts = Array1::zeros(assigned.len());
        for fold in 0..=assigned.iter().copied().max().unwrap_or(0) {
            let (inside, outside): (Vec<_>, Vec<_>) =
                (0..assigned.len()).partition(|&i| assigned[i] == fold);
            let inner = folds.inner(&outside)?;
            let fit = data.with_subset(&outside, |data| self.fit(data, &[0.5], &inner))?.remove(0);
            let all = Replicate::new(data, fit.linear()?, self.control())?.latent;
            inside.into_iter().for_each(|subject| parts[subject] = all[subject]);
        }
        Ok(parts)
    }

    /// Held-out predictions, from the arrays alone, of other `series` with a value for each subject.
    fn held_out_series(
        &self,
        data: &Data,
        series: &[Vec<f64>],
        folds: &Folds,
    ) -> Result<Vec<Vec<f64>>> {
        let predict = |values: &Vec<f64>| self.held_out(&Data::new(data.x, values.into()), folds);
        series.iter().map(|values| Ok(predict(values)?.to_vec())).collect()
    }

    /// For each resample, given how often it holds each subject, its fit at each level. An error
    /// that is not fatal makes the caller try the resamples apart.
    fn refit(
        &self,
        data: &Data,
        taus: &[f64],
        folds: &Folds,
        counts: &[Array1<f64>],
    ) -> Result<Vec<Result<Vec<Replicate>>>> {
        let replicate = |counts: &Array1<f64>| -> Result<Vec<Replicate>> {
            let fits = self.fit(&data.with_weights(counts.view()), taus, folds)?;
            fits.iter().map(|fit| Replicate::new(data, fit.linear()?, self.control())).collect()
        };
        Ok(counts.iter().map(replicate).collect())
    }
}

/// What the bootstrap keeps of one resample's fit at one level.
#[derive(Clone, Debug)]
pub struct Replicate {
    /// The coefficient array.
    pub coef: ArrayD<f64>,
    /// The arrays' part of every subject's quantile, drawn or not, up to a constant.
    pub latent: Array1<f64>,
}

impl Replicate {
    fn new(data: &Data, Fit { model, .. }: &Fit, control: &Control) -> Result<Self> {
        let latent = inner_products(data.x, model.x_mean.view(), &[model.coef.view()], control)?;
        Ok(Self { coef: model.coef.clone(), latent: latent.remove_axis(Axis(1)) })
    }
}
