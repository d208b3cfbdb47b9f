//! An elastic net on the cells that follow the target most closely, chosen anew without each fold.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::adjustment::Adjustment;
use super::arrays::Arrays;
use super::family::{Family, by_squared_error};
use super::prior::Prior;
use crate::error::Result;
use crate::linalg::{add_scaled, gram, largest, product, times_vector};
use crate::tensor::cells;

/// The cells that pass the screen (Fan and Lv).
pub(super) const SCREENED: usize = 256;
/// Each penalty is this fraction of the last.
const STEP: f64 = 0.7;
const PENALTIES: usize = 12;
/// Each prior's ridge, as a share of a cell's variance. In a smooth image a few cells can stand for whole
/// regions, and only a heavy ridge spreads an effect over the cells that are nearly copies.
const RIDGES: [(Prior, f64); 2] = [(Prior::FewCells, 0.02), (Prior::FewPatches, 2.0)];
/// Of coordinate descent. Each penalty starts from the last, so few are needed.
const SWEEPS: usize = 12;

/// The rows of `masses` are everyone's and then those without each of the `folds`, and `crosses` has the
/// cells' products with the `cleared` target under each.
pub(super) fn fit(
    arrays: &Arrays,
    adjustment: &Adjustment,
    cleared: &Array1<f64>,
    (masses, crosses): (ArrayView2<f64>, ArrayView2<f64>),
    folds: &[Vec<usize>],
) -> Result<Vec<Family>> {
    let control = adjustment.control;
    let chosen =
        control.map(crosses.outer_iter(), |cross| Ok(screen(&(&cross * &arrays.per_unit))))?;
    let mut columns = vec![Array2::zeros((cleared.len(), chosen[0].len())); chosen.len()];
    arrays.x.scan(|first, rows| {
        control.each(columns.iter_mut().zip(&chosen), |(columns, chosen)| {
            for (mut out, row) in
                columns.slice_mut(s![first.., ..]).outer_iter_mut().zip(rows.outer_iter())
            {
                out.iter_mut()
                    .zip(chosen)
                    .for_each(|(out, &cell)| *out = row[cell] * arrays.per_unit[cell]);
            }
        })
    })?;
    let paths = control.map(columns.iter_mut().zip(masses.outer_iter()), |(columns, masses)| {
        let base = adjustment.least_squares.basis.vectors.transposed();
        let shares = product((&base * &adjustment.least_squares.roots).view(), columns.view());
        let explained =
            product(adjustment.least_squares.basis.to_coefficients().view(), shares.view());
        *columns -= &product(adjustment.design.view(), explained.view());
        let roots = masses.sqrt();
        let weighted = &columns.t() * &roots;
        let (gram, slopes) =
            (gram(weighted.view()), times_vector(weighted.view(), (cleared * &roots).view()));
        Ok(RIDGES.map(|(_, ridge)| path(&gram, slopes.to_vec(), ridge * masses.sum())))
    })?;

    control.map(RIDGES.iter().enumerate(), |(k, &(prior, _))| {
        let mut members = Array2::zeros((cleared.len(), PENALTIES));
        for ((fold, columns), path) in folds.iter().zip(&columns[1..]).zip(&paths[1..]) {
            let found = product(columns.select(Axis(0), fold).view(), path[k].t());
            fold.iter()
                .zip(found.outer_iter())
                .for_each(|(&i, row)| members.row_mut(i).assign(&row));
        }
        let weights = by_squared_error(adjustment, cleared, members.view());
        let mut maps = Array2::zeros(crosses.dim());
        for ((mut map, chosen), path) in maps.outer_iter_mut().zip(&chosen).zip(&paths) {
            for (&cell, value) in chosen.iter().zip(times_vector(path[k].t(), weights.view())) {
                map[cell] = value * arrays.per_unit[cell];
            }
        }
        let penalties: Vec<f64> = (1..=PENALTIES as i32).map(|k| STEP.powi(k)).collect();
        Ok(Family::average(prior, &penalties, members.view(), &weights).with_maps(maps))
    })
}

/// The places of the largest entries, in rising order.
fn screen(cross: &Array1<f64>) -> Vec<usize> {
    let (mut places, count): (Vec<usize>, _) =
        ((0..cross.len()).collect(), SCREENED.min(cross.len()));
    places.select_nth_unstable_by(count - 1, |&a, &b| {
        cross[b].abs().total_cmp(&cross[a].abs()).then(a.cmp(&b))
    });
    places.truncate(count);
    places.sort_unstable();
    places
}

/// A row of coefficients for each penalty, given the cells' products with each other and with the target.
fn path(gram: &Array2<f64>, mut slopes: Vec<f64>, ridge: f64) -> Array2<f64> {
    let (mut path, mut penalty) = (Array2::zeros((PENALTIES, slopes.len())), largest(&slopes));
    let mut coefficients = Array1::<f64>::zeros(slopes.len());
    for mut row in path.outer_iter_mut() {
        penalty *= STEP;
        for j in (0..SWEEPS).flat_map(|_| 0..gram.nrows()) {
            let pull = slopes[j] + gram[[j, j]] * coefficients[j];
            let change = pull.signum() * (pull.abs() - penalty).max(0.0) / (gram[[j, j]] + ridge)
                - coefficients[j];
            if change != 0.0 {
                coefficients[j] += change;
                add_scaled(&mut slopes, -change, cells(&gram.row(j)));
            }
        }
        // The ridge is there to spread the effect, so its shrinkage is undone (Zou and Hastie).
        let fitted = coefficients.dot(&times_vector(gram.view(), coefficients.view()));
        row.assign(
            &(&coefficients
                * (1.0 + ridge * coefficients.dot(&coefficients) / fitted.max(f64::MIN_POSITIVE))),
        );
    }
    path
}
