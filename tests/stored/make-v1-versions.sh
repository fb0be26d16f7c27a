#!/usr/bin/env bash
# How v1-versions/ was made, with release 0.1.0 and strace: make-v1-versions.sh PAYSORT
#
# It holds one job with --keep-latest that has sorted the ids of its first rows. Its rows are long, so that
# few of them make many chunks.
set -euo pipefail
paysort=$(realpath "$1")
target=$(realpath "$(dirname "$0")")/v1-versions
mkdir /tmp/paysort-v1
cd /tmp/paysort-v1
unset SUDO_USER
export USER=sample PAYSORT_STATE_DIR=state

cp "$(dirname "$target")/v1/paysort.toml" .
{
    echo end_to_end_id,creditor_name,creditor_iban,amount,execution_date,version,padding
    for version in 1 2; do
        for id in {1..30}; do
            printf "K-$id,Pattern Print,NL35EXMP0000002002,$version.00,2140-03-10,2140-02-0${version}T08:00:00Z,%0150000d\n" 0
        done
    done
} >versions.csv
! strace -f -o /dev/null -P "$PWD/versions.csv" -e inject=pread64:signal=TERM:when=30 "$paysort" build \
    versions.csv -o versions.xml --config paysort.toml --keep-latest version --rejects rejects.csv --threads 1
zstd -q -19 --rm versions.csv

find . -type d -empty -delete
mv /tmp/paysort-v1 "$target"
