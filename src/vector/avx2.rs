//! 32 bytes at a time. Every `unsafe` here rests on one fact: an [`Avx2`] exists only if the processor has it.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{AsciiSet, BLOCK, Scale, Vector};

/// Proof that the processor has AVX2 and the bit instructions that came with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }
}

/// See [`AsciiSet::rows`].
pub(super) const fn rows(mut ranges: &[(u8, u8)]) -> [u8; 16] {
    let mut rows = [0; 16];
    while let [(first, last), rest @ ..] = ranges {
        let mut byte = *first as usize;
        while byte <= *last as usize {
            rows[byte % 16] |= 1 << (byte / 16);
            byte += 1;
        }
        ranges = rest;
    }
    rows
}

impl Vector for Avx2 {
    #[inline(always)]
    fn apart<R>(self, step: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<R>(step: impl FnOnce() -> R) -> R {
            step()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(step) }
    }

    #[inline(always)]
    fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64 {
        let [one, other]: [[__m256i; 2]; 2] = [cast(*one), cast(*other)];
        // SAFETY: `self` proves that the processor has AVX2, and no memory is touched.
        let (low, high) = unsafe {
            (
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(one[0], other[0])),
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(one[1], other[1])),
            )
        };
        u64::from(low.cast_unsigned()) | u64::from(high.cast_unsigned()) << 32
    }

    #[inline(always)]
    fn members(self, bytes: &[u8; 32], set: &AsciiSet) -> u32 {
        const BITS: [u8; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
        let bytes: __m256i = cast(*bytes);
        // SAFETY: as in `same`.
        unsafe {
            // A shuffle gives 0 for a byte that is not ASCII, and no bit is 0.
            let row = _mm256_shuffle_epi8(cast([set.rows; 2]), bytes);
            let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), cast([15u8; 32]));
            let bit = _mm256_shuffle_epi8(cast([BITS; 4]), high);
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(row, bit), bit)).cast_unsigned()
        }
    }

    #[inline(always)]
    fn weigh(self, bytes: &[u8; 32], scale: &Scale) -> Option<u32> {
        // SAFETY: as in `same`.
        unsafe {
            let values = _mm256_sub_epi8(cast(*bytes), cast(scale.least));
            let excess = _mm256_subs_epu8(values, cast(scale.span));
            let sums = _mm256_madd_epi16(_mm256_maddubs_epi16(values, cast(scale.weights)), cast([1i16; 16]));
            let sums = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
            let sums = _mm_cvtsi128_si64(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums)));
            if _mm256_testz_si256(excess, excess) == 1 {
                Some(sums as u32 + (sums >> 32) as u32)
            } else {
                None
            }
        }
    }

    #[inline(always)]
    fn nibbles(self, bytes: &[u8; 32]) -> [u8; 16] {
        // SAFETY: as in `same`.
        unsafe {
            let low_bits = _mm256_and_si256(cast(*bytes), cast([15u8; 32]));
            let pairs = _mm256_maddubs_epi16(low_bits, cast([[16u8, 1]; 16]));
            cast(_mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256::<1>(pairs)))
        }
    }
}
