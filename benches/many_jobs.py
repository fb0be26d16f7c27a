"""Times small commands in a state folder that holds many earlier jobs.

    python3 benches/many_jobs.py FOLDER JOBS PAYSORT...

The jobs are copies of a real one, with 100 payments from one account, spread evenly over 400 days.
So each new job is set against the indexes of one in 67. FOLDER is filled once, and can be used again.
"""

import json
import random
import statistics
import subprocess
import sys
import time
import uuid
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

DAYS = 400
RUNS = 5
ROW = "Example Works,DE40123456780000000072,2140-03-10,1.00,Sample Supplies,DE80123456780000001001"
HEADER = "end_to_end_id,debtor_name,debtor_iban,execution_date,amount,creditor_name,creditor_iban"
REPORT = """<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.002.001.10"><CstmrPmtStsRpt>
<GrpHdr><MsgId>R</MsgId><CreDtTm>2140-03-10T08:00:00Z</CreDtTm></GrpHdr>
<OrgnlGrpInfAndSts><OrgnlMsgId>{}</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId>
<GrpSts>ACCP</GrpSts></OrgnlGrpInfAndSts></CstmrPmtStsRpt></Document>"""


def seal(record: str) -> str:
    return f"{zlib.crc32(record.encode()):08x} {record}\n"


def new_input(folder: Path) -> Path:
    name = uuid.uuid4().hex[:20]
    path = folder / f"{name}.csv"
    path.write_text("\n".join([HEADER, *(f"{name}-{row},{ROW}" for row in range(100))]) + "\n")
    return path


def build(folder: Path) -> list[str]:
    path = new_input(folder)
    return ["build", str(path), "-o", str(path.with_suffix(".xml")), "--message-id", path.stem]


def fill(folder: Path, jobs: int, paysort: str) -> None:
    state, now = folder / "state", int(time.time())
    (folder / "inbox").mkdir(parents=True)
    subprocess.run([paysort, *build(folder), "--state-dir", state], check=True, capture_output=True)
    catalog = state / "ledger/catalog"
    [real] = json.loads(catalog.read_text().split(" ", 2)[2])["claims"]
    journal = (state / "jobs" / real["job"] / "journal").read_text().splitlines()
    claims, [index] = [], real["indexes"]
    for number in range(1, jobs):
        age = (jobs - number) * (DAYS - 1) * 86_400 // jobs
        key, day = random.randbytes(6).hex(), index["days"][0] - age // 86_400
        job = f"{datetime.fromtimestamp(now - age, UTC):%Y%m%d-%H%M%S}-{key}"
        # An index's checksums cover its name, so the jobs whose index is read share the real one.
        name = index["name"] if index["days"][0] - day <= 5 else f"{job}.0.index"
        (state / "ledger" / name).touch()
        (state / "locks" / key).touch()
        (state / "jobs" / job).mkdir()
        records = (seal(line[9:].replace(real["job"], job)) for line in journal)
        (state / "jobs" / job / "journal").write_text("".join(records))
        messages = [{"id": f"PS{now - age:014}{key.upper()}", "payments": 100}]
        indexes = [index | {"name": name, "days": [day, day]}]
        claims.append(real | {"job": job, "claimed_at": now - age, "messages": messages, "indexes": indexes})
    listed = json.dumps({"claims": [*claims, real]}, separators=(",", ":"))
    catalog.write_text(seal(f"paysort-ledger/1 {listed}"))


def measure(folder: Path, paysort: str) -> None:
    def run(words: list[str]) -> tuple[float, int]:
        # A child of this process would count our memory as its own.
        line = ["time", "-f", "%M", paysort, *words, "--state-dir", str(folder / "state")]
        start = time.perf_counter()
        ended = subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return time.perf_counter() - start, int(ended.stderr.split()[-1])

    def confirm() -> list[str]:
        run(words := build(folder))
        (folder / "report.xml").write_text(REPORT.format(words[-1]))
        return ["confirm", str(folder / "report.xml"), *least]

    def watch() -> list[str]:
        new_input(folder / "inbox")
        return ["watch", f"{folder}/inbox", "--outbox", f"{folder}/outbox", "--once", "--quiet", "0s", *least]

    least, job = ["--memory", "32MiB"], max((folder / "state/jobs").iterdir()).name
    commands: dict[str, Callable[[], list[str]]] = {
        "build": lambda: [*build(folder), *least],
        "confirm": confirm,
        "jobs show": lambda: ["jobs", "show", job],
        "jobs list": lambda: ["jobs", "list"],
        "watch --once": watch,
    }
    for name, words in commands.items():
        seconds, kibs = zip(*(run(words()) for _ in range(RUNS)), strict=True)
        print(f"{paysort}  {name:13} {statistics.median(seconds):7.3f} s {max(kibs) / 1024:6.1f} MiB")


def main() -> None:
    folder, jobs, programs = Path(sys.argv[1]).resolve(), int(sys.argv[2]), sys.argv[3:]
    if not folder.exists():
        fill(folder, jobs, programs[0])
    for paysort in programs:
        measure(folder, paysort)


if __name__ == "__main__":
    main()
