//! Survival curves from images and censored times: `cargo run --release --example survival`.

use pqtr::ndarray::{Array1, Array3, Axis, array, s};
use pqtr::{Control, Data, DistributionOptions, Folds, Subjects};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

fn main() -> pqtr::Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let images = Array3::from_shape_simple_fn((605, 12, 24), &mut normal);
    let medians =
        Array1::from_shape_fn(605, |i| 3.0 * (images.slice(s![i, 3..7, 8..16]).sum() / 8.0).exp());
    let years = medians.slice(s![..600]).mapv(|median| median * (0.5 * normal()).exp());
    let (observed, event) = (years.mapv(|time| time.min(5.0)), years.mapv(|time| time <= 5.0));

    let (train, test) = images.view().split_at(Axis(0), 600);
    let train = Subjects::from_array(train, Axis(0))?;
    let data = Data::new(&train, observed.view()).with_events(event.view(), None);
    let fit = pqtr::fit_distribution(&data, &Folds::default(), &DistributionOptions::default())?;

    let new =
        fit.model.predict(&Subjects::from_array(test, Axis(0))?, None, &Control::default())?;
    println!("True medians: {:.2}", medians.slice(s![600..]));
    println!("Predicted, inf if not reached in 5 years: {:.2}", new.quantiles(&[0.5])?.column(0));
    println!("Survival at 1, 3 and 5 years:\n{:.2}", new.survival(array![1.0, 3.0, 5.0].view())?);
    Ok(())
}
