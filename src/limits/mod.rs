//! The rules of `--limits`, and which of them a payment falls under.
//!
//! The file is read twice. Its [`Outline`] comes before the inputs are bound, since the columns that it
//! names count as used. The [`Limits`] come after, since a value is spelled as its field wants it.
//!
//! No rule is searched for. Rules of one form make a *pattern*, and a payment costs one look into a hash
//! table for each pattern, however many rules there are. What is used up is counted by the ledger.

mod file;
mod load;
mod matching;
mod table;
#[cfg(test)]
mod tests;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(crate) use file::Outline;
pub(crate) use load::validate;
pub(crate) use matching::{Charge, Charged, Charges};

use table::{Rule, RuleTable};

use crate::payment::{Field, ValueSource};

/// The rules of one job, bound to its inputs.
pub(crate) struct Limits {
    is_debit: bool,
    terms: Vec<Term>,
    families: Vec<Family>,
    rules: RuleTable,
}

/// A field or column that some scope names.
struct Term {
    /// As the file first spells it.
    label: String,
    /// The same for all its spellings.
    seed: u64,
    field: Option<Field>,
    /// For each input.
    sources: Vec<ValueSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Period {
    Payment,
    Day,
    Total,
}

/// The rules on the same columns and period. Only they can replace each other.
struct Family {
    /// A bit for each of its terms.
    terms: u64,
    period: Period,
    /// Those that name more values come first.
    patterns: Vec<Pattern>,
}

/// The rules of a family that differ only in their values and currencies.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Pattern {
    /// The terms that have a value and no `*`.
    named: u64,
    has_currency: bool,
    number: u16,
}

impl Term {
    /// A scope's hash is the sum of its terms', so that their order does not matter.
    #[inline]
    fn hash(&self, value: &[u8]) -> u64 {
        xxh3_64_with_seed(value, self.seed)
    }
}

impl Pattern {
    /// The currency of a payment, as far as these rules care.
    #[inline]
    fn currency(self, [a, b, c]: [u8; 3]) -> u64 {
        if self.has_currency { u32::from_le_bytes([a, b, c, 0]).into() } else { 0 }
    }

    #[inline]
    fn rule_key(self, named_values: u64, currency: [u8; 3]) -> u64 {
        combine(named_values, self.currency(currency) << 16 | u64::from(self.number)) | 1
    }
}

#[inline]
fn combine(scope: u64, rest: u64) -> u64 {
    xxh3_64(&(u128::from(rest) << 64 | u128::from(scope)).to_le_bytes())
}

/// The places of the bits that are set.
#[inline]
fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}

impl Limits {
    /// Whether any rule reaches beyond one payment.
    pub fn has_counters(&self) -> bool {
        self.families.iter().any(|family| family.period != Period::Payment)
    }

    /// The memory that so many rules take.
    pub fn bytes_for(rules: usize) -> usize {
        RuleTable::bytes_for(rules)
    }
}
