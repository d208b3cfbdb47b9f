//! Missing cells, which take the training subjects' mean.

use ndarray::{Array1, ArrayD, ArrayView1, ArrayViewD, Axis, Zip, s};

use super::subjects::{Source, Subjects, check_size};
use super::working::Working;
use crate::checks::{check_shape, check_weights};
use crate::control::Control;
use crate::error::Result;

/// What [`gaps`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gaps {
    /// Each cell's weighted mean over the subjects in which it is finite; NaN if there are none.
    pub means: ArrayD<f64>,
    /// Each subject's number of cells that are NaN.
    pub counts: Vec<usize>,
}

/// Finds the missing cells, and the values to [fill](Filled) them with.
pub fn gaps(x: &dyn Source, weights: Option<ArrayView1<f64>>, control: &Control) -> Result<Gaps> {
    const WIDTH: usize = 4096;
    check_size(x.count(), x.shape())?;
    weights.map_or(Ok(()), |weights| check_weights(weights, x.count()))?;
    let copy = |_, cells: &[f64], row: &mut [f64]| {
        row.copy_from_slice(cells);
        Ok(())
    };
    let rows = Working::new(x, x.shape(), Box::new(copy), control);
    let weights = weights.map_or_else(|| Array1::ones(x.count()), |own| own.to_owned());
    // For each cell, its running mean and the weight behind that. A constant cell stays exactly constant.
    let (mut running, mut counts) = (Array1::from_elem(rows.cells(), [0.0; 2]), Vec::new());
    rows.scan(|first, batch| {
        counts.extend(
            batch.outer_iter().map(|row| row.iter().filter(|value| value.is_nan()).count()),
        );
        let parts = running
            .axis_chunks_iter_mut(Axis(0), WIDTH)
            .zip(batch.axis_chunks_iter(Axis(1), WIDTH));
        control.each(parts, |(mut running, batch)| {
            for (row, &weight) in
                batch.outer_iter().zip(weights.slice(s![first..])).filter(|own| *own.1 > 0.0)
            {
                Zip::from(&mut running).and(row).for_each(|[mean, total], &value| {
                    if value.is_finite() {
                        *total += weight;
                        *mean += (value - *mean) * (weight / *total);
                    }
                });
            }
        })
    })?;
    let means = running.mapv(|[mean, total]| if total > 0.0 { mean } else { f64::NAN });
    Ok(Gaps {
        means: means.into_shape_with_order(x.shape()).expect("a value for each cell"),
        counts,
    })
}

/// Subjects whose cells take given values where they are NaN. Validation finds those values anew in each fold.
///
/// ```
/// use ndarray::{Axis, array};
/// use pqtr::{Control, Subjects, tensor};
///
/// let (scans, control) = (array![[1., 10.], [f64::NAN, 20.], [3., 60.]], &Control::default());
/// let x = Subjects::from_array(scans.view(), Axis(0))?;
/// let means = tensor::gaps(&x, None, control)?.means;
/// let x = tensor::Filled::new(&x, means.view(), control)?;
/// let sums = tensor::inner_products(&x, (&means * 0.).view(), &[array![1., 1.].into_dyn().view()], control)?;
/// assert_eq!(sums, array![[11.], [22.], [63.]]);
/// # Ok::<(), pqtr::Error>(())
/// ```
pub struct Filled<'a> {
    source: &'a dyn Source,
    rows: Working<'a>,
}

impl<'a> Filled<'a> {
    /// A cell whose mean is NaN was never seen in training, and is 0 for everyone.
    pub fn new(source: &'a dyn Source, means: ArrayViewD<f64>, control: &Control) -> Result<Self> {
        check_shape("X", means.shape(), source.shape())?;
        let means: Vec<f64> = means.iter().copied().collect();
        let fill = move |_, cells: &[f64], row: &mut [f64]| {
            for ((out, &value), &mean) in row.iter_mut().zip(cells).zip(&means) {
                let known = if value.is_nan() { mean } else { value };
                *out = if mean.is_nan() { 0.0 } else { known };
            }
            Ok(())
        };
        Ok(Self { source, rows: Working::new(source, source.shape(), Box::new(fill), control) })
    }
}

impl Source for Filled<'_> {
    fn count(&self) -> usize {
        self.source.count()
    }

    fn shape(&self) -> &[usize] {
        self.source.shape()
    }

    fn mask(&self) -> Option<ArrayViewD<'_, bool>> {
        self.source.mask()
    }

    fn unfilled(&self) -> Option<&dyn Source> {
        Some(self.source)
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        self.rows.for_each_block(visit)
    }
}
