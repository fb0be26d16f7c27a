//! What the good rows of a job add up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::headers::{field_of, loose};
use super::{Field, Money};
use crate::error::{Count, Error, Flaw, Result};
use crate::settings::Settings;

/// Something that a bank may not like. A profile can make most of them faults.
#[derive(Clone, Copy)]
pub(super) enum Warning {
    ClosedDay,
    EarlyDebit,
    StructuredAddress,
    UnstructuredAddress,
    PartialAddress,
    NoAddress,
    NoDebtorAddress,
    NoBic,
}

/// The kind, the problem and the cure of each [`Warning`].
const WORDS: [[&str; 3]; 8] = [
    ["date", "banks are closed on the date", "choose an open day, or the bank may move it to the next"],
    ["date", "the debit is due further ahead than banks usually take", "ask your bank, or send it later"],
    ["address", "the bank wants an address as free lines", "use address_line and country"],
    ["address", "the address has only free lines, which banks are ending", "give its town and country too"],
    [
        "address",
        "an address needs both its town and its country",
        "give them, or leave out the whole address",
    ],
    ["address", "the bank may want the other party's address", "give at least its town and country"],
    [
        "address",
        "a bank outside the European Economic Area needs the debtor's address",
        "give debtor_town and debtor_country, and the street if you have it",
    ],
    ["bic", "the other party's bank may not be found without its BIC", "give the BIC"],
];

impl Warning {
    pub const fn bit(self) -> u8 {
        1 << self as u8
    }

    pub fn flaw(self) -> Flaw {
        let [kind, problem, cure] = WORDS[self as usize];
        Flaw::new(kind, problem, cure)
    }
}

/// Counts and sums of good rows. It holds no name or account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub payments: u64,
    /// How many names and other texts were changed to fit the profile's characters.
    pub converted_texts: u64,
    totals: Vec<([u8; 3], Money)>,
    warned: [u64; WORDS.len()],
    /// How many payments have the same IBAN on both sides.
    #[serde(default)]
    pub(super) to_same_account: u64,
    /// A bit for each choice of scheme.
    pub(super) schemes: u8,
    /// The bits that are set in the hash of any ordering bank, and those that are clear in any.
    banks: (u32, u32),
}

impl Tally {
    #[inline]
    pub(super) fn add_money(&mut self, currency: [u8; 3], money: Money) {
        match self.totals.iter_mut().find(|(known, _)| *known == currency) {
            Some((_, total)) => total.units += money.units,
            None => {
                self.totals.push((currency, money));
                self.totals.sort_unstable_by_key(|total| total.0);
            }
        }
    }

    #[inline]
    pub(super) fn add_warnings(&mut self, mut warnings: u8) {
        while warnings != 0 {
            self.warned[warnings.trailing_zeros() as usize] += 1;
            warnings &= warnings - 1;
        }
    }

    /// Notes an ordering bank by the start of its packed BIC.
    #[inline]
    pub(super) fn add_bank(&mut self, bic: [u8; 8]) {
        let bank_and_country = u64::from_le_bytes(bic) & 0xFFFF_FFFF_FF7F;
        let hash = (bank_and_country.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
        self.banks = (self.banks.0 | hash, self.banks.1 | !hash);
    }

    /// Adds another part of the job.
    pub fn merge(&mut self, later: &Self) {
        self.payments += later.payments;
        self.converted_texts += later.converted_texts;
        later.totals.iter().for_each(|&(currency, money)| self.add_money(currency, money));
        self.warned.iter_mut().zip(later.warned).for_each(|(count, more)| *count += more);
        self.to_same_account += later.to_same_account;
        self.schemes |= later.schemes;
        self.banks = (self.banks.0 | later.banks.0, self.banks.1 | later.banks.1);
    }

    /// The exact total of each currency.
    pub fn totals(&self) -> BTreeMap<String, String> {
        self.totals
            .iter()
            .map(|(code, total)| (String::from_utf8_lossy(code).into(), total.to_string()))
            .collect()
    }

    /// The sum of every record's `amount`, whatever its unit.
    pub fn raw_sum(&self) -> u128 {
        self.totals.iter().map(|(_, total)| total.units).sum()
    }

    /// The sum of all amounts whatever their currency, as `CtrlSum` states it.
    pub fn control_sum(&self) -> Money {
        self.totals.iter().fold(Money::default(), |sum, &(_, total)| sum.plus(total))
    }

    /// One sentence for each kind of thing that a bank may not like.
    pub fn warnings(&self) -> Vec<String> {
        let counted = WORDS.iter().zip(self.warned).filter(|&(_, count)| count > 0);
        let sentences = counted
            .map(|([_, problem, cure], count)| format!("{}: {problem}; {cure}", Count(count, "payment")));
        let several_banks =
            "the ordering accounts are at several banks, and a file goes to one; see --split-by";
        let same_account = (self.to_same_account > 0).then(|| {
            let payments = Count(self.to_same_account, "payment");
            format!("{payments}: debtor and creditor have the same account; check which column is whose IBAN")
        });
        sentences
            .chain(same_account)
            .chain((self.banks.0 & self.banks.1 != 0).then(|| several_banks.into()))
            .collect()
    }

    /// Finds what is wrong with the payments together, though each is good.
    pub fn check_whole(&self, settings: &Settings) -> Result<()> {
        let mapped = settings.map.iter().find(|(field, _)| loose(field) == "scheme");
        let is_scheme = |name: &String| match mapped {
            Some((field, column)) => [field, column].iter().any(|known| loose(known) == loose(name)),
            None => matches!(field_of(name, true), Some((Field::Scheme, _))),
        };
        if self.schemes.count_ones() > 1 && !settings.split_by.as_ref().is_some_and(is_scheme) {
            let problem = "there are both CORE and B2B debits, which must not share a file";
            return Err(Error::data(problem).and("Add --split-by scheme, or build them apart."));
        }
        let sum = self.control_sum();
        if sum.units > Money::MAX_UNITS.into() {
            return Err(Error::data(format!(
                "the sum {sum} has more than the 18 digits of a document; build it in parts"
            )));
        }
        Ok(())
    }
}
