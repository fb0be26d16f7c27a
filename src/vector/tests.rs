use std::array::from_fn;

use super::*;

const SET: AsciiSet = AsciiSet::of(&[(b' ', b' '), (b'+', b':'), (b'a', b'z'), (0x7F, 0x7F)]);

/// Runs every operation on one block.
struct All<'a>([u8; BLOCK], u8, &'a Scale);

impl Kernel for All<'_> {
    type Output = (u64, u32, Option<u32>, [u8; 16]);

    #[inline(always)]
    fn run(self, vector: impl Vector) -> Self::Output {
        let (Self(block, byte, scale), half) = (&self, self.0.first_chunk().unwrap());
        (
            vector.equal(block, *byte),
            vector.members(half, &SET),
            vector.weigh(half, scale),
            vector.nibbles(half),
        )
    }
}

#[test]
fn every_processor_agrees_with_plain_loops() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let byte = random.u8(..);
        let near = [byte, byte ^ 1, byte ^ 0x80, 0, 0xFF, random.u8(..)];
        let block: [u8; BLOCK] = from_fn(|_| near[random.usize(..near.len())]);
        let span: [u8; 32] = from_fn(|_| [9, 127, 255][random.usize(..3)]);
        let values = span.map(|span| if random.u8(..32) == 0 { random.u8(..) } else { random.u8(..=span) });
        let weights = span.map(|span| if span > 127 { 0 } else { random.u8(..128) });
        let scale = Scale { least: from_fn(|at| block[at].wrapping_sub(values[at])), span, weights };

        let is_member = |byte| SET.ranges.iter().any(|&(first, last)| (first..=last).contains(&byte));
        let weigh =
            |at: usize| (values[at] <= span[at]).then(|| u32::from(values[at]) * u32::from(weights[at]));
        let plain = (
            (0..BLOCK).map(|at| u64::from(block[at] == byte) << at).sum(),
            (0..32).map(|at| u32::from(is_member(block[at])) << at).sum(),
            (0..32).map(weigh).sum(),
            from_fn(|at| block[2 * at] % 16 * 16 + block[2 * at + 1] % 16),
        );
        for processor in [Processor::Portable, Processor::detect()] {
            assert_eq!(processor.run(All(block, byte, &scale)), plain);
        }
    }
}
