//! The cells inside a mask as plain vectors, so that thousands of draws spend nothing on the others.

use ndarray::ArrayD;

use crate::checks::check_memory;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::study::Data;
use crate::tensor::{AxisOrder, Cropped, Source, Working, explain_non_finite};

/// Where the cells that a job reads lie in a subject's array.
pub(super) struct Inside<'a> {
    pub whole: &'a Data<'a>,
    is_gathered: bool,
}

impl Inside<'_> {
    /// Runs `job` on a copy of the cells in the mask, or on the arrays if they have none or it would be large.
    pub(super) fn with<T>(
        whole: &Data,
        control: &Control,
        job: impl FnOnce(&Data, Inside) -> Result<T>,
    ) -> Result<T> {
        let cropped =
            Cropped::new(whole.x).filter(|_| Working::holds(whole.y.len(), whole.cells()));
        let Some(x) = &cropped else { return job(whole, Inside { whole, is_gathered: false }) };
        let places: Vec<usize> = match x.mask() {
            Some(mask) => mask.iter().enumerate().filter(|own| *own.1).map(|own| own.0).collect(),
            None => (0..whole.cells()).collect(),
        };
        check_memory((whole.y.len() * places.len()) as f64)?;
        let x = &Working::gathered(x, &places, control).held()?;
        job(&Data { x, ..*whole }, Inside { whole, is_gathered: true }).map_err(|error| match error
        {
            Error::NonFinite { argument: "X", .. } => explain_non_finite(whole.x, |_| true),
            other => other,
        })
    }

    /// An array like one subject, from a value for each cell that was read in this `order`.
    pub(super) fn shaped(&self, values: Vec<f64>, order: &AxisOrder, outside: f64) -> ArrayD<f64> {
        let Some(mask) = self.whole.x.mask().filter(|_| self.is_gathered) else {
            return order.unflatten(values, self.whole.x.shape());
        };
        let mut values = values.into_iter();
        let cells =
            mask.iter().map(|&inside| inside.then(|| values.next()).flatten().unwrap_or(outside));
        ArrayD::from_shape_vec(mask.shape(), cells.collect()).expect("a value for each cell")
    }
}
