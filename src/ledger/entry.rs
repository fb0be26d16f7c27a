//! What the ledger keeps of one payment: hashes, an amount, a date, and where to find it.
//!
//! The hashes are a stored format. They are taken of the text as the document has it.

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::document::Facts;

#[cfg(target_endian = "big")]
compile_error!("ledger entries are stored as they lie in memory, in little-endian order");

/// Stands for an ordering account and the direction of its payments. It has 40 bits, so that it fits
/// in the id of a block, from where the bank's answer brings it back.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct AccountTag(pub u64);

impl AccountTag {
    pub fn of(ordering_account: &[u8], is_debit: bool) -> Self {
        Self(xxh3_64_with_seed(ordering_account, is_debit.into()) >> 24)
    }
}

/// What a fingerprint was taken of. It is the fingerprint's two lowest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    EndToEndId = 0,
    /// The other account, amount, currency and remittance of a payment that has no id.
    Content = 1,
    /// A second entry for a payment with the user's own `InstrId`, by which the bank's answer finds it.
    InstructionId = 2,
}

impl Basis {
    #[inline]
    pub fn fingerprint(self, account: AccountTag, text: &[u8]) -> u64 {
        xxh3_64_with_seed(text, account.0 << 2 | self as u64) & !3 | self as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub fingerprint: u64,
    /// In minor units.
    pub amount: u64,
    /// 48 bits of the other account's hash above 16 of the date, in days since 1970. An `InstrId` has the
    /// hash of its group's key instead, within which it must be unique.
    other_and_day: u64,
    /// Counted through all inputs of the job.
    pub line: u32,
    /// The position among the job's payments as they were written.
    pub place: u32,
}

impl Entry {
    /// Appends the entries of one payment. `key` is that of its group.
    #[inline]
    pub fn push(
        out: &mut Vec<Self>,
        (account, key): (AccountTag, &[u8]),
        facts: &Facts,
        amount: u64,
        line: u32,
        place: u32,
    ) {
        let other = xxh3_64(facts.other_account);
        let fingerprint = if facts.end_to_end_id.is_empty() {
            let [a, b, c] = facts.currency;
            let content = [other, amount, u32::from_le_bytes([a, b, c, 0]).into(), xxh3_64(facts.remittance)];
            Basis::Content.fingerprint(account, bytemuck::bytes_of(&content))
        } else {
            Basis::EndToEndId.fingerprint(account, facts.end_to_end_id)
        };
        let other_and_day = other << 16 | facts.day.clamp(0, u16::MAX.into()) as u64;
        let entry = Self { fingerprint, amount, other_and_day, line, place };
        out.push(entry);
        if !facts.instruction_id.is_empty() {
            out.push(Self {
                fingerprint: Basis::InstructionId.fingerprint(account, facts.instruction_id),
                other_and_day: xxh3_64(key) << 16 | u64::from(entry.day()),
                ..entry
            });
        }
    }

    /// Holds the id of a row that is not paid. Its amount is above any, so it is the same as no payment.
    pub fn of_id(account: AccountTag, end_to_end_id: &[u8], line: u32) -> Self {
        let fingerprint = Basis::EndToEndId.fingerprint(account, end_to_end_id);
        Self { fingerprint, amount: u64::MAX, other_and_day: 0, line, place: 0 }
    }

    #[inline]
    pub fn is_of(&self, basis: Basis) -> bool {
        self.fingerprint & 3 == basis as u64
    }

    #[inline]
    pub fn day(&self) -> u16 {
        self.other_and_day as u16
    }

    pub fn instruction_hash(&self) -> u64 {
        xxh3_64(bytemuck::bytes_of(&[self.fingerprint, self.other_and_day]))
    }

    /// Whether two entries of an `InstrId` have the same one in the same group.
    pub fn shares_instruction(&self, other: &Self) -> bool {
        (self.fingerprint, self.other_and_day) == (other.fingerprint, other.other_and_day)
    }

    /// Whether nothing but line and place tells the two apart.
    #[inline]
    pub fn is_twin(&self, other: &Self) -> bool {
        (self.fingerprint, self.amount, self.other_and_day)
            == (other.fingerprint, other.amount, other.other_and_day)
    }

    /// Whether paying both would be paying twice. A correction changes the account or the amount, and
    /// is still the same payment.
    #[inline]
    pub fn is_same_payment(&self, other: &Self, days: u16) -> bool {
        self.fingerprint == other.fingerprint
            && self.day().abs_diff(other.day()) <= days
            && (self.amount == other.amount || self.other_and_day >> 16 == other.other_and_day >> 16)
    }
}
