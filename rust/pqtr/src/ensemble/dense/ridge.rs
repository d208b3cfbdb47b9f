//! Ridge regression on one view at every penalty, with each subject or group left out in closed form.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate, s};

use super::spectrum::{PANEL, Spectrum, decompose, most_rank};
use super::view::View;
use crate::ensemble::adjustment::Adjustment;
use crate::ensemble::family::{Family, by_squared_error};
use crate::error::{Error, Result};
use crate::linalg::{cholesky_and_inverse, gram, product, times_vector};

/// The penalties run from 100 times the mean eigenvalue downwards, in half decades.
const PENALTIES: usize = 17;
/// Added to the residual maker, which is singular where the covariates single a group out.
const JITTER: f64 = 1e-10;

pub(crate) struct Ridge<'a> {
    pub view: View<'a>,
    spectrum: Spectrum,
    /// The covariates' orthonormal columns, and then the view's. A fit keeps a share of each: a filter.
    basis: Array2<f64>,
    penalties: Vec<f64>,
    /// A column for the covariates alone, and then one for each penalty.
    filters: Array2<f64>,
    /// One less each subject's leverage, under each filter.
    slack: Array2<f64>,
    /// Each group of several subjects, under each filter.
    groups: Vec<(Vec<usize>, Vec<Omission>)>,
}

/// Turns the residuals of some subjects into those of the fit without them: `(I − H)⁻¹`, for their block `H`
/// of the hat matrix. It holds the inverse root of that, or of its Woodbury twin if that is smaller.
struct Omission(Array2<f64>);

impl Omission {
    fn new(rows: ArrayView2<f64>, filter: ArrayView1<f64>) -> Result<Self> {
        let root = &rows * &filter.sqrt();
        let mut left = -gram(if rows.nrows() <= rows.ncols() { root.view() } else { root.t() });
        left.diag_mut().mapv_inplace(|entry| entry + 1.0 + JITTER);
        Ok(Self(
            cholesky_and_inverse(left.view()).ok_or(Error::Breakdown("leaving a group out"))?.1,
        ))
    }

    fn missed(
        &self,
        rows: ArrayView2<f64>,
        filter: ArrayView1<f64>,
        residuals: Array1<f64>,
    ) -> Array1<f64> {
        let solve = |right: Array1<f64>| {
            times_vector(self.0.t(), times_vector(self.0.view(), right.view()).view())
        };
        if rows.nrows() <= rows.ncols() {
            return solve(residuals);
        }
        let inner = solve(times_vector(rows.t(), residuals.view()) * filter.sqrt()) * filter.sqrt();
        residuals + times_vector(rows, inner.view())
    }
}

/// The subjects of each of the `groups` are left out together, and any others singly.
pub(crate) fn ridges<'a>(
    views: Vec<View<'a>>,
    adjustment: &Adjustment,
    groups: &[Vec<usize>],
) -> Result<Vec<Ridge<'a>>> {
    let spectra = decompose(&views, &adjustment.least_squares, adjustment.control)?;
    adjustment.control.map(views.into_iter().zip(spectra), |(view, spectrum)| {
        Ridge::new(view, spectrum, adjustment, groups)
    })
}

impl<'a> Ridge<'a> {
    fn new(
        view: View<'a>,
        mut spectrum: Spectrum,
        adjustment: &Adjustment,
        groups: &[Vec<usize>],
    ) -> Result<Self> {
        let base = adjustment.least_squares.basis.vectors.transposed();
        let vectors = std::mem::take(&mut spectrum.vectors);
        let mut basis = Array2::zeros((vectors.nrows(), base.nrows() + vectors.ncols()));
        basis.slice_mut(s![.., ..base.nrows()]).assign(&base.t());
        basis.slice_mut(s![.., base.nrows()..]).assign(&vectors);
        drop(vectors);

        let penalties: Vec<f64> =
            (0..PENALTIES).map(|k| 10_f64.powf(2.0 - 0.5 * k as f64)).collect();
        let (values, mean) = (&spectrum.values, mean_eigenvalue(&spectrum, &view, adjustment));
        let shares = Array2::from_shape_fn((values.len(), 1 + PENALTIES), |(j, k)| match k {
            0 => 0.0,
            _ => values[j] / (values[j] + penalties[k - 1] * mean),
        });
        let filters = concatenate![Axis(0), Array2::ones((base.nrows(), 1 + PENALTIES)), shares];
        let slack = 1.0 + JITTER - product(basis.pow2().view(), filters.view());
        let groups = adjustment.control.map(groups, |group| {
            let rows = basis.select(Axis(0), group);
            let omissions = adjustment
                .control
                .map(filters.columns(), |filter| Omission::new(rows.view(), filter))?;
            Ok((group.clone(), omissions))
        })?;
        Ok(Self { view, spectrum, basis, penalties, filters, slack, groups })
    }

