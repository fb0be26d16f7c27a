//! Adds up the documents' payments, in memory that does not grow with their groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::document::read::{Note, PainEvent, PainReader, Part, decimal};
use crate::error::{Error, Result};
use crate::job::Summary;
use crate::payment::{Field, Money};

/// The most rows of a table, which the currencies share.
const SHOWN_TOTALS: usize = 24;
const SHOWN_PAYMENTS: usize = 10;
/// With more dates than this, they are taken by month, and so on.
const MOST_PERIODS: usize = 14;
/// At this many totals of a currency, all but the largest are dropped.
const HELD_TOTALS: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    pub payments: u64,
    pub sum: Money,
}

impl Total {
    fn add(&mut self, other: Self) {
        (self.payments, self.sum) = (self.payments + other.payments, self.sum.plus(other.sum));
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// The ordering one.
    pub account: String,
    pub date: String,
}

/// What one [`Key`] comes to.
pub(super) struct Account {
    pub holder: String,
    pub total: Total,
}

pub(super) struct Payment {
    pub amount: Money,
    pub name: String,
    pub account: String,
    pub id: String,
    pub text: String,
    pub date: String,
}

/// The payments in one currency.
#[derive(Default)]
pub(super) struct Currency {
    pub total: Total,
    /// By the start of their dates: all of it, the month, the year or the century.
    pub periods: BTreeMap<String, Total>,
    pub accounts: BTreeMap<Key, Account>,
    /// The largest first.
    pub largest: Vec<Payment>,
    has_dropped: bool,
}

#[derive(Default)]
pub(super) struct Figures {
    pub currencies: BTreeMap<String, Currency>,
    pub initiator: String,
}

/// The first of two fields that has a value.
fn either(part: Part<'_>, first: Field, second: Field) -> &str {
    Some(part.field(first)).filter(|text| !text.is_empty()).unwrap_or_else(|| part.field(second))
}

fn key_of(part: Part) -> Key {
    Key {
        account: either(part, Field::OwnIban, Field::OwnAccount).into(),
        date: part.field(Field::Date).into(),
    }
}

/// Reads the documents from first to last.
fn visit(paths: &[PathBuf], mut each: impl FnMut(Visit)) -> Result<()> {
    let (mut block, mut currency) = (Total::default(), String::new());
    paths.iter().try_for_each(|path| {
        PainReader::open(path)?.for_each(|event| {
            match event {
                PainEvent::Header(part) => each(Visit::Header(part)),
                PainEvent::Block(_) => block = Total::default(),
                PainEvent::Payment(part) => {
                    let unreadable =
                        || Error::data(format!("{} has an amount that is no number", path.display()));
                    let sum = decimal(part.field(Field::Amount)).ok_or_else(unreadable)?;
                    block.add(Total { payments: 1, sum });
                    // Our blocks have one currency, and only their payments state it.
                    part.field(Field::Currency).clone_into(&mut currency);
                    each(Visit::Payment(part, &currency, sum));
                }
                PainEvent::BlockEnd(part) => each(Visit::Block(part, &currency, block)),
                PainEvent::Fault(..) => {}
            }
            Ok(())
        })
    })
}

/// A part of a document, its currency, and what it comes to.
enum Visit<'a> {
    Header(Part<'a>),
    Payment(Part<'a>, &'a str, Money),
    /// After its payments.
    Block(Part<'a>, &'a str, Total),
}

impl Figures {
    /// The blocks of one account and date follow each other, unless the job `is_scattered` by `--split-by`.
    pub fn read(paths: &[PathBuf], is_scattered: bool) -> Result<Self> {
        let mut figures = Self::default();
        visit(paths, |visit| match visit {
            Visit::Header(part) if figures.initiator.is_empty() => {
                figures.initiator = part.note(Note::Initiator).into()
            }
            Visit::Header(_) => {}
            Visit::Payment(part, code, amount) => figures.currency(code).note_payment(part, amount),
            Visit::Block(part, code, total) => figures.currency(code).note_block(part, total),
        })?;
        let share = |rows: usize| (rows / figures.currencies.len().max(1)).max(3);
        let (totals, payments) = (share(SHOWN_TOTALS), share(SHOWN_PAYMENTS));
        let may_lack_parts = is_scattered && figures.currencies.values().any(|currency| currency.has_dropped);
        for currency in figures.currencies.values_mut() {
            currency.keep_largest(totals);
            currency.largest.truncate(payments);
        }
        if may_lack_parts {
            figures.recount_accounts(paths)?;
        }
        Ok(figures)
    }

