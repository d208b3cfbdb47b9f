//! The seam between the estimators and the inference.

use ndarray::{Array1, Array2, ArrayD, ArrayView2};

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

    /// Its coefficient array.
    fn coef(&self) -> &ArrayD<f64>;
}

impl<T: AsRef<Fit>> Fitted for T {
    fn linear(&self) -> Result<&Fit> {
        Ok(self.as_ref())
    }

    fn coef(&self) -> &ArrayD<f64> {
        &self.as_ref().model.coef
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

    /// Each subject's chance of an outcome above `value`, if the method knows it. That puts subjects in order
    /// even where their quantiles are tied.
    fn exceedance(
        &self,
        _fits: &[Self::Fit],
        _x: &dyn Source,
        _z: Option<ArrayView2<f64>>,
        _value: f64,
    ) -> Result<Option<Array1<f64>>> {
        Ok(None)
    }

    /// For each of some `splits` of the same groups, the arrays' part of each subject's quantiles, from a fit that
    /// left the subject's fold out.
    fn held_out(&self, data: &Data, taus: &[f64], splits: &[Folds]) -> Result<Vec<Array2<f64>>> {
        let in_split = |folds: &Folds| {
            let partition = folds.partition(data.y.len())?;
            let mut parts = Array2::zeros((data.y.len(), taus.len()));
            for (fold, inside) in partition.folds.iter().enumerate() {
                let outside: Vec<_> =
                    (0..data.y.len()).filter(|&i| partition.fold_of[i] != fold).collect();
                let inner = folds.inner(&outside)?;
                let fits = data.with_subset(&outside, |data| self.fit(data, taus, &inner))?;
                let maps: Vec<_> = fits.iter().map(|fit| fit.coef().view()).collect();
                let all = inner_products(
                    data.x,
                    fits[0].linear()?.model.x_mean.view(),
                    &maps,
                    self.control(),
                )?;
                inside.iter().for_each(|&subject| parts.row_mut(subject).assign(&all.row(subject)));
            }
            Ok(parts)
        };
        splits.iter().map(in_split).collect()
    }

    /// Held-out predictions, from the arrays alone, of other `series` with a value for each subject.
    fn held_out_series(
        &self,
        data: &Data,
        series: &[Vec<f64>],
        folds: &Folds,
    ) -> Result<Vec<Vec<f64>>> {
        let predict = |values: &Vec<f64>| {
            self.held_out(&data.with_series(values.into()), &[0.5], std::slice::from_ref(folds))
        };
        series.iter().map(|values| Ok(predict(values)?[0].column(0).to_vec())).collect()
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
            let fits = self.fit(&data.with_masses(counts.view()), taus, folds)?;
            Ok(fits.iter().map(|fit| Replicate { coef: fit.coef().clone() }).collect())
        };
        self.control().side_by_side(data.values()).map(counts, |counts| Ok(replicate(counts)))
    }
}

/// What the bootstrap keeps of one resample's fit at one level.
#[derive(Clone, Debug)]
pub struct Replicate {
    /// The coefficient array.
    pub coef: ArrayD<f64>,
}
