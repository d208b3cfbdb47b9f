//! Costly functions of a Poisson log rate, taken on a lattice and interpolated between its points.

use std::sync::OnceLock;

/// The log rates that a lattice covers: means from 1e-13 to 5e8.
pub(super) const LOG_RATES: [f64; 2] = [-30.0, 20.0];

pub(super) fn check_log_rate(log_rate: f64) -> Result<(), &'static str> {
    match (LOG_RATES[0]..LOG_RATES[1]).contains(&log_rate) {
        true => Ok(()),
        false => Err("the log rate (any offset must be a logarithm) is outside -30 to 20"),
    }
}

pub(super) struct Lattice<T> {
    per_unit: f64,
    /// Each is found when a row first needs it.
    values: Vec<OnceLock<T>>,
}

impl<T> Lattice<T> {
    /// With so many points for each unit of log rate.
    pub(super) fn new(per_unit: f64) -> Self {
        let count = ((LOG_RATES[1] - LOG_RATES[0]) * per_unit) as usize + 4;
        Self { per_unit, values: (0..count).map(|_| OnceLock::new()).collect() }
    }

    /// The four nearest values, each with its weight in Lagrange's cubic and in that cubic's slope.
    #[inline(always)]
    pub(super) fn around(
        &self,
        log_rate: f64,
        value_at: impl Fn(f64) -> T,
    ) -> Result<[(&T, f64, f64); 4], &'static str> {
        check_log_rate(log_rate)?;
        let place = (log_rate - LOG_RATES[0]) * self.per_unit;
        let (first, t) = (place as usize, place - (place as usize) as f64);
        let (a, b, c, d) = (t + 1.0, t, t - 1.0, t - 2.0);
        let factors =
            [([b, c, d], -1.0 / 6.0), ([a, c, d], 0.5), ([a, b, d], -0.5), ([a, b, c], 1.0 / 6.0)];
        Ok(std::array::from_fn(|step| {
            let ([a, b, c], factor) = factors[step];
            let own = || value_at(LOG_RATES[0] + ((first + step) as f64 - 1.0) / self.per_unit);
            let value = self.values[first + step].get_or_init(own);
            (value, factor * a * b * c, factor * self.per_unit * (a * b + b * c + a * c))
        }))
    }
}
