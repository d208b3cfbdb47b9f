//! The innermost loop of the reader: converts, centres and sums a few cells at a time.

use crate::linalg::{Ahead, LINE, prefetch, vectorised};

/// Subjects to read side by side. More could all fall in one set of the cache.
const GROUP: usize = 8;
/// How many cells ahead to prefetch, where cells are not contiguous.
const LEAD: usize = 32;

/// Cells that are evenly spaced in the source and consecutive in the tile.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub cell: usize,
    pub len: usize,
    /// From a subject's origin, in elements.
    pub from: isize,
    /// In the tile, for its first subject.
    pub to: usize,
}

/// Work to do along the way: weighted sums, while the cells are in the first cache, and prefetches.
#[derive(Default)]
pub(crate) struct Extras<'a, 'b> {
    /// For each subject, a weight for each sum.
    pub weights: &'a [f64],
    /// Each sum, for the cells from `first_cell` on.
    pub sums: &'a mut [&'b mut [f64]],
    pub first_cell: usize,
    pub ahead: Ahead<'a>,
}

/// The copy of a tile.
pub(crate) struct Transfer<'a, 'b> {
    /// The first cell of each subject.
    pub origins: &'a [*const u8],
    /// The distance between cells in the source.
    pub stride: isize,
    pub segments: &'a [Segment],
    pub centre: &'a [f64],
    /// Cells where this is false are read as 0.
    pub mask: Option<&'a [bool]>,
    pub out: &'a mut [f64],
    /// The distance between subjects in `out`.
    pub spacing: usize,
    pub extras: Extras<'a, 'b>,
}

/// Writes the cells less their centre to the tile, and adds them to the sums.
///
/// # Safety
/// Every segment must be readable as `T` from every origin.
pub(crate) unsafe fn copy<T: Copy + Into<f64>>(transfer: Transfer) {
    // SAFETY: passed on to the caller. The arms differ only in what is known at compile time.
    unsafe {
        match (transfer.stride, transfer.extras.sums.len() < 2) {
            (1, true) => copy_with::<T, true, 0>(transfer),
            (1, false) => copy_with::<T, true, 2>(transfer),
            (_, true) => copy_with::<T, false, 0>(transfer),
            (_, false) => copy_with::<T, false, 2>(transfer),
        }
    }
}

/// The first `FUSED` sums are taken during the copy, and the rest from the tile just after it.
unsafe fn copy_with<T: Copy + Into<f64>, const CONTIGUOUS: bool, const FUSED: usize>(
    transfer: Transfer,
) {
    let Transfer { origins, stride, segments, centre, mask, out, spacing, extras } = transfer;
    let Extras { weights, sums, first_cell, mut ahead } = extras;
    let series = sums.len();
    let (fused, rest) = sums.split_at_mut(FUSED);
    vectorised(
        #[inline(always)]
        || {
            let stride = if CONTIGUOUS { 1 } else { stride };
            for (position, &Segment { cell, len, from, to }) in segments.iter().enumerate() {
                let later =
                    || segments.get(position + LEAD / len).map_or(0, |later| later.from - from);
                let lead = if CONTIGUOUS || len > LEAD { LEAD as isize * stride } else { later() };
                let centre = &centre[cell..cell + len];
                let mask = mask.map(|mask| &mask[cell..cell + len]);
                for (index, origins) in origins.chunks(GROUP).enumerate() {
                    let (first, count) = (index * GROUP, origins.len());
                    let tile = &mut out[to + first * spacing..][..(count - 1) * spacing + len];
                    let weights = &weights[first * series..];
                    let mut part = Part {
                        tile,
                        spacing,
                        count,
                        len,
                        weights,
                        series,
                        at: cell.wrapping_sub(first_cell),
                        ahead,
                    };
                    // SAFETY: as in `copy`.
                    unsafe {
                        part.sweep::<T, FUSED>(
                            Some(Source { origins, from, stride, centre, mask, lead }),
                            0,
                            fused,
                        )
                    };
                    ahead = part.ahead;
                    if !rest.is_empty() {
                        part.add_from_tile(FUSED, rest);
                    }
                }
            }
        },
    );
}

/// One segment of a few subjects, in the caller's array.
#[derive(Clone, Copy)]
struct Source<'a> {
    origins: &'a [*const u8],
    from: isize,
    stride: isize,
    centre: &'a [f64],
    mask: Option<&'a [bool]>,
    /// From a cell to the one that will be read about [`LEAD`] cells later.
    lead: isize,
}

/// The same, in the tile.
struct Part<'a, 'b> {
    tile: &'a mut [f64],
    spacing: usize,
    count: usize,
    len: usize,
    /// A row of `series` weights for each subject.
    weights: &'a [f64],
    series: usize,
    /// The place of the first cell in the sums.
    at: usize,
    ahead: Ahead<'b>,
}

