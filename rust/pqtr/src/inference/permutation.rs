//! Does the array matter at a quantile, given the covariates, and where?

use ndarray::{Array2, ArrayD, ArrayView2, Axis, s};

use super::null_distribution::NullDistribution;
use super::resampling::Resampling;
use super::shuffles::{Scheme, Shuffler};
use crate::checks::check_memory;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::largest;
use crate::quantile::Solver;
use crate::study::{Data, Sample};
use crate::tensor::{AxisOrder, TotalsRequest, batch_size, totals};

/// A cell is idle if the covariates leave less than this fraction of its sum of squares.
const EXPLAINED: f64 = 1e-11;

/// The result of a test. A cell's p-values are for its own association with the outcome, and not
/// for its entry in the coefficient array.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermutationTest {
    /// For the array as a whole.
    pub p_value: f64,
    /// Each cell's partial correlation with the subjects' scores; 0 if the cell does not vary.
    pub correlations: ArrayD<f64>,
    /// Corrected for the family-wise error, by the maximum over cells.
    pub cell_p_values: ArrayD<f64>,
    /// Corrected for the false discovery rate.
    pub cell_q_values: ArrayD<f64>,
    /// Not corrected.
    pub uncorrected_p_values: ArrayD<f64>,
    /// How the scores were rearranged.
    pub scheme: Scheme,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
}

/// Tests, at each level, whether the arrays are associated with the outcome given the covariates.
///
/// It rearranges the rank scores of the covariate-only fit, and fits no coefficient array.
///
/// ```
/// use ndarray::{Array3, Axis, s};
/// use pqtr::{Control, Data, Resampling, Subjects};
///
/// let scans = Array3::from_shape_fn((80, 5, 4), |(i, j, k)| ((i * i * (j + 7 * k + 1)) as f64).sin());
/// let x = Subjects::from_array(scans.view(), Axis(0))?;
/// let data = Data::new(&x, scans.slice(s![.., 2, 1]));
/// let tests = pqtr::permutation_test(&data, &[0.5], &Resampling::new(999), &Control::default())?;
/// assert_eq!(tests[0].cell_p_values[[2, 1]], 0.001);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn permutation_test(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    control: &Control,
) -> Result<Vec<PermutationTest>> {
    let control = &data.checked(taus, 32, control)?;
    control.enter(|| {
        let tester = Tester::new(data, resampling, control)?;
        control.expect(taus.len() * tester.batches());
        let test = |&tau: &f64| {
            let scores = tester.sample.rank_scores(tau, Solver::default(), control)?.scores;
            tester.test(scores.into_iter().map(|score| score - (1.0 - tau)).collect())
        };
        taus.iter().map(test).collect()
    })
}

/// Tests the association of the cells with any series of scores.
pub(super) struct Tester<'a> {
    data: &'a Data<'a>,
    resampling: &'a Resampling,
    control: &'a Control,
    pub sample: Sample,
    pub shuffler: Shuffler,
    /// The draws that share a pass.
    batch: usize,
    /// The order of the cells in every flat series of them.
    order: AxisOrder,
    /// One over the length of what the covariates leave of each cell, or 0.
    scales: Vec<f64>,
}

impl<'a> Tester<'a> {
    pub(super) fn new(
        data: &'a Data,
        resampling: &'a Resampling,
        control: &'a Control,
    ) -> Result<Self> {
        data.refuse_weights()?;
        let groups = resampling.checked_groups("permutations", data.y.len())?;
        let sample = Sample::everyone(data, control)?;
        let shuffler = Shuffler::new(sample.base(), groups, control)?;
        let each = data.x.shape().iter().product::<usize>() + data.y.len();
        let batch = batch_size(data.x, resampling.count + 1, each);
        check_memory((batch.max(shuffler.fixed.count()) + 12) as f64 * each as f64)?;
        let sums = sums(data, shuffler.fixed.transposed(), true, control)?;
        let order = AxisOrder::of(data.x.shape(), &sums.strides()[1..]);
        let sums = order.flatten_each(sums.view());
        let (projections, squares) = sums.view().split_at(Axis(0), shuffler.fixed.count());
        let mut left = squares.row(0).to_owned();
        projections.outer_iter().for_each(|row| {
            left.zip_mut_with(&row, |left, projection| *left -= projection * projection)
        });
        let scale = |(&left, &all): (&f64, &f64)| {
            if left > EXPLAINED * all { 1.0 / left.sqrt() } else { 0.0 }
        };
        let scales: Vec<f64> = left.iter().zip(squares).map(scale).collect();
        if (f64::MIN_POSITIVE * f64::EPSILON..1e-280).contains(&largest(&squares.row(0).to_vec())) {
            return Err(Error::OutOfRange { argument: "X" });
        } else if scales.iter().all(|&scale| scale == 0.0) {
            return Err(Error::NoSignal("no cell of X varies once the covariates are taken out"));
        }
        Ok(Self { data, resampling, control, sample, shuffler, batch, order, scales })
    }

    pub(super) fn batches(&self) -> usize {
        (self.resampling.count + 1).div_ceil(self.batch)
    }

    pub(super) fn test(&self, series: Vec<f64>) -> Result<PermutationTest> {
        let Self { data, resampling, control, shuffler, order, .. } = self;
        let observed = shuffler.observed(series)?;
        let mut null = NullDistribution::new(self.scales.clone(), observed.len());
        let mut all = Array2::zeros((self.batch, observed.len()));
        for first in (0..=resampling.count).step_by(self.batch) {
            let mut series = all.slice_mut(s![..self.batch.min(resampling.count + 1 - first), ..]);
            control.map(
                series.axis_chunks_iter_mut(Axis(0), 16).enumerate(),
                |(chunk, rows)| {
                    for (row, draw) in rows.into_outer_iter_mut().zip(first + 16 * chunk..) {
                        let row = row.into_slice().expect("a new array is contiguous");
                        match draw {
                            0 => row.copy_from_slice(&observed),
                            _ => shuffler.draw(&observed, resampling.rng(draw), row),
                        }
                    }
                    Ok(())
                },
            )?;
            let sums = sums(data, series.view(), false, control)?;
            null.add(order.flatten_each(sums.view()).view(), control)?;
            control.advance(1);
        }
        let shaped = |cells: Vec<f64>| order.unflatten(cells, data.x.shape());
        Ok(PermutationTest {
            p_value: null.global_p_value(),
            cell_p_values: shaped(null.family_wise()),
            cell_q_values: shaped(null.false_discovery()),
            uncorrected_p_values: shaped(null.uncorrected()),
            correlations: shaped(null.observed),
            scheme: shuffler.scheme,
            dropped_covariates: self.sample.dropped(),
        })
    }
}

/// The sum of the arrays under each row of `series`.
fn sums(
    data: &Data,
    series: ArrayView2<f64>,
    squares: bool,
    control: &Control,
) -> Result<ArrayD<f64>> {
    let none = Array2::zeros((series.ncols(), 0));
    Ok(totals(
        data.x,
        TotalsRequest { sums: series.t(), grams: none.view(), squares },
        None,
        control,
    )?
    .sums)
}
