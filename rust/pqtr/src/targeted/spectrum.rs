//! The data in the eigenbasis of the predictors' covariance. Nothing after this depends on the rows.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use super::options::Options;
use crate::checks::{check_matrix, check_table_memory};
use crate::control::Control;
use crate::error::{Error, Result, invalid};
use crate::linalg::{
    Columns, add_gram_in_parallel, eigenvalues, gram, mirror_lower, product, symmetric_eigen,
};
use crate::tensor::{MAX_AXIS, Subjects, inner_products, moments};

/// What was subtracted from each column, and what it was then divided by.
pub(super) struct Units {
    pub centre: Array1<f64>,
    pub scale: Array1<f64>,
}

impl Units {
    /// From the columns' means, and their mean squares about them.
    fn new(
        argument: &'static str,
        mean: &Array1<f64>,
        variance: Array1<f64>,
        rows: usize,
        [centre, scale]: [bool; 2],
    ) -> Result<Self> {
        let deviations =
            (variance * rows as f64 / (rows - 1) as f64).mapv(|variance| variance.max(0.0).sqrt());
        if !deviations.sum().is_finite() {
            return Err(Error::OutOfRange { argument });
        }
        let is_constant = |&j: &usize| deviations[j] <= 4.0 * f64::EPSILON * mean[j].abs();
        if let Some(column) =
            (0..mean.len()).find(is_constant).filter(|_| scale || (centre && argument == "Y"))
        {
            let remedy = if argument == "Y" { "drop it" } else { "drop it, or do not scale" };
            let expected = format!("no constant column ({remedy})");
            return Err(invalid(argument, expected, "one").in_column(column));
        }
        Ok(Self {
            centre: mean * f64::from(centre),
            scale: if scale { deviations } else { Array1::ones(mean.len()) },
        })
    }

    /// The units of a table, and the table in them.
    fn standardise(
        argument: &'static str,
        table: ArrayView2<f64>,
        how: [bool; 2],
    ) -> Result<(Self, Array2<f64>)> {
        let count = table.nrows() as f64;
        // About the first row, so that a constant column has exactly no spread.
        let mut working = &table - &table.row(0);
        let offset = working.sum_axis(Axis(0)) / count;
        working -= &offset;
        let (mean, variance) = (offset + table.row(0), working.pow2().sum_axis(Axis(0)) / count);
        let units = Self::new(argument, &mean, variance, table.nrows(), how)?;
        let working = (working + (mean - &units.centre)) / &units.scale;
        Ok((units, working))
    }
}

pub(super) struct Spectrum {
    pub rows: usize,
    pub x_units: Units,
    pub y_units: Units,
    /// The eigenvalues of `S = X'X / n` above rounding, largest first.
    pub values: Vec<f64>,
    /// A row for each of their eigenvectors.
    pub vectors: Array2<f64>,
    pub trace: f64,
    /// `rho / n`
    pub ridge: f64,
    /// `X'Y / n`, in the eigenbasis.
    pub cross: Columns,
    /// The ridge coefficients on all predictors, in the eigenbasis.
    pub full: Columns,
    /// Their penalised residual covariance.
    pub least_noise: Array2<f64>,
}

