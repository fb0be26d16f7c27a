//! Follows one document from its header to its last payment.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::findings::Findings;
use super::ids::{IdKind, Ids, Repeat, Sorter, Workplace};
use super::judge::Judge;
use super::totals::{Held, Stated};
use super::{Document, Verified};
use crate::document::read::{EMPTY_ELEMENT, Locator, Note, PainEvent, Part, Place, decimal};
use crate::error::{Error, ErrorKind, Fault, Faults, Flaw, Result};
use crate::payment::Field;
use crate::settings::Settings;

/// After all that a document holds.
const END: Place = Place { block: u64::MAX, payment: 0, line: 0 };

/// The outer error is not the document's doing.
pub(super) fn inspect(
    document: Document,
    profile: Option<&str>,
    workplace: &Workplace,
) -> Result<Result<Verified, Faults>> {
    let mut findings = Findings::default();
    match read(document, profile, workplace, &mut findings) {
        Ok(verified) => Ok(findings.verdict().map(|mut warnings| {
            warnings.extend(verified.warnings);
            Verified { warnings, ..verified }
        })),
        Err(error) if error.kind() == ErrorKind::Data && error.faults().total > 0 => {
            error.faults().first.iter().for_each(|fault| findings.add(END, fault.clone()));
            findings.verdict().map_or_else(|faults| Ok(Err(faults)), |_| Err(error))
        }
        Err(error) => Err(error),
    }
}

fn read(
    document: Document,
    profile: Option<&str>,
    workplace: &Workplace,
    findings: &mut Findings,
) -> Result<Verified> {
    let (path, mut reader) = (document.path.clone(), document.open(workplace.has_threads())?);
    let (format, packing) = (reader.format(), reader.packing());
    let mut inspection = Inspection {
        settings: Settings { format, profile: profile.map(String::from), ..Settings::default() },
        columns: reader.columns(),
        judge: None,
        findings,
        message_id: String::new(),
        header: Stated::default(),
        in_document: Held::default(),
        in_block: Held::default(),
        blocks: 0,
    };
    let mut sorter = Sorter::new(workplace, packing.unpacking_bytes)?;
    sorter.gather(|ids| {
        reader.for_each(|event| workplace.monitor.go_on().and_then(|()| inspection.take(event, ids)))
    })?;

    let Inspection { judge, findings, message_id, header, in_document, blocks, .. } = inspection;
    header.faults(&in_document).for_each(|fault| findings.add(Place::default(), fault));
    let locator = reader.locator();
    sorter.repeats(|repeat| findings.add(repeat.place, repeat_fault(&locator, &repeat)))?;
    let (mut totals, mut warnings) = (BTreeMap::new(), Vec::new());
    if let Some(judge) = judge {
        for flaw in judge.over_caps(in_document.payments, blocks, reader.bytes()) {
            findings.add(Place::default(), flaw.at(locator.file, 1, "", ""));
        }
        (totals, warnings) = (judge.tally.totals(), judge.tally.warnings());
    }
    let encoding = packing.encoding.name();
    if encoding != "UTF-8" {
        warnings.push(format!("the text is in {encoding}, and most banks take only UTF-8"));
    }
    let (payments, control_sum) = (in_document.payments, in_document.sum.to_string());
    Ok(Verified { path, format, message_id, payments, groups: blocks, control_sum, totals, warnings })
}

struct Inspection<'a> {
    settings: Settings,
    columns: Vec<String>,
    /// Made at the first part, since the header gives the day from which dates are judged.
    judge: Option<Judge>,
    findings: &'a mut Findings,
    message_id: String,
    header: Stated,
    in_document: Held,
    in_block: Held,
    blocks: u64,
}

impl Inspection<'_> {
    #[inline]
    fn take(&mut self, event: PainEvent, ids: &mut Ids) -> Result<()> {
        match event {
            PainEvent::Header(header) => {
                self.message_id = header.note(Note::MessageId).into();
                self.header = Stated::new(&header, None);
                let (judge, findings) = self.judge(&header)?;
                judge.header(&header, findings);
            }
            PainEvent::Block(block) => {
                (self.in_block, self.blocks) = (Held::default(), self.blocks + 1);
                ids.push(IdKind::Block, "", block.note(Note::BlockId), block.place())?;
                let (judge, findings) = self.judge(&block)?;
                judge.block(&block, findings);
            }
            PainEvent::Payment(payment) => {
                let amount = decimal(payment.field(Field::Amount));
                self.in_block.add(amount);
                self.in_document.add(amount);
                Self::payment_ids(&payment, ids)?;
                let (judge, findings) = self.judge(&payment)?;
                judge.payment(&payment, findings)?;
            }
            PainEvent::BlockEnd(block) => {
                let faults = Stated::new(&block, Some(&self.in_block)).faults(&self.in_block);
                faults.for_each(|fault| self.findings.add(block.place(), fault));
            }
            PainEvent::Fault(_, fault) if fault.kind == EMPTY_ELEMENT => self.findings.warn(fault),
            PainEvent::Fault(place, fault) => self.findings.add(place, fault),
        }
        Ok(())
    }

    #[inline]
    fn payment_ids(payment: &Part, ids: &mut Ids) -> Result<()> {
        let (id, instruction_id) = (payment.field(Field::EndToEndId), payment.field(Field::InstructionId));
        if id != "NOTPROVIDED" {
            let account = match payment.field(Field::OwnIban) {
                "" => payment.field(Field::OwnAccount),
                iban => iban,
            };
            ids.push(IdKind::EndToEnd, account, id, payment.place_of(Field::EndToEndId))?;
        }
        if !instruction_id.is_empty() {
            let place = payment.place_of(Field::InstructionId);
            ids.push(IdKind::Instruction, itoa::Buffer::new().format(place.block), instruction_id, place)?;
        }
        Ok(())
    }

    #[inline]
    fn judge(&mut self, part: &Part) -> Result<(&mut Judge, &mut Findings)> {
        let judge = match &mut self.judge {
            Some(judge) => judge,
            none => none.insert(first_judge(&self.settings, &self.columns, part)?),
        };
        Ok((judge, self.findings))
    }
}

#[cold]
fn first_judge(settings: &Settings, columns: &[String], part: &Part) -> Result<Judge> {
    let created = part.sound_note(Note::CreatedAt).and_then(|time| time.get(..10)?.parse::<Date>().ok());
    // With no such day, which is a fault of its own, the document is judged as of today.
    Judge::new(settings, created.unwrap_or_else(|| jiff::ZonedDateTime::now().date()), columns).map_err(
        |refusal| {
            let problem = refusal.message().lines().next().unwrap_or_default();
            Error::from(part.fault(Flaw::new("format", problem.to_owned(), "choose another --profile")))
        },
    )
}

fn repeat_fault(locator: &Locator, &Repeat { kind, id, place, first }: &Repeat) -> Fault {
    let Place { block, payment, line } = first;
    let (path, problem) = match kind {
        IdKind::Block => {
            (locator.note(Note::BlockId, place), format!("block {block}, on line {line}, has this id too"))
        }
        IdKind::EndToEnd | IdKind::Instruction => {
            let field = if kind == IdKind::EndToEnd { Field::EndToEndId } else { Field::InstructionId };
            (
                locator.field(field, place),
                format!("payment {payment} of block {block}, on line {line}, has this id too"),
            )
        }
    };
    let cure = "make sure that it is not in the file twice, and give each its own id";
    Flaw::new("repeated_id", problem, cure).at(locator.file, place.line, &path, id)
}
