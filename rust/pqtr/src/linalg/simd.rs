//! The vector instructions of this CPU, picked at run time.

use pulp::Simd;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};

/// Values in a cache line, and in the widest vector. Padded rows are multiples of it.
pub(crate) const LINE: usize = 8;

/// What the kernels need beyond pulp's portable operations.
pub(super) trait Isa: Simd {
    /// The sum of the lanes of each vector.
    #[inline(always)]
    fn sum_each(self, vectors: [Self::f64s; 4]) -> [f64; 4] {
        let [a, b, c, d] = vectors;
        [
            self.reduce_sum_f64s(a),
            self.reduce_sum_f64s(b),
            self.reduce_sum_f64s(c),
            self.reduce_sum_f64s(d),
        ]
    }

    /// # Safety
    /// A whole vector must be readable at `from`.
    #[inline(always)]
    unsafe fn load(self, from: *const f64) -> Self::f64s {
        // SAFETY: passed on to the caller; a vector is plain `f64`s.
        unsafe { from.cast::<Self::f64s>().read_unaligned() }
    }
}

impl Isa for pulp::Scalar {}

#[cfg(target_arch = "aarch64")]
impl Isa for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
impl Isa for V3 {
    #[inline(always)]
    fn sum_each(self, vectors: [Self::f64s; 4]) -> [f64; 4] {
        let [a, b, c, d] = pulp::cast(vectors);
        let (ab, cd) = (self.avx._mm256_hadd_pd(a, b), self.avx._mm256_hadd_pd(c, d));
        let crossed = self.avx._mm256_permute2f128_pd::<0x21>(ab, cd);
        pulp::cast(self.avx._mm256_add_pd(crossed, self.avx._mm256_blend_pd::<0b1100>(ab, cd)))
    }
}

#[cfg(target_arch = "x86_64")]
impl Isa for V4 {
    #[inline(always)]
    fn sum_each(self, vectors: [Self::f64s; 4]) -> [f64; 4] {
        let [[a, e], [b, f], [c, g], [d, h]]: [[pulp::f64x4; 2]; 4] = pulp::cast(vectors);
        let half: V3 = *self;
        half.sum_each([
            half.add_f64s(a, e),
            half.add_f64s(b, f),
            half.add_f64s(c, g),
            half.add_f64s(d, h),
        ])
    }
}

/// Code written once for every instruction set. `run` must be `#[inline(always)]`.
pub(super) trait Kernel {
    fn run<S: Isa>(self, simd: S);
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu(pulp::Arch);

impl Cpu {
    pub(crate) fn best() -> Self {
        Self(pulp::Arch::new())
    }

    #[cfg(test)]
    pub(super) fn all() -> Vec<Self> {
        let all = [Self(pulp::Arch::Scalar), Self::best()].into_iter();
        #[cfg(target_arch = "x86_64")]
        let all = all.chain(V3::try_new().map(|simd| Self(pulp::Arch::V3(simd))));
        all.collect()
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        fn with<S: Isa>(simd: S, kernel: impl Kernel) {
            simd.vectorize(
                #[inline(always)]
                move || kernel.run(simd),
            );
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => with(simd, kernel),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => with(simd, kernel),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(simd) => with(simd, kernel),
            _ => with(pulp::Scalar::new(), kernel),
        }
    }
}

/// Compiles plain loops for each instruction set. `loops` must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(loops)
}

/// Asks for the cache line at `address`, which need not be valid. A line needed `SOON` goes to the
/// first cache, and any other to the second.
#[inline(always)]
pub(crate) fn prefetch<const SOON: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint: it reads nothing and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        let line = std::ptr::without_provenance(address);
        if SOON { _mm_prefetch::<_MM_HINT_T0>(line) } else { _mm_prefetch::<_MM_HINT_T1>(line) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Cache lines that will be needed next. A kernel asks for one per step, which hides the wait for
/// memory behind its arithmetic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ahead<'a>(pub(crate) &'a [usize]);

impl Ahead<'_> {
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        if let [next, rest @ ..] = self.0 {
            prefetch::<false>(*next);
            self.0 = rest;
        }
    }
}

/// Storage that starts on a cache line, and ends with a spare one for kernels to read past a row.
#[derive(Default)]
pub(crate) struct Aligned(Vec<f64>);

impl Aligned {
    /// At least `len` values and the spare line. Growing sets them all to zero.
    pub(crate) fn reserve(&mut self, len: usize) -> &mut [f64] {
        if self.0.len() < len + 2 * LINE {
            self.0 = vec![0.0; len + 2 * LINE];
        }
        self
    }

    fn start(&self) -> usize {
        (self.0.as_ptr().addr().wrapping_neg() / size_of::<f64>() % LINE).min(self.0.len())
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0[self.start()..]
    }
}

impl std::ops::DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f64] {
        let start = self.start();
        &mut self.0[start..]
    }
}
