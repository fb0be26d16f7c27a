//! What people call the fields, and how a name finds its column.

use super::Field::{self, *};
use super::amount::currency_sign;
use crate::error::{Error, Result};

/// How surely a header names a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// A word like "Name" or "Date", which counts only if the field has no other source.
    Vague,
    /// A usual English or German header.
    Usual,
    /// The field's own name.
    Exact,
}

/// Vague headers of what is paid out, which a sheet has beside the sum before deductions.
const PAYOUTS: &str =
    "auszahlung auszuzahlen uberweisung ueberweisung nettolohn nettogehalt nettobezug netpay payout";

/// Whether the second header may well be that of what is paid, though the first is the usual one of an amount.
pub(super) fn is_payout_beside(amount: &str, other: &str) -> bool {
    let bare = |header| loose(&split_currency(header).0);
    bare(amount) == "betrag" && among(PAYOUTS, &bare(other))
}

/// The usual headers and the vague ones, as [`loose`] spells them.
fn synonyms(field: Field) -> (&'static str, &'static str) {
    match field {
        Amount => (
            "betrag zahlbetrag zahlungsbetrag uberweisungsbetrag auszahlungsbetrag paymentamount instructedamount",
            "summe beitrag netto",
        ),
        Currency => ("wahrung ccy currencycode wkz whg wahrg wahrungscode", ""),
        Date => (
            "ausfuhrungsdatum ausfuhrungstermin ausfuhrung zahlungsdatum zahldatum paymentdate \
             requestedexecutiondate",
            "date datum termin duedate falligkeit falligkeitsdatum falligam valuedate valuta \
             zahltag auszahlungsdatum auszahlungstag payday paydate",
        ),
        EndToEndId => ("endtoend e2eid endtoendreference endtoendreferenz endezuendereferenz", "paymentid"),
        Remittance => (
            "verwendungszweck zahlungszweck zahlungsgrund remittanceinformation remittanceinfo remittancetext",
            "reference paymentreference description mitteilung buchungstext",
        ),
        Reference => ("structuredreference rfreference qrreference qrreferenz rfreferenz", ""),
        Purpose => ("purposecode", ""),
        BatchBooking => ("sammelbuchung", ""),
        Priority => ("prioritat", ""),
        Instant => ("echtzeit echtzeituberweisung instantpayment", ""),
        UltimateDebtor => ("ultimatedebtor", ""),
        UltimateCreditor => ("ultimatecreditor abweichenderempfanger", ""),
        CreditorId => ("glaubigerid glaubigeridentifikationsnummer creditoridentifier creditorschemeid", ""),
        Scheme => ("lastschriftart localinstrument", ""),
        SequenceType => ("sequenztyp", "sequenz"),
        MandateId => ("mandatsreferenz mandatsnummer mandatsid mandatereference", "mandat mandate"),
        MandateDate => (
            "mandatsdatum datumdesmandats unterschriftsdatum dateofsignature mandatesignaturedate",
            "signaturedate",
        ),
        _ => ("", ""),
    }
}

/// Further usual headers, which only a file of direct debits has.
fn debit_synonyms(field: Field) -> &'static str {
    match field {
        Amount => "lastschriftbetrag einzugsbetrag",
        Date => "einzugsdatum einzugstermin lastschriftdatum collectiondate requestedcollectiondate",
        _ => "",
    }
}

/// Whether a header shows that its file is meant to collect money, not to pay it.
pub(super) fn speaks_of_debits(header: &str) -> bool {
    match field_of(header, true) {
        Some((Amount | Date, _)) => field_of(header, false).is_none(),
        Some((MandateId, _) | (MandateDate, Likeness::Usual | Likeness::Exact)) => true,
        // In transfers, "creditor_id" may well be a supplier's number.
        Some((CreditorId, likeness)) => likeness == Likeness::Usual,
        _ => false,
    }
}

