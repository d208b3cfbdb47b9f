//! Sources that show part of another: some of its cells, or some of its subjects.

use ndarray::{ArcArrayD, ArrayD, ArrayViewD};

use super::subjects::{Remote, Source, Subjects};
use crate::checks::check_shape;
use crate::control::Control;
use crate::error::{Result, invalid};

/// Subjects whose cells outside a mask are ignored, whatever they hold. Fits give those cells the
/// coefficient 0.
///
/// ```
/// use ndarray::{Array2, Axis, array};
/// use pqtr::{Control, Data, Masked, Options, Subjects};
///
/// let scans = Array2::from_shape_fn((30, 2), |(i, j)| [i as f64, f64::NAN][j]);
/// let (x, mask) = (Subjects::from_array(scans.view(), Axis(0))?, array![true, false].into_dyn());
/// let x = Masked::new(&x, mask.view(), Control::default())?;
/// let fit = pqtr::fit(&Data::new(&x, scans.column(0)), 0.5, &Options::default())?;
/// assert_eq!(fit.model.coef.round(), array![1., 0.].into_dyn());
/// # Ok::<(), pqtr::Error>(())
/// ```
pub struct Masked<'a> {
    source: &'a dyn Source,
    mask: ArcArrayD<bool>,
    control: Control,
}

impl<'a> Masked<'a> {
    /// Keeps the cells where `mask` is true. `control` can stop a pass between blocks.
    pub fn new(
        source: &'a dyn Source,
        mask: ArrayViewD<'a, bool>,
        control: Control,
    ) -> Result<Self> {
        check_shape("mask", source.shape(), mask.shape())?;
        let mut mask = mask.to_shared();
        source.mask().inspect(|own| mask &= own);
        match mask.fold(false, |any, &inside| any | inside) {
            true => Ok(Self { source, mask, control }),
            false => Err(invalid("mask", "at least one true cell", "none")),
        }
    }
}

impl Source for Masked<'_> {
    fn count(&self) -> usize {
        self.source.count()
    }

    fn shape(&self) -> &[usize] {
        self.source.shape()
    }

    fn mask(&self) -> Option<ArrayViewD<'_, bool>> {
        Some(self.mask.view())
    }

    fn remote(&self) -> Option<&dyn Remote> {
        self.source.remote()
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        let mut seen = 0;
        self.source.for_each_block(&mut |subjects| {
            self.control.check()?;
            subjects.check_shape(self.shape(), seen)?;
            seen += subjects.count();
            visit(&subjects.masked(&self.mask))
        })
    }
}

/// Sets the cells outside the mask of `x` to zero.
pub(crate) fn apply_mask(x: &dyn Source, mut array: ArrayD<f64>) -> ArrayD<f64> {
    if let Some(mask) = x.mask() {
        array.zip_mut_with(&mask, |value, &inside| *value = if inside { *value } else { 0.0 });
    }
    array
}

/// Some subjects of a source, by their rising indices.
pub(crate) struct Subset<'a> {
    pub source: &'a dyn Source,
    pub subjects: &'a [usize],
}

impl Source for Subset<'_> {
    fn count(&self) -> usize {
        self.subjects.len()
    }

    fn shape(&self) -> &[usize] {
        self.source.shape()
    }

    fn mask(&self) -> Option<ArrayViewD<'_, bool>> {
        self.source.mask()
    }

    fn for_each_block(&self, visit: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        let (mut rest, mut seen) = (self.subjects, 0);
        self.source.for_each_block(&mut |block| {
            let (own, later) = rest.split_at(rest.partition_point(|&i| i < seen + block.count()));
            let own: Vec<usize> = own.iter().map(|subject| subject - seen).collect();
            (rest, seen) = (later, seen + block.count());
            if own.is_empty() { Ok(()) } else { visit(&block.select(&own)) }
        })
    }
}
