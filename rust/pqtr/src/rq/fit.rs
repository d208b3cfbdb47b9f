//! The fit at each level, and its covariance.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::sparsity::Sparsity;
use crate::checks::{View, check_matrix, check_table_memory, check_taus, check_vector};
use crate::control::Control;
use crate::covariance::{
    BatchBuilder, Coordinates, CovType, Linearised, Uncertainty, number_clusters,
};
use crate::error::{Error, Result, invalid};
use crate::linalg::{Columns, inverse, product};
use crate::qest::{Prediction, linear_predictor};
use crate::quantile::{
    ROUNDING, Solver, check_loss, relative_weights, solve, table_basis, typical_size,
};
use crate::wald::{JointWald, Wald};

/// Rows whose expected equations are built at a time.
const BATCH: usize = 1024;
/// For the density's window, a cluster's rows count as one, but no more than this many do: those of a
/// large cluster are seldom alike, and a wide window is biased.
const MOST_REPEATS: f64 = 4.0;

/// The settings of [`rq`]. Build it with `..RqOptions::default()`, since it may gain fields.
#[derive(Clone, Debug, Default)]
pub struct RqOptions<'a> {
    /// Sampling weights. Their scale changes only the loss.
    pub weights: Option<View<'a, f64>>,
    /// A label for each row. Rows that share one need not be independent.
    pub cluster: Option<&'a [usize]>,
    /// How the covariance is estimated.
    pub cov_type: CovType,
    /// Threads and interruption.
    pub control: Control,
}

/// The result of [`rq`] at one level. Entries for a dropped column are NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RqFit {
    /// The level.
    pub tau: f64,
    /// A coefficient for each column.
    pub coef: Array1<f64>,
    /// Their covariance; all NaN if the residuals have no spread.
    pub cov: Array2<f64>,
    /// Of each coefficient's t distribution.
    pub degrees_of_freedom: Array1<f64>,
    /// How far each row moves each coefficient, to first order.
    pub influence: Array2<f64>,
    /// The rows that, alone or with their cluster, give a third of some coefficient's variance.
    pub influential: Vec<usize>,
    /// The weighted sum of the check losses.
    pub loss: f64,
    /// The columns that the others explain.
    pub dropped: Vec<usize>,
    /// Whether the fit was proved to be a minimum.
    pub converged: bool,
}

impl RqFit {
    /// Each coefficient with its standard error, for its test and its interval.
    pub fn wald(&self) -> Vec<Wald> {
        Wald::each(self.coef.view(), self.cov.view(), self.degrees_of_freedom.view())
    }

    /// The test that the coefficients of these `columns` are all 0.
    pub fn wald_test(&self, columns: &[usize]) -> Result<JointWald> {
        JointWald::of(columns, self.coef.view(), self.cov.view(), self.degrees_of_freedom.view())
    }

    /// The fitted quantile of each row.
    pub fn predict(&self, design: ArrayView2<f64>) -> Result<Prediction> {
        linear_predictor(design, self.coef.view(), self.cov.view())
    }
}

/// Exact quantile regressions with a sandwich covariance, which allows the spread to differ between
/// rows. It adds no intercept.
///
/// ```
/// use pqtr::ndarray::{Array1, Array2};
///
/// let design = Array2::from_shape_fn((300, 2), |(i, j)| (i as f64 / 100.0).powi(j as i32));
/// let y = Array1::from_shape_fn(300, |i| 2.0 * design[[i, 1]] + ((i * i) as f64).sin());
/// let fits = pqtr::rq(design.view(), y.view(), &[0.25, 0.75], &Default::default())?;
/// let [lower, upper] = fits[1].wald()[1].interval(0.95)?;
/// assert!(lower < 2.0 && 2.0 < upper);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn rq(
    design: ArrayView2<f64>,
    y: ArrayView1<f64>,
    taus: &[f64],
    options: &RqOptions,
) -> Result<Vec<RqFit>> {
    let (count, width) = design.dim();
    check_taus(taus)?;
    check_table_memory((count, width), 8 + taus.len())?;
    check_matrix("design", design, count)?;
    check_vector("y", y, count)?;
    let (weights, unit) = relative_weights(options.weights, count)?;
    let clusters = options.cluster.map(|labels| number_clusters(labels, count)).transpose()?;
    let control = &options.control.for_work(count * width * (width + 100) * taus.len());
    let basis = table_basis(design, &weights, control)?;
    let (rank, rows) =
        (basis.vectors.count(), weights.iter().filter(|&&weight| weight > 0.0).count());
    if rank == 0 {
        return Err(invalid("design", "a column that is not zero", "none"));
    } else if rank >= rows {
        return Err(Error::TooManyCoefficients { coefficients: rank, subjects: rows });
    }
    let coordinates = &Coordinates::new(basis.to_coefficients(), basis.dropped())?;
    let problem = Problem {
        basis: &basis.vectors,
        weights: &weights,
        clusters: clusters.as_deref(),
        coordinates,
        rows,
        control,
    };
    let response: Vec<f64> = y.iter().zip(&weights).map(|(y, weight)| y * weight).collect();
    let size = typical_size(count, |i| response[i]);
    if size * size < f64::MIN_POSITIVE / f64::EPSILON {
        return Err(Error::OutOfRange { argument: "y" });
    }
    control.map(taus, |&tau| {
        let solution = solve(&basis.vectors, &response, tau, Solver::default(), control)?;
        let cleaned = |(&own, y): (&f64, &f64)| {
            if own.abs() > ROUNDING * y.abs().max(size) { own } else { 0.0 }
        };
        let residuals: Vec<f64> = solution.residuals.iter().zip(&response).map(cleaned).collect();
        let found = problem.uncertainty(&residuals, tau, options.cov_type)?;
        let Uncertainty { cov, degrees_of_freedom, influence, influential } =
            found.unwrap_or_else(|| Uncertainty::unknown(count, rank)).with_dropped(coordinates);
        let loss = unit * check_loss(solution.residuals, tau);
        if !loss.is_finite() || cov.iter().any(|entry| entry.is_infinite()) {
            return Err(Error::OutOfRange { argument: "y" });
        }
        let coef = coordinates.vector(coordinates.forward.dot(&Array1::from(solution.coordinates)));
        let (dropped, converged) = (coordinates.dropped.clone(), solution.certified);
        Ok(RqFit {
            tau,
            coef,
            cov,
            degrees_of_freedom,
            influence,
            influential,
            loss,
            dropped,
            converged,
        })
    })
}

