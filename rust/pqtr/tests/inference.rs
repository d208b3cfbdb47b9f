//! The refined fit and the inference, as another crate calls them.

use pqtr::ndarray::{Array1, Array2, Array3, Axis, s};
use pqtr::{
    Control, CvOptions, Data, Error, Fit, Folds, Method, Options, RefinedOptions, Resampling,
    Result, Source, Subjects, Wald,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// A 2 × 2 patch and a covariate shift the outcome.
struct Study {
    scans: Array3<f64>,
    z: Array2<f64>,
    y: Array1<f64>,
}

impl Study {
    fn new(count: usize, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let scans = Array3::from_shape_simple_fn((count, 6, 5), &mut normal);
        let z = Array2::from_shape_simple_fn((count, 1), &mut normal);
        let y = Array1::from_shape_fn(count, |i| {
            scans.slice(s![i, ..2, ..2]).sum() + 2.0 * z[[i, 0]] + normal()
        });
        Self { scans, z, y }
    }

    fn with<T>(&self, job: impl FnOnce(&Data) -> Result<T>) -> Result<T> {
        let x = Subjects::from_array(self.scans.view(), Axis(0))?;
        job(&Data::new(&x, self.y.view()).with_covariates(self.z.view()))
    }
}

#[test]
fn the_refined_fit_finds_the_patch_on_any_threads() -> Result<()> {
    let study = Study::new(200, 0);
    let model = |serial| {
        let options = RefinedOptions { control: Control { serial, ..Control::default() } };
        study.with(|data| {
            Ok(pqtr::fit_refined(data, &[0.5], &Folds::default(), &options)?.remove(0).fit.model)
        })
    };
    let found = model(true)?;
    assert_eq!(found, model(false)?);
    let truth = Array2::from_shape_fn((6, 5), |(i, j)| f64::from(i < 2 && j < 2));
    assert!((found.coef - truth).pow2().sum() < 0.15);
    assert!((found.gamma[0] - 2.0).abs() < 0.3);
    Ok(())
}

#[test]
fn the_tests_find_a_shift_and_a_spread() -> Result<()> {
    let (mut study, draws) = (Study::new(400, 1), &Resampling::new(199));
    let test =
        study.with(|data| pqtr::permutation_test(data, &[0.5], draws, &Control::default()))?;
    let found = test[0].cell_p_values.mapv(|p| p <= 0.01);
    assert_eq!(found, Array2::from_shape_fn((6, 5), |(i, j)| i < 2 && j < 2).into_dyn());

    let difference =
        |data: &Data| pqtr::difference_test(data, &[0.1, 0.9], draws, &RefinedOptions::default());
    assert!(study.with(difference)?.p_value > 0.05);
    study.y += &(study.scans.slice(s![.., 4, 4]).exp() * Study::new(400, 2).y);
    assert!(study.with(difference)?.cell_p_values[[4, 4]] <= 0.01);
    Ok(())
}

#[test]
fn intervals_cover_new_subjects() -> Result<()> {
    let (old, new) = (Study::new(400, 3), Study::new(2000, 4));
    let intervals = old.with(|data| {
        pqtr::prediction_intervals(data, 0.8, &CvOptions::default(), &Folds::default())
    })?;
    let x = Subjects::from_array(new.scans.view(), Axis(0))?;
    let limits = intervals.predict(&x, Some(new.z.view()), &Control::default())?;
    let inside = limits.outer_iter().zip(&new.y).filter(|(band, y)| (band[0]..band[1]).contains(y));
    assert!((1500..1750).contains(&inside.count()));
    assert!(intervals.width < 0.8 * intervals.baseline_width);
    Ok(())
}

/// PQTR, with only what every estimator must implement.
#[derive(Clone)]
struct Outsider(Options);

impl Method for Outsider {
    type Fit = Fit;
    type Settled = Self;

    fn control(&self) -> &Control {
        &self.0.control
    }

    fn with_control(&self, control: Control) -> Self {
        Self(self.0.with_control(control))
    }

    fn fit(&self, data: &Data, taus: &[f64], _: &Folds) -> Result<Vec<Fit>> {
        pqtr::fit_quantiles(data, taus, &self.0)
    }

    fn settle(&self, _: &Data, _: &[f64], _: &Folds) -> Result<Self> {
        Ok(self.clone())
    }
}

#[test]
fn another_crates_estimator_gets_the_same_inference() -> Result<()> {
    let own = &Options { u: Some(vec![2]), ..Options::default() };
    let (other, folds, draws) = (&Outsider(own.clone()), &Folds::default(), &Resampling::new(99));
    Study::new(200, 5).with(|data| {
        let validation = pqtr::cross_validate(data, &[0.5], other, folds)?;
        assert_eq!(
            validation.predictions,
            pqtr::cross_validate(data, &[0.5], own, folds)?.predictions
        );
        assert!(validation.overall[0].gain > 0.3);

        let shared = pqtr::bootstrap(data, &[0.5], draws, own)?.remove(0);
        let apart = pqtr::bootstrap(data, &[0.5], draws, other)?.remove(0);
        assert!((shared.std_errors - apart.std_errors).iter().all(|gap| gap.abs() < 1e-8));
        let [lower, upper] = apart.effects[0].interval(0.95)?;
        assert!(lower < 2.0 && 2.0 < upper && upper - lower < 0.8);
        Ok(())
    })
}

struct Offline;

impl Source for Offline {
    fn count(&self) -> usize {
        20
    }

    fn shape(&self) -> &[usize] {
        &[3]
    }

    fn for_each_block(&self, _: &mut dyn FnMut(&Subjects<'_>) -> Result<()>) -> Result<()> {
        Err(Error::external(std::io::Error::from(std::io::ErrorKind::TimedOut)))
    }
}

#[test]
fn a_sources_own_error_comes_back() {
    let y = Array1::range(0.0, 20.0, 1.0);
    let found = pqtr::cross_validate(
        &Data::new(&Offline, y.view()),
        &[0.5],
        &Options::default(),
        &Folds::default(),
    );
    let Err(Error::External(own)) = found else { panic!("{found:?}") };
    assert_eq!(own.0.downcast_ref().map(std::io::Error::kind), Some(std::io::ErrorKind::TimedOut));
}

#[test]
fn wald_tests_have_the_tabulated_values() -> Result<()> {
    for (degrees_of_freedom, critical) in
        [(f64::INFINITY, 1.959963984540054), (10.0, 2.228138851986)]
    {
        let wald = Wald { estimate: 3.0 * critical, std_error: 3.0, degrees_of_freedom };
        assert!((wald.p_value() - 0.05).abs() < 1e-9);
        assert!(wald.interval(0.95)?[0].abs() < 1e-8);
    }
    Ok(())
}
