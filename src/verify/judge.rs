//! A profile's rules, applied to a document: those for rows, and those that `build` meets by how it writes.

use jiff::civil::Date;

use super::findings::Findings;
use crate::document::read::{Note, Part};
use crate::document::{Binding, Form, Record, Tally};
use crate::error::{Fault, Flaw, Result};
use crate::payment::{Field, is_qr_iban};
use crate::settings::Settings;

pub(super) struct Judge {
    form: Form,
    columns: Vec<String>,
    /// Bound to just the columns that payments have stated so far, because each costs time even when empty.
    binding: Binding,
    bound_columns: u64,
    /// The service levels of the profile, if every type of payment has one. That makes it a SEPA profile.
    service_levels: Option<Vec<String>>,
    record: Record,
    pub tally: Tally,
    row_faults: Vec<Fault>,
    /// The faults of the current block that its payments have shown, so that each is told once.
    told: Vec<Fault>,
    first_scheme: String,
}

impl Judge {
    pub fn new(settings: &Settings, created: Date, columns: &[String]) -> Result<Self> {
        let form = Form::literal(settings, created)?;
        let binding = bind(&form, columns, 0)?;
        let types = form.rules().into_iter().flat_map(|rules| &rules.profile.types);
        let service_levels =
            types.map(|kind| Some(kind.service_level.clone()).filter(|code| !code.is_empty())).collect();
        let (record, tally, row_faults, told, first_scheme) = Default::default();
        Ok(Self {
            form,
            columns: columns.into(),
            binding,
            bound_columns: 0,
            service_levels,
            record,
            tally,
            row_faults,
            told,
            first_scheme,
        })
    }

    pub fn header(&mut self, header: &Part, findings: &mut Findings) {
        self.note_like(header, Note::MessageId, Field::InstructionId, findings);
        self.note_like(header, Note::Initiator, Field::OwnName, findings);
        self.demand(header, Note::Sum, findings);
    }

    pub fn block(&mut self, block: &Part, findings: &mut Findings) {
        self.told.clear();
        self.note_like(block, Note::BlockId, Field::InstructionId, findings);
        self.demand(block, Note::Count, findings);
        self.demand(block, Note::Sum, findings);
    }

    #[inline]
    pub fn payment(&mut self, payment: &Part, findings: &mut Findings) -> Result<()> {
        if payment.stated_columns() & !self.bound_columns != 0 {
            self.bound_columns |= payment.stated_columns();
            self.binding = bind(&self.form, &self.columns, self.bound_columns)?;
        }
        let mut faults = std::mem::take(&mut self.row_faults);
        self.binding.check(&payment.row(), &mut self.record, &mut self.tally, &mut faults);
        faults.retain_mut(|fault| place_in_document(fault, payment));
        self.service_level(payment, &mut faults, findings);
        self.reference(payment, &mut faults);
        if self.form.is_debit() {
            self.debit(payment, &mut faults);
        }
        if payment.has_surplus() && self.service_levels.is_some() {
            faults.push(payment.surplus_fault(Flaw::new(
                "structure",
                "SEPA allows no more of these",
                "take it out",
            )));
        } else if payment.has_surplus() {
            let flaw = Flaw::new(
                "structure",
                "only the length of a repeated value is checked",
                "see that the bank takes it",
            );
            findings.warn(payment.surplus_fault(flaw));
        }
        for fault in faults.drain(..) {
            if !payment.contains(&fault) {
                if self.told.iter().any(|told| (&told.column, &told.kind) == (&fault.column, &fault.kind)) {
                    continue;
                }
                self.told.push(fault.clone());
            }
            findings.add(payment.place(), fault);
        }
        self.row_faults = faults;
        Ok(())
    }

    /// What the whole document has too much of.
    pub fn over_caps(&self, payments: u64, blocks: u64, bytes: u64) -> impl Iterator<Item = Flaw> {
        let form = &self.form;
        [
            (payments, form.max_payments(), "payments"),
            (blocks, form.max_groups(), "blocks"),
            (bytes, form.max_bytes(), "bytes"),
        ]
        .into_iter()
        .filter_map(|(held, cap, what)| {
            let problem =
                format!("it has {held} {what}, and the profile allows {}", cap.filter(|&cap| held > cap)?);
            Some(Flaw::new("cap", problem, "split it into several documents"))
        })
    }

