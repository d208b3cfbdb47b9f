//! What may be done to a subject's cells before they are weighed.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewMut2, Axis, Zip, s};

use crate::control::Control;
use crate::ensemble::Arrays;
use crate::error::Result;
use crate::linalg::{
    cholesky_and_inverse, eigenvalues, largest, product, symmetric_eigen, vectorised,
};
use crate::tensor::{MIRRORED, Source, Working, cells, check_subject};

/// A cell is drawn in beyond this many mean absolute deviations.
const LIMIT: f64 = 3.0;
/// The share of the mean matrix that is mixed into each subject's, so that a singular one has a logarithm.
const SHRINKAGE: f64 = 0.05;
/// So many subjects must be positive semi-definite, to within this share of the mean matrix.
const PROBED: usize = 8;
const INDEFINITE: f64 = 0.02;

/// The cells that a [`DistributionModel`](super::DistributionModel) is linear in.
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    /// The arrays as they are.
    Given,
    /// Each cell's deviation `d` from its centre becomes `d / √(1 + (d / limit)²)`, in the same unit.
    Clipped {
        /// For each cell.
        centre: ArrayD<f64>,
        /// For each cell; 0 for one that did not vary.
        limit: ArrayD<f64>,
    },
    /// A positive definite matrix `X` becomes `log(R X R)`, in the tangent space at the mean matrix.
    Tangent {
        /// The inverse square root of the mean matrix.
        root: Array2<f64>,
        /// Whether the diagonal is set to 1 first, as for correlation matrices that were saved without it.
        unit_diagonal: bool,
    },
}

