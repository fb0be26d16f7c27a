//! The elements that both blocks and payments have.

use crate::document::markup::Writer;
use crate::payment::{Address, Iban, Money, Text};

/// An IBAN or another account number, as text.
pub(super) struct Account {
    pub padded: [u8; 64],
    len: usize,
    pub is_iban: bool,
}

impl Default for Account {
    fn default() -> Self {
        Self { padded: [0; 64], len: 0, is_iban: false }
    }
}

impl Account {
    #[inline(always)]
    pub fn set(&mut self, iban: Iban, number: Text) {
        self.is_iban = !iban.is_empty();
        if self.is_iban {
            self.len = iban.unpack(&mut self.padded);
        } else {
            self.len = number.len;
            self.padded[..number.len].copy_from_slice(number.bytes());
        }
    }

    #[inline(always)]
    pub fn text(&self) -> Text<'_> {
        Text { padded: &self.padded, len: self.len }
    }
}

#[inline(always)]
pub(super) fn totals(w: &mut Writer, payments: u64, sum: Money) {
    w.raw("<NbOfTxs>");
    w.number(payments);
    w.raw("</NbOfTxs><CtrlSum>");
    w.money(sum);
    w.raw("</CtrlSum>");
}

#[inline(always)]
pub(super) fn party(w: &mut Writer, before: &str, name: Text, address: &Option<Address>) {
    w.raw(before);
    w.text(name);
    w.raw("</Nm>");
    if let Some(Address([street, building, postcode, town, country, lines @ ..])) = *address {
        w.raw("<PstlAdr>");
        w.optional("<StrtNm>", street, "</StrtNm>");
        w.optional("<BldgNb>", building, "</BldgNb>");
        w.optional("<PstCd>", postcode, "</PstCd>");
        w.optional("<TwnNm>", town, "</TwnNm>");
        w.optional("<Ctry>", country, "</Ctry>");
        for line in lines {
            w.optional("<AdrLine>", line, "</AdrLine>");
        }
        w.raw("</PstlAdr>");
    }
}

#[inline(always)]
pub(super) fn account(w: &mut Writer, before: &str, account: &Account, after: &str) {
    w.raw(before);
    if account.is_iban {
        w.raw("<Id><IBAN>");
        w.part(&account.padded, account.len);
        w.raw("</IBAN></Id>");
    } else {
        w.optional("<Id><Othr><Id>", account.text(), "</Id></Othr></Id>");
    }
    w.raw(after);
}

#[inline(always)]
pub(super) fn creditor_id(w: &mut Writer, before: &str, id: Text, after: &str) {
    if !id.is_empty() {
        w.raw(before);
        w.raw("<Id><PrvtId><Othr><Id>");
        w.plain(id);
        w.raw("</Id><SchmeNm><Prtry>SEPA</Prtry></SchmeNm></Othr></PrvtId></Id>");
        w.raw(after);
    }
}
