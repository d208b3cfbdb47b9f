//! The null distribution of the cells' correlations over the draws of a test, and the p-values from them.

use ndarray::{ArrayView2, Axis};

use crate::control::Control;
use crate::error::Result;
use crate::linalg::{lane_sums, largest, vectorised};

/// A draw within this fraction of the observed value counts as a tie, whatever the rounding.
const TIE: f64 = 1.0 - 1e-9;
/// The pooled distribution has this many bins, and this many to a standard error.
const BINS: usize = 1 << 13;
const BINS_PER_ERROR: f64 = 256.0;

/// The first draw is the data as observed. Memory does not grow with cells times draws.
pub(super) struct NullDistribution {
    /// For each cell, what turns a sum into a correlation; 0 if it does not vary.
    scales: Vec<f64>,
    /// Each cell's correlation in the first draw.
    pub observed: Vec<f64>,
    /// For each cell, the draws at least as large as the observed one.
    exceedances: Vec<f64>,
    /// For each draw, the sum of the squared correlations, and the largest size.
    summaries: Vec<[f64; 2]>,
    /// The sizes in all cells and draws.
    pooled: Vec<u64>,
    bin_scale: f64,
}

impl NullDistribution {
    pub(super) fn new(scales: Vec<f64>, subjects: usize) -> Self {
        let (exceedances, bin_scale) =
            (vec![0.0; scales.len()], BINS_PER_ERROR * (subjects as f64).sqrt());
        Self {
            scales,
            observed: vec![],
            exceedances,
            summaries: vec![],
            pooled: vec![0; BINS],
            bin_scale,
        }
    }

    /// Takes a row of the cells' sums for each further draw.
    pub(super) fn add(&mut self, sums: ArrayView2<f64>, control: &Control) -> Result<()> {
        if self.observed.is_empty() {
            self.observed = sums.row(0).iter().zip(&self.scales).map(|(sum, s)| sum * s).collect();
        }
        let (width, bin_scale) = (sums.ncols().div_ceil(64).max(640), self.bin_scale);
        let known = self.scales.chunks(width).zip(self.observed.chunks(width));
        let jobs = sums
            .axis_chunks_iter(Axis(1), width)
            .zip(known)
            .zip(self.exceedances.chunks_mut(width));
        let parts = control.map(jobs, |((sums, (scales, observed)), exceedances)| {
            let (mut pooled, mut sizes) = (vec![0_u32; BINS], vec![0.0; scales.len()]);
            let summarise = |row: ndarray::ArrayView1<f64>| {
                let row = row.to_slice().expect("a draw's sums are contiguous");
                let squares = vectorised(
                    #[inline(always)]
                    || {
                        let each = sizes
                            .iter_mut()
                            .zip(&mut *exceedances)
                            .zip(row)
                            .zip(scales)
                            .zip(observed);
                        for ((((size, exceedances), sum), scale), observed) in each {
                            *size = (sum * scale).abs();
                            *exceedances += f64::from(*size >= TIE * observed.abs());
                        }
                        lane_sums([&sizes], |[size]| [size * size])[0]
                    },
                );
                sizes.iter().for_each(|size| pooled[bin(size * bin_scale)] += 1);
                [squares, largest(&sizes)]
            };
            let summaries: Vec<[f64; 2]> = sums.outer_iter().map(summarise).collect();
            Ok((summaries, pooled))
        })?;
        let done = self.summaries.len();
        self.summaries.resize(done + sums.nrows(), [0.0; 2]);
        for (summaries, pooled) in parts {
            for (all, part) in self.summaries[done..].iter_mut().zip(summaries) {
                *all = [all[0] + part[0], all[1].max(part[1])];
            }
            self.pooled.iter_mut().zip(pooled).for_each(|(all, part)| *all += u64::from(part));
        }
        Ok(())
    }

    /// The fraction of draws whose sum of squares (0) or largest size (1) reaches a value.
    fn tail(&self, summary: usize) -> impl Fn(f64) -> f64 {
        tail(self.summaries.iter().map(|both| both[summary]).collect())
    }

    /// The sum of squares finds a diffuse effect and the maximum a focal one. The product of their
    /// p-values is itself compared with the draws'.
    pub(super) fn global_p_value(&self) -> f64 {
        let (diffuse, focal) = (self.tail(0), self.tail(1));
        let both: Vec<f64> = self.summaries.iter().map(|s| diffuse(s[0]) * focal(s[1])).collect();
        both.iter().filter(|&&product| TIE * product <= both[0]).count() as f64 / both.len() as f64
    }

    pub(super) fn uncorrected(&self) -> Vec<f64> {
        self.exceedances.iter().map(|count| count / self.summaries.len() as f64).collect()
    }

    pub(super) fn family_wise(&self) -> Vec<f64> {
        let focal = self.tail(1);
        self.observed.iter().map(|value| focal(value.abs())).collect()
    }

    /// Benjamini and Hochberg's step-up, with the cells that a threshold passes in an average draw
    /// as the number of false discoveries. Pooling resolves p-values far below one in the draws.
    pub(super) fn false_discovery(&self) -> Vec<f64> {
        let bins = || self.observed.iter().map(|value| bin(value.abs() * self.bin_scale));
        let mut found = vec![0_u64; BINS];
        bins().for_each(|bin| found[bin] += 1);
        let mut beyond = [self.pooled.iter().sum::<u64>(), self.observed.len() as u64];
        let (mut least, mut rates) = (1.0_f64, Vec::new());
        for (pooled, found) in self.pooled.iter().zip(found) {
            least = least.min(beyond[0] as f64 / (self.summaries.len() as f64 * beyond[1] as f64));
            rates.push(least);
            beyond = [beyond[0] - pooled, beyond[1] - found];
        }
        bins().map(|bin| rates[bin]).collect()
    }
}

/// The fraction of `draws` that reach a value.
pub(super) fn tail(mut draws: Vec<f64>) -> impl Fn(f64) -> f64 {
    draws.sort_unstable_by(|a, b| b.total_cmp(a));
    move |value| draws.partition_point(|&other| other >= TIE * value) as f64 / draws.len() as f64
}

fn bin(scaled: f64) -> usize {
    (scaled as u32 as usize).min(BINS - 1)
}
