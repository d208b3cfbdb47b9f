//! How many cores each recommended call can use: its work over its longest chain of tasks.
//!
//! `cargo bench -p pqtr-benches --bench chain --features chain`

use std::time::Instant;

use pqtr::ndarray::{Array1, ArrayD, Axis, Slice};
use pqtr::{Control, Data, DistributionOptions, Folds, RefinedOptions, Resampling, Subjects};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Smooth arrays with the subjects first, and an outcome that follows a block of their cells.
fn study(shape: &[usize]) -> (ArrayD<f32>, Array1<f64>) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut scans = ArrayD::from_shape_simple_fn(shape, || rng.random::<f32>() - 0.5);
    for axis in (1..shape.len()).flat_map(|axis| [Axis(axis); 3]) {
        scans
            .accumulate_axis_inplace(axis, |&before, value| *value = 0.45 * before + 0.55 * *value);
    }
    let signals: Array1<f64> = (scans.outer_iter())
        .map(|scan| {
            scan.slice_each_axis(|axis| Slice::from(axis.len / 3..axis.len / 2)).sum().into()
        })
        .collect();
    let spread = signals.std(0.0);
    (scans, signals.mapv(|signal| signal / spread + 3.5 * rng.random::<f64>()))
}

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (levels, folds, draws) = (&[0.1, 0.5, 0.9], &Folds::default(), &Resampling::new(999));
    let (refined, pool) =
        (&RefinedOptions::default(), rayon::ThreadPoolBuilder::new().num_threads(1).build()?);
    println!("| Work | Call | Seconds on one thread | Over its longest chain |\n|---|---|---|---|");
    for shape in [&[400, 61, 73, 61][..], &[800, 200, 200]] {
        let (scans, y) = study(shape);
        let x = Subjects::from_array(scans.view(), Axis(0))?;
        let data = &Data::new(&x, y.view());
        let report = |name: &str, call: &(dyn Fn() -> pqtr::Result<()> + Sync)| {
            pool.install(|| {
                let (start, before) = (Instant::now(), pqtr::spared());
                call()?;
                let work = start.elapsed();
                let ratio = work.div_duration_f64(work - (pqtr::spared() - before));
                println!("| {shape:?} | {name} | {:.1} | {ratio:.0} |", work.as_secs_f64());
                pqtr::Result::Ok(())
            })
        };
        report("fit_refined", &|| pqtr::fit_refined(data, levels, folds, refined).map(drop))?;
        report("fit_distribution", &|| {
            pqtr::fit_distribution(data, folds, &DistributionOptions::default()).map(drop)
        })?;
        report("permutation_test", &|| {
            pqtr::permutation_test(data, &[0.5], draws, &Control::default()).map(drop)
        })?;
    }
    Ok(())
}
