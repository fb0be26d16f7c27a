use super::*;

fn rows(text: &str) -> Vec<String> {
    Reader::new().table(text).shown()
}

fn generic() -> Reader {
    Reader::with(|settings| settings.format = Format::Xml)
}

#[test]
fn quotes_and_line_ends() {
    let text =
        "\u{FEFF}\"id\",\"name\"\r\n1,\"a, b\"\r\n\r\n2,\"say \"\"hi\"\"\"\r3,\"x\r\ny\"\n4,5\" disk\n5,\"\"";
    assert_eq!(rows(text), ["2: 1|a, b", "4: 2|say \"hi\"", "5: 3|x\r\ny", "7: 4|5\" disk", "8: 5|"]);
}

#[test]
fn spaces_around_quotes_are_passed_over() {
    let text = "id, name\n1, \"a, b\" \n\"2\" , \"Big\" Joe\n \"\", \"\"\n3, \"open\n4,d\"\n";
    assert_eq!(rows(text), ["2: 1|a, b", "3: 2| \"Big\" Joe", "5: 3| \"open", "6: 4|d\""]);
}

#[test]
fn a_bad_row_keeps_its_cells() {
    let text = "id,name,amount\n1,a,1,250.00\n2,b\n3,\"Big\" Joe,5\n4,d,1,\n5,e,6\n";
    let expected = [
        "2: 1|a|1|250.00 !cell_count",
        "3: 2|b| !cell_count",
        "4: 3|\"Big\" Joe|5 !quote",
        "5: 4|d|1| !cell_count",
    ];
    assert_eq!(rows(text), [&expected[..], &["6: 5|e|6"]].concat());
}

#[test]
fn an_unclosed_quote_never_swallows_rows() {
    for later in ["3,c,text", "3,c,\"text\"", "3,\"c\",text", "3,c,\"\"", "3,c,\",text\"", "3,c,disk 5\""] {
        let text = format!("id,name,note\n1,a,x\n2,b,\"open\n{later}\n4,d,y\n");
        assert_eq!(Reader::new().stops(text), (3, "quote".into()), "{later}");
    }
    assert_eq!(Reader::new().stops("id,name\n1,a\n\""), (3, "quote".into()));
    assert_eq!(Reader::new().stops("id,name,\"iban\n1,a,b\n"), (1, "quote".into()));
    let long = format!("id,name\n1,\"a\n{}", "2,b\n".repeat(300_000));
    assert_eq!(Reader::new().stops(long), (2, "quote".into()));
}

#[test]
fn a_generic_table_may_hold_rows_in_a_cell() {
    assert_eq!(generic().table("id,note\n1,\"a\n2,b\"\n").shown(), ["2: 1|a\n2,b"]);
}

#[test]
fn separators_are_found() {
    for delimiter in [',', ';', '\t', '|'] {
        for header in ["id~name", "one~two", "\"one\"~\"two\""] {
            let table = Reader::new()
                .table(format!("{header}\n1~\"a,b;c|d\"\n2~e\n").replace('~', &delimiter.to_string()));
            assert_eq!(table.dialect.delimiter, Some(delimiter));
            assert_eq!(table.shown(), ["2: 1|a,b;c|d", "3: 2|e"]);
        }
    }
    assert_eq!(rows("Name, first, last;Sum\nA;1,50\nB;2,50\n"), ["2: A|1,50", "3: B|2,50"]);
    assert_eq!(rows("sep=:\r\nid:name\r\n1:a,b\r\n"), ["3: 1|a,b"]);
    assert_eq!(
        Reader::with(|settings| settings.delimiter = Some('^')).table("a^b\n1,2^3\n").shown(),
        ["2: 1,2|3"]
    );
    let error = Reader::with(|settings| settings.delimiter = Some('§')).read("a§b\n").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}

#[test]
fn titles_and_empty_rows_are_passed_over() {
    let text = "Run for \"March, week 2;;\niban;DE00;\n;;\n id ;name;amount\n1;a;2\n ; ;\n\"\";\"\";\"\"\n2;b;3\n;;\n\n;;";
    let table = Reader::new().table(text);
    assert_eq!(table.columns, ["id", "name", "amount"]);
    assert_eq!((table.dialect.header_line, table.dialect.title_rows), (4, 2));
    assert_eq!(table.shown(), ["5: 1|a|2", "8: 2|b|3"]);
    assert_eq!(rows(&format!("id,name\n1,a\n{}", ",\r\n".repeat(20_000))), ["2: 1|a"]);
}

#[test]
fn rows_are_never_taken_for_a_title() {
    let two_tables = "name,iban,amount\na,b,1\nid,name,iban,amount\n1,c,d,2\n";
    assert_eq!(Reader::new().table(two_tables).dialect.header_line, 1);
    assert_eq!(rows("field,type\nid,text\n"), ["2: id|text"]);
}

#[test]
fn columns_without_a_header() {
    assert_eq!(rows("id,name,,\n1,a,,\n2,b, ,\n"), ["2: 1|a", "3: 2|b"]);
    assert_eq!(rows("id,name,\n1,a\n2,b\n3,c,\n"), ["2: 1|a", "3: 2|b", "4: 3|c| !cell_count"]);
    assert_eq!(Reader::new().table(",id,id,\n,1,a,note\n").columns, ["column 1", "id", "id", "column 4"]);
    let late = format!("id,name,\n{}2,b,note\n", "1,a,\n".repeat(60));
    assert_eq!(rows(&late)[60], "62: 2|b|note !cell_count");
}

