//! One sample's coefficient array as a sum of outer products, improved one axis at a time.

use ndarray::{Array1, Array2, ArrayViewD, ArrayViewMut1, ArrayViewMut3, Axis, Dimension, IxDyn};

use super::penalty::{Penalty, Root};
use super::step::{Ridge, SmoothedLoss};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::linalg::{cholesky_and_inverse, gram, largest, product, write_product};
use crate::study::Sample;
use crate::tensor::{cells, khatri_rao, leading_directions, multiply_modes, unfold};

/// The most outer products in a fit.
pub(super) const COMPONENTS: usize = 8;

/// For each axis, a column for each outer product.
#[derive(Clone)]
pub(super) struct Factors(pub Vec<Array2<f64>>);

impl Factors {
    /// Nearly zero, in the directions that lead a cross-moment under the penalties.
    pub(super) fn start(
        cross: ArrayViewD<f64>,
        penalties: &[Penalty],
        first_axis: usize,
        control: &Control,
    ) -> Result<Self> {
        let flat = |(penalty, &len): (&Penalty, _)| penalty.root(Array2::ones((len, 1)).view());
        let roots = penalties.iter().zip(cross.shape()).map(flat).collect::<Result<Vec<_>>>()?;
        let mut signal = &cross / largest(cells(&cross)).max(f64::MIN_POSITIVE);
        for (axis, root) in roots.iter().enumerate() {
            root.solve(signal.view_mut(), axis, control)?;
        }
        let others: Vec<usize> = (0..roots.len()).filter(|&axis| axis != first_axis).collect();
        let bases = others.iter().map(|&axis| leading_directions(signal.view(), axis, COMPONENTS));
        let bases = bases.collect::<Result<Vec<_>>>()?;
        let transposed = others.iter().zip(&bases).map(|(&axis, basis)| (axis, basis.t()));
        let fibres =
            unfold(multiply_modes(signal.view(), transposed, control)?.view(), first_axis)?;

        // Each component takes one direction from each other axis: the strongest combinations.
        let sizes = lengths(&fibres);
        let counts: Vec<usize> = bases.iter().map(Array2::ncols).collect();
        let mut chosen: Vec<_> = ndarray::indices(IxDyn(&counts)).into_iter().enumerate().collect();
        chosen.sort_by(|a, b| sizes[b.0].total_cmp(&sizes[a.0]));
        let real = chosen.iter().take_while(|(c, _)| sizes[*c] > 1e-8 * sizes[chosen[0].0]).count();
        chosen.truncate(real.clamp(1, COMPONENTS));
        let pick = |matrix: &Array2<f64>, columns: Vec<usize>| matrix.select(Axis(1), &columns);
        let mut coordinates: Vec<_> = (bases.iter().enumerate())
            .map(|(k, basis)| pick(basis, chosen.iter().map(|(_, at)| at.slice()[k]).collect()))
            .collect();
        coordinates.insert(first_axis, pick(&fibres, chosen.iter().map(|c| c.0).collect()) * 1e-12);
        Ok(Self(roots.iter().zip(coordinates).map(|(root, z)| root.factor(z)).collect()))
    }

    pub(super) fn components(&self) -> usize {
        self.0[0].ncols()
    }

    /// Moves every component's size into `axis`, and gives the quadratic penalty on that axis.
    pub(super) fn turn_to(&mut self, axis: usize, penalties: &[Penalty]) -> Result<Turn> {
        let norms: Vec<_> = self.0.iter().map(lengths).collect();
        let root_of = |own: usize| {
            let others = norms.iter().enumerate().filter(|(other, _)| *other != own);
            let loadings = others.fold(self.0[own].clone(), |factor, (_, norm)| factor * norm);
            penalties[own].root(loadings.view())
        };
        let mut roots = (0..norms.len()).map(root_of).collect::<Result<Vec<_>>>()?;
        for (other, root) in roots.iter().enumerate().filter(|(other, _)| *other != axis) {
            let sizes = lengths(&root.coordinates(self.0[other].view()));
            self.0[other] /= &sizes.mapv(|size| size.max(f64::MIN_POSITIVE));
            self.0[axis] *= &sizes;
        }
        let root = roots.swap_remove(axis);
        let coordinates = root.coordinates(self.0[axis].view());
        let sizes = lengths(&coordinates);
        let top = largest(cells(&sizes)).max(f64::MIN_POSITIVE);
        let leading = sizes.iter().position(|&size| size >= top).unwrap_or(0);
        // A ridge of 1 / size on each component majorises the sum of the sizes, which favours a low
        // rank. The floor lets a faded component return.
        let scales = sizes.mapv(|size| (size / top).hypot(0.05).sqrt());
        Ok(Turn { axis, root, coordinates: coordinates / &scales, scales, leading })
    }

