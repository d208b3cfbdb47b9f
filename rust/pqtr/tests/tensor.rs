//! The tiled passes and the mode products against naive twins.

use pqtr::ndarray::{Array2, ArrayD, ArrayViewD, Axis, Dimension, IxDyn, indices};
use pqtr::tensor::{TotalsRequest, mode_product, moments, project, totals, unfold};
use pqtr::{Control, Error, Masked, Source, Subjects};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Subjects first. Between them they take every kind of sweep, with remainders everywhere.
const SHAPES: [&[usize]; 13] = [
    &[1, 3],
    &[2, 1, 1],
    &[19, 5],
    &[11, 653],
    &[37, 7, 9],
    &[300, 3, 2],
    &[9, 67, 71],
    &[5, 95, 101],
    &[7, 401, 3],
    &[3, 2, 647, 7],
    &[10, 23, 19, 21],
    &[6, 5, 7, 11, 13],
    &[9, 3, 1, 4, 2, 3],
];

/// Random values, stored with the axes in a random order and some reversed.
fn scrambled(shape: &[usize], rng: &mut ChaCha8Rng) -> ArrayD<f64> {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.shuffle(rng);
    let stored: Vec<usize> =
        (0..shape.len()).map(|at| shape[order.iter().position(|&k| k == at).unwrap()]).collect();
    let mut array =
        ArrayD::from_shape_simple_fn(stored, || rng.random_range(2.0..3.0)).permuted_axes(order);
    (0..shape.len())
        .filter(|_| rng.random_bool(0.15))
        .for_each(|axis| array.invert_axis(Axis(axis)));
    array
}

fn matrix(rows: usize, columns: usize, rng: &mut ChaCha8Rng) -> Array2<f64> {
    Array2::from_shape_simple_fn((rows, columns), || rng.random_range(-1.0..1.0))
}

fn naive_product(tensor: ArrayViewD<f64>, matrix: &Array2<f64>, axis: usize) -> ArrayD<f64> {
    let mut shape = tensor.raw_dim();
    shape[axis] = matrix.nrows();
    let mut out = ArrayD::zeros(shape);
    for (mut out, fibre) in out.lanes_mut(Axis(axis)).into_iter().zip(tensor.lanes(Axis(axis))) {
        out.assign(&matrix.dot(&fibre));
    }
    out
}

#[track_caller]
fn assert_close(found: ArrayViewD<f64>, expected: ArrayViewD<f64>) {
    assert_eq!(found.shape(), expected.shape());
    let close = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-11);
    assert!(close, "found {found}\nexpected {expected}");
}

fn each_case(check: impl Fn(ArrayD<f64>, &mut ChaCha8Rng)) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for shape in SHAPES {
        (0..4).for_each(|_| check(scrambled(shape, &mut rng), &mut rng));
    }
}

#[test]
fn moments_match_their_definition() {
    each_case(|data, rng| {
        let count = data.len_of(Axis(0));
        let weights = matrix(count, rng.random_range(0..9), rng);
        let x = Subjects::from_array(data.view(), Axis(0)).unwrap();
        let found = moments(&x, weights.view(), &Control::default()).unwrap();

        let mean = data.mean_axis(Axis(0)).unwrap();
        assert_close(found.mean.view(), mean.view());
        let centred = &data - &mean;
        let cross = naive_product(centred.view(), &(&weights.t() / count as f64), 0);
        assert_eq!(found.cross.len(), weights.ncols());
        found.cross.iter().zip(cross.outer_iter()).for_each(|(a, b)| assert_close(a.view(), b));
        for axis in 1..data.ndim() {
            let flat = unfold(centred.view(), axis).unwrap();
            let expected = flat.dot(&flat.t()) / flat.ncols() as f64;
            assert_close(found.covariances[axis - 1].view().into_dyn(), expected.view().into_dyn());
        }
    });
}

#[test]
fn scores_match_their_definition() {
    each_case(|data, rng| {
        let shape = &data.shape()[1..];
        let centre = scrambled(shape, rng);
        let directions: Vec<_> =
            shape.iter().map(|&len| matrix(len, rng.random_range(1..=len.min(10)), rng)).collect();
        let x = Subjects::from_list(data.outer_iter()).unwrap();
        let found = project(&x, centre.view(), &directions, &Control::default()).unwrap();

        let step = |tensor: ArrayD<f64>, (w, axis): (&Array2<f64>, usize)| {
            naive_product(tensor.view(), &w.t().to_owned(), axis)
        };
        let expected = directions.iter().zip(1..).fold(&data - &centre, step);
        assert_close(
            found.view().into_dyn(),
            unfold(expected.view(), 0).unwrap().view().into_dyn(),
        );
    });
}

#[test]
fn mode_products_and_unfoldings_match_their_definitions() {
    each_case(|data, rng| {
        let axis = rng.random_range(0..data.ndim());
        let factor = matrix(rng.random_range(1..5), data.len_of(Axis(axis)), rng);
        let found = mode_product(data.view(), factor.view(), axis).unwrap();
        assert_close(found.view(), naive_product(data.view(), &factor, axis).view());

        let flat = unfold(data.view(), axis).unwrap();
        for index in indices(data.raw_dim()).into_iter().step_by(97) {
            let others =
                index.slice().iter().zip(data.shape()).enumerate().filter(|(k, _)| *k != axis);
            let column = others.fold(0, |column, (_, (i, len))| column * len + i);
            assert_eq!(flat[[index[axis], column]], data[index]);
        }
    });
}

