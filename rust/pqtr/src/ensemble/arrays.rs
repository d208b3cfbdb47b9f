//! The arrays as an ensemble sees them: cropped and centred, with each cell's unit and each subject's trust.

use ndarray::{
    ArcArrayD, Array1, Array2, ArrayD, ArrayView1, ArrayViewD, ArrayViewMutD, Axis, Zip, s,
};

use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{lane_sums, largest, vectorised};
use crate::study::trust;
use crate::tensor::{Source, Totals, TotalsRequest, Window, Working, cells, totals};

/// Wild subjects hide one another, so the search for them is repeated up to this often.
const ROUNDS: usize = 3;

pub(crate) struct Arrays<'a> {
    /// The window's cells, less their mean.
    pub x: Working<'a>,
    pub window: Window,
    /// Of the whole arrays.
    pub mean: ArcArrayD<f64>,
    /// One over each cell's unit; 0 for a cell that does not vary.
    pub per_unit: Array1<f64>,
    /// The root mean square of the cells.
    pub spread: f64,
    /// The factor on each subject's mass: 1, unless its array lies far from the others.
    pub trust: Array1<f64>,
    /// The masses, times that.
    pub masses: Array1<f64>,
}

impl<'a> Arrays<'a> {
    pub(crate) fn new(
        source: &'a dyn Source,
        masses: ArrayView1<f64>,
        control: &Control,
    ) -> Result<Self> {
        Self::surveyed(source, masses, ROUNDS, control)
    }

    /// With no search for wild subjects.
    pub(crate) fn trusted(
        source: &'a dyn Source,
        masses: ArrayView1<f64>,
        control: &Control,
    ) -> Result<Self> {
        Self::surveyed(source, masses, 0, control)
    }

    fn surveyed(
        source: &'a dyn Source,
        given: ArrayView1<f64>,
        rounds: usize,
        control: &Control,
    ) -> Result<Self> {
        let none = Array2::zeros((source.count(), 0));
        let request = TotalsRequest { sums: none.view(), grams: none.view(), squares: true };
        let Totals { centre, sums, .. } = totals(source, request, None, control)?;
        let varies =
            Zip::from(sums.index_axis(Axis(0), 0)).and(&centre).map_collect(|squares, centre| {
                (squares / source.count() as f64).sqrt() > 4.0 * f64::EPSILON * centre.abs()
            });
        let window = Window::around(varies.view()).ok_or_else(|| flat(&centre))?;

        let (own, shape) = (window.clone(), window.shape());
        let [first, kept] = [centre.clone(), varies.mapv(f64::from)].map(|all| own.of(all));
        let convert = move |_, all: &[f64], row: &mut [f64]| {
            let all = ArrayViewD::from_shape(source.shape(), all).expect("a whole subject");
            let row = ArrayViewMutD::from_shape(first.shape(), row).expect("a whole window");
            Zip::from(row).and(own.of(all)).and(&first).and(&kept).for_each(
                |to, from, first, kept| {
                    *to = (from - first) * kept;
                },
            );
            Ok(())
        };
        let mut x = Working::new(source, &shape, Box::new(convert), control).held()?;

        let (mut trusted, mut sizes) = (Array1::ones(given.len()), Sizes::new(&x, given, control)?);
        for _ in 0..rounds {
            let found = sizes.trust(&x, given, control)?;
            if found == trusted {
                break;
            }
            (sizes, trusted) = (Sizes::new(&x, (&found * &given).view(), control)?, found);
        }
        let Sizes { mean: shift, per_unit, spread } = sizes;
        if spread == 0.0 {
            return Err(Error::Constant { argument: "X" });
        } else if !(1e-140..1e140).contains(&spread) {
            return Err(Error::OutOfRange { argument: "X" });
        }
        x.subtract(shift.view());
        let mut mean = centre.as_standard_layout().into_owned();
        window.of(mean.view_mut()).iter_mut().zip(shift).for_each(|(mean, shift)| *mean += shift);
        let masses = &trusted * &given;
        Ok(Self { x, window, mean: mean.into(), per_unit, spread, trust: trusted, masses })
    }

    /// Each subject's inner product with a map of the window's cells.
    pub(crate) fn latent(&self, map: ArrayView1<f64>) -> Result<Array1<f64>> {
        Ok(self.x.inner_products(map.insert_axis(Axis(0)))?.remove_axis(Axis(1)))
    }

