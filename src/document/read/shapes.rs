//! The fast path: markup that has been read without a fault is not parsed again.
//!
//! A document's payments differ in their values, and hardly in the tags around them. So the start of a
//! part is remembered as a *shape*: stretches of markup, each followed by a value. Another part that has the
//! same bytes between its values, in the same surroundings, has the same elements in the same order, and
//! only its values need to be looked at. At anything else the part is read the plain way, from its start.

use std::ops::Range;

use wide::u8x16;

use super::descent::Order;
use super::layout::{Layout, NodeId};
use super::values::{Origin, Values};
use super::walker::{Spot, Walker};

/// How many ways to go on are tried at one place. The newest stay.
const MOST_BRANCHES: usize = 16;
/// Past this much memory, all shapes are forgotten.
const MOST_BYTES: usize = 512 << 10;
/// After so many misses, only one in so many more is traced. Some documents have no two parts alike, as
/// when each has its own comment; and a shape that is missed often is soon learned all the same.
const EAGER_MISSES: u64 = 256;
const LATER_MISSES: u64 = 17;

/// All shapes, as trees in which they share their beginnings.
#[derive(Default)]
pub(super) struct Shapes {
    roots: Vec<(Surroundings, Fork)>,
    forks: Vec<Vec<Branch>>,
    bytes: usize,
    /// How many parts have had no known shape.
    misses: u64,
}

/// A place in [`Shapes::forks`].
type Fork = usize;

/// All that decides, beside its own bytes, how a part is read: its node, and the slots that its block has
/// filled. The namespaces are those of the root, or else [`Walker::ahead`] shows nothing.
type Surroundings = (NodeId, u64);

/// Lines count from that of the part's start tag.
struct Branch {
    markup: Box<[u8]>,
    then: Then,
}

enum Then {
    Value { slot: Option<usize>, origin: Origin, next: Fork },
    End(Box<End>),
}

/// A shape holds whole children of its part, and ends before the part's end tag or its first payment.
struct End {
    /// The last bytes of the markup are that tag. They tell this shape from longer ones, and stay unread.
    unread: usize,
    lines: u64,
    order: Order,
    /// The values that the markup itself states, such as a currency.
    fixed: Vec<(usize, Box<str>, Origin)>,
}

/// What is noted of a part while it is read the plain way.
pub(super) struct Trace {
    surroundings: Surroundings,
    start: Spot,
    /// Where the text of each value lies in the document.
    values: Vec<(Range<u64>, Option<usize>, Origin)>,
}

impl Trace {
    /// No payment has more values, but for repeated ones.
    const MOST_VALUES: usize = 128;

    /// After the end tag of a value that starts at `start`. False unless it is written as plain text.
    pub fn note(&mut self, walker: &Walker, start: Spot, slot: Option<usize>, origin: Origin) -> bool {
        let (written, text) = (walker.since(start).unwrap_or_default(), walker.text());
        let length = plain_len(written);
        self.values.push((start.offset..start.offset + length as u64, slot, origin));
        length == text.len() && written[length..].starts_with(b"</") && self.values.len() <= Self::MOST_VALUES
    }
}

impl Shapes {
    /// After a part's start tag: reads as much of it as a shape holds. With `None`, the walker has not
    /// moved, and some of the values may have been set.
    #[inline]
    pub fn follow(&self, walker: &mut Walker, layout: &Layout, values: &mut Values) -> Option<Order> {
        let surroundings = (values.node, values.filled());
        let mut fork = self.roots.iter().find(|root| root.0 == surroundings)?.1;
        let (text, line, mut at) = (walker.ahead()?, walker.line(), 0);
        let here = |origin: &Origin| Origin { line: line + origin.line, ..*origin };
        loop {
            let rest = &text.as_bytes()[at..];
            let branch = self.forks[fork].iter().find(|branch| rest.starts_with(&branch.markup))?;
            at += branch.markup.len();
            match &branch.then {
                Then::Value { slot, origin, next } => {
                    let end = at + plain_len(&text.as_bytes()[at..]);
                    let value = layout.nodes[origin.node].read(&text[at..end]).ok()?;
                    if let Some(slot) = *slot {
                        values.set(slot, value, here(origin), false);
                    }
                    (at, fork) = (end, *next);
                }
                Then::End(end) => {
                    end.fixed
                        .iter()
                        .for_each(|(slot, value, origin)| values.set(*slot, value, here(origin), false));
                    walker.pass(at - end.unread, end.lines);
                    return Some(end.order);
                }
            }
        }
    }

