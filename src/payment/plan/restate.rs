//! Cells of several inputs in one column, which has one style and one header.

use super::{Plan, trimmed};
use crate::input::{CellKind, Row};
use crate::payment::date::Order;
use crate::payment::{Field, NumberStyle, loose};

impl Plan {
    /// The field that a column is mapped to.
    pub fn field_at(&self, column: usize) -> Option<Field> {
        Field::all(self.rules.debit).find(|&field| self.mapping.column(field) == Some(column))
    }

    /// The header for a field's column of several inputs, if that of the first will not do.
    pub fn common_header(plans: &[&Self], field: Field) -> Option<&'static str> {
        let differ = Self::differ(plans, field, |plan, column| {
            (loose(&plan.headers[column]), (field == Field::Amount).then(|| plan.header_sign.clone()))
        });
        differ.then(|| field.name(plans[0].rules.debit))
    }

    /// Whether a field's cells could mean something else beside those of the other inputs, or without the rest.
    pub fn styles_differ(plans: &[&Self], field: Field) -> bool {
        match field {
            Field::Amount => Self::differ(plans, field, |plan, _| (plan.numbers, plan.header_sign.clone())),
            Field::Date | Field::MandateDate => {
                let order = |plan: &Self| {
                    plan.date_style(field).format.is_none().then_some(plan.date_style(field).order)
                };
                // A few rows of a month-first file may lack the proof, and with dots would be read day first.
                plans.iter().any(|plan| order(plan) == Some(Order::MonthFirst))
                    || Self::differ(plans, field, |plan, _| order(plan))
            }
            _ => false,
        }
    }

    fn differ<T: PartialEq>(plans: &[&Self], field: Field, of: impl Fn(&Self, usize) -> T) -> bool {
        let mut all = plans.iter().filter_map(|plan| Some(of(plan, plan.mapping.column(field)?)));
        all.next().is_some_and(|first| all.any(|other| other != first))
    }

    /// A row's amount or date, so written that it has one meaning in any column. `None` if it has none here.
    pub fn restated(&self, row: &Row, field: Field) -> Option<String> {
        let column = self.mapping.column(field)?;
        let (cell, kind) = (trimmed(self.cell(row, column)), row.kind(column));
        if field != Field::Amount {
            let mut date = String::new();
            return match self.rules.read_cell(field, cell, kind, self.date_style(field), &mut date) {
                Ok(()) => Some(date),
                // The dates of another input must not settle it.
                Err(flaw) => (flaw.kind == "ambiguous_date").then(|| format!("{cell} ?")),
            };
        }
        let style = match kind {
            // It may be a piece of an amount.
            _ if row.defect.is_some() => return None,
            CellKind::Text => self.numbers,
            CellKind::Number => NumberStyle::POINT,
            _ => return None,
        };
        let (number, sign) = style.read_amount(cell).ok()?;
        // Three decimals would look like thousands.
        let decimals = if number.decimals == 3 { 4 } else { number.decimals.max(2) };
        let (units, one) = (number.scaled(decimals)?, 10u128.checked_pow(decimals)?);
        let (mark, width) = (self.rules.settings.decimal.unwrap_or('.'), decimals as usize);
        let sign = if sign.is_empty() { &self.header_sign } else { sign };
        Some(format!("{}{mark}{:0width$} {sign}", units / one, units % one).trim_end().into())
    }
}
