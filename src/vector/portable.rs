//! What every processor can do: 16 bytes at a time.

use bytemuck::cast;
use wide::{i8x16, i16x8, u8x16};

use super::{AsciiSet, BLOCK, Scale, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

/// Which bytes are from `first` to `last`, both of which are ASCII.
#[inline(always)]
pub(crate) fn within(bytes: &[u8; 16], first: u8, last: u8) -> u32 {
    // Moved to the top of the signed range, where one comparison tells.
    let moved: i8x16 = cast(u8x16::from_array(*bytes) + u8x16::splat(127 - last));
    moved.simd_gt(i8x16::splat((126 - (last - first)) as i8)).to_bitmask()
}

impl Vector for Portable {
    #[inline(never)]
    fn apart<R>(self, step: impl FnOnce() -> R) -> R {
        step()
    }

    #[inline(always)]
    fn same(self, one: &[u8; BLOCK], other: &[u8; BLOCK]) -> u64 {
        let [one, other]: [[u8x16; 4]; 2] = [cast(*one), cast(*other)];
        (0..4).fold(0, |mask, at| mask | u64::from(one[at].simd_eq(other[at]).to_bitmask()) << (16 * at))
    }

    #[inline(always)]
    fn members(self, bytes: &[u8; 32], set: &AsciiSet) -> u32 {
        let [low, high]: &[[u8; 16]; 2] = bytemuck::cast_ref(bytes);
        let in_range = |&(first, last): &(u8, u8)| within(low, first, last) | within(high, first, last) << 16;
        set.ranges.iter().fold(0, |mask, range| mask | in_range(range))
    }

    #[inline(always)]
    fn weigh(self, bytes: &[u8; 32], scale: &Scale) -> Option<u32> {
        let [bytes, least, span, weights]: [[u8x16; 2]; 4] =
            [*bytes, scale.least, scale.span, scale.weights].map(cast);
        let values = [bytes[0] - least[0], bytes[1] - least[1]];
        let excess = values[0].saturating_sub(span[0]) | values[1].saturating_sub(span[1]);
        let [low, high] = [0, 1].map(|half| {
            i16x8::from_u8x16_low(values[half]).dot(i16x8::from_u8x16_low(weights[half]))
                + i16x8::from_u8x16_high(values[half]).dot(i16x8::from_u8x16_high(weights[half]))
        });
        (excess == u8x16::splat(0)).then(|| (low + high).reduce_add() as u32)
    }

    #[inline(always)]
    fn nibbles(self, bytes: &[u8; 32]) -> [u8; 16] {
        std::array::from_fn(|at| bytes[2 * at] << 4 | bytes[2 * at + 1] & 15)
    }
}
