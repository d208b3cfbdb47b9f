//! NumPy arrays as views that a job can take to another thread.

use ndarray::{ArrayView, Dimension, Ix1, Ix2, IxDyn, RawArrayView};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

pub(crate) type Vector = Held<f64, Ix1>;
pub(crate) type Matrix = Held<f64, Ix2>;
pub(crate) type Tensor = Held<f64, IxDyn>;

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
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> Option<Self> {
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
        // An array that came from another process may lie at an odd place in its message.
        let aligned = || Self::new(&object.call_method0("copy").ok()?);
        Self::new(&object).or_else(aligned).ok_or_else(|| PyTypeError::new_err("expected an array"))
    }
}
