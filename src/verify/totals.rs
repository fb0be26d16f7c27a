//! What a block or a document holds, against what it states.

use crate::document::read::{Note, Part, count, decimal};
use crate::error::{Count, Fault, Flaw};
use crate::payment::Money;

#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub payments: u64,
    pub sum: Money,
    /// Some amount is no number, so that the sum means nothing.
    is_unsure: bool,
}

impl Held {
    #[inline]
    pub fn add(&mut self, amount: Option<Money>) {
        self.payments += 1;
        self.sum = self.sum.plus(amount.unwrap_or_default());
        self.is_unsure |= amount.is_none();
    }
}

/// The count and the sum of a header or a block, each with the start of the fault that it may turn out to be.
#[derive(Default)]
pub(super) struct Stated {
    count: Option<(u64, Fault)>,
    sum: Option<(Money, Fault)>,
}

impl Stated {
    /// What `part` states. If `held` is known already, only what differs from it, which is quicker.
    pub fn new(part: &Part, held: Option<&Held>) -> Self {
        let fault = |note, kind| part.note_fault(note, Flaw::new(kind, "", CURE));
        let count =
            count(part.note(Note::Count)).filter(|&count| held.is_none_or(|held| held.payments != count));
        let sum = decimal(part.note(Note::Sum)).filter(|&sum| held.is_none_or(|held| held.sum != sum));
        Self {
            count: count.map(|count| (count, fault(Note::Count, "count"))),
            sum: sum.map(|sum| (sum, fault(Note::Sum, "control_sum"))),
        }
    }

    pub fn faults(self, held: &Held) -> impl Iterator<Item = Fault> {
        let finest = |money: Money| money.in_units_of(Money::MAX_DECIMALS);
        let count = self.count.filter(|(count, _)| *count != held.payments);
        let sum = self.sum.filter(|(sum, _)| !held.is_unsure && finest(*sum) != finest(held.sum));
        let count = count.map(|(_, fault)| Fault {
            problem: format!("it holds {}", Count(held.payments, "payment")),
            ..fault
        });
        let sum =
            sum.map(|(_, fault)| Fault { problem: format!("the amounts add up to {}", held.sum), ..fault });
        count.into_iter().chain(sum)
    }
}

const CURE: &str = "find out whether a payment was lost or changed, and make the document again";
