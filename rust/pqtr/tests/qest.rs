//! Q-estimation, as another crate calls it.

use pqtr::ndarray::{Array1, Array2, array, s};
use pqtr::qest::{self, Band, Family, Knots, Response, Settings};
use pqtr::{CovType, Place, Result, RqOptions, rq};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 1500;

/// Censored Weibull times of shape 2 and scale `exp(0.5 x)`, with a design of 1 and `x`.
fn lifetimes() -> (Array2<f64>, Array1<f64>, Array1<bool>) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let design = Array2::from_shape_fn((ROWS, 2), |(_, j)| if j == 0 { 1.0 } else { rng.random() });
    let lives =
        design.column(1).mapv(|x: f64| (0.5 * x).exp() * (-rng.random::<f64>().ln()).sqrt());
    let ends = Array1::from_shape_simple_fn(ROWS, || rng.random_range(0.5..3.0));
    let events = Array1::from_shape_fn(ROWS, |i| lives[i] <= ends[i]);
    (design, Array1::from_shape_fn(ROWS, |i| lives[i].min(ends[i])), events)
}

#[test]
fn a_family_and_the_same_function_agree_and_predict() -> Result<()> {
    let (design, times, events) = lifetimes();
    let response = &Response { event: Some(events.view()), ..Response::new(times.view()) };
    let fit = qest::fit(Family::Weibull, design.view(), response, &Settings::default())?;
    for (wald, truth) in fit.wald().iter().zip([2.0_f64.ln(), 0.0, 0.5]) {
        let [lower, upper] = wald.interval(0.999)?;
        assert!(lower < truth && truth < upper && wald.std_error < 0.07);
    }
    let medians = fit.predict(design.view(), None, &[0.5])?;
    let levels = fit.model.distribution(design.view(), None, medians.column(0))?.cdf;
    assert!(levels.iter().all(|level| (level - 0.5).abs() < 1e-12));

    let weibull = |theta: &[f64], tau: f64, row: usize| {
        (theta[1] + theta[2] * design[[row, 1]] + (-(-tau).ln_1p()).ln() / theta[0].exp()).exp()
    };
    let settings = Settings { start: Some(vec![f64::NAN; 3]), ..Settings::default() };
    let own = qest::fit_function(&weibull, design.slice(s![.., 1..]), response, &settings)?;
    assert!((own.predict(&weibull, ROWS, &[0.5])? - medians).iter().all(|gap| gap.abs() < 1e-3));
    Ok(())
}

#[test]
fn the_hazards_predictions_agree_with_the_curves() -> Result<()> {
    let (design, times, events) = lifetimes();
    let response = &Response { event: Some(events.view()), ..Response::new(times.view()) };
    let weibull = qest::fit(Family::Weibull, design.view(), response, &Settings::default())?.coef;
    let design = design.slice(s![.., 1..]);
    let fit = qest::fit_cox(design, response, &Knots::Automatic, &Settings::default())?;
    let log_ratio = -weibull[0].exp() * weibull[2];
    assert!(fit.estimate.converged && (fit.estimate.coef[0] - log_ratio).abs() < 0.1);

    let model = &fit.estimate.model;
    let survival = model.survival(design, response)?;
    let curves = model.curves(design.slice(s![..1, ..]), times.slice(s![..1]), Band::Log, 0.95)?;
    assert!((survival.values[0] - curves.survival[[0, 0]]).abs() < 1e-12);
    assert!(
        (survival.std_errors[0] / survival.values[0] - curves.standard_error[[0, 0]]).abs() < 1e-12
    );
    let ratio = model.ratios(array![[1.0]].view(), array![0.0].view())?;
    assert!(
        (ratio.std_errors[0] / ratio.values[0] - fit.estimate.wald()[0].std_error).abs() < 1e-12
    );
    Ok(())
}

#[test]
fn counts_spread_over_their_steps_are_uniform() -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let poisson = rand_distr::Poisson::new(0.7).unwrap();
    let (ones, counts) =
        (Array2::ones((ROWS, 1)), Array1::from_shape_simple_fn(ROWS, || rng.sample(poisson)));
    let fit = qest::fit(
        Family::Poisson,
        ones.view(),
        &Response::new(counts.view()),
        &Settings::default(),
    )?;
    let mut levels = fit.model.uniform_levels(ones.view(), None, counts.view())?.to_vec();
    levels.sort_by(f64::total_cmp);
    assert!(
        levels.iter().enumerate().all(|(i, level)| (level - i as f64 / ROWS as f64).abs() < 0.03)
    );
    Ok(())
}

#[test]
fn an_error_names_its_row() {
    let (design, mut times, _) = lifetimes();
    times[9] = -1.0;
    let error =
        qest::fit(Family::Gamma, design.view(), &Response::new(times.view()), &Settings::default())
            .unwrap_err();
    assert_eq!(
        (error.argument(), error.place()),
        (Some("y"), Place { subject: Some(9), cell: vec![] })
    );
    assert!(error.naming(" for patient A7").ends_with("got -1 for patient A7"));
}

#[test]
fn rq_recovers_a_quantile_and_clusters_undo_copies() -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let pairs: Vec<[f64; 2]> = (0..ROWS).map(|_| [rng.random(), rng.random()]).collect();
    let cluster: Vec<usize> = (0..4 * ROWS).map(|i| i / 4).collect();
    let design = Array2::from_shape_fn((4 * ROWS, 2), |(i, j)| [1.0, pairs[i / 4][0]][j]);
    let y = Array1::from_shape_fn(4 * ROWS, |i| (1.0 + pairs[i / 4][0]) * pairs[i / 4][1]);

    let plain = RqOptions { cov_type: CovType::Sandwich, ..RqOptions::default() };
    let options = RqOptions { cluster: Some(&cluster), ..plain.clone() };
    let copies = &rq(design.view(), y.view(), &[0.25], &options)?[0];
    let once = &rq(design.slice(s![..;4, ..]), y.slice(s![..;4]), &[0.25], &plain)?[0];
    for (copies, once) in copies.wald().iter().zip(once.wald()) {
        let [lower, upper] = once.interval(0.999)?;
        assert!(lower < 0.25 && 0.25 < upper);
        assert!((copies.std_error / once.std_error - 1.0).abs() < 0.05);
    }
    Ok(())
}
