//! Encodings, compression, and files that are no table.

use std::io::Write;

use super::*;

const TEXT: &str = "id\tname\r\n1\tCafé – 5 €\r\n2\tb\r\n";
const ROWS: [&str; 2] = ["2: 1|Café – 5 €", "3: 2|b"];

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn encoded(label: &str) -> Reader {
    Reader::with(|settings| settings.encoding = Some(label.into()))
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = utf16(&format!("\u{FEFF}{TEXT}"), to_bytes);
        assert_eq!(Reader::new().table(&bytes).shown(), ROWS);
        assert_eq!(encoded("windows-1252").table(gzip(&bytes)).shown(), ROWS);
        assert_eq!(Reader::new().stops(&bytes[..bytes.len() - 3]), (3, "encoding".into()));
    }
}

#[test]
fn other_encodings_are_named_and_never_guessed() {
    let (bytes, ..) = encoding_rs::WINDOWS_1252.encode(TEXT);
    let table = encoded("cp1252").table(&bytes);
    assert_eq!(
        (table.shown(), table.dialect.encoding),
        (ROWS.map(String::from).into(), Some("windows-1252"))
    );
    let fault = Reader::new().fault(&bytes);
    assert_eq!((fault.line, fault.value.as_str()), (2, "1\tCaf\u{FFFD}"));
    assert!(fault.cure.contains("--encoding"));
    assert_eq!(Reader::new().stops(b"\nid,Empf\xE4nger\n1,a\n"), (2, "encoding".into()));
    let unmarked = utf16(TEXT, u16::to_le_bytes);
    assert!(Reader::new().fault(&unmarked).cure.contains("--encoding utf-16le"));
    assert_eq!(encoded("utf-16le").table(&unmarked).shown(), ROWS);
    assert_eq!(encoded("ebcdic").read(TEXT).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn long_text_is_converted_across_buffers() {
    let text = format!("\u{FEFF}id,name\n{}", "1,Ł😀€\n".repeat(40_000));
    assert_eq!(
        Reader::new().read(utf16(&text, u16::to_le_bytes)).unwrap().rows,
        Reader::new().read(&text).unwrap().rows
    );
}

#[test]
fn every_member_of_a_compressed_file_is_read() {
    let (first, second) = TEXT.as_bytes().split_at(15);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    for bytes in [[gzip(first), gzip(second)].concat(), [zstd(first), zstd(second)].concat()] {
        assert_eq!(Reader::new().table(&bytes).shown(), ROWS);
        assert_eq!(Reader::new().fault(&bytes[..bytes.len() - 2]).kind, "damaged_file");
    }
    assert_eq!(Reader::new().table(gzip("{\"id\":1}")).shown(), ["1: 1"]);
}

#[test]
fn damage_after_the_sample_is_found() {
    let mut bytes = gzip(format!("id,name\n{}", "1,a name of some length\n".repeat(30_000)));
    let checksum = bytes.len() - 6;
    bytes[checksum] ^= 1;
    assert_eq!(Reader::new().read(bytes).unwrap_err().faults().first[0].kind, "damaged_file");
}

#[test]
fn zstd_that_starts_with_a_skippable_frame_is_packed() {
    let frame = zstd::encode_all(&b"a,b\n"[..], 1).unwrap();
    assert!(crate::input::is_packed(&[b"\x50\x2A\x4D\x18\0\0\0\0", &frame[..]].concat()));
}

#[test]
fn a_zstd_window_must_fit_the_memory() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(24).unwrap();
    encoder.write_all(TEXT.as_bytes()).unwrap();
    let bytes = encoder.finish().unwrap();
    assert!(Reader::new().fault(&bytes).cure.contains("--memory"));
    assert_eq!(Reader { memory: 16 << 20, ..Reader::new() }.table(&bytes).shown(), ROWS);
}

#[test]
fn endless_emptiness_is_refused() {
    for filler in ["\n", " "] {
        let bytes = gzip(format!("id,name\n1,a\n{}", filler.repeat(3 << 20)));
        assert_eq!(Reader::new().read(bytes).unwrap_err().faults().first[0].kind, "row_length");
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    let files: [(&[u8], &str); 4] = [
        (b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1\0\0", ".xls"),
        (b"[\n  {\"id\": 1}\n]", "JSON array"),
        (b"<?xml version=\"1.0\"?><Document/>", "XML"),
        (b"<HTML><table>", "web page"),
    ];
    for (bytes, name) in files {
        assert!(Reader::new().fault(bytes).problem.contains(name), "{name}");
    }
}

#[test]
fn a_missing_file_is_a_wrong_command() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, scratch) = (&Settings::default(), folder.path());
    let opening = Opening {
        settings,
        memory: 8 << 20,
        scratch,
        scratch_cap: None,
        chunk_bytes: 64,
        is_known_header: &|_| false,
    };
    for path in [scratch, &scratch.join("missing.csv")] {
        assert_eq!(Source::open(path, "it", &opening).err().unwrap().kind(), ErrorKind::Usage);
    }
}

#[test]
fn chunks_differ_where_their_rows_would() {
    let identity = |text| Reader::new().identity(text);
    assert_eq!(identity("id,name\n1,a\n"), identity("id,name\r\n1,a\n"));
    for other in ["name,id\n1,a\n", "id,name\n\n1,a\n", "id,name\n1,b\n"] {
        assert_ne!(identity("id,name\n1,a\n"), identity(other));
    }
}