impl Part<'_, '_> {
    /// Adds the tile to `sums`, the series from `first` on.
    #[inline(never)]
    fn add_from_tile(&mut self, first: usize, sums: &mut [&mut [f64]]) {
        vectorised(
            #[inline(always)]
            || {
                for (index, sums) in sums.chunks_mut(4).enumerate() {
                    // SAFETY: there is no source to read.
                    unsafe {
                        match sums.len() {
                            1 => self.sweep::<f64, 1>(None, first + 4 * index, sums),
                            2 => self.sweep::<f64, 2>(None, first + 4 * index, sums),
                            3 => self.sweep::<f64, 3>(None, first + 4 * index, sums),
                            _ => self.sweep::<f64, 4>(None, first + 4 * index, sums),
                        }
                    }
                }
            },
        );
    }

    /// Fills the tile from `source`, if there is one, and adds it to `N` sums: the series from `first` on.
    ///
    /// # Safety
    /// `source` must have `count` origins, with `len` readable cells, centres and any mask.
    #[inline(always)]
    unsafe fn sweep<T: Copy + Into<f64>, const N: usize>(
        &mut self,
        source: Option<Source>,
        first: usize,
        sums: &mut [&mut [f64]],
    ) {
        assert!((self.count - 1) * self.spacing + self.len <= self.tile.len());
        assert!(N == 0 || (self.count - 1) * self.series + first + N <= self.weights.len());
        let mut totals = [std::ptr::null_mut(); N];
        for (total, sum) in totals.iter_mut().zip(&mut sums[..N]) {
            *total = sum[self.at..self.at + self.len].as_mut_ptr();
        }
        let (len, whole) = (self.len, self.len / LINE * LINE);
        // SAFETY: the runs cover `0..len` once, and the tile, weights and sums were checked above.
        unsafe {
            // Two lines at a time halve the loads of weights, which limit a sweep of the tile alone.
            let pairs = if source.is_none() { len / (2 * LINE) } else { 0 };
            for pair in 0..pairs {
                self.run::<T, N, { 2 * LINE }>(source, 2 * pair * LINE, first, totals);
            }
            for line in 2 * pairs..len / LINE {
                self.run::<T, N, LINE>(source, line * LINE, first, totals);
            }
            if len & 4 != 0 {
                self.run::<T, N, 4>(source, whole, first, totals);
            }
            if len & 2 != 0 {
                self.run::<T, N, 2>(source, whole + (len & 4), first, totals);
            }
            if len & 1 != 0 {
                self.run::<T, N, 1>(source, len - 1, first, totals);
            }
        }
    }

    /// `WIDTH` cells from `start` on, for every subject.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn run<T: Copy + Into<f64>, const N: usize, const WIDTH: usize>(
        &mut self,
        source: Option<Source>,
        start: usize,
        first: usize,
        totals: [*mut f64; N],
    ) {
        let Self { spacing, count, series, mut ahead, .. } = *self;
        let mut sums = [[0.0; WIDTH]; N];
        let mut tile = self.tile.as_mut_ptr().wrapping_add(start).cast::<[f64; WIDTH]>();
        let mut weights = self.weights.as_ptr().wrapping_add(first);
        // SAFETY: as in `sweep`.
        unsafe {
            let centre = source.map_or([0.0; WIDTH], |s| *s.centre.as_ptr().add(start).cast());
            let mut kept_bits = [u64::MAX; WIDTH];
            if let Some(Source { mask: Some(mask), .. }) = source {
                for lane in 0..WIDTH {
                    kept_bits[lane] = u64::from(*mask.get_unchecked(start + lane)).wrapping_neg();
                }
            }
            for subject in 0..count {
                let mut values = [0.0; WIDTH];
                if let Some(Source { origins, from, stride, lead, .. }) = source {
                    let cells = origins
                        .get_unchecked(subject)
                        .cast::<T>()
                        .offset(from + start as isize * stride);
                    for lane in 0..WIDTH {
                        let cell: f64 = (*cells.offset(lane as isize * stride)).into();
                        values[lane] =
                            f64::from_bits(cell.to_bits() & kept_bits[lane]) - centre[lane];
                    }
                    *tile = values;
                    ahead.step();
                    if stride != 1 && WIDTH == LINE {
                        // No hardware prefetcher follows such strides. Each subject asks for one
                        // cell's lines, at both ends of the group.
                        let cell = from + lead + (start + subject) as isize * stride;
                        for end in [0, count - 1] {
                            let address =
                                origins.get_unchecked(end).cast::<T>().wrapping_offset(cell);
                            prefetch::<true>(address.addr());
                        }
                    }
                } else {
                    values = *tile;
                }
                for n in 0..N {
                    for lane in 0..WIDTH {
                        sums[n][lane] += *weights.add(n) * values[lane];
                    }
                }
                (tile, weights) = (
                    tile.wrapping_byte_add(spacing * size_of::<f64>()),
                    weights.wrapping_add(series),
                );
            }
            for n in 0..N {
                let total = totals[n].add(start).cast::<[f64; WIDTH]>();
                for lane in 0..WIDTH {
                    sums[n][lane] += (*total)[lane];
                }
                *total = sums[n];
            }
        }
        self.ahead = ahead;
    }
}
