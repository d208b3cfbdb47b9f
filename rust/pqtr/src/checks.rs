//! Checks of arguments that several entry points share.

use ndarray::{ArrayBase, ArrayView1, ArrayView2, Ix1, ViewRepr};

use crate::error::{Error, Result, invalid, tuple};

/// An `ArrayView` with its element type spelled out, which lets its lifetime shrink.
pub(crate) type View<'a, T, D = Ix1> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// Refuses work that holds about this many values if the system would not grant them, since a failed
/// allocation later would abort the process. The trial touches no page.
pub(crate) fn check_memory(values: f64) -> Result<()> {
    let (bytes, mut trial) = (values * size_of::<f64>() as f64, Vec::<u8>::new());
    let granted = bytes < 1e8 || trial.try_reserve_exact(bytes as usize).is_ok();
    std::hint::black_box(&trial);
    if granted { Ok(()) } else { Err(Error::Memory { bytes }) }
}

/// As [`check_memory`], for some `copies` of a table and a few square matrices of its width.
pub(crate) fn check_table_memory((rows, width): (usize, usize), copies: usize) -> Result<()> {
    check_memory((rows * copies + 6 * width.min(rows)) as f64 * (width + 4) as f64)
}

pub(crate) fn check_probability(argument: &'static str, value: f64) -> Result<()> {
    match value > 0.0 && value < 1.0 {
        true => Ok(()),
        false => Err(invalid(argument, "a value strictly between 0 and 1", value)),
    }
}

pub(crate) fn check_count(argument: &'static str, found: usize, subjects: usize) -> Result<()> {
    match found == subjects {
        true => Ok(()),
        false => Err(invalid(argument, format!("an entry for each of {subjects} subjects"), found)),
    }
}

pub(crate) fn check_shape(
    argument: &'static str,
    expected: &[usize],
    found: &[usize],
) -> Result<()> {
    match found == expected {
        true => Ok(()),
        false => Err(invalid(
            argument,
            format!("one subject's shape, {}", tuple(expected)),
            tuple(found),
        )),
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

/// One finite weight for each subject, none negative.
pub(crate) fn check_weights(weights: ArrayView1<f64>, subjects: usize) -> Result<()> {
    check_vector("weights", weights, subjects)?;
    match weights.iter().enumerate().find(|(_, weight)| **weight < 0.0) {
        Some((i, weight)) => Err(invalid("weights", "no negative value", weight).for_subject(i)),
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

/// Replaces labels by their ranks, and counts the distinct ones.
pub(crate) fn number_labels(
    argument: &'static str,
    labels: &[usize],
    subjects: usize,
) -> Result<(Vec<usize>, usize)> {
    check_count(argument, labels.len(), subjects)?;
    let mut distinct = labels.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let ranks = labels.iter().map(|label| distinct.partition_point(|other| other < label));
    Ok((ranks.collect(), distinct.len()))
}

/// The levels at which to fit.
pub(crate) fn check_taus(taus: &[f64]) -> Result<()> {
    const MOST_LEVELS: usize = 1000;
    if taus.is_empty() {
        return Err(invalid("tau", "at least one value", "none"));
    } else if taus.len() > MOST_LEVELS {
        return Err(invalid("tau", format!("at most {MOST_LEVELS} levels"), taus.len()));
    }
    taus.iter().try_for_each(|&tau| check_probability("tau", tau))
}
