//! ISO 20022 customer documents: pain.001 for transfers and pain.008 for direct debits.
//!
//! The header and the blocks are written here, and each payment in `line`.

mod elements;
mod line;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use line::Facts;
pub(super) use line::facts_of;

use self::elements::{Account, account, creditor_id, party, totals};
use super::Block;
use super::markup::{Writer, append};
use crate::payment::{
    Bic, BothRemittances, Day, Field, MissingBic, Money, Rules, Terms, Unpacker, currency_decimals,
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
