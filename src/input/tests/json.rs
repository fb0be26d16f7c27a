use serde_json::Value;

use super::*;

fn rows(text: &str) -> Vec<String> {
    Reader::new().table(text).shown()
}

#[test]
fn values_keep_their_text() {
    let text = r#"{"id":9007199254740993,"amount":16.080,"name":null}
{ "name" : "Caf\u00e9 \"A\"", "amount": 1.25e2, "id": true }

{"id": {"a": [1]}, "amount": -0.5, "name": "x"}
{"id":null,"name":""}
{}"#;
    let table = Reader::new().table(text);
    assert_eq!(
        (table.dialect.kind, &table.columns),
        (Kind::JsonLines, &vec!["id".into(), "amount".into(), "name".into()])
    );
    assert_eq!(
        table.shown(),
        ["1: 9007199254740993|16.080|", "2: true|125|Café \"A\"", "4: {\"a\": [1]}|-0.5|x"]
    );
    assert_eq!(table.rows[1].kinds, [CellKind::Text, CellKind::Number, CellKind::Text]);
    assert_eq!(table.rows[2].kinds, [CellKind::Unusable, CellKind::Number, CellKind::Text]);
}

#[test]
fn late_keys_come_in_order_with_any_number_of_threads() {
    let line = |number: usize| format!("{{\"id\":{number},\"k{}\":\"x\",\"a{0}\":1}}\n", 9 - number / 6000);
    let text: String = (0..30_001).map(line).collect();
    let columns =
        || Reader::new().with_source(text.as_bytes(), |source| Ok(source.columns().join(" "))).unwrap();
    assert_eq!(columns(), "id k9 a9 k8 a8 k7 a7 k6 a6 k5 a5 k4 a4");
    assert_eq!(rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(columns), columns());
}

#[test]
fn a_bad_line_is_kept_whole() {
    let text = "{\"id\":1,\"id\":2}\n{\"id\":3,\"cut\":\"x\n{\"id\":4}{\"id\":5}\n[6]\n{\"id\":7}\n";
    let expected = [
        "1: 1|{\"id\":1,\"id\":2} !repeated_key",
        "2: 3|{\"id\":3,\"cut\":\"x !json",
        "3: 4|{\"id\":4}{\"id\":5} !json",
        "4: |[6] !json",
        "5: 7",
    ];
    assert_eq!(rows(text), expected);
    assert_eq!(rows("# March\n{\"id\":1}\n"), ["1: |# March !json", "2: 1"]);
}

#[test]
fn limits_hold() {
    let deep = format!("{{\"id\":1}}\n{{\"id\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(Reader::new().read(deep).unwrap().rows[1].defect.as_ref().unwrap().kind(), "json");
    assert_eq!(
        Reader::new().stops(format!("{{\"id\":\"{}\"}}", "x".repeat(2 << 20))),
        (1, "row_length".into())
    );
    let many_keys: String = (0..5000).map(|key| format!("{{\"{key}\":1}}\n")).collect();
    assert_eq!(Reader::new().read(many_keys).unwrap_err().faults().first[0].line, 4097);
    assert_eq!(Reader::new().stops("{\n  \"id\": 1\n}\n"), (1, "json".into()));
}

#[test]
fn fuzzed_lines_agree_with_serde_json() {
    let long = "a text that is long enough to need a second block of sixty-four bytes";
    let valid = format!(r#"{{"id":"P-1","name": "{long}", "amount":-10.50,"iban":null,"é":true,"n":0}}"#);
    let pieces = [
        "\"",
        "\\",
        "\\\"",
        ",",
        ":",
        "{",
        "}",
        "[]",
        " ",
        "\t",
        "0",
        "e1",
        ".",
        "null",
        "\"id\":1,",
        "\\u0069",
    ];
    let (mut good, mut bad) = (0, 0);
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let lines = (0..100).filter_map(|_| String::from_utf8(mutated(&mut random, &valid, &pieces)).ok());
        let lines: Vec<_> =
            [valid.clone()].into_iter().chain(lines.filter(|line| !line.contains(['\n', '\r']))).collect();
        let table = Reader::new().chunks_of(random.usize(1..2000)).read(lines.join("\n")).unwrap();
        assert_eq!(table.rows.len(), lines.len());
        for (row, line) in table.rows.iter().zip(&lines) {
            match (serde_json::from_str(line), &row.defect) {
                (Ok(Value::Object(object)), None) => {
                    assert!(object.keys().all(|key| table.columns.contains(key)), "{line}");
                    for (key, cell) in table.columns.iter().zip(&row.cells) {
                        match object.get(key).unwrap_or(&Value::Null) {
                            Value::Null => assert_eq!(cell, "", "{line}"),
                            Value::String(text) => assert_eq!(cell, text, "{line}"),
                            Value::Number(number) => assert_eq!(cell.parse().ok(), number.as_f64(), "{line}"),
                            other => {
                                assert_eq!(&serde_json::from_str::<Value>(cell).unwrap(), other, "{line}")
                            }
                        }
                    }
                    good += 1;
                }
                (Ok(Value::Object(_)), Some(defect)) => assert_eq!(defect.kind(), "repeated_key", "{line}"),
                (_, defect) => {
                    assert!(defect.is_some(), "{line}");
                    bad += 1;
                }
            }
        }
    }
    assert!(good > 1000 && bad > 1000);
}
