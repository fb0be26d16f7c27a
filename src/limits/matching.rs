//! Finds the rules that a payment must pass, on any thread, and words the one that it does not.

use std::ops::Range;

use super::{Limits, Period, Rule, combine, members};
use crate::error::Count;
use crate::input::{CHUNK_ROWS, Placed};
use crate::payment::{Money, Plan, Record, currency_decimals};

/// A longer value is shown by its start.
const SHOWN_CHARS: usize = 40;

/// One rule that one payment must pass.
#[derive(Clone, Copy)]
pub(crate) struct Charge {
    /// Names what the rule counts, and is odd for a balance. `None` for a rule on one payment.
    ///
    /// It is a stored format. It follows from the payment's values, the currency and the day, so it stays
    /// the same when a limit changes, or a `*` gives way to a value.
    pub counter: Option<u64>,
    rule: Rule,
    family: u16,
    pattern: u16,
}

impl Charge {
    /// The most amount and the most payments.
    pub fn most(&self) -> (u64, u32) {
        (self.rule.max_amount, self.rule.max_count as u32)
    }

    /// Whether a payment fits on top of an amount and a count.
    #[inline]
    pub fn admits(&self, amount: u64, (used, count): (u64, u32)) -> bool {
        used.saturating_add(amount) <= self.rule.max_amount
            && u64::from(count.saturating_add(1)) <= self.rule.max_count
    }
}

/// A payment, as far as the rules care.
pub(crate) struct Charged {
    pub line: u32,
    pub amount: u64,
    /// In days since 1970.
    pub day: i32,
    currency: [u8; 3],
    charges: Range<usize>,
    first_value: usize,
}

/// The charges of one chunk's payments.
#[derive(Default)]
pub(crate) struct Charges {
    payments: Vec<Charged>,
    charges: Vec<Charge>,
    /// Each payment's value of each term, for messages.
    values: Vec<Range<usize>>,
    text: Vec<u8>,
    hashes: Vec<u64>,
    /// Each payment's key for each pattern.
    keys: Vec<u64>,
}

impl Charges {
    /// The payments that some rule counts or refuses, in input order.
    /// A payment's charges on one counter follow each other.
    pub fn iter(&self) -> impl Iterator<Item = (&Charged, &[Charge])> {
        let charged = self.payments.iter().filter(|payment| !payment.charges.is_empty());
        charged.map(|payment| (payment, &self.charges[payment.charges.clone()]))
    }

    /// The counter of every charge.
    pub fn counters(&self) -> impl Iterator<Item = u64> + Clone {
        self.charges.iter().filter_map(|charge| charge.counter)
    }

    pub fn clear(&mut self) {
        self.payments.clear();
        self.charges.clear();
        self.values.clear();
        self.text.clear();
        self.hashes.clear();
        self.keys.clear();
    }
}

#[inline]
fn hash_of(terms: u64, hashes: &[u64]) -> u64 {
    members(terms).fold(0, |sum, term| sum.wrapping_add(hashes[term]))
}

impl Limits {
    /// About the most memory that the [`Charges`] of one chunk take.
    pub fn chunk_bytes(&self) -> usize {
        let patterns: usize = self.families.iter().map(|family| family.patterns.len()).sum();
        CHUNK_ROWS * (size_of::<Charged>() + self.terms.len() * 48 + patterns * (8 + size_of::<Charge>()))
    }

    /// Takes note of a good row of an input, and asks for the rules that it may fall under. They have
    /// come from memory by the time of [`Limits::resolve`].
    #[inline]
    pub fn note(&self, plan: &Plan, Placed { input, line, row }: Placed, record: &Record, out: &mut Charges) {
        let Charges { payments, values, text, hashes, keys, .. } = out;
        let (first_value, currency) = (values.len(), record.currency());
        for term in &self.terms {
            let start = text.len();
            plan.value(term.sources[input], row, record, text);
            hashes.push(term.hash(&text[start..]));
            values.push(start..text.len());
        }
        for family in &self.families {
            for pattern in &family.patterns {
                let key = pattern.rule_key(hash_of(pattern.named, &hashes[first_value..]), currency);
                self.rules.prefetch(key);
                keys.push(key);
            }
        }
        payments.push(Charged {
            line,
            amount: record.amount,
            day: record.day(),
            currency,
            charges: 0..0,
            first_value,
        });
    }

