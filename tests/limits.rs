//! `--limits`, as a user meets it. The comparison with a plain model and the crashes are in `src/limits`.

pub mod common;

use std::fmt::Write;
use std::sync::Once;

use common::bank::{Report, texts};
use common::{CREATED_AT, Outcome, Sandbox, Shape};
use paysort::{Build, Event, Input, Resources, Settings, Stage};

const ACCOUNT: &str = "DE89370400440532013000";
const PAYEES: [&str; 2] = ["DE80123456780000001001", "NL35EXMP0000002002"];
const HEADER: &str = "scope,per,currency,max_amount,max_count\n";

fn with_rules(rules: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("limits.csv", format!("{HEADER}{rules}\n"));
    sandbox
}

/// Writes `NAME.csv`. Each row is a merchant, a payee's number, a day of March and an amount.
fn write_rows(sandbox: &Sandbox, name: &str, rows: &[(&str, usize, u8, &str)]) {
    let mut csv =
        "end_to_end_id,debtor_name,debtor_iban,creditor_name,creditor_iban,execution_date,amount,merchant\n"
            .to_owned();
    for (number, (merchant, payee, day, amount)) in rows.iter().enumerate() {
        let parties = format!("Example Works,{ACCOUNT},Sample Supplies,{}", PAYEES[*payee]);
        writeln!(csv, "{name}-{number},{parties},2031-03-{day},{amount},{merchant}").unwrap();
    }
    sandbox.write(&format!("{name}.csv"), csv);
}

fn build(sandbox: &Sandbox, name: &str, flags: &str) -> Outcome {
    sandbox.run(&format!(
        "build {name}.csv -o {name}.xml --created-at {CREATED_AT} --limits limits.csv --json {flags}"
    ))
}

/// Builds one payment of the merchant M1 on 10 March.
fn pay(sandbox: &Sandbox, name: &str, amount: &str, flags: &str) -> Outcome {
    write_rows(sandbox, name, &[("M1", 0, 10, amount)]);
    build(sandbox, name, flags)
}

fn job_of(outcome: Outcome) -> String {
    outcome.exits(0).json()["job"].as_str().unwrap().into()
}

fn ids(sandbox: &Sandbox, document: &str) -> Vec<String> {
    let mut ids: Vec<_> = sandbox.payments(document).into_iter().map(|payment| payment.id).collect();
    ids.sort();
    ids
}

#[test]
fn rules_stack_and_a_refused_payment_uses_nothing() {
    let sandbox = with_rules(&format!(
        ",payment,EUR,500.00,\nmerchant=M1,day,EUR,1000.00,\nmerchant=M1&creditor_iban=*,day,EUR,700.00,2\n\
         debtor_iban={ACCOUNT},total,EUR,1500.00,"
    ));
    #[rustfmt::skip]
    write_rows(&sandbox, "a", &[
        ("M1", 0, 10, "500.01"), ("M1", 0, 10, "500.00"), ("M1", 0, 10, "200.01"), ("M1", 0, 10, "100.00"),
        ("M1", 0, 10, "1.00"), ("M1", 1, 10, "400.01"), ("M1", 1, 11, "450.00"), ("M2", 0, 10, "450.01"),
        ("M2", 0, 10, "450.00"),
    ]);
    build(&sandbox, "a", "")
        .exits(1)
        .says("line 2: column amount: \"500.01\": 500.01 EUR is over the rule for all payments (limits file, line 2)")
        .says(&format!("merchant=M1&creditor_iban=* ({}) (limits file, line 4)", PAYEES[0]))
        .says("at most 700.00 EUR per day, with 200.00 EUR left on 2031-03-10")
        .says("at most 2 payments per day, with 0 left")
        .says("merchant=M1 (limits file, line 3): at most 1000.00 EUR per day, with 400.00 EUR left")
        .says("at most 1500.00 EUR in total, with 450.00 EUR left");
    assert!(!sandbox.has("a.xml"));

    let summary = build(&sandbox, "a", "--rejects bad.csv").exits(0).json();
    assert_eq!(ids(&sandbox, "a.xml"), ["a-1", "a-3", "a-6", "a-8"]);
    assert_eq!(
        (&summary["faults"]["by_kind"]["limit"], &summary["warnings"]),
        (&5.into(), &serde_json::json!([]))
    );
    assert_eq!(sandbox.read("bad.csv").matches("is over the rule").count(), 5);
}

