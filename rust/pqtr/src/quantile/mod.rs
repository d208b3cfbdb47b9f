//! Exact linear quantile regression.
//!
//! The design is replaced by an orthonormal basis. MM steps get close to the minimum, simplex pivots
//! finish at a vertex, and the vertex's rank scores certify it.

mod finish;
mod mm;
mod order;
mod rank_scores;
mod simplex;
mod vertex;

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, s};

use crate::checks::{
    check_matrix, check_probability, check_table_memory, check_vector, check_weights,
};
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::{Basis, Columns, largest};
pub(crate) use finish::Solution;
pub use mm::Solver;
pub(crate) use order::{order_statistic, order_statistics, rough_quantile, sparsity, typical_size};

/// A column is dropped if the others explain all but this fraction of its length.
const DEPENDENT: f64 = 1e-11;

/// The result of [`quantile_regression`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantileFit {
    /// A coefficient for each column; 0 for a dropped one.
    pub coef: Array1<f64>,
    /// `y` less the fit.
    pub residuals: Array1<f64>,
    /// The minimum: the weighted sum of the check losses.
    pub loss: f64,
    /// The dual solution: 1 above the fit and 0 below. Where several are optimal, those nearest ½.
    pub rank_scores: Array1<f64>,
    /// The columns that the others explain.
    pub dropped: Vec<usize>,
    /// Whether the rank scores prove that the fit is a minimum.
    pub converged: bool,
}

/// The sum of `r (tau − 1[r < 0])` over the residuals.
pub fn check_loss(residuals: impl IntoIterator<Item = f64>, tau: f64) -> f64 {
    residuals.into_iter().map(|r| (r * tau).max(r * (tau - 1.0))).sum()
}

/// Minimises the weighted check loss of `y − design · coef` exactly. It adds no intercept.
///
/// Where several coefficient vectors reach the minimum, the choice among them depends neither on
/// the order of the rows nor on the units.
///
/// ```
/// use ndarray::array;
/// use pqtr::{Control, Solver, quantile_regression};
///
/// let design = array![[1., 0.], [1., 1.], [1., 2.], [1., 3.], [1., 4.]];
/// let y = array![1., 3., 5., 7., 100.];
/// let fit = quantile_regression(design.view(), y.view(), 0.5, None, Solver::default(), &Control::default())?;
/// assert!((fit.coef[1] - 2.0).abs() < 1e-12 && fit.converged);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn quantile_regression(
    design: ArrayView2<f64>,
    y: ArrayView1<f64>,
    tau: f64,
    weights: Option<ArrayView1<f64>>,
    solver: Solver,
    control: &Control,
) -> Result<QuantileFit> {
    let (count, width) = design.dim();
    check_probability("tau", tau)?;
    solver.check()?;
    check_table_memory((count, width), 2)?;
    check_matrix("A", design, count)?;
    check_vector("y", y, count)?;
    let (weights, unit) = relative_weights(weights, count)?;
    let subjects = weights.iter().filter(|&&weight| weight > 0.0).count();
    if width == 0 {
        return Err(invalid("A", "at least one column", 0));
    } else if width >= subjects {
        return Err(Error::TooManyCoefficients { coefficients: width, subjects });
    }

    // The check loss is homogeneous, so a weight is a factor on its row.
    let basis = Basis::new(
        weighted_columns(design, &weights, control)?,
        |_, len| DEPENDENT * len,
        control,
    )?;
    let response: Vec<f64> = y.iter().zip(&weights).map(|(y, weight)| y * weight).collect();
    let solution = solve(&basis.vectors, &response, tau, solver, control)?;
    let coef = Array1::from(basis.coefficients(&solution.coordinates));
    let mut rank_scores = solution.central_rank_scores(&basis.vectors, Some(&weights), control)?;
    let mut residuals = Array1::from(solution.residuals);
    let loss = unit * check_loss(residuals.iter().copied(), tau);
    for (i, &weight) in weights.iter().enumerate() {
        if weight > 0.0 {
            residuals[i] /= weight;
        } else {
            residuals[i] = y[i] - design.row(i).dot(&coef);
            rank_scores[i] = if residuals[i] < 0.0 { 0.0 } else { 1.0 };
        }
    }
    if !(loss + coef.sum()).is_finite() {
        return Err(Error::OutOfRange { argument: "y" });
    }
    let dropped = basis.redundant.iter().map(|(index, _)| *index).collect();
    let (rank_scores, converged) = (rank_scores.into(), solution.certified);
    Ok(QuantileFit { coef, residuals, loss, rank_scores, dropped, converged })
}

/// The weights over their largest, and that largest.
pub(crate) fn relative_weights(
    weights: Option<ArrayView1<f64>>,
    count: usize,
) -> Result<(Vec<f64>, f64)> {
    let Some(weights) = weights else { return Ok((vec![1.0; count], 1.0)) };
    check_weights(weights, count)?;
    let unit = weights.fold(f64::MIN_POSITIVE, |most, weight| most.max(*weight));
    Ok((weights.iter().map(|weight| weight / unit).collect(), unit))
}

/// A basis for a table's design, whose collinear columns are dropped.
pub(crate) fn table_basis(
    design: ArrayView2<f64>,
    weights: &[f64],
    control: &Control,
) -> Result<Basis> {
    /// A column is dropped if the others explain all but this fraction of its length.
    const COLLINEAR: f64 = 1e-9;

    Basis::new(weighted_columns(design, weights, control)?, |_, length| COLLINEAR * length, control)
}

fn weighted_columns(
    design: ArrayView2<f64>,
    weights: &[f64],
    control: &Control,
) -> Result<Columns> {
    // Short blocks keep a row-major design in cache while its columns are picked out.
    const ROWS: usize = 128;
    let mut columns = Columns::zeros(design.nrows(), design.ncols());
    columns.for_each_chunk(control, |first, mut chunk| {
        for (mut block, start) in
            chunk.axis_chunks_iter_mut(Axis(1), ROWS).zip((first..).step_by(ROWS))
        {
            let rows = design.slice(s![start..start + block.ncols(), ..]);
            for (out, values) in block.outer_iter_mut().zip(rows.columns()) {
                let out = out.into_slice().expect("a column is contiguous");
                for (i, (out, weight)) in out.iter_mut().zip(&weights[start..]).enumerate() {
                    *out = values[i] * weight;
                }
            }
        }
        Ok(())
    })?;
    Ok(columns)
}

/// The quantile regression of `y` on orthonormal columns.
pub(crate) fn solve(
    basis: &Columns,
    y: &[f64],
    tau: f64,
    solver: Solver,
    control: &Control,
) -> Result<Solution> {
    // A power of two changes no digit, and keeps every square in range.
    let size = typical_size(y.len(), |i| y[i]).max(1e-290 * largest(y));
    let unit = size.max(f64::MIN_POSITIVE).log2().floor().exp2();
    let y: Vec<f64> = y.iter().map(|value| value / unit).collect();
    let start = mm::approach(basis, &y, tau, solver, control)?;
    let mut solution = finish::finish(basis, &y, tau, start, control)?;
    solution.coordinates.iter_mut().chain(&mut solution.residuals).for_each(|value| *value *= unit);
    Ok(solution)
}

/// A residual below this fraction of a typical response is zero but for rounding.
pub(crate) const ROUNDING: f64 = 1e-12;
