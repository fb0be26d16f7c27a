use std::io::Write;

use super::*;

/// The parts of a workbook. Style 1 is a date, 2 is `00000`, and 3 a time.
#[derive(Clone, Default)]
struct Book {
    properties: &'static str,
    /// The attributes of each sheet, and its rows.
    sheets: Vec<(&'static str, String)>,
    texts: String,
}

impl Book {
    fn of(rows: impl Into<String>) -> Self {
        Self { sheets: vec![("name=\"Sheet1\"", rows.into())], ..Self::default() }
    }

    fn bytes(&self) -> Vec<u8> {
        let relation = |id: &str, kind, to: &str| {
            format!(r#"<Relationship Id="{id}" Type="urn:x/{kind}" Target="{to}"/>"#)
        };
        let mut relations =
            relation("s", "styles", "styles.xml") + &relation("t", "sharedStrings", "/xl/texts.xml");
        let (mut list, mut parts) = (String::new(), Vec::new());
        for (index, (attributes, rows)) in self.sheets.iter().enumerate() {
            relations += &relation(&index.to_string(), "worksheet", &format!("../xl/{index}.xml"));
            list += &format!(r#"<sheet {attributes} r:id="{index}"/>"#);
            let prefix = if rows.starts_with("<x:") { "x:" } else { "" };
            let xml = format!(
                "\u{FEFF}<worksheet><{prefix}sheetData>{rows}</{prefix}sheetData><rowBreaks/></worksheet>"
            );
            parts.push((format!("xl/{index}.xml"), xml));
        }
        let styles = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
            <cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>
            <cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="164"/><xf numFmtId="20"/></cellXfs></styleSheet>"#;
        parts.extend([
            ("_rels/.rels".into(), format!("<R>{}</R>", relation("w", "officeDocument", "xl/workbook.xml"))),
            ("xl/_rels/workbook.xml.rels".into(), format!("<R>{relations}</R>")),
            (
                "xl/workbook.xml".into(),
                format!("<w><workbookPr {}/><sheets>{list}</sheets></w>", self.properties),
            ),
            ("xl/Styles.xml".into(), styles.into()),
            ("xl/texts.xml".into(), format!("<sst>{}</sst>", self.texts)),
        ]);
        zip(&parts)
    }
}

fn zip(parts: &[(String, String)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, content) in parts {
        let file = archive.new_file(name.as_str()).compression_method(rawzip::CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().unwrap();
        let mut writer =
            config.wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::default()));
        writer.write_all(content.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

/// Rows of text cells, from lines such as `a|b`.
fn text_rows(lines: &str) -> String {
    let cell = |text| format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#);
    lines
        .lines()
        .map(|line| format!("<row>{}</row>", line.split('|').map(cell).collect::<String>()))
        .collect()
}

/// Reads one cell, by the simple and by the general parser.
fn cell(book: &Book, xml: &str) -> (String, CellKind) {
    let rows =
        format!("{}<row>{xml}<c><v>1</v></c></row><row> {xml}<c><v>1</v></c></row>", text_rows("id|name"));
    let rows = Reader::new().table(Book { sheets: Book::of(rows).sheets, ..book.clone() }.bytes()).rows;
    assert_eq!((&rows[0].cells, &rows[0].kinds), (&rows[1].cells, &rows[1].kinds));
    (rows[0].cells[0].clone(), rows[0].kinds[0])
}

#[test]
fn numbers_lose_their_noise_and_nothing_else() {
    let numbers = [
        ("1100.0999999999999", "1100.1"),
        ("7.0000000000000007E-2", "0.07"),
        ("12.300000000000068", "12.3"),
        ("12.299999999", "12.3"),
        ("12.305", "12.305"),
        ("33.333333333333336", "33.3333333333333"),
        ("12.3000001", "12.3000001"),
        ("1E-9", "0.000000001"),
        ("999999999.99000001", "999999999.99"),
        ("-45.1", "-45.1"),
        ("4711.0", "4711"),
        ("2.031E+11", "203100000000"),
        ("203100000000017", "203100000000017"),
    ];
    for (stored, shown) in numbers {
        assert_eq!(
            cell(&Book::default(), &format!("<c><v>{stored}</v></c>")),
            (shown.into(), CellKind::Number)
        );
    }
}

#[test]
fn each_kind_of_cell() {
    use CellKind::*;
    let texts = "<si><t>a_x000D_b_x005F_x0041_</t></si><si/>\
        <si><r><rPr><b/></rPr><t>R&amp;</t></r><r><t xml:space=\"preserve\"> D&#233;</t></r><rPh><t>no</t></rPh></si>";
    let book = Book { texts: texts.into(), ..Book::default() };
    let cells = [
        ("<c t=\"s\"><v>0</v></c>", "a\rb_x0041_", Text),
        ("<c t=\"s\"><v>1</v></c>", "", Text),
        ("<c t=\"s\"><v>2</v></c>", "R& Dé", Text),
        ("<c t=\"s\"><v/></c>", "", Text),
        ("<c s=\"1\"/>", "", Text),
        ("<c><v>1.23456789012346E+17</v></c>", "123456789012346000", RoundedNumber),
        ("<c s=\"2\"><v>1067</v></c>", "01067", Number),
        ("<c s=\"1\"><v>47917</v></c>", "2031-03-10", Date),
        ("<c s=\"1\"><v>47917.3125</v></c>", "2031-03-10T07:30:00", Date),
        ("<c s=\"1\"><v>47916.999999999993</v></c>", "2031-03-10", Date),
        ("<c s=\"1\"><v>59</v></c>", "1900-02-28", Date),
        ("<c s=\"1\"><v>20310310</v></c>", "20310310", Number),
        ("<c s=\"3\"><v>0.5</v></c>", "12:00:00", Text),
        ("<c t=\"d\"><v>2031-03-10T00:00:00.000Z</v></c>", "2031-03-10", Date),
        ("<c t=\"b\"><v>1</v></c>", "true", Text),
        ("<c t=\"e\"><f>A1</f><v>#REF!</v></c>", "#REF!", Unusable),
        ("<c><f t=\"shared\" si=\"0\"/><v>2</v></c>", "2", Number),
        ("<c t=\"str\"><f>A1&amp;B1</f><v></v></c>", "", Text),
        ("<c><f>A1*2</f><v></v></c>", "=A1*2", Unusable),
        ("<c t=\"str\"><f>A1</f></c>", "=A1", Unusable),
    ];
    for (xml, text, kind) in cells {
        assert_eq!(cell(&book, xml), (text.into(), kind), "{xml}");
    }
    let from_1904 = Book { properties: "date1904=\"1\"", ..book };
    assert_eq!(cell(&from_1904, "<c s=\"1\"><v>46455</v></c>").0, "2031-03-10");
}

#[test]
fn titles_empty_rows_and_hidden_rows() {
    let rows = text_rows("Run for March\n\nid|name\n1|a\n | ")
        + r#"<row r="8" hidden="1"><c r="B8"><v>2</v></c></row><row hidden="1"/><row hidden="false"><c><v>3</v></c></row>"#
        + &"<row ht=\"20\"/>".repeat(5000);
    let table = Reader::new().table(Book::of(&rows).bytes());
    assert_eq!((table.dialect.header_line, table.dialect.title_rows), (3, 1));
    assert_eq!(table.shown(), ["4: 1|a", "8: |2 !hidden_row", "10: 3|"]);
    let prefixed = rows.replace('<', "\n<x:").replace("\n<x:/", "</x:");
    assert_eq!(Reader::new().table(Book::of(prefixed.trim()).bytes()), table);
}

#[test]
fn cells_beside_the_table() {
    let rows = text_rows("id|name\n1|a|near")
        + r#"<row><c><v>2</v></c><c r="Z3"><v>7</v></c></row><row><c r="Y4"><v>3</v></c><c><v>8</v></c></row>"#
        + r#"<row r="1048576"><c r="XFD1048576"><v>9</v></c></row>"#;
    let defects = |table: &Table| table.rows.iter().map(|row| row.defect.is_some()).collect::<Vec<_>>();
    let table = Reader::new().table(Book::of(&rows).bytes());
    assert_eq!(table.columns, ["id", "name", "column 3"]);
    assert_eq!(defects(&table), [false, false, true]);
    let generic = Reader::with(|settings| settings.format = Format::Xml).table(Book::of(&rows).bytes());
    assert_eq!(defects(&generic), [false, true, true, true]);
}

#[test]
fn the_sheet_is_plain_or_named() {
    let payments = |id| text_rows(&format!("id|name|amount\n{id}|a|1"));
    let mut book = Book::default();
    book.sheets.push(("name=\"Notes\"", text_rows("Read me\nfirst")));
    book.sheets.push(("name=\"Old\" state=\"hidden\"", payments(1)));
    book.sheets.push(("name=\"Template\"", text_rows("id|name|amount|iban")));
    book.sheets.push(("name=\"März\"", payments(2)));
    book.sheets.push(("name=\"Empty\"", String::new()));
    let table = Reader::new().table(book.bytes());
    assert_eq!(table.shown(), ["2: 2|a|1"]);
    assert_eq!(
        (table.dialect.sheet.unwrap(), table.dialect.other_sheets),
        ("März".into(), vec!["Notes".into(), "Old".into()])
    );
    book.sheets.push(("name=\"April\"", payments(3)));
    assert!(
        Reader::new()
            .read(book.bytes())
            .unwrap_err()
            .message()
            .contains("\"März\", \"April\"; name one with --sheet")
    );
    let named = |name: &str| Reader::with(|settings| settings.sheet = Some(name.into())).read(book.bytes());
    assert_eq!(named("APRIL").unwrap().shown(), ["2: 3|a|1"]);
    assert!(named("Template").unwrap().rows.is_empty());
    assert_eq!(named("May").unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(named("Empty").unwrap_err().faults().first[0].kind, "no_header");
}

#[test]
fn texts_beyond_the_memory_go_to_a_file() {
    let mut random = fastrand::Rng::with_seed(1);
    let text = |index: usize| format!("é{index}{}", "x".repeat(index % 50));
    let indices: Vec<_> = (0..5000).chain((0..2000).map(|_| random.usize(..5000))).collect();
    let rows: String =
        indices.iter().map(|index| format!("<row><c t=\"s\"><v>{index}</v></c></row>")).collect();
    let texts = (0..5000).map(|index| format!("<si><t>{}</t></si>", text(index))).collect();
    let book = Book { texts, ..Book::of(text_rows("id") + &rows) };
    let small = Reader { memory: 16 << 10, ..Reader::new() };
    let read = small.read(book.bytes()).unwrap().rows;
    assert!(read.into_iter().map(|row| row.cells.concat()).eq(indices.into_iter().map(text)));
    assert_eq!(small.identity(book.bytes()), Reader::new().identity(book.bytes()));
    assert_ne!(
        small.identity(book.bytes()),
        small.identity(Book { texts: book.texts.replace("é4999", "e"), ..book.clone() }.bytes())
    );
    let missing = Book { sheets: Book::of(text_rows("id") + &rows.replace("4999", "5000")).sheets, ..book };
    assert_eq!(small.stops(missing.bytes()), (5001, "damaged_file".into()));
}

#[test]
fn bombs_and_other_archives_are_refused() {
    let one = |name: &str, content: &str| zip(&[(name.into(), content.into())]);
    let binary = r#"<R><Relationship Type="a/officeDocument" Target="xl/workbook.bin"/></R>"#;
    let files = [
        (Book::of("<row/>".repeat(3 << 20)).bytes(), "zip bomb"),
        (Book::of(text_rows(&"x".repeat(2 << 20))).bytes(), "longer than"),
        (one("_rels/.rels", &"<a>".repeat(1000)), "too much"),
        (one("_rels/.rels", binary), ".xlsb"),
        (one("content.xml", ""), ".ods"),
        (one("payments.csv", ""), "no workbook"),
    ];
    for (bytes, words) in files {
        assert!(Reader::new().fault(bytes).problem.contains(words), "{words}");
    }
}

#[test]
fn a_damaged_archive_is_refused_or_read_the_same() {
    let bytes = Book::of(text_rows("id|name\n1|a\n2|b") + "<row><c s=\"1\"><v>47917</v></c></row>").bytes();
    let rows = Reader::new().table(&bytes).rows;
    for at in 4..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        match Reader::new().read(damaged) {
            Ok(table) => assert_eq!(table.rows, rows, "byte {at}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Data, "byte {at}: {error}"),
        }
    }
    assert_eq!(Reader::new().fault(&bytes[..bytes.len() / 2]).kind, "damaged_file");
}

/// A line break after `<row` keeps a row from the simple parser.
#[test]
fn fuzzed_rows_read_the_same_by_both_parsers() {
    let row = r#" r="2" ht="15"><c r="A2" s="1"><v>47917</v></c><c r="C2" t="s"><f>A1</f><v>0</v></c><c t="inlineStr"><is><t>é</t></is></c><c r="F2"/></row>"#;
    let pieces = [
        "<",
        ">",
        "\"",
        "/",
        " ",
        "1",
        "9",
        "B",
        "e",
        ".",
        "&amp;",
        "<c/>",
        "</c>",
        "<v>",
        " hidden=\"1\"",
        "<!--",
        "_x0041_",
    ];
    let mut read = 0;
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let row = String::from_utf8_lossy(&mutated(&mut random, row, &pieces)).into_owned();
        let [simple, general] = ["", "\n"].map(|space| {
            let rows = format!("{}<row{space} a=\"\"{row}", text_rows("id|a|b|c|d|e"));
            Reader::new().read(Book { texts: "<si><t>x</t></si>".into(), ..Book::of(rows) }.bytes()).ok()
        });
        // The simple parser does not check what it has no use for, so it may take more.
        if general.is_some() {
            assert_eq!(simple, general, "{row}");
        }
        read += usize::from(general.is_some());
    }
    assert!(read > 50);
}
