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
//! # Ok::<(), pqtr::Error>(())
//! ```

mod assembly;
mod concordance;
mod counts;
mod cox;
mod cox_rows;
mod design;
mod estimate;
mod family;
mod family_fit;
mod function;
mod function_fit;
mod function_start;
mod grid;
mod hazards;
mod lattice;
mod location;
mod piecewise;
mod poisson;
mod poisson_fit;
mod response;
mod risk;
mod scale;
mod special;
mod table;
mod weight;

pub use concordance::{Concordance, concordance};
pub use cox::{CoxFit, Knots, fit_cox};
pub use estimate::{Estimate, Settings, linear_predictor};
pub use family::Family;
pub use family_fit::fit;
pub use function::{QuantileFunction, distribution, quantiles};
pub use function_fit::fit_function;
pub use hazards::{Band, Curves, Hazards};
pub use response::Response;
pub use risk::{RiskTable, Uniformity, risk_table, uniformity};
pub use weight::Weight;
