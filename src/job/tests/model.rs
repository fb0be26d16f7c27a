//! Random sequences of build, crash, void, accept, confirm and rebuild, beside a plain model.
//!
//! The model learns of documents as an uploader does, by seeing them. No payment may be live in two of
//! them without a stop or a recorded decision, and no build may be stopped for a payment that is free.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::answers::saved;
use super::bank::{Report, texts};
use super::{Case, OUT, machine};
use crate::error::{ErrorKind, Result};
use crate::job::{Action, JobInfo, State};
use crate::settings::Repeats;
use crate::storage::Disk;
use crate::storage::simulated::{Mishap, Simulated};

const PAYMENTS: usize = 8;
const STATUSES: [(&str, &str); 7] = [
    ("PDNG", "pending"),
    ("RJCT AM04", "rejected"),
    ("RJCT AC04", "rejected"),
    ("RJCT", "rejected"),
    ("RJCT DU01", "held"),
    ("ACCP", "accepted"),
    ("ACSC", "settled"),
];

#[derive(Default)]
struct Document {
    /// What the bank has said of each payment, by time.
    payments: BTreeMap<String, BTreeMap<u32, &'static str>>,
    block: String,
    is_answered: bool,
    is_void: bool,
    is_accepted: bool,
}

impl Document {
    /// The status, and whether an acceptance stands.
    fn replay(&self, payment: &str) -> (&'static str, bool) {
        let (mut status, mut acceptance) = ("unknown", None);
        for &said in self.payments[payment].values() {
            match said {
                "accepted" | "settled" => acceptance = Some(said),
                "rejected" => acceptance = None,
                _ => {}
            }
            status = acceptance.filter(|_| said == "held").unwrap_or(said);
        }
        let is_open = matches!(status, "unknown" | "pending" | "held");
        if is_open && self.is_accepted { ("accepted", true) } else { (status, acceptance.is_some()) }
    }

    fn is_taken(&self) -> bool {
        self.payments.keys().any(|payment| self.replay(payment).1)
    }

    fn live(&self) -> BTreeSet<&String> {
        self.payments.keys().filter(|payment| !self.is_void && self.replay(payment).0 != "rejected").collect()
    }
}

struct World {
    machine: Simulated,
    /// By message id.
    commands: BTreeMap<String, Case>,
    documents: BTreeMap<String, Document>,
    sighted: usize,
    /// How often each outcome was met, to show that the test reaches them.
    met: BTreeMap<&'static str, u32>,
}

impl World {
    fn random(&self, bound: usize) -> usize {
        self.machine.random(bound)
    }

    fn meet(&mut self, outcome: &'static str) {
        *self.met.entry(outcome).or_default() += 1;
    }

    fn jobs(&self, disk: &Disk) -> crate::Jobs {
        self.commands.values().next().expect("the first step builds").jobs(disk)
    }

    fn list(&self) -> Vec<JobInfo> {
        self.jobs(&self.machine.disk()).list().unwrap()
    }

    fn job(&self, message: &str) -> JobInfo {
        let mut jobs =
            self.list().into_iter().filter(|job| job.files.iter().any(|file| file.message_id == message));
        jobs.next().expect("a document that has left has a job")
    }

    fn any_document(&self) -> Option<String> {
        self.documents.keys().nth(self.random(self.documents.len().max(1))).cloned()
    }

    /// One time in three, with a mishap. `None` if it struck.
    fn risk<T>(&self, calls: usize, command: impl Fn(&Disk) -> Result<T>) -> Option<Result<T>> {
        let mishap = Mishap::ALL[self.random(Mishap::ALL.len())];
        let (result, struck) = self.machine.strike(self.random(3 * calls), mishap, command);
        (!struck).then_some(result)
    }

    /// Runs a command again if it was struck, as one does with a quick one.
    fn insist<T>(&self, command: impl Fn(&Disk) -> Result<T>) -> Result<T> {
        self.risk(25, &command).unwrap_or_else(|| command(&self.machine.disk()))
    }