#[test]
fn a_named_value_replaces_the_star() {
    let sandbox =
        with_rules("merchant=*,day,EUR,100,\nmerchant=M1,day,EUR,300,\nmerchant=*,payment,EUR,200,");
    let rows = [
        ("M1", 0, 10, "201"),
        ("M1", 0, 10, "200"),
        ("M2", 0, 10, "101"),
        ("M3", 0, 10, "100"),
        ("", 0, 10, "101"),
    ];
    write_rows(&sandbox, "a", &rows);
    build(&sandbox, "a", "--rejects bad.csv").exits(0);
    assert_eq!(ids(&sandbox, "a.xml"), ["a-1", "a-3"]);
}

#[test]
fn a_job_within_its_limits_reads_its_input_once() {
    let sandbox = with_rules("debtor_iban=*,total,EUR,9999999,\ncreditor_iban=*,day,,,5");
    sandbox.generate("a.csv", Shape::Even, 3000);
    let summary = build(&sandbox, "a", "").exits(0).json();
    assert_eq!((&summary["payments"], &summary["passes"]), (&3000.into(), &1.into()));
}

#[test]
fn days_and_balances_run_on_across_jobs() {
    for per in ["day", "total"] {
        let sandbox = with_rules(&format!("merchant=M1,{per},EUR,100.00,"));
        let first = job_of(pay(&sandbox, "a", "60", ""));
        assert_eq!(build(&sandbox, "a", "").exits(0).json()["already_done"], true);
        pay(&sandbox, "b", "41", "").exits(1).says("40.00 EUR left");
        let check = format!("check b.csv --created-at {CREATED_AT} --limits limits.csv");
        sandbox.run(&check).exits(1).says("40.00 EUR left");
        write_rows(&sandbox, "b", &[("M1", 0, 10, "40")]);
        sandbox.run(&check).exits(0);
        let second = job_of(build(&sandbox, "b", ""));
        pay(&sandbox, "c", "0.01", "").exits(1).says("0.00 EUR left");

        build(&sandbox, "b", &format!("--replace {second}")).exits(0);
        sandbox.run(&format!("jobs void {first}")).exits(0);
        pay(&sandbox, "d", "60.01", "").exits(1).says("60.00 EUR left");
        write_rows(&sandbox, "e", &[("M1", 0, 11, "100")]);
        build(&sandbox, "e", "").exits(i32::from(per == "total"));
    }
}

#[test]
fn a_rejected_payment_gives_its_share_back_unless_it_was_a_duplicate() {
    let sandbox = with_rules("merchant=*,total,EUR,100,");
    write_rows(&sandbox, "a", &[("M1", 0, 10, "50"), ("M1", 0, 10, "30"), ("M1", 0, 10, "20")]);
    build(&sandbox, "a", "--message-id M").exits(0);
    let report = Report::new("M", 0, "").block(texts(&sandbox.read("a.xml"), "PmtInfId")[0], "PART");
    sandbox.write("status.xml", report.payment("a-1", "RJCT AC04").payment("a-2", "RJCT AM05").text());
    sandbox.run("confirm status.xml").exits(0);
    pay(&sandbox, "b", "31", "").exits(1).says("30.00 EUR left");
}

#[test]
fn a_cluster_counts_like_one_host() {
    let sandbox = with_rules(",total,,,500");
    sandbox.generate("a.csv", Shape::Even, 400);
    let cluster =
        format!("cluster a.csv --tasks 2 --local --created-at {CREATED_AT} --limits limits.csv --json");
    sandbox.run(&format!("{cluster} -o a.xml")).exits(0);
    let again = sandbox.run(&format!("{cluster} -o b.xml --allow-repeats --rejects bad.csv")).exits(0);
    assert_eq!(again.json()["payments"], 100);
}

