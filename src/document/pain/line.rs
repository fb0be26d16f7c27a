//! One payment's line, and the facts that the ledger keeps of it.

use super::elements::{Account, account, creditor_id, party};
use super::{Common, MARKUP_BYTES, Renderer};
use crate::document::Block;
use crate::document::markup::{Writer, append};
use crate::payment::{BothRemittances, Extras, Money, Payment, Text, Unpacker};
use crate::payment::{is_qr_iban, is_rf_reference, made_up_instruction_id};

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

impl Renderer {
    #[inline]
    pub(in crate::document) fn payment(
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
pub(in crate::document) fn facts_of(block: &Block, body: &[u8], facts: impl FnOnce(&Facts)) {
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
