//! A fit in the original units, and its uncertainty.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, linalg::kron};

use super::descent::Descent;
use super::objective::{Point, sandwich};
use super::options::{Criterion, Options};
use super::spectrum::Spectrum;
use crate::checks::{check_matrix, check_memory};
use crate::error::{Error, Result, invalid};
use crate::linalg::{cholesky_and_inverse, gram, largest, product, sign_of_peak};
use crate::tensor::{MAX_AXIS, cells};

/// A fit with `k` components. The likelihood, the directions and the variances of the predictors
/// are in working units, after any scaling; the rest is in the original units.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The number of components.
    pub k: usize,
    /// A row for each predictor, and a column for each response.
    pub coef: Array2<f64>,
    /// One for each response.
    pub intercept: Array1<f64>,
    /// The responses' covariance given the predictors.
    pub sigma: Array2<f64>,
    /// An orthonormal column for each component.
    pub directions: Array2<f64>,
    /// Each component's variance above the noise, largest first.
    pub spikes: Array1<f64>,
    /// The predictors' variance in every other direction.
    pub noise_variance: f64,
    /// What each predictor was divided by.
    pub x_scale: Array1<f64>,
    /// The log-likelihood of the predictors and the responses.
    pub loglik: f64,
    /// The same less the ridge penalty: what was maximised.
    pub penalized_loglik: f64,
    /// The number of free parameters, which ignores any shrinkage.
    pub parameters: usize,
    /// Akaike's criterion.
    pub aic: f64,
    /// Schwarz's criterion.
    pub bic: f64,
    /// The criterion of the options.
    pub criterion: f64,
    /// Whether a spike is 0, so that `coef` uses a direction with no excess variance.
    pub boundary: bool,
    /// Whether the search reached a maximum.
    pub converged: bool,
    /// The inverse Fisher information; none with a ridge or on the boundary.
    pub uncertainty: Option<Uncertainty>,
}

/// The covariance of the coefficients in factors, with `vec` stacking columns:
/// `within ⊗ U Λ⁻¹ U' + across ⊗ (I − U U')`, with each predictor then divided by its scale.
#[derive(Clone, Debug)]
pub struct Uncertainty {
    /// `U`, as in [`Fit::directions`].
    pub directions: Array2<f64>,
    /// The diagonal of `Λ`: the whole variance along each direction.
    pub variances: Array1<f64>,
    /// As in [`Fit::x_scale`].
    pub x_scale: Array1<f64>,
    /// The responses' factor if the directions were known.
    pub within: Array2<f64>,
    /// Their factor for having estimated the directions.
    pub across: Array2<f64>,
}

impl Fit {
    pub(super) fn new(
        spectrum: &Spectrum,
        Descent { point, converged }: &Descent,
        options: &Options,
    ) -> Result<Self> {
        let (x_units, y_units, noise) =
            (&spectrum.x_units, &spectrum.y_units, point.noise_variance);
        let (rows, width, (k, responses)) =
            (spectrum.rows as f64, spectrum.width(), point.weights.dim());
        let mut axes = point.axes.clone();
        let mut directions = product(
            product(axes.view(), point.directions.transposed()).view(),
            spectrum.vectors.view(),
        );
        for (mut direction, mut axis) in directions.rows_mut().into_iter().zip(axes.rows_mut()) {
            let sign = sign_of_peak(&direction.to_vec());
            direction *= sign;
            axis *= sign;
        }
        let (directions, weights) =
            (directions.reversed_axes(), product(axes.view(), point.weights.view()));
        let coef = product(directions.view(), weights.view())
            / x_units.scale.view().insert_axis(Axis(1))
            * &y_units.scale;
        let spikes = point.variances.mapv(|variance| (variance - noise).max(0.0));
        let boundary = spikes[k - 1] == 0.0;

        let penalized_loglik =
            -0.5 * rows * (point.value + (width + responses) as f64 * (1.0 + TAU.ln()));
        let loglik = penalized_loglik + 0.5 * options.rho * point.signal().diag().sum();
        let means =
            usize::from(options.center_y) * responses + usize::from(options.center_x) * width;
        let parameters = responses * (responses + 1) / 2 + k * responses + 1 + width * k
            - k * (k - 1) / 2
            + means;
        let penalised = |penalty: f64| penalty * parameters as f64 - 2.0 * loglik;
        let (aic, bic) = (penalised(2.0), penalised(rows.ln()));

        let in_y_units = |matrix: Array2<f64>| {
            (&matrix + &matrix.t())
                * 0.5
                * &y_units.scale
                * y_units.scale.view().insert_axis(Axis(1))
        };
        let sigma = in_y_units(point.sigma.clone());
        let across = (options.rho == 0.0 && !boundary)
            .then(|| across(point, &axes, &weights, &spikes))
            .flatten();
        let uncertainty = across.map(|across| Uncertainty {
            directions: directions.clone(),
            variances: &spikes + noise,
            x_scale: x_units.scale.clone(),
            within: &sigma / rows,
            across: in_y_units(across) / rows,
        });
        if !(largest(cells(&coef)) + sigma.sum()).is_finite() {
            return Err(Error::OutOfRange { argument: "Y" });
        }
        Ok(Self {
            k,
            intercept: &y_units.centre - x_units.centre.dot(&coef),
            coef,
            sigma,
            directions,
            spikes,
            noise_variance: noise,
            x_scale: x_units.scale.clone(),
            loglik,
            penalized_loglik,
            parameters,
            aic,
            bic,
            criterion: match options.criterion {
                Criterion::Aic => aic,
                Criterion::Bic => bic,
                Criterion::Penalty(penalty) => penalised(penalty),
            },
            boundary,
            converged: *converged,
            uncertainty,
        })
    }
}

