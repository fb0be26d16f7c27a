//! Documents: a [`Form`] turns rows into records, and its [`Renderer`] turns sorted records into XML.

mod markup;
mod pain;
pub(crate) mod read;
mod renderer;
mod table;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

use jiff::civil::Date;

pub(crate) use pain::{Facts, Message, Sum};
pub(crate) use renderer::{Block, Renderer};

pub(crate) use crate::payment::place_of_instruction_id;
pub(crate) use crate::payment::{Checked, Record, Tally, Version};

use crate::error::{Fault, Result};
use crate::input::{OwnedRow, Row};
use crate::limits::Outline;
use crate::payment::{Plan, ReadMode, Rules};
use crate::settings::{Format, Settings};

/// The kind of document that a job makes, with its checked settings.
pub(crate) enum Form {
    /// A limits file that cannot be read fails only what needs it, and so no look at a finished job.
    Payments(Arc<Rules>, Option<Result<Outline>>),
    Table(table::Grouping),
}

impl Form {
    /// Loads the profile and checks the settings. `today` decides which dates are past.
    pub fn new(settings: &Settings, today: Date) -> Result<Self> {
        Self::with_mode(settings, today, ReadMode::Convert)
    }

    /// A form for the payments of a finished document, in which nothing is converted or normalised.
    pub fn literal(settings: &Settings, created: Date) -> Result<Self> {
        Self::with_mode(settings, created, ReadMode::Literal)
    }

    fn with_mode(settings: &Settings, today: Date, mode: ReadMode) -> Result<Self> {
        Ok(match settings.format {
            Format::Xml => Self::Table(table::Grouping::new(settings)?),
            _ => {
                let mut rules = Rules::new(settings, today, mode)?;
                let limits = settings.limits.as_deref().map(Outline::read);
                rules.limited.extend(limits.iter().flatten().flat_map(|outline| outline.names.clone()));
                Self::Payments(Arc::new(rules), limits)
            }
        })
    }

    /// `None` for generic XML.
    pub fn rules(&self) -> Option<&Rules> {
        match self {
            Self::Payments(rules, _) => Some(rules),
            Self::Table(_) => None,
        }
    }

    /// `None` without `--limits`.
    pub fn limits(&self) -> Result<Option<&Outline>> {
        match self {
            Self::Payments(_, Some(outline)) => outline.as_ref().map(Some).map_err(Clone::clone),
            _ => Ok(None),
        }
    }

    /// Changes whenever the profile or the limits do.
    pub fn fingerprint(&self) -> u128 {
        let limits = self.limits().ok().flatten().map_or(0, |outline| outline.fingerprint);
        self.rules().map_or(0, |rules| rules.profile.fingerprint) ^ limits << 64
    }

    /// Whether the profile is the one behind an earlier [`Form::fingerprint`], whatever the limits are now.
    pub fn has_profile_of(&self, fingerprint: u128) -> bool {
        self.fingerprint() as u64 == fingerprint as u64
    }

    pub fn is_payments(&self) -> bool {
        self.rules().is_some()
    }

    pub fn is_debit(&self) -> bool {
        self.rules().is_some_and(|rules| rules.debit)
    }

    /// The profile's cap, which a flag may replace.
    pub fn max_payments(&self) -> Option<u64> {
        self.rules()?.profile.max_payments
    }

    pub fn max_groups(&self) -> Option<u64> {
        self.rules()?.profile.max_groups
    }

    pub fn max_bytes(&self) -> Option<u64> {
        Some(self.rules()?.profile.max_bytes?.0)
    }

    /// Whether a cell looks like one of the headers that this form expects.
    pub fn is_known_header(&self, cell: &str) -> bool {
        match self {
            Self::Payments(rules, _) => rules.is_known_header(cell),
            Self::Table(grouping) => grouping.is_known_header(cell),
        }
    }

    /// Binds the form to the columns of a job's only or first input.
    pub fn bind(&self, file: &str, columns: &[String], sample: &[OwnedRow]) -> Result<Binding> {
        self.bind_like(columns, file, columns, sample)
    }

    /// Binds the form to any input. Generic XML has the elements of `first`, the first input's columns.
    pub fn bind_like(
        &self,
        first: &[String],
        file: &str,
        columns: &[String],
        sample: &[OwnedRow],
    ) -> Result<Binding> {
        Ok(match self {
            Self::Payments(rules, _) => {
                Binding::Payments(Box::new(Plan::new(Arc::clone(rules), file, columns, sample)?))
            }
            Self::Table(grouping) => Binding::Table(table::Binding::new(grouping, first, file, columns)?),
        })
    }

    /// `columns` are those of the first input, once it has been bound.
    pub fn renderer(&self, columns: &[String]) -> Renderer {
        match self {
            Self::Payments(rules, _) => Renderer::Payments(pain::Renderer::new(Arc::clone(rules))),
            Self::Table(grouping) => Renderer::Table(table::Renderer::new(grouping, columns)),
        }
    }
}

/// A form bound to the columns of one input.
pub(crate) enum Binding {
    Payments(Box<Plan>),
    Table(table::Binding),
}

impl Binding {
    /// Makes `record` of a good row and counts it, or pushes every fault of a bad one.
    #[inline]
    pub fn check(
        &self,
        row: &Row,
        record: &mut Record,
        tally: &mut Tally,
        faults: &mut Vec<Fault>,
    ) -> Checked {
        match self {
            Self::Payments(plan) => plan.check(row, record, tally, faults),
            Self::Table(table) => table.check(row, record, tally, faults),
        }
    }

    /// What only payments have, such as the values of their fields. `None` for generic XML.
    #[inline]
    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Payments(plan) => Some(plan),
            Self::Table(_) => None,
        }
    }

    /// Appends what must be unique in a job, even of a bad row, and gives the id's column and text.
    #[inline]
    pub fn payment_id<'a>(&'a self, row: &Row<'a>, out: &mut Vec<u8>) -> Option<(&'a str, &'a str)> {
        self.plan()?.payment_id(row, out)
    }

    /// The row's cell of `--keep-latest`, as bytes that sort like the number or instant that it means.
    pub fn version(&self, row: &Row) -> Result<Version, Box<Fault>> {
        self.plan().map_or(Ok(Version::default()), |plan| plan.version(row))
    }

    pub fn unused_columns(&self) -> Vec<String> {
        self.plan().map(Plan::unused_columns).unwrap_or_default()
    }
}