    /// At the start of a part that could not be followed: `None` unless its shape is worth learning.
    pub fn trace(&mut self, walker: &Walker, values: &Values) -> Option<Trace> {
        self.misses += 1;
        let is_due = self.misses <= EAGER_MISSES || self.misses.is_multiple_of(LATER_MISSES);
        walker.ahead().filter(|_| is_due).map(|_| Trace {
            surroundings: (values.node, values.filled()),
            start: walker.spot(),
            values: Vec::with_capacity(16),
        })
    }

    /// After the tag that ends a shape. `end` and `order` are from before it.
    pub fn learn(&mut self, trace: Trace, walker: &Walker, values: &Values, end: Spot, order: Order) {
        let Trace { surroundings, start, values: found } = trace;
        let Some(written) = walker.since(start).filter(|_| !values.has_surplus()) else { return };
        if self.bytes > MOST_BYTES {
            *self = Self { misses: self.misses, ..Self::default() };
        }
        let mut fork = match self.roots.iter().find(|root| root.0 == surroundings) {
            Some(root) => root.1,
            None => {
                let fork = self.new_fork();
                self.roots.insert(0, (surroundings, fork));
                self.roots.truncate(MOST_BRANCHES);
                fork
            }
        };
        let place = |offset: u64| (offset - start.offset) as usize;
        let relative = |origin: Origin| Origin { line: origin.line - start.line, ..origin };
        let (mut at, mut fixed) = (0, values.filled() & !surroundings.1);
        for (text, slot, origin) in found {
            let markup = &written[at..place(text.start)];
            fork = match self.then(fork, markup) {
                Some(Then::Value { next, .. }) => *next,
                _ => {
                    let next = self.new_fork();
                    self.add(fork, markup, Then::Value { slot, origin: relative(origin), next });
                    next
                }
            };
            (at, fixed) = (place(text.end), fixed & !slot.map_or(0, |slot| 1 << slot));
        }
        if self.then(fork, &written[at..]).is_none() {
            let slots = (0..u64::BITS as usize).filter(|slot| fixed >> slot & 1 != 0);
            let fixed = slots.map(|slot| (slot, values.get(slot).into(), relative(values.origin(slot))));
            let (unread, lines) = (written.len() - place(end.offset), end.line - start.line);
            self.add(
                fork,
                &written[at..],
                Then::End(Box::new(End { unread, lines, order, fixed: fixed.collect() })),
            );
        }
    }

    fn then(&self, fork: Fork, markup: &[u8]) -> Option<&Then> {
        self.forks[fork].iter().find(|branch| *branch.markup == *markup).map(|branch| &branch.then)
    }

    fn new_fork(&mut self) -> Fork {
        self.forks.push(Vec::new());
        self.forks.len() - 1
    }

    fn add(&mut self, fork: Fork, markup: &[u8], then: Then) {
        // A fork starts with room for four.
        self.bytes += markup.len() + 4 * size_of::<Branch>();
        self.forks[fork].insert(0, Branch { markup: markup.into(), then });
        self.forks[fork].truncate(MOST_BRANCHES);
    }
}

/// The length of the text at the start of `bytes` that stands for itself, and stays on one line.
#[inline]
fn plain_len(bytes: &[u8]) -> usize {
    const STOPS: [u8; 5] = *b"<&]\n\r";
    let (blocks, rest) = bytes.as_chunks::<16>();
    for (index, &block) in blocks.iter().enumerate() {
        let equal = STOPS.map(|stop| u8x16::from_array(block).simd_eq(u8x16::splat(stop)));
        let stops = (equal[0] | equal[1] | equal[2] | equal[3] | equal[4]).to_bitmask();
        if stops != 0 {
            return 16 * index + stops.trailing_zeros() as usize;
        }
    }
    16 * blocks.len() + rest.iter().take_while(|byte| !STOPS.contains(byte)).count()
}