/// `G' J⁻¹ G`, where `J` is the information about a turn of the directions out of their span.
fn across(
    point: &Point,
    axes: &Array2<f64>,
    weights: &Array2<f64>,
    spikes: &Array1<f64>,
) -> Option<Array2<f64>> {
    let noise = point.noise_variance;
    let mut information = sandwich(axes.view(), point.signal().view()) * noise;
    information
        .diag_mut()
        .zip_mut_with(spikes, |entry, spike| *entry += spike * spike / ((spike + noise) * noise));
    let (_, whitener) = cholesky_and_inverse(information.view())?;
    Some(gram(product(whitener.view(), weights.view()).t()))
}

impl Uncertainty {
    fn check(&self) -> Result<()> {
        let square = (self.within.nrows(), self.within.nrows());
        match self.directions.dim() == (self.x_scale.len(), self.variances.len())
            && self.within.dim() == square
            && self.across.dim() == square
        {
            true => Ok(()),
            false => Err(invalid(
                "uncertainty",
                "parts of matching shapes",
                format!("directions of {:?}", self.directions.dim()),
            )),
        }
    }

    /// The standard error of each coefficient.
    pub fn standard_errors(&self) -> Result<Array2<f64>> {
        self.check()?;
        let squares = self.directions.pow2();
        let (inside, leverages) = (squares.dot(&self.variances.recip()), squares.sum_axis(Axis(1)));
        let variance = |i: usize, j: usize| {
            self.within[[j, j]] * inside[i] + self.across[[j, j]] * (1.0 - leverages[i]).max(0.0)
        };
        Ok(Array2::from_shape_fn((inside.len(), self.within.nrows()), |(i, j)| {
            variance(i, j).sqrt() / self.x_scale[i]
        }))
    }

    /// The covariance of the coefficients, stacked response by response.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        self.check()?;
        check_square(self.x_scale.len() * self.within.nrows())?;
        let (directions, scale) = (self.directions.view(), self.x_scale.recip());
        let inside =
            spiked_covariance(directions, self.variances.recip().view(), 0.0, scale.view())?;
        let outside = spiked_covariance(
            directions,
            Array1::from_elem(self.variances.len(), -1.0).view(),
            1.0,
            scale.view(),
        )?;
        Ok(kron(&self.within, &inside) + kron(&self.across, &outside))
    }
}

fn check_square(size: usize) -> Result<()> {
    if size <= MAX_AXIS {
        check_memory(3.0 * (size * size) as f64)
    } else {
        Err(invalid("covariance", format!("at most {MAX_AXIS} rows"), size))
    }
}

/// `noise · I + U diag(spikes) U'`, with each row and column times its `scale`. Given a [`Fit`]'s
/// fields, it is the predictors' covariance in their original units.
pub fn spiked_covariance(
    directions: ArrayView2<f64>,
    spikes: ArrayView1<f64>,
    noise: f64,
    scale: ArrayView1<f64>,
) -> Result<Array2<f64>> {
    if directions.dim() != (scale.len(), spikes.len()) {
        return Err(invalid(
            "directions",
            format!("{} by {} entries", scale.len(), spikes.len()),
            format!("{:?}", directions.dim()),
        ));
    }
    check_square(scale.len())?;
    let scaled = &directions * &scale.insert_axis(Axis(1));
    let mut covariance = product((&scaled * &spikes).view(), scaled.t());
    covariance.diag_mut().scaled_add(noise, &scale.pow2());
    Ok(covariance)
}

/// `intercept + x · coef`, a row for each row of `x`.
pub fn predict(
    coef: ArrayView2<f64>,
    intercept: ArrayView1<f64>,
    x: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    if (x.ncols(), intercept.len()) != coef.dim() {
        return Err(invalid("X", format!("the {} columns of the fit", coef.nrows()), x.ncols()));
    }
    check_matrix("X", x, x.nrows())?;
    Ok(product(x, coef) + intercept)
}
