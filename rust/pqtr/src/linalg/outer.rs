//! Products as sums of outer products, for operands already in cache.
//!
//! A general GEMM packs both operands first. On the thin matrices of a tile that costs as much as
//! the product, so these kernels read them where they lie.

use super::simd::{Ahead, Cpu, Isa, Kernel, LINE};

/// Values of a Gram matrix's operand to sweep at a time, so that they stay in the first cache.
const PANEL: usize = 3072;
/// The fewest outer products worth loading and storing a block of the result for.
const MIN_STEPS: usize = 96;

/// `count` positions, `stride` values apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Steps {
    pub count: usize,
    pub stride: usize,
}

impl Steps {
    pub(crate) const ONCE: Self = Self { count: 1, stride: 0 };

    pub(crate) fn new(count: usize, stride: usize) -> Self {
        Self { count, stride }
    }

    pub(super) fn last(self) -> usize {
        self.count.saturating_sub(1) * self.stride
    }
}

/// The matrix product `left · right`.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub left: &'a [f64],
    pub rows: Steps,
    /// The shared dimension, as it lies in `left`.
    pub depth: Steps,
    /// Contiguous rows, the last followed by at least a line of readable values.
    pub right: &'a [f64],
    pub right_stride: usize,
    pub columns: usize,
}

impl Product<'_> {
    /// Writes the product to the matrix whose rows start every `stride` values of `out`.
    pub(crate) fn write_to(self, cpu: Cpu, out: &mut [f64], stride: usize, ahead: &mut Ahead) {
        let edge = &mut [0.0; 8 * 3 * LINE];
        cpu.run(Blocks::<false> { product: self, runs: Steps::ONCE, out, stride, edge, ahead });
    }
}

/// Adds `x x'` to the lower triangle of `gram`, for each vector `x` of length `size` that starts
/// at a run plus a step. Entries above the diagonal are scratch. A readable line must follow `data`'s
/// last vector.
pub(crate) fn add_outer_products(
    cpu: Cpu,
    data: &[f64],
    size: usize,
    [runs, steps]: [Steps; 2],
    gram: &mut [f64],
    ahead: &mut Ahead,
) {
    let stride = size.next_multiple_of(LINE);
    let per_sweep = (PANEL / size).max(MIN_STEPS);
    let runs_per_sweep = even_part(runs.count, per_sweep / steps.count.max(1));
    let steps_per_sweep = even_part(steps.count, per_sweep);
    for run in (0..runs.count).step_by(runs_per_sweep) {
        for step in (0..steps.count).step_by(steps_per_sweep) {
            let panel = &data[run * runs.stride + step * steps.stride..];
            let product = Product {
                left: panel,
                rows: Steps::new(size, 1),
                depth: Steps::new(steps_per_sweep.min(steps.count - step), steps.stride),
                right: panel,
                right_stride: steps.stride,
                columns: stride,
            };
            let runs = Steps::new(runs_per_sweep.min(runs.count - run), runs.stride);
            cpu.run(Blocks::<true> { product, runs, out: gram, stride, edge: &mut [], ahead });
        }
    }
}

/// The size of the fewest equal parts of `total` that are no larger than `limit` (or than 1).
pub(crate) fn even_part(total: usize, limit: usize) -> usize {
    total.div_ceil(total.div_ceil(limit.max(1)).max(1)).max(1)
}

/// A product, repeated over `runs` of both operands, cut into blocks that fit the registers.
struct Blocks<'a, 'b, const GRAM: bool> {
    product: Product<'a>,
    runs: Steps,
    out: &'a mut [f64],
    stride: usize,
    /// Room for a block that overhangs the last column.
    edge: &'a mut [f64],
    ahead: &'a mut Ahead<'b>,
}

