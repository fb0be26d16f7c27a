//! The rules that hold between the fields of a payment, or between a field and the profile.

use super::Field::{self, *};
use super::amount::{Decimal, sign_fits};
use super::cell::too_long;
use super::iban::{is_outside_eea, is_qr_iban};
use super::identifiers::is_qr_reference;
use super::mapping::{required, with_accounts_as_ibans};
use super::profile::{
    BothRemittances, ChargeBearer as Bearer, CurrencyCode, MissingBic, PaymentType, Stance,
};
use super::tally::Warning;
use super::{Day, Money, Record, Rules, Unpacker, currency_decimals};
use crate::error::{Flaw, Words};

/// One side's street, building, postcode, town, country and two lines are seven fields in a row.
const fn address(street: Field) -> u64 {
    0b111_1111 << street as u8
}

/// What the rules found, beside flaws.
#[derive(Default)]
pub(super) struct Findings {
    pub amount: u64,
    pub decimals: u8,
    pub currency: [u8; 3],
    pub day: Day,
    /// The place of the payment's type in the profile, and the charge bearer that follows from it.
    pub kind: u8,
    pub charge_bearer: u8,
    /// A set of [`Warning`]s.
    pub warnings: u8,
}

/// Adds the flaws of a packed row to its notes. `amount` comes with the currency that was written beside it.
#[inline(never)]
pub(super) fn judge(rules: &Rules, record: &mut Record, amount: Option<(Decimal, &str)>) -> Findings {
    let mut flaws = std::mem::take(&mut record.notes.flaws);
    let present = record.present | amount.map_or(0, |_| Amount.bit());
    let given = flaws.iter().fold(present, |given, (field, _)| given | field.bit());
    let found = Judge { rules, record, given, flaws: &mut flaws, found: Findings::default() }.run(amount);
    record.notes.flaws = flaws;
    found
}

/// A rule about a field that has a flaw of its own stays silent.
struct Judge<'a> {
    rules: &'a Rules,
    record: &'a Record,
    /// The fields that have a value, good or bad.
    given: u64,
    flaws: &'a mut Vec<(Field, Flaw)>,
    found: Findings,
}

impl<'a> Judge<'a> {
    #[inline(always)]
    fn run(mut self, amount: Option<(Decimal, &str)>) -> Findings {
        let rules = self.rules;
        let absent = required(rules.debit) & !with_accounts_as_ibans(self.given);
        if absent != 0 {
            let fields = Field::all(rules.debit).filter(|field| absent & field.bit() != 0);
            self.flaws.extend(fields.map(|field| (field, missing(rules, field))));
        }
        self.dates();
        self.accounts();
        if self.given & (address(OwnStreet) | address(OtherStreet)) != 0 {
            self.address([OwnStreet, OwnTown, OwnCountry, OwnLine1]);
            self.address([OtherStreet, OtherTown, OtherCountry, OtherLine1]);
        }
        if let Some(mut packed) = self.value(Currency) {
            self.found.currency = packed.currency();
            let kind = self.choose_type();
            if let Some(amount) = amount {
                self.amount(amount, kind);
            }
            if let Some(kind) = kind {
                self.by_type(kind);
            }
        }
        self.found
    }

