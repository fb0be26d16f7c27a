//! Reading by shapes tells just what the plain way does.

use std::fmt::Write;
use std::io::Cursor;

use fastrand::Rng;

use super::super::shapes::Shapes;
use super::super::{Note, PainEvent, PainReader, Part};
use crate::error::Flaw;

const NAMESPACE: &str = "urn:iso:std:iso:20022:tech:xsd:pain.008.001.08";

/// `(a|b)` is one of the two, and mostly the first. `~` is where a writer may break the line, `#` a text.
const BLOCK: &str = "~<PmtInf(| xmlns='u'| xmlns:p='u')>~<PmtInfId>#</PmtInfId><PmtMtd>(DD|TRF)</PmtMtd>\
    (|<BtchBookg>1</BtchBookg>)(|~<PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf>)\
    ~<ReqdColltnDt>(2031-03-10|2031-03-10Z|soon)</ReqdColltnDt>~<Cdtr><Nm>#</Nm>\
    (|<PstlAdr><AdrLine>#</AdrLine><AdrLine>#</AdrLine><AdrLine>#</AdrLine></PstlAdr>)</Cdtr>\
    <CdtrAcct><Id><IBAN>#</IBAN></Id></CdtrAcct><CdtrAgt><FinInstnId><BICFI>#</BICFI></FinInstnId></CdtrAgt>\
    (|<ChrgBr>SLEV</ChrgBr>)";
const PAYMENT: &str = "~<DrctDbtTxInf(|/><DrctDbtTxInf| a='1')>~<PmtId>(|<InstrId>#</InstrId>)~<EndToEndId>#</EndToEndId>~</PmtId>\
    (|<PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl><SvcLvl><Cd>URGP</Cd></SvcLvl></PmtTpInf>)\
    ~<InstdAmt( Ccy=\"EUR\"| Ccy='CHF'|)>(1.50| 7 |x)</InstdAmt>(|<ChrgBr>SLEV</ChrgBr>|<!-- # -->|<Odd/>|x)\
    (|<DrctDbtTx><MndtRltdInf>~<AmdmntInfDtls><OrgnlMndtId>#</OrgnlMndtId></AmdmntInfDtls></MndtRltdInf></DrctDbtTx>)\
    ~<DbtrAgt>(<FinInstnId><BICFI>#</BICFI></FinInstnId>|<FinInstnId/>)</DbtrAgt>~<Dbtr><Nm>#</Nm>\
    (|<PstlAdr><AdrLine>#</AdrLine>~<AdrLine>#</AdrLine></PstlAdr>|<CtctDtls><Nm>#</Nm></CtctDtls>)</Dbtr>\
    (~<DbtrAcct><Id><IBAN>#</IBAN></Id></DbtrAcct>|)\
    (|<RmtInf><Ustrd>#</Ustrd></RmtInf>|<RmtInf><Ustrd>#</Ustrd><Ustrd>#</Ustrd></RmtInf>|<Dbtr/>)~</DrctDbtTxInf>";
#[rustfmt::skip]
const ODD_TEXTS: [&str; 12] = [
    "", " ", "a&amp;b", "<![CDATA[a]]>", "a<!--b-->", "a\nb", "a\r", "a]", "a>b", "€ü", "<b/>",
    "longer than any id or account may be",
];

fn spell(pattern: &str, rng: &mut Rng, odds: u32, line_break: &str, xml: &mut String) {
    for (index, piece) in pattern.split(['(', ')']).enumerate() {
        let choices: Vec<_> = piece.split('|').collect();
        let is_odd = index % 2 == 1 && rng.u32(..odds) == 0;
        for c in choices[if is_odd { rng.usize(..choices.len()) } else { 0 }].chars() {
            match c {
                '~' => xml.push_str(line_break),
                '#' if rng.u32(..odds * 4) == 0 => xml.push_str(rng.choice(ODD_TEXTS).unwrap()),
                '#' => write!(xml, "T{}", rng.u32(..100_000)).unwrap(),
                _ => xml.push(c),
            }
        }
    }
}

