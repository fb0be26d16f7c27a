//! Which column of an input each field comes from.

use super::amount::currency_sign;
use super::field::Rule;
use super::headers::{
    Likeness, did_you_mean, field_of, is_first_name, is_last_name, is_payout_beside, nearly_spells,
    speaks_of_debits,
};
use super::rules::Origin;
use super::{Field, ReadMode, Rules, find_column, is_own_column, no_such_column, written_cells};
use crate::error::{Error, Result};
use crate::input::OwnedRow;

/// The fields that every payment needs. Either account may be given in place of its IBAN.
pub(super) const fn required(debit: bool) -> u64 {
    use Field::*;
    let always = Amount.bit() | Currency.bit() | Date.bit();
    let parties = OwnName.bit() | OwnIban.bit() | OtherName.bit() | OtherIban.bit();
    always | parties | if debit { CreditorId.bit() | MandateId.bit() | MandateDate.bit() } else { 0 }
}

/// `fields`, in which an account counts as its IBAN too.
#[inline]
pub(super) const fn with_accounts_as_ibans(fields: u64) -> u64 {
    const { assert!(Field::OwnAccount.bit() >> 1 == Field::OwnIban.bit()) };
    const { assert!(Field::OtherAccount.bit() >> 1 == Field::OtherIban.bit()) };
    fields | (fields & (Field::OwnAccount.bit() | Field::OtherAccount.bit())) >> 1
}

/// The columns of one input, matched to fields.
pub(super) struct Mapping {
    columns: [Option<usize>; Field::COUNT],
    /// The texts that `--map FIELD=A+B` joins, each with all its columns.
    joined: Vec<(Field, Vec<usize>)>,
    /// The columns that no field or flag uses.
    pub unused: Vec<usize>,
    /// The required fields that have no source.
    pub missing: Vec<Field>,
    /// The fields that a doubt is about.
    doubted: u64,
    pub doubts: Vec<Doubt>,
}

/// What would let a column be misread or overlooked.
pub(super) struct Doubt {
    /// The problem and its cure.
    pub words: String,
    /// The field that it is about, and the column that is most likely meant for it.
    pub likely: Option<(Field, String)>,
}

/// Which of the two parties a field speaks of, for those who do not think in debtors and creditors.
pub(super) fn meaning(field: Field, debit: bool) -> &'static str {
    match (field, debit) {
        (Field::OwnName, _) => " (your own name)",
        (Field::OwnIban, _) => " (your own account)",
        (Field::OtherName, false) => " (who is paid)",
        (Field::OtherName, true) => " (who is charged)",
        (Field::OtherIban, false) => " (the account that is paid)",
        (Field::OtherIban, true) => " (the account that is charged)",
        (Field::Date, _) => " (a date, or `next` for the next day that the bank takes)",
        (Field::CreditorId, _) => " (your SEPA creditor identifier)",
        (Field::MandateDate, _) => " (the day on which the mandate was signed)",
        _ => "",
    }
}

impl Mapping {
    pub fn new(rules: &Rules, file: &str, headers: &[String], sample: &[OwnedRow]) -> Result<Self> {
        let mut mapping = Self {
            columns: [None; Field::COUNT],
            joined: vec![],
            unused: vec![],
            missing: vec![],
            doubted: 0,
            doubts: vec![],
        };
        for (&field, name) in rules.mapped.iter().filter(|(_, name)| !name.is_empty()) {
            let demand = |name: &str| {
                let flag = format!("--map {}", field.name(rules.debit));
                find_column(file, headers, name)?.ok_or_else(|| no_such_column(&flag, file, headers, name))
            };
            let is_text = matches!(field.rule(), Rule::Name | Rule::Text(_));
            let column = if is_text && name.contains('+') && find_column(file, headers, name)?.is_none() {
                let parts = name.split('+').map(demand).collect::<Result<Vec<_>>>()?;
                let first = parts[0];
                mapping.joined.push((field, parts));
                first
            } else {
                demand(name)?
            };
            mapping.columns[field as usize] = Some(column);
        }
        let mapped: Vec<_> = mapping.used().collect();
        let free = (0..headers.len()).filter(|column| !mapped.contains(column));
        let named: Vec<_> =
            free.filter_map(|column| Some((column, field_of(&headers[column], rules.debit)?))).collect();
        for field in Field::all(rules.debit).filter(|field| !rules.mapped.contains_key(field)) {
            let candidates = named.iter().filter(|(_, (named, _))| *named == field);
            mapping.choose(
                rules,
                field,
                headers,
                candidates.map(|&(column, (_, likeness))| (column, likeness)),
            )?;
        }

        let settings = &rules.settings;
        let mut used: Vec<_> = mapping.used().collect();
        let by_flags = settings.group_by.iter().chain(&settings.split_by).chain(&settings.keep_latest);
        for name in by_flags.chain(&rules.limited) {
            used.extend(find_column(file, headers, name)?);
        }
        let is_unused = |column: &usize| !used.contains(column) && !is_own_column(&headers[*column]);
        mapping.unused = (0..headers.len()).filter(is_unused).collect();

        mapping.doubt_direction(rules, headers);
        mapping.doubt_first_name(rules, headers);
        mapping.doubt_amount(rules, headers, sample);
        mapping.doubt_unused(rules, headers, sample);
        let sourced = Field::all(rules.debit).filter(|&field| mapping.has_source(rules, field));
        let sourced = sourced.fold(Field::Currency.bit() | mapping.doubted, |all, field| all | field.bit());
        let missing = required(rules.debit) & !with_accounts_as_ibans(sourced);
        mapping.missing = Field::all(rules.debit).filter(|field| missing & field.bit() != 0).collect();
        Ok(mapping)
    }

