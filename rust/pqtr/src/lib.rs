//! Partial quantile tensor regression (PQTR): the quantiles of an outcome, given one image,
//! connectivity matrix or spectrum for each subject.
//!
//! The `tau`-quantile is modelled as `alpha + gamma · (z − z̄) + ⟨B, X − X̄⟩`. The coefficient array
//! `B` lies in a few directions along each axis, found from the subjects' sides of the quantile.
//! The method is that of Sun, Qiu, Peng, Guo and Manatunga, *JASA* 120(551), 1724–1735.
//!
//! ```
//! use ndarray::{Array3, Axis, s};
//! use pqtr::{Control, Data, Options, Subjects};
//!
//! // 200 subjects, each with a 6 × 5 image. The outcome is one pixel.
//! let scans = Array3::from_shape_fn((200, 6, 5), |(i, j, k)| ((i * i * (j + 7 * k + 1)) as f64).sin());
//! let y = scans.slice(s![.., 2, 3]);
//!
//! let x = Subjects::from_array(scans.view(), Axis(0))?;
//! let fit = pqtr::fit(&Data::new(&x, y), 0.5, &Options::default())?;
//! assert!(fit.coef[[2, 3]] > 0.8);
//!
//! let medians = fit.model.predict(&x, None, &Control::default())?;
//! assert!((medians[0] - fit.fitted[0]).abs() < 1e-12);
//! # Ok::<(), pqtr::Error>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | fit one quantile, or several from the same passes | [`fit`], [`fit_quantiles`] |
//! | choose the number of directions by cross-validation | [`fit_cv`] |
//! | predict | [`Model::predict`], [`predict_quantiles`] |
//! | solve an ordinary quantile regression exactly | [`quantile_regression`] |
//! | supply arrays that are not in memory | [`Source`] |
//! | set threads, or interrupt a call | [`Control`] |

#![warn(missing_docs)]

mod checks;
mod control;
mod error;
mod linalg;
mod partial;
mod quantile;
pub mod tensor;

pub use control::Control;
pub use error::{Error, Result};
pub use ndarray;
pub use partial::{
    Candidate, CvFit, CvOptions, Data, Fit, Model, Options, Ties, fit, fit_cv, fit_quantiles,
    predict_quantiles, uncross,
};
pub use quantile::{QuantileFit, Solver, check_loss, quantile_regression};
pub use tensor::{Source, Subjects};
