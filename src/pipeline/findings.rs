//! Words the faults that no single row shows.

use std::collections::BTreeMap;

use super::Pipeline;
use super::fill::Content;
use super::inputs::{Batch, Mark, Pass};
use super::sift::describe;
use crate::error::{Count, Error, Fault, Faults, Result};
use crate::input::Placed;
use crate::ledger::Findings;
use crate::payment::REJECTED_IN;

impl Pipeline<'_> {
    /// The error for a job with bad rows, or with groups whose rows disagree on what their block states.
    pub(super) fn report_faults(&mut self) -> Result<Error> {
        let (inputs, renderer, lines) = (self.inputs()?, self.renderer(), self.progress.read.clone());
        let (mut earliest, mut last_head) = ((0, Vec::new()), Vec::new());
        let (mut count, mut first) = (0, BTreeMap::new());
        // The variants of one key follow each other. All but the one that came first are at fault.
        self.scan(Content::Payments, |piece| {
            if piece.head == last_head {
                return Ok(());
            }
            piece.head.clone_into(&mut last_head);
            let mut variant = (piece.first_line(), piece.head.to_vec());
            let is_same_key = earliest.1.starts_with(piece.key());
            if !is_same_key || variant.0 < earliest.0 {
                std::mem::swap(&mut variant, &mut earliest);
            }
            if is_same_key {
                count += 1;
                first.insert(variant.0, (variant.1, earliest.clone()));
                if first.len() > Faults::KEPT {
                    first.pop_last();
                }
            }
            Ok(())
        })?;

        let mut faults = if self.tools.settings.rejects.is_some() {
            Faults::default()
        } else {
            self.intake().faults.clone()
        };
        faults.total += count;
        faults.by_kind.extend((count > 0).then(|| ("disagreement".into(), count)));
        faults.first.extend(first.into_iter().map(|(line, (head, (other_line, other_head)))| {
            let ((input, line), (column, value, other)) =
                (lines.locate(line), renderer.disagreement(&head, &other_head));
            let problem =
                format!("{} is in the same block and has \"{other}\"", describe(other_line, inputs, &lines));
            let cure = "a block states this once, so make its rows agree".into();
            Fault {
                file: inputs.list[input].name.clone(),
                line,
                column,
                value,
                kind: "disagreement".into(),
                problem,
                cure,
            }
        }));
        faults
            .first
            .sort_by_key(|fault| (inputs.list.iter().position(|input| input.name == fault.file), fault.line));
        faults.first.truncate(Faults::KEPT);
        let hint = if count == 0 { " (or set them aside with --rejects FILE)" } else { "" };
        Ok(Error::data(format!("nothing is published: fix these rows{hint}")).with_faults(faults))
    }

    /// A row of totals is not paid. If it states another sum than the rows have, rows may be missing.
    pub(super) fn check_totals_rows(&self) -> Result<()> {
        let (intake, lines) = (self.intake(), &self.progress.read);
        let Some(inputs) = self.tools.inputs.ok().filter(|_| !intake.totals_rows.is_empty()) else {
            return Ok(());
        };
        let stated: Option<u128> = intake.totals_rows.iter().map(|(_, amount)| *amount).sum();
        let is_comparable =
            intake.totals_rows.len() == inputs.list.len() && intake.rows == intake.tally.payments;
        let sum = intake.tally.control_sum();
        let (input, line) = lines.locate(intake.totals_rows[0].0);
        if is_comparable
            && stated.is_some_and(|stated| stated != sum.units * 10u128.pow(4 - u32::from(sum.decimals)))
        {
            return Err(Error::from(Fault {
                file: inputs.list[input].name.clone(),
                line,
                kind: "totals_row".into(),
                problem: format!("this looks like a row of totals, but the amounts add up to {}", sum),
                cure: "look for missing rows, then correct or remove it".into(),
                ..Fault::default()
            }));
        }
        Ok(())
    }

    pub(super) fn report_repeated_instruction(&self, (line, earlier): (u32, u32)) -> Result<Error> {
        let (inputs, lines) = (self.inputs()?, &self.progress.read);
        let (input, line) = lines.locate(line);
        Ok(Error::from(Fault {
            file: inputs.list[input].name.clone(),
            line,
            column: "instruction_id".into(),
            kind: "repeated_id".into(),
            problem: format!("{} is in the same block and has the same id", describe(earlier, inputs, lines)),
            cure: "give each payment one of its own, or none".into(),
            ..Fault::default()
        }))
    }

    /// The error for a job some of whose payments earlier jobs hold. It shows a few of them.
    pub fn report_held(&self, findings: &Findings) -> Error {
        let total = findings.held.values().sum();
        let jobs: Vec<_> =
            findings.held.iter().take(10).map(|(job, count)| format!("job {job} holds {count}")).collect();
        let job = findings.held.keys().next().map_or("JOB", String::as_str);
        let mut message = format!(
            "nothing is published: {} would be paid twice ({}). Choose:\n\
             - that job's document was never sent: add --replace {job}, or run `paysort jobs void {job}`\n\
             - it was sent, and these are not to be paid again: add --skip-repeats\n\
             - they are meant to be paid again: add --allow-repeats",
            Count(total, "payment"),
            jobs.join(", "),
        );
        if self.progress.resends.is_some() {
            message +=
                &format!("\n- they are new payments, not the rejected ones: delete the column {REJECTED_IN}");
        }
        // The decision stands even if the input can no longer be shown.
        let first = self.show_held(&findings.examples).unwrap_or_default();
        Error::decision(message).with_faults(Faults {
            total,
            by_kind: [("already_paid".into(), total)].into(),
            first,
        })
    }

    fn show_held(&self, examples: &BTreeMap<u32, String>) -> Result<Vec<Fault>> {
        let (inputs, shown) = (self.inputs()?, std::sync::Mutex::new(Vec::new()));
        let shown_so_far = || shown.lock().expect("no holder panics");
        let show = |batch: &mut Batch| {
            let file = &inputs.list[batch.input].name;
            batch.rows(|Placed { line, row, .. }, _| {
                shown_so_far().extend(examples.get(&line).map(|job| Fault {
                    file: file.clone(),
                    line: row.line,
                    value: row.cells().collect::<Vec<_>>().join(", "),
                    kind: "already_paid".into(),
                    problem: format!("job {job} holds this payment"),
                    cure: "see the choices above".into(),
                    ..Fault::default()
                }));
                Ok(())
            })
        };
        let mut pass = Pass::new(inputs, Mark::default(), None, self.tools.monitor);
        pass.read(
            self.tools.pool,
            &mut [Batch::default()],
            |_, _| shown_so_far().len() == examples.len(),
            show,
            None,
        )?;
        Ok(std::mem::take(&mut shown_so_far()))
    }
}