#[test]
fn files_without_rows() {
    for text in ["id,name", "id,name\r", "id,name\r\n,\n"] {
        assert!(rows(text).is_empty());
    }
    for text in ["", "\n\n", "\u{FEFF}", ";;;\n"] {
        assert_eq!(Reader::new().stops(text), (1, "no_header".into()));
    }
}

#[test]
fn rows_have_limits() {
    let longest = format!("id,name\r\n1,{}\r\n2,b\r\n", "x".repeat(MAX_ROW_BYTES - 2));
    assert_eq!(Reader::new().read(&longest).unwrap().rows.len(), 2);
    assert_eq!(Reader::new().stops(longest.replace("1,", "111,")), (2, "row_length".into()));
    assert_eq!(
        Reader::new().stops(format!("id,name\n1{}\n", ",".repeat(MAX_COLUMNS))),
        (2, "row_length".into())
    );
    assert_eq!(Reader::new().read(format!("id\n{}", "1\n".repeat(20_000))).unwrap().rows.len(), 20_000);
}

#[test]
fn agrees_with_the_csv_crate() {
    let pieces = ["a", "é€", ",", "\"", "\n", "\r\n", "\r", " ", "some longer text to cross a block"];
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (width, pieces) = (random.usize(1..8), &pieces[..]);
        let ends = [::csv::Terminator::CRLF, ::csv::Terminator::Any(b'\n'), ::csv::Terminator::Any(b'\r')];
        let styles = [::csv::QuoteStyle::Always, ::csv::QuoteStyle::Necessary];
        let mut builder = ::csv::WriterBuilder::new();
        builder.terminator(ends[random.usize(..3)]).quote_style(styles[random.usize(..2)]);
        let mut writer = builder.from_writer(Vec::new());
        writer.write_record(vec!["id"; width]).unwrap();
        let most = random.usize(..5);
        for _ in 0..random.usize(..40) {
            writer.write_record((0..width).map(|_| random_text(&mut random, pieces, most))).unwrap();
        }
        let bytes = writer.into_inner().unwrap();
        let records = ::csv::Reader::from_reader(&bytes[..]).into_records();
        let mut expected: Vec<Vec<_>> =
            records.map(|row| row.unwrap().iter().map(String::from).collect()).collect();
        expected.retain(|row| row.iter().any(|cell| !cell.trim_matches(' ').is_empty()));
        let table = generic().chunks_of(random.usize(1..400)).read(&bytes).unwrap();
        assert!(table.rows.iter().all(|row| row.defect.is_none()), "seed {seed}");
        assert_eq!(table.rows.into_iter().map(|row| row.cells).collect::<Vec<_>>(), expected, "seed {seed}");
    }
}

/// Any text is refused, or read as the `csv` crate reads it wherever no defect is reported.
#[test]
fn fuzzed_text_is_never_misread() {
    let pieces = [
        "a",
        "b,c",
        ",",
        ",",
        "\"",
        "\"x\"",
        "\n",
        "\np,q,r\n",
        "\r\n",
        "\r",
        "ü",
        "0123456789012345678901234567",
    ];
    let mut read = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = format!("id,name,iban\n{}", random_text(&mut random, &pieces, 40));
        let outcome = generic().read(&text);
        let in_small_chunks = generic().chunks_of(random.usize(1..100)).read(&text);
        assert_eq!(
            outcome.as_ref().map_err(|e| e.faults()),
            in_small_chunks.as_ref().map_err(|e| e.faults())
        );
        let Ok(table) = outcome else { continue };
        let records = ::csv::ReaderBuilder::new().flexible(true).from_reader(text.as_bytes()).into_records();
        let expected: Vec<_> = records.map(Result::unwrap).filter(|row| !row.as_slice().is_empty()).collect();
        assert_eq!(table.rows.len(), expected.len(), "{text:?}");
        for (row, expected) in table.rows.iter().zip(expected).filter(|(row, _)| row.defect.is_none()) {
            assert_eq!(expected, row.cells, "{text:?}");
            read += 1;
        }
    }
    assert!(read > 1000);
}

/// Damage anywhere, the header too, has the same outcome for every size of chunk, and no panic.
#[test]
fn fuzzed_files_read_the_same_in_any_chunks() {
    let valid =
        "sep=;\r\nTitle;;\r\nid;name;amount;\r\n1; \"a;b\" ;2;\r\n;;;\r\n2;\"x\ny \"\"é\"\"\";3;\r\n3;c;4;";
    let pieces = ["\"", " \"", "\" ", ";", ",", "\t", "\r", "\n", " ", "\0", "é"];
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes = mutated(&mut random, valid, &pieces);
        let [whole, in_pieces] = [CHUNK_BYTES, random.usize(1..40)]
            .map(|size| Reader::new().chunks_of(size).read(&bytes).map_err(|error| error.to_string()));
        assert_eq!(whole, in_pieces, "seed {seed}");
    }
}