impl Cells {
    /// Its name in lower case, as the manual gives it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Given => "given",
            Self::Clipped { .. } => "clipped",
            Self::Tangent { .. } => "tangent",
        }
    }

    /// The alternatives that these arrays allow.
    pub(super) fn candidates(arrays: &Arrays, control: &Control) -> Result<Vec<Self>> {
        Ok([Self::clipped(arrays, control)?].into_iter().chain(Self::tangent(arrays)?).collect())
    }

    /// Centres and limits from a few steps of Huber's method, so that glitches do not set their own limit.
    fn clipped(arrays: &Arrays, control: &Control) -> Result<Self> {
        const WIDTH: usize = 512;
        let shares = &arrays.masses / arrays.masses.sum();
        let mut centre = Array1::zeros(arrays.x.cells());
        let mut limit = Array1::from_elem(centre.len(), f64::MAX);
        for _ in 0..3 {
            let (mut shifts, mut sizes) = (vec![0.0; centre.len()], vec![0.0; centre.len()]);
            arrays.x.scan(|first, rows| {
                let parts = shifts
                    .chunks_mut(WIDTH)
                    .zip(sizes.chunks_mut(WIDTH))
                    .zip(rows.axis_chunks_iter(Axis(1), WIDTH));
                control.each(parts.enumerate(), |(k, ((shifts, sizes), rows))| {
                    let (centre, limit) =
                        (&cells(&centre)[k * WIDTH..], &cells(&limit)[k * WIDTH..]);
                    for (row, share) in rows.outer_iter().zip(shares.slice(s![first..])) {
                        let inputs = cells(&row).iter().zip(centre).zip(limit);
                        let sums = shifts.iter_mut().zip(sizes.iter_mut());
                        vectorised(
                            #[inline(always)]
                            || {
                                for ((shift, size), ((value, centre), limit)) in sums.zip(inputs) {
                                    let deviation =
                                        share * (value - centre).min(*limit).max(-limit);
                                    *shift += deviation;
                                    *size += deviation.abs();
                                }
                            },
                        );
                    }
                })
            })?;
            (centre, limit) = (centre + Array1::from(shifts), Array1::from(sizes) * LIMIT);
        }
        limit
            .zip_mut_with(&arrays.per_unit, |limit, &per_unit| *limit *= f64::from(per_unit > 0.0));
        Ok(Self::Clipped {
            centre: arrays.whole(centre.view()) + &arrays.mean,
            limit: arrays.whole(limit.view()),
        })
    }

    fn tangent(arrays: &Arrays) -> Result<Option<Self>> {
        let &[rows, columns] = arrays.x.shape() else { return Ok(None) };
        let varying = arrays.per_unit.iter().filter(|&&own| own > 0.0).count();
        if rows != columns
            || rows < 2
            || arrays.mean.shape() != [rows, rows]
            || varying < rows * (rows - 1)
        {
            return Ok(None);
        }
        let mut mean = matrix(cells(&arrays.mean), rows).to_owned();
        let unit_diagonal = mean.diag().iter().all(|&entry| entry == 0.0);
        mean.diag_mut().mapv_inplace(|entry| if unit_diagonal { 1.0 } else { entry });
        if !is_symmetric(mean.view()) || cholesky_and_inverse(mean.view()).is_none() {
            return Ok(None);
        }
        let root = function_of(mean.view(), |value| 1.0 / value.sqrt())?;
        let mut is_definite = root.iter().all(|entry| entry.is_finite());
        let probed: Vec<usize> =
            (0..arrays.masses.len()).filter(|&i| arrays.masses[i] > 0.5).take(PROBED).collect();
        arrays.x.for_each_batch(&probed, |_, rows| {
            for row in rows.outer_iter() {
                let own = &matrix(cells(&row), columns) + &mean;
                is_definite = is_definite
                    && is_symmetric(own.view())
                    && eigenvalues(between(&root, own.view()).view())?[columns - 1] > -INDEFINITE;
            }
            Ok(())
        })?;
        Ok(is_definite.then_some(Self::Tangent { root, unit_diagonal }))
    }

    /// Whether it suits subjects of this shape.
    pub(super) fn suits(&self, shape: &[usize]) -> bool {
        match self {
            Self::Given => true,
            Self::Clipped { centre, limit } => centre.shape() == shape && limit.shape() == shape,
            Self::Tangent { root, .. } => root.is_square() && root.shape() == shape,
        }
    }

    /// The subjects of `x` in these cells, converted as they are read.
    pub(super) fn of<'a>(&'a self, x: &'a dyn Source, control: &Control) -> Working<'a> {
        let limits = match self {
            Self::Clipped { centre, limit } => {
                [centre, limit].map(|own| own.flatten().into_owned())
            }
            _ => Default::default(),
        };
        let convert = move |subject: usize, given: &[f64], out: &mut [f64]| {
            check_subject(subject, given, x.shape())?;
            match self {
                Self::Given => out.copy_from_slice(given),
                Self::Clipped { .. } => clip(given, cells(&limits[0]), cells(&limits[1]), out),
                Self::Tangent { root, unit_diagonal } => {
                    let mut own = matrix(given, root.nrows()).to_owned();
                    own.diag_mut().mapv_inplace(|entry| if *unit_diagonal { 1.0 } else { entry });
                    let logarithm =
                        |value: f64| ((1.0 - SHRINKAGE) * value.max(0.0) + SHRINKAGE).ln();
                    let found = function_of(between(root, own.view()).view(), logarithm)?;
                    ArrayViewMut2::from_shape(root.dim(), out)
                        .expect("a whole matrix")
                        .assign(&found);
                }
            }
            Ok(())
        };
        Working::new(x, x.shape(), Box::new(convert), control)
    }
}

fn clip(given: &[f64], centre: &[f64], limit: &[f64], out: &mut [f64]) {
    vectorised(
        #[inline(always)]
        || {
            for (out, (value, (centre, limit))) in
                out.iter_mut().zip(given.iter().zip(centre.iter().zip(limit)))
            {
                let scaled = ((value - centre) / limit.max(f64::MIN_POSITIVE)).clamp(-1e100, 1e100);
                *out = limit * scaled / (1.0 + scaled * scaled).sqrt();
            }
        },
    );
}

fn matrix(values: &[f64], rows: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((rows, rows), values).expect("a whole matrix")
}

fn is_symmetric(matrix: ArrayView2<f64>) -> bool {
    let size = largest(cells(&matrix));
    Zip::from(matrix).and(matrix.t()).all(|a, b| (a - b).abs() <= MIRRORED * size)
}

/// `root · matrix · root`
fn between(root: &Array2<f64>, matrix: ArrayView2<f64>) -> Array2<f64> {
    product(product(root.view(), matrix).view(), root.view())
}

/// A symmetric matrix with `function` applied to its eigenvalues.
fn function_of(matrix: ArrayView2<f64>, function: impl Fn(f64) -> f64) -> Result<Array2<f64>> {
    let (values, vectors) = symmetric_eigen(matrix)?;
    Ok(product(
        (&vectors.t() * &values.into_iter().map(function).collect::<Array1<f64>>()).view(),
        vectors.view(),
    ))
}