pub(super) fn is_first_name(header: &str) -> bool {
    among("vorname vornamen firstname firstnames givenname givennames forename forenames", &loose(header))
}

pub(super) fn is_last_name(header: &str) -> bool {
    among("name nachname familienname zuname lastname surname familyname", &loose(header))
}

fn among(words: &str, name: &str) -> bool {
    words.split_whitespace().any(|word| word == name)
}

/// The words for one detail of a party, as in "IBAN des Empfängers" or "Payee name".
fn detail_words(field: Field) -> &'static str {
    match field {
        OwnName | OtherName => "name",
        OwnIban | OtherIban => "iban",
        OwnBic | OtherBic => "bic swift swiftcode bicswift swiftbic",
        OwnStreet | OtherStreet => "street strasse",
        OwnBuilding | OtherBuilding => "building housenumber hausnummer hausnr",
        OwnPostcode | OtherPostcode => "postcode postalcode zip zipcode plz postleitzahl",
        OwnTown | OtherTown => "town city ort stadt",
        OwnCountry | OtherCountry => "country land",
        OwnLine1 | OtherLine1 => "addressline addressline1",
        OwnLine2 | OtherLine2 => "addressline2",
        _ => "",
    }
}

fn party_words(own: bool, debit: bool) -> &'static str {
    match (own, debit) {
        (true, false) => "debtor payer auftraggeber",
        (false, false) => "creditor payee beneficiary recipient empfanger zahlungsempfanger begunstigter",
        (true, true) => "creditor glaubiger zahlungsempfanger",
        (false, true) => "debtor payer zahler zahlungspflichtiger",
    }
}

/// A header without letter case, separators and German umlauts, however those were typed.
pub(crate) fn loose(header: &str) -> String {
    let letters = header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    letters.collect::<String>().replace('ä', "a").replace('ö', "o").replace('ü', "u").replace('ß', "ss")
}

/// A header like "Betrag (EUR)", "amount_usd" or "$ Amount" without its currency, and that currency.
pub(super) fn split_currency(header: &str) -> (String, Option<String>) {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for c in header.chars() {
        // A word also ends within "AmountUSD", and a symbol is a word.
        let goes_on =
            previous.is_alphabetic() && c.is_alphabetic() && !(previous.is_lowercase() && c.is_uppercase());
        match words.last_mut() {
            Some(word) if goes_on => word.push(c),
            _ => words.push(c.into()),
        }
        previous = c;
    }
    // Two codes are also everyday words.
    let sign = |word: &str| currency_sign(word).filter(|_| !among("all All top Top", word));
    let Some((place, sign)) = words.iter().enumerate().rev().find_map(|(at, word)| Some((at, sign(word)?)))
    else {
        return (header.into(), None);
    };
    words.remove(place);
    words.retain(|word| word != "in");
    (words.concat(), Some(sign))
}

/// The field that a header names.
pub(super) fn field_of(header: &str, debit: bool) -> Option<(Field, Likeness)> {
    if let Some(field) = Field::named(header, debit) {
        return Some((field, Likeness::Exact));
    }
    // The search for the header row asks this of every cell, and no usual header holds two digits.
    if header.bytes().filter(u8::is_ascii_digit).nth(1).is_some() {
        return None;
    }
    let spellings = |header: &str| {
        let plain = loose(header);
        [plain.replace("ae", "a").replace("oe", "o").replace("ue", "u"), plain]
    };
    let (whole, bare) = (spellings(header), spellings(&split_currency(header).0));
    let likeness = |field| {
        let names = if field == Amount { &bare } else { &whole };
        names.iter().filter_map(|name| likeness(name, field, debit)).max()
    };
    Field::all(debit).find_map(|field| Some((field, likeness(field)?)))
}

