//! What was observed of each row.

use ndarray::{ArrayView1, ArrayView2};

use crate::checks::{View, check_count, check_memory, check_vector, check_weights};
use crate::covariance::number_clusters;
use crate::error::{Error, Result, invalid};

/// The responses, and how they were observed. Build it with `..Response::new(y)`.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    /// The response, or the time at which it was censored.
    pub y: View<'a, f64>,
    /// False where the response is only known to exceed `y`.
    pub event: Option<View<'a, bool>>,
    /// The value that a response had to exceed to be in the data; `-∞` for none. A row that
    /// enters as it ends is left out.
    pub entry: Option<View<'a, f64>>,
    /// Sampling weights. Their scale changes nothing.
    pub weights: Option<View<'a, f64>>,
    /// Added to the log mean of a family of counts.
    pub offset: Option<View<'a, f64>>,
    /// A label for each row. Rows that share one, such as a patient's, need not be independent.
    pub cluster: Option<&'a [usize]>,
}

impl<'a> Response<'a> {
    /// Complete, unweighted data.
    pub fn new(y: ArrayView1<'a, f64>) -> Self {
        Self { y, event: None, entry: None, weights: None, offset: None, cluster: None }
    }
}

/// A checked response, with the defaults filled in.
#[derive(Clone)]
pub(super) struct Rows {
    pub y: Vec<f64>,
    pub event: Vec<bool>,
    pub entry: Vec<f64>,
    /// Those that are not zero have a mean of 1.
    pub weights: Vec<f64>,
    pub offset: Vec<f64>,
    /// Numbered from 0.
    pub clusters: Option<Vec<usize>>,
    /// If times were rounded: for each row, the two between which any event fell. `y` is their middle.
    pub intervals: Option<Vec<[f64; 2]>>,
}

impl Rows {
    pub(super) fn new(response: &Response) -> Result<Self> {
        let count = response.y.len();
        check_vector("y", response.y, count)?;
        response.offset.map_or(Ok(()), |offset| check_vector("offset", offset, count))?;
        response.weights.map_or(Ok(()), |weights| check_weights(weights, count))?;
        let filled = |values: Option<View<f64>>, default| {
            values.map_or(vec![default; count], |v| v.to_vec())
        };
        let mut rows = Self {
            y: response.y.to_vec(),
            event: response.event.map_or(vec![true; count], |event| event.to_vec()),
            entry: filled(response.entry, f64::NEG_INFINITY),
            weights: filled(response.weights, 1.0),
            offset: filled(response.offset, 0.0),
            clusters: response.cluster.map(|labels| number_clusters(labels, count)).transpose()?,
            intervals: None,
        };
        check_count("event", rows.event.len(), count)?;
        check_count("entry", rows.entry.len(), count)?;
        if let Some(i) = (0..count).find(|&i| rows.entry[i] > rows.y[i] || rows.entry[i].is_nan()) {
            let found = format!("{} and {}", rows.entry[i], rows.y[i]);
            return Err(invalid("entry", "a value below the response", found).for_subject(i));
        }
        (0..count).filter(|&i| rows.entry[i] == rows.y[i]).for_each(|i| rows.weights[i] = 0.0);
        let scale = rows.used() as f64 / rows.weights.iter().sum::<f64>();
        rows.weights.iter_mut().filter(|weight| **weight > 0.0).for_each(|weight| *weight *= scale);
        Ok(rows)
    }

    pub(super) fn len(&self) -> usize {
        self.y.len()
    }

    /// The rows of positive weight.
    pub(super) fn used(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.event.iter().all(|&event| event) && self.entry.iter().all(|entry| entry.is_infinite())
    }

    /// With every time on another scale.
    pub(super) fn transformed(&self, transform: impl Fn(f64) -> f64) -> Self {
        let each = |values: &[f64]| values.iter().map(|&value| transform(value)).collect();
        let intervals = self
            .intervals
            .as_ref()
            .map(|all| all.iter().map(|ends| ends.map(&transform)).collect());
        Self { y: each(&self.y), entry: each(&self.entry), intervals, ..self.clone() }
    }

    /// The responses that were observed, and count.
    pub(super) fn event_values(&self) -> Vec<f64> {
        (0..self.len())
            .filter(|&i| self.event[i] && self.weights[i] > 0.0)
            .map(|i| self.y[i])
            .collect()
    }

    /// Refuses data that cannot determine so many parameters.
    pub(super) fn check_room(&self, parameters: usize) -> Result<()> {
        if parameters >= self.used() {
            return Err(Error::TooManyCoefficients {
                coefficients: parameters,
                subjects: self.used(),
            });
        }
        match self.event_values().is_empty() {
            true => Err(invalid("event", "at least one event", "only censored rows")),
            false if self.y.iter().all(|&y| y == self.y[0]) => {
                Err(Error::Constant { argument: "y" })
            }
            false => Ok(()),
        }
    }

    pub(super) fn check_y(&self, expected: &str, allowed: impl Fn(f64) -> bool) -> Result<()> {
        match self.y.iter().position(|&y| !allowed(y)) {
            Some(i) => Err(invalid("y", expected, self.y[i]).for_subject(i)),
            None => Ok(()),
        }
    }
}

pub(super) fn check_levels(levels: &[f64], rows: usize) -> Result<()> {
    check_memory(rows as f64 * levels.len() as f64)?;
    match levels.iter().find(|&&p| !(p > 0.0 && p < 1.0)) {
        Some(p) => Err(invalid("p", "values strictly between 0 and 1", p)),
        None => Ok(()),
    }
}

/// Values at which to evaluate a distribution may be infinite.
pub(super) fn check_not_nan(y: ArrayView1<f64>) -> Result<()> {
    match y.iter().position(|value| value.is_nan()) {
        Some(subject) => {
            Err(Error::NonFinite { argument: "y", subject, cell: vec![], value: f64::NAN })
        }
        None => Ok(()),
    }
}

/// A design of `width` finite columns.
pub(super) fn check_design(design: ArrayView2<f64>, width: usize) -> Result<()> {
    if design.ncols() != width {
        return Err(invalid("design", format!("{width} columns"), design.ncols()));
    }
    crate::checks::check_matrix("design", design, design.nrows())
}

pub(super) fn refuse_offset(response: &Response) -> Result<()> {
    response.offset.map_or(Ok(()), |_| {
        Err(invalid(
            "offset",
            "none, since only the Poisson family and the negative binomial take one",
            "an offset",
        ))
    })
}