#[test]
fn what_is_used_outlasts_a_change_of_the_rules() {
    let sandbox = with_rules("merchant=*&creditor_iban=*,total,EUR,100,");
    pay(&sandbox, "a", "60", "").exits(0);
    sandbox.write("limits.csv", format!("{HEADER}Creditor IBAN={}&MERCHANT=M1,total,EUR,150,\n", PAYEES[0]));
    pay(&sandbox, "b", "91", "").exits(1).says("90.00 EUR left");

    write_rows(&sandbox, "c", &[("M1", 0, 10, "500")]);
    let unlimited = job_of(sandbox.run(&format!("build c.csv -o c.xml --created-at {CREATED_AT} --json")));
    pay(&sandbox, "b", "90", "").exits(0).says(&format!("the limits do not count job {unlimited}"));
}

#[test]
fn values_are_compared_as_the_document_states_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "Konto,Name,amount,mandate_idx\nde80 1234 5678 0000 0010 01,Sample Supplies,9.00, A & B \n",
    );
    let flags = format!(
        "--map creditor_iban=Konto --set debtor_name=Example --set debtor_iban={ACCOUNT} --set execution_date=2031-03-10"
    );
    let scopes = [
        "Konto=DE80123456780000001001",
        "creditor_iban=DE80 1234 5678 0000 0010 01",
        "debtor_iban=de89 3704 0044 0532 0130 00 & execution_date = 10.03.2031",
        "mandate_idx=A && B",
    ];
    for scope in scopes {
        sandbox.write(
            "limits.csv",
            format!("\u{FEFF}Our limits\r\nScope;Per;Currency;Max amount\r\n{scope};Day;eur;8,50\r\n"),
        );
        build(&sandbox, "a", &flags).exits(1).says("at most 8.50 EUR per day");
    }
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    let cases = [
        ("merchent=M1,day,EUR,1,", "did you mean"),
        ("purpose=SALA,day,EUR,1,", "has no column \"purpose\""),
        ("creditor_iban=DE00123456780000001001,day,EUR,1,", "line 2: column scope"),
        ("merchant,day,EUR,1,", "column=value"),
        ("merchant=A&Merchant=B,day,EUR,1,", "twice"),
        ("amount=5,day,EUR,1,", "max_amount"),
        (",week,EUR,1,", "payment, day or total"),
        (",day,,1,", "needs a currency"),
        (",day,EUX,1,", "no currency"),
        (",day,EUR,-1,", "column max_amount"),
        (",day,EUR,0.001,", "decimals"),
        (",day,EUR,\"5,000\",", "thousands"),
        (",day,EUR,5 USD,", "not the rule's currency"),
        (",day,EUR,1.50,1.000", "whole number"),
        (",day,EUR,,", "no limit"),
    ];
    for (rule, words) in cases {
        pay(&with_rules(rule), "a", "0.50", "").exits(2).says(words);
    }
    let sandbox = Sandbox::new();
    pay(&sandbox, "a", "1", "").exits(2).says("limits.csv");
    sandbox.write("limits.csv", "scope,per,currency,max_amount,max_cont\n,day,EUR,5,0\n");
    pay(&sandbox, "a", "1", "").exits(2).says("max_count");
    sandbox.write("limits.csv", HEADER);
    pay(&sandbox, "a", "1", "").exits(0);
}

#[test]
fn half_a_million_rules_are_the_most() {
    let sandbox = with_rules(&",day,,,9\n".repeat(500_001));
    pay(&sandbox, "a", "1", "").exits(2).says("more than 500,000 rules");
}

#[test]
fn counters_that_do_not_fit_say_how_much_memory_they_need() {
    let each = ["end_to_end_id", "creditor_iban", "remittance"];
    let scopes = (1..8).map(|set| {
        (0..3)
            .filter(|at| set >> at & 1 == 1)
            .map(|at| format!("{}=*", each[at]))
            .collect::<Vec<_>>()
            .join("&")
    });
    let sandbox =
        with_rules(&scopes.map(|scope| format!("{scope},day,,,9\n{scope},total,,,9\n")).collect::<String>());
    sandbox.generate("a.csv", Shape::Even, 40_000);
    let refusal = build(&sandbox, "a", "--memory 32MiB").exits(2).says("counters of --limits").stderr;
    let needed = refusal.split("--memory ").nth(1).unwrap().split_whitespace().next().unwrap();
    build(&sandbox, "a", &format!("--memory {needed}")).exits(0);
}