    #[inline(always)]
    fn value(&self, field: Field) -> Option<Unpacker<'a>> {
        self.record.packed(field).map(Unpacker)
    }

    #[inline(always)]
    fn has(&self, field: Field) -> bool {
        self.given & field.bit() != 0
    }

    #[inline(always)]
    fn country(&self, iban: Field) -> Option<[u8; 2]> {
        self.record.packed(iban)?.first_chunk().copied()
    }

    #[inline(always)]
    fn refuse(
        &mut self,
        field: Field,
        kind: &'static str,
        problem: impl Into<Words>,
        cure: impl Into<Words>,
    ) {
        self.flaws.push((field, Flaw::new(kind, problem, cure)));
    }

    /// Warns or refuses, as the profile says.
    #[inline(always)]
    fn object(&mut self, stance: Stance, field: Field, warning: Warning) {
        match stance {
            Stance::Allow => {}
            Stance::Warn => self.found.warnings |= warning.bit(),
            Stance::Refuse => self.flaws.push((field, warning.flaw())),
        }
    }

    #[inline(always)]
    fn dates(&mut self) {
        let rules = self.rules;
        if let Some(day) = self.value(Date).and_then(|mut packed| packed.day()) {
            self.found.day = if day == Day::AS_SOON_AS_POSSIBLE { rules.today } else { day };
            let verdict = rules.calendar.verdict(day);
            if verdict.refused {
                self.flaws.push((Date, rules.calendar.refusal(day)));
            } else if verdict.closed && !self.has(Instant) {
                self.object(rules.profile.dates.closed_days, Date, Warning::ClosedDay);
            }
            self.found.warnings |= u8::from(verdict.early) * Warning::EarlyDebit.bit();
        }
        if self.value(MandateDate).and_then(|mut packed| packed.day()).is_some_and(|day| day > rules.today) {
            let cure = "correct the date, or collect once the mandate is signed";
            self.refuse(MandateDate, "mandate_date", "a mandate cannot be signed in the future", cure);
        }
    }

    #[inline(always)]
    fn accounts(&mut self) {
        let profile = &self.rules.profile;
        let (own, other) = (self.country(OwnIban), self.country(OtherIban));
        if self.has(OwnAccount) || self.has(OtherAccount) {
            self.accounts_without_iban();
        }
        if let (Some(country), Some(allowed)) = (own, &profile.accounts.ordering_countries)
            && !allowed.contains(country)
        {
            self.refuse(
                OwnIban,
                "account",
                "the profile takes no ordering account in this country",
                OTHER_PROFILE,
            );
        }
        if self.record.packed(OwnIban).is_some_and(is_qr_iban) {
            self.refuse(
                OwnIban,
                "account",
                "a QR-IBAN can only be paid into",
                "use the account's normal IBAN",
            );
        }
        let needs_bic = match profile.accounts.missing_bic {
            MissingBic::NotProvided => false,
            MissingBic::SwissClearing => {
                self.has(OwnAccount) || own.is_some_and(|country| !is_swiss(country))
            }
            MissingBic::Refuse => true,
        };
        if needs_bic && !self.has(OwnBic) {
            self.flaws.push((OwnBic, missing(self.rules, OwnBic)));
        }
        if own.is_some_and(is_outside_eea) || other.is_some_and(is_outside_eea) {
            let (street, town) =
                if self.rules.debit { (OtherStreet, OtherTown) } else { (OwnStreet, OwnTown) };
            if self.given & address(street) == 0 {
                self.object(profile.addresses.no_debtor_address_outside_eea, town, Warning::NoDebtorAddress);
            }
            if !self.has(OtherBic) {
                self.object(profile.addresses.no_bic_outside_eea, OtherBic, Warning::NoBic);
            }
        }
    }

    fn accounts_without_iban(&mut self) {
        for (iban, account) in [(OwnIban, OwnAccount), (OtherIban, OtherAccount)] {
            if self.has(iban) && self.has(account) {
                self.refuse(account, "account", "the row also has an IBAN for this account", "keep only one");
            }
        }
        if self.has(OtherAccount) && !self.has(OtherBic) {
            self.found.warnings |= Warning::NoBic.bit();
        }
    }

    fn address(&mut self, [street, town, country, line]: [Field; 4]) {
        let stances = &self.rules.profile.addresses;
        let parts = self.given & address(street);
        let structured = parts & (country.bit() - 1) != 0;
        let lines = parts >= line.bit();
        if structured {
            self.object(stances.structured, street, Warning::StructuredAddress);
        } else if lines {
            self.object(stances.unstructured, line, Warning::UnstructuredAddress);
        }
        if parts != 0 && !self.has(country) {
            self.object(stances.without_town_or_country, country, Warning::PartialAddress);
        } else if parts != 0 && !self.has(town) && (structured || !lines) {
            self.object(stances.without_town_or_country, town, Warning::PartialAddress);
        }
    }

    #[inline(always)]
    fn choose_type(&mut self) -> Option<&'a PaymentType> {
        let (currency, country) = (self.found.currency, self.country(OtherIban));
        let bearer = self.value(ChargeBearer).map(|mut packed| Bearer(packed.byte()));
        let without_iban = [OtherAccount, OwnAccount].into_iter().find(|&field| self.has(field));
        let takes_account = |kind: &PaymentType| {
            let fits =
                |all: &super::identifiers::Countries| country.is_none_or(|country| all.contains(country));
            takes(&kind.currencies, CurrencyCode(currency))
                && kind.countries.as_ref().is_none_or(|all| without_iban.is_none() && fits(all))
        };
        let fits =
            |kind| takes_account(kind) && bearer.is_none_or(|bearer| takes(&kind.charge_bearers, bearer));
        let types = &self.rules.profile.types;
        if let Some(place) = types.iter().position(fits) {
            self.found.kind = place as u8;
            self.found.charge_bearer =
                bearer.or(types[place].default_charge_bearer).map_or(0, |bearer| bearer.0);
            return Some(&types[place]);
        }
        if let Err(flaw) = check_currency(self.rules, currency) {
            self.flaws.push((Currency, flaw));
        } else if types.iter().any(takes_account) {
            self.refuse(
                ChargeBearer,
                "code",
                "the profile does not take this charge bearer",
                "leave it empty",
            );
        } else if let Some(account) = without_iban {
            self.refuse(account, "account", "the profile takes only IBANs", OTHER_PROFILE);
        } else {
            self.refuse(OtherIban, "account", "the profile does not reach this country", OTHER_PROFILE);
        }
        None
    }

    #[inline(always)]
    fn amount(&mut self, (number, sign): (Decimal, &str), kind: Option<&PaymentType>) {
        let currency = self.found.currency;
        let decimals = currency_decimals(currency).unwrap_or_default();
        let most = kind
            .and_then(|kind| kind.max_amount.as_ref())
            .map_or(Money::MAX_UNITS, |most| most.0[usize::from(decimals)]);
        match number.scaled(decimals.into()) {
            Some(units)
                if (1..=most.into()).contains(&units) && (sign.is_empty() || sign_fits(sign, currency)) =>
            {
                (self.found.amount, self.found.decimals) = (units as u64, decimals);
            }
            _ => self
                .flaws
                .push((Amount, amount_flaw(number, sign, currency, Money { units: most.into(), decimals }))),
        }
    }

    #[inline(always)]
    fn by_type(&mut self, kind: &PaymentType) {
        if let Some(most) = kind.name_length {
            self.names(most);
        }
        if self.has(Instant) && !takes(&kind.instant_currencies, CurrencyCode(self.found.currency)) {
            let problem = "the profile has no instant payments in this currency or to this country";
            self.refuse(Instant, "code", problem, "send it as a normal payment");
        }
        if kind.no_address != Stance::Allow && self.given & address(OtherStreet) == 0 {
            self.object(kind.no_address, OtherTown, Warning::NoAddress);
        }
        if self.has(Reference) && self.has(Remittance) && kind.both_remittances == BothRemittances::Refuse {
            let problem = "the bank takes a creditor_reference or a remittance text, but not both";
            self.refuse(Remittance, "reference", problem, "empty one of the two");
        }
        if let Some(iban) = self.record.packed(OtherIban).filter(|iban| is_swiss([iban[0], iban[1]])) {
            self.qr_bill(is_qr_iban(iban), kind);
        }
    }

    fn names(&mut self, most: usize) {
        for field in [OwnName, OtherName, UltimateDebtor, UltimateCreditor, OriginalCreditorName] {
            let name = self.value(field).map_or(&[][..], |mut packed| packed.counted().bytes());
            let length = || String::from_utf8_lossy(name).chars().count();
            if name.len() > most && length() > most {
                self.flaws.push((field, too_long(length(), most, false)));
            }
        }
    }

    fn qr_bill(&mut self, qr_iban: bool, kind: &PaymentType) {
        let reference = self.value(Reference).map(|mut packed| packed.counted().bytes());
        let has_own_flaw = reference.is_none() && self.has(Reference);
        let cure = "compare both with the QR bill";
        match (qr_iban, reference.is_some_and(is_qr_reference)) {
            (true, _) if !kind.qr_references || self.rules.debit => {
                let cure = "a QR bill is paid by a transfer in CHF or EUR, under --profile swiss";
                self.refuse(OtherIban, "account", "this kind of payment cannot go to a QR-IBAN", cure);
            }
            (true, false) if !has_own_flaw => {
                let problem = "a QR-IBAN needs a QR reference of 27 digits, with the right check digit";
                self.refuse(Reference, "reference", problem, cure);
            }
            (false, true) => self.refuse(Reference, "reference", "a QR reference needs a QR-IBAN", cure),
            _ => {}
        }
    }
}

