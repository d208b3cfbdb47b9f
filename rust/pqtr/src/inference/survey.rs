//! What inference must know of the arrays first: whom to trust, each cell's size, and each subject's noise.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, s};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, largest, product, times_vector};
use crate::study::{Data, trust};
use crate::tensor::{
    AxisOrder, Totals, TotalsRequest, cells, inner_products, squared_distances, totals,
};

/// A cell is idle if the covariates leave less than this fraction of its sum of squares.
const EXPLAINED: f64 = 1e-11;
/// What is left of a vector of length 1 is rounding below this.
pub(super) const ROUNDING: f64 = 1e-7;
/// Wild subjects hide one another, so the search for them is repeated up to this often.
const ROUNDS: usize = 3;
/// A linear model of the noise may go below zero, so it stops at this fraction of the mean.
const QUIETEST: f64 = 0.1;

pub(super) struct Survey {
    /// The factor on each subject's weight: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// The sampling weights, times that.
    pub weights: Array1<f64>,
    /// An orthonormal basis for what is adjusted for, with each row times the root of its weight.
    pub fixed: Columns,
    /// The order of the cells in every flat series of them.
    pub order: AxisOrder,
    /// One over the length of what `fixed` leaves of each cell, or 0.
    pub scales: Vec<f64>,
    mean: ArrayD<f64>,
    /// The cells' coordinates on `fixed`, about their mean.
    coordinates: Array2<f64>,
    /// Each subject's squared distance from the mean: in the given units, the cells' own, and those of `scales`.
    distances: Array2<f64>,
}

impl Survey {
    /// Given the weights, `design` has a row of about unit length for each series to adjust for.
    pub(super) fn new(
        data: &Data,
        design: impl Fn(&Array1<f64>) -> Array2<f64>,
        control: &Control,
    ) -> Result<Self> {
        let given = data.sampling_weights();
        let under = |trust: Array1<f64>| {
            let weights = &given * &trust;
            let rows = design(&weights) * weights.sqrt();
            let fixed =
                Basis::new(Columns::from_transposed(rows.view()), |_, _| ROUNDING, control)?;
            Self::under(data, trust, weights, fixed.vectors, control)
        };
        let mut survey = under(Array1::ones(given.len()))?;
        for _ in 0..ROUNDS {
            // A mis-scaled subject is far off in any units, and one with a wild cell only in the given ones.
            let [first, second] = [0, 1]
                .map(|k| trust(&survey.distances.column(k).sqrt().to_vec(), Some(cells(&given))));
            let found: Array1<f64> = first.into_iter().zip(second).map(|(a, b)| a.min(b)).collect();
            if found == survey.trust {
                break;
            }
            survey = under(found)?;
        }
        Ok(survey)
    }

    fn under(
        data: &Data,
        trust: Array1<f64>,
        weights: Array1<f64>,
        fixed: Columns,
        control: &Control,
    ) -> Result<Self> {
        let (shape, roots) = (data.x.shape(), weights.sqrt());
        let mut series = weights.clone().insert_axis(Axis(0));
        series
            .append(Axis(0), (&fixed.transposed() * &roots).view())
            .expect("a value for each subject");
        let Totals { centre, sums, .. } = weighted_sums(data, series.view(), true, control)?;
        let order = AxisOrder::of(shape, &sums.strides()[1..]);
        let sums = order.flatten_each(sums.view());
        let (shift, squares) = (&sums.row(0) / weights.sum(), sums.row(1 + fixed.count()));
        if (f64::MIN_POSITIVE * f64::EPSILON..1e-280).contains(&largest(&squares.to_vec())) {
            return Err(Error::OutOfRange { argument: "X" });
        }
        let mut coordinates = sums.slice(s![1..=fixed.count(), ..]).to_owned();
        for (mut row, share) in coordinates.outer_iter_mut().zip(fixed.projected(cells(&roots))) {
            row.scaled_add(-share, &shift);
        }
        let varied = &squares - shift.pow2() * weights.sum();
        let left = coordinates.outer_iter().fold(varied.clone(), |left, row| left - row.pow2());
        let [own, adjusted] = [varied, left].map(|part| {
            let inverse = |(&part, &all): (&f64, &f64)| {
                if part > (EXPLAINED * all).max(f64::MIN_POSITIVE) { 1.0 / part } else { 0.0 }
            };
            part.iter().zip(squares).map(inverse).collect::<Vec<f64>>()
        });
        let scales: Vec<f64> = adjusted.iter().map(|inverse| inverse.sqrt()).collect();
        if scales.iter().all(|&scale| scale == 0.0) {
            return Err(Error::NoSignal("no cell of X varies once the covariates are taken out"));
        }
        let mean = centre + order.unflatten(shift.to_vec(), shape);
        let units = [vec![1.0; own.len()], own, adjusted].map(|one| order.unflatten(one, shape));
        let units = units.each_ref().map(|one| one.view());
        let distances = squared_distances(data.x, mean.view(), &units, control)?;
        Ok(Self { trust, weights, fixed, order, scales, mean, coordinates, distances })
    }

    /// How much each subject's cells should vary about their adjusted means, as far as `fixed` predicts that.
    /// The mean is 1.
    pub(super) fn noise(&self, data: &Data, control: &Control) -> Result<Array1<f64>> {
        let Self { weights, fixed, order, coordinates, .. } = self;
        if fixed.count() == 1 {
            return Ok(Array1::ones(weights.len()));
        }
        let scaled = coordinates * &ndarray::aview1(&self.scales);
        let maps: Vec<_> = (scaled.outer_iter())
            .map(|row| {
                order.unflatten((&row * &ndarray::aview1(&self.scales)).to_vec(), data.x.shape())
            })
            .collect();
        let maps: Vec<_> = maps.iter().map(|map| map.view()).collect();
        let products = inner_products(data.x, self.mean.view(), &maps, control)?;

        // Each subject's weighted squared residuals, without forming them.
        let (rows, roots) = (fixed.transposed().reversed_axes(), weights.sqrt());
        let fitted = product(rows, product(scaled.view(), scaled.t()).view());
        let change = (fitted - products * 2.0 * roots.view().insert_axis(Axis(1))) * rows;
        let squares = weights * &self.distances.column(2) + change.sum_axis(Axis(1));
        let slack = (1.0 - rows.pow2().sum_axis(Axis(1))).mapv(|slack| slack.max(ROUNDING.sqrt()));

        let per_root = roots.mapv(|root| if root > 0.0 { 1.0 / root } else { 0.0 });
        let levels = squares / slack;
        let coefficients = times_vector(rows.t(), (&levels * &per_root).view());
        let relative =
            times_vector(rows, coefficients.view()) * per_root * (weights.sum() / levels.sum());
        Ok(relative.mapv(|level| level.max(QUIETEST)))
    }
}

/// The sum of the arrays under each row of `series`.
pub(super) fn weighted_sums(
    data: &Data,
    series: ArrayView2<f64>,
    squares: bool,
    control: &Control,
) -> Result<Totals> {
    let none = Array2::zeros((series.ncols(), 0));
    totals(data.x, TotalsRequest { sums: series.t(), grams: none.view(), squares }, None, control)
}
