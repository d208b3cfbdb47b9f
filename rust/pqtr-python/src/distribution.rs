//! The distribution model, to Python and back.

use ndarray::{Array1, Axis, Ix2};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn, ToPyArray};
use pqtr::{ArrayIndex, Cells, DistributionModel, Scale, Terms};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Matrix, Tensor, Vector};
use crate::errors::to_python;
use crate::runner::run;
use crate::scans::Scans;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ScaleRecord {
    values: Vec<f64>,
    heights: Vec<f64>,
    closed: [bool; 2],
}

impl ScaleRecord {
    fn new(Scale { values, heights, closed }: Scale) -> Self {
        Self { values, heights, closed }
    }

    fn scale(&self) -> Scale {
        Scale { values: self.values.clone(), heights: self.heights.clone(), closed: self.closed }
    }
}

/// The "model" of a saved distribution fit.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Record {
    cells: String,
    /// The centre and the limit of clipped cells, or the root of a tangent space.
    conversion: Vec<Tensor>,
    unit_diagonal: bool,
    x_mean: Tensor,
    z_mean: Vector,
    z_scale: Vector,
    maps: [Tensor; 2],
    adjustments: [Vector; 2],
    terms: [Vector; 2],
    scale: ScaleRecord,
    errors: ScaleRecord,
    time_offset: Option<f64>,
    is_positive: bool,
    horizon: Option<f64>,
    classes: Vec<f64>,
}

impl Record {
    fn model(&self) -> PyResult<DistributionModel> {
        let damaged =
            || PyValueError::new_err("model: expected parts of matching shapes, got others");
        let cells = match (self.cells.as_str(), &self.conversion[..]) {
            ("given", []) => Cells::Given,
            ("clipped", [centre, limit]) => {
                Cells::Clipped { centre: centre.view().to_owned(), limit: limit.view().to_owned() }
            }
            ("tangent", [root]) => {
                let root = root.view().into_dimensionality::<Ix2>().map_err(|_| damaged())?;
                Cells::Tangent { root: root.to_owned(), unit_diagonal: self.unit_diagonal }
            }
            _ => return Err(damaged()),
        };
        let index = |k: usize| ArrayIndex {
            map: self.maps[k].view().to_owned(),
            covariates: self.adjustments[k].view().to_owned(),
        };
        Ok(DistributionModel {
            cells,
            x_mean: self.x_mean.view().to_owned(),
            z_mean: self.z_mean.view().to_owned(),
            z_scale: self.z_scale.view().to_owned(),
            indices: [index(0), index(1)],
            terms: Terms {
                location: self.terms[0].view().to_owned(),
                spread: self.terms[1].view().to_owned(),
            },
            scale: self.scale.scale(),
            errors: self.errors.scale(),
            time_offset: self.time_offset,
            is_positive: self.is_positive,
            horizon: self.horizon,
            classes: self.classes.clone(),
        })
    }
}

/// The entries of a [`Record`].
pub(crate) fn describe_model<'py>(
    py: Python<'py>,
    model: &DistributionModel,
) -> PyResult<Bound<'py, PyDict>> {
    let conversion: Vec<Bound<PyArrayDyn<f64>>> = match &model.cells {
        Cells::Given => Vec::new(),
        Cells::Clipped { centre, limit } => vec![centre.to_pyarray(py), limit.to_pyarray(py)],
        Cells::Tangent { root, .. } => vec![root.view().into_dyn().to_pyarray(py)],
    };
    let (fields, indices) = (PyDict::new(py), model.indices.each_ref());
    fields.set_item("cells", model.cells.name())?;
    fields.set_item("conversion", conversion)?;
    fields.set_item(
        "unit_diagonal",
        matches!(model.cells, Cells::Tangent { unit_diagonal: true, .. }),
    )?;
    fields.set_item("x_mean", model.x_mean.to_pyarray(py))?;
    fields.set_item("z_mean", model.z_mean.to_pyarray(py))?;
    fields.set_item("z_scale", model.z_scale.to_pyarray(py))?;
    fields.set_item("maps", indices.map(|index| index.map.to_pyarray(py)))?;
    fields.set_item("adjustments", indices.map(|index| index.covariates.to_pyarray(py)))?;
    fields.set_item(
        "terms",
        [&model.terms.location, &model.terms.spread].map(|own| own.to_pyarray(py)),
    )?;
    fields.set_item("scale", ScaleRecord::new(model.scale.clone()))?;
    fields.set_item("errors", ScaleRecord::new(model.errors.clone()))?;
    fields.set_item("time_offset", model.time_offset)?;
    fields.set_item("is_positive", model.is_positive)?;
    fields.set_item("horizon", model.horizon)?;
    fields.set_item("classes", &model.classes)?;
    Ok(fields)
}

/// The locations and the spreads of new subjects.
#[pyfunction]
pub(crate) fn locate_subjects(
    py: Python<'_>,
    model: Record,
    x: Scans,
    z: Matrix,
    n_jobs: Option<isize>,
) -> PyResult<[Bound<'_, PyArray1<f64>>; 2]> {
    let model = model.model()?;
    let brief = model.cells == Cells::Given && x.is_brief(1, 0);
    let found: [Array1<f64>; 2] = run(py, n_jobs, brief, move |control| {
        x.with_source(&control, |x| {
            model.predict(x, Some(z.view()), &control).map(|own| [own.locations, own.spreads])
        })
    })?;
    Ok(found.map(|own| own.into_pyarray(py)))
}

/// A row for each subject, of the `figure` of its distribution at some `values`.
#[pyfunction]
pub(crate) fn distribution_figures<'py>(
    py: Python<'py>,
    model: Record,
    subjects: [Vector; 2],
    figure: &str,
    values: Vector,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (model, values) = (model.model()?, values.view());
    let [locations, spreads] = subjects.each_ref().map(|own| own.view().to_owned());
    let found = py.detach(|| {
        let subjects = model.distributions(locations, spreads)?;
        match figure {
            "quantiles" => subjects.quantiles(&values.to_vec()),
            "survival" => subjects.survival(values),
            "cdf" => Ok(subjects.cdf(values)?.insert_axis(Axis(1))),
            "z_scores" => Ok(subjects.z_scores(values)?.insert_axis(Axis(1))),
            _ => subjects.probabilities(),
        }
    });
    Ok(found.map_err(to_python)?.into_pyarray(py))
}