    /// Writes the cells of a weighted sum of some arrays.
    pub(super) fn write_sum<'f>(
        terms: impl Iterator<Item = (f64, &'f Self)> + Clone,
        out: ArrayViewMut1<f64>,
    ) {
        let weights: Vec<f64> =
            terms.clone().flat_map(|(weight, own)| vec![weight; own.components()]).collect();
        let side_by_side = |axis: usize| {
            let factors: Vec<_> = terms.clone().map(|(_, own)| own.0[axis].view()).collect();
            let all = ndarray::concatenate(Axis(1), &factors)
                .expect("the factors of an axis are equally long");
            all.as_standard_layout().into_owned()
        };
        let order = terms.clone().next().map_or(0, |(_, own)| own.0.len());
        let all: Vec<_> = (0..order).map(side_by_side).collect();
        let shape = (all[0].nrows(), out.len() / all[0].nrows());
        let fibres = khatri_rao(&all[1..].iter().collect::<Vec<_>>(), &weights, 0..shape.1);
        let unfolded =
            out.into_shape_with_order(shape).expect("the sizes multiply to the same length");
        write_product(unfolded, all[0].view(), fibres.t());
    }
}

fn lengths(factor: &Array2<f64>) -> Array1<f64> {
    factor.map_axis(Axis(0), |column| column.dot(&column).sqrt())
}

/// The ridge regression for one axis's factor, with the others held still.
pub(super) struct Turn {
    axis: usize,
    root: Root,
    /// The factor in coordinates whose penalty is their sum of squares.
    coordinates: Array2<f64>,
    /// What each component's regressors must be multiplied by.
    pub scales: Array1<f64>,
    leading: usize,
}

/// A fit in progress to one sample.
pub(super) struct Descent<'a> {
    pub sample: &'a Sample,
    pub penalties: Vec<Penalty>,
    pub factors: Factors,
    /// The sample's outcomes less the covariates' part, in the unit of the fit.
    pub targets: Array1<f64>,
    /// The arrays' part for every subject, held out or not.
    pub latent: Array1<f64>,
}

impl Descent<'_> {
    /// Takes a step, given the turn's regressors as `[component][index][subject]`. With a `basis`, the indices
    /// are its coordinates.
    pub(super) fn step(
        &mut self,
        turn: Turn,
        mut regressors: ArrayViewMut3<f64>,
        basis: Option<&Array2<f64>>,
        loss: SmoothedLoss,
        penalty: f64,
        control: &Control,
    ) -> Result<()> {
        let (components, len, subjects) = regressors.dim();
        // Coordinates outside the span that the data reach would only add to the penalty.
        let reach = basis.map(|basis| reach(&turn.root, basis.clone(), control)).transpose()?;
        for mut component in regressors.outer_iter_mut() {
            match &reach {
                Some((_, upper)) => {
                    product(upper.view(), component.view()).assign_to(&mut component)
                }
                None => turn.root.solve(component.into_dyn(), 0, control)?,
            }
        }
        let regressors = regressors.into_shape_with_order((components * len, subjects));
        let regressors = regressors.expect("the regressors are contiguous");
        let leading = turn.leading * len..(turn.leading + 1) * len;
        let ridge =
            Ridge { sample: self.sample, regressors: regressors.view(), loss, penalty, leading };
        let start = match &reach {
            Some((span, _)) => product(span.t(), turn.coordinates.view()),
            None => turn.coordinates,
        };
        let mut coefficients = start.t().iter().copied().collect();
        self.latent = ridge.step(&mut coefficients, &mut self.targets)?;
        let mut coordinates = Array2::from_shape_fn((len, components), |(index, component)| {
            coefficients[component * len + index] * turn.scales[component]
        });
        if let Some((span, _)) = &reach {
            coordinates = product(span.view(), coordinates.view());
        }
        self.factors.0[turn.axis] = turn.root.factor(coordinates);
        Ok(())
    }
}

/// `Q` and `R` of a QR decomposition of `L⁻¹ basis`, for the penalty's root `L`.
fn reach(
    root: &Root,
    mut basis: Array2<f64>,
    control: &Control,
) -> Result<(Array2<f64>, Array2<f64>)> {
    root.solve(basis.view_mut().into_dyn(), 0, control)?;
    let (lower, inverse) =
        cholesky_and_inverse(gram(basis.t()).view()).ok_or(Error::Breakdown("a penalty's root"))?;
    Ok((product(basis.view(), inverse.t()), lower.reversed_axes()))
}