    pub fn column(&self, field: Field) -> Option<usize> {
        self.columns[field as usize]
    }

    /// The columns that are joined to make a field. [`Mapping::column`] is the first of them.
    pub fn joined(&self, field: Field) -> Option<&[usize]> {
        self.joined.iter().find(|(joined, _)| *joined == field).map(|(_, columns)| &columns[..])
    }

    /// What the first rows have written in a field's column.
    pub fn cells<'a>(
        &self,
        sample: &'a [OwnedRow],
        field: Field,
    ) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.column(field).into_iter().flat_map(|column| written_cells(sample, column))
    }

    pub fn is_doubted(&self, field: Field) -> bool {
        self.doubted & field.bit() != 0
    }

    fn used(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().flatten().chain(self.joined.iter().flat_map(|(_, columns)| columns)).copied()
    }

    pub fn has_source(&self, rules: &Rules, field: Field) -> bool {
        let constant = &rules.constants[field as usize];
        self.column(field).is_some() || constant.as_ref().is_some_and(|given| given.origin != Origin::BuiltIn)
    }

    /// Gives a field the column that names it most surely.
    fn choose(
        &mut self,
        rules: &Rules,
        field: Field,
        headers: &[String],
        candidates: impl Iterator<Item = (usize, Likeness)> + Clone,
    ) -> Result<()> {
        let Some(best) = candidates.clone().map(|(_, likeness)| likeness).max() else { return Ok(()) };
        let best_columns: Vec<_> =
            candidates.filter(|&(_, likeness)| likeness == best).map(|(column, _)| column).collect();
        let (name, header) = (field.name(rules.debit), &headers[best_columns[0]]);
        let is_set =
            rules.constants[field as usize].as_ref().is_some_and(|given| given.origin == Origin::Set);
        match best_columns[..] {
            _ if is_set && best == Likeness::Vague => {}
            _ if is_set => {
                let problem = format!("{name} is given by --set and also by the column \"{header}\"");
                let cure = format!(
                    "Use --default to fill only its empty cells, or add --map {name}= to ignore the column."
                );
                return Err(Error::usage(problem).and(cure));
            }
            [column] => self.columns[field as usize] = Some(column),
            [_, second, ..] => self.doubt_between(rules, field, [header, &headers[second]]),
            [] => {}
        }
        Ok(())
    }

    fn doubt_between(&mut self, rules: &Rules, field: Field, [first, second]: [&str; 2]) {
        let name = field.name(rules.debit);
        let cure = format!("rename one, or choose with --map {name}=COLUMN");
        self.doubt(
            field,
            first,
            format!("the columns \"{first}\" and \"{second}\" both stand for {name}: {cure}"),
        );
    }

    fn doubt(&mut self, field: Field, likely: &str, words: String) {
        self.doubted |= field.bit();
        self.doubts.push(Doubt { words, likely: Some((field, likely.into())) });
    }

    /// "; did you mean ...?" with an unused column that may stand for a missing field, or nothing.
    pub fn hint(&self, name: &str, headers: &[String]) -> String {
        let unused = self.unused.iter().map(|&column| headers[column].as_str());
        did_you_mean(name, unused.filter(|header| !is_first_name(header) && !is_last_name(header)))
    }

    /// A file of debits that is built as transfers pays those whom it should charge.
    fn doubt_direction(&mut self, rules: &Rules, headers: &[String]) {
        if rules.debit || rules.mapped.contains_key(&Field::MandateId) {
            return;
        }
        if let Some(header) = headers.iter().find(|header| speaks_of_debits(header)) {
            let words = format!(
                "the column \"{header}\" belongs to direct debits, but this job makes transfers. To collect the money add --format pain.008.001.08; to pay it out, as for refunds, add --map mandate_id="
            );
            self.doubts.push(Doubt { words, likely: None });
        }
    }

    /// Banks compare the name with the account's holder, so half of it will not do.
    fn doubt_first_name(&mut self, rules: &Rules, headers: &[String]) {
        let field = Field::OtherName;
        let unused = |fits: fn(&str) -> bool| self.unused.iter().map(|&at| &headers[at]).find(|it| fits(it));
        let Some(first) = unused(is_first_name).filter(|_| !rules.mapped.contains_key(&field)) else {
            return;
        };
        let last = match (self.column(field).map(|column| &headers[column]), unused(is_last_name)) {
            (Some(header), other) if other.is_none() || is_last_name(header) => header,
            (None, Some(header)) if !self.has_source(rules, field) => header,
            // The first name belongs to another column than the one that is paid.
            _ => return,
        };
        let name = field.name(rules.debit);
        self.doubt(field, &format!("{first}+{last}"), format!(
            "the first names in the column \"{first}\" would be left out. Join them with --map \"{name}={first}+{last}\", or leave them out with --map \"{name}={last}\""
        ));
    }

    /// Where "Betrag" stands beside other sums to pay out, it may be the one before deductions.
    fn doubt_amount(&mut self, rules: &Rules, headers: &[String], sample: &[OwnedRow]) {
        let Some(chosen) = self.column(Field::Amount).filter(|_| !rules.mapped.contains_key(&Field::Amount))
        else {
            return;
        };
        let has_other_sums = |column: usize| {
            sample.iter().any(|row| {
                let [sum, amount] =
                    [column, chosen].map(|column| row.row().cells().nth(column).unwrap_or(""));
                sum.contains(|c: char| c.is_ascii_digit()) && sum != amount
            })
        };
        let is_rival =
            |column: &usize| is_payout_beside(&headers[chosen], &headers[*column]) && has_other_sums(*column);
        if let Some(rival) = self.unused.iter().copied().find(is_rival) {
            self.doubt_between(rules, Field::Amount, [&headers[chosen], &headers[rival]]);
        }
    }

    /// Finds unused columns that were likely meant for a field.
    fn doubt_unused(&mut self, rules: &Rules, headers: &[String], sample: &[OwnedRow]) {
        let open = Field::all(rules.debit).filter(|&field| !self.has_source(rules, field));
        let open: Vec<_> = open.filter(|field| !rules.mapped.contains_key(field)).collect();
        for column in self.unused.clone() {
            let header = &headers[column];
            let names_a_field =
                field_of(header, rules.debit).is_some() || Field::named(header, !rules.debit).is_some();
            let misspelt =
                open.iter().find(|field| !names_a_field && nearly_spells(header, field.name(rules.debit)));
            let cells = written_cells(sample, column);
            let signs = cells.clone().filter_map(currency_sign).count();
            let (field, reason) = match misspelt {
                Some(&field) => (field, "is not a field"),
                None if open.contains(&Field::Currency) && signs > 0 && 2 * signs >= cells.count() => {
                    (Field::Currency, "holds currency codes")
                }
                None => continue,
            };
            let name = field.name(rules.debit);
            self.doubt(field, header, format!(
                "the column \"{header}\" {reason}; did you mean {name}? Use it with --map \"{name}={header}\", or ignore it with --map {name}="
            ));
        }
    }

    /// Fails unless every required field has a source and no column is in doubt.
    pub fn demand_complete(&self, rules: &Rules, file: &str, headers: &[String]) -> Result<()> {
        if rules.mode == ReadMode::Literal || (self.doubts.is_empty() && self.missing.is_empty()) {
            return Ok(());
        }
        let mut error = Error::data(format!("the columns of {file} do not make a payment:"));
        for Doubt { words, likely } in &self.doubts {
            error = error.and(format_args!("  {words}"));
            // Until it is settled who pays whom, all else would name the wrong party's fields.
            if likely.is_none() {
                return Err(error);
            }
        }
        for &field in &self.missing {
            let (name, meaning) = (field.name(rules.debit), meaning(field, rules.debit));
            error = error.and(format_args!("  no column for {name}{meaning}{}", self.hint(name, headers)));
        }
        if self.missing.is_empty() {
            return Err(error);
        }
        Err(error
            .and("Name a column with --map FIELD=COLUMN, or give one value for all rows with --set FIELD=VALUE.")
            .and("`paysort init INPUT` prints a config to fill in, so that you need say this only once.")
            .and(format_args!("Its columns are: {}", headers.join(", "))))
    }
}