    /// A map of the window's cells, in an array like one subject.
    pub(crate) fn whole(&self, map: ArrayView1<f64>) -> ArrayD<f64> {
        let values = map.to_shape(self.x.shape()).expect("a whole window");
        self.window.padded(values.view(), self.mean.shape())
    }

    /// Sets the cells that do not vary to 0, since the data say nothing of them.
    pub(crate) fn blank_constant_cells(&self, maps: &mut Array2<f64>) {
        maps.zip_mut_with(&self.per_unit, |value, &own| {
            *value = if own > 0.0 { *value } else { 0.0 }
        });
    }
}

/// Why no cell has a sum of squares: they are constant, or their squares underflow.
fn flat(centre: &ArrayD<f64>) -> Error {
    match largest(cells(centre)) {
        size if size > 0.0 && size < 1e-140 => Error::OutOfRange { argument: "X" },
        _ => Error::Constant { argument: "X" },
    }
}

struct Sizes {
    mean: Array1<f64>,
    per_unit: Array1<f64>,
    spread: f64,
}

impl Sizes {
    /// A cell's unit is its variance over its mean absolute deviation. Unlike the standard deviation, that
    /// is as large for a rare lesion as for a common one, so rare cells are not blown up.
    fn new(x: &Working, masses: ArrayView1<f64>, control: &Control) -> Result<Self> {
        const WIDTH: usize = 1024;
        let shares = &masses / masses.sum();
        let mean = x.sums(shares.view().insert_axis(Axis(0)))?.remove_axis(Axis(0));
        let (mut absolute, mut squares) = (vec![0.0; x.cells()], vec![0.0; x.cells()]);
        x.scan(|first, rows| {
            let parts = absolute
                .chunks_mut(WIDTH)
                .zip(squares.chunks_mut(WIDTH))
                .zip(cells(&mean).chunks(WIDTH));
            control.each(
                parts.zip(rows.axis_chunks_iter(Axis(1), WIDTH)),
                |(((absolute, squares), mean), rows)| {
                    for (row, share) in rows.outer_iter().zip(shares.slice(s![first..])) {
                        let sums = absolute.iter_mut().zip(squares.iter_mut());
                        vectorised(
                            #[inline(always)]
                            || {
                                for ((absolute, squares), (value, mean)) in
                                    sums.zip(cells(&row).iter().zip(mean))
                                {
                                    let size = (value - mean).abs();
                                    *absolute += share * size;
                                    *squares += share * size * size;
                                }
                            },
                        );
                    }
                },
            )
        })?;
        let per_unit = (absolute.iter().zip(&squares).zip(&mean))
            .map(
                |((absolute, &squares), mean)| {
                    if squares.sqrt() > 1e-13 * mean.abs() { absolute / squares } else { 0.0 }
                },
            )
            .collect();
        Ok(Self { mean, per_unit, spread: (squares.iter().sum::<f64>() / x.cells() as f64).sqrt() })
    }

    /// A mis-scaled subject is far off in any units, and one with a wild cell only in the given ones.
    fn trust(
        &self,
        x: &Working,
        masses: ArrayView1<f64>,
        control: &Control,
    ) -> Result<Array1<f64>> {
        let mut distances = Array2::zeros((masses.len(), 2));
        x.scan(|first, rows| {
            let mut own = distances.slice_mut(s![first..first + rows.nrows(), ..]);
            let parts = own
                .axis_chunks_iter_mut(Axis(0), x.piece())
                .zip(rows.axis_chunks_iter(Axis(0), x.piece()));
            control.each(parts, |(mut distances, rows)| {
                for (mut both, row) in distances.outer_iter_mut().zip(rows.outer_iter()) {
                    let inputs = [cells(&row), cells(&self.mean), cells(&self.per_unit)];
                    let squares = vectorised(
                        #[inline(always)]
                        || {
                            lane_sums(inputs, |[value, mean, per_unit]| {
                                [(value - mean).powi(2), ((value - mean) * per_unit).powi(2)]
                            })
                        },
                    );
                    both.assign(&ndarray::aview1(&squares).sqrt());
                }
            })
        })?;
        let masses = masses.to_vec();
        let [given, standard] = [0, 1].map(|k| trust(&distances.column(k).to_vec(), Some(&masses)));
        Ok(given.into_iter().zip(standard).map(|(given, standard)| given.min(standard)).collect())
    }
}
