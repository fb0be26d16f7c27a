//! Whole jobs with tiny buffers on the simulated disk: against a plain model, and through every mishap.

use std::fmt::Write;

use tempfile::NamedTempFile;

use crate::budget::Budget;
use crate::storage::Disk;
use crate::storage::simulated::{Mishap, Simulated};
use crate::{Build, ErrorKind, Input, Jobs, Resources, Result, Settings, State, Summary};

const OUT: &str = "/simulated/out";
const COLUMNS: [&str; 3] = ["merchant", "shop", "remittance"];

#[derive(Clone)]
struct Payment {
    id: String,
    values: [u8; 3],
    currency: &'static str,
    day: u8,
    amount: u32,
}

struct Rule {
    /// For each column: absent, `*` or a value.
    scope: [Option<Option<u8>>; 3],
    per: &'static str,
    currency: &'static str,
    max_amount: Option<u32>,
    max_count: Option<usize>,
}

impl Rule {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let scope = [(); 3].map(|()| rng.bool().then(|| rng.bool().then(|| rng.u8(..2))));
        let (per, currency) =
            (["payment", "day", "total"][rng.usize(..3)], ["", "EUR", "EUR", "CHF"][rng.usize(..4)]);
        let max_amount =
            (!currency.is_empty()).then(|| rng.u32(60..if per == "payment" { 100 } else { 1500 }));
        let max_count = (max_amount.is_none() || rng.bool()).then(|| rng.usize(2..40));
        Self { scope, per, currency, max_amount, max_count }
    }

    fn matches(&self, payment: &Payment) -> bool {
        ["", payment.currency].contains(&self.currency)
            && self
                .scope
                .iter()
                .zip(payment.values)
                .all(|(term, value)| term.flatten().is_none_or(|named| named == value))
    }

    fn replaces(&self, other: &Self) -> bool {
        let keeps = |(ours, theirs): (&Option<Option<u8>>, &Option<Option<u8>>)| {
            ours == theirs || (ours.is_some() && *theirs == Some(None))
        };
        self.per == other.per && self.scope != other.scope && self.scope.iter().zip(&other.scope).all(keeps)
    }

    fn applies(&self, all: &[Self], payment: &Payment) -> bool {
        self.matches(payment) && !all.iter().any(|other| other.matches(payment) && other.replaces(self))
    }

    fn counts(&self, payment: &Payment, with: &Payment) -> bool {
        (self.per == "total" || (self.per == "day" && payment.day == with.day))
            && (0..3).all(|at| self.scope[at].is_none() || payment.values[at] == with.values[at])
    }
}

/// The manual's words, with no table and no hash.
fn passes(rules: &[Rule], paid: &[Payment], payment: &Payment) -> bool {
    rules.iter().filter(|rule| rule.applies(rules, payment)).all(|rule| {
        let counted = || {
            paid.iter()
                .filter(|earlier| rule.counts(earlier, payment) && rule.applies(rules, earlier))
                .chain([payment])
        };
        rule.max_amount.is_none_or(|most| counted().map(|payment| payment.amount).sum::<u32>() <= most)
            && rule.max_count.is_none_or(|most| counted().count() <= most)
    })
}

fn file(text: String) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn limits_file(rules: &[Rule]) -> NamedTempFile {
    let mut csv = "scope,per,currency,max_amount,max_count\n".to_owned();
    for Rule { scope, per, currency, max_amount, max_count } in rules {
        let term = |(column, term): (&str, &Option<Option<u8>>)| {
            Some(format!("{column}={}", (*term)?.map_or("*".into(), |value| value.to_string())))
        };
        let scope = COLUMNS.into_iter().zip(scope).filter_map(term).collect::<Vec<_>>().join("&");
        let [amount, count] =
            [max_amount.map(|most| most.to_string()), max_count.map(|most| most.to_string())];
        writeln!(
            csv,
            "{scope},{per},{currency},{},{}",
            amount.unwrap_or_default(),
            count.unwrap_or_default()
        )
        .unwrap();
    }
    file(csv)
}

fn input_file(payments: &[Payment]) -> NamedTempFile {
    let mut csv = format!("end_to_end_id,{},currency,execution_date,amount\n", COLUMNS.join(","));
    for Payment { id, values: [a, b, c], currency, day, amount } in payments {
        writeln!(csv, "{id},{a},{b},{c},{currency},2031-03-1{day},{amount}").unwrap();
    }
    file(csv)
}

fn resources() -> Resources {
    Resources { state_dir: Some("/simulated/state".into()), ..Resources::default() }
}