    fn currency(&mut self, code: &str) -> &mut Currency {
        if !self.currencies.contains_key(code) {
            self.currencies.insert(code.into(), Currency::default());
        }
        self.currencies.get_mut(code).expect("it was just made")
    }

    /// Makes exact the totals that were dropped and then taken up again.
    fn recount_accounts(&mut self, paths: &[PathBuf]) -> Result<()> {
        let all = self.currencies.values_mut().flat_map(|currency| currency.accounts.values_mut());
        all.for_each(|account| account.total = Total::default());
        visit(paths, |visit| {
            if let Visit::Block(part, code, block) = visit
                && let Some(Account { total, .. }) = self.currency(code).accounts.get_mut(&key_of(part))
            {
                total.add(block);
            }
        })
    }

    pub fn agree_with(&self, summary: &Summary) -> bool {
        let totals =
            self.currencies.iter().map(|(code, currency)| (code.clone(), currency.total.sum.to_string()));
        self.currencies.values().map(|currency| currency.total.payments).sum::<u64>() == summary.payments
            && totals.eq(summary.totals.clone())
    }
}

impl Currency {
    fn note_payment(&mut self, part: Part, amount: Money) {
        if self.largest.get(SHOWN_PAYMENTS - 1).is_some_and(|least| least.amount.units >= amount.units) {
            return;
        }
        let payment = Payment {
            amount,
            name: part.field(Field::OtherName).into(),
            account: either(part, Field::OtherIban, Field::OtherAccount).into(),
            id: part.field(Field::EndToEndId).into(),
            text: either(part, Field::Remittance, Field::Reference).into(),
            date: part.field(Field::Date).into(),
        };
        let place = self.largest.partition_point(|larger| larger.amount.units >= amount.units);
        self.largest.insert(place, payment);
        self.largest.truncate(SHOWN_PAYMENTS);
    }

    fn note_block(&mut self, part: Part, block: Total) {
        self.total.add(block);
        let key = key_of(part);
        self.note_date(&key.date, block);
        if self.accounts.len() == HELD_TOTALS && !self.accounts.contains_key(&key) {
            self.keep_largest(SHOWN_TOTALS);
            self.has_dropped = true;
        }
        let new = || Account { holder: part.field(Field::OwnName).into(), total: Total::default() };
        self.accounts.entry(key).or_insert_with(new).total.add(block);
    }

    fn note_date(&mut self, date: &str, block: Total) {
        let start = |date: &str, length: usize| date.chars().take(length).collect::<String>();
        let mut length = self.periods.keys().next().map_or(date.len(), String::len);
        self.periods.entry(start(date, length)).or_default().add(block);
        while self.periods.len() > MOST_PERIODS {
            length = [7, 4, 2].into_iter().find(|&shorter| shorter < length).unwrap_or(0);
            for (period, total) in std::mem::take(&mut self.periods) {
                self.periods.entry(start(&period, length)).or_default().add(total);
            }
        }
    }

    fn keep_largest(&mut self, count: usize) {
        let mut all = Vec::from_iter(std::mem::take(&mut self.accounts));
        all.sort_by_key(|(_, account)| Reverse(account.total.sum.units));
        self.accounts.extend(all.into_iter().take(count));
    }

    /// What [`Currency::accounts`] leave out.
    pub fn rest(&self) -> Option<Total> {
        let mut rest = self.total;
        for Account { total, .. } in self.accounts.values() {
            rest.payments = rest.payments.saturating_sub(total.payments);
            rest.sum.units = rest.sum.units.saturating_sub(total.sum.units);
        }
        (rest.payments > 0).then_some(rest)
    }
}
