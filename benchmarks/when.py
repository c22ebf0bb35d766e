"""How good and how quick the forecasts of start times are."""

import csv
import json
import os
import statistics
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.generated_site import write_site
from benchmarks.measuring import SCHEDLAB, run_process, show
from sim_engine.base.units import HOUR, MINUTE
from sweeps.sites.site import Site
from sweeps.when.question import ask

LOGS = ("kth-sp2", "theta-2022", "theta-2023")
HELD_OUT_FROM = 0.6  # of the time from a log's first submit to its last


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="|", quoting=csv.QUOTE_NONE))


def errors_on(snapshot: Path, answer: dict[str, Any]) -> list[tuple[float, float | None, bool]]:
    """Per job that started: the forecast's error, Slurm's if it gave a time, and whether the range held."""
    later = _table(snapshot.parent / "today/jobs.sacct")
    starts = {job["JobID"]: job["Start"] for job in later if job["NodeList"] != "None assigned"}
    slurms = {
        job["ARRAY_JOB_ID"] + f"_{job['ARRAY_TASK_ID']}".removesuffix("_N/A"): job["START_TIME"]
        for job in _table(snapshot / "squeue.txt")
    }

    def error(forecast: str, start: str) -> float:
        return abs((datetime.fromisoformat(forecast) - datetime.fromisoformat(start)).total_seconds())

    return [
        (
            error(job["start"], start),
            None if (own := slurms.get(job["job_id"], "N/A")) == "N/A" else error(own, start),
            job["start_low"] <= start <= job["start_high"],
        )
        for job in answer["jobs"]
        if (start := starts.get(job["job_id"]))
    ]


def _command(scratch: str, *arguments: Any) -> tuple[float, dict[str, Any]]:
    with Path(scratch, "answer.json").open("w+") as file:
        usage = run_process([*SCHEDLAB, "when", "--json", *arguments], stdout=file)
        file.seek(0)
        return usage.seconds, json.load(file)


def _show_errors(label: str, errors: list[tuple[float, float | None, bool]], at_most: float | None = None) -> None:
    if both := [(ours, slurms) for ours, slurms, _ in errors if slurms is not None]:
        ours, slurms = (statistics.median(column) / MINUTE for column in zip(*both, strict=True))
        show(
            f"{label}: {len(both)} jobs, off by {ours:.3g} min, Slurm by {slurms:.3g}",
            ours / slurms,
            "of Slurm's",
            at_most=at_most,
        )
    if errors:
        show(f"{label}: {len(errors)} starts, in the range", 100 * statistics.mean(held for *_, held in errors), "%")


def snapshots(recordings: Path, scratch: str) -> None:
    folders, errors = sorted(recordings.glob("*/snapshot-*")), {}
    _command(scratch, folders[0])  # fills the cache of compiled code
    for folder in folders:
        seconds, answer = _command(scratch, folder)
        errors[folder] = errors_on(folder, answer)
        show(label := f"{folder.parent.name} {folder.name}", seconds, "s", at_most=5)
        _show_errors(label, errors[folder])
    for label, numbers in (("snapshots 1 and 3", "13"), ("held out, 2 and 4", "24"), ("all", "1234")):
        rows = [row for folder in folders if folder.name[-1] in numbers for row in errors[folder]]
        _show_errors(label, rows, at_most=0.5)


def backtest(name: str) -> None:
    site = Site(name, {})
    log = site.read()
    content = ask(site, backtest=(str(log.time_at(HELD_OUT_FROM) - log.submit[0]), 100)).content
    for label, scores in (("waiting", content), ("new", content["new_jobs"])):
        print(f"{name}, {scores['forecasts']:,} {label} jobs with {scores['median_wait'] / HOUR:.3g} h left")
        show("  starts in the range", 100 * scores["coverage"], "%", at_least=70)
        show("  the same", 100 * scores["coverage"], "%", at_most=90)
        show("  median width of a range", scores["median_width"] / HOUR, "h")
        for method, own in {"forecast": scores, **scores["baselines"]}.items():
            show(
                f"  median error of {method}, with {own['coverage']:.0%} in range".removesuffix(", with nan% in range"),
                own["median_error"] / HOUR,
                "h",
            )


def large_site(scratch: str) -> None:
    site = write_site(Path(scratch, "large"), 100_000, load=1.05)
    for label, words in (("all jobs", []), ("a new job", ["--", "-p", "gpu", "--gres=gpu:2", "-t", "4:00:00"])):
        seconds, answer = _command(scratch, site, "--at", "18d", *words)
        jobs = f"{len(answer['jobs']):,} forecast and {len(answer['not_forecast']):,} not"
        show(f"100,000 jobs, {label}: {jobs}", seconds, "s")


def main() -> None:
    recordings = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve().parent / "real_slurm"
    with tempfile.TemporaryDirectory() as scratch:
        if recordings.is_dir():
            snapshots(recordings, scratch)
        large_site(scratch)
    for name in LOGS:
        backtest(name)
