//! Binds the rules to a job's inputs, and files them by pattern.

use std::cmp::Reverse;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::file::{Outline, Written, read_rules};
use super::{Family, Limits, Pattern, Period, Rule, RuleTable, Term};
use crate::error::{Error, Flaw, Result};
use crate::payment::{Field, Plan, ReadMode, Rules, ValueSource, loose};
use crate::settings::Settings;

/// Each costs every payment a look into the table.
const MOST_PATTERNS: u16 = 256;

/// Checks the limits file that `settings` name, if any, as far as can be done without an input.
pub(crate) fn validate(settings: &Settings) -> Result<()> {
    let Some(path) = &settings.limits else { return Ok(()) };
    // How a value is spelled does not depend on the day, and only these values do.
    let settings = Settings { set: Default::default(), default: Default::default(), ..settings.clone() };
    let rules = Rules::new(&settings, jiff::ZonedDateTime::now().date(), ReadMode::Convert)?;
    let outline = Outline::read(path)?;
    let mut loader = Loader::new(&outline, &rules, &[])?;
    read_rules(path, |written| loader.rule(written).map(drop)).map(drop)
}

struct Loader<'a> {
    limits: Limits,
    rules: &'a Rules,
    /// The term of each of the outline's names.
    term_of: Vec<usize>,
    patterns: u16,
}

impl Limits {
    /// `plans` are those of all inputs, and `outline` is what the file held when they were made.
    pub fn load(path: &Path, outline: &Outline, rules: &Rules, plans: &[&Plan]) -> Result<Self> {
        let mut loader = Loader::new(outline, rules, plans)?;
        let now = read_rules(path, |written| {
            let rule = loader.rule(written)?;
            if loader.limits.rules.add(rule) { Ok(()) } else { Err(changed()) }
        })?;
        if now != *outline {
            return Err(Error::machine(format!("{} changed while it was being read", path.display())));
        }
        let mut limits = loader.limits;
        for family in &mut limits.families {
            family.patterns.sort_by_key(|pattern| Reverse(pattern.named.count_ones()));
        }
        Ok(limits)
    }
}

fn changed() -> Flaw {
    Flaw::new("rule", "the file changed while it was being read", "try again")
}

impl Term {
    /// A name that some input lacks is an error: its rules would let everything through.
    fn bind(name: &str, rules: &Rules, plans: &[&Plan]) -> Result<Self> {
        let sources: Vec<_> =
            plans.iter().map(|plan| plan.demand_source("--limits", name)).collect::<Result<_>>()?;
        let field_of =
            |source: &ValueSource| if let ValueSource::Field(field) = *source { Some(field) } else { None };
        let field = sources.first().map_or_else(|| rules.field(name), field_of);
        if sources.iter().any(|source| field_of(source) != field) {
            return Err(Error::usage(format!(
                "--limits: the column \"{name}\" does not stand for the same field in every input: name the field instead"
            )));
        }
        let spelling = match field {
            Some(field) => field.name(rules.debit).into(),
            None => Some(loose(name)).filter(|letters| !letters.is_empty()).unwrap_or_else(|| name.into()),
        };
        Ok(Self { label: name.into(), seed: xxh3_64(spelling.as_bytes()), field, sources })
    }
}

impl<'a> Loader<'a> {
    fn new(outline: &Outline, rules: &'a Rules, plans: &[&Plan]) -> Result<Self> {
        let (mut terms, mut term_of) = (Vec::<Term>::new(), Vec::new());
        for name in &outline.names {
            let term = Term::bind(name, rules, plans)?;
            let known = terms.iter().position(|known| known.seed == term.seed);
            if known.is_some_and(|known| terms[known].sources != term.sources) {
                return Err(Error::usage(format!(
                    "--limits: the column \"{name}\" differs from another only in letter case or separators: rename it"
                )));
            }
            term_of.push(known.unwrap_or(terms.len()));
            terms.extend(known.is_none().then_some(term));
        }
        let limits = Limits {
            is_debit: rules.debit,
            terms,
            families: Vec::new(),
            rules: RuleTable::new(outline.rules)?,
        };
        Ok(Self { limits, rules, term_of, patterns: 0 })
    }

    fn rule(&mut self, written: &Written) -> Result<Rule, Flaw> {
        let (mut terms, mut named, mut values) = (0, 0, 0u64);
        for (name, value) in written.scope {
            let place = *self.term_of.get(*name).ok_or_else(changed)?;
            let term = &self.limits.terms[place];
            if terms & 1 << place != 0 {
                return Err(Flaw::new(
                    "rule",
                    format!("it names {} twice", term.label),
                    "make two rules of it",
                ));
            }
            terms |= 1 << place;
            let Some(value) = value else { continue };
            named |= 1 << place;
            values = values.wrapping_add(match term.field {
                None => term.hash(value.as_bytes()),
                Some(Field::Amount) => {
                    return Err(Flaw::new("rule", "a scope cannot name an amount", "use max_amount"));
                }
                Some(field) => term.hash(self.rules.normalise(field, value)?.as_bytes()),
            });
        }
        let pattern = self.pattern((terms, written.period), named, written.currency.is_some())?;
        Ok(Rule {
            key: pattern.rule_key(values, written.currency.unwrap_or_default()),
            max_amount: written.max_amount.unwrap_or(u64::MAX),
            max_count: written.max_count.unwrap_or(u32::MAX).into(),
            amount_line: written.line,
            count_line: written.line,
        })
    }

    fn pattern(
        &mut self,
        (terms, period): (u64, Period),
        named: u64,
        has_currency: bool,
    ) -> Result<Pattern, Flaw> {
        let families = &mut self.limits.families;
        let family = families.iter().position(|family| (family.terms, family.period) == (terms, period));
        let mut known = family.iter().flat_map(|&family| &families[family].patterns);
        if let Some(&pattern) = known.find(|known| (known.named, known.has_currency) == (named, has_currency))
        {
            return Ok(pattern);
        }
        if self.patterns == MOST_PATTERNS {
            let problem =
                "the rules have more than 256 forms, told apart by columns, period and where * stands";
            return Err(Flaw::new("rule", problem, "use fewer"));
        }
        let pattern = Pattern { named, has_currency, number: self.patterns };
        self.patterns += 1;
        match family {
            Some(family) => families[family].patterns.push(pattern),
            None => families.push(Family { terms, period, patterns: vec![pattern] }),
        }
        Ok(pattern)
    }
}
