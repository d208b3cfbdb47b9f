//! How the cells covary along each axis, and which axes mirror each other.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayViewD, Axis, Slice, Zip, s};

use super::arrays::Arrays;
use crate::control::Control;
use crate::error::Result;
use crate::linalg::{largest, scatter, symmetric_eigen};
use crate::tensor::{MIRRORED, Source, cells, first_mirrors, mode_gram};

/// The longest axis that gets a covariance matrix.
pub(super) const LONGEST: usize = 512;
/// A thread sums the products of up to this share of a batch.
const PIECES: usize = 32;
/// Evenly spaced subjects with about this many values in all, or at least so many subjects, give the covariances.
const SAMPLED: [usize; 2] = [1 << 24, 64];

/// Eigenvalues, the largest first, and their eigenvectors as rows.
pub(super) type Eigen = (Vec<f64>, Array2<f64>);

pub(crate) struct Axes {
    /// Up to scale, in the given units and in the cells' own. A long axis has none.
    pub(super) covariances: Vec<Option<[Array2<f64>; 2]>>,
    /// Of those.
    pub(super) spectra: Vec<Option<[Eigen; 2]>>,
    /// Whether neighbouring indices covary clearly more than indices do on the whole.
    pub(super) ordered: Vec<bool>,
    /// For each axis, the first that it can swap with and leave every subject as it is.
    pub twins: Vec<usize>,
}

/// Sums over the fibres along one axis.
struct Sums {
    covariances: Option<[Array2<f64>; 2]>,
    /// The mean product of an entry with itself, with its neighbour, and with any other.
    products: Array1<f64>,
}

impl Sums {
    fn new([given, standard]: [ArrayViewD<f64>; 2], axis: usize) -> Result<Self> {
        let (len, serial) =
            (given.len_of(Axis(axis)), &Control { serial: true, ..Control::default() });
        if len <= LONGEST {
            let both = [mode_gram(given, axis, serial)?, mode_gram(standard, axis, serial)?];
            let sums =
                [both[1].diag().sum(), both[1].slice(s![1.., ..]).diag().sum(), both[1].sum()];
            return Ok(Self { covariances: Some(both), products: Self::means(sums, len) });
        }
        let [later, earlier] =
            [Slice::from(1..), Slice::from(..-1)].map(|s| standard.slice_axis(Axis(axis), s));
        let neighbours = Zip::from(later).and(earlier).fold(0.0, |sum, a, b| sum + a * b);
        let sums = [standard.pow2().sum(), neighbours, standard.sum_axis(Axis(axis)).pow2().sum()];
        Ok(Self { covariances: None, products: Self::means(sums, len) })
    }

    fn means([own, neighbours, all]: [f64; 3], len: usize) -> Array1<f64> {
        let (len, others) = (len as f64, (len - 1).max(1) as f64);
        ndarray::array![own / len, neighbours / others, (all - own) / (len * others)]
    }

    fn add(mut self, other: Self) -> Self {
        let pairs = self.covariances.iter_mut().flatten().zip(other.covariances.iter().flatten());
        pairs.for_each(|(own, other)| *own += other);
        Self { products: self.products + other.products, ..self }
    }

    fn is_ordered(&self) -> bool {
        let [own, neighbours, anyone] = [0, 1, 2].map(|k| self.products[k]);
        neighbours - anyone > 0.3 * (own - anyone)
    }
}

impl Axes {
    pub(super) fn new(arrays: &Arrays, control: &Control) -> Result<Self> {
        let (x, roots) = (&arrays.x, arrays.masses.sqrt());
        let add =
            |a: Vec<Sums>, b: Vec<Sums>| a.into_iter().zip(b).map(|(a, b)| a.add(b)).collect();
        let counted: Vec<usize> = (0..x.count()).filter(|&i| roots[i] > 0.0).collect();
        let count = (SAMPLED[0] / x.cells()).max(SAMPLED[1]).min(counted.len());
        let subjects: Vec<usize> = (0..count).map(|k| counted[k * counted.len() / count]).collect();
        let (roots, mut sums) = (roots.select(Axis(0), &subjects), None);
        x.for_each_batch(&subjects, |first, rows| {
            let size = rows.nrows().div_ceil(PIECES).max(x.piece());
            let roots = roots.slice(s![first..first + rows.nrows()]).insert_axis(Axis(1));
            let pieces =
                rows.axis_chunks_iter(Axis(0), size).zip(roots.axis_chunks_iter(Axis(0), size));
            let parts = control.map(pieces, |(rows, roots)| {
                let given = &rows * &(&roots / arrays.spread);
                let standard = &given * &(&arrays.per_unit * arrays.spread);
                let both = || [x.folded(given.view()), x.folded(standard.view())];
                (1..=x.shape().len())
                    .map(|axis| Sums::new(both(), axis))
                    .collect::<Result<Vec<_>>>()
            })?;
            sums = sums.take().into_iter().chain(parts).reduce(add);
            Ok(())
        })?;
        let sums = sums.unwrap_or_default();
        let ordered =
            sums.iter().zip(x.shape()).map(|(sums, &len)| len > 2 && sums.is_ordered()).collect();
        let covariances: Vec<_> = sums.into_iter().map(|sums| sums.covariances).collect();
        let spectra = control.map(&covariances, |both| {
            let each = |[given, own]: &[Array2<f64>; 2]| {
                control.join(|| symmetric_eigen(given.view()), || symmetric_eigen(own.view()))
            };
            Ok(both.as_ref().map(each).transpose()?.map(Into::into))
        })?;
        Ok(Self { covariances, spectra, ordered, twins: twins(arrays)? })
    }

    /// The mean of a map over all exchanges of twin axes, which changes no prediction.
    pub(super) fn symmetric(&self, map: ArrayView1<f64>, shape: &[usize]) -> Array1<f64> {
        let twins = &self.twins;
        let mut array = ArrayD::from_shape_vec(shape, map.to_vec()).expect("a whole window");
        for axis in (0..twins.len()).filter(|&axis| twins[axis] != axis) {
            let (mut sum, mut count) = (array.clone(), 1.0);
            for earlier in (0..axis).filter(|&earlier| twins[earlier] == twins[axis]) {
                let mut swapped = array.view();
                swapped.swap_axes(earlier, axis);
                sum += &swapped;
                count += 1.0;
            }
            array = sum / count;
        }
        array.into_flat()
    }
}

/// A sum of the subjects with irregular weights is symmetric only if each of them is.
fn twins(arrays: &Arrays) -> Result<Vec<usize>> {
    let weights = Array2::from_shape_fn((1, arrays.masses.len()), |(_, i)| {
        arrays.masses[i] * (scatter(i) - 0.5)
    });
    let probes = [
        arrays.x.sums(weights.view())? * &arrays.per_unit,
        arrays.per_unit.clone().insert_axis(Axis(0)),
    ];
    let mirrors = |j: usize, k: usize| {
        probes.iter().all(|probe| {
            let (own, size) = (arrays.x.folded(probe.view()), largest(cells(probe)));
            let mut swapped = own.clone();
            swapped.swap_axes(1 + j, 1 + k);
            own.shape() == swapped.shape()
                && Zip::from(own).and(swapped).all(|a, b| (a - b).abs() <= MIRRORED * size)
        })
    };
    Ok(first_mirrors(arrays.x.shape().len(), mirrors))
}