/// What all levels share. The basis is orthonormal, with each row times its weight.
struct Problem<'a> {
    basis: &'a Columns,
    weights: &'a [f64],
    clusters: Option<&'a [usize]>,
    coordinates: &'a Coordinates,
    rows: usize,
    control: &'a Control,
}

impl Problem<'_> {
    fn uncertainty(
        &self,
        weighted_residuals: &[f64],
        tau: f64,
        cov_type: CovType,
    ) -> Result<Option<Uncertainty>> {
        let (residuals, rank) = (self.free_residuals(weighted_residuals), self.basis.count());
        let clusters =
            self.clusters.and_then(|all| all.iter().max()).map_or(self.rows, |last| last + 1);
        let repeats = (self.rows as f64 / clusters as f64).clamp(1.0, MOST_REPEATS);
        let Some(sparsity) = Sparsity::new(
            residuals.iter().copied().filter(|r| !r.is_nan()).collect(),
            tau,
            repeats,
        ) else {
            return Ok(None);
        };
        let unweighted = |i: usize| if self.weights[i] > 0.0 { 1.0 / self.weights[i] } else { 0.0 };
        let densities = Array1::from_iter(
            sparsity
                .densities(&residuals, rank)
                .iter()
                .enumerate()
                .map(|(i, own)| own * unweighted(i)),
        );
        let columns = self.basis.transposed();
        let Some(bread) = &inverse(product((&columns * &densities).view(), columns.t()).view())
        else {
            return Ok(None);
        };

        // Only the rows in the tail, and in the window, tell of the equations' spread and slope.
        let events = tau.min(1.0 - tau).min(sparsity.bandwidth);
        let (spread, jump) = ((tau * (1.0 - tau)).sqrt(), (tau * (1.0 - tau) / events).sqrt());
        let batches = &self.control.map((0..residuals.len()).step_by(BATCH), |first| {
            let rows = first..residuals.len().min(first + BATCH);
            let mut out = BatchBuilder::new(vec![0; rank], rows.len());
            for i in rows {
                out.start_row(
                    self.weights[i],
                    self.basis.row(i).map(|entry| entry * unweighted(i)),
                );
                // A row on the fit is on neither side, and gets the size that the two have on average.
                let side = if residuals[i].is_nan() {
                    spread.copysign(0.5 - tau)
                } else {
                    f64::from(residuals[i] < 0.0) - tau
                };
                out.observed(&[side], [0.0; 2]);
                out.jump(events, &[jump], &[1.0 / (sparsity.value * jump * events)]);
            }
            Ok(out.finish())
        })?;
        let Self { clusters, rows, coordinates: Coordinates { forward, .. }, .. } = *self;
        let mut found =
            Linearised { batches, bread, forward, clusters, rows, control: self.control }
                .uncertainty(cov_type)?;
        if cov_type == CovType::Adjusted {
            // With about one row in the tail for each coefficient, the estimates' tails are heavy.
            let in_tail = rows as f64 / repeats * tau.min(1.0 - tau) / rank as f64;
            let most = sparsity.degrees_of_freedom.min(1.5 + in_tail * in_tail);
            found.degrees_of_freedom.mapv_inplace(|own| own.min(most));
        }
        Ok(Some(found))
    }

    /// With NaN for the rows of no weight, and for the smallest ones, through which the fit must pass.
    fn free_residuals(&self, weighted: &[f64]) -> Vec<f64> {
        let unweighted =
            |(own, &weight): (&f64, &f64)| if weight > 0.0 { own / weight } else { f64::NAN };
        let mut residuals: Vec<f64> = weighted.iter().zip(self.weights).map(unweighted).collect();
        let mut order: Vec<usize> =
            (0..residuals.len()).filter(|&i| self.weights[i] > 0.0).collect();
        order.select_nth_unstable_by(self.basis.count(), |&a, &b| {
            residuals[a].abs().total_cmp(&residuals[b].abs())
        });
        order[..self.basis.count()].iter().for_each(|&i| residuals[i] = f64::NAN);
        residuals
    }
}
