<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"><CstmrCdtTrfInitn>
<GrpHdr><MsgId>IDS</MsgId><CreDtTm>2140-03-01T08:00:00Z</CreDtTm><NbOfTxs>4</NbOfTxs><CtrlSum>10.00</CtrlSum><InitgPty><Nm>Example Works</Nm></InitgPty></GrpHdr>
<PmtInf><PmtInfId>E51203D760-00000000-00000002-8271E6</PmtInfId><PmtMtd>TRF</PmtMtd><NbOfTxs>2</NbOfTxs><CtrlSum>3.00</CtrlSum><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf><ReqdExctnDt><Dt>2140-03-10</Dt></ReqdExctnDt><Dbtr><Nm>Example Works</Nm></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><ChrgBr>SLEV</ChrgBr>
<CdtTrfTxInf><PmtId><EndToEndId>A-1</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">1.00</InstdAmt></Amt><Cdtr><Nm>Sample Supplies</Nm></Cdtr><CdtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Invoice 1</Ustrd></RmtInf></CdtTrfTxInf>
<CdtTrfTxInf><PmtId><EndToEndId>A-2</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">2.00</InstdAmt></Amt><Cdtr><Nm>Pattern Print</Nm></Cdtr><CdtrAcct><Id><IBAN>NL35EXMP0000002002</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Invoice 2</Ustrd></RmtInf></CdtTrfTxInf>
</PmtInf>
<PmtInf><PmtInfId>E51203D760-00000002-00000002-966787</PmtInfId><PmtMtd>TRF</PmtMtd><NbOfTxs>2</NbOfTxs><CtrlSum>7.00</CtrlSum><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf><ReqdExctnDt><Dt>2140-03-11</Dt></ReqdExctnDt><Dbtr><Nm>Example Works</Nm></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><ChrgBr>SLEV</ChrgBr>
<CdtTrfTxInf><PmtId><EndToEndId>A-3</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">3.00</InstdAmt></Amt><Cdtr><Nm>Pattern Print</Nm></Cdtr><CdtrAcct><Id><IBAN>NL35EXMP0000002002</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Invoice 3</Ustrd></RmtInf></CdtTrfTxInf>
<CdtTrfTxInf><PmtId><EndToEndId>A-4</EndToEndId></PmtId><Amt><InstdAmt Ccy="EUR">4.00</InstdAmt></Amt><Cdtr><Nm>Sample Supplies</Nm></Cdtr><CdtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></CdtrAcct><RmtInf><Ustrd>Invoice 4</Ustrd></RmtInf></CdtTrfTxInf>
</PmtInf>
</CstmrCdtTrfInitn></Document>