#[test]
fn damaged_usage_stops_a_build() {
    let sandbox = with_rules(",total,EUR,100,");
    let name = format!("state/ledger/{}.0.usage", job_of(pay(&sandbox, "a", "60", "")));
    let mut bytes = std::fs::read(sandbox.path(&name)).unwrap();
    let amount = bytes.len() - 24;
    bytes[amount + 1] = 0;
    sandbox.write(&name, bytes);
    pay(&sandbox, "b", "60", "").exits(3).says("damaged");
    assert!(!sandbox.has("b.xml"));
}

#[test]
fn the_loser_of_a_race_counts_the_winner() {
    let sandbox = std::sync::Arc::new(with_rules(",total,EUR,100,"));
    write_rows(&sandbox, "slow", &[("M1", 0, 10, "50"), ("M1", 0, 10, "40")]);
    let (mut settings, mut resources) = (Settings::default(), Resources::default());
    (settings.limits, settings.rejects) = (Some(sandbox.path("limits.csv")), Some(sandbox.path("bad.csv")));
    (settings.created_at, resources.state_dir) = (Some(CREATED_AT.into()), Some(sandbox.path("state")));

    // By the time that it writes, the slow job has found that its payments fit.
    let (rival, once) = (sandbox.clone(), Once::new());
    let overtake = move |event: Event<'_>| {
        if matches!(event, Event::Progress { stage: Stage::Writing, .. }) {
            once.call_once(|| drop(pay(&rival, "quick", "60", "").exits(0)));
        }
    };
    let slow = Build::new(settings).resources(resources).input(Input::file(sandbox.path("slow.csv")));
    slow.on_event(overtake).run(sandbox.path("slow.xml")).unwrap();
    assert_eq!(ids(&sandbox, "slow.xml"), ["slow-1"]);
    assert!(sandbox.read("bad.csv").contains("40.00 EUR left"));
}

#[test]
fn a_payment_that_has_left_is_never_told_as_over_a_limit() {
    let sandbox = with_rules(",total,EUR,10.00,");
    let job = job_of(pay(&sandbox, "first", "10.00", "--rejects bad.csv"));
    std::fs::remove_file(sandbox.path("first.xml")).unwrap();
    build(&sandbox, "first", "--rejects bad.csv").exits(4).says(&job);
    assert_eq!(sandbox.read("bad.csv").lines().count(), 1);
}

#[test]
fn a_share_that_was_spent_again_and_comes_back_is_told() {
    // The limit when the share is spent again, whether the bank or a person freed it, and whether it is passed.
    for (per, limit, is_void, is_over) in
        [("day", 100, false, true), ("total", 100, true, true), ("total", 130, false, false)]
    {
        let sandbox = with_rules(&format!("merchant=M1,{per},EUR,100,"));
        let answer = |second, status| {
            sandbox.write("status.xml", Report::new("M", second, status).text());
            sandbox.run("confirm status.xml --json").exits(0).json()["warnings"].to_string()
        };
        let first = job_of(pay(&sandbox, "a", "60", "--message-id M"));
        if is_void {
            sandbox.run(&format!("jobs void {first}")).exits(0);
        } else {
            assert_eq!(answer(1, "RJCT AM04"), "[]");
        }
        sandbox.write("limits.csv", format!("{HEADER}merchant=M1,{per},EUR,{limit},\n"));
        let second = job_of(pay(&sandbox, "b", "70", ""));
        let warnings = answer(2, "ACCP");
        assert_eq!(warnings.contains("1 limit") && warnings.contains(&second), is_over, "{warnings}");
        assert_eq!(answer(3, "ACSC"), "[]");
    }
}
