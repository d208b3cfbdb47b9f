//! Does the array's effect change with the quantile?

use ndarray::{Array1, Array2, Axis};

use super::permutation::{PermutationTest, Tester};
use super::resampling::Resampling;
use super::scheme::Scheme;
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::add_scaled;
use crate::method::Method;
use crate::quantile::{Solver, sparsity, typical_size};
use crate::special::normal_quantile;
use crate::study::{Data, Folds, RankScores, Sample};

/// Splits into folds whose held-out fits are averaged, so that the result depends less on the seed.
/// Two measure a subject's error too roughly: with very skewed cells, 16% of null data sets are then rejected at 5%.
const SPLITS: u64 = 4;
/// The standard deviation of normal errors, over their median size.
const NORMAL_SPREAD: f64 = 1.4826;

/// Tests whether the arrays' effect has a trend over the levels, against their only shifting the
/// outcome. A cell's correlation is positive if its effect grows with the level.
///
/// Held-out fits of `shift`, best [`RefinedOptions`](crate::RefinedOptions), take out the shift.
/// Each level's rank scores are then scaled so
/// that what is left of the shift cancels between them.
pub fn difference_test(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    shift: &impl Method,
) -> Result<PermutationTest> {
    let control = &data.checked(taus, 1 << 10, shift.control())?;
    if taus.iter().all(|&tau| tau == taus[0]) {
        return Err(invalid("tau", "at least two different levels", format!("only {}", taus[0])));
    }
    let shift = &shift.with_control(control.clone());
    Tester::with(data, resampling, control, |tester| {
        control.expect(tester.batches());
        let groups =
            resampling.groups.clone().filter(|_| tester.shuffler.scheme == Scheme::WholeGroups);
        let left = without_shift(data, groups, resampling.seed, shift)?;
        tester.test(contrast(&Data { y: left.view(), ..*data }, taus, control)?)
    })
}

/// A trend in the levels' rank scores, each over the density there.
fn contrast(data: &Data, taus: &[f64], control: &Control) -> Result<Vec<f64>> {
    let (sample, count) = (Sample::everyone(data, control)?, data.y.len());
    let places: Vec<f64> = taus.iter().map(|&tau| normal_quantile(tau)).collect();
    let middle = places.iter().sum::<f64>() / places.len() as f64;
    let mut contrast = vec![0.0; count];
    let mut unit = None;
    for (&tau, place) in taus.iter().zip(places) {
        let RankScores { scores, residuals } =
            sample.rank_scores(tau, Solver::default(), control)?;
        let sparsity = sparsity(sample.unweighted(&residuals), sample.masses.as_deref(), tau);
        if sparsity <= 0.0 {
            return Err(Error::NoSignal("the outcomes are all tied around one of the levels"));
        }
        let centred = sample.scattered(scores.into_iter().map(|score| score - (1.0 - tau)), count);
        add_scaled(
            &mut contrast,
            (place - middle) * sparsity / *unit.get_or_insert(sparsity),
            &centred,
        );
    }
    Ok(contrast)
}

/// The outcomes less the arrays' cross-fitted shift.
///
/// The shift's own error widens the residuals of unusual subjects, which skewed cells would show as an
/// effect on the spread. So each residual is narrowed by the jackknife's estimate of that error.
fn without_shift(
    data: &Data,
    groups: Option<Vec<usize>>,
    seed: u64,
    method: &impl Method,
) -> Result<Array1<f64>> {
    let folds = Folds { groups, ..Folds::default() };
    let split = |k| Folds { seed: seed.wrapping_mul(SPLITS).wrapping_add(k), ..folds.clone() };
    let shifts = method.held_out(data, &[0.5], &(0..SPLITS).map(split).collect::<Vec<_>>())?;
    let shifts = Array2::from_shape_fn((shifts.len(), data.y.len()), |(k, i)| shifts[k][[i, 0]]);
    let mut left = &data.y - shifts.sum_axis(Axis(0)) / SPLITS as f64;
    let sample = Sample::everyone(&Data { y: left.view(), ..*data }, method.control())?;
    let residuals = sample.rank_scores(0.5, Solver::default(), method.control())?.residuals;
    let residuals = sample.scattered(sample.unweighted(&residuals), left.len());
    let noise = NORMAL_SPREAD * typical_size(residuals.len(), |i| residuals[i]);
    let errors = (shifts / noise).var_axis(Axis(0), 1.0) * (folds.count - 1) as f64;
    for ((left, residual), error) in left.iter_mut().zip(residuals).zip(errors) {
        *left -= residual * (1.0 - 1.0 / (1.0 + error).sqrt());
    }
    Ok(left)
}