/// A build whose message has the id `name`, and that sets bad rows aside.
fn command(
    disk: &Disk,
    name: &str,
    (input, limits): (&NamedTempFile, &NamedTempFile),
    budget: Budget,
) -> Build<'static> {
    let set = [
        ("debtor_name", "Example Works"),
        ("debtor_iban", "DE40123456780000000072"),
        ("creditor_name", "Sample Supplies"),
        ("creditor_iban", "DE80123456780000001001"),
    ];
    let settings = Settings {
        profile: Some("iso".into()),
        set: set.map(|(field, value)| (field.into(), value.into())).into(),
        message_id: Some(name.into()),
        created_at: Some("2031-03-03T08:00:00Z".into()),
        limits: Some(limits.path().into()),
        rejects: Some(format!("{OUT}/{name}.csv").into()),
        ..Settings::default()
    };
    let mut build = Build::new(settings).resources(resources()).input(Input::file(input));
    (build.disk, build.budget) = (disk.clone(), Some(budget));
    build
}

fn build(
    disk: &Disk,
    name: &str,
    files: (&NamedTempFile, &NamedTempFile),
    budget: Budget,
) -> Result<Summary> {
    command(disk, name, files, budget).run(format!("{OUT}/{name}.xml"))
}

/// The text of each element of this name.
fn texts<'a>(xml: &'a str, element: &str) -> Vec<&'a str> {
    xml.split(&format!("<{element}>")).skip(1).map(|rest| rest.split('<').next().unwrap()).collect()
}

/// The bank's report that rejects these payments of a document, and accepts the others.
fn rejection(document: &str, rejected: &[&str]) -> NamedTempFile {
    let mut xml = format!(
        "<Document xmlns=\"urn:iso:std:iso:20022:tech:xsd:pain.002.001.10\"><CstmrPmtStsRpt>\
         <GrpHdr><MsgId>B</MsgId><CreDtTm>2031-03-03T09:00:00Z</CreDtTm></GrpHdr><OrgnlGrpInfAndSts>\
         <OrgnlMsgId>{}</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId></OrgnlGrpInfAndSts>",
        texts(document, "MsgId")[0]
    );
    for block in document.split("<PmtInf>").skip(1) {
        xml += &format!("<OrgnlPmtInfAndSts><OrgnlPmtInfId>{}</OrgnlPmtInfId>", texts(block, "PmtInfId")[0]);
        for id in texts(block, "EndToEndId") {
            let status = if rejected.contains(&id) { "RJCT" } else { "ACCP" };
            xml += &format!(
                "<TxInfAndSts><OrgnlEndToEndId>{id}</OrgnlEndToEndId><TxSts>{status}</TxSts></TxInfAndSts>"
            );
        }
        xml += "</OrgnlPmtInfAndSts>";
    }
    file(xml + "</CstmrPmtStsRpt></Document>")
}

#[test]
fn jobs_voids_and_rejections_go_as_in_a_plain_model() {
    let (mut admitted, mut refused, mut given_back) = (0, 0, 0);
    for seed in 0..40 {
        let (rng, machine) = (&mut fastrand::Rng::with_seed(seed), Simulated::new(seed, &[OUT]));
        let rules: Vec<_> = (0..rng.usize(1..12)).map(|_| Rule::random(rng)).collect();
        let (limits, disk, mut paid) = (limits_file(&rules), machine.disk(), Vec::new());
        for name in ["A", "B", "C", "D"] {
            let payments: Vec<_> = (0..rng.usize(1..60))
                .map(|number| Payment {
                    id: format!("{name}-{number:02}"),
                    values: [rng.u8(..3), rng.u8(..2), rng.u8(..3)],
                    currency: ["EUR", "EUR", "CHF"][rng.usize(..3)],
                    day: rng.u8(..3),
                    amount: rng.u32(1..100),
                })
                .collect();
            let before = paid.len();
            for payment in &payments {
                if passes(&rules, &paid, payment) {
                    paid.push(payment.clone());
                }
            }
            let expected: Vec<_> = paid[before..].iter().map(|payment| payment.id.clone()).collect();
            (admitted, refused) = (admitted + expected.len(), refused + payments.len() - expected.len());

            let built = build(&disk, name, (&input_file(&payments), &limits), Budget::tiny(rng.usize(1..=3)));
            if expected.is_empty() {
                assert_eq!(built.unwrap_err().kind(), ErrorKind::Data, "seed {seed}");
                continue;
            }
            let job = built.unwrap().job.unwrap();
            let document = String::from_utf8(machine.sightings().pop().unwrap().bytes).unwrap();
            let mut written = texts(&document, "EndToEndId");
            written.sort_unstable();
            assert_eq!(written, expected, "seed {seed}, job {name}");

            let (jobs, after) = (Jobs::on(&disk, resources()).unwrap(), paid.len());
            match rng.u8(..4) {
                0 => {
                    jobs.void(&job).unwrap();
                    paid.truncate(before);
                }
                1 | 2 => {
                    let rejected: Vec<_> = written.iter().copied().filter(|_| rng.bool()).collect();
                    jobs.confirm(&[rejection(&document, &rejected)]).unwrap();
                    paid.retain(|payment| !rejected.contains(&&*payment.id));
                }
                _ => {}
            }
            given_back += after - paid.len();
        }
    }
    assert!(admitted > 1000 && refused > 1000 && given_back > 300, "{admitted} {refused} {given_back}");
}

