//! The crate's errors as Python exceptions.

use pqtr::{Error, External, Place};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pyo3::import_exception!(pqtr._common.errors, InputError);

pub(crate) fn to_python(error: Error) -> PyErr {
    if let Error::External(External(raised)) = &error
        && let Some(raised) = raised.downcast_ref::<PyErr>()
    {
        return Python::attach(|py| raised.clone_ref(py));
    }
    match error {
        Error::Breakdown(_) => PyRuntimeError::new_err(error.to_string()),
        Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
        _ => Python::attach(|py| with_fields(py, &error)).unwrap_or_else(|failure| failure),
    }
}

fn with_fields(py: Python<'_>, error: &Error) -> PyResult<PyErr> {
    let (fields, Place { subject, cell }) = (PyDict::new(py), error.place());
    fields.set_item("kind", error.kind())?;
    fields.set_item("argument", error.argument())?;
    fields.set_item("subject", subject)?;
    fields.set_item("cell", PyTuple::new(py, cell)?)?;
    fields.set_item("template", error.naming("{place}"))?;
    Ok(PyErr::from_value(py.get_type::<InputError>().call((error.to_string(),), Some(&fields))?))
}