    /// Holds a note to the rule of a field.
    fn note_like(&self, part: &Part, note: Note, field: Field, findings: &mut Findings) {
        if let (Some(rules), Some(text)) = (self.form.rules(), part.sound_note(note))
            && let Err(flaw) = rules.normalise(field, text)
        {
            findings.add(part.place(), part.note_fault(note, flaw));
        }
    }

    fn demand(&self, part: &Part, note: Note, findings: &mut Findings) {
        if self.service_levels.is_some() && part.note(note).is_empty() {
            findings.add(part.place(), part.note_fault(note, required_in_sepa()));
        }
    }

    #[inline]
    fn service_level(&self, payment: &Part, faults: &mut Vec<Fault>, findings: &mut Findings) {
        let stated = payment.note(Note::ServiceLevel);
        let Some(levels) =
            self.service_levels.as_ref().filter(|levels| !levels.iter().any(|level| level == stated))
        else {
            return;
        };
        let flaw = Flaw::new(
            "code",
            "the profile's service level is not stated",
            format!("write {}", levels.join(" or ")),
        );
        let fault = payment.note_fault(Note::ServiceLevel, flaw);
        // A bank can tell a SEPA transfer by its currency and accounts.
        if stated.is_empty() && !self.form.is_debit() { findings.warn(fault) } else { faults.push(fault) }
    }

    #[inline]
    fn reference(&self, payment: &Part, faults: &mut Vec<Fault>) {
        if payment.field(Field::Reference).is_empty() {
            return;
        }
        let stated = payment.note(Note::ReferenceType);
        let cure = match is_qr_iban(payment.field(Field::OtherIban).as_bytes()) {
            true if stated != "QRR" => "write Prtry QRR for a QR-IBAN",
            false if stated == "QRR" || (stated != "SCOR" && self.service_levels.is_some()) => {
                "write Cd SCOR"
            }
            _ => return,
        };
        let flaw = Flaw::new("reference", "the reference is not of the type that the bank expects", cure);
        faults.push(payment.note_fault(Note::ReferenceType, flaw));
    }

    fn debit(&mut self, payment: &Part, faults: &mut Vec<Fault>) {
        // A row may leave these to their defaults; a document has none.
        for field in [Field::Scheme, Field::SequenceType] {
            if self.service_levels.is_some() && payment.field(field).is_empty() {
                faults.push(payment.field_fault(field, required_in_sepa()));
            }
        }
        let scheme = payment.field(Field::Scheme);
        if matches!(scheme, "CORE" | "B2B") && scheme != self.first_scheme {
            if self.first_scheme.is_empty() {
                self.first_scheme = scheme.into();
            } else {
                let problem =
                    format!("the file starts with {} debits, and the two never share one", self.first_scheme);
                faults.push(
                    payment.field_fault(Field::Scheme, Flaw::new("scheme", problem, "send them apart")),
                );
            }
        }
        if (payment.note(Note::Amended) == "true") == payment.note(Note::Amendment).is_empty() {
            let problem = "this must be true if there is an AmdmntInfDtls, and only then";
            faults.push(
                payment.note_fault(Note::Amended, Flaw::new("amendment", problem, "state both or neither")),
            );
        }
    }
}

/// Columns that have no bit in `wanted` lose their names, and so their fields.
fn bind(form: &Form, columns: &[String], wanted: u64) -> Result<Binding> {
    let named =
        |(index, name): (usize, &String)| if wanted >> index & 1 != 0 { name.clone() } else { String::new() };
    form.bind("", &columns.iter().enumerate().map(named).collect::<Vec<_>>(), &[])
}

/// Moves a row's fault from its column to its element. False if the reader has told of that value already.
#[cold]
fn place_in_document(fault: &mut Fault, payment: &Part) -> bool {
    let field = payment.field_named(&fault.column);
    let Fault { kind, problem, mut cure, .. } = std::mem::take(fault);
    if kind == "missing" {
        cure = "add it".into();
    }
    let flaw = Flaw::new("", problem, cure);
    let placed = match field {
        Some(field) => payment.field_fault(field, flaw),
        None => payment.fault(flaw),
    };
    *fault = Fault { kind, ..placed };
    field.is_none_or(|field| !payment.is_flawed(field))
}

fn required_in_sepa() -> Flaw {
    Flaw::new("missing", "SEPA requires this element", "add it")
}
