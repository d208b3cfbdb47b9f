//! The kernels and the Rust API: `cargo bench -p pqtr-benches`.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use pqtr::ndarray::{Array1, Array2, ArrayD, Axis};
use pqtr::qest::{self, Family, Knots, Response, Settings};
use pqtr::{
    Control, CvOptions, Data, Folds, Options, RefinedOptions, Resampling, Solver, Subjects,
    targeted, tensor,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Subjects first, with an outcome that follows their first cell.
fn study(shape: &[usize]) -> (ArrayD<f64>, Array1<f64>) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let scans = ArrayD::from_shape_simple_fn(shape, || rng.random::<f64>());
    let y = scans.outer_iter().map(|scan| scan.first().unwrap() + rng.random::<f64>()).collect();
    (scans, y)
}

fn arrays(criterion: &mut Criterion) {
    let shapes: [&[usize]; 5] =
        [&[150, 8, 6], &[400, 50, 50], &[397, 13, 17, 19], &[300, 279, 279], &[400, 64, 64, 64]];
    for shape in shapes {
        let (scans, y) = study(shape);
        let x = Subjects::from_array(scans.view(), Axis(0)).unwrap();
        let (data, control) = (Data::new(&x, y.view()), Control::default());
        let options = Options { u: Some(vec![2]), ..Options::default() };
        let model = pqtr::fit(&data, 0.5, &options).unwrap().model;
        let (weights, centre) = (y.view().insert_axis(Axis(1)), model.x_mean.view());

        let mut group = criterion.benchmark_group(format!("{shape:?}"));
        group
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(scans.len() as u64));
        group.bench_function("moments", |b| {
            b.iter(|| tensor::moments(&x, weights, &control).unwrap())
        });
        group.bench_function("project", |b| {
            b.iter(|| tensor::project(&x, centre.view(), &model.directions, &control).unwrap());
        });
        group.bench_function("fit", |b| b.iter(|| pqtr::fit(&data, 0.5, &options).unwrap()));
        group.bench_function("predict", |b| b.iter(|| model.predict(&x, None, &control).unwrap()));
        group.bench_function("fit_cv", |b| {
            b.iter(|| {
                pqtr::fit_cv(&data, &[0.5], &Folds::default(), &CvOptions::default()).unwrap()
            });
        });
        group.finish();
    }
}

fn refinement_and_inference(criterion: &mut Criterion) {
    let shapes: [&[usize]; 3] = [&[150, 8, 6], &[400, 50, 50], &[397, 13, 17, 19]];
    for shape in shapes {
        let (scans, y) = study(shape);
        let x = Subjects::from_array(scans.view(), Axis(0)).unwrap();
        let (data, options) = (&Data::new(&x, y.view()), &Options::default());
        let (folds, tuned, draws) = (&Folds::default(), &CvOptions::default(), Resampling::new);
        let refined = &RefinedOptions::default();
        let calls: [(&str, &dyn Fn()); 6] = [
            ("fit_refined", &|| drop(pqtr::fit_refined(data, &[0.5], folds, refined).unwrap())),
            ("permutation_test", &|| {
                drop(pqtr::permutation_test(data, &[0.5], &draws(999), &options.control).unwrap())
            }),
            ("difference_test", &|| {
                drop(pqtr::difference_test(data, &[0.1, 0.9], &draws(999), refined).unwrap())
            }),
            ("bootstrap", &|| drop(pqtr::bootstrap(data, &[0.5], &draws(500), options).unwrap())),
            ("cross_validate", &|| drop(pqtr::cross_validate(data, &[0.5], tuned, folds).unwrap())),
            ("prediction_intervals", &|| {
                drop(pqtr::prediction_intervals(data, 0.8, tuned, folds).unwrap())
            }),
        ];
        let mut group = criterion.benchmark_group(format!("{shape:?}"));
        group.sampling_mode(SamplingMode::Flat);
        for (name, call) in calls {
            group.bench_function(name, |b| b.iter(call));
        }
        group.finish();
    }
}

fn solver(criterion: &mut Criterion) {
    for shape in [[200, 5], [500, 26], [500, 145], [5_000, 50], [100_000, 20]] {
        let (design, y) = study(&shape);
        let mut design: Array2<f64> = design.into_dimensionality().unwrap();
        design.column_mut(1).fill(1.0);
        let control = Control::default();
        let solve = || {
            pqtr::quantile_regression(
                design.view(),
                y.view(),
                0.5,
                None,
                Solver::default(),
                &control,
            )
        };
        criterion.bench_function(&format!("quantile_regression/{shape:?}"), |b| {
            b.iter(|| solve().unwrap())
        });
    }
}

fn other_methods(criterion: &mut Criterion) {
    for count in [2_000, 200_000] {
        let (design, y) = study(&[count, 3]);
        let mut design: Array2<f64> = design.into_dimensionality().unwrap();
        design.column_mut(2).fill(1.0);
        let (response, settings) = (Response::new(y.view()), Settings::default());
        for family in [Family::Normal, Family::Gamma, Family::Weibull, Family::Poisson] {
            let fit = || {
                assert!(qest::fit(family, design.view(), &response, &settings).unwrap().converged)
            };
            criterion.bench_function(&format!("qest/{family:?}/{count}"), |b| b.iter(fit));
        }
        let cox = || qest::fit_cox(design.view(), &response, &Knots::Automatic, &settings).unwrap();
        criterion.bench_function(&format!("qest/cox/{count}"), |b| b.iter(cox));
    }
    for shape in [[200, 50], [5_000, 500]] {
        let (x, y) = study(&shape);
        let x: Array2<f64> = x.into_dimensionality().unwrap();
        let x = x + y.view().insert_axis(Axis(1));
        let y = y.sin().insert_axis(Axis(1));
        let fit = || targeted::fit(x.view(), y.view(), &[2], &Default::default()).unwrap();
        criterion.bench_function(&format!("targeted/{shape:?}"), |b| b.iter(fit));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = arrays, refinement_and_inference, solver, other_methods
}
criterion_main!(benches);
