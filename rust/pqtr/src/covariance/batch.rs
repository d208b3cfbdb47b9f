//! Each row's equations as they were observed, and as the model expects them to vary.

use ndarray::{Array2, Axis};

use crate::linalg::{gram, inverse, product};

/// Room is made for this many jumps at a time.
const GROWTH: usize = 128;

/// Some consecutive rows. The model's variance of a row's equations is the sum of the outer
/// products of a few **jumps**: what an event at each of some times would have added to them, times
/// the root of the hazard that the time stands for.
pub(crate) struct Batch {
    /// The weighted equations, a row for each row.
    pub scores: Array2<f64>,
    /// The events that the model expects of each row.
    pub expected: Vec<f64>,
    /// Each row's cumulative hazard where it enters and where it ends.
    pub hazards: Vec<[f64; 2]>,
    pub(super) jumps: Array2<f64>,
    /// The row of each jump.
    pub(super) owners: Vec<usize>,
    moments: Moments,
}

/// Sums over rows, under the model.
#[derive(Clone)]
pub(crate) struct Moments {
    /// Of the weighted equations.
    pub variance: Array2<f64>,
    /// Their expected derivatives. This and the information are zero if the model gave no slopes.
    pub jacobian: Array2<f64>,
    information: Array2<f64>,
    /// The variance if a weight stood for so many repeats.
    repeats_variance: Array2<f64>,
}

impl Moments {
    pub(crate) fn of(batches: &[Batch]) -> Self {
        let mut sums = batches[0].moments.clone();
        for Batch { moments, .. } in &batches[1..] {
            sums.variance += &moments.variance;
            sums.jacobian += &moments.jacobian;
            sums.information += &moments.information;
            sums.repeats_variance += &moments.repeats_variance;
        }
        sums
    }

    /// The root's variance over the likelihood estimate's, on average over all directions. It
    /// depends neither on units nor on the coding of covariates.
    pub(crate) fn variance_inflation(&self) -> f64 {
        let inflation = |bread: Array2<f64>| {
            let ratios = bread.dot(&self.repeats_variance).dot(&bread.t()).dot(&self.information);
            ratios.diag().mean().filter(|mean| *mean > 0.0)
        };
        inverse(self.jacobian.view()).and_then(inflation).unwrap_or(f64::INFINITY)
    }
}

/// Takes the rows of a batch in turn: first [`start_row`](Self::start_row), then its parts.
pub(crate) struct BatchBuilder {
    /// For each parameter, which of the values given it follows.
    channels: Vec<usize>,
    /// For each parameter, what the current row multiplies that value by.
    factors: Vec<f64>,
    weights: Vec<f64>,
    scores: Vec<f64>,
    jumps: Vec<f64>,
    slopes: Vec<f64>,
    owners: Vec<usize>,
    expected: Vec<f64>,
    hazards: Vec<[f64; 2]>,
}

impl BatchBuilder {
    pub(crate) fn new(channels: Vec<usize>, rows: usize) -> Self {
        let room = |each: usize| Vec::with_capacity(each * rows);
        Self {
            factors: vec![1.0; channels.len()],
            weights: room(1),
            scores: room(channels.len()),
            jumps: room(3 * channels.len()),
            slopes: room(3 * channels.len()),
            owners: Vec::with_capacity(3 * rows),
            expected: room(1),
            hazards: Vec::with_capacity(rows),
            channels,
        }
    }

    #[inline]
    pub(crate) fn start_row(&mut self, weight: f64, factors: impl IntoIterator<Item = f64>) {
        self.factors.iter_mut().zip(factors).for_each(|(own, factor)| *own = factor);
        self.weights.push(weight);
        self.scores.resize(self.weights.len() * self.factors.len(), 0.0);
        self.expected.push(0.0);
        self.hazards.push([0.0; 2]);
    }

    #[inline]
    pub(crate) fn observed(&mut self, score: &[f64], hazards: [f64; 2]) {
        let row = self.weights.len() - 1;
        let own = self.scores[row * self.factors.len()..].iter_mut();
        for ((own, &channel), factor) in own.zip(&self.channels).zip(&self.factors) {
            *own = self.weights[row] * score[channel] * factor;
        }
        self.hazards[row] = hazards;
    }

    /// A time that stands for so many expected `events`. `slope` is minus the gradient of its log
    /// hazard, and is empty for a model that has none.
    #[inline(always)]
    pub(crate) fn jump(&mut self, events: f64, jump: &[f64], slope: &[f64]) {
        let row = self.weights.len() - 1;
        let root = (events * self.weights[row]).sqrt();
        let first = self.owners.len() * self.factors.len();
        for (all, values) in [(&mut self.jumps, jump), (&mut self.slopes, slope)] {
            if !values.is_empty() {
                if all.len() == first {
                    all.resize(first + GROWTH * self.factors.len(), 0.0);
                }
                for ((own, &channel), factor) in
                    all[first..].iter_mut().zip(&self.channels).zip(&self.factors)
                {
                    *own = root * values[channel] * factor;
                }
            }
        }
        self.owners.push(row);
        self.expected[row] += events;
    }

    pub(crate) fn finish(mut self) -> Batch {
        let filled = self.owners.len() * self.factors.len();
        self.jumps.truncate(filled);
        self.slopes.truncate(filled);
        let Self { factors, weights, owners, expected, hazards, .. } = self;
        let [scores, mut jumps, slopes] = [self.scores, self.jumps, self.slopes].map(|values| {
            let shape = (values.len() / factors.len(), factors.len());
            Array2::from_shape_vec(shape, values).expect("whole rows")
        });
        let (repeats_variance, information) = (gram(jumps.t()), gram(slopes.t()));
        let jacobian =
            if slopes.is_empty() { information.clone() } else { product(jumps.t(), slopes.view()) };
        let mut variance = repeats_variance.clone();
        if weights.iter().any(|&weight| weight != 1.0 && weight > 0.0) {
            let pairs = jumps.axis_iter_mut(Axis(0)).zip(&owners);
            pairs.for_each(|(mut jump, &row)| jump *= weights[row].sqrt());
            variance = gram(jumps.t());
        }
        let moments = Moments { variance, jacobian, information, repeats_variance };
        Batch { scores, expected, hazards, jumps, owners, moments }
    }
}