/// Blocks of four subjects, under a count and a shape that may be untrue.
struct Blocks(ArrayD<f64>, usize, Vec<usize>);

impl Source for Blocks {
    fn count(&self) -> usize {
        self.1
    }

    fn shape(&self) -> &[usize] {
        &self.2
    }

    fn for_each_block(
        &self,
        visit: &mut dyn FnMut(&Subjects<'_>) -> pqtr::Result<()>,
    ) -> pqtr::Result<()> {
        self.0
            .axis_chunks_iter(Axis(0), 4)
            .try_for_each(|block| visit(&Subjects::from_array(block, Axis(0))?))
    }
}

#[test]
fn blocks_merge_and_a_source_that_misreports_is_refused() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (data, control) = (scrambled(&[13, 6, 5], &mut rng), Control::default());
    let weights = matrix(13, 1, &mut rng);
    let whole =
        moments(&Subjects::from_array(data.view(), Axis(0)).unwrap(), weights.view(), &control)
            .unwrap();
    let merged = moments(&Blocks(data.clone(), 13, vec![6, 5]), weights.view(), &control).unwrap();
    assert_close(merged.cross[0].view(), whole.cross[0].view());
    assert_close(merged.covariances[1].view().into_dyn(), whole.covariances[1].view().into_dyn());

    for (count, shape) in [(12, vec![6, 5]), (14, vec![6, 5]), (13, vec![60, 5]), (13, vec![])] {
        let result = moments(
            &Blocks(data.clone(), count, shape),
            matrix(count, 1, &mut rng).view(),
            &control,
        );
        assert!(matches!(result, Err(Error::Invalid { argument: "X", .. })));
    }
}

#[test]
fn mismatched_shapes_are_errors() {
    let tensor = ArrayD::zeros(IxDyn(&[2, 3]));
    assert!(unfold(tensor.view(), 2).is_err());
    assert!(mode_product(tensor.view(), Array2::zeros((1, 2)).view(), 1).is_err());
    let x = Subjects::from_array(tensor.view(), Axis(0)).unwrap();
    let centre = ArrayD::zeros(IxDyn(&[3]));
    assert!(project(&x, centre.view(), &[Array2::zeros((4, 1))], &Control::default()).is_err());
    assert!(project(&x, tensor.view(), &[Array2::zeros((3, 1))], &Control::default()).is_err());
}

#[test]
fn masked_and_weighted_totals_agree_with_naive_sums() {
    let (mut rng, control) = (ChaCha8Rng::seed_from_u64(9), Control::default());
    let dense = [&[530, 3, 2][..], &[11, 203], &[21, 7, 5, 9]].map(|shape| (shape, true));
    for (shape, squares) in SHAPES.map(|shape| (shape, false)).into_iter().chain(dense) {
        let scans = scrambled(shape, &mut rng);
        let mask = scrambled(&shape[1..], &mut rng);
        let mask = mask.mapv(|value| value > 2.2 || Some(&value) == mask.first());
        let mut holed = scans.clone();
        holed.zip_mut_with(&mask, |cell, &inside| *cell = if inside { *cell } else { f64::NAN });
        let whole = Subjects::from_array(holed.view(), Axis(0)).unwrap();
        let x = Masked::new(&whole, mask.view(), control.clone()).unwrap();
        let (sums, mut grams) = match squares {
            true => (matrix(shape[0], 29, &mut rng), matrix(shape[0], 26, &mut rng)),
            false => (matrix(shape[0], 3, &mut rng), matrix(shape[0], 2, &mut rng)),
        };
        // One weight or none for each subject takes another path.
        for ((i, j), weight) in grams.indexed_iter_mut().filter(|_| !squares) {
            *weight = weight.abs() * f64::from(i % 3 == j);
        }
        let request = TotalsRequest { sums: sums.view(), grams: grams.view(), squares };
        let mut left = totals(&x, request, None, &control).unwrap();
        for (subject, scan) in scans.outer_iter().enumerate() {
            let values = &scan * &mask.mapv(f64::from) - &left.centre;
            for (mut sum, weight) in left.sums.outer_iter_mut().zip(sums.row(subject)) {
                sum.scaled_add(-weight, &values);
            }
            for mut sum in left.sums.outer_iter_mut().skip(sums.ncols()) {
                sum.scaled_add(-sums[[subject, 0]], &values.pow2());
            }
            for axis in 0..values.ndim() {
                let fibres = unfold(values.view(), axis).unwrap();
                let gram = fibres.dot(&fibres.t());
                for (each, weight) in left.grams.iter_mut().zip(grams.row(subject)) {
                    each[axis].scaled_add(-weight, &gram);
                }
            }
        }
        let mut errors = left.sums.iter().chain(left.grams.iter().flatten().flatten());
        assert!(errors.all(|error| error.abs() < 1e-10), "{shape:?}");

        let units = scrambled(&shape[1..], &mut rng);
        let found =
            pqtr::tensor::squared_distances(&x, left.centre.view(), &[units.view()], &control)
                .unwrap();
        for (scan, distance) in scans.outer_iter().zip(found) {
            let naive = ((&scan * &mask.mapv(f64::from) - &left.centre).pow2() * &units).sum();
            assert!((distance - naive).abs() < 1e-10 * naive.abs().max(1.0), "{shape:?}");
        }
    }
}