    fn run(&self, message: &str) -> Option<Result<crate::Summary>> {
        let output = Path::new(OUT).join(format!("{message}.xml"));
        self.risk(70, |disk| self.commands[message].command(disk).run(&output))
    }

    fn build(&mut self) {
        let wanted: BTreeSet<_> =
            (0..=self.random(3)).map(|_| format!("P{}", self.random(PAYMENTS))).collect();
        let rows: String =
            wanted.iter().map(|id| format!("{id},2031-03-10,{}.00,Sample\n", 1 + self.random(2))).collect();
        let (mut case, message) = (
            Case::of(&format!("end_to_end_id,execution_date,amount,creditor_name\n{rows}")),
            format!("M{}", self.commands.len()),
        );
        let repeats =
            *[Repeats::Allow, Repeats::Skip, Repeats::Skip].get(self.random(16)).unwrap_or(&Repeats::Stop);
        (case.settings.message_id, case.settings.repeats) = (Some(message.clone()), repeats);
        self.commands.insert(message.clone(), case);

        // A job that is sealed and has published nothing may hold payments too.
        let is_known = self
            .list()
            .iter()
            .flat_map(|job| &job.files)
            .all(|file| self.documents.contains_key(&file.message_id));
        let live: BTreeSet<_> = self.documents.values().flat_map(Document::live).collect();
        let free = wanted.iter().filter(|id| !live.contains(id)).count();
        let expected = match repeats {
            Repeats::Skip if free == 0 => Err(ErrorKind::Data),
            Repeats::Skip => Ok(free),
            Repeats::Stop if free < wanted.len() => Err(ErrorKind::Decision),
            _ => Ok(wanted.len()),
        };
        match self.run(&message) {
            Some(Err(error)) if error.message().contains("is interrupted") => {
                let holder = self.list().into_iter().find(|job| error.message().contains(&job.job)).unwrap();
                assert!(matches!(holder.state, State::Running | State::Failed | State::NeedsReview));
                assert_eq!((repeats, error.kind()), (Repeats::Skip, ErrorKind::Decision));
            }
            Some(result) if is_known => {
                assert_eq!(
                    result.map(|summary| summary.payments as usize).map_err(|error| error.kind()),
                    expected
                );
                self.meet(if expected.is_ok() { "built" } else { "stopped" });
            }
            Some(_) => {}
            None => self.meet("crashed"),
        }
    }

    /// Runs the command of a job that has not published again, or gives the job up.
    fn resume(&mut self) {
        let has_left =
            |job: &JobInfo| job.files.iter().any(|file| self.documents.contains_key(&file.message_id));
        for job in self.list().into_iter().filter(|job| !has_left(job) && job.state != State::Void) {
            let (jobs, output) = (self.jobs(&self.machine.disk()), job.output.unwrap());
            if job.state != State::NeedsReview {
                self.run(output.file_stem().unwrap().to_str().unwrap());
            } else if self.random(2) == 0 {
                let _ = jobs.retry(&job.job);
            } else {
                jobs.void(&job.job).unwrap();
            }
        }
    }

    fn confirm(&mut self, step: u32) {
        let Some(message) = self.any_document() else { return };
        // Times are in no order, and never the same.
        let (time, document) = (self.random(60) as u32 * 60 + step, &self.documents[&message]);
        let (group, mut said) = (STATUSES.get(self.random(2 * STATUSES.len())), Vec::new());
        // A duplicate above would make each rejection below it one.
        let group = group.filter(|(_, status)| *status != "held");
        let mut report =
            Report::new(&message, time, group.map_or("", |its| its.0)).block(&document.block, "");
        for payment in document.payments.keys() {
            let own = STATUSES.get(self.random(2 * STATUSES.len()));
            report = own.iter().fold(report, |report, (words, _)| report.payment(payment, words));
            said.extend(own.or(group).map(|(_, status)| (payment.clone(), *status)));
        }
        let reports = [saved(&report)];
        let result = self.insist(|disk| self.jobs(disk).confirm(&reports));
        let document = self.documents.get_mut(&message).unwrap();
        said.into_iter().for_each(|(payment, status)| {
            _ = document.payments.get_mut(&payment).unwrap().insert(time, status)
        });
        let is_sighted = |said: &BTreeMap<u32, &str>| {
            said.last_key_value().is_some_and(|(&at, &status)| at == time && status != "rejected")
        };
        document.is_void &= !document.is_taken() && !document.payments.values().any(is_sighted);
        // The first answer shows that it was sent, so what that does not reject may be paid.
        if !std::mem::replace(&mut document.is_answered, true) {
            document.is_void &= document.payments.keys().all(|id| document.replay(id).0 == "rejected");
        }
        if let Err(error) = result {
            assert_eq!(
                (error.kind(), self.job(&message).state),
                (ErrorKind::Decision, State::NeedsReview),
                "{error}"
            );
            self.meet("clashed");
        }
    }

