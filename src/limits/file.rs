//! The rows of a limits file. It is opened like any input, so it may be saved as people save tables.

use std::borrow::Cow;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use super::Period;
use crate::error::{Error, ErrorKind, Faults, Flaw, Result};
use crate::input::{CHUNK_BYTES, CellKind, Chunk, Opening, Row, Source};
use crate::payment::{
    Money, NumberStyle, currency_decimals, find_column, loose, no_such_column, sign_fits, written_cells,
};
use crate::settings::Settings;

const MOST_RULES: usize = 500_000;
/// A set of terms is the bits of one word.
const MOST_NAMES: usize = 64;

const HEADERS: [&str; 5] = ["scope", "per", "currency", "max_amount", "max_count"];
const SCOPE: usize = 0;
const PER: usize = 1;
const CURRENCY: usize = 2;
const MAX_AMOUNT: usize = 3;
const MAX_COUNT: usize = 4;

/// What must be known of a limits file before the inputs are bound.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    /// The fields and columns that its scopes name, in each spelling.
    pub names: Vec<String>,
    pub rules: usize,
    /// Changes whenever the content does.
    pub fingerprint: u128,
}

/// The place of its name in [`Outline::names`], and its value unless that is `*`.
type WrittenTerm<'a> = (usize, Option<Cow<'a, str>>);

/// One rule as it is written.
pub(super) struct Written<'a> {
    pub line: u32,
    pub scope: &'a [WrittenTerm<'a>],
    pub period: Period,
    pub currency: Option<[u8; 3]>,
    pub max_amount: Option<u64>,
    pub max_count: Option<u32>,
}

/// A flaw, and which of [`HEADERS`] it stands under.
type Misfit = (usize, Flaw);

struct Reader {
    columns: [Option<usize>; HEADERS.len()],
    numbers: NumberStyle,
    outline: Outline,
}

impl Outline {
    /// It looks only at the scopes, and leaves faults in rules to the second reading.
    pub fn read(path: &Path) -> Result<Self> {
        read(path, |reader, row| {
            _ = reader.scope(reader.cell(row, SCOPE));
            Ok(())
        })
    }
}

/// Shows `each` every rule that is well written. Any flaw, also one that `each` finds in a scope, fails it.
pub(super) fn read_rules(path: &Path, mut each: impl FnMut(&Written) -> Result<(), Flaw>) -> Result<Outline> {
    read(path, |reader, row| reader.read(row, &mut each))
}

fn read(path: &Path, each: impl FnMut(&mut Reader, &Row) -> Result<(), Misfit>) -> Result<Outline> {
    read_table(path, each).map_err(|error| match error.kind() {
        // The rules are part of the config.
        ErrorKind::Data => Error::usage(format!("--limits {}: {}", path.display(), error.message()))
            .and("The flags for the inputs' encoding and style do not apply to this file.")
            .with_faults(error.faults().clone()),
        _ => error,
    })
}

fn read_table(path: &Path, mut each: impl FnMut(&mut Reader, &Row) -> Result<(), Misfit>) -> Result<Outline> {
    let opening = Opening {
        settings: &Settings::default(),
        memory: 8 << 20,
        scratch: &std::env::temp_dir(),
        scratch_cap: None,
        chunk_bytes: CHUNK_BYTES,
        is_known_header: &|cell| HEADERS.iter().any(|header| loose(header) == loose(cell)),
    };
    let name = path.display().to_string();
    let mut source = Source::open(path, &name, &opening)?;
    let (headers, decoder) = (source.columns().to_vec(), source.decoder());
    let mut reader = Reader::new(&name, &source)?;
    let (mut chunk, mut content, mut faults) = (Chunk::default(), Xxh3Default::new(), Faults::default());
    while source.next_chunk(&mut chunk)? {
        content.update(chunk.bytes());
        decoder.decode(&mut chunk, |row| {
            reader.outline.rules += 1;
            if reader.outline.rules > MOST_RULES {
                return Err(Error::usage(format!("--limits: {name} has more than 500,000 rules"))
                    .and("Let one rule with * stand for those that have the same limit."));
            }
            if let Some(fault) = row.fault(&name, &headers) {
                faults.add(fault);
            } else if let Err((header, flaw)) = each(&mut reader, row) {
                faults.add(flaw.at(&name, row.line, HEADERS[header], reader.cell(row, header)));
            }
            Ok(())
        })?;
    }
    if faults.total > 0 {
        return Err(Error::usage("--limits: fix these rules").with_faults(faults));
    }
    Ok(Outline { fingerprint: content.digest128(), ..reader.outline })
}

fn misfit(header: usize, problem: &str, cure: &str) -> Misfit {
    (header, Flaw::new("rule", problem.to_owned(), cure.to_owned()))
}

impl Reader {
    fn new(name: &str, source: &Source) -> Result<Self> {
        let (headers, mut columns) = (source.columns(), [None; HEADERS.len()]);
        for (column, header) in columns.iter_mut().zip(HEADERS) {
            *column = find_column(name, headers, header)?;
        }
        // Beside a missing column, an unknown one may be a limit that is misspelt.
        let has_others = columns.iter().flatten().count() < headers.len();
        let is_missed = |&header: &usize| columns[header].is_none() && (header <= PER || has_others);
        if let Some(header) = (0..HEADERS.len()).find(is_missed) {
            return Err(no_such_column("--limits", name, headers, HEADERS[header]));
        }
        let amounts = columns[MAX_AMOUNT].into_iter().flat_map(|at| written_cells(source.sample(), at));
        Ok(Self { columns, numbers: NumberStyle::settle(None, amounts), outline: Outline::default() })
    }

