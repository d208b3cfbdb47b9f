//! Checks of arguments that several entry points share.

use ndarray::{ArrayView1, ArrayView2};

use crate::error::{Error, Result, invalid};

pub(crate) fn check_tau(tau: f64) -> Result<()> {
    match tau > 0.0 && tau < 1.0 {
        true => Ok(()),
        false => Err(invalid("tau", "a value strictly between 0 and 1", tau)),
    }
}

pub(crate) fn check_count(argument: &'static str, found: usize, subjects: usize) -> Result<()> {
    match found == subjects {
        true => Ok(()),
        false => Err(invalid(argument, format!("an entry for each of {subjects} subjects"), found)),
    }
}

/// One finite value for each subject.
pub(crate) fn check_vector(
    argument: &'static str,
    values: ArrayView1<f64>,
    subjects: usize,
) -> Result<()> {
    check_count(argument, values.len(), subjects)?;
    match values.iter().enumerate().find(|(_, value)| !value.is_finite()) {
        Some((subject, &value)) => Err(Error::NonFinite { argument, subject, cell: vec![], value }),
        None => Ok(()),
    }
}

/// One row of finite values for each subject.
pub(crate) fn check_matrix(
    argument: &'static str,
    values: ArrayView2<f64>,
    subjects: usize,
) -> Result<()> {
    check_count(argument, values.nrows(), subjects)?;
    // This test vectorises; the search for the culprit does not.
    if values.fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    values.indexed_iter().try_for_each(|((subject, column), &value)| match value.is_finite() {
        true => Ok(()),
        false => Err(Error::NonFinite { argument, subject, cell: vec![column], value }),
    })
}
