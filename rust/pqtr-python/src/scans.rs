//! The subjects' arrays, as the Python layer holds them.

use ndarray::{Axis, IxDyn};
use numpy::Element;
use pqtr::tensor::{Filled, Remote};
use pqtr::{Control, Error, Masked, Source, Subjects};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::arrays::{Held, Tensor};
use crate::callbacks::reading;
use crate::cluster::Cluster;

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

/// The Python layer's `Scans`: subjects to read in place, or else to fetch a block at a time.
pub(crate) struct Scans {
    count: usize,
    shape: Vec<usize>,
    in_place: Option<Box<dyn InPlace>>,
    mask: Option<Held<bool, IxDyn>>,
    fill: Option<Tensor>,
    kept: Option<Vec<usize>>,
    cluster: Option<Cluster>,
    object: Py<PyAny>,
}

impl FromPyObject<'_, '_> for Scans {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let cluster: Option<Py<PyAny>> = object.getattr(intern!(py, "cluster"))?.extract()?;
        Ok(Self {
            count: object.getattr(intern!(py, "size"))?.extract()?,
            shape: object.getattr(intern!(py, "shape"))?.extract()?,
            in_place: in_place(&object.getattr(intern!(py, "data"))?),
            mask: object.getattr(intern!(py, "mask"))?.extract()?,
            fill: object.getattr(intern!(py, "fill"))?.extract()?,
            kept: object.getattr(intern!(py, "kept"))?.extract()?,
            cluster: cluster.map(Cluster),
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
        control: &Control,
        job: impl FnOnce(&dyn Source) -> pqtr::Result<T>,
    ) -> pqtr::Result<T> {
        let job = |x: &dyn Source| match &self.fill {
            Some(means) => job(&Filled::new(x, means.view(), control)?),
            None => job(x),
        };
        let masked = |x: &dyn Source| match &self.mask {
            Some(mask) => job(&Masked::new(x, mask.view(), control.clone())?),
            None => job(x),
        };
        let found = match &self.in_place {
            Some(arrays) => masked(&arrays.subjects()?),
            None => masked(self),
        };
        let among_all = |subject| self.kept.as_ref().map_or(subject, |kept| kept[subject]);
        found.map_err(|error| error.renumbered(among_all))
    }
}

impl Source for Scans {
    fn count(&self) -> usize {
        self.count
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn remote(&self) -> Option<&dyn Remote> {
        self.cluster.as_ref().map(|cluster| cluster as _)
    }

    fn for_each_block(
        &self,
        visit: &mut dyn FnMut(&Subjects<'_>) -> pqtr::Result<()>,
    ) -> pqtr::Result<()> {
        let blocks =
            reading(|py| Ok(self.object.bind(py).call_method0("blocks")?.try_iter()?.unbind()))?;
        let next = |py: Python<'_>| {
            Ok(blocks.bind(py).clone().next().transpose()?.map(|block| in_place(&block)))
        };
        while let Some(block) = reading(next)? {
            visit(&block.ok_or(Error::Read("a block was not converted".into()))?.subjects()?)?;
        }
        Ok(())
    }
}
