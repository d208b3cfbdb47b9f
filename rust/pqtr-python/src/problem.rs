//! The arguments of a call on arrays, as the Python layer's records hold them.

use ndarray::{Ix1, Ix2};
use pqtr::{Control, Data, Folds, Neighbours, Resampling, Scheme};
use pyo3::prelude::*;

use crate::arrays::{Held, Matrix, Vector};
use crate::runner::run_watched;
use crate::scans::Scans;

/// The fits in a job that is never brief.
pub(crate) const MANY_FITS: usize = 1 << 20;

#[derive(FromPyObject)]
pub(crate) struct Problem {
    x: Scans,
    y: Vector,
    z: Matrix,
    weights: Option<Vector>,
    event: Option<Held<bool, Ix1>>,
    entry: Option<Vector>,
    n_jobs: Option<isize>,
    watcher: Option<Py<PyAny>>,
    neighbours: Layout,
}

impl Problem {
    /// Runs a job that costs about so many plain `fits`.
    pub(crate) fn run<T: Send + 'static>(
        mut self,
        py: Python<'_>,
        fits: usize,
        job: impl FnOnce(&Data, Control) -> pqtr::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let brief = self.x.is_brief(fits, self.z.view().ncols());
        run_watched(py, self.n_jobs, brief, self.watcher.take(), move |control| {
            self.x.with_source(&control.clone(), |x| {
                let data = Data::new(x, self.y.view())
                    .with_covariates(self.z.view())
                    .with_neighbours(&self.neighbours.0);
                let entry = self.entry.as_ref().map(Held::view);
                let data =
                    self.event.as_ref().map_or(data, |event| data.with_events(event.view(), entry));
                let weighted =
                    self.weights.as_ref().map(|weights| data.with_weights(weights.view()));
                job(&weighted.unwrap_or(data), control)
            })
        })
    }
}

#[derive(FromPyObject)]
pub(crate) struct Split {
    nfolds: usize,
    folds: Option<Vec<usize>>,
    groups: Option<Vec<usize>>,
    seed: u64,
}

impl From<Split> for Folds {
    fn from(Split { nfolds, folds, groups, seed }: Split) -> Self {
        Self { count: nfolds, labels: folds, groups, seed }
    }
}

#[derive(FromPyObject)]
pub(crate) struct Draws {
    number: usize,
    groups: Option<Vec<usize>>,
    seed: u64,
    scheme: Option<String>,
    clusters: bool,
}

impl From<Draws> for Resampling {
    fn from(Draws { number, groups, seed, scheme, clusters }: Draws) -> Self {
        let scheme = Scheme::ALL.into_iter().find(|own| Some(own.name()) == scheme.as_deref());
        Self { count: number, groups, seed, scheme, clusters }
    }
}

/// From the Python layer's `Neighbours`.
pub(crate) struct Layout(pub Neighbours);

impl FromPyObject<'_, '_> for Layout {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (kind, axes, sides): (String, Vec<usize>, Option<Held<usize, Ix2>>) =
            object.extract()?;
        Ok(Self(match (kind.as_str(), sides) {
            ("grid", _) => Neighbours::Grid(axes),
            ("edges", _) => Neighbours::Edges,
            (_, Some(sides)) => {
                Neighbours::Mesh(sides.view().outer_iter().map(|ends| [ends[0], ends[1]]).collect())
            }
            _ => Neighbours::Natural,
        }))
    }
}
