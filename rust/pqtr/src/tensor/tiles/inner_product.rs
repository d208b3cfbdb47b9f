//! Inner products with cells that are read in place. With no tile to write, they keep up with memory.

use crate::linalg::{LINE, vectorised};

/// Subjects that share each load of the centre and the weights.
pub(crate) const TOGETHER: usize = 4;

/// For each origin, the sum of `(cell − centre) · weight` over consecutive cells from `from` on.
///
/// # Safety
/// `centre.len()` cells must be readable as `T` from each origin plus `from`.
pub(crate) unsafe fn inner_product<T: Copy + Into<f64>>(
    origins: [*const u8; TOGETHER],
    from: isize,
    centre: &[f64],
    weights: &[f64],
) -> [f64; TOGETHER] {
    // SAFETY: passed on to the caller.
    let cells = origins.map(|origin| unsafe {
        std::slice::from_raw_parts(origin.cast::<T>().offset(from), centre.len())
    });
    let (lines, whole) = (cells.map(|cells| cells.as_chunks::<LINE>().0), centre.len() / LINE);
    let (centres, weight_lines) =
        (centre.as_chunks::<LINE>().0, &weights.as_chunks::<LINE>().0[..whole]);
    let sums = vectorised(
        #[inline(always)]
        || {
            let mut sums = [[0.0; LINE]; TOGETHER];
            for (line, (centre, weights)) in centres.iter().zip(weight_lines).enumerate() {
                for (sums, lines) in sums.iter_mut().zip(lines) {
                    let cells = lines[line];
                    for lane in 0..LINE {
                        sums[lane] += (cells[lane].into() - centre[lane]) * weights[lane];
                    }
                }
            }
            sums
        },
    );
    std::array::from_fn(|subject| {
        let rest = (whole * LINE..centre.len())
            .map(|i| (cells[subject][i].into() - centre[i]) * weights[i]);
        sums[subject].into_iter().chain(rest).sum()
    })
}
