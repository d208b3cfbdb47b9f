//! How much bias may be left in a covariate's effect, since the arrays' part in it is only estimated.

/// A correction is put down to chance up to this squared z-score.
const CHANCE: f64 = 2.0;
/// Added to the odds of what was explained, which are mostly noise below it.
const LEAST_ODDS: f64 = 0.05;
/// Margins on the two estimates of what was missed. Both are noisy, and with these the intervals hold their level
/// for patches and for scattered effects, where the covariate follows exactly the cells that matter.
const MARGINS: [f64; 2] = [1.5, 3.0];
/// In standard errors. Cells that far outnumber subjects could hide any bias, and no interval would be of use.
const MOST_UNSEEN: f64 = 2.5;

/// What the held-out fits did for one covariate.
pub(super) struct Confounding {
    /// How far adjusting for them moved its estimate.
    pub correction: f64,
    /// The standard deviation of that, were the covariate independent of the arrays.
    pub chance: f64,
    /// The variance that they explain over what they leave: of the outcome, and of the covariate.
    pub odds: [f64; 2],
    /// The share of sampling error in the variance of the outcome's fit; NaN if that fit is zero.
    pub noise: f64,
    /// The cells for each subject.
    pub crowding: f64,
}

impl Confounding {
    /// By proportional selection (Oster): what the fits missed of the arrays' effect confounds as much, for its
    /// variance, as what they found.
    pub(super) fn remaining_bias(&self, std_error: f64) -> f64 {
        let Self { correction, chance, odds, noise, crowding } = *self;
        let real = correction.abs() * (1.0 - CHANCE * (chance / correction).powi(2)).max(0.0);
        // A noisy regressor removes only its reliable share of a bias.
        let attenuation = noise / (1.0 - noise).max(0.0);
        // Of the variance that the fits leave, they can have missed little where subjects far outnumber cells.
        let room = crowding / (1.0 + crowding) / (odds[0] + odds[1] + LEAST_ODDS);
        // A fit that is mostly noise shows no correction, even where effects too faint to find do confound.
        let unseen =
            noise.min(1.0).powi(2) * (MARGINS[0] * crowding.sqrt()).min(MOST_UNSEEN) * std_error;
        real * (MARGINS[0] * attenuation).min(MARGINS[1] * room) + unseen
    }
}
