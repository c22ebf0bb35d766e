"""How close replays come to recordings of a real Slurm, and how well they predict a change of its settings."""

import csv
import gzip
import os
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

import schedlab
from benchmarks.measuring import show
from sim_engine import InputError

OWN_RECORDINGS = Path(__file__).with_name("recordings")
TODAY, AGAIN = "today", "today-again"

_CLEAR_CHANGE = 0.2  # of the mean wait: beyond it, a prediction must have the right direction

Waits = Mapping[str, float]  # by job id: the seconds in the queue, summed over a requeued job's attempts


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self) -> bool:
        is_enough = self.at_least is None or self.value >= self.at_least
        return is_enough and (self.at_most is None or self.value <= self.at_most)


def _file(folder: Path, *names: str) -> Path | None:
    return next((path for name in names for end in ("", ".gz") if (path := folder / (name + end)).exists()), None)


def _lines(path: Path) -> list[str]:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode().splitlines()


class Recorded:
    """What Slurm did in one run. It is read without schedlab's reader, whose faults would otherwise cancel out."""

    def __init__(self, folder: Path) -> None:
        if not (path := _file(folder, "jobs.sacct", "slurm_acct.out")):
            raise InputError(f"{folder} holds no jobs.sacct. Name a folder with one site folder for each variant.")
        self.folder, self._rows = folder, list(csv.DictReader(_lines(path), delimiter="|", quoting=csv.QUOTE_NONE))
        waits: dict[str, float] = defaultdict(float)
        for row in self._rows:
            if row["NodeList"] != "None assigned":
                submit, start = (datetime.fromisoformat(row[name]) for name in ("Submit", "Start"))
                waits[row["JobID"]] += (start - submit).total_seconds()
        self.waits: Waits = dict(waits)
        self.gpu_jobs = {row["JobID"] for row in self._rows if "gpu" in row.get("ReqTRES", "") + row.get("ReqGRES", "")}

    def _identities(self) -> dict[str, object]:
        """For each job id, something that the same submission has in every run."""
        submissions: dict[str, object] = {}
        if numbers := _file(self.folder, "submissions.csv"):
            submissions |= {row["job"]: row["submission"] for row in csv.DictReader(_lines(numbers))}
        seen: Counter[tuple[str, str]] = Counter()
        for row in self._rows:
            if (job := row["JobID"].partition("_")[0]) not in submissions:
                line = row["User"], re.sub(r" --dependency=\S+", "", row["SubmitLine"])
                seen[line] += 1
                submissions[job] = line, seen[line]
        return {job: (submissions[job.partition("_")[0]], job.partition("_")[2]) for job in self.waits}

    def waits_as_in(self, other: "Recorded") -> Waits:
        """The waits of the jobs that ran in both runs, by their ids in the other."""
        ids = {identity: job for job, identity in other._identities().items()}
        return {ids[identity]: self.waits[job] for job, identity in self._identities().items() if identity in ids}


def replayed_waits(folder: Path, settings: Path | None = None) -> Waits:
    """The waits of a folder's jobs in a replay, with the slurm.conf, associations and QOS of `settings` if given."""
    files = [_file(settings, name) for name in ("slurm.conf", "assoc.txt", "qos.txt")] if settings else [None]
    site = schedlab.read_site(folder, files[0], [path for path in files[1:] if path])
    result = schedlab.simulate(site.workload, site.policy)
    waits: dict[str, float] = defaultdict(float)
    for job in result.jobs.to_pylist():
        waits[str(job["job_id"])] += job["end"] - job["submit"]
    for stay in result.attempts.to_pylist():
        if str(stay["job_id"]) in waits:
            waits[str(stay["job_id"])] -= stay["end"] - stay["start"]
    return dict(waits)


def _paired(*runs: Waits, among: Iterable[str] | None = None) -> np.ndarray:
    """A row of waits for each run, over the jobs that all of them have."""
    jobs = sorted(set(runs[0] if among is None else among).intersection(*runs))
    return np.array([[waits[job] for job in jobs] for waits in runs])


def _error(name: str, real: float, other: float, at_most: float | None) -> Figure:
    """The error of a wait in percent. Its name gives both waits in minutes, and so shows the sign."""
    return Figure(
        f"{name}, {other / 60:.1f} for {real / 60:.1f} min", 100 * abs(other / real - 1), "% off", at_most=at_most
    )


