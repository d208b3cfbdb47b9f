//! A fitted model and its predictions.

use ndarray::{ArcArrayD, Array1, Array2, ArrayD, ArrayView1, ArrayView2, ArrayViewMut2, Axis};

use super::options::{no_covariates, pass_work};
use crate::checks::check_matrix;
use crate::control::Control;
use crate::error::{Error, Result, invalid, tuple};
use crate::tensor::{Source, multiply_modes, project_onto_each};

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
    /// The coefficient array `B`, shaped like one subject.
    pub fn coef(&self, control: &Control) -> Result<ArrayD<f64>> {
        let directions = self.directions.iter().map(|w| w.view()).enumerate();
        Ok(multiply_modes(self.core.view(), directions, control)?.into_owned())
    }

    /// The fitted quantile of each subject. `z` is needed if and only if the fit had covariates.
    pub fn predict(
        &self,
        x: &dyn Source,
        z: Option<ArrayView2<f64>>,
        control: &Control,
    ) -> Result<Array1<f64>> {
        Ok(predict_quantiles(&[self], x, z, control)?.remove_axis(Axis(1)))
    }

    fn check(&self, first: &Self, covariates: Option<usize>) -> Result<()> {
        let u: Vec<usize> = self.directions.iter().map(Array2::ncols).collect();
        if self.core.shape() != u || self.z_mean.len() != self.gamma.len() {
            let found =
                format!("a core of {} for directions of {}", tuple(self.core.shape()), tuple(&u));
            return Err(invalid("model", "parts of matching shapes", found));
        }
        if self.x_mean.raw_dim() != first.x_mean.raw_dim()
            || (self.x_mean.as_ptr() != first.x_mean.as_ptr() && self.x_mean != first.x_mean)
        {
            return Err(invalid("models", "fits to the same subjects", "different mean arrays"));
        }
        match (self.gamma.len(), covariates.unwrap_or(0)) {
            (fitted, given) if fitted == given => Ok(()),
            (0, given) => Err(invalid(
                "Z",
                "none, since the fit had no covariates",
                format!("{given} columns"),
            )),
            (fitted, given) => {
                Err(invalid("Z", format!("the {fitted} covariates of the fit"), given))
            }
        }
    }
}

/// A column of predictions for each model, from one pass. No two [cross](uncross).
///
/// The models must come from the same subjects, as those of [`fit_quantiles`](crate::fit_quantiles) do.
pub fn predict_quantiles(
    models: &[&Model],
    x: &dyn Source,
    z: Option<ArrayView2<f64>>,
    control: &Control,
) -> Result<Array2<f64>> {
    let first = models.first().ok_or_else(|| invalid("models", "at least one", "none"))?;
    models.iter().try_for_each(|model| model.check(first, z.map(|z| z.ncols())))?;
    let z = z.map_or(no_covariates(x.count()).reborrow(), ArrayView2::reborrow);
    check_matrix("Z", z, x.count())?;

    let control = &control.for_work(pass_work(x, 0));
    let directions: Vec<_> = models.iter().map(|model| model.directions.as_slice()).collect();
    let scores =
        control.enter(|| project_onto_each(x, first.x_mean.view(), &directions, control))?;
    let mut predictions = Array2::zeros((x.count(), models.len()));
    for ((model, scores), mut column) in models.iter().zip(scores).zip(predictions.columns_mut()) {
        let latent = scores.dot(&model.core.flatten());
        column.assign(&linear_predictor(
            model.alpha,
            model.gamma.view(),
            model.z_mean.view(),
            z,
            latent,
        )?);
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
pub(super) fn linear_predictor(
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
