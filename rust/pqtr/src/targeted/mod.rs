//! Targeted principal components regression (Ekvall, *J. Multivariate Anal.* 190, 2022).
//!
//! The predictors' covariance has `k` spikes above even noise, and the coefficients lie in the
//! spikes' directions. Unlike in ordinary principal components regression, the responses take part
//! in finding those directions.
//!
//! ```
//! use pqtr::ndarray::{Array2, s};
//! use pqtr::targeted::{self, Options};
//!
//! // One factor drives all six predictors, and the response.
//! let noise = |i: usize, j: usize| ((i * i * (j + 2)) as f64).sin();
//! let data = Array2::from_shape_fn((200, 7), |(i, j)| 3.0 * noise(i, 9) + noise(i, j));
//! let (x, y) = (data.slice(s![.., ..6]), data.slice(s![.., 6..]));
//!
//! let path = targeted::fit(x, y, &[1, 2, 3], &Options::default())?;
//! let best = &path.fits[path.best];
//! assert_eq!(best.k, 1);
//! assert!((best.coef.sum() - 1.0).abs() < 0.1);
//! # Ok::<(), pqtr::Error>(())
//! ```

mod descent;
mod objective;
mod options;
mod results;
mod spectrum;
mod starts;

use ndarray::ArrayView2;

use crate::checks::check_matrix;
use crate::error::{Result, invalid};
use descent::{Descent, descend};
pub use options::{Criterion, Options};
pub use results::{Fit, Uncertainty, predict, spiked_covariance};
use spectrum::Spectrum;

/// The most components, and the most responses.
const MAX_WIDTH: usize = 500;
/// Each start is followed until the objective can fall by no more than this, and then the best.
const TOLERANCES: [f64; 2] = [1e-9, 1e-14];

/// The result of [`fit`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Path {
    /// A fit for each distinct `k`, in increasing order.
    pub fits: Vec<Fit>,
    /// The position of the first with the least criterion.
    pub best: usize,
}

/// Fits each number of components in `ks` by maximum likelihood, from one decomposition.
pub fn fit(
    x: ArrayView2<f64>,
    y: ArrayView2<f64>,
    ks: &[usize],
    options: &Options,
) -> Result<Path> {
    let mut ks = ks.to_vec();
    ks.sort_unstable();
    ks.dedup();
    check(x, y, &ks, options)?;
    let control = &options.control.for_work((x.len() + 2000 * ks.len()) * (x.ncols() + 100));
    control.enter(|| {
        let spectrum = &Spectrum::new(x, y, options, control)?;
        if let Some(k) = ks.iter().find(|&&k| k >= spectrum.values.len()) {
            return Err(invalid(
                "k",
                format!("a value below the rank of X, which is {}", spectrum.values.len()),
                k,
            ));
        }
        let targets = starts::targets(spectrum)?;
        let mut best: Vec<Descent> = Vec::new();
        for &k in &ks {
            // Growing the last solution keeps the likelihood from falling as k grows.
            let last =
                best.last().map(|last| (&last.point.directions, last.point.directions.count()));
            let seeds =
                last.into_iter().chain((0..=k.min(targets.count())).map(|count| (&targets, count)));
            let found = control.map(seeds, |(given, count)| {
                let start = starts::fill(spectrum, given, count, k, control)?;
                start.map(|start| descend(spectrum, start, TOLERANCES[0], control)).transpose()
            })?;
            let lowest =
                found.into_iter().flatten().min_by(|a, b| a.point.value.total_cmp(&b.point.value));
            let lowest = lowest.expect("the principal components are always a start");
            best.push(descend(spectrum, lowest.point.directions, TOLERANCES[1], control)?);
        }
        let fits = control.map(&best, |descent| Fit::new(spectrum, descent, options))?;
        let best = (0..fits.len()).min_by(|&a, &b| fits[a].criterion.total_cmp(&fits[b].criterion));
        Ok(Path { best: best.unwrap_or(0), fits })
    })
}

fn check(x: ArrayView2<f64>, y: ArrayView2<f64>, ks: &[usize], options: &Options) -> Result<()> {
    check_matrix("Y", y, x.nrows())?;
    let is_usable = |value: f64| (0.0..f64::INFINITY).contains(&value);
    if x.nrows() < 3 || x.ncols() < 2 {
        Err(invalid("X", "at least 3 rows and 2 columns", format!("{:?}", x.dim())))
    } else if !(1..=MAX_WIDTH).contains(&y.ncols()) {
        Err(invalid("Y", format!("1 to {MAX_WIDTH} columns"), y.ncols()))
    } else if ks.is_empty() || ks[0] == 0 || ks[ks.len() - 1] > MAX_WIDTH {
        Err(invalid(
            "k",
            format!("values from 1 to {MAX_WIDTH}, below the rank of X"),
            format!("{ks:?}"),
        ))
    } else if !is_usable(options.rho) {
        Err(invalid("rho", "a finite value of at least 0", options.rho))
    } else if let Criterion::Penalty(penalty) = options.criterion
        && !is_usable(penalty)
    {
        Err(invalid("criterion", "a finite penalty of at least 0", penalty))
    } else {
        Ok(())
    }
}
