//! Takes the intercept and the covariates out of a series with a value for each subject.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::{Basis, Columns, norm, times_vector};
use crate::quantile::{Solver, order_statistics};
use crate::special::normal_quantile;
use crate::study::{Data, Sample};
use crate::tensor::cells;

/// Where ties leave no median distance, the noise is this fraction of the distances' upper decile.
const TIED_NOISE: f64 = 0.1;
/// A noise below this fraction of the largest residual is rounding.
const ROUNDING: f64 = 1e-12;

pub(crate) struct Adjustment<'a> {
    /// Everyone, and then the subjects outside each fold.
    pub samples: Vec<Sample>,
    pub masses: Array1<f64>,
    /// The intercept, and the centred covariates. A redundant one is all zeros.
    pub design: Array2<f64>,
    pub least_squares: LeastSquares,
    pub control: &'a Control,
}

/// Weighted regression on a design.
pub(crate) struct LeastSquares {
    pub roots: Array1<f64>,
    pub basis: Basis,
}

impl LeastSquares {
    pub(crate) fn new(
        design: &Array2<f64>,
        weights: &Array1<f64>,
        control: &Control,
    ) -> Result<Self> {
        let roots = weights.sqrt();
        let columns = Columns::from_transposed((&design.t() * &roots).view());
        Ok(Self { basis: Basis::new(columns, |_, length| 1e-10 * length, control)?, roots })
    }

    pub(crate) fn coefficients(&self, values: ArrayView1<f64>) -> Array1<f64> {
        self.basis
            .coefficients(&self.basis.vectors.projected(cells(&(&values * &self.roots))))
            .into()
    }
}

impl<'a> Adjustment<'a> {
    pub(super) fn new(
        data: &Data,
        samples: Vec<Sample>,
        masses: Array1<f64>,
        control: &'a Control,
    ) -> Result<Self> {
        let everyone = &samples[0];
        let mut design = Array2::zeros((masses.len(), 1 + data.z.ncols()));
        design.column_mut(0).fill(1.0);
        for &(j, _) in &everyone.covariates {
            design.column_mut(1 + j).assign(&(&data.z.column(j) - everyone.z_mean[j]));
        }
        let least_squares = LeastSquares::new(&design, &masses, control)?;
        Ok(Self { samples, masses, design, least_squares, control })
    }

    pub(crate) fn everyone(&self) -> &Sample {
        &self.samples[0]
    }

    pub(crate) fn total(&self) -> f64 {
        self.everyone().total()
    }

    /// `values` less the design times `coefficients`.
    pub(crate) fn less(&self, values: ArrayView1<f64>, coefficients: &Array1<f64>) -> Array1<f64> {
        &values - times_vector(self.design.view(), coefficients.view())
    }

    /// The residuals of least squares.
    pub(crate) fn cleared(&self, values: ArrayView1<f64>) -> Array1<f64> {
        self.less(values, &self.least_squares.coefficients(values))
    }

    /// The residuals of an exact quantile regression.
    pub(crate) fn about_quantile(&self, values: ArrayView1<f64>, tau: f64) -> Result<Array1<f64>> {
        let (everyone, control) = (self.everyone(), self.control);
        let own = values.select(Axis(0), &everyone.subjects).to_vec();
        let solution = everyone.solve(everyone.base(), own, tau, Solver::default(), control)?;
        Ok(self.less(values, &everyone.basis.coefficients(&solution.coordinates).into()))
    }

    pub(crate) fn quantiles<const N: usize>(
        &self,
        values: ArrayView1<f64>,
        levels: [f64; N],
    ) -> [f64; N] {
        let own = values.select(Axis(0), &self.everyone().subjects).to_vec();
        order_statistics(
            own,
            self.everyone().masses.as_deref(),
            levels.map(|level| level * self.total()),
        )
    }

    pub(crate) fn mean(&self, values: ArrayView1<f64>) -> f64 {
        self.everyone().subjects.iter().map(|&i| self.masses[i] * values[i]).sum::<f64>()
            / self.total()
    }

    pub(crate) fn root_mean_square(&self, values: ArrayView1<f64>) -> f64 {
        norm(cells(&(&values * &self.least_squares.roots))) / self.total().sqrt()
    }

    /// The median absolute deviation, with a floor for tied outcomes.
    pub(crate) fn noise(&self, residuals: ArrayView1<f64>) -> f64 {
        let [median] = self.quantiles(residuals, [0.5]);
        let [middle, high, most] =
            self.quantiles((&residuals - median).abs().view(), [0.5, 0.9, 1.0]);
        match middle.max(TIED_NOISE * high) {
            size if size > ROUNDING * most => size,
            _ => (most / self.total()).max(f64::MIN_POSITIVE),
        }
    }

    /// The normal quantile of each value's mid-rank. Values that differ by rounding are tied.
    pub(crate) fn normal_scores(&self, values: ArrayView1<f64>) -> Array1<f64> {
        let mut order = self.everyone().subjects.clone();
        order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        let (mut scores, mut below, total) = (Array1::zeros(values.len()), 0.0, self.total());
        let rounding = 1e-9 * self.noise(values);
        for tied in order.chunk_by(|&a, &b| values[b] - values[a] <= rounding) {
            let mass: f64 = tied.iter().map(|&i| self.masses[i]).sum();
            let score = normal_quantile((below + 0.5 * mass).clamp(0.5, total - 0.5) / total);
            tied.iter().for_each(|&i| scores[i] = score);
            below += mass;
        }
        scores
    }
}
