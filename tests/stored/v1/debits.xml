<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.008.001.08"><CstmrDrctDbtInitn>
<GrpHdr><MsgId>DEBITS</MsgId><CreDtTm>2140-03-01T08:00:00Z</CreDtTm><NbOfTxs>1</NbOfTxs><CtrlSum>7.00</CtrlSum><InitgPty><Nm>Example Club</Nm></InitgPty></GrpHdr>
<PmtInf><PmtInfId>F180030923-00000000-00000001-1DE07A</PmtInfId><PmtMtd>DD</PmtMtd><NbOfTxs>1</NbOfTxs><CtrlSum>7.00</CtrlSum><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl><LclInstrm><Cd>CORE</Cd></LclInstrm><SeqTp>RCUR</SeqTp></PmtTpInf><ReqdColltnDt>2140-03-10</ReqdColltnDt><Cdtr><Nm>Example Club</Nm></Cdtr><CdtrAcct><Id><IBAN>DE83123456780000000074</IBAN></Id></CdtrAcct><CdtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></CdtrAgt><ChrgBr>SLEV</ChrgBr><CdtrSchmeId><Id><PrvtId><Othr><Id>DE98ZZZ09999999999</Id><SchmeNm><Prtry>SEPA</Prtry></SchmeNm></Othr></PrvtId></Id></CdtrSchmeId>
<DrctDbtTxInf><PmtId><InstrId>OWN-1</InstrId><EndToEndId>D-1</EndToEndId></PmtId><InstdAmt Ccy="EUR">7.00</InstdAmt><DrctDbtTx><MndtRltdInf><MndtId>MEMBER-1</MndtId><DtOfSgntr>2016-01-15</DtOfSgntr></MndtRltdInf></DrctDbtTx><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><Dbtr><Nm>Sample Supplies</Nm></Dbtr><DbtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></DbtrAcct></DrctDbtTxInf>
</PmtInf>
</CstmrDrctDbtInitn></Document>
