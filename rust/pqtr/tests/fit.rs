//! The fits and the solver, as another crate calls them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pqtr::ndarray::{Array1, Array2, Array3, Axis, array, s};
use pqtr::{
    Control, CvOptions, Data, Error, Folds, Options, Solver, Subjects, check_loss,
    quantile_regression,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn study(count: usize, rows: usize, columns: usize) -> (Array3<f32>, Array1<f64>, Array2<f64>) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let scans = Array3::from_shape_simple_fn((count, rows, columns), || rng.random::<f32>());
    let z = Array2::from_shape_simple_fn((count, 1), || rng.random());
    let y = Array1::from_shape_fn(count, |i| {
        f64::from(scans[[i, 1, 2]]) + z[[i, 0]] + 0.1 * rng.random::<f64>()
    });
    (scans, y, z)
}

fn with_u(u: &[usize]) -> Options {
    Options { u: Some(u.to_vec()), ..Options::default() }
}

#[test]
fn with_every_direction_the_fit_is_ordinary_quantile_regression() -> pqtr::Result<()> {
    let (scans, y, z) = study(90, 3, 4);
    let x = Subjects::from_array(scans.view(), Axis(0))?;
    let fit = pqtr::fit(&Data::new(&x, y.view()).with_covariates(z.view()), 0.3, &with_u(&[3, 4]))?;

    let design = Array2::from_shape_fn((90, 14), |(i, j)| match j {
        12 => z[[i, 0]],
        13 => 1.0,
        cell => scans[[i, cell / 4, cell % 4]].into(),
    });
    let control = Control::default();
    let plain =
        quantile_regression(design.view(), y.view(), 0.3, None, Solver::default(), &control)?;
    let found = fit.model.coef.iter().chain(&fit.model.gamma);
    assert!(found.zip(&plain.coef).all(|(a, b)| (a - b).abs() < 1e-10));
    let predicted = fit.model.predict(&x, Some(z.view()), &control)?;
    assert!((check_loss(&y - &predicted, 0.3) - plain.loss).abs() < 1e-10);
    Ok(())
}

#[test]
fn the_solver_finds_the_best_line_through_two_points() -> pqtr::Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..300 {
        let (count, tau) = (rng.random_range(4..14), f64::from(rng.random_range(1..8)) / 8.0);
        let mut small = |_| f64::from(rng.random_range(0..4));
        let [mut t, y] = [(); 2].map(|()| Array1::from_shape_fn(count, &mut small));
        t.slice_mut(s![..2]).assign(&array![0.0, 1.0]);
        let design = Array2::from_shape_fn((count, 2), |(i, j)| t[i].powi(j as i32));
        let fit = quantile_regression(
            design.view(),
            y.view(),
            tau,
            None,
            Solver::default(),
            &Control::default(),
        )?;

        let pairs =
            (0..count).flat_map(|i| (0..count).map(move |j| (i, j))).filter(|&(i, j)| t[i] < t[j]);
        let loss = |(i, j): (usize, usize)| {
            check_loss(&y - y[i] - (&t - t[i]) * ((y[j] - y[i]) / (t[j] - t[i])), tau)
        };
        assert!(fit.converged);
        assert!((fit.loss - pairs.map(loss).fold(f64::INFINITY, f64::min)).abs() < 1e-12);
    }
    Ok(())
}

#[test]
fn threads_change_no_bit() -> pqtr::Result<()> {
    let (scans, y, _) = study(600, 30, 31);
    let x = Subjects::from_array(scans.view(), Axis(0))?;
    let cv = CvOptions { u_grid: Some(vec![vec![1], vec![3, 2]]), ..CvOptions::default() };
    let model = |serial| {
        let cv = CvOptions { control: Control { serial, ..Control::default() }, ..cv.clone() };
        pqtr::fit_cv(&Data::new(&x, y.view()), &[0.5], &Folds::default(), &cv)
            .map(|mut fits| fits.remove(0).fit.model)
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    assert_eq!(model(true)?, pool.install(|| model(false))?);
    Ok(())
}

#[test]
fn failures_are_typed_errors() -> pqtr::Result<()> {
    let (mut scans, y, z) = study(20, 5, 4);
    let x = Subjects::from_array(scans.view(), Axis(0))?;
    let data = Data::new(&x, y.view()).with_covariates(z.view());
    let too_many = Error::TooManyCoefficients { coefficients: 22, subjects: 20 };
    assert_eq!(pqtr::fit(&data, 0.5, &with_u(&[5, 4])).unwrap_err(), too_many);

    let control = Control { stop: Some(Arc::new(AtomicBool::new(true))), ..Control::default() };
    let stopped = pqtr::fit(&data, 0.5, &Options { control, ..Options::default() });
    assert_eq!(stopped.unwrap_err(), Error::Interrupted);

    let model = pqtr::fit(&data, 0.5, &Options::default())?.model;
    let without_z = model.predict(&x, None, &Control::default());
    assert!(matches!(without_z, Err(Error::Invalid { argument: "Z", .. })));

    scans[[7, 3, 1]] = f32::INFINITY;
    let x = Subjects::from_array(scans.view(), Axis(0))?;
    let named =
        Error::NonFinite { argument: "X", subject: 7, cell: vec![3, 1], value: f64::INFINITY };
    assert_eq!(pqtr::fit(&Data::new(&x, y.view()), 0.5, &Options::default()).unwrap_err(), named);
    Ok(())
}
