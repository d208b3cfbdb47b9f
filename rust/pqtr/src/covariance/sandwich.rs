//! From the rows' equations at the root to a covariance, degrees of freedom and influence.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::batch::{Batch, Moments};
use super::coordinates::Coordinates;
use crate::checks::number_labels;
use crate::control::Control;
use crate::error::{Result, invalid};
use crate::linalg::{cholesky_and_inverse, gram, inverse, product, symmetric_eigen};

/// A residual tells little of a cluster with more leverage than this, and the model's floor takes over.
const MOST_LEVERAGE: f64 = 0.75;
/// The model's floor is half gone at this many effective events. The sandwich's variance is then
/// within about 15% of its own mean.
const FLOOR_HALVED: f64 = 100.0;
/// A cluster is named if it gives this fraction of a parameter's variance.
const INFLUENTIAL: f64 = 1.0 / 3.0;

/// How a covariance is estimated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CovType {
    /// The sandwich with each residual corrected for its leverage (HC2). With few effective events it
    /// is raised to the model's own covariance wherever that is larger. Tests use Student's t.
    #[default]
    Adjusted,
    /// The plain large-sample sandwich, with normal tests.
    Sandwich,
}

/// The cluster of each row, from 0.
pub(crate) fn number_clusters(labels: &[usize], rows: usize) -> Result<Vec<usize>> {
    match number_labels("cluster", labels, rows)? {
        (_, count @ ..2) => Err(invalid("cluster", "at least 2 different labels", count)),
        (clusters, _) => Ok(clusters),
    }
}

/// Estimating equations at their root.
pub(crate) struct Linearised<'a> {
    pub batches: &'a [Batch],
    /// The inverse of the equations' observed Jacobian.
    pub bread: &'a Array2<f64>,
    /// Takes the equations' parameters to the caller's.
    pub forward: &'a Array2<f64>,
    /// The cluster of each row, from 0.
    pub clusters: Option<&'a [usize]>,
    /// The number of rows with a weight.
    pub rows: usize,
    pub control: &'a Control,
}

/// Of the caller's parameters.
pub(crate) struct Uncertainty {
    pub cov: Array2<f64>,
    pub degrees_of_freedom: Array1<f64>,
    /// How far each row moves each parameter, to first order.
    pub influence: Array2<f64>,
    /// The rows of the clusters that carry a parameter.
    pub influential: Vec<usize>,
}

impl Uncertainty {
    pub(crate) fn unknown(rows: usize, parameters: usize) -> Self {
        let [cov, influence] =
            [parameters, rows].map(|rows| Array2::from_elem((rows, parameters), f64::NAN));
        Self {
            cov,
            degrees_of_freedom: Array1::from_elem(parameters, f64::INFINITY),
            influence,
            influential: Vec::new(),
        }
    }

    /// With NaN for each parameter that was dropped.
    pub(crate) fn with_dropped(self, all: &Coordinates) -> Self {
        Self {
            cov: all.matrix(self.cov),
            degrees_of_freedom: all.vector(self.degrees_of_freedom),
            influence: all.columns(self.influence),
            influential: self.influential,
        }
    }
}

/// What the model expects of each cluster.
struct Expectations {
    /// A row for each cluster, with the columns below.
    table: Array2<f64>,
    /// Each parameter's variance.
    totals: Vec<f64>,
}

/// A cluster's part of the variance along its own score.
const LEVERAGE: usize = 0;
const EVENTS: usize = 1;
/// From here on, its part of each parameter's variance.
const VARIANCES: usize = 2;

