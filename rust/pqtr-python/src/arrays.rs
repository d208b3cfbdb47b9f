//! NumPy arrays as views that a job can take to another thread.

use ndarray::{ArrayView, Axis, Dimension, Ix1, Ix2, IxDyn, RawArrayView};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArrayMethods};
use pqtr::{Error, Source, Subjects};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyList;

pub(crate) type Vector = Held<f64, Ix1>;
pub(crate) type Matrix = Held<f64, Ix2>;

/// A view that keeps its array alive, even past an interrupted call.
pub(crate) struct Held<T, D> {
    view: RawArrayView<T, D>,
    _owner: Py<PyAny>,
}

// SAFETY: the view is only read, and `Py` may cross threads.
unsafe impl<T: Sync, D: Send> Send for Held<T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, D: Sync> Sync for Held<T, D> {}

impl<T: Element, D: Dimension> Held<T, D> {
    fn new(object: &Bound<'_, PyAny>) -> Option<Self> {
        let array = object.cast::<PyArray<T, D>>().ok()?;
        // The numpy crate checks neither, and would misread a field of a packed record.
        let whole_steps =
            array.strides().iter().all(|stride| stride % size_of::<T>() as isize == 0);
        (array.data().is_aligned() && whole_steps && array.ndim() <= 32)
            .then(|| Self { view: array.as_raw_array(), _owner: object.clone().unbind() })
    }

    pub(crate) fn view(&self) -> ArrayView<'_, T, D> {
        // SAFETY: `new` checked the alignment, and `_owner` keeps the memory. As with NumPy's own
        // routines, other Python threads must not write to an input during a call.
        unsafe { self.view.clone().deref_into_view() }
    }
}

impl<T: Element, D: Dimension> FromPyObject<'_, '_> for Held<T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::new(&object).ok_or_else(|| PyTypeError::new_err("expected an aligned float64 array"))
    }
}

/// Subjects in memory, of an element type that the crate reads in place.
trait InPlace: Send + Sync {
    fn subjects(&self) -> pqtr::Result<Subjects<'_>>;
}

impl<T: Element + Copy + Into<f64>> InPlace for Held<T, IxDyn> {
    fn subjects(&self) -> pqtr::Result<Subjects<'_>> {
        Subjects::from_array(self.view(), Axis(0))
    }
}

impl<T: Element + Copy + Into<f64>> InPlace for Vec<Held<T, IxDyn>> {
    fn subjects(&self) -> pqtr::Result<Subjects<'_>> {
        Subjects::from_list(self.iter().map(Held::view))
    }
}

fn in_place(data: &Bound<'_, PyAny>) -> Option<Box<dyn InPlace>> {
    fn of<T: Element + Copy + Into<f64> + 'static>(
        data: &Bound<'_, PyAny>,
    ) -> Option<Box<dyn InPlace>> {
        Some(match data.cast::<PyList>() {
            Ok(list) => Box::new(
                list.iter().map(|item| Held::new(&item)).collect::<Option<Vec<Held<T, _>>>>()?,
            ),
            Err(_) => Box::new(Held::<T, IxDyn>::new(data)?),
        })
    }
    [of::<f64>, of::<f32>, of::<i16>, of::<u8>, of::<u16>, of::<i32>].iter().find_map(|of| of(data))
}

/// The Python layer's `Scans`: subjects to read in place, or else to convert a block at a time.
pub(crate) struct Scans {
    count: usize,
    shape: Vec<usize>,
    in_place: Option<Box<dyn InPlace>>,
    object: Py<PyAny>,
}

impl FromPyObject<'_, '_> for Scans {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (data, shape): (Bound<PyAny>, Vec<usize>) = object.extract()?;
        Ok(Self {
            count: data.len()?,
            shape,
            in_place: in_place(&data),
            object: object.to_owned().unbind(),
        })
    }
}

impl Scans {
    /// Whether `repeats` fits to these subjects, with so many covariates, take well under a millisecond.
    pub(crate) fn is_brief(&self, repeats: usize, covariates: usize) -> bool {
        let cells: f64 = self.shape.iter().map(|&len| len as f64).product();
        let per_subject =
            cells * (32 + self.shape.iter().sum::<usize>()) as f64 + (covariates as f64).powi(2);
        (self.count * repeats) as f64 * per_subject < 4e6
    }

    pub(crate) fn with_source<T>(
        &self,
        job: impl FnOnce(&dyn Source) -> pqtr::Result<T>,
    ) -> pqtr::Result<T> {
        match &self.in_place {
            Some(arrays) => job(&arrays.subjects()?),
            None => job(self),
        }
    }
}

impl Source for Scans {
    fn count(&self) -> usize {
        self.count
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn for_each_block(
        &self,
        visit: &mut dyn FnMut(&Subjects<'_>) -> pqtr::Result<()>,
    ) -> pqtr::Result<()> {
        let mut start = 0;
        while start < self.count {
            let block = Python::try_attach(|py| {
                let block = self.object.bind(py).call_method1("block", (start,));
                let block = block.map_err(|error| Error::Read(error.to_string()))?;
                in_place(&block).ok_or_else(|| Error::Read("a block was not converted".into()))
            });
            let block = block.ok_or(Error::Interrupted)??;
            let subjects = block.subjects()?;
            start += subjects.count();
            visit(&subjects)?;
        }
        Ok(())
    }
}