const OTHER_PROFILE: &str = "correct it, or send such payments apart, under --profile iso or your bank's own";

#[inline(always)]
fn is_swiss(country: [u8; 2]) -> bool {
    matches!(&country, b"CH" | b"LI")
}

#[inline(always)]
fn takes<T: PartialEq>(list: &Option<Vec<T>>, item: T) -> bool {
    list.as_ref().is_none_or(|list| list.contains(&item))
}

pub(super) fn check_currency(rules: &Rules, currency: [u8; 3]) -> Result<(), Flaw> {
    match rules.profile.types.iter().any(|kind| takes(&kind.currencies, CurrencyCode(currency))) {
        true => Ok(()),
        false => Err(Flaw::new("currency", "the profile does not take this currency", OTHER_PROFILE)),
    }
}

pub(super) fn missing(rules: &Rules, field: Field) -> Flaw {
    let name = field.name(rules.debit);
    let cure = match field {
        // One value for every gap would move money that nobody meant to move.
        Amount | OtherIban | OtherAccount => "fill it in, or take the row out".into(),
        _ => format!("fill it in, or give --default {name}=VALUE"),
    };
    Flaw::new("missing", format!("{name} is empty"), cure)
}

#[cold]
fn amount_flaw(number: Decimal, sign: &str, currency: [u8; 3], most: Money) -> Flaw {
    let code = String::from_utf8_lossy(&currency);
    let (problem, cure) = if !sign.is_empty() && !sign_fits(sign, currency) {
        (format!("the amount is in {sign}, but the currency is {code}"), "state the right currency")
    } else if number.digits == 0 {
        ("a payment cannot be zero".into(), "take the row out")
    } else if number.decimals > most.decimals.into() && number.scaled(most.decimals.into()).is_none() {
        (format!("{code} has {} decimals", most.decimals), "round it yourself, or check --decimal")
    } else {
        (format!("the most for one payment is {most}"), "correct it, or pay it in parts")
    };
    Flaw::new("amount", problem, cure)
}
