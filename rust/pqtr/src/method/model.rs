//! A fitted model and its predictions.

use ndarray::{
    ArcArrayD, Array1, Array2, ArrayD, ArrayView1, ArrayView2, ArrayViewD, ArrayViewMut2, Axis,
};

use crate::checks::{check_matrix, check_memory};
use crate::control::Control;
use crate::error::{Error, Result, invalid, tuple};
use crate::study::{no_covariates, pass_work};
use crate::tensor::{Source, inner_products};

/// The model `alpha + gamma · (z − z_mean) + ⟨B, X − x_mean⟩` for the `tau`-quantile, where `B` is
/// the core multiplied along each axis by its directions.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The quantile level.
    pub tau: f64,
    /// The quantile at the mean array and the mean covariates.
    pub alpha: f64,
    /// A coefficient for each covariate; 0 for a dropped one.
    pub gamma: Array1<f64>,
    /// The coefficient array `B`, shaped like one subject.
    pub coef: ArrayD<f64>,
    /// The coefficients of the latent scores. Its shape is `u`.
    pub core: ArrayD<f64>,
    /// For each axis, a matrix `W` with orthonormal columns.
    pub directions: Vec<Array2<f64>>,
    /// The mean array of the training subjects.
    pub x_mean: ArcArrayD<f64>,
    /// Their mean covariates.
    pub z_mean: Array1<f64>,
}

impl Model {
    /// The fitted quantile of each subject. `z` is needed if and only if the fit had covariates.
    pub fn predict(
        &self,
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        control: &Control,
    ) -> Result<Array1<f64>> {
        Ok(predict_quantiles(&[self], x, z, control)?.remove_axis(Axis(1)))
    }

    fn predictor(&self) -> Predictor<'_> {
        let (gamma, z_mean) = (self.gamma.view(), self.z_mean.view());
        Predictor {
            tau: self.tau,
            alpha: self.alpha,
            gamma,
            coef: self.coef.view(),
            x_mean: self.x_mean.view(),
            z_mean,
        }
    }
}

/// The parts of a [`Model`] that a prediction reads, wherever they are kept.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are those of `Model`")]
pub struct Predictor<'a> {
    pub tau: f64,
    pub alpha: f64,
    pub gamma: ArrayView1<'a, f64>,
    pub coef: ArrayViewD<'a, f64>,
    pub x_mean: ArrayViewD<'a, f64>,
    pub z_mean: ArrayView1<'a, f64>,
}

impl Predictor<'_> {
    fn check(&self, first: &Self, covariates: usize) -> Result<()> {
        if self.coef.shape() != first.x_mean.shape() || self.z_mean.len() != self.gamma.len() {
            let found = format!("coefficients of shape {}", tuple(self.coef.shape()));
            return Err(invalid("model", "parts of matching shapes", found));
        }
        if self.x_mean.as_ptr() != first.x_mean.as_ptr() && self.x_mean != first.x_mean {
            return Err(invalid("models", "fits to the same subjects", "different mean arrays"));
        }
        check_covariate_count(self.gamma.len(), covariates)
    }
}

pub(crate) fn check_covariate_count(fitted: usize, given: usize) -> Result<()> {
    match (fitted, given) {
        (fitted, given) if fitted == given => Ok(()),
        (0, given) => Err(invalid("Z", "none, since the fit had no covariates", given)),
        (fitted, given) => Err(invalid("Z", format!("the {fitted} covariates of the fit"), given)),
    }
}

/// A column of predictions for each model, from one pass. No two cross.
///
/// The models must come from the same subjects, as those of [`fit_quantiles`](crate::fit_quantiles) do.
pub fn predict_quantiles(
    models: &[&Model],
    x: &dyn Source,
    z: Option<ArrayView2<f64>>,
    control: &Control,
) -> Result<Array2<f64>> {
    predict_from_parts(
        &models.iter().map(|model| model.predictor()).collect::<Vec<_>>(),
        x,
        z,
        control,
    )
}

/// As [`predict_quantiles`], for models whose arrays are kept elsewhere.
pub fn predict_from_parts(
    models: &[Predictor],
    x: &dyn Source,
    z: Option<ArrayView2<f64>>,
    control: &Control,
) -> Result<Array2<f64>> {
    let first = models.first().ok_or_else(|| invalid("models", "at least one", "none"))?;
    let z = z.map_or(no_covariates(x.count()).reborrow(), ArrayView2::reborrow);
    models.iter().try_for_each(|model| model.check(first, z.ncols()))?;
    check_matrix("Z", z, x.count())?;

    check_memory(3.0 * x.count() as f64 * models.len() as f64)?;
    let control = &control.for_work(pass_work(x, 0));
    let coefs: Vec<_> = models.iter().map(|model| model.coef.view()).collect();
    let mut predictions =
        control.enter(|| inner_products(x, first.x_mean.view(), &coefs, control))?;
    for (model, mut column) in models.iter().zip(predictions.columns_mut()) {
        let latent = column.to_owned();
        column.assign(&linear_predictor(model.alpha, model.gamma, model.z_mean, z, latent)?);
    }
    uncross(predictions.view_mut(), &models.iter().map(|model| model.tau).collect::<Vec<_>>())?;
    Ok(predictions)
}

/// Sorts each row into the order of `taus`, its columns' levels, and counts the rows that changed.
///
/// Quantiles fitted one by one can cross, and sorting never raises the summed check loss.
pub fn uncross(mut quantiles: ArrayViewMut2<f64>, taus: &[f64]) -> Result<usize> {
    if quantiles.ncols() != taus.len() {
        return Err(invalid("taus", format!("{} levels", quantiles.ncols()), taus.len()));
    }
    let mut order: Vec<usize> = (0..taus.len()).collect();
    order.sort_by(|&a, &b| taus[a].total_cmp(&taus[b]));
    let mut crossed = 0;
    for mut row in quantiles.rows_mut() {
        if !order.is_sorted_by_key(|&column| row[column]) {
            let mut values = row.to_vec();
            values.sort_by(f64::total_cmp);
            order.iter().zip(values).for_each(|(&column, value)| row[column] = value);
            crossed += 1;
        }
    }
    Ok(crossed)
}

/// Adds the intercept and the covariates' part to the arrays' part, `latent`.
pub(crate) fn linear_predictor(
    alpha: f64,
    gamma: ArrayView1<f64>,
    z_mean: ArrayView1<f64>,
    z: ArrayView2<f64>,
    mut latent: Array1<f64>,
) -> Result<Array1<f64>> {
    for ((column, gamma), mean) in z.columns().into_iter().zip(gamma).zip(z_mean) {
        latent.zip_mut_with(&column, |sum, z| *sum += gamma * (z - mean));
    }
    latent += alpha;
    match latent.iter().all(|value| value.is_finite()) {
        true => Ok(latent),
        false => Err(Error::OutOfRange { argument: "the prediction" }),
    }
}
