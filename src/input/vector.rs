//! Compares 64 bytes at a time, with AVX2 where the processor has it.

pub(super) const BLOCK: usize = 64;

/// Turns a block into a mask with one bit for each byte; the first byte is the lowest bit.
pub(super) trait Vector: Copy {
    /// Where two blocks have the same byte.
    fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64;

    #[inline(always)]
    fn equal(self, block: &[u8; BLOCK], byte: u8) -> u64 {
        self.same(block, &[byte; BLOCK])
    }

    /// The bytes below 0x20.
    #[inline(always)]
    fn controls(self, block: &[u8; BLOCK]) -> u64 {
        let mut high_bits = *block;
        for byte in &mut high_bits {
            *byte &= !0x1F;
        }
        self.equal(&high_bits, 0)
    }
}

/// A loop that is compiled once for each [`Vector`]. Its `run` must be `#[inline(always)]`, so that it
/// takes on the instruction set of its caller.
pub(super) trait Kernel {
    type Output;
    fn run(self, vector: impl Vector) -> Self::Output;
}

/// The instructions that kernels run on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Processor {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
}

impl Processor {
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::Avx2::detect() {
            return Self::Avx2(avx2);
        }
        Self::Portable
    }

    #[inline]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Portable => Portable::run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => avx2.run(kernel),
        }
    }
}

/// The block that starts at `at`. Texts are padded so that there is one.
#[inline(always)]
pub(super) fn block_at(text: &[u8], at: usize) -> &[u8; BLOCK] {
    text[at..at + BLOCK].try_into().expect("the range has the length of a block")
}

/// The bits of a block's first `bytes` bytes.
#[inline(always)]
pub(super) fn first(bytes: usize) -> u64 {
    if bytes < BLOCK { (1 << bytes) - 1 } else { u64::MAX }
}

/// Sets the bits from each odd-numbered mark up to, but without, the next mark.
#[inline(always)]
pub(super) fn between(mut marks: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        marks ^= marks << shift;
    }
    marks
}

/// Spreads a mask's last bit over a whole mask, to carry it into the next block.
#[inline(always)]
pub(super) fn carried(mask: u64) -> u64 {
    (mask.cast_signed() >> 63).cast_unsigned()
}

/// Eight bytes at a time in ordinary registers.
#[derive(Clone, Copy)]
struct Portable;

impl Portable {
    #[inline(never)]
    fn run<K: Kernel>(kernel: K) -> K::Output {
        kernel.run(Self)
    }
}

impl Vector for Portable {
    #[inline(always)]
    fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64 {
        const LOW_BITS: u64 = u64::from_ne_bytes([0x7F; 8]);
        /// Multiplying by this moves the lowest bit of each byte into the top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let words = one.as_chunks().0.iter().zip(other.as_chunks().0);
        words.enumerate().fold(0, |mask, (index, (one, other))| {
            let difference = u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other);
            let zeros = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            mask | ((zeros >> 7).wrapping_mul(GATHER) >> 56) << (8 * index)
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8};

    use super::{BLOCK, Kernel, Vector};

    /// Proof that the processor has AVX2 and the bit instructions that came with it.
    #[derive(Clone, Copy, Debug)]
    pub(in crate::input) struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            let found = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt");
            found.then_some(Self(()))
        }

        #[inline]
        pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
            fn enabled<K: Kernel>(avx2: Avx2, kernel: K) -> K::Output {
                kernel.run(avx2)
            }
            // SAFETY: only `detect` makes a `Self`, after it has found these features.
            unsafe { enabled(self, kernel) }
        }
    }

    impl Vector for Avx2 {
        #[inline(always)]
        fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64 {
            let [one, other]: [[__m256i; 2]; 2] = [bytemuck::cast(*one), bytemuck::cast(*other)];
            // SAFETY: `self` proves that the processor has AVX2, and no memory is touched.
            let (low, high) = unsafe {
                (
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(one[0], other[0])),
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(one[1], other[1])),
                )
            };
            u64::from(low.cast_unsigned()) | u64::from(high.cast_unsigned()) << 32
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Equal([u8; BLOCK], u8);

    impl Kernel for Equal {
        type Output = u64;

        #[inline(always)]
        fn run(self, vector: impl Vector) -> u64 {
            vector.equal(&self.0, self.1)
        }
    }

    #[test]
    fn every_processor_agrees_with_a_plain_loop() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let byte = random.u8(..);
            let near = [byte, byte ^ 1, byte ^ 0x80, 0, 0xFF, random.u8(..)];
            let block = std::array::from_fn(|_| near[random.usize(..near.len())]);
            let plain = (0..BLOCK).fold(0, |mask, at| mask | u64::from(block[at] == byte) << at);
            for processor in [Processor::Portable, Processor::detect()] {
                assert_eq!(processor.run(Equal(block, byte)), plain);
            }
        }
    }
}
