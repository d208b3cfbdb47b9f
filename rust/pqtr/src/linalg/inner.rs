//! Gram matrices as tables of dot products along contiguous memory.

use super::outer::{Steps, even_part};
use super::simd::{Ahead, Cpu, Isa, Kernel, LINE};

/// Lines of each row to sweep at a time, so that a block of rows stays in the first cache.
const PANEL_LINES: usize = 56;
/// Rows and columns in a block of the result.
const BLOCK: usize = 4;

/// Adds the dot product of each pair of `rows` to the lower triangle of `gram`. A row is `runs` of
/// `len` values, a multiple of [`LINE`]. Entries above the diagonal are scratch.
pub(crate) fn add_dot_products(
    cpu: Cpu,
    data: &[f64],
    [rows, runs]: [Steps; 2],
    len: usize,
    gram: &mut [f64],
    ahead: &mut Ahead,
) {
    assert!(len.is_multiple_of(LINE));
    if rows.count == 0 {
        return;
    }
    let panel_len = even_part(len / LINE, PANEL_LINES) * LINE;
    let runs_per_sweep = even_part(runs.count, PANEL_LINES * LINE / panel_len);
    for run in (0..runs.count).step_by(runs_per_sweep) {
        for start in (0..len).step_by(panel_len) {
            let data = &data[run * runs.stride + start..];
            let runs = Steps::new(runs_per_sweep.min(runs.count - run), runs.stride);
            cpu.run(Dots { data, rows, runs, len: panel_len.min(len - start), gram, ahead });
        }
    }
}

struct Dots<'a, 'b> {
    data: &'a [f64],
    rows: Steps,
    runs: Steps,
    len: usize,
    gram: &'a mut [f64],
    ahead: &'a mut Ahead<'b>,
}

impl Kernel for Dots<'_, '_> {
    #[inline(always)]
    fn run<S: Isa>(mut self, simd: S) {
        assert!(self.rows.last() + self.runs.last() + self.len <= self.data.len());
        let height = if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        for row in (0..self.rows.count).step_by(height) {
            match (height.min(self.rows.count - row), row % BLOCK) {
                (1, 0) => self.band::<S, 1, 0>(simd, row),
                (2, 0) => self.band::<S, 2, 0>(simd, row),
                (1, _) => self.band::<S, 1, 2>(simd, row),
                (2, _) => self.band::<S, 2, 2>(simd, row),
                (3, _) => self.band::<S, 3, 0>(simd, row),
                _ => self.band::<S, 4, 0>(simd, row),
            }
        }
    }
}

impl Dots<'_, '_> {
    /// `ROWS` rows of the triangle, from a `row` that lies `OFFSET` into its diagonal block.
    #[inline(always)]
    fn band<S: Isa, const ROWS: usize, const OFFSET: usize>(&mut self, simd: S, row: usize) {
        for column in (0..row - OFFSET).step_by(BLOCK) {
            self.block::<S, ROWS, BLOCK>(simd, row, column);
        }
        self.block::<S, ROWS, OFFSET>(simd, row, row - OFFSET);
    }

    /// The entries `(row + r, column + c)` with `c <= r + OFFSET`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    fn block<S: Isa, const ROWS: usize, const OFFSET: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) {
        let stride = self.rows.stride;
        let mut sums = [[simd.splat_f64s(0.0); BLOCK]; ROWS];
        let mut ahead = *self.ahead;
        for run in 0..self.runs.count {
            let mut a = self.data.as_ptr().wrapping_add(run * self.runs.stride + row * stride);
            let mut b = self.data.as_ptr().wrapping_add(run * self.runs.stride + column * stride);
            for _ in 0..self.len / S::F64_LANES {
                ahead.step();
                let mut values = [simd.splat_f64s(0.0); BLOCK];
                for c in 0..BLOCK.min(ROWS + OFFSET) {
                    // SAFETY: a column is never past its row, and `run` checked the last row.
                    values[c] = unsafe { simd.load(b.add(c * stride)) };
                }
                for r in 0..ROWS {
                    // SAFETY: `run` checked the end of the last row's last run.
                    let factor = unsafe { simd.load(a.add(r * stride)) };
                    for c in 0..BLOCK.min(r + OFFSET + 1) {
                        sums[r][c] = simd.mul_add_e_f64s(factor, values[c], sums[r][c]);
                    }
                }
                (a, b) = (a.wrapping_add(S::F64_LANES), b.wrapping_add(S::F64_LANES));
            }
        }
        *self.ahead = ahead;

        let gram_stride = self.rows.count.next_multiple_of(LINE);
        for r in 0..ROWS {
            let totals = simd.sum_each(sums[r]);
            let out = &mut self.gram[(row + r) * gram_stride + column..][..BLOCK];
            for c in 0..BLOCK {
                out[c] += totals[c];
            }
        }
    }
}
