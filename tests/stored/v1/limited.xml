<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"><CstmrCdtTrfInitn>
<GrpHdr><MsgId>LIMITED</MsgId><CreDtTm>2140-03-01T08:00:00Z</CreDtTm><NbOfTxs>1</NbOfTxs><CtrlSum>60.00</CtrlSum><InitgPty><Nm>Example Works</Nm></InitgPty></GrpHdr>
<PmtInf><PmtInfId>E51203D760-00000000-00000001-9BC204</PmtInfId><PmtMtd>TRF</PmtMtd><NbOfTxs>1</NbOfTxs><CtrlSum>60.00</CtrlSum><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf><ReqdExctnDt><Dt>2140-04-12</Dt></ReqdExctnDt><Dbtr><Nm>Example Works</Nm></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><ChrgBr>SLEV</ChrgBr>
<CdtTrfTxInf><PmtId><EndToEndId>L-1</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">60.00</InstdAmt></Amt><Cdtr><Nm>Sample Supplies</Nm></Cdtr><CdtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Invoice 5</Ustrd></RmtInf></CdtTrfTxInf>
</PmtInf>
</CstmrCdtTrfInitn></Document>
