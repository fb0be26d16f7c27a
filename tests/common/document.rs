//! Reads the payments back from a document of any size, with none of paysort's own code.
//! The benchmark includes this file too.

use std::error::Error;
use std::path::Path;

use quick_xml::Reader;
use quick_xml::events::Event;

/// Amounts are counted in ten-thousandths, the smallest unit of any currency.
const DECIMALS: usize = 4;

/// What identifies a payment and its place. Text is as the document spells it, escapes and all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Payment {
    /// The number of its block, from 1.
    pub block: u64,
    /// The IBAN that its block states; empty in generic XML.
    pub ordering_account: String,
    /// Its end-to-end id.
    pub id: String,
    /// See [`amount`].
    pub amount: u128,
    /// The other party's IBAN.
    pub account: String,
}

/// A decimal number in ten-thousandths, so that `12.5` equals `12.50`.
pub fn amount(text: &str) -> Result<u128, Box<dyn Error>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match format!("{whole}{fraction:0<DECIMALS$}").parse() {
        Ok(amount) if !whole.is_empty() && fraction.len() <= DECIMALS => Ok(amount),
        _ => Err(format!("{text:?} is no amount").into()),
    }
}

/// Visits the payments of a pain.001, a pain.008, or generic XML with the generator's columns.
/// Fails unless the header and each block of a pain document state the count and sum that they hold.
pub fn each_payment(path: &Path, mut visit: impl FnMut(&Payment)) -> Result<(), Box<dyn Error>> {
    let mut reader = Reader::from_file(path)?;
    let (mut buffer, mut text) = (Vec::new(), String::new());
    let (mut file, mut block) = (Totals::default(), Totals::default());
    let mut payment = Payment::default();
    let (mut in_payment, mut is_pain) = (false, false);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) => {
                text.clear();
                match tag.name().0 {
                    "GrpHdr" => is_pain = true,
                    "PmtInf" | "PaymentGroup" => {
                        payment = Payment { block: payment.block + 1, ..Payment::default() };
                    }
                    "CdtTrfTxInf" | "DrctDbtTxInf" | "Payment" => in_payment = true,
                    _ => {}
                }
            }
            Event::Text(piece) => text.push_str(&piece),
            Event::GeneralRef(name) => text.extend(["&", &name, ";"]),
            Event::End(tag) => {
                let stated = if payment.block == 0 { &mut file.stated } else { &mut block.stated };
                match tag.name().0 {
                    "NbOfTxs" => stated.0 = text.parse()?,
                    "CtrlSum" => stated.1 = amount(&text)?,
                    "EndToEndId" | "end_to_end_id" => payment.id.clone_from(&text),
                    "InstdAmt" | "amount" => payment.amount = amount(&text)?,
                    "IBAN" | "creditor_iban" if in_payment => payment.account.clone_from(&text),
                    "IBAN" => payment.ordering_account.clone_from(&text),
                    "CdtTrfTxInf" | "DrctDbtTxInf" | "Payment" => {
                        visit(&payment);
                        file.add(payment.amount);
                        block.add(std::mem::take(&mut payment.amount));
                        payment.id.clear();
                        payment.account.clear();
                        in_payment = false;
                    }
                    "PmtInf" => std::mem::take(&mut block).check(&format!("block {}", payment.block))?,
                    "Document" if is_pain => return file.check("the header"),
                    "Document" => return Ok(()),
                    _ => {}
                }
            }
            Event::Eof => return Err("the document is cut short".into()),
            _ => {}
        }
    }
}

/// Counts and sums.
#[derive(Default)]
struct Totals {
    stated: (u64, u128),
    held: (u64, u128),
}

impl Totals {
    fn add(&mut self, amount: u128) {
        self.held = (self.held.0 + 1, self.held.1 + amount);
    }

    fn check(&self, place: &str) -> Result<(), Box<dyn Error>> {
        let Self { stated, held } = self;
        if stated == held {
            return Ok(());
        }
        Err(format!("{place} states the count and sum {stated:?}, but holds {held:?}").into())
    }
}
