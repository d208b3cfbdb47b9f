//! Does the array's effect change with the quantile?

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::permutation::{PermutationTest, Tester};
use super::resampling::Resampling;
use super::shuffles::Scheme;
use crate::error::{Error, Result, invalid};
use crate::linalg::add_scaled;
use crate::partial::folds::Folds;
use crate::partial::options::{Data, Options};
use crate::partial::refined::fit_refined;
use crate::partial::residual::rank_scores;
use crate::partial::sample::Sample;
use crate::quantile::order_statistics;

/// Splits into folds whose held-out fits are averaged, so that the result depends less on the seed.
const SPLITS: u64 = 4;

/// Tests whether the arrays' effect has a trend over the levels, against their only shifting the
/// outcome. A cell's correlation is positive if its effect grows with the level.
///
/// A cross-fitted [`fit_refined`] takes out the shift. Each level's rank scores are then scaled so
/// that what is left of the shift cancels between them.
pub fn difference_test(
    data: &Data,
    taus: &[f64],
    resampling: &Resampling,
    options: &Options,
) -> Result<PermutationTest> {
    let options = &options.checked(data, taus, 1 << 10)?;
    if taus.iter().all(|&tau| tau == taus[0]) {
        return Err(invalid("tau", "at least two different levels", format!("only {}", taus[0])));
    }
    let control = &options.control;
    let tester = control.enter(|| Tester::new(data, resampling, control))?;
    control.expect(tester.batches());
    let groups =
        resampling.groups.clone().filter(|_| tester.shuffler.scheme == Scheme::WholeGroups);
    let mut left = data.y.to_owned();
    for split in 0..SPLITS {
        let seed = resampling.seed.wrapping_mul(SPLITS).wrapping_add(split);
        let folds = Folds { groups: groups.clone(), seed, ..Folds::default() };
        left.scaled_add(
            -1.0 / SPLITS as f64,
            &fit_refined(data, &[0.5], &folds, options)?[0].held_out,
        );
    }
    let sample = Sample::everyone(&Data { y: left.view(), ..*data }, control)?;

    let places: Vec<f64> = taus.iter().map(|&tau| Normal::standard().inverse_cdf(tau)).collect();
    let middle = places.iter().sum::<f64>() / places.len() as f64;
    let mut contrast = vec![0.0; left.len()];
    let mut unit = None;
    for (&tau, place) in taus.iter().zip(places) {
        let [scores, residuals] = rank_scores(&sample, tau, options)?;
        let sparsity = sparsity(residuals, tau);
        if sparsity <= 0.0 {
            return Err(Error::NoSignal("the outcomes are all tied around one of the levels"));
        }
        let centred: Vec<f64> = scores.into_iter().map(|score| score - (1.0 - tau)).collect();
        add_scaled(
            &mut contrast,
            (place - middle) * sparsity / *unit.get_or_insert(sparsity),
            &centred,
        );
    }
    control.enter(|| tester.test(contrast))
}

/// The slope of the residuals' quantile function at `tau`, over Hall and Sheather's bandwidth.
fn sparsity(residuals: Vec<f64>, tau: f64) -> f64 {
    let (normal, count) = (Normal::standard(), residuals.len() as f64);
    let place = normal.inverse_cdf(tau);
    let shape = 1.5 * normal.pdf(place).powi(2) / (2.0 * place * place + 1.0);
    let reach = (1.96_f64.powi(2) * shape / count).cbrt().min(0.9 * tau.min(1.0 - tau));
    let ranks = [((tau - reach) * (count - 1.0)).floor(), ((tau + reach) * (count - 1.0)).ceil()];
    let [low, high] = order_statistics(residuals, None, ranks);
    (high - low) * count / (ranks[1] - ranks[0])
}
