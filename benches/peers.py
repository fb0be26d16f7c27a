"""The benchmark's job on DuckDB, Polars, ClickHouse, GNU sort or sepaxml: `peers.py JOB_AS_JSON`.

Every peer groups by the layout's key, keeps input order inside a group, totals exactly, escapes text and
syncs its output. None checks a field, and each may take all the memory that it wants.
Start-up is timed too, so a peer imports only what it uses.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import TypedDict, TypeVar

T = TypeVar("T")


class Layout(TypedDict):
    """A table of compare/layouts.toml."""

    key: list[str]
    head: str
    block: str
    payment: str
    block_end: str
    tail: str


class Job(TypedDict):
    """`Job` in compare/peers.rs."""

    peer: str
    input: str
    source: str
    columns: list[str]
    text_columns: list[str]
    has_bad_amounts: bool
    layout: Layout
    output: str
    scratch: str


# An SQL engine reads these once, into memory. Plain CSV it parses again for each use, which is faster.
COSTLY_SOURCES = ("gzip", "jsonl", "xlsx")


def cut(template: str) -> list[str]:
    """Markup at the even places, names at the odd ones."""
    return template.replace("}", "{").split("{")


def pieces(template: str, markup: Callable[[str], T], value: Callable[[str], T]) -> list[T]:
    return [value(piece) if place % 2 else markup(piece) for place, piece in enumerate(cut(template))]


def columns_in(template: str) -> list[str]:
    return [name for name in dict.fromkeys(cut(template)[1::2]) if name not in ("n", "total")]


def stated_once(layout: Layout) -> list[str]:
    """The columns that a block states, beyond its key."""
    return [name for name in columns_in(layout["block"]) if name not in layout["key"]]


def is_text(job: Job, column: str) -> bool:
    return column.endswith(tuple(job["text_columns"]))


def concat(job: Job, template: str, **values: str) -> str:
    """The SQL that fills a template."""

    def value(name: str) -> str:
        term = values.get(name, name)
        return f"replace(replace({term}, '&', '&amp;'), '<', '&lt;')" if is_text(job, name) else term

    return f"concat({', '.join(pieces(template, quoted, value))})"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def duckdb_peer(job: Job) -> None:
    import duckdb

    layout, path = job["layout"], quoted(job["input"])
    key, carried = ", ".join(layout["key"]), ", ".join(columns_in(layout["payment"]))
    texts = {name: "VARCHAR" for name in job["columns"]}
    reader = {
        "jsonl": f"read_json({path}, format='newline_delimited', columns={texts})",
        "xlsx": f"read_xlsx({path})",
    }.get(job["source"], f"read_csv({path}, all_varchar=true)")
    cells = {
        "semicolons": "* REPLACE (replace(amount, ',', '.') AS amount)",
        "xlsx": "* REPLACE (amount::DECIMAL(18,2) AS amount, execution_date::DATE AS execution_date)",
    }.get(job["source"], "*")
    good = "WHERE try_cast(amount AS DECIMAL(18,2)) IS NOT NULL" if job["has_bad_amounts"] else ""
    costly = job["source"] in COSTLY_SOURCES
    unnumbered = "p" if costly else f"(SELECT {cells} FROM {reader} {good})"
    once = "".join(f"any_value({name}) {name}, " for name in stated_once(layout))
    total = "sum(amount::DECIMAL(18,2))" if "{total}" in layout["block"] else "0"
    head = concat(job, layout["head"], n="sum(n)", total="sum(total)")
    duckdb.connect(config={"temp_directory": job["scratch"]}).execute(f"""
        CREATE TEMP {"TABLE" if costly else "VIEW"} p AS SELECT {cells} FROM {reader} WITH ORDINALITY {good};
        CREATE TEMP TABLE g AS SELECT row_number() OVER (ORDER BY {key})::INT gid, * FROM (
            SELECT {key}, {once} count(*) n, {total} total FROM {unnumbered} GROUP BY {key});
        COPY (SELECT CASE WHEN extra IS NULL THEN {concat(job, layout["payment"])} ELSE extra END FROM (
            SELECT gid, ordinality seq, NULL::VARCHAR extra, {carried} FROM p JOIN g USING ({key})
            UNION ALL BY NAME SELECT gid, 0 seq, {concat(job, layout["block"])} extra FROM g
            UNION ALL BY NAME SELECT gid, 1::BIGINT << 60 seq, '{layout["block_end"]}' extra FROM g
            UNION ALL BY NAME SELECT 0 gid, 0 seq, {head} extra FROM g GROUP BY ()
            UNION ALL BY NAME SELECT 2147483647 gid, 0 seq, '{layout["tail"]}' extra
            ORDER BY gid, seq))
        TO {quoted(job["output"])} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\x01')""")