impl<const GRAM: bool> Kernel for Blocks<'_, '_, GRAM> {
    #[inline(always)]
    fn run<S: Isa>(mut self, simd: S) {
        let Product { left, rows, depth, right, right_stride, columns } = self.product;
        if rows.count == 0 {
            return;
        }
        let right_last = Steps::new(depth.count, right_stride).last();
        assert!(self.runs.last() + rows.last() + depth.last() < left.len());
        assert!(self.runs.last() + right_last + columns.next_multiple_of(LINE) <= right.len());
        assert!(!GRAM || (rows.stride == 1 && depth.stride == right_stride));

        let height = if S::REGISTER_COUNT >= 32 { 8 } else { 4 };
        for row in (0..rows.count).step_by(height) {
            match height.min(rows.count - row) {
                1 => self.band::<S, 1>(simd, row),
                2 => self.band::<S, 2>(simd, row),
                3 => self.band::<S, 3>(simd, row),
                4 => self.band::<S, 4>(simd, row),
                5 => self.band::<S, 5>(simd, row),
                6 => self.band::<S, 6>(simd, row),
                7 => self.band::<S, 7>(simd, row),
                _ => self.band::<S, 8>(simd, row),
            }
        }
    }
}

impl<const GRAM: bool> Blocks<'_, '_, GRAM> {
    #[inline(always)]
    fn band<S: Isa, const ROWS: usize>(&mut self, simd: S, row: usize) {
        let columns = if GRAM { row + ROWS } else { self.product.columns };
        let (vectors, mut done) = (columns.div_ceil(S::F64_LANES), 0);
        while done < vectors {
            let column = done * S::F64_LANES;
            // A block one vector wide is limited by its loads, so four go as two and two.
            done += match vectors - done {
                1 => self.block::<S, ROWS, 1>(simd, row, column),
                2 | 4 => self.block::<S, ROWS, 2>(simd, row, column),
                _ => self.block::<S, ROWS, 3>(simd, row, column),
            };
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    fn block<S: Isa, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) -> usize {
        let Product { left, rows, depth, right, right_stride, columns } = self.product;
        let (row_stride, right_stride) =
            if GRAM { (1, depth.stride) } else { (rows.stride, right_stride) };
        let lanes = S::F64_LANES;
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        let mut ahead = *self.ahead;
        for run in 0..self.runs.count {
            let mut a = left.as_ptr().wrapping_add(run * self.runs.stride + row * row_stride);
            let mut b = right.as_ptr().wrapping_add(run * self.runs.stride + column);
            for _ in 0..depth.count {
                ahead.step();
                let mut values = [simd.splat_f64s(0.0); VECTORS];
                for v in 0..VECTORS {
                    // SAFETY: `run` checked the last run, step and padded column against `right`.
                    values[v] = unsafe { simd.load(b.add(v * lanes)) };
                }
                for r in 0..ROWS {
                    // SAFETY: `run` checked the last run, step and row against `left`.
                    let factor = simd.splat_f64s(unsafe { *a.add(r * row_stride) });
                    for v in 0..VECTORS {
                        sums[r][v] = simd.mul_add_e_f64s(factor, values[v], sums[r][v]);
                    }
                }
                (a, b) = (a.wrapping_add(depth.stride), b.wrapping_add(right_stride));
            }
        }
        *self.ahead = ahead;

        // Every block stores whole vectors, so that the loop above can keep them in registers.
        let (width, start) = (VECTORS * lanes, row * self.stride + column);
        let fits = GRAM || column + width <= columns;
        let (out, stride) = match fits {
            true => (&mut self.out[start..], self.stride),
            false => (&mut self.edge[..], width),
        };
        for r in 0..ROWS {
            let out = S::as_mut_simd_f64s(&mut out[r * stride..][..width]).0;
            for v in 0..VECTORS {
                out[v] = if GRAM { simd.add_f64s(out[v], sums[r][v]) } else { sums[r][v] };
            }
        }
        if !fits {
            for (out, edge) in
                self.out[start..].chunks_mut(self.stride).zip(self.edge.chunks(width)).take(ROWS)
            {
                out[..columns - column].copy_from_slice(&edge[..columns - column]);
            }
        }
        VECTORS
    }
}
