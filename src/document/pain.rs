//! ISO 20022 customer documents: pain.001 for transfers and pain.008 for direct debits.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Block;
use super::markup::{Writer, append};
use crate::payment::{
    Address, Bic, BothRemittances, Day, Extras, Field, Iban, MissingBic, Money, Payment, Rules,
};
use crate::payment::{
    Terms, Text, Unpacker, currency_decimals, is_qr_iban, is_rf_reference, made_up_instruction_id,
};
use crate::settings::Format;

/// More than the markup of any line. Text can grow to five times its packed size.
const MARKUP_BYTES: usize = 2048;

/// What the header of a document states.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub id: &'a str,
    /// In RFC 3339.
    pub created_at: &'a str,
    pub payments: u64,
    pub sum: Sum,
}

/// A control sum, which adds the numbers whatever their currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sum(pub Money);

impl Sum {
    /// Adds an amount in the minor units of a block's currency.
    #[inline]
    pub fn add(&mut self, block: &Block, minor_units: u128) {
        self.0 = self.0.plus(Money { units: minor_units, decimals: block.payments.decimals });
    }

    pub fn merge(&mut self, other: Self) {
        self.0 = self.0.plus(other.0);
    }
}

impl Block {
    /// Empty for generic XML.
    #[inline]
    pub fn ordering_account(&self) -> &[u8] {
        self.payments.account.text().bytes()
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the ledger knows a payment by, as the document states it. What is absent is empty.
pub(crate) struct Facts<'a> {
    pub ordering_account: &'a [u8],
    pub other_account: &'a [u8],
    pub end_to_end_id: &'a [u8],
    /// The user's own, never one that was made up.
    pub instruction_id: &'a [u8],
    /// The creditor reference, or else the text.
    pub remittance: &'a [u8],
    pub currency: [u8; 3],
    /// Days since 1970-01-01. "As soon as possible" counts as today.
    pub day: i32,
}

/// An IBAN or another account number, as text.
struct Account {
    padded: [u8; 64],
    len: usize,
    is_iban: bool,
}

impl Default for Account {
    fn default() -> Self {
        Self { padded: [0; 64], len: 0, is_iban: false }
    }
}

impl Account {
    #[inline(always)]
    fn set(&mut self, iban: Iban, number: Text) {
        self.is_iban = !iban.is_empty();
        if self.is_iban {
            self.len = iban.unpack(&mut self.padded);
        } else {
            self.len = number.len;
            self.padded[..number.len].copy_from_slice(number.bytes());
        }
    }

    #[inline(always)]
    fn text(&self) -> Text<'_> {
        Text { padded: &self.padded, len: self.len }
    }
}

/// What each payment of a block needs to know of it.
#[derive(Default)]
pub(super) struct Common {
    account: Account,
    currency: [u8; 3],
    decimals: u8,
    day: i32,
    both_remittances: BothRemittances,
    /// Where the head's shared part starts.
    key_len: usize,
}

/// How the versions differ.
struct Version {
    root: &'static str,
    /// Whether the BIC's element is `BICFI`, not `BIC`.
    bicfi: bool,
    date: [&'static str; 2],
}

impl Version {
    fn of(format: Format) -> Self {
        let collection = ["<ReqdColltnDt>", "</ReqdColltnDt>"];
        let (root, bicfi, date) = match format {
            Format::Transfer03 => ("CstmrCdtTrfInitn", false, ["<ReqdExctnDt>", "</ReqdExctnDt>"]),
            Format::Debit08 => ("CstmrDrctDbtInitn", true, collection),
            Format::Debit02 => ("CstmrDrctDbtInitn", false, collection),
            _ => ("CstmrCdtTrfInitn", true, ["<ReqdExctnDt><Dt>", "</Dt></ReqdExctnDt>"]),
        };
        Self { root, bicfi, date }
    }
}

pub(crate) struct Renderer {
    rules: Arc<Rules>,
    version: Version,
    escapes: bool,
    pub(super) splits: bool,
}

impl Renderer {
    pub(super) fn new(rules: Arc<Rules>) -> Self {
        let escapes = rules.allows_any(['&', '<', '>']);
        Self {
            version: Version::of(rules.settings.format),
            escapes,
            splits: rules.settings.split_by.is_some(),
            rules,
        }
    }

