"""`schedlab tune` with its defaults, from the command to the report and MLflow, and how close its model gets."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks.generated_site import write_site
from benchmarks.measuring import SCHEDLAB, run_process, show
from sim_engine.logs.catalogue import locate

_PEGASUS_MONTHS = [datetime(year, month, 1, tzinfo=UTC).timestamp() for year, month in ((2019, 10), (2020, 5))]


def _run(label: str, *words: str | Path, at_most: float | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "answer.json").open("w+") as file:
        usage = run_process([*SCHEDLAB, *words, "--json"], cwd=scratch, stdout=file)
        file.seek(0)
        answer = json.load(file)
    show(label, usage.seconds, "s", at_most=at_most)
    for step in answer["calibration"]:
        match = step["held_out_match"]
        errors = (f"{match[f'replayed_{name}'] / match[f'recorded_{name}'] - 1:+.1%}" for name in ("mean", "p90"))
        print(f"  {step['step']}: held-out mean and 90th percentile off by {' and '.join(errors)}")
    figures = answer["agreement"]
    print(f"  moving mean off by {figures['moving_error']:.1%}. {answer.get('conclusion', '')}", flush=True)


def _pegasus(log: Path, scratch: Path) -> None:
    table = csv.read_csv(log, convert_options=csv.ConvertOptions(column_types={"job_id": pa.string()}))
    first, stop = table["submit"].to_numpy().searchsorted(_PEGASUS_MONTHS)
    csv.write_csv(table[first:stop], scratch / "months.csv")
    for label, path in (("October 2019 to April 2020", scratch / "months.csv"), ("whole", log)):
        _run(f"schedlab site check Pegasus, {label}", "site", "check", path, "--machine-size=164")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        site = write_site(Path(scratch, "site"), 100_000)
        _run("schedlab tune, 100,000 jobs on 500 shared nodes", "tune", site, at_most=600)
        for log in ("kth-sp2", "mira-2018", "theta-2022"):
            _run(f"schedlab tune {log}", "tune", locate(log).resolve(), at_most=300)
        if (pegasus := locate("kth-sp2").resolve().parents[1] / "sites" / "pegasus_nodes.csv.gz").exists():
            _pegasus(pegasus, Path(scratch))
