//! Large arrays in large pages.

use ndarray::Array2;

/// Zeros that are asked to lie in huge pages, as NumPy's do. In small ones, the first write to a large array
/// spends most of its time on faults.
pub(crate) fn large_zeros(rows: usize, columns: usize) -> Array2<f64> {
    let zeros = Array2::<f64>::zeros((rows, columns));
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 1 << 21;
        let start = zeros.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE);
        let len = (size_of::<f64>() * zeros.len()).saturating_sub(skipped) / HUGE * HUGE;
        if len > HUGE {
            // SAFETY: the range lies within the array, and this advice changes none of its contents.
            unsafe {
                libc::madvise(
                    start.wrapping_add(skipped).cast_mut().cast(),
                    len,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
    zeros
}
