//! Writes status reports (pain.002), as a bank would. The library's own tests include this file too.
//!
//! A status is given as words: `"RJCT"`, `"RJCT AC04"`, `"RJCT NARR any text"`, or `""` for none.

/// A report on one message.
pub struct Report {
    text: String,
    /// The element that more can still be put in.
    open: &'static str,
}

fn element(name: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<{name}>{text}</{name}>") }
}

fn status(name: &str, words: &str) -> String {
    let mut words = words.splitn(3, ' ');
    let [code, reason, remark] = [(); 3].map(|()| words.next().unwrap_or_default());
    let why = element("Rsn", &element("Cd", reason)) + &element("AddtlInf", remark);
    element(name, code) + &element("StsRsnInf", &why)
}

impl Report {
    /// One that was made `second` seconds after nine, with this status for the whole message.
    pub fn new(message: &str, second: u32, group: &str) -> Self {
        let text = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <Document xmlns=\"urn:iso:std:iso:20022:tech:xsd:pain.002.001.10\"><CstmrPmtStsRpt>\n\
             <GrpHdr><MsgId>BANK-{second}</MsgId><CreDtTm>2031-03-03T09:{:02}:{:02}Z</CreDtTm></GrpHdr>\n\
             <OrgnlGrpInfAndSts><OrgnlMsgId>{message}</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId>{}",
            second / 60,
            second % 60,
            status("GrpSts", group)
        );
        Self { text, open: "OrgnlGrpInfAndSts" }
    }

    /// Opens a block.
    pub fn block(mut self, id: &str, words: &str) -> Self {
        let (open, id, status) = (self.open, element("OrgnlPmtInfId", id), status("PmtInfSts", words));
        self.text += &format!("</{open}>\n<OrgnlPmtInfAndSts>{id}{status}");
        Self { open: "OrgnlPmtInfAndSts", ..self }
    }

    /// Says how many payments of the group or the open block have a status.
    pub fn count(mut self, code: &str, payments: usize) -> Self {
        let count = element("DtldNbOfTxs", &payments.to_string()) + &element("DtldSts", code);
        self.text += &element("NbOfTxsPerSts", &count);
        self
    }

    /// Lists a payment of the open block by its end-to-end id.
    pub fn payment(self, id: &str, words: &str) -> Self {
        self.instruction("", id, words)
    }

    /// Lists a payment by both its ids; an empty one is left out.
    pub fn instruction(mut self, instruction_id: &str, id: &str, words: &str) -> Self {
        let ids = element("OrgnlInstrId", instruction_id) + &element("OrgnlEndToEndId", id);
        self.text += &format!("\n<TxInfAndSts>{ids}{}</TxInfAndSts>", status("TxSts", words));
        self
    }

    /// The file's content.
    pub fn text(&self) -> String {
        format!("{}</{}>\n</CstmrPmtStsRpt></Document>\n", self.text, self.open)
    }
}

/// The texts of all elements of this name in one of our documents.
pub fn texts<'a>(document: &'a str, name: &str) -> Vec<&'a str> {
    let rests = document.split(&format!("<{name}>")).skip(1).collect::<Vec<_>>();
    rests.into_iter().filter_map(|rest| rest.split('<').next()).collect()
}