    fn void(&mut self) {
        let Some(message) = self.any_document() else { return };
        let id = self.job(&message).job;
        let result = self.insist(|disk| self.jobs(disk).void(&id));
        let document = self.documents.get_mut(&message).unwrap();
        assert_eq!(result.is_err(), document.is_taken(), "{result:?}");
        document.is_void |= result.is_ok();
    }

    fn accept(&mut self) {
        let Some(message) = self.any_document().filter(|message| !self.documents[message].is_void) else {
            return;
        };
        let id = self.job(&message).job;
        self.insist(|disk| self.jobs(disk).accept(&id)).unwrap();
        self.documents.get_mut(&message).unwrap().is_accepted = true;
    }

    fn check(&mut self) {
        for seen in self.machine.sightings().into_iter().skip(self.sighted) {
            let text = String::from_utf8(seen.bytes).unwrap();
            let payments =
                texts(&text, "EndToEndId").into_iter().map(|id| (id.into(), BTreeMap::new())).collect();
            let document =
                Document { payments, block: texts(&text, "PmtInfId")[0].into(), ..Document::default() };
            assert!(
                self.documents.insert(texts(&text, "MsgId")[0].into(), document).is_none(),
                "published twice"
            );
            self.sighted += 1;
        }
        let jobs = self.list();
        let job = |message: &String| {
            jobs.iter().find(|job| job.files.iter().any(|file| file.message_id == *message)).unwrap()
        };
        let has_decided_on = |job: &JobInfo, other: &JobInfo| {
            job.decisions.iter().any(|decision| {
                decision.action == Action::AllowRepeats || decision.detail.contains(&other.job)
            })
        };
        for (message, document) in &self.documents {
            let mut counts = job(message).statuses.clone();
            document
                .payments
                .keys()
                .for_each(|payment| *counts.get_mut(document.replay(payment).0).unwrap() -= 1);
            assert!(counts.values().all(|&count| count == 0));
            for (other_message, other) in self.documents.iter().take_while(|(other, _)| *other != message) {
                let (one, two) = (job(message), job(other_message));
                let is_stopped = one.state == State::NeedsReview && two.state == State::NeedsReview;
                let is_excused = is_stopped || has_decided_on(one, two) || has_decided_on(two, one);
                assert!(document.live().is_disjoint(&other.live()) || is_excused, "{one:#?} {two:#?}");
            }
        }
    }
}

#[test]
fn no_payment_is_live_twice_without_a_stop_or_a_decision() {
    let seeds = std::env::var("PAYSORT_MODEL_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let mut met = BTreeMap::new();
    for seed in 0..seeds {
        let (commands, documents) = Default::default();
        let mut world = World { machine: machine(seed), commands, documents, sighted: 0, met };
        world.machine.clone().explaining(|| {
            for step in 0..40 {
                match world.random(16).min(16 * step as usize) {
                    0..6 => world.build(),
                    6..8 => world.resume(),
                    8..13 => world.confirm(step),
                    13..15 => world.void(),
                    _ => world.accept(),
                }
                world.check();
            }
        });
        met = world.met;
    }
    assert!(
        ["built", "stopped", "crashed", "clashed"].iter().all(|outcome| met.get(outcome) > Some(&10)),
        "{met:?}"
    );
}
