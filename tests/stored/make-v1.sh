#!/usr/bin/env bash
# How v1/ was made, with release 0.1.0 and strace: make-v1.sh PAYSORT
#
# Never make v1/ again with a later release: it stands for what users already have. A new version of a
# format gets a new folder. Dates are in 2140, so that the ledger keeps these jobs until then.
set -euo pipefail
paysort=$(realpath "$1")
target=$(realpath "$(dirname "$0")")/v1
mkdir /tmp/paysort-v1
cd /tmp/paysort-v1
unset SUDO_USER
export USER=sample PAYSORT_STATE_DIR=state

cat >paysort.toml <<'END'
created_at = "2140-03-01T08:00:00Z"
[set]
debtor_name = "Example Works"
debtor_iban = "DE89370400440532013000"
END

supplies='Sample Supplies,DE80123456780000001001'
print='Pattern Print,NL35EXMP0000002002'

# rows NAME ROW...
rows() {
    printf '%s\n' end_to_end_id,creditor_name,creditor_iban,amount,execution_date,remittance,version "${@:2}" >"$1.csv"
}

# build NAME FLAG...
build() {
    "${under[@]}" "$paysort" build "$1.csv" -o "$1.xml" --config paysort.toml --message-id "${1^^}" "${@:2}"
}

# killed_at PATH CALL COMMAND...
killed_at() {
    local under=(strace -f -o /dev/null -P "$1" -e "inject=$2:signal=${signal:-KILL}")
    if "${@:3}"; then exit 1; fi
}
under=()

rows ids "A-1,$supplies,1.00,2140-03-10,Invoice 1,1" "A-2,$print,2.00,2140-03-10,Invoice 2,1" \
    "A-3,$print,3.00,2140-03-11,Invoice 3,1" "A-4,$supplies,4.00,2140-03-11,Invoice 4,1"
build ids
mapfile -t blocks < <(grep -oP '(?<=<PmtInfId>)[^<]+' ids.xml)
cat >answer.xml <<END
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.002.001.10"><CstmrPmtStsRpt>
<GrpHdr><MsgId>BANK-1</MsgId><CreDtTm>2031-03-03T09:00:01Z</CreDtTm></GrpHdr>
<OrgnlGrpInfAndSts><OrgnlMsgId>IDS</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId></OrgnlGrpInfAndSts>
<OrgnlPmtInfAndSts><OrgnlPmtInfId>${blocks[0]}</OrgnlPmtInfId><PmtInfSts>ACCP</PmtInfSts>
<TxInfAndSts><OrgnlEndToEndId>A-2</OrgnlEndToEndId><TxSts>RJCT</TxSts>
<StsRsnInf><Rsn><Cd>AC04</Cd></Rsn><AddtlInf>Closed last spring</AddtlInf></StsRsnInf></TxInfAndSts>
</OrgnlPmtInfAndSts></CstmrPmtStsRpt></Document>
END
"$paysort" confirm answer.xml

rows no-ids ",$supplies,5.00,2140-03-10,Rent,1" ",$print,6.00,2140-03-10,Paper,1"
build no-ids

cat >debits.csv <<END
end_to_end_id,instruction_id,debtor_name,debtor_iban,amount,mandate_id,mandate_date,sequence_type
D-1,OWN-1,$supplies,7.00,MEMBER-1,2016-01-15,RCUR
END
"$paysort" build debits.csv -o debits.xml --format pain.008.001.08 --message-id DEBITS --created-at 2140-03-01T08:00:00Z \
    --set 'creditor_name=Example Club' --set creditor_iban=DE83123456780000000074 \
    --set creditor_id=DE98ZZZ09999999999 --set collection_date=2140-03-10

printf '%s\n' scope,per,currency,max_amount,max_count 'creditor_iban=*,day,EUR,100.00,' ,total,EUR,150.00, >limits.csv
rows limited "L-1,$supplies,60.00,2140-04-12,Invoice 5,1"
build limited --limits limits.csv

rows void "V-1,$supplies,8.00,2140-03-10,Invoice 6,1"
"$paysort" jobs void "$(build void --json | grep -oP '"job": ?"\K[^"]+')"
rm void.xml

# Two interrupted jobs, and the digests of what unbroken runs write. One is sealed, and has not claimed its
# payments. The other has a checkpoint and sorted runs: its rows are long, so that few of them fill the memory.
rows sealed "T-1,$supplies,11.00,2140-03-10,Invoice 7,1"
{
    echo region,amount,text
    for n in {1..100}; do printf "R$((n % 3)),$n.50,%0150000d\n" "$n"; done
} | zstd -q -19 -o sorting.csv.zst
sorting() {
    "${under[@]}" "$paysort" build sorting.csv.zst -o sorting.xml --format xml --group-by region \
        --memory 32MiB --disk 20kB --threads 1 "$@"
}
sorting --state-dir other
build sealed --state-dir other
sha256sum sorting.xml sealed.xml >unbroken.sha256
rm -r other sorting.xml sealed.xml
signal=TERM killed_at "$PWD/state/work" fsync sorting
killed_at "$PWD/state/ledger/catalog.new" openat build sealed

# A watcher that has published a document, and dies before it files the input. An uploader takes the document.
mkdir inbox
rows inbox/watched "W-1,$print,12.00,2140-03-10,Invoice 9,1"
watch() { "${under[@]}" "$paysort" watch inbox --outbox outbox --once --config paysort.toml; }
killed_at "$PWD/inbox/done/watched.csv.summary.json.new" openat watch
rm outbox/watched.xml

find . -type d -empty -delete
mv /tmp/paysort-v1 "$target"
