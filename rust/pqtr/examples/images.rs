//! Finds the patch of an image that raises an outcome: `cargo run --release --example images`.

use pqtr::ndarray::{Array1, Array3, Axis, s};
use pqtr::{Control, CvOptions, Data, Folds, Subjects};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

fn main() -> pqtr::Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let images = Array3::from_shape_simple_fn((1200, 12, 24), &mut normal);
    let patch_sum = |i| images.slice(s![i, 3..7, 8..16]).sum();
    let y = Array1::from_shape_fn(1200, |i| patch_sum(i) + 2.0 * normal());

    let (train, test) = images.view().split_at(Axis(0), 1000);
    let train = Subjects::from_array(train, Axis(0))?;
    let data = Data::new(&train, y.slice(s![..1000]));
    let tuned = pqtr::fit_cv(&data, &[0.9], &Folds::default(), &CvOptions::default())?;
    let fit = &tuned[0].fit;

    println!("u = {:?}; cells with a coefficient above 0.5:", fit.model.core.shape());
    for row in fit.model.coef.outer_iter() {
        println!("{}", row.iter().map(|&b| if b > 0.5 { '#' } else { '.' }).collect::<String>());
    }
    let test = Subjects::from_array(test, Axis(0))?;
    let upper = fit.model.predict(&test, None, &Control::default())?;
    let below = y.slice(s![1000..]).iter().zip(&upper).filter(|(y, upper)| y < upper).count();
    println!("{below} of 200 new subjects lie below their predicted 0.9 quantile");
    Ok(())
}
