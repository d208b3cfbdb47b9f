//! Products of a vector with a matrix whose columns start every `stride` values.

use pulp::bytemuck::{cast_slice, pod_read_unaligned};

use super::simd::{Isa, Kernel, LINE};

/// Rows to finish at a time, so that the vector stays in the first cache.
const ROWS: usize = 2048;

/// The whole vectors of `values`, and the rest padded with zeros.
#[inline(always)]
fn split<S: Isa>(values: &[f64]) -> (&[S::f64s], Option<S::f64s>) {
    let (whole, rest) = S::as_simd_f64s(values);
    let mut padded = [0.0; LINE];
    for (lane, slot) in padded.iter_mut().enumerate() {
        *slot = rest.get(lane).copied().unwrap_or(0.0);
    }
    (whole, (!rest.is_empty()).then_some(pod_read_unaligned(cast_slice(&padded[..S::F64_LANES]))))
}

/// `matrix −= vector · weights'`. Columns must be padded to whole lines.
pub(super) struct Update<'a> {
    pub values: &'a mut [f64],
    pub stride: usize,
    pub vector: &'a [f64],
    pub weights: &'a [f64],
}

impl Kernel for Update<'_> {
    #[inline(always)]
    fn run<S: Isa>(self, simd: S) {
        let (whole, tail) = split::<S>(self.vector);
        for (column, weight) in self.values.chunks_mut(self.stride).zip(self.weights) {
            let (column, factor) = (S::as_mut_simd_f64s(column).0, simd.splat_f64s(-weight));
            for (entry, &value) in column.iter_mut().zip(whole) {
                *entry = simd.mul_add_e_f64s(factor, value, *entry);
            }
            if let Some(value) = tail {
                column[whole.len()] = simd.mul_add_e_f64s(factor, value, column[whole.len()]);
            }
        }
    }
}

/// `out = matrix' · vector`. Columns must be padded to whole lines with finite values.
pub(super) struct Projection<'a> {
    pub values: &'a [f64],
    pub stride: usize,
    pub vector: &'a [f64],
    pub out: &'a mut [f64],
}

impl Kernel for Projection<'_> {
    #[inline(always)]
    fn run<S: Isa>(self, simd: S) {
        let Self { values, stride, vector, out } = self;
        let (whole, tail) = split::<S>(vector);
        let (last, len) =
            (out.len().saturating_sub(1), vector.len().next_multiple_of(S::F64_LANES));
        for (group, out) in out.chunks_mut(4).enumerate() {
            // A short last group repeats its last column.
            let column =
                |i: usize| S::as_simd_f64s(&values[last.min(4 * group + i) * stride..][..len]).0;
            let columns = [column(0), column(1), column(2), column(3)];
            let mut sums = [simd.splat_f64s(0.0); 4];
            let [a, b, c, d] = columns;
            for ((((&v, &a), &b), &c), &d) in whole.iter().zip(a).zip(b).zip(c).zip(d) {
                for (sum, entry) in sums.iter_mut().zip([a, b, c, d]) {
                    *sum = simd.mul_add_e_f64s(v, entry, *sum);
                }
            }
            if let Some(tail) = tail {
                for (sum, column) in sums.iter_mut().zip(columns) {
                    *sum = simd.mul_add_e_f64s(tail, column[whole.len()], *sum);
                }
            }
            for (i, total) in simd.sum_each(sums).into_iter().enumerate() {
                if let Some(out) = out.get_mut(i) {
                    *out = total;
                }
            }
        }
    }
}

/// `out += factor · matrix · weights`. Columns must be padded to whole lines.
pub(super) struct Combination<'a> {
    pub values: &'a [f64],
    pub stride: usize,
    pub factor: f64,
    pub weights: &'a [f64],
    pub out: &'a mut [f64],
}

impl Kernel for Combination<'_> {
    #[inline(always)]
    fn run<S: Isa>(self, simd: S) {
        let Self { values, stride, factor, weights, out } = self;
        let (fours, singles) = weights.as_chunks::<4>();
        for (block, out) in out.chunks_mut(ROWS).enumerate() {
            let len = out.len().next_multiple_of(S::F64_LANES);
            let column = |j: usize| S::as_simd_f64s(&values[j * stride + block * ROWS..][..len]).0;
            let (whole, rest) = S::as_mut_simd_f64s(out);
            let mut tail = [simd.splat_f64s(0.0)];
            for (group, &[s, t, u, v]) in fours.iter().enumerate() {
                let j = 4 * group;
                let columns = [column(j), column(j + 1), column(j + 2), column(j + 3)];
                add_columns(
                    simd,
                    columns,
                    [s * factor, t * factor, u * factor, v * factor],
                    whole,
                    &mut tail[0],
                );
            }
            for (j, weight) in (4 * fours.len()..).zip(singles) {
                add_columns(simd, [column(j)], [weight * factor], whole, &mut tail[0]);
            }
            rest.iter_mut().zip(cast_slice::<_, f64>(&tail)).for_each(|(out, sum)| *out += sum);
        }
    }
}

/// The columns have a vector for each of `whole`, and may have one more for `tail`.
#[inline(always)]
fn add_columns<S: Isa, const N: usize>(
    simd: S,
    columns: [&[S::f64s]; N],
    weights: [f64; N],
    whole: &mut [S::f64s],
    tail: &mut S::f64s,
) {
    assert!(columns.iter().all(|column| column.len() >= whole.len()));
    for (i, sum) in whole.iter_mut().enumerate() {
        for (column, weight) in columns.iter().zip(weights) {
            *sum = simd.mul_add_e_f64s(simd.splat_f64s(weight), column[i], *sum);
        }
    }
    for (column, weight) in columns.iter().zip(weights) {
        if let Some(&entry) = column.get(whole.len()) {
            *tail = simd.mul_add_e_f64s(simd.splat_f64s(weight), entry, *tail);
        }
    }
}
