//! The fast twin of `relations`: it passes the usual payment, in euros within the EEA, without asking each rule.

use super::Field::*;
use super::amount::Decimal;
use super::identifiers::Countries;
use super::mapping::required;
use super::profile::{CurrencyCode, MissingBic, Stance};
use super::relations::Findings;
use super::tally::Warning;
use super::{Day, Field, Money, Record, Rules, iban};

/// The fields that no rule relates to another.
#[rustfmt::skip]
const UNRELATED: u64 = Field::set(&[
    EndToEndId, InstructionId, OwnBic, OtherBic, Remittance, Purpose, CategoryPurpose, BatchBooking, Priority,
    UltimateDebtor, UltimateCreditor, Scheme, SequenceType, OriginalMandateId, OriginalCreditorId,
    OriginalCreditorName, OriginalDebtorIban,
]);

/// What a profile makes of the usual payment.
pub(super) struct Usual {
    /// Where both accounts may be.
    countries: Countries,
    required: u64,
    most: u64,
    charge_bearer: u8,
}

impl Usual {
    /// `None` for a profile that has more to say, even of such a payment.
    pub fn new(rules: &Rules) -> Option<Self> {
        let (accounts, kind) = (&rules.profile.accounts, &rules.profile.types[0]);
        let plain = kind.currencies.as_ref().is_none_or(|all| all.contains(&CurrencyCode(*b"EUR")))
            && (kind.name_length, kind.no_address, accounts.missing_bic)
                == (None, Stance::Allow, MissingBic::NotProvided)
            && rules.profile.dates.closed_days != Stance::Refuse;
        let mut countries = Countries::default();
        for country in iban::sepa_countries().filter_map(|code| code.as_bytes().try_into().ok()) {
            let mut lists = [&accounts.ordering_countries, &kind.countries].into_iter().flatten();
            // Liechtenstein has QR-IBANs.
            if !iban::is_outside_eea(country) && country != *b"LI" && lists.all(|list| list.contains(country))
            {
                countries.insert(country);
            }
        }
        plain.then(|| Self {
            countries,
            required: required(rules.debit) & !Amount.bit(),
            most: kind.max_amount.map_or(Money::MAX_UNITS, |most| most.0[2]),
            charge_bearer: kind.default_charge_bearer.map_or(0, |bearer| bearer.0),
        })
    }

    #[inline(always)]
    pub fn pass(&self, rules: &Rules, record: &Record, (number, sign): (Decimal, &str)) -> Option<Findings> {
        if record.present & !UNRELATED != self.required || !record.notes.flaws.is_empty() {
            return None;
        }
        let start = |field: Field| {
            let at = usize::from(record.starts[field as usize]);
            record.bytes.get(at..at + 4)?.as_array::<4>().copied()
        };
        let day = |field| start(field).map(|bytes| Day(u32::from_be_bytes(bytes) >> 8));
        let in_reach =
            |field| start(field).is_some_and(|[first, second, ..]| self.countries.contains([first, second]));
        let (amount, date) = (number.scaled(2)?, day(Date)?);
        let verdict = rules.calendar.tabled(date)?;
        let usual = start(Currency)?.starts_with(b"EUR")
            && (1..=self.most.into()).contains(&amount)
            && (sign.is_empty() || matches!(sign, "EUR" | "€"))
            && in_reach(OwnIban)
            && in_reach(OtherIban)
            && !verdict.refused
            && (!rules.debit || day(MandateDate)? <= rules.today);
        let closed = verdict.closed && rules.profile.dates.closed_days == Stance::Warn;
        usual.then_some(Findings {
            amount: amount as u64,
            decimals: 2,
            currency: *b"EUR",
            day: date,
            kind: 0,
            charge_bearer: self.charge_bearer,
            warnings: (u8::from(closed) * Warning::ClosedDay.bit())
                | (u8::from(verdict.early) * Warning::EarlyDebit.bit()),
        })
    }
}