    /// A head from the start of the key that the standard needs.
    #[inline(always)]
    fn key<'h>(&self, head: &'h [u8]) -> Unpacker<'h> {
        let mut key = Unpacker(head);
        if self.splits {
            key.terminated();
        }
        key
    }

    /// A head from the start of its shared part.
    fn shared<'h>(&self, head: &'h [u8]) -> Unpacker<'h> {
        let mut rest = self.key(head);
        rest.terms(self.rules.debit);
        for _ in &self.rules.settings.group_by {
            rest.terminated();
        }
        rest
    }

    pub(super) fn header(&self, message: &Message, first_head: &[u8], out: &mut Vec<u8>) {
        let settings = &self.rules.settings;
        let initiator = self.rules.initiator().unwrap_or_default();
        let name = if initiator.is_empty() {
            self.shared(first_head).counted()
        } else {
            initiator.as_bytes().into()
        };
        let most = MARKUP_BYTES + 5 * name.len + message.id.len() + message.created_at.len();
        append(out, most, self.escapes, |w| {
            w.code("<Document xmlns=\"urn:iso:std:iso:20022:tech:xsd:", settings.format.name(), "\">");
            w.code("<", self.version.root, ">\n");
            w.code("<GrpHdr><MsgId>", message.id, "</MsgId>");
            // RFC 3339 allows small letters and a space where XML Schema does not.
            w.code("<CreDtTm>", &message.created_at.to_ascii_uppercase().replace(' ', "T"), "</CreDtTm>");
            totals(w, message.payments, message.sum.0);
            w.raw("<InitgPty>");
            w.optional("<Nm>", name, "</Nm>");
            self.initiator_id(w);
            w.raw("</InitgPty></GrpHdr>\n");
        });
    }

    fn initiator_id(&self, w: &mut Writer) {
        let id = self.rules.settings.initiator_id.as_deref().unwrap_or_default();
        w.code("<Id><OrgId><Othr><Id>", id, "</Id></Othr></OrgId></Id>");
    }

    pub(super) fn footer(&self, out: &mut Vec<u8>) {
        append(out, 64, false, |w| w.code("</", self.version.root, ">"));
    }

    #[inline]
    pub(super) fn block(&self, head: &[u8], key_len: usize, block: &mut Block) {
        block.head.clear();
        block.head.extend_from_slice(head);
        // Zeros read as absent fields, and let the last ones be copied in whole vectors too.
        block.head.extend_from_slice(&[0; 32]);
        let (terms, common) = (self.key(&block.head).terms(self.rules.debit), &mut block.payments);
        common.account.set(terms.iban, terms.account);
        common.currency = terms.currency;
        common.decimals = currency_decimals(terms.currency).unwrap_or_default();
        common.day =
            if terms.day == Day::AS_SOON_AS_POSSIBLE { self.rules.today } else { terms.day }.number();
        common.both_remittances = self.rules.profile.types[terms.kind].both_remittances;
        common.key_len = key_len;
    }

    pub(super) fn open_block(&self, block: &Block, id: &[u8], payments: u64, sum: u128, out: &mut Vec<u8>) {
        let (common, debit) = (&block.payments, self.rules.debit);
        let terms = self.key(&block.head).terms(debit);
        let (name, bic, address) = Unpacker(&block.head[common.key_len..]).ordering_party();
        append(
            out,
            MARKUP_BYTES + id.len() + 5 * block.head.len(),
            self.escapes,
            #[inline(always)]
            |w| {
                w.raw("<PmtInf><PmtInfId>");
                w.raw(id);
                if debit {
                    w.raw("</PmtInfId><PmtMtd>DD</PmtMtd>")
                } else {
                    w.raw("</PmtInfId><PmtMtd>TRF</PmtMtd>")
                }
                w.code("<BtchBookg>", terms.batch_booking, "</BtchBookg>");
                totals(w, payments, Money { units: sum, decimals: common.decimals });
                self.payment_type(w, &terms);
                w.raw(self.version.date[0]);
                w.raw(terms.day.text());
                w.raw(self.version.date[1]);
                if debit {
                    party(w, "<Cdtr><Nm>", name, &address);
                    account(w, "</Cdtr><CdtrAcct>", &common.account, "</CdtrAcct><CdtrAgt>");
                    self.ordering_bank(w, bic, &common.account);
                    w.raw("</CdtrAgt>");
                } else {
                    party(w, "<Dbtr><Nm>", name, &address);
                    if self.rules.profile.accounts.debtor_id {
                        self.initiator_id(w);
                    }
                    account(w, "</Dbtr><DbtrAcct>", &common.account, "</DbtrAcct><DbtrAgt>");
                    self.ordering_bank(w, bic, &common.account);
                    w.raw("</DbtrAgt>");
                }
                w.code("<ChrgBr>", terms.charge_bearer, "</ChrgBr>");
                creditor_id(w, "<CdtrSchmeId>", terms.creditor_id, "</CdtrSchmeId>");
                w.raw("\n");
            },
        );
    }

    #[inline(always)]
    fn payment_type(&self, w: &mut Writer, terms: &Terms) {
        let service_level = &self.rules.profile.types[terms.kind].service_level;
        if service_level.len()
            + terms.priority.len()
            + terms.local_instrument.len()
            + terms.category_purpose.len
            == 0
        {
            return;
        }
        w.raw("<PmtTpInf>");
        w.code("<InstrPrty>", terms.priority, "</InstrPrty>");
        w.code("<SvcLvl><Cd>", service_level, "</Cd></SvcLvl>");
        w.code("<LclInstrm><Cd>", terms.local_instrument, "</Cd></LclInstrm>");
        w.code("<SeqTp>", terms.sequence_type, "</SeqTp>");
        w.optional("<CtgyPurp><Cd>", terms.category_purpose, "</Cd></CtgyPurp>");
        w.raw("</PmtTpInf>");
    }

    #[inline(always)]
    fn ordering_bank(&self, w: &mut Writer, bic: Bic, account: &Account) {
        if bic.len == 0 && self.rules.profile.accounts.missing_bic == MissingBic::SwissClearing {
            w.raw("<FinInstnId><ClrSysMmbId><ClrSysId><Cd>CHBCC</Cd></ClrSysId><MmbId>");
            w.raw(&account.padded[4..9]);
            w.raw("</MmbId></ClrSysMmbId></FinInstnId>");
        } else {
            self.bank(w, bic);
        }
    }

    #[inline(always)]
    fn bank(&self, w: &mut Writer, bic: Bic) {
        if bic.len == 0 {
            w.raw("<FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId>");
        } else if self.version.bicfi {
            w.raw("<FinInstnId><BICFI>");
            w.part(&bic.padded, bic.len);
            w.raw("</BICFI></FinInstnId>");
        } else {
            w.raw("<FinInstnId><BIC>");
            w.part(&bic.padded, bic.len);
            w.raw("</BIC></FinInstnId>");
        }
    }

    #[inline]
    pub(super) fn payment(
        &self,
        block: &Block,
        place: u32,
        amount: u64,
        body: &[u8],
        out: &mut Vec<u8>,
        facts: impl FnOnce(&Facts),
    ) {
        let (common, mut rest, mut other) = (&block.payments, Unpacker(body), Account::default());
        let (payment, most) = (rest.payment(), MARKUP_BYTES + 5 * body.len());
        let money = Money { units: amount.into(), decimals: common.decimals };
        // The same code twice: with no extras, the compiler drops every step that asks about them.
        let known_by = if rest.0.is_empty() {
            let extras = Extras::default();
            other.set(payment.iban, extras.account);
            let line = Line { common, place, money, payment: &payment, extras: &extras, other: &other };
            append(
                out,
                most,
                self.escapes,
                #[inline(always)]
                |w| self.transfer(w, &line),
            );
            line.ids()
        } else {
            let extras = rest.extras();
            other.set(payment.iban, extras.account);
            let line = Line { common, place, money, payment: &payment, extras: &extras, other: &other };
            append(
                out,
                most,
                self.escapes,
                #[inline(always)]
                |w| if self.rules.debit { self.debit(w, &line) } else { self.transfer(w, &line) },
            );
            line.ids()
        };
        facts(&common.facts(&payment, &other, known_by));
    }

    #[inline(always)]
    fn transfer(&self, w: &mut Writer, line: &Line) {
        let Line { payment, extras, .. } = line;
        w.raw("<CdtTrfTxInf><PmtId>");
        line.write_ids(w);
        w.raw("</EndToEndId></PmtId><Amt><InstdAmt Ccy=\"");
        line.write_amount(w);
        w.raw("</InstdAmt></Amt>");
        w.optional("<UltmtDbtr><Nm>", extras.ultimate_debtor, "</Nm></UltmtDbtr>");
        if payment.bic.len > 0 {
            w.raw("<CdtrAgt>");
            self.bank(w, payment.bic);
            w.raw("</CdtrAgt>");
        }
        party(w, "<Cdtr><Nm>", payment.name, &extras.address);
        account(w, "</Cdtr><CdtrAcct>", line.other, "</CdtrAcct>");
        w.optional("<UltmtCdtr><Nm>", extras.ultimate_creditor, "</Nm></UltmtCdtr>");
        line.write_reasons(w);
        w.raw("</CdtTrfTxInf>\n");
    }

    #[inline(always)]
    fn debit(&self, w: &mut Writer, line: &Line) {
        let Line { payment, extras, .. } = line;
        w.raw("<DrctDbtTxInf><PmtId>");
        line.write_ids(w);
        w.raw("</EndToEndId></PmtId><InstdAmt Ccy=\"");
        line.write_amount(w);
        w.raw("</InstdAmt><DrctDbtTx><MndtRltdInf><MndtId>");
        w.plain(extras.mandate_id);
        w.raw("</MndtId><DtOfSgntr>");
        w.raw(extras.mandate_date.text());
        w.raw("</DtOfSgntr>");
        amendment(w, extras);
        w.raw("</MndtRltdInf></DrctDbtTx>");
        w.optional("<UltmtCdtr><Nm>", extras.ultimate_creditor, "</Nm></UltmtCdtr>");
        w.raw("<DbtrAgt>");
        self.bank(w, payment.bic);
        party(w, "</DbtrAgt><Dbtr><Nm>", payment.name, &extras.address);
        account(w, "</Dbtr><DbtrAcct>", line.other, "</DbtrAcct>");
        w.optional("<UltmtDbtr><Nm>", extras.ultimate_debtor, "</Nm></UltmtDbtr>");
        line.write_reasons(w);
        w.raw("</DrctDbtTxInf>\n");
    }

    pub(super) fn disagreement(&self, head: &[u8], other: &[u8]) -> (String, String, String) {
        let mut heads = [head, other].map(|head| self.shared(head));
        let differing = Field::SHARED.iter().find_map(|&field| {
            let [one, other] = heads.each_mut().map(|head| {
                let mut text = Vec::new();
                head.any(field, &mut text);
                String::from_utf8_lossy(&text).into_owned()
            });
            (one != other).then(|| (field.name(self.rules.debit).into(), one, other))
        });
        differing.unwrap_or_default()
    }
}