fn document(rng: &mut Rng, bytes: usize) -> String {
    let (odds, line_break) = (rng.choice([2, 8, 40]).unwrap(), rng.choice(["", "\n  ", "\r\n\t"]).unwrap());
    let mut xml = format!("<Document xmlns='{NAMESPACE}'><CstmrDrctDbtInitn>");
    while xml.len() < bytes {
        spell(BLOCK, rng, odds, line_break, &mut xml);
        (0..rng.usize(..6)).for_each(|_| spell(PAYMENT, rng, odds, line_break, &mut xml));
        spell("(|<ChrgBr>SLEV</ChrgBr>)~</PmtInf>", rng, odds, line_break, &mut xml);
    }
    xml += "</CstmrDrctDbtInitn></Document>";
    if rng.bool() {
        let prefixed = xml.replace('<', "<p:").replace("<p:/", "</p:").replace("<p:!", "<!");
        xml = prefixed.replacen("xmlns", "xmlns:p", 1);
    }
    xml
}

/// Every value of a part, with its element and its line.
fn describe(part: Part, columns: &[String]) -> String {
    let flaw = || Flaw::new("", "", "");
    let fields = columns.iter().enumerate().filter(|(index, _)| part.stated_columns() >> index & 1 != 0);
    let fields = fields.map(|(_, column)| part.field_named(column).unwrap());
    let notes = [Note::BlockId, Note::ServiceLevel, Note::Amendment];
    let notes = notes.into_iter().filter(|&note| !part.note(note).is_empty());
    let fields = fields.map(|field| (part.field_fault(field, flaw()), part.is_flawed(field)));
    let notes = notes.map(|note| (part.note_fault(note, flaw()), part.sound_note(note).is_none()));
    let surplus = part.has_surplus().then(|| (part.surplus_fault(flaw()), true));
    let values =
        fields.chain(notes).chain(surplus).map(|(at, is_flawed)| (at.line, at.column, at.value, is_flawed));
    format!("{:?} {:?}", part.place(), Vec::from_iter(values))
}

fn events(xml: &[u8], shapes: Option<Shapes>) -> Vec<String> {
    let mut reader = PainReader::new("in.xml", Cursor::new(xml.to_vec())).unwrap();
    if shapes.is_some() {
        reader.read_ahead();
    }
    let (columns, mut events) = (reader.columns(), Vec::new());
    let result = reader.read(shapes, &mut |event| {
        events.push(match event {
            PainEvent::Header(part) | PainEvent::Block(part) => format!("start {}", describe(part, &columns)),
            PainEvent::Payment(part) => format!("payment {}", describe(part, &columns)),
            PainEvent::BlockEnd(part) => format!("end {}", describe(part, &columns)),
            PainEvent::Fault(place, fault) => format!("{place:?} {fault:?}"),
        });
        Ok(())
    });
    events.push(format!("{result:?}"));
    events
}

/// Returns the number of events.
fn compare(xml: &[u8], seed: u64) -> usize {
    let (plain, fast) = (events(xml, None), events(xml, Some(Shapes::default())));
    plain.iter().zip(&fast).for_each(|(plain, fast)| assert_eq!(plain, fast, "seed {seed}"));
    assert_eq!(plain.len(), fast.len(), "seed {seed}");
    plain.len()
}

#[test]
fn any_spelling_reads_the_same() {
    for seed in 0..24 {
        // The first are longer than the window.
        let bytes = if seed < 4 { 600_000 } else { 60_000 };
        let xml = document(&mut Rng::with_seed(seed), bytes);
        assert!(compare(xml.as_bytes(), seed) > bytes / 1000, "seed {seed} ends early");
    }
}

#[test]
fn any_damage_reads_the_same() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut xml = document(rng, 4000).into_bytes();
        let place = rng.usize(xml.len() / 2..xml.len());
        match rng.choice(["", "<", "&", "]]>", "\n", "\x01", "/", "x"]).unwrap() {
            "" => xml.truncate(place),
            damage => drop(xml.splice(place..place + rng.usize(..2), damage.bytes())),
        }
        compare(&xml, seed);
    }
}
