//! The median regression from which a continuous family finds its start.

use ndarray::Array1;

use crate::error::Result;
use crate::qest::equations::assembly::Assembly;
use crate::qest::response::Rows;
use crate::quantile::{ROUNDING, rough_quantile, typical_size};

pub(super) struct MedianFit {
    pub coordinates: Array1<f64>,
    /// The distance between the 30% and the 70% residual.
    pub width: f64,
    /// The median response.
    pub centre: f64,
    /// Whether most rows lie on it.
    pub is_exact: bool,
}

impl MedianFit {
    /// Under censoring or truncation a regression would say little, so it has no slopes.
    pub(super) fn new(assembly: &Assembly, rows: &Rows) -> Result<Self> {
        let in_use =
            |values: &[f64], i: usize| if rows.weights[i] > 0.0 { values[i] } else { f64::NAN };
        let centre = rough_quantile(rows.len(), 0.5, |i| in_use(&rows.y, i)).unwrap_or(0.0);
        let (coordinates, residuals) = match rows.is_complete() {
            true => assembly.design.quantile_fit(&rows.y, 0.5, assembly.control)?,
            false => {
                (centre * assembly.design.constant(), rows.y.iter().map(|y| y - centre).collect())
            }
        };
        let residual = |i: usize| in_use(&residuals, i);
        let [low, high] =
            [0.3, 0.7].map(|p| rough_quantile(rows.len(), p, residual).unwrap_or(0.0));
        let size = typical_size(rows.len(), |i| in_use(&rows.y, i));
        let on_fit = (0..rows.len()).filter(|&i| residual(i).abs() <= ROUNDING * size).count();
        // Rows on the fit can fill the middle of a small sample.
        let width = (high - low).max(0.5 * typical_size(rows.len(), residual));
        Ok(Self { coordinates, width, centre, is_exact: 2 * on_fit > rows.used() })
    }
}