impl Common {
    #[inline(always)]
    fn facts<'a>(
        &'a self,
        payment: &Payment<'a>,
        other: &'a Account,
        [instruction_id, reference]: [Text<'a>; 2],
    ) -> Facts<'a> {
        Facts {
            ordering_account: self.account.text().bytes(),
            other_account: other.text().bytes(),
            end_to_end_id: payment.end_to_end_id.bytes(),
            instruction_id: instruction_id.bytes(),
            remittance: if reference.is_empty() { payment.remittance } else { reference }.bytes(),
            currency: self.currency,
            day: self.day,
        }
    }
}

#[inline]
pub(super) fn facts_of(block: &Block, body: &[u8], facts: impl FnOnce(&Facts)) {
    let (mut rest, mut other) = (Unpacker(body), Account::default());
    let (payment, extras) = (rest.payment(), rest.extras());
    other.set(payment.iban, extras.account);
    facts(&block.payments.facts(&payment, &other, [extras.instruction_id, extras.reference]));
}

/// All that one payment's line states.
struct Line<'a, 'b> {
    common: &'a Common,
    place: u32,
    money: Money,
    payment: &'a Payment<'b>,
    extras: &'a Extras<'b>,
    other: &'a Account,
}

impl<'b> Line<'_, 'b> {
    #[inline(always)]
    fn ids(&self) -> [Text<'b>; 2] {
        [self.extras.instruction_id, self.extras.reference]
    }

    #[inline(always)]
    fn write_ids(&self, w: &mut Writer) {
        w.optional("<InstrId>", self.extras.instruction_id, "</InstrId>");
        if !self.payment.end_to_end_id.is_empty() {
            w.raw("<EndToEndId>");
            return w.plain(self.payment.end_to_end_id);
        }
        if self.extras.instruction_id.is_empty() {
            w.raw("<InstrId>");
            w.raw(made_up_instruction_id(self.place));
            w.raw("</InstrId>");
        }
        w.raw("<EndToEndId>NOTPROVIDED");
    }

    #[inline(always)]
    fn write_amount(&self, w: &mut Writer) {
        w.raw(self.common.currency);
        w.raw("\">");
        w.money(self.money);
    }

    /// The purpose and the remittance information.
    #[inline(always)]
    fn write_reasons(&self, w: &mut Writer) {
        let (text, reference) = (self.payment.remittance, self.extras.reference);
        w.optional("<Purp><Cd>", self.extras.purpose, "</Cd></Purp>");
        if reference.is_empty() {
            return w.optional("<RmtInf><Ustrd>", text, "</Ustrd></RmtInf>");
        }
        let qr = self.other.is_iban && is_qr_iban(&self.other.padded);
        let inside = qr || self.common.both_remittances == BothRemittances::Additional;
        w.raw("<RmtInf>");
        if !inside {
            w.optional("<Ustrd>", text, "</Ustrd>");
        }
        w.raw("<Strd><CdtrRefInf><Tp><CdOrPrtry>");
        w.raw(match is_rf_reference(reference.bytes()) {
            _ if qr => "<Prtry>QRR</Prtry></CdOrPrtry>",
            true => "<Cd>SCOR</Cd></CdOrPrtry><Issr>ISO</Issr>",
            false => "<Cd>SCOR</Cd></CdOrPrtry>",
        });
        w.optional("</Tp><Ref>", reference, "</Ref></CdtrRefInf>");
        if inside {
            w.optional("<AddtlRmtInf>", text, "</AddtlRmtInf>");
        }
        w.raw("</Strd></RmtInf>");
    }
}

