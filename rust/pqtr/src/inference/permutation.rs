//! Does the array matter at a quantile, given the covariates, and where?

use ndarray::{Array1, Array2, ArrayD, Axis, s};

use super::clusters::Enhancement;
use super::hazards::Hazards;
use super::inside::Inside;
use super::null_distribution::{NullDistribution, tail};
use super::resampling::Resampling;
use super::scheme::Scheme;
use super::shuffles::{Shuffler, design};
use super::survey::{Survey, weighted_sums};
use crate::checks::{check_memory, check_taus};
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::quantile::Solver;
use crate::study::{Data, Sample};
use crate::tensor::batch_size;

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
    /// Corrected for the family-wise error, by the maximum of the threshold-free cluster enhancement, if
    /// [`clusters`](Resampling::clusters) were asked for.
    pub cluster_p_values: Option<ArrayD<f64>>,
    /// The factor on each subject's weight: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// How the scores were rearranged.
    pub scheme: Scheme,
    /// The covariates that the intercept and the other covariates explain.
    pub dropped_covariates: Vec<usize>,
}

/// Tests, at each level, whether the arrays are associated with the outcome given the covariates.
///
/// It rearranges the rank scores of the covariate-only fit, and fits no coefficient array. For
/// [censored](Data::with_events) times, that fit is Cox's.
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
    check_taus(taus)?;
    let control = &data.checked_with_events(32 * taus.len(), control)?;
    Tester::with(data, resampling, control, |tester| {
        control.expect(taus.len() * tester.batches());
        let sample = &tester.sample;
        let hazards = data.event.map(|_| Hazards::new(data, sample, control)).transpose()?;
        let test = |&tau: &f64| {
            tester.test(match &hazards {
                Some(hazards) => hazards.scores(tau),
                None => {
                    let scores = sample.rank_scores(tau, Solver::default(), control)?.scores;
                    sample.scattered(
                        scores.into_iter().map(|score| score - (1.0 - tau)),
                        data.y.len(),
                    )
                }
            })
        };
        taus.iter().map(test).collect()
    })
}

/// Tests the association of the cells with any series of scores.
pub(super) struct Tester<'a> {
    data: &'a Data<'a>,
    inside: Inside<'a>,
    resampling: &'a Resampling,
    control: &'a Control,
    sample: Sample,
    survey: Survey,
    pub shuffler: Shuffler,
    /// The draws that share a pass.
    batch: usize,
}

impl<'a> Tester<'a> {
    pub(super) fn with<T: Send>(
        data: &Data,
        resampling: &Resampling,
        control: &Control,
        job: impl FnOnce(&Tester) -> Result<T> + Send,
    ) -> Result<T> {
        control.enter(|| {
            Inside::with(data, control, |data, inside| {
                job(&Tester::new(data, inside, resampling, control)?)
            })
        })
    }

    fn new(
        data: &'a Data,
        inside: Inside<'a>,
        resampling: &'a Resampling,
        control: &'a Control,
    ) -> Result<Self> {
        let count = data.y.len();
        let groups = resampling.checked_groups("permutations", count)?;
        let scheme = resampling.scheme.unwrap_or_else(|| Scheme::suited_to(&groups, data.y));
        if scheme == Scheme::WithinGroups && groups.len() == count {
            return Err(invalid("groups", "groups of several subjects to permute within", "none"));
        }
        let groups = if scheme == Scheme::Subjects { vec![(0..count).collect()] } else { groups };
        let sample = Sample::everyone(data, control)?;

        let cells = data.x.shape().iter().product::<usize>();
        let batch = batch_size(data.x, resampling.count + 1, cells + count);
        let between =
            if scheme == Scheme::WholeGroups { sample.base().count() } else { groups.len() };
        let trees = usize::from(resampling.clusters) * (16 + 6 * control.threads());
        check_memory(
            (batch + 5 * (sample.base().count() + between) + 12 + trees) as f64
                * (cells + count) as f64,
        )?;

        let survey =
            Survey::new(data, |weights| design(&sample, scheme, &groups, weights), control)?;
        let (fixed, subjects) = (survey.fixed.count(), sample.y.len());
        if fixed + 2 > subjects {
            return Err(Error::TooManyCoefficients { coefficients: fixed + 1, subjects });
        }
        let shuffler = Shuffler::new(scheme, groups, &survey, survey.noise(data, control)?);
        Ok(Self { data, inside, resampling, control, sample, survey, shuffler, batch })
    }

    pub(super) fn batches(&self) -> usize {
        (self.resampling.count + 1).div_ceil(self.batch)
    }

    pub(super) fn test(&self, scores: Vec<f64>) -> Result<PermutationTest> {
        let Self { data, resampling, control, shuffler, .. } = self;
        let (Survey { order, scales, trust, .. }, whole) = (&self.survey, self.inside.whole);
        let shaped = |cells: Vec<f64>, outside| self.inside.shaped(cells, order, outside);
        let observed = shuffler.observed(scores)?;
        let mut null = NullDistribution::new(scales.clone(), self.sample.y.len());
        let enhancement = || Enhancement::new(whole.neighbours, scales, |cells| shaped(cells, 0.0));
        let mut clusters = resampling.clusters.then(enhancement).transpose()?;
        let mut all = Array2::zeros((self.batch, data.y.len()));
        for first in (0..=resampling.count).step_by(self.batch) {
            let mut series = all.slice_mut(s![..self.batch.min(resampling.count + 1 - first), ..]);
            control.each(
                series.axis_chunks_iter_mut(Axis(0), 16).enumerate(),
                |(chunk, rows)| {
                    for (row, draw) in rows.into_outer_iter_mut().zip(first + 16 * chunk..) {
                        let row = row.into_slice().expect("a new array is contiguous");
                        shuffler.draw(&observed, (draw > 0).then(|| resampling.rng(draw)), row);
                    }
                },
            )?;
            let sums = weighted_sums(data, series.view(), false, control)?.sums;
            let sums = order.flatten_each(sums.view());
            null.add(sums.view(), control)?;
            clusters.iter_mut().try_for_each(|own| own.add(sums.view(), control))?;
            control.advance(1);
        }
        Ok(PermutationTest {
            p_value: null.global_p_value(),
            cell_p_values: shaped(null.family_wise(), 1.0),
            cell_q_values: shaped(null.false_discovery(), 1.0),
            uncorrected_p_values: shaped(null.uncorrected(), 1.0),
            cluster_p_values: clusters
                .map(|own| own.shaped(tail(own.maxima.clone()), whole.x.shape())),
            correlations: shaped(null.observed, 0.0),
            trust: trust.clone(),
            scheme: shuffler.scheme,
            dropped_covariates: self.sample.dropped(),
        })
    }
}
