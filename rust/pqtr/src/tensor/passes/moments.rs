//! Means, cross-moments and mode covariances from one pass, for any number of sets of subjects.

use ndarray::{ArcArrayD, Array2, ArrayD, ArrayView2, Axis};

use super::totals::totals;
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::tensor::modes::mode_gram;
use crate::tensor::sources::request::{Totals, TotalsRequest};
use crate::tensor::sources::subjects::Source;

/// The first and second moments of a set of subjects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Moments {
    /// The mean array `X̄`.
    pub mean: ArrayD<f64>,
    /// `Σᵢ rᵢ (Xᵢ − X̄) / n`, for each series `r` of subject weights.
    pub cross: Vec<ArcArrayD<f64>>,
    /// For each axis, the mean outer product of the centred fibres along it.
    pub covariances: Vec<Array2<f64>>,
}

/// The moments of all subjects, with a cross-moment for each column of `weights`.
///
/// ```
/// use ndarray::{Axis, array};
/// use pqtr::{Control, Subjects, tensor};
///
/// let data = array![[1., 10.], [3., 10.]];
/// let x = Subjects::from_array(data.view(), Axis(0))?;
/// let found = tensor::moments(&x, array![[0.], [1.]].view(), &Control::default())?;
/// assert_eq!(found.mean, array![2., 10.].into_dyn());
/// assert_eq!(found.cross[0], array![0.5, 0.].into_dyn());
/// assert_eq!(found.covariances[0], array![[1., 0.], [0., 0.]]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub fn moments(x: &dyn Source, weights: ArrayView2<f64>, control: &Control) -> Result<Moments> {
    if weights.nrows() != x.count() || !weights.iter().all(|weight| weight.is_finite()) {
        let expected = format!("a row of finite values for each of {} subjects", x.count());
        return Err(invalid("weights", expected, format!("{} rows", weights.nrows())));
    }
    let weights = weights.columns().into_iter().map(|column| column.to_vec()).collect();
    let (groups, subjects): (_, &Vec<usize>) = (vec![0; x.count()], &(0..x.count()).collect());
    let everyone = [SubjectSet { left_out: None, subjects, masses: None, weights }];
    Ok(control.enter(|| moments_of_sets(x, &groups, &everyone, true, control))?.remove(0))
}

/// Some subjects, with series of weights that have an entry for each.
pub(crate) struct SubjectSet<'a> {
    /// The group that the set lacks. Folds, and the one whole set beside them, must agree on each
    /// subject's mass, since they share their Gram matrices. Several whole sets need not.
    pub left_out: Option<usize>,
    pub subjects: &'a [usize],
    /// How many times each counts.
    pub masses: Option<&'a [f64]>,
    pub weights: Vec<Vec<f64>>,
}

impl SubjectSet<'_> {
    fn members(&self) -> impl Iterator<Item = (usize, f64)> {
        let mass = |member: usize| self.masses.map_or(1.0, |masses| masses[member]);
        self.subjects.iter().enumerate().map(move |(member, &subject)| (subject, mass(member)))
    }

    fn total(&self) -> f64 {
        self.masses.map_or(self.subjects.len() as f64, |masses| masses.iter().sum())
    }
}

/// The moments of each set. Every subject's products are taken once, however many sets hold it.
pub(crate) fn moments_of_sets(
    x: &dyn Source,
    groups: &[usize],
    sets: &[SubjectSet],
    with_covariances: bool,
    control: &Control,
) -> Result<Vec<Moments>> {
    let (shape, by_group) =
        (x.shape(), sets.iter().filter(|set| set.left_out.is_none()).count() < 2);
    let sums = subject_weights(groups.len(), sets);
    let grams = match with_covariances {
        true => gram_weights(groups, sets, by_group),
        false => Array2::zeros((groups.len(), 0)),
    };
    let request = TotalsRequest { sums: sums.view(), grams: grams.view(), squares: false };
    let Totals { centre, sums, grams } = totals(x, request, None, control)?;

    let sums = sums.into_shared();
    let mut rows = (0..sums.len_of(Axis(0))).map(|row| sums.clone().index_axis_move(Axis(0), row));
    let jobs: Vec<(&SubjectSet, Vec<_>)> =
        sets.iter().map(|set| (set, rows.by_ref().take(1 + set.weights.len()).collect())).collect();
    let control = &control.for_work(sets.len() * centre.len() * shape.iter().sum::<usize>());
    control.map(jobs.into_iter().enumerate(), |(index, (set, mut cross))| {
        let (offset, count) = (cross.remove(0), set.total());
        let is_own = |at: &usize| if by_group { Some(*at) != set.left_out } else { *at == index };
        let covariances = control.map(0..grams.first().map_or(0, Vec::len), |axis| {
            let mut scatter = mode_gram(offset.view(), axis, control)? * -count;
            (0..grams.len()).filter(is_own).for_each(|at| scatter += &grams[at][axis]);
            Ok(scatter * (shape[axis] as f64 / (count * centre.len() as f64)))
        })?;
        Ok(Moments { mean: &centre + &offset, cross, covariances })
    })
}

/// For each set, a column that gives its mean and one that gives each of its cross-moments.
fn subject_weights(subjects: usize, sets: &[SubjectSet]) -> Array2<f64> {
    let probes = sets.iter().map(|set| 1 + set.weights.len()).sum();
    let mut weights = Array2::zeros((subjects, probes));
    let mut columns = weights.columns_mut().into_iter();
    for set in sets {
        let count = set.total();
        if let Some(mut column) = columns.next() {
            set.members().for_each(|(subject, mass)| column[subject] = mass / count);
        }
        for (series, mut column) in set.weights.iter().zip(columns.by_ref()) {
            // Weights that sum to zero give the same result about any centre.
            let pairs = || set.members().zip(series);
            let mean = pairs().map(|((_, mass), weight)| mass * weight).sum::<f64>() / count;
            pairs().for_each(|((i, mass), weight)| column[i] = mass * (weight - mean) / count);
        }
    }
    weights
}

/// The masses, in a column for each group or else for each set.
fn gram_weights(groups: &[usize], sets: &[SubjectSet], by_group: bool) -> Array2<f64> {
    let columns =
        if by_group { groups.iter().max().map_or(0, |last| last + 1) } else { sets.len() };
    let mut weights = Array2::zeros((groups.len(), columns));
    for (index, set) in sets.iter().enumerate() {
        for (subject, mass) in set.members() {
            weights[[subject, if by_group { groups[subject] } else { index }]] = mass;
        }
    }
    weights
}