#[inline(always)]
fn totals(w: &mut Writer, payments: u64, sum: Money) {
    w.raw("<NbOfTxs>");
    w.number(payments);
    w.raw("</NbOfTxs><CtrlSum>");
    w.money(sum);
    w.raw("</CtrlSum>");
}

#[inline(always)]
fn party(w: &mut Writer, before: &str, name: Text, address: &Option<Address>) {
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
fn account(w: &mut Writer, before: &str, account: &Account, after: &str) {
    w.raw(before);
    if account.is_iban {
        w.raw("<Id><IBAN>");
        w.plain(account.text());
        w.raw("</IBAN></Id>");
    } else {
        w.optional("<Id><Othr><Id>", account.text(), "</Id></Othr></Id>");
    }
    w.raw(after);
}

#[inline(always)]
fn creditor_id(w: &mut Writer, before: &str, id: Text, after: &str) {
    if !id.is_empty() {
        w.raw(before);
        w.raw("<Id><PrvtId><Othr><Id>");
        w.plain(id);
        w.raw("</Id><SchmeNm><Prtry>SEPA</Prtry></SchmeNm></Othr></PrvtId></Id>");
        w.raw(after);
    }
}

/// What has changed in a mandate since its last debit.
#[inline(always)]
fn amendment(w: &mut Writer, extras: &Extras) {
    let new_creditor = !extras.original_creditor_id.is_empty() || !extras.original_creditor_name.is_empty();
    if !new_creditor && extras.original_mandate_id.is_empty() && !extras.new_debtor_account {
        return;
    }
    w.raw("<AmdmntInd>true</AmdmntInd><AmdmntInfDtls>");
    w.optional("<OrgnlMndtId>", extras.original_mandate_id, "</OrgnlMndtId>");
    if new_creditor {
        w.raw("<OrgnlCdtrSchmeId>");
        w.optional("<Nm>", extras.original_creditor_name, "</Nm>");
        creditor_id(w, "", extras.original_creditor_id, "");
        w.raw("</OrgnlCdtrSchmeId>");
    }
    if extras.new_debtor_account {
        w.raw("<OrgnlDbtrAcct><Id><Othr><Id>SMNDA</Id></Othr></Id></OrgnlDbtrAcct>");
    }
    w.raw("</AmdmntInfDtls>");
}