def clickhouse_peer(job: Job) -> None:
    from chdb import session

    layout = job["layout"]
    db = session.Session(os.path.join(job["scratch"], "clickhouse"))
    db.query("SET max_bytes_ratio_before_external_sort=0, max_bytes_ratio_before_external_group_by=0")
    key, carried = ", ".join(layout["key"]), columns_in(layout["payment"])
    used = dict.fromkeys(carried + columns_in(layout["block"]))
    form = "JSONEachRow" if job["source"] == "jsonl" else "CSVWithNames"
    table = f"file({quoted(job['input'])}, {form}, '{', '.join(f'{name} String' for name in used)}')"
    number, amount = "_row_number", "amount"
    if job["source"] == "semicolons":
        db.query("SET format_csv_delimiter=';'")
        amount = "replaceOne(amount, ',', '.')"
    if job["source"] in COSTLY_SOURCES:
        db.query(f"CREATE TEMPORARY TABLE p ENGINE=Memory AS SELECT _row_number row_no, * FROM {table}")
        table, number = "p", "row_no"
    if job["has_bad_amounts"]:
        table += " WHERE toDecimal64OrNull(amount, 2) IS NOT NULL"
    totals = {"n": "count()", "total": f"toDecimalString(sum(toDecimal64({amount}, 2)), 2)"}
    block = concat(job, layout["block"], **totals, **{name: f"any({name})" for name in stated_once(layout)})
    head_source = f"FROM {table}" if "{total}" in layout["head"] else ""
    # An alias would hide the column of its name, so the cells travel under other names.
    aliases = {name: f"{name}_" for name in carried}
    cells = ", ".join(f"{amount if name == 'amount' else name} {name}_" for name in carried)
    blanks = ", ".join(f"'' {name}_" for name in carried)
    db.query(f"""
        SELECT if(extra = '', {concat(job, layout["payment"], **aliases)}, extra) FROM (
            SELECT concat({key}) k, toInt64({number}) seq, '' extra, {cells} FROM {table}
            UNION ALL SELECT k, e.1, e.2, {blanks} FROM (
                SELECT concat({key}) k, [(toInt64(-1), {block}), (toInt64(1e18), '{layout["block_end"]}')] es
                FROM {table} GROUP BY {key}) ARRAY JOIN es AS e
            UNION ALL SELECT '', 0, {concat(job, layout["head"], **totals)}, {blanks} {head_source}
            UNION ALL SELECT '~', 0, '{layout["tail"]}', {blanks})
        ORDER BY k, seq INTO OUTFILE {quoted(job["output"])} TRUNCATE FORMAT TSVRaw""")


def polars_peer(job: Job) -> None:
    import polars as pl

    def value(name: str) -> pl.Expr:
        column = pl.col(name)
        return column.str.replace_many(["&", "<"], ["&amp;", "&lt;"]) if is_text(job, name) else column

    def render(template: str) -> pl.Expr:
        return pl.concat_str(pieces(template, pl.lit, value))

    layout, key = job["layout"], job["layout"]["key"]
    amount, seq, money = pl.col("amount"), pl.col("seq"), pl.Decimal(18, 2)
    if job["source"] == "xlsx":
        rows = pl.read_excel(job["input"]).lazy().with_columns(amount.round(2).cast(money))
    elif job["source"] == "jsonl":
        rows = pl.scan_ndjson(job["input"], schema=dict.fromkeys(job["columns"], pl.String))
    elif job["source"] == "semicolons":
        rows = pl.scan_csv(job["input"], infer_schema=False, separator=";")
        rows = rows.with_columns(amount.str.replace(",", ".", literal=True))
    else:
        rows = pl.scan_csv(job["input"], infer_schema=False)
    rows = rows.with_row_index("seq").select("seq", *columns_in(layout["block"] + layout["payment"]))
    if job["has_bad_amounts"]:
        rows = rows.filter(amount.cast(money, strict=False).is_not_null())
    rows = rows.collect(engine="streaming").lazy()

    total = amount.cast(money).sum() if "{total}" in layout["block"] else pl.lit(0)
    groups = rows.group_by(key).agg(n=pl.len(), total=total, first=seq.min(), last=seq.max()).collect()
    groups = groups.sort(key).with_row_index("gid")
    line = pl.concat_str(
        pl.when(seq == pl.col("first")).then(render(layout["block"] + "\n")).otherwise(pl.lit("")),
        render(layout["payment"]),
        pl.when(seq == pl.col("last")).then(pl.lit("\n" + layout["block_end"])).otherwise(pl.lit("")),
    )
    body = rows.join(groups.lazy(), on=key).sort("gid", "seq").select(line)
    with open(job["output"], "wb", buffering=0) as file:
        file.write((layout["head"].format(n=groups["n"].sum(), total=groups["total"].sum()) + "\n").encode())
        body.sink_csv(file, include_header=False, quote_style="never", engine="streaming")
        file.write((layout["tail"] + "\n").encode())


