//! The subjects of an ensemble: their masses, their covariates and their folds.

use ndarray::{Array1, Array2};

use super::adjustment::Adjustment;
use super::arrays::Arrays;
use super::dense::{View, ridges};
use crate::control::Control;
use crate::error::Result;
use crate::study::{Data, Partition, Sample};
use crate::tensor::Neighbours;

pub(crate) struct Cohort<'a> {
    pub adjustment: Adjustment<'a>,
    pub partition: &'a Partition,
    pub(super) neighbours: &'a Neighbours,
    /// A row of masses for everyone, and then one without each fold.
    pub(super) masses: Array2<f64>,
}

impl<'a> Cohort<'a> {
    /// The arrays come with it, since they say how far to trust each subject.
    pub(crate) fn with_arrays(
        data: &Data<'a>,
        partition: &'a Partition,
        control: &'a Control,
    ) -> Result<(Self, Arrays<'a>)> {
        // Faults of the outcomes and the covariates show before the arrays are read.
        Sample::all_and_each_fold(data, &partition.fold_of, control)?;
        let arrays = Arrays::new(data.x, data.masses_or_ones().view(), control)?;
        Ok((Self::new(data, &arrays, partition, control)?, arrays))
    }

    pub(crate) fn new(
        data: &Data<'a>,
        arrays: &Arrays,
        partition: &'a Partition,
        control: &'a Control,
    ) -> Result<Self> {
        let trusted = &data.with_masses(arrays.masses.view());
        let samples = Sample::all_and_each_fold(trusted, &partition.fold_of, control)?;
        let masses = Array2::from_shape_fn((samples.len(), data.y.len()), |(sample, i)| {
            if samples[sample].left_out == Some(partition.fold_of[i]) {
                0.0
            } else {
                arrays.masses[i]
            }
        });
        let adjustment = Adjustment::new(data, samples, arrays.masses.clone(), control)?;
        Ok(Self { adjustment, partition, neighbours: data.neighbours, masses })
    }

    /// A quick held-out index for any target: ridge regression on the standardised cells.
    pub(crate) fn pilot<'s>(
        &'s self,
        arrays: &'s Arrays<'s>,
    ) -> Result<impl Fn(&Array1<f64>) -> Array1<f64> + use<'s, 'a>> {
        let ridges =
            ridges(vec![View::standardised(arrays)], &self.adjustment, &self.partition.groups)?;
        Ok(move |target: &Array1<f64>| ridges[0].fit(&self.adjustment, target).0.index.held_out)
    }
}
