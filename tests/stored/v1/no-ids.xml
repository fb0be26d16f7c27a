<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"><CstmrCdtTrfInitn>
<GrpHdr><MsgId>NO-IDS</MsgId><CreDtTm>2140-03-01T08:00:00Z</CreDtTm><NbOfTxs>2</NbOfTxs><CtrlSum>11.00</CtrlSum><InitgPty><Nm>Example Works</Nm></InitgPty></GrpHdr>
<PmtInf><PmtInfId>E51203D760-00000000-00000002-0F95E3</PmtInfId><PmtMtd>TRF</PmtMtd><NbOfTxs>2</NbOfTxs><CtrlSum>11.00</CtrlSum><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf><ReqdExctnDt><Dt>2140-03-10</Dt></ReqdExctnDt><Dbtr><Nm>Example Works</Nm></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><ChrgBr>SLEV</ChrgBr>
<CdtTrfTxInf><PmtId><InstrId>PAYSORT-0000000000</InstrId><EndToEndId>NOTPROVIDED</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">5.00</InstdAmt></Amt><Cdtr><Nm>Sample Supplies</Nm></Cdtr><CdtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Rent</Ustrd></RmtInf></CdtTrfTxInf>
<CdtTrfTxInf><PmtId><InstrId>PAYSORT-0000000001</InstrId><EndToEndId>NOTPROVIDED</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">6.00</InstdAmt></Amt><Cdtr><Nm>Pattern Print</Nm></Cdtr><CdtrAcct><Id><IBAN>NL35EXMP0000002002</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Paper</Ustrd></RmtInf></CdtTrfTxInf>
</PmtInf>
</CstmrCdtTrfInitn></Document>