impl Linearised<'_> {
    pub(crate) fn uncertainty(&self, cov_type: CovType) -> Result<Uncertainty> {
        let pulls = self.forward.dot(self.bread);
        let by_row = stacked(self.batches.iter().map(|batch| &batch.scores));
        let influence = product(by_row.view(), (-&pulls).t());
        let mut scores = self.by_cluster(by_row);
        let mut meat = None;
        let mut degrees_of_freedom = Array1::from_elem(pulls.nrows(), f64::INFINITY);
        let mut influential = Vec::new();
        if let Some(model) = ModelCovariance::new(self) {
            let expected = self.expectations(&model, &scores)?;
            let moves = product(scores.view(), pulls.t());
            influential = self.influential(&expected, moves.as_standard_layout().view());
            if cov_type == CovType::Adjusted {
                let flat = scores.as_slice_mut().expect("the layout is standard");
                for (score, own) in
                    flat.chunks_exact_mut(pulls.ncols()).zip(rows_of(expected.table.view()))
                {
                    let factor = 1.0 / (1.0 - own[LEVERAGE].min(MOST_LEVERAGE)).sqrt();
                    score.iter_mut().for_each(|value| *value *= factor);
                }
                meat = Some(model.raise(gram(scores.t()), expected.fewest_events()));
                degrees_of_freedom = self.degrees_of_freedom(&expected);
            }
        }
        let cov = pulls.dot(&meat.unwrap_or_else(|| gram(scores.t()))).dot(&pulls.t());
        Ok(Uncertainty { cov: (&cov + &cov.t()) / 2.0, degrees_of_freedom, influence, influential })
    }

    fn cluster(&self, row: usize) -> usize {
        self.clusters.map_or(row, |clusters| clusters[row])
    }

    fn by_cluster(&self, rows: Array2<f64>) -> Array2<f64> {
        let Some(clusters) = self.clusters else { return rows };
        let mut sums =
            Array2::zeros((clusters.iter().max().map_or(0, |last| last + 1), rows.ncols()));
        rows.outer_iter()
            .zip(clusters)
            .for_each(|(row, &at)| sums.row_mut(at).scaled_add(1.0, &row));
        sums
    }

    fn expectations(&self, model: &ModelCovariance, scores: &Array2<f64>) -> Result<Expectations> {
        let size = scores.ncols();
        let directions = product(scores.view(), gram(model.whitener.t()).view());
        let directions = directions.as_standard_layout();
        let directions = directions.as_slice().expect("the layout is standard");
        let pulls = self.forward.dot(&model.bread);
        let firsts = self.batches.iter().scan(0, |next, batch| {
            Some((std::mem::replace(next, *next + batch.expected.len()), batch))
        });
        let parts = self.control.map(firsts.collect::<Vec<_>>(), |(first, batch)| {
            let moves = product(batch.jumps.view(), pulls.t());
            let moves = moves.as_standard_layout();
            let mut sums = Array2::zeros((batch.expected.len(), VARIANCES + size));
            let flat = sums.as_slice_mut().expect("the layout is standard");
            let pairs = rows_of(batch.jumps.view()).zip(rows_of(moves.view()));
            for ((jump, moves), &row) in pairs.zip(&batch.owners) {
                let own = &mut flat[row * (VARIANCES + size)..];
                let direction = &directions[self.cluster(first + row) * size..];
                own[LEVERAGE] +=
                    jump.iter().zip(direction).map(|(a, b)| a * b).sum::<f64>().powi(2);
                own[EVENTS] = batch.expected[row];
                own[VARIANCES..].iter_mut().zip(moves).for_each(|(sum, one)| *sum += one * one);
            }
            Ok(sums)
        })?;
        let mut table = self.by_cluster(stacked(parts.iter()));
        let pairs = rows_of(scores.view()).zip(directions.chunks_exact(size));
        for (leverage, (score, direction)) in table.column_mut(LEVERAGE).into_iter().zip(pairs) {
            *leverage /=
                score.iter().zip(direction).map(|(a, b)| a * b).sum::<f64>().max(f64::MIN_POSITIVE);
        }
        let totals =
            column_sums(rows_of(table.view()).map(|row| &row[VARIANCES..]), size, |own| own);
        Ok(Expectations { table, totals })
    }

    /// With clusters, Satterthwaite's, as Bell and McCaffrey take them under a working model.
    fn degrees_of_freedom(&self, expected: &Expectations) -> Array1<f64> {
        let residual = (self.rows - self.bread.nrows()) as f64;
        match self.clusters {
            Some(_) => {
                expected.effective(|_| 1.0).mapv(|count| (count - 1.0).max(1.0).min(residual))
            }
            None => Array1::from_elem(self.forward.nrows(), residual),
        }
    }

    /// By the variance that the model expects of a cluster, or by how far it `moves` the parameters.
    fn influential(&self, expected: &Expectations, moves: ArrayView2<f64>) -> Vec<usize> {
        let observed = column_sums(rows_of(moves), moves.ncols(), |own| own * own);
        let limits: Vec<f64> =
            expected.totals.iter().zip(observed).map(|(a, b)| INFLUENTIAL * a.max(b)).collect();
        let exceeds = |(own, moves): (&[f64], &[f64])| {
            own[VARIANCES..]
                .iter()
                .zip(moves)
                .zip(&limits)
                .any(|((own, one), limit)| own.max(one * one) > *limit)
        };
        let named: Vec<bool> =
            rows_of(expected.table.view()).zip(rows_of(moves)).map(exceeds).collect();
        let rows = self.batches.iter().map(|batch| batch.expected.len()).sum();
        (0..rows).filter(|&row| named[self.cluster(row)]).collect()
    }
}

