//! What the first pass is asked for, and what it gives.

use ndarray::{Array2, ArrayD, ArrayView2};

use crate::error::{Result, invalid};

/// The provisional centre is each cell's median over this many subjects.
pub(crate) const CENTRE_SUBJECTS: usize = 3;

/// What to add up. Both matrices have a row for each subject.
#[derive(Clone, Copy, Debug)]
pub struct TotalsRequest<'a> {
    /// A column of weights for each sum of the arrays.
    pub sums: ArrayView2<'a, f64>,
    /// A column of weights for each sum of their Gram matrices. It is fastest if each subject has
    /// a weight in one column only.
    pub grams: ArrayView2<'a, f64>,
    /// Whether to take each cell's sum of squares, under the first column of `sums` if there is one.
    pub squares: bool,
}

impl TotalsRequest<'_> {
    /// The subjects from whom to take the centre.
    pub fn centre_subjects(&self) -> Vec<usize> {
        (0..self.sums.nrows()).filter(self.may_centre()).take(CENTRE_SUBJECTS).collect()
    }

    /// A subject with no weight may hold anything, so it must not set the centre.
    pub(crate) fn may_centre(&self) -> impl Fn(&usize) -> bool {
        let has_weight =
            |i: usize| self.sums.row(i).iter().chain(self.grams.row(i)).any(|w| *w != 0.0);
        let anyone = self.squares || !(0..self.sums.nrows()).any(has_weight);
        move |&subject| anyone || has_weight(subject)
    }
}

/// The sums of a [`TotalsRequest`], of the arrays less `centre`.
#[derive(Clone, Debug)]
pub struct Totals {
    /// An array near the subjects' own, so that a large mean costs no digits.
    pub centre: ArrayD<f64>,
    /// The sums, along the first axis, and then the sums of squares if they were asked for.
    pub sums: ArrayD<f64>,
    /// For each column of weights, a matrix for each axis.
    pub grams: Vec<Vec<Array2<f64>>>,
}

impl Totals {
    /// Adds the totals of other subjects, for the same request and about the same centre.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        let sizes =
            |totals: &Self| totals.grams.iter().flatten().map(Array2::dim).collect::<Vec<_>>();
        if self.sums.shape() != other.sums.shape() || sizes(self) != sizes(other) {
            return Err(invalid("totals", "sums of the same shapes", "others"));
        } else if self.centre != other.centre {
            return Err(invalid("totals", "sums about one centre", "two centres"));
        }
        self.sums += &other.sums;
        let pairs = self.grams.iter_mut().flatten().zip(other.grams.iter().flatten());
        pairs.for_each(|(gram, other)| *gram += other);
        Ok(())
    }
}
