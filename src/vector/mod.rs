//! Work on many bytes at a time, with AVX2 where the processor has it.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
#[cfg(test)]
mod tests;

pub(crate) use portable::{Portable, within};

pub(crate) const BLOCK: usize = 64;

/// A mask has one bit for each byte; the first byte is the lowest bit.
pub(crate) trait Vector: Copy {
    /// Runs a rare step out of its caller's way. `step` must be `#[inline(always)]`, like [`Kernel::run`].
    fn apart<R>(self, step: impl FnOnce() -> R) -> R;

    /// Where two blocks have the same byte.
    fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64;

    /// Which bytes are in the set.
    fn members(self, bytes: &[u8; 32], set: &AsciiSet) -> u32;

    /// The weighted sum of how far each byte lies above its least, if none lies outside its span.
    fn weigh(self, bytes: &[u8; 32], scale: &Scale) -> Option<u32>;

    /// The low four bits of each byte, two to a byte, the first on top.
    fn nibbles(self, bytes: &[u8; 32]) -> [u8; 16];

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

/// Some ranges of ASCII characters.
pub(crate) struct AsciiSet {
    ranges: &'static [(u8, u8)],
    /// For each low half of a byte, a bit for each high half.
    #[cfg(target_arch = "x86_64")]
    rows: [u8; 16],
}

impl AsciiSet {
    pub const fn of(ranges: &'static [(u8, u8)]) -> Self {
        Self {
            ranges,
            #[cfg(target_arch = "x86_64")]
            rows: avx2::rows(ranges),
        }
    }
}

/// What [`Vector::weigh`] makes of each place. A weight is below 128, and 0 where the span is above 127.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(crate) struct Scale {
    pub least: [u8; 32],
    pub span: [u8; 32],
    pub weights: [u8; 32],
}

/// A loop that is compiled once for each [`Vector`]. Its `run` must be `#[inline(always)]`, so that it
/// takes on the instruction set of its caller.
pub(crate) trait Kernel {
    type Output;
    fn run(self, vector: impl Vector) -> Self::Output;
}

/// The instructions that kernels run on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Processor {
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

    #[inline(always)]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Portable => Portable.apart(
                #[inline(always)]
                || kernel.run(Portable),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => avx2.apart(
                #[inline(always)]
                || kernel.run(avx2),
            ),
        }
    }
}

/// The block that starts at `at`. Texts are padded so that there is one.
#[inline(always)]
pub(crate) fn block_at(text: &[u8], at: usize) -> &[u8; BLOCK] {
    text[at..at + BLOCK].try_into().expect("the range has the length of a block")
}

/// The bits of a block's first `bytes` bytes.
#[inline(always)]
pub(crate) fn first(bytes: usize) -> u64 {
    if bytes < BLOCK { (1 << bytes) - 1 } else { u64::MAX }
}

/// Sets the bits from each odd-numbered mark up to, but without, the next mark.
#[inline(always)]
pub(crate) fn between(mut marks: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        marks ^= marks << shift;
    }
    marks
}

/// Spreads a mask's last bit over a whole mask, to carry it into the next block.
#[inline(always)]
pub(crate) fn carried(mask: u64) -> u64 {
    (mask.cast_signed() >> 63).cast_unsigned()
}
