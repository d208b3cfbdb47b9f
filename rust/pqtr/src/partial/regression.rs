//! The last step: the quantile regression of the outcome on the covariates and the latent scores.

use ndarray::{Array1, ArrayD};

use super::options::Options;
use super::reduction::Reduction;
use crate::error::{Error, Result};
use crate::linalg::{Basis, Columns, norm};
use crate::method::{Unpenalised, linear_predictor};
use crate::study::{Data, Sample, centre};

/// A score is collinear with the others if what is left of it is below this fraction of the longest.
const COLLINEAR: f64 = 1e-8;

pub(super) struct Regression {
    pub core: ArrayD<f64>,
    pub rest: Unpenalised,
}

/// Fits a core of shape `u`. If the scores are collinear, it is the one of least norm.
pub(super) fn regress(
    data: &Data,
    sample: &Sample,
    reduction: &Reduction,
    u: &[usize],
    tau: f64,
    options: &Options,
) -> Result<Regression> {
    sample.check_room(u)?;
    for (mode, (&requested, found)) in u.iter().zip(&reduction.directions).enumerate() {
        if found.ncols() < requested {
            return Err(Error::TooFewDirections { mode, requested, available: found.ncols() });
        }
    }
    let scores = &reduction.scores;
    let columns = scores.columns(u);
    let classes = scores.classes(&columns);
    // Equal scores share a coefficient; this weight keeps the norm of the core as it is.
    let factor = |class: &Vec<usize>| 1.0 / (class.len() as f64).sqrt();

    let base = 1 + sample.covariates.len();
    let mut design = Columns::zeros(sample.y.len(), base + classes.len());
    design.column_mut(0).fill(1.0);
    for (j, (_, values)) in sample.covariates.iter().enumerate() {
        design.column_mut(1 + j).copy_from_slice(values);
    }
    (0..base).for_each(|j| sample.weigh(design.column_mut(j)));
    let (mut means, mut longest) = (Vec::new(), 0.0_f64);
    for (j, class) in classes.iter().enumerate() {
        let (regressor, factor) = (design.column_mut(base + j), factor(class));
        for score in class.iter().map(|&position| scores.values.column(columns[position])) {
            regressor
                .iter_mut()
                .zip(&sample.subjects)
                .for_each(|(sum, &i)| *sum += factor * score[i]);
        }
        means.push(centre(regressor, sample.masses.as_deref()));
        sample.weigh(regressor);
        longest = longest.max(norm(regressor));
    }

    if longest <= reduction.noise * norm(design.column(0)) {
        return Err(Error::NoSignal(
            "the scores are only rounding noise, as for antisymmetric matrices at u = 1; raise u",
        ));
    }
    let floor = |j: usize, length: f64| COLLINEAR * if j < base { length } else { longest };
    let basis = Basis::new(design, floor, &options.control)?;
    let solution =
        sample.solve(&basis.vectors, sample.y.clone(), tau, options.solver, &options.control)?;
    let mut coefficients = basis.coefficients(&solution.coordinates);
    basis.shorten(&mut coefficients, base);

    let mut alpha = sample.y_centre + coefficients[0];
    let mut gamma = Array1::zeros(sample.z_mean.len());
    sample.covariates.iter().zip(&coefficients[1..]).for_each(|((index, _), c)| gamma[*index] = *c);
    let (mut core, mut weights) = (vec![0.0; columns.len()], Array1::zeros(scores.values.ncols()));
    for ((class, coefficient), mean) in classes.iter().zip(&coefficients[base..]).zip(means) {
        alpha -= coefficient * mean;
        for &position in class {
            core[position] = coefficient * factor(class);
            weights[columns[position]] = core[position];
        }
    }
    let latent = scores.values.dot(&weights);
    let predictions = linear_predictor(alpha, gamma.view(), sample.z_mean.view(), data.z, latent)?;
    let core = ArrayD::from_shape_vec(u, core).expect("there is a column for each entry");
    Ok(Regression {
        core,
        rest: Unpenalised { alpha, gamma, predictions, converged: solution.certified },
    })
}