def sort_peer(job: Job) -> None:
    """GNU sort between two runs of mawk. Splits at every comma, so it is right only for unquoted files."""
    import subprocess

    layout = job["layout"]
    place = {name: number for number, name in enumerate(job["columns"], 1)}

    def awk(template: str, **values: str) -> str:
        return " ".join(pieces(template, json.dumps, lambda name: values.get(name) or f"${place[name]}"))

    key = " ".join(f"${place[name]}" for name in layout["key"])
    totals = json.dumps(os.path.join(job["scratch"], "totals"), ensure_ascii=False)
    add_up = rf"""
        NR > 1 {{ k = {key}; n[k]++; s[k] += int(${place["amount"]} * 100 + 0.5); print }}
        END {{ for (k in n) printf "%s,%d,%.0f\n", k, n[k], s[k] > {totals}; close({totals}) }}"""
    render = rf"""
        NR == 1 {{
            while ((getline line < {totals}) > 0) {{
                split(line, a, ","); n[a[1]] = a[2]; s[a[1]] = a[3]; N += a[2]; S += a[3] }}
            print {awk(layout["head"], n="N", total='sprintf("%.2f", S / 100)')} }}
        /[&<]/ {{ gsub(/&/, "\\&amp;"); gsub(/</, "\\&lt;") }}
        {{ k = {key}
           if (k != last) {{
               if (last) print {awk(layout["block_end"])}
               print {awk(layout["block"], n="n[k]", total='sprintf("%.2f", s[k] / 100)')}; last = k }}
           print {awk(layout["payment"])} }}
        END {{ print {awk(layout["block_end"])}; print {awk(layout["tail"])} }}"""
    order = " ".join(f"-k{place[name]},{place[name]}" for name in layout["key"])
    script = f'mawk -F, "$1" "$3" | LC_ALL=C sort -s -t, {order} -S 50% -T "$5" | mawk -F, "$2" > "$4"'
    arguments = [add_up, render, job["input"], job["output"], job["scratch"]]
    subprocess.run(["bash", "-o", "pipefail", "-c", script, "-", *arguments], check=True)


def sepaxml_peer(job: Job) -> None:
    """The usual library. It takes one debtor for a document, and writes markup of its own."""
    import csv
    import datetime

    from sepaxml import SepaTransfer

    def party(row: dict[str, str], side: str) -> dict[str, str]:
        return {"name": row[f"{side}_name"], "IBAN": row[f"{side}_iban"], "BIC": row[f"{side}_bic"]}

    with open(job["input"], encoding="utf-8", newline="") as source:
        rows = list(csv.DictReader(source))
    debtor = {**party(rows[0], "debtor"), "batch": True, "currency": "EUR"}
    document = SepaTransfer(debtor, schema="pain.001.001.09")
    for row in rows:
        details = {
            "amount": int(row["amount"].replace(".", "")),
            "execution_date": datetime.date.fromisoformat(row["execution_date"]),
            "description": row["remittance"],
            "endtoend_id": row["end_to_end_id"],
        }
        document.add_payment({**party(row, "creditor"), **details})
    with open(job["output"], "wb") as file:
        file.write(document.export(validate=False))


PEERS = {
    "duckdb": duckdb_peer,
    "clickhouse": clickhouse_peer,
    "polars": polars_peer,
    "sort": sort_peer,
    "sepaxml": sepaxml_peer,
}


def main() -> None:
    job: Job = json.loads(sys.argv[1])
    PEERS[job["peer"]](job)
    with open(job["output"], "rb") as output:
        os.fsync(output.fileno())


if __name__ == "__main__":
    main()