    /// The average over the penalties, without its maps, and the filter that it amounts to.
    pub(crate) fn fit(
        &self,
        adjustment: &Adjustment,
        target: &Array1<f64>,
    ) -> (Family, Array1<f64>) {
        let roots = &adjustment.least_squares.roots;
        let weighted = (adjustment.cleared(target.view()) * roots).insert_axis(Axis(1));
        let kept = &self.filters * &product(self.basis.t(), weighted.view());
        let residuals = &weighted - product(self.basis.view(), kept.view());
        let mut missed = &residuals / &self.slack;
        for (group, omissions) in &self.groups {
            let rows = self.basis.select(Axis(0), group);
            for (k, omission) in omissions.iter().enumerate() {
                let own = omission.missed(
                    rows.view(),
                    self.filters.column(k),
                    residuals.column(k).select(Axis(0), group),
                );
                group.iter().zip(own).for_each(|(&i, value)| missed[[i, k]] = value);
            }
        }
        missed *=
            &roots.mapv(|root| if root > 0.0 { 1.0 / root } else { 0.0 }).insert_axis(Axis(1));
        let members = &missed.slice(s![.., ..1]) - &missed.slice(s![.., 1..]);
        let weights = by_squared_error(adjustment, &missed.column(0).to_owned(), members.view());
        let filter = times_vector(self.filters.slice(s![.., 1..]), weights.view());
        (Family::average(self.view.prior, &self.penalties, members.view(), &weights), filter)
    }

    /// Weights on the subjects, from which [`maps`](View::maps) follow: a row for everyone, and one without each fold.
    pub(crate) fn duals(
        &self,
        adjustment: &Adjustment,
        target: &Array1<f64>,
        filter: ArrayView1<f64>,
        folds: &[Vec<usize>],
    ) -> Result<Array2<f64>> {
        let roots = &adjustment.least_squares.roots;
        let weighted = adjustment.cleared(target.view()) * roots;
        let coordinates = times_vector(self.basis.t(), weighted.view());
        let residuals = weighted - times_vector(self.basis.view(), (&coordinates * &filter).view());
        // A fit without some subjects equals the fit in which their targets are what it predicts for them.
        let without = adjustment.control.map(folds, |fold| {
            let rows = self.basis.select(Axis(0), fold);
            let missed = Omission::new(rows.view(), filter)?.missed(
                rows.view(),
                filter,
                residuals.select(Axis(0), fold),
            );
            Ok(&coordinates - times_vector(rows.t(), missed.view()))
        })?;
        let all: Vec<_> =
            [&coordinates].into_iter().chain(&without).map(|one| one.view()).collect();
        let all = ndarray::stack(Axis(0), &all).expect("the coordinates are equally many") * filter;
        let own = self.basis.ncols() - self.spectrum.values.len()..;
        let shrunk = &all.slice(s![.., own.clone()]) / &self.spectrum.values;
        let Some((landmarks, weights)) = &self.spectrum.landmarks else {
            return Ok(product(shrunk.view(), self.basis.slice(s![.., own]).t()) * roots);
        };
        let mut duals = Array2::zeros((shrunk.nrows(), roots.len()));
        for (&i, found) in landmarks.iter().zip(product(shrunk.view(), weights.t()).columns()) {
            duals.column_mut(i).assign(&(&found * roots[i]));
        }
        Ok(duals)
    }
}

/// Over as many as there could be, so that neither rounding nor a repeated subject changes the penalties.
fn mean_eigenvalue(spectrum: &Spectrum, view: &View, adjustment: &Adjustment) -> f64 {
    spectrum.values.sum() / adjustment.total().min(view.width() as f64)
}

/// About the values that the views hold, given the sizes of the groups.
pub(crate) fn memory(count: usize, cells: usize, groups: &[Vec<usize>], threads: usize) -> usize {
    let rank = most_rank(count).min(cells);
    let omissions: usize =
        groups.iter().map(|group| PENALTIES * group.len().min(rank).pow(2)).sum();
    let decomposition = 2 * count * rank + 5 * rank * rank;
    let panel = count.saturating_mul(cells).min(PANEL);
    View::MOST * (count * rank + omissions) + panel.max(threads.min(View::MOST) * decomposition)
}