impl Spectrum {
    pub(super) fn new(
        x: ArrayView2<f64>,
        y: ArrayView2<f64>,
        options: &Options,
        control: &Control,
    ) -> Result<Self> {
        let ((rows, width), how) = (x.dim(), [options.center_x, options.scale_x]);
        if rows.min(width) > MAX_AXIS {
            return Err(invalid(
                "X",
                format!("at most {MAX_AXIS} rows or columns"),
                format!("{:?}", x.dim()),
            ));
        }
        // Only a wide X is copied.
        check_table_memory(x.dim(), if rows < width { 2 } else { 0 })?;
        check_table_memory(y.dim(), 5)?;
        let (y_units, y) = Units::standardise("Y", y, [options.center_y, options.scale_y])?;
        let subjects = Subjects::from_array(x, Axis(0))?;
        let decompose = if rows < width { decompose_wide } else { decompose_tall };
        let (x_units, values, vectors, cross) = decompose(x, y.view(), how, control)?;

        let (trace, ridge) = (values.iter().sum(), options.rho / rows as f64);
        let full = &cross / (&aview1(&values) + ridge);
        // From the residuals, since a difference of moments would lose the digits of a close fit.
        let coefficients = product(full.view(), vectors.view()) / &x_units.scale;
        let coefficients: Vec<_> = coefficients.outer_iter().map(|row| row.into_dyn()).collect();
        let residuals = &y
            - inner_products(&subjects, x_units.centre.view().into_dyn(), &coefficients, control)?;
        let least_noise = gram(residuals.t()) / rows as f64 + gram(full.view()) * ridge;

        let sizes = (y.pow2().sum_axis(Axis(0)) / rows as f64).sqrt();
        let relative = &least_noise / &sizes / sizes.view().insert_axis(Axis(1));
        if !relative.sum().is_finite() {
            return Err(Error::OutOfRange { argument: "Y" });
        } else if eigenvalues(relative.view())?.iter().any(|&value| value < 1e-12) {
            return Err(Error::UnboundedLikelihood);
        }
        let [cross, full] = [cross, full].map(|matrix| Columns::from_transposed(matrix.view()));
        Ok(Self { rows, x_units, y_units, values, vectors, trace, ridge, cross, full, least_noise })
    }

    pub(super) fn width(&self) -> usize {
        self.vectors.ncols()
    }
}

/// The units, eigenvalues and eigenvectors of X, and a row of `X'y / n` in them for each response.
type Decomposition = (Units, Vec<f64>, Array2<f64>, Array2<f64>);

/// From one pass over X, which is not copied.
fn decompose_tall(
    x: ArrayView2<f64>,
    y: ArrayView2<f64>,
    how: [bool; 2],
    control: &Control,
) -> Result<Decomposition> {
    let mut found = moments(&Subjects::from_array(x, Axis(0))?, y, control)?;
    let (mean, mut second) = (found.mean.flatten().into_owned(), found.covariances.remove(0));
    let units = Units::new("X", &mean, second.diag().to_owned(), x.nrows(), how)?;
    let (left, y_means) = (mean - &units.centre, y.sum_axis(Axis(0)) / y.nrows() as f64);
    let cross = Array2::from_shape_fn((y.ncols(), x.ncols()), |(j, i)| {
        (found.cross[j][i] + y_means[j] * left[i]) / units.scale[i]
    });
    for (i, mut row) in second.rows_mut().into_iter().enumerate().filter(|_| how != [true, false]) {
        row.scaled_add(left[i], &left);
        row /= &(&units.scale * units.scale[i]);
    }
    let (values, vectors) = above_rounding(second.view(), x.nrows())?;
    let cross = product(cross.view(), vectors.t());
    Ok((units, values, vectors, cross))
}

/// From the products of the rows, which are fewer than the columns.
fn decompose_wide(
    x: ArrayView2<f64>,
    y: ArrayView2<f64>,
    how: [bool; 2],
    control: &Control,
) -> Result<Decomposition> {
    check_matrix("X", x, x.nrows())?;
    let (units, working) = Units::standardise("X", x, how)?;
    let count = x.nrows() as f64;
    let mut second = Array2::zeros((x.nrows(), x.nrows()));
    add_gram_in_parallel(second.view_mut(), working.view(), control)?;
    mirror_lower(&mut second);
    let (values, left) = above_rounding((second / count).view(), x.ncols())?;
    let roots = aview1(&values).mapv(|value| (count * value).sqrt());
    let cross = product(y.t(), left.t()) * &roots / count;
    Ok((units, values, product((left / roots.insert_axis(Axis(1))).view(), working.view()), cross))
}

fn above_rounding(second: ArrayView2<f64>, terms: usize) -> Result<(Vec<f64>, Array2<f64>)> {
    match second.diag().sum() {
        0.0 => return Err(Error::Constant { argument: "X" }),
        1e-140..1e140 => {}
        _ => return Err(Error::OutOfRange { argument: "X" }),
    }
    let (mut values, vectors) = symmetric_eigen(second)?;
    let floor = values[0] * terms as f64 * f64::EPSILON;
    values.retain(|&value| value > floor);
    let kept = vectors.slice_move(s![..values.len(), ..]);
    Ok((values, kept))
}
