//! Runs `paysort build` on each `[[case]]` of `testdata/cases/*.toml`. [`Case`] explains the keys.
//!
//! Beyond what its case expects, every pain document must pass its schema, and its counts and sums must
//! add up. `PAYSORT_CASE=word cargo test --test cases` runs only the cases with that word in their name.

pub mod common;

use std::collections::BTreeMap;
use std::{env, fs, panic};

use common::{CREATED_AT, Running, Sandbox, schema, testdata};
use serde::Deserialize;
use sxd_document::dom;

#[test]
fn core() {
    run_file("core");
}

#[test]
fn input() {
    run_file("input");
}

#[test]
fn bank() {
    run_file("bank");
}

#[test]
fn the_samples_build_on_any_day() {
    for (sample, format, date) in [
        ("payments.csv", "pain.001.001.09", "execution_date"),
        ("debits.csv", "pain.008.001.08", "collection_date"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.copy(&testdata(sample));
        sandbox.run(&format!("build {sample} -o out.xml --format {format} --set {date}=next")).exits(0);
        schema::validate(&sandbox.path("out.xml"), format, "sepa");
        let payments = sandbox.payments("out.xml");
        assert_eq!((payments.len(), payments[9].block), (10, 2), "{sample}");
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// The name of the TOML file.
    area: String,
    /// The input's text, or else
    input: Option<String>,
    /// its path from the TOML file.
    file: Option<String>,
    /// The name under which `input` is saved: `input.csv` unless given.
    input_name: Option<String>,
    /// How `input` is saved: UTF-8, or else `utf-16-le` or `cp1252`.
    encoding: Option<String>,
    /// Adds `--set` for the ordering party and the date.
    preset: Option<Preset>,
    /// More flags.
    #[serde(default)]
    args: Vec<String>,
    /// Any status but 0 must leave no document.
    #[serde(default)]
    exit: i32,
    /// Words that the message must hold, in any letter case.
    #[serde(default)]
    stderr: Vec<String>,
    /// XPath 1.0 expressions on the document without its namespace, and their values as text.
    #[serde(default)]
    xpath: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Transfer,
    Debit,
}

impl Preset {
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Transfer => &[
                "debtor_name=Example Works",
                "debtor_iban=DE89370400440532013000",
                "debtor_bic=COBADEFFXXX",
                "execution_date=2031-03-10",
            ],
            Self::Debit => &[
                "creditor_name=Example Club",
                "creditor_iban=DE89370400440532013000",
                "creditor_bic=COBADEFFXXX",
                "creditor_id=DE98ZZZ09999999999",
                "collection_date=2031-03-10",
            ],
        }
    }
}

/// Goes on after a failure, so that one run names every case that fails.
fn run_file(area: &str) {
    let text = fs::read_to_string(testdata(&format!("cases/{area}.toml"))).unwrap();
    let file: CaseFile = toml::from_str(&text).unwrap();
    let word = env::var("PAYSORT_CASE").unwrap_or_default();
    let mut failed = Vec::new();
    for case in file.case.iter().filter(|case| case.name.contains(&word)) {
        assert_eq!(case.area, area, "{} is in the wrong file", case.name);
        if panic::catch_unwind(|| case.run()).is_err() {
            eprintln!("^ in the case {}", case.name);
            failed.push(&case.name);
        }
    }
    assert!(failed.is_empty(), "{} cases failed: {failed:#?}", failed.len());
}

impl Case {
    fn run(&self) {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command();
        command.args(["build", &self.save_input(&sandbox), "-o", "out.xml", "--created-at", CREATED_AT]);
        command.args(self.preset.into_iter().flat_map(Preset::fields).flat_map(|field| ["--set", field]));
        let outcome = Running::start(command.args(&self.args)).wait().exits(self.exit);
        self.stderr.iter().fold(outcome, |outcome, words| outcome.says(words));
        if self.exit == 0 {
            self.check_document(&sandbox);
        } else {
            assert!(!sandbox.has("out.xml"), "a refused job left a document");
        }
    }

    fn save_input(&self, sandbox: &Sandbox) -> String {
        let Some(text) = &self.input else {
            return sandbox.copy(&testdata("cases").join(self.file.as_ref().expect("an input or a file")));
        };
        let bytes = match self.encoding.as_deref() {
            None => text.as_bytes().to_vec(),
            Some("utf-16-le") => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some("cp1252") => encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
            Some(other) => panic!("no such encoding: {other}"),
        };
        let name = self.input_name.as_deref().unwrap_or("input.csv");
        sandbox.write(name, bytes);
        name.to_owned()
    }

    fn flag(&self, name: &str) -> Option<&str> {
        self.args.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str())
    }

    fn check_document(&self, sandbox: &Sandbox) {
        let format = self.flag("--format").unwrap_or("pain.001.001.09");
        let text = sandbox.read("out.xml");
        // The XPath crate's own parser keeps line breaks in attributes, which XML turns into spaces.
        let parsed = roxmltree::Document::parse(&text).expect("well-formed XML");
        if format != "xml" {
            let namespace = format!("urn:iso:std:iso:20022:tech:xsd:{format}");
            assert_eq!(parsed.root_element().tag_name().namespace(), Some(namespace.as_str()));
            schema::validate(&sandbox.path("out.xml"), format, self.flag("--profile").unwrap_or("sepa"));
            assert!(!sandbox.payments("out.xml").is_empty());
        }
        let package = sxd_document::Package::new();
        let document = package.as_document();
        document.root().append_child(without_namespace(parsed.root_element(), document));
        for (expression, expected) in &self.xpath {
            let found = sxd_xpath::evaluate_xpath(&document, expression).expect(expression);
            assert_eq!(&found.string(), expected, "{expression}");
        }
    }
}

fn without_namespace<'d>(node: roxmltree::Node, document: dom::Document<'d>) -> dom::Element<'d> {
    let element = document.create_element(node.tag_name().name());
    for attribute in node.attributes() {
        element.set_attribute_value(attribute.name(), attribute.value());
    }
    for child in node.children() {
        if child.is_element() {
            element.append_child(without_namespace(child, document));
        } else if child.is_text() {
            element.append_child(document.create_text(child.text().unwrap_or_default()));
        }
    }
    element
}
