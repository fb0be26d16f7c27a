//! Where each value stands in a pain.001 or pain.008. A path that a version lacks is passed over.

use crate::payment::Field::{self, *};

/// A value that is no field of a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    MessageId,
    CreatedAt,
    Initiator,
    /// `NbOfTxs` of the header or a block.
    Count,
    /// `CtrlSum` of the header or a block.
    Sum,
    BlockId,
    ServiceLevel,
    /// `SCOR`, `QRR` or another type of the creditor's reference.
    ReferenceType,
    /// `AmdmntInd`.
    Amended,
    /// `true` if there is an `AmdmntInfDtls`.
    Amendment,
}

impl Note {
    pub(super) const COUNT: usize = Self::Amendment as usize + 1;
}

/// Below `GrpHdr`.
pub(super) const HEADER_NOTES: &[(&str, Note)] = &[
    ("MsgId", Note::MessageId),
    ("CreDtTm", Note::CreatedAt),
    ("NbOfTxs", Note::Count),
    ("CtrlSum", Note::Sum),
    ("InitgPty/Nm", Note::Initiator),
];

/// Below a block or a payment.
pub(super) const NOTES: &[(&str, Note)] = &[
    ("PmtInfId", Note::BlockId),
    ("NbOfTxs", Note::Count),
    ("CtrlSum", Note::Sum),
    ("PmtTpInf/SvcLvl/Cd", Note::ServiceLevel),
    ("RmtInf/Strd/CdtrRefInf/Tp/CdOrPrtry/Cd", Note::ReferenceType),
    ("RmtInf/Strd/CdtrRefInf/Tp/CdOrPrtry/Prtry", Note::ReferenceType),
    ("DrctDbtTx/MndtRltdInf/AmdmntInd", Note::Amended),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls", Note::Amendment),
];

/// Below a block or a payment. The currency is the attribute of the amount.
const SHARED: &[(&str, Field)] = &[
    ("BtchBookg", BatchBooking),
    ("PmtId/InstrId", InstructionId),
    ("PmtId/EndToEndId", EndToEndId),
    ("PmtTpInf/CtgyPurp/Cd", CategoryPurpose),
    ("UltmtDbtr/Nm", UltimateDebtor),
    ("UltmtCdtr/Nm", UltimateCreditor),
    ("Purp/Cd", Purpose),
    ("RmtInf/Ustrd", Remittance),
    ("RmtInf/Strd/AddtlRmtInf", Remittance),
    ("RmtInf/Strd/CdtrRefInf/Ref", Reference),
];

const TRANSFERS: &[(&str, Field)] = &[
    ("ReqdExctnDt", Date),
    ("ReqdExctnDt/Dt", Date),
    ("ReqdExctnDt/DtTm", Date),
    ("Amt/InstdAmt", Amount),
    ("Amt/EqvtAmt/Amt", Amount),
    ("PmtTpInf/InstrPrty", Priority),
    ("PmtTpInf/LclInstrm/Cd", Instant),
    ("ChrgBr", ChargeBearer),
];

const DEBITS: &[(&str, Field)] = &[
    ("ReqdColltnDt", Date),
    ("InstdAmt", Amount),
    ("PmtTpInf/LclInstrm/Cd", Scheme),
    ("PmtTpInf/SeqTp", SequenceType),
    ("CdtrSchmeId/Id/PrvtId/Othr/Id", CreditorId),
    ("DrctDbtTx/CdtrSchmeId/Id/PrvtId/Othr/Id", CreditorId),
    ("DrctDbtTx/MndtRltdInf/MndtId", MandateId),
    ("DrctDbtTx/MndtRltdInf/DtOfSgntr", MandateDate),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls/OrgnlMndtId", OriginalMandateId),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls/OrgnlCdtrSchmeId/Nm", OriginalCreditorName),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls/OrgnlCdtrSchmeId/Id/PrvtId/Othr/Id", OriginalCreditorId),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls/OrgnlDbtrAcct/Id/IBAN", OriginalDebtorIban),
    ("DrctDbtTx/MndtRltdInf/AmdmntInfDtls/OrgnlDbtrAcct/Id/Othr/Id", OriginalDebtorIban),
];

/// After `Dbtr` or `Cdtr`: the field of the ordering side, and that of the other.
const PARTIES: &[(&str, Field, Field)] = &[
    ("/Nm", OwnName, OtherName),
    ("/PstlAdr/StrtNm", OwnStreet, OtherStreet),
    ("/PstlAdr/BldgNb", OwnBuilding, OtherBuilding),
    ("/PstlAdr/PstCd", OwnPostcode, OtherPostcode),
    ("/PstlAdr/TwnNm", OwnTown, OtherTown),
    ("/PstlAdr/Ctry", OwnCountry, OtherCountry),
    ("/PstlAdr/AdrLine", OwnLine1, OtherLine1),
    ("Acct/Id/IBAN", OwnIban, OtherIban),
    ("Acct/Id/Othr/Id", OwnAccount, OtherAccount),
    ("Agt/FinInstnId/BIC", OwnBic, OtherBic),
    ("Agt/FinInstnId/BICFI", OwnBic, OtherBic),
];

/// Fields with no path of their own.
pub(super) const IMPLIED: [Field; 3] = [Currency, OwnLine2, OtherLine2];

pub(super) fn fields(debit: bool) -> impl Iterator<Item = (String, Field)> {
    let (own, other, particular) = if debit { ("Cdtr", "Dbtr", DEBITS) } else { ("Dbtr", "Cdtr", TRANSFERS) };
    let parties = PARTIES.iter().flat_map(move |&(path, own_field, other_field)| {
        [(format!("{own}{path}"), own_field), (format!("{other}{path}"), other_field)]
    });
    SHARED.iter().chain(particular).map(|&(path, field)| (path.into(), field)).chain(parties)
}