def _agreement(name: str, real: Recorded, waits: Waits, correlation: float | None = None) -> Iterator[Figure]:
    """The figures have targets if a least `correlation` is given."""
    pairs, of_gpus = _paired(real.waits, waits), _paired(real.waits, waits, among=real.gpu_jobs)
    yield Figure(f"{name}: per-job correlation", np.corrcoef(pairs)[0, 1], at_least=correlation)
    yield _error(f"{name}: mean wait", pairs[0].mean(), pairs[1].mean(), correlation and 15)
    if of_gpus.size:
        yield _error(f"{name}: GPU jobs", of_gpus[0].mean(), of_gpus[1].mean(), correlation and 20)
    if correlation:  # leaving jobs out must not pass for accuracy
        yield Figure(f"{name}: jobs replayed", 100 * pairs.shape[1] / len(real.waits), "%", at_least=99)


def replay_figures(recording: Path) -> Iterator[Figure]:
    """The replays of `today` and `today-again` against their own runs, and then Slurm's agreement with itself."""
    runs = [Recorded(recording / name) for name in (TODAY, AGAIN) if name == TODAY or (recording / name).is_dir()]
    least = 0.85 if recording.name == "light" else 0.8
    for run in runs:
        yield from _agreement(run.folder.name, run, replayed_waits(run.folder), least)
    for run in runs[1:]:
        yield from _agreement("Slurm with itself", runs[0], run.waits_as_in(runs[0]))


def prediction_figures(recording: Path) -> Iterator[Figure]:
    """The jobs of `today` under each other variant's settings, against that variant's real run."""
    today, replayed = Recorded(recording / TODAY), replayed_waits(recording / TODAY)
    for folder in sorted(recording.iterdir()):
        if not folder.is_dir() or folder.name in (TODAY, AGAIN) or folder.name.startswith("snapshot"):
            continue
        waits, predicted = Recorded(folder).waits_as_in(today), replayed_waits(today.folder, folder)
        table = _paired(today.waits, waits, replayed, predicted)
        real_before, real_after, before, after = table.mean(axis=1)
        yield _error(f"{folder.name}: mean wait", real_after, after, 20)
        yield Figure(f"{folder.name}: jobs replayed", 100 * table.shape[1] / len(waits), "%", at_least=99)
        real, change = real_after / real_before - 1, after / before - 1
        name = f"{folder.name}: direction, {change:+.0%} for {real:+.0%}"
        yield Figure(name, float(real * change > 0), "(1 is right)", 1 if abs(real) > _CLEAR_CHANGE else None)


def ub_figures(folder: Path, with_constraints: bool) -> Iterator[Figure]:
    """The University at Buffalo's recording. Its log lacks the constraints that its sbatch lines show."""
    with tempfile.TemporaryDirectory() as name:
        site = _with_constraints(folder, Path(name)) if with_constraints else folder
        real, replayed = _paired(recorded := Recorded(folder).waits, replayed_waits(site))
    name = "with constraints" if with_constraints else "as logged"
    yield _error(f"{name}: mean wait", real.mean(), replayed.mean(), 10)
    yield _error(f"{name}: 90th percentile", np.percentile(real, 90), np.percentile(replayed, 90), 10)
    yield Figure(f"{name}: per-job correlation", np.corrcoef(real, replayed)[0, 1])
    yield Figure(f"{name}: jobs replayed", 100 * len(real) / len(recorded), "%", at_least=99)


def _with_constraints(folder: Path, copy: Path) -> Path:
    for name in ("slurm.conf", "gres.conf", "assoc.txt", "qos.txt"):
        shutil.copyfile(folder / name, copy / name)
    asked = dict(re.findall(r"-J (\S+) .*--constraint=(\S+)", "\n".join(_lines(folder / "sbatch_lines.txt.gz"))))
    header, *rows = _lines(folder / "slurm_acct.out")
    name_at = header.split("|").index("JobName")
    joined = [f"{row}|{asked.get(row.split('|')[name_at], '')}\n" for row in rows]
    (copy / "jobs.sacct").write_text("".join([f"{header}|Constraints\n", *joined]))
    return copy


def _show_all(title: object, *groups: Iterable[Figure]) -> None:
    print(f"\n{title}")
    for group in groups:
        for figure in group:
            show(*figure)


def main(*recordings: Path) -> None:
    """By default, the project's own recordings, those in real_slurm/ beside SCHEDLAB_DATA, and Buffalo's."""
    data = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve()
    found = [path.parent for root in (data.parent / "real_slurm", OWN_RECORDINGS) for path in root.glob(f"*/{TODAY}")]
    for recording in recordings or sorted(found, key=lambda path: path.name):
        _show_all(recording.name, replay_figures(recording), prediction_figures(recording))
    if not recordings and (buffalo := data / "sites" / "ub-micro").is_dir():
        _show_all(buffalo.name, ub_figures(buffalo, False), ub_figures(buffalo, True))
