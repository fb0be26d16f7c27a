use std::fmt::Write;

use super::super::walker::{MAX_DEPTH, MAX_TOKEN_BYTES, Step, Walker};
use super::{fault_of, file};
use crate::error::Result;

/// The document as `name@line(text)`.
fn walk(bytes: impl AsRef<[u8]>) -> Result<String> {
    let file = file(bytes);
    let (mut walker, mut out) = (Walker::open(file.path())?, String::new());
    while let Some(step) = walker.step()? {
        out += walker.text();
        if step == Step::Open {
            write!(out, "{}@{}(", walker.name(), walker.line()).unwrap();
            walker.attributes().for_each(|(name, value)| write!(out, "{name}={value};").unwrap());
        } else {
            out += ")";
        }
    }
    Ok(out)
}

#[test]
fn reads_every_spelling_of_text() {
    let xml = "\u{FEFF}<?xml version='1.0'?><?pi x?><p:a xmlns:p='u' b='1&amp;2'><!-- c\r\n -->\
        x&lt;&gt;&amp;&quot;&apos;&#252;&#x20AC;<![CDATA[<&]]>]]\r\n\r<b/><c >&#13;</c\n></p:a>\n";
    assert_eq!(walk(xml).unwrap(), "a@1(b=1&2;x<>&\"'ü€<&]]\n\nb@4()c@4(\r))");
}

#[test]
fn follows_the_declared_encoding_or_the_mark() {
    assert_eq!(walk(b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xFC</a>").unwrap(), "a@1(ü)");
    let text = "\u{FEFF}<?xml version='1.0' encoding='UTF-16'?><a>ü</a>";
    assert_eq!(walk(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), "a@1(ü)");
}

#[test]
fn refuses_what_is_not_well_formed_and_names_the_line() {
    let cases: &[(&[u8], &str, u64)] = &[
        (b"", "xml", 1),
        (b"amount,name\n1,x", "xml", 1),
        (b"<a>\n<b>", "xml", 2),
        (b"<a>\n<b", "xml", 2),
        (b"<a/>\n<a/>", "xml", 2),
        (b"<a/>\nx", "xml", 2),
        (b"<a/>&#32;", "xml", 1),
        (b"<a/><![CDATA[]]>", "xml", 1),
        (b"</a>", "xml", 1),
        (b"<a><b>\n</a></b>", "xml", 2),
        (b"<a></ab>", "xml", 1),
        (b"<a xmlns:p='u'><p:b></b><!-- enough for a key --></a>", "xml", 1),
        (b"<a xmlns:p='u'><p:b></bbb><!-- enough for a key --></a>", "xml", 1),
        (b"<a><b></c><!-- enough for a key --></a>", "xml", 1),
        (b"<a><SixteenLettersXY></SixteenLettersXZ></a>", "xml", 1),
        (b"<a>\n\n\x01</a>", "xml", 3),
        (b"<a><!--\n\x01--></a>", "xml", 2),
        (b"<a>\xEF\xBF\xBF</a>", "xml", 1),
        (b"<a>&#1;</a>", "xml", 1),
        (b"<a>&#xD800;</a>", "xml", 1),
        (b"<a b='&#1;'/>", "xml", 1),
        (b"<a b='&e;'/>", "xml", 1),
        (b"<a b='<'/>", "xml", 1),
        (b"<a b='1'c='2'/>", "xml", 1),
        (b"<a b='1' b='2'/>", "xml", 1),
        (b"<a b=1/>", "xml", 1),
        (b"<a p:b='1'/>", "xml", 1),
        (b"<a><p:b xmlns:p='u'/><p:b/></a>", "xml", 1),
        (b"<1a/>", "xml", 1),
        (b"<a>1 < 2</a>", "xml", 1),
        (b"<a>1 & 2</a>", "xml", 1),
        (b"<a>]]></a>", "xml", 1),
        (b"<a><!-- -- --></a>", "xml", 1),
        (b"\n<?xml version='1.0'?><a/>", "xml", 2),
        (b"<a>&nbsp;</a>", "entity", 1),
        (b"<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>", "doctype", 1),
        (b"<a>\n\xFC</a>", "encoding", 2),
        (b"<a/>\xC3", "encoding", 1),
        (b"<?xml version='1.0' encoding='no-such'?><a/>", "encoding", 1),
    ];
    for &(xml, kind, line) in cases {
        let shown = String::from_utf8_lossy(xml);
        let fault = fault_of(walk(xml).expect_err(&shown));
        assert_eq!((fault.kind.as_str(), fault.line), (kind, line), "{shown}: {fault}");
    }
}

#[test]
fn limits_depth_and_tokens() {
    let nested = |depth| "<a>".repeat(depth) + &"</a>".repeat(depth);
    let text = |bytes| format!("<a>{}</a>", "x".repeat(bytes));
    assert!(walk(nested(MAX_DEPTH)).is_ok() && walk(text(MAX_TOKEN_BYTES)).is_ok());
    let long = "x".repeat(10 * MAX_TOKEN_BYTES);
    for xml in [
        nested(MAX_DEPTH + 1),
        text(MAX_TOKEN_BYTES + 1),
        format!("<a>{}</a>", "&lt;".repeat(MAX_TOKEN_BYTES + 1)),
        format!("<a><!--{long}--></a>"),
        format!("<a b='{long}'/>"),
        format!("<a>&{long};</a>"),
        format!("<{long}>"),
    ] {
        assert_eq!(fault_of(walk(&xml).unwrap_err()).kind, "xml_limit", "{xml:.20}");
    }
}

/// A space in a tag sends it through `quick-xml`. The document is longer than the window.
#[test]
fn bare_tags_read_like_any_others_across_windows() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let (mut xml, mut expected, mut line) = ("<r>".to_owned(), "r@1(".to_owned(), 1);
    while xml.len() < 900_000 {
        let name = rng.choice(["a", "Nm", "Agt1", "FifteenLettersX", "SixteenLettersXY"]).unwrap();
        let (written, read) =
            rng.choice([("€€€", "€€€"), ("&amp;", "&"), ("\r\n", "\n"), ("]]", "]]")]).unwrap();
        write!(xml, "<{name}>{written}</{name}>").unwrap();
        write!(expected, "{name}@{line}({read})").unwrap();
        line += usize::from(read == "\n");
    }
    (xml, expected) = (xml + "</r>", expected + ")");
    assert!(walk(&xml).unwrap() == expected);
    assert!(walk(xml.replace('>', " >")).unwrap() == expected);
}

#[test]
fn no_change_of_one_byte_panics_and_no_cut_passes() {
    let xml =
        "<?xml version='1.0'?><p:a xmlns:p='u' b='ü'><!--c--><b>x&amp;&#65;<![CDATA[y]]></b><?p?></p:a>";
    for place in 0..xml.len() {
        assert!(walk(&xml.as_bytes()[..place]).is_err());
        for byte in *b"<>/!?&;'= ]-\xC3" {
            let mut changed = xml.as_bytes().to_vec();
            changed[place] = byte;
            walk(changed).map_err(fault_of).ok();
        }
    }
}