/// Builds 20 payments of 10 under a balance through every mishap, and sees what is left of it.
fn survive(balance: u32, budget: Budget) {
    let payment = |id, amount| Payment { id, values: [0; 3], currency: "EUR", day: 0, amount };
    let input =
        input_file(&(0..20).map(|number| payment(format!("P-{number:0>30}"), 10)).collect::<Vec<_>>());
    let probe = input_file(&[payment("Q".into(), 1000)]);
    let rule = Rule {
        scope: [Some(None), None, None],
        per: "total",
        currency: "EUR",
        max_amount: Some(balance),
        max_count: None,
    };
    let (limits, paid) = (limits_file(&[rule]), (balance / 10).min(20));

    let run = |disk: &Disk| build(disk, "M", (&input, &limits), budget);
    let schedules = Simulated::new(1, &[OUT]).some_mishaps(&Mishap::ALL, 11, run, |machine, _| {
        let (disk, mut jobs) = (machine.disk(), Jobs::on(&machine.disk(), resources()).unwrap());
        jobs.budget = Some(budget);
        if let Err(error) = run(&disk) {
            let job = jobs.list().unwrap().pop().unwrap();
            assert_eq!(job.state, State::NeedsReview, "{error}");
            match machine.sightings().is_empty() {
                true => drop(jobs.retry(&job.job).unwrap()),
                false => drop(jobs.accept(&job.job).unwrap()),
            }
        }
        let [document] = &machine.sightings()[..] else { panic!("not one publication") };
        assert_eq!(texts(str::from_utf8(&document.bytes).unwrap(), "EndToEndId").len(), paid as usize);

        // It was counted once, and durably before the document had its name.
        for machine in [machine, &document.at_worst()] {
            let error = build(&machine.disk(), "N", (&probe, &limits), budget).unwrap_err();
            assert!(
                error.to_string().contains(&format!("with {}.00 EUR left", balance - 10 * paid)),
                "{error}"
            );
        }
    });
    assert!(schedules > 40, "{schedules}");
}

#[test]
fn a_job_within_its_limits_counts_once_whatever_befalls_it() {
    survive(230, Budget::tiny(1));
}

#[test]
fn a_job_over_its_limits_counts_once_whatever_befalls_it() {
    survive(125, Budget::tiny(1));
}

#[test]
fn a_balance_outlives_the_retention_of_its_claim() {
    for (per, claims) in [("day", 0), ("total", 1)] {
        let (disk, limits) = (Simulated::new(1, &[OUT]).disk(), format!("scope,per,max_count\n,{per},1\n"));
        let payment = Payment { id: "P".into(), values: [0; 3], currency: "EUR", day: 0, amount: 1 };
        build(&disk, "M", (&input_file(&[payment]), &file(limits)), Budget::tiny(1)).unwrap();
        let ledger = Jobs::on(&disk, resources()).unwrap().state.ledger;
        let long_ago = ledger.update(|catalog| {
            let job = catalog.all().next().unwrap()?.job;
            let claim = catalog.claim_mut(&job)?.unwrap();
            (claim.claimed_at, claim.indexes) = (0, Vec::new());
            Ok(())
        });
        long_ago.and_then(|()| ledger.update(|_| Ok(()))).unwrap();
        assert_eq!(ledger.catalog().unwrap().all().count(), claims);
        assert_eq!(
            disk.list(ledger.dir()).unwrap().iter().filter(|name| name.ends_with(".usage")).count(),
            claims
        );
    }
}

#[test]
fn a_file_is_validated_without_an_input() {
    let validate = |rule: &str| {
        let limits = file(format!("scope,per,currency,max_amount,max_count\n{rule}\n"));
        super::validate(&Settings { limits: Some(limits.path().into()), ..Settings::default() })
    };
    validate("merchant=M1&creditor_iban=*,day,EUR,5000.00,3").unwrap();
    assert_eq!(validate("creditor_iban=DE00,day,EUR,1,").unwrap_err().faults().first[0].line, 2);
}