    /// Finds the charges of a chunk's payments. A rule on one payment is left out if that passes it.
    pub fn resolve(&self, chunk: &mut Charges) {
        let Charges { payments, charges, hashes, keys, .. } = chunk;
        let mut keys = &keys[..];
        for payment in payments {
            let (start, hashes) = (charges.len(), &hashes[payment.first_value..]);
            for (number, family) in self.families.iter().enumerate() {
                let (first, its_keys) =
                    (charges.len(), keys.split_off(..family.patterns.len()).unwrap_or_default());
                for (place, (pattern, &key)) in family.patterns.iter().zip(its_keys).enumerate() {
                    let Some(&rule) = self.rules.get(key) else { continue };
                    let replaces = |found: &Charge| {
                        let named = family.patterns[usize::from(found.pattern)].named;
                        named != pattern.named && named & pattern.named == pattern.named
                    };
                    if charges[first..].iter().any(replaces) {
                        continue;
                    }
                    let counter = |day: i32| {
                        let rest = u64::from(day as u32) << 32 | pattern.currency(payment.currency) << 1;
                        combine(hash_of(family.terms, hashes), rest | u64::from(self.is_debit))
                    };
                    let counter = match family.period {
                        Period::Payment => None,
                        Period::Day => Some(counter(payment.day) & !1),
                        Period::Total => Some(counter(0) | 1),
                    };
                    charges.push(Charge { counter, rule, family: number as u16, pattern: place as u16 });
                }
                match &mut charges[first..] {
                    found if family.period == Period::Payment => {
                        if found.iter().all(|charge| charge.admits(payment.amount, (0, 0))) {
                            charges.truncate(first);
                        }
                    }
                    [] | [_] => {}
                    found => found.sort_by_key(|charge| charge.counter),
                }
            }
            payment.charges = start..charges.len();
        }
    }

    /// Says which rule a payment does not pass, and what is left of it after an amount and a count.
    pub fn refusal(
        &self,
        all: &Charges,
        (payment, charge): (&Charged, &Charge),
        (used, count): (u64, u32),
    ) -> String {
        let family = &self.families[usize::from(charge.family)];
        let (named, rule) = (family.patterns[usize::from(charge.pattern)].named, &charge.rule);
        let term = |place: usize| {
            let value = String::from_utf8_lossy(&all.text[all.values[payment.first_value + place].clone()]);
            let (label, value) = (&self.terms[place].label, format!("{value:.SHOWN_CHARS$}"));
            if named & 1 << place != 0 { format!("{label}={value}") } else { format!("{label}=* ({value})") }
        };
        let scope = match family.terms {
            0 => "all payments".into(),
            terms => members(terms).map(term).collect::<Vec<_>>().join("&"),
        };
        let money = |units: u64| {
            let decimals = currency_decimals(payment.currency).unwrap_or_default();
            format!(
                "{} {}",
                Money { units: units.into(), decimals },
                String::from_utf8_lossy(&payment.currency)
            )
        };
        let (line, most, left) = if used.saturating_add(payment.amount) > rule.max_amount {
            (rule.amount_line, money(rule.max_amount), money(rule.max_amount.saturating_sub(used)))
        } else {
            let left = rule.max_count.saturating_sub(count.into());
            (rule.count_line, Count(rule.max_count, "payment").to_string(), left.to_string())
        };
        let amount = money(payment.amount);
        let rule =
            format!("{amount} is over the rule for {scope} (limits file, line {line}): at most {most}");
        match family.period {
            Period::Payment => format!("{rule} per payment"),
            Period::Day => {
                let day = jiff::civil::date(1970, 1, 1).saturating_add(jiff::Span::new().days(payment.day));
                format!("{rule} per day, with {left} left on {day}")
            }
            Period::Total => format!("{rule} in total, with {left} left"),
        }
    }
}