fn likeness(name: &str, field: Field, debit: bool) -> Option<Likeness> {
    let (usual, vague) = synonyms(field);
    if among(usual, name)
        || (debit && among(debit_synonyms(field), name))
        || (field == Amount && name == "amount")
    {
        return Some(Likeness::Usual);
    }
    let details = detail_words(field);
    if details.is_empty() {
        return (among(vague, name) || (field == Amount && among(PAYOUTS, name))).then_some(Likeness::Vague);
    }
    let own = field < OtherName;
    let is_detail = |rest: &str| among(details, rest) || (rest.is_empty() && details == "name");
    let with_party = party_words(own, debit).split_whitespace().any(|party| {
        let genitive = name.strip_suffix(['s', 'n']).unwrap_or(name);
        let before = name.strip_suffix(party).or_else(|| genitive.strip_suffix(party));
        name.strip_prefix(party).is_some_and(is_detail)
            || before.is_some_and(|rest| is_detail(rest.strip_suffix("des").unwrap_or(rest)))
    });
    // A bare "Town" or "Country" is no such sign: half an address would make every row a bad one.
    let bare = matches!(field, OtherName | OtherIban | OtherBic) && among(details, name);
    match field {
        _ if with_party => Some(Likeness::Usual),
        OtherName if among("kontoinhaber accountholder", name) => Some(Likeness::Usual),
        OtherName if among("supplier vendor employee member lieferant mitarbeiter mitglied", name) => {
            Some(Likeness::Vague)
        }
        _ => bare.then_some(Likeness::Vague),
    }
}

/// Whether `header` is a slip of the pen for `name`.
pub(super) fn nearly_spells(header: &str, name: &str) -> bool {
    let (header, name) = (loose(header), loose(name));
    // What a long common prefix leaves is short: "debtor_id" is no slip for "debtor_bic".
    let party = ["debtor", "creditor"].into_iter().find(|p| header.starts_with(p) && name.starts_with(p));
    let slips = if name.len() - party.map_or(0, str::len) < 8 { 1 } else { 2 };
    header.len().abs_diff(name.len()) <= 2 * slips && strsim::osa_distance(&header, &name) <= slips
}

/// "; did you mean ...?" with the candidate that is most like `name`, or nothing.
pub(super) fn did_you_mean<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let name = loose(name);
    let score = |candidate: &str| strsim::normalized_damerau_levenshtein(&name, &loose(candidate));
    let scored = candidates.filter(|c| c.len() < 200).map(|candidate| (score(candidate), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, candidate)) if score >= 0.6 => format!("; did you mean \"{candidate}\"?"),
        _ => String::new(),
    }
}

/// The column of this header, or else the one that differs only in letter case and separators.
pub(crate) fn find_column(file: &str, columns: &[String], name: &str) -> Result<Option<usize>> {
    let wanted = loose(name);
    let exactly = |header: &str| header.trim() == name.trim();
    let loosely = |header: &str| !wanted.is_empty() && loose(header) == wanted;
    for fits in [&exactly as &dyn Fn(&str) -> bool, &loosely] {
        let mut found = (0..columns.len()).filter(|&column| fits(&columns[column]));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => {
                return Err(Error::data(format!("{file} has two columns named \"{name}\"; rename one")));
            }
            (Some(column), None) => return Ok(Some(column)),
            _ => {}
        }
    }
    Ok(None)
}

/// The error for a flag that names a column which the input lacks.
pub(crate) fn no_such_column(flag: &str, file: &str, columns: &[String], name: &str) -> Error {
    let hint = did_you_mean(name, columns.iter().map(String::as_str));
    Error::usage(format!("{flag}: {file} has no column \"{name}\"{hint}"))
        .and(format_args!("Its columns are: {}", columns.join(", ")))
}

/// Whether this is a column that paysort adds to its files of rejected and exported rows.
pub(crate) fn is_own_column(header: &str) -> bool {
    matches!(
        header,
        "paysort_file" | "paysort_line" | "paysort_reason" | "paysort_status" | super::REJECTED_IN
    )
}

/// A cell of such a file without the apostrophe that kept a spreadsheet from running it.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@', '\t', '\r'])).unwrap_or(cell)
}
