//! Q-estimation: robust fits of parametric quantile functions, to complete, right-censored and
//! left-truncated data (Sottile and Frumento, *CSDA* 171, 107471).
//!
//! The estimate minimises the check loss integrated over all quantiles, so an outlying response has
//! bounded influence. [`fit`] takes a built-in [`Family`], [`fit_function`] any
//! [`QuantileFunction`], and [`fit_cox`] fits proportional hazards.
//!
//! ```
//! use pqtr::ndarray::{Array1, Array2};
//! use pqtr::qest::{self, Family, Response, Settings};
//!
//! let design = Array2::from_shape_fn((200, 2), |(i, j)| (i as f64 / 100.0).powi(j as i32));
//! let mut y = Array1::from_shape_fn(200, |i| 1.0 + 3.0 * design[[i, 1]] + ((i * i) as f64).sin());
//! y[0] = 1e6;
//!
//! let response = Response::new(y.view());
//! let fit = qest::fit(Family::Normal, design.view(), &response, &Settings::default())?;
//! assert!(fit.converged && (fit.coef[2] - 3.0).abs() < 0.3); // log σ comes first
//!
//! let medians = fit.predict(design.view(), None, &[0.5])?;
//! assert!((medians[[100, 0]] - 4.0).abs() < 0.2);
//! # Ok::<(), pqtr::Error>(())
//! ```

mod cox;
mod diagnostics;
mod equations;
mod estimate;
mod families;
mod function;
mod prediction;
mod response;
mod rounding;
mod settings;
mod solving;
mod taming;
mod weighting;

pub use cox::{Band, CoxFit, Curves, Hazards, Knots, Residuals, fit_cox};
pub use diagnostics::{
    Concordance, Misfit, RiskTable, Uniformity, concordance, risk_table, uniformity,
};
pub use equations::weight::Weight;
pub use estimate::{Estimate, Failure};
pub use families::{Family, FamilyModel, fit};
pub use function::{QuantileFunction, UserFunction, distribution, fit_function, quantiles};
pub use prediction::{Distribution, Prediction, linear_predictor};
pub use response::Response;
pub use settings::{Settings, Weighting};