    fn cell<'r>(&self, row: &Row<'r>, header: usize) -> &'r str {
        self.columns[header].map_or("", |column| row.cell(column).trim())
    }

    fn read(&mut self, row: &Row, each: impl FnOnce(&Written) -> Result<(), Flaw>) -> Result<(), Misfit> {
        let is_unusable =
            |column: &Option<usize>| column.is_some_and(|at| row.kind(at) == CellKind::Unusable);
        if let Some(header) = self.columns.iter().position(is_unusable) {
            return Err((header, Flaw::unusable_cell()));
        }
        let scope = self.scope(self.cell(row, SCOPE))?;
        let periods = [("payment", Period::Payment), ("day", Period::Day), ("total", Period::Total)];
        let period = periods.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.cell(row, PER)));
        let period = period.ok_or_else(|| misfit(PER, "this is no period", "write payment, day or total"))?.1;
        let currency = match self.cell(row, CURRENCY) {
            "" => None,
            code => {
                let code = <[u8; 3]>::try_from(code.as_bytes()).ok();
                let code = code.map(|code| code.map(|letter| letter.to_ascii_uppercase()));
                let known = code.filter(|&code| currency_decimals(code).is_some());
                Some(
                    known
                        .ok_or_else(|| misfit(CURRENCY, "this is no currency in use", "write it like EUR"))?,
                )
            }
        };
        let (max_amount, max_count) = (self.amount(row, currency)?, self.count(row)?);
        if max_amount.is_none() && max_count.is_none() {
            return Err(misfit(MAX_AMOUNT, "the rule sets no limit", "give max_amount, max_count or both"));
        }
        let line = row.line.try_into().unwrap_or(u32::MAX);
        each(&Written { line, scope: &scope, period, currency, max_amount, max_count })
            .map_err(|flaw| (SCOPE, flaw))
    }

    fn scope<'r>(&mut self, mut text: &'r str) -> Result<Vec<WrittenTerm<'r>>, Misfit> {
        let (names, mut scope) = (&mut self.outline.names, Vec::new());
        while !text.is_empty() {
            let term;
            (term, text) = first_term(text);
            let Some((name, value)) = term.split_once('=').filter(|(name, _)| !name.trim().is_empty()) else {
                let cure = "write it like merchant=M1&creditor_iban=*, and && for a & in a value";
                return Err(misfit(SCOPE, "a term is not column=value", cure));
            };
            let (name, value) = (name.trim(), value.trim());
            let place = names.iter().position(|known| known == name).unwrap_or(names.len());
            if place == MOST_NAMES {
                return Err(misfit(SCOPE, "the rules name more than 64 columns", "use fewer"));
            }
            names.extend((place == names.len()).then(|| name.into()));
            let value: Cow<str> =
                if value.contains('&') { value.replace("&&", "&").into() } else { value.into() };
            scope.push((place, (value != "*").then_some(value)));
        }
        Ok(scope)
    }

    /// In the currency's minor units.
    fn amount(&self, row: &Row, currency: Option<[u8; 3]>) -> Result<Option<u64>, Misfit> {
        let Some((text, style)) = self.number(row, MAX_AMOUNT, self.numbers) else { return Ok(None) };
        let currency =
            currency.ok_or_else(|| misfit(CURRENCY, "an amount needs a currency", "write it like EUR"))?;
        let unreadable = |problem: &str| misfit(MAX_AMOUNT, problem, "write it like 1234.56");
        let (number, sign) = style.read_amount(text).map_err(|flaw| unreadable(&flaw.problem))?;
        if !sign.is_empty() && !sign_fits(sign, currency) {
            return Err(unreadable("this is not the rule's currency"));
        }
        let units = number.scaled(currency_decimals(currency).unwrap_or_default().into());
        let units =
            units.and_then(|units| u64::try_from(units).ok()).filter(|&units| units <= Money::MAX_UNITS);
        units
            .map(Some)
            .ok_or_else(|| unreadable("this has more decimals than its currency, or over 18 digits"))
    }

    fn count(&self, row: &Row) -> Result<Option<u32>, Misfit> {
        let Some((text, style)) = self.number(row, MAX_COUNT, self.numbers.doubted()) else {
            return Ok(None);
        };
        let count = style.read(text).ok().and_then(|number| u32::try_from(number.scaled(0)?).ok());
        let problem = "this is not plainly a whole number up to 4294967295";
        count.map(Some).ok_or_else(|| misfit(MAX_COUNT, problem, "write it like 1000"))
    }

    /// A cell that is not empty, and the style to read it in.
    fn number<'r>(
        &self,
        row: &Row<'r>,
        header: usize,
        written: NumberStyle,
    ) -> Option<(&'r str, NumberStyle)> {
        let is_typed = row.kind(self.columns[header]?) != CellKind::Text;
        let text = self.cell(row, header);
        (!text.is_empty()).then_some((text, if is_typed { NumberStyle::POINT } else { written }))
    }
}

/// Cuts a scope at its first `&` that is not doubled.
fn first_term(scope: &str) -> (&str, &str) {
    let mut from = 0;
    while let Some(at) = scope[from..].find('&').map(|at| from + at) {
        if !scope[at..].starts_with("&&") {
            return (&scope[..at], &scope[at + 1..]);
        }
        from = at + 2;
    }
    (scope, "")
}
