//! Files that people bring and that cannot be read, each with its name and its cure.

use super::Defect;
use super::json;

pub(super) const SAVE_AS: &str = "open it in a spreadsheet and save it as .xlsx or CSV";
pub(super) const UNPACK: &str = "unpack it first";
const EXPORT: &str = "export the rows as CSV, JSON Lines or .xlsx";

/// The first bytes of a kind of file, what to call it, and what to do.
const SIGNATURES: [(&[u8], &str, &str); 11] = [
    (
        b"\xD0\xCF\x11\xE0",
        "an old .xls workbook, or a workbook with a password",
        "open it in a spreadsheet and save it as .xlsx without a password, or as CSV",
    ),
    (b"PK\x03\x04", "a compressed workbook or archive", UNPACK),
    (b"\xFD7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh91AY", "compressed with bzip2", UNPACK),
    (b"7z\xBC\xAF", "a 7z archive", UNPACK),
    (b"PAR1\x15", "a Parquet file", EXPORT),
    (b"%PDF-", "a PDF file", EXPORT),
    (b"<?xml", "an XML document", EXPORT),
    (b"<Document", "an XML document", EXPORT),
    (b"<!doctype", "a web page", SAVE_AS),
    (b"<html", "a web page", SAVE_AS),
];

pub(super) fn named(what: &str, cure: &'static str) -> Defect {
    Defect::new("file_type", format!("this file is {what}, which cannot be read"), cure)
}

/// Looks at the start of what should be CSV or JSON Lines.
pub(super) fn refuse(head: &[u8]) -> Result<(), Defect> {
    let head = head.trim_ascii_start();
    let starts_with =
        |start: &[u8]| head.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start));
    if let Some((_, what, cure)) = SIGNATURES.into_iter().find(|(start, ..)| starts_with(start)) {
        return Err(named(what, cure));
    }
    if head.strip_prefix(b"[").is_some_and(json::starts_with_object) {
        return Err(named("one JSON array", "write one object on each line, as jq -c '.[]' does"));
    }
    if head.iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).any(|&byte| byte == 0) {
        let cure = format!(
            "if it is UTF-16 without a byte order mark, give --encoding utf-16le; otherwise {EXPORT}"
        );
        return Err(Defect::new("encoding", "this file is not UTF-8 text", cure));
    }
    Ok(())
}