/// Slices, since ndarray's views cost more than a narrow row's arithmetic.
fn rows_of(matrix: ArrayView2<'_, f64>) -> std::slice::ChunksExact<'_, f64> {
    matrix.to_slice().expect("the layout is standard").chunks_exact(matrix.ncols())
}

fn column_sums<'a>(
    rows: impl Iterator<Item = &'a [f64]>,
    width: usize,
    term: impl Fn(f64) -> f64,
) -> Vec<f64> {
    let mut sums = vec![0.0; width];
    rows.for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, own)| *sum += term(*own)));
    sums
}

fn stacked<'a>(parts: impl Iterator<Item = &'a Array2<f64>>) -> Array2<f64> {
    let parts: Vec<_> = parts.collect();
    let values = parts
        .iter()
        .map(|part| part.as_slice().expect("the layout is standard"))
        .collect::<Vec<_>>()
        .concat();
    let width = parts[0].ncols();
    Array2::from_shape_vec((values.len() / width, width), values).expect("parts have one width")
}

impl Expectations {
    /// Kish's effective number of clusters for each parameter, where a cluster that expects so many
    /// events has this `noise` in its squared score, against a normal one's.
    fn effective(&self, noise: impl Fn(f64) -> f64) -> Array1<f64> {
        let (mut squares, units) = (
            vec![0.0; self.totals.len()],
            Vec::from_iter(self.totals.iter().map(|all| all.recip())),
        );
        for own in rows_of(self.table.view()).filter(|own| own[EVENTS] > 0.0) {
            let (noise, parts) = (noise(own[EVENTS]), own[VARIANCES..].iter().zip(&units));
            squares
                .iter_mut()
                .zip(parts)
                .for_each(|(sum, (own, unit))| *sum += noise * (own * unit).powi(2));
        }
        Array1::from(squares).recip()
    }

    /// The effective number of events behind the worst served parameter.
    fn fewest_events(&self) -> f64 {
        self.effective(|events| 1.0 + 0.5 / events)
            .fold(f64::INFINITY, |least, count| least.min(*count))
    }
}

/// The covariance if the model is true and the rows are independent.
struct ModelCovariance {
    /// `W`, with `W M W' = I` for the variance `M` of the equations.
    whitener: Array2<f64>,
    /// The inverse of the expected Jacobian.
    bread: Array2<f64>,
    /// `L`, where the meat `L L'` gives this covariance with the observed bread; and its inverse.
    root: Array2<f64>,
    inverse_root: Array2<f64>,
}

impl ModelCovariance {
    fn new(equations: &Linearised) -> Option<Self> {
        let Moments { variance, jacobian, .. } = Moments::of(equations.batches);
        let units = variance.diag().mapv(|own| 1.0 / own.sqrt());
        let mut correlation = &variance * &units * units.view().insert_axis(Axis(1));
        correlation.diag_mut().fill(1.0 + 1e-12);
        let whitener = cholesky_and_inverse(correlation.view())?.1 * units;
        let observed = inverse(equations.bread.view())?;
        let jacobian =
            if jacobian.iter().all(|&entry| entry == 0.0) { observed.clone() } else { jacobian };
        // The fit has used up some of the spread from which its own scale is estimated.
        let kept = 1.0 - variance.nrows() as f64 / equations.rows as f64;
        let inverse_root = whitener.dot(&jacobian).dot(equations.bread) * kept.sqrt();
        let (bread, root) = (inverse(jacobian.view())?, inverse(inverse_root.view())?);
        Some(Self { whitener, bread, root, inverse_root })
    }

    /// Angrist and Pischke's rule of the larger variance, in every direction at once. It fades as
    /// the `events` come to show that the smaller one is real.
    fn raise(&self, meat: Array2<f64>, events: f64) -> Array2<f64> {
        let relative = self.inverse_root.dot(&meat).dot(&self.inverse_root.t());
        let Ok((ratios, directions)) = symmetric_eigen(relative.view()) else { return meat };
        let fade = 1.0 / (1.0 + (events / FLOOR_HALVED).powi(2));
        let shortfalls = Array1::from(ratios).mapv(|ratio| (fade * (1.0 - ratio).max(0.0)).sqrt());
        meat + gram((self.root.dot(&directions.t()) * shortfalls).view())
    }
}
