"""`schedlab whatif`: its predictions beside a real Slurm, how often its intervals hold, and its speed."""

import json
import math
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from benchmarks.fidelity import AGAIN, OWN_RECORDINGS, TODAY, Recorded, replayed_waits
from benchmarks.generated_site import write_site
from benchmarks.measuring import SCHEDLAB, run_process, show
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from sim_engine import generate_workload, write_workload
from sim_engine.workloads.arrays import with_column
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.report.comparison import Comparison, Verdict
from sweeps.kinds.whatif.report.groups import Fate, groups_of
from sweeps.kinds.whatif.report.replays import Replays
from sweeps.kinds.whatif.run import WhatIfPlan
from sweeps.kinds.whatif.schema import settings_of
from sweeps.kinds.whatif.tally import Tally
from sweeps.loading import make_plan
from sweeps.scenarios.change import Change

TEN_SCENARIOS = {
    "more-cpus": {"add_nodes": {"like": "c001", "count": 40}},
    "more-gpus": {"add_nodes": {"like": "a01", "count": 8}},
    "fewer-cpus": {"remove_nodes": {"like": "c001", "count": 40}},
    "one-day": {"partitions": {"cpu": {"MaxTime": "1-0"}}},
    "gpu-cap": {"qos": {"normal": {"MaxTRESPU": "gres/gpu=8"}}},
    "by-age": {"slurm": {"PriorityWeightAge": 50_000}},
    "maintenance": {"maintenance": {"start": "2d", "duration": "12h"}},
    "busier": {"demand": 1.1},
    "more-gpu-jobs": {"demand": {"factor": 1.3, "jobs": "gpu"}},
    "overload": {"demand": 1.6},
}
_ON_PERIODS = {  # today has the order `random`, and its reverse is the same policy by another draw
    "10% more processors": {"add_nodes": 26},
    "shortest job first": {"policy": "sjf"},
    "first come, first served": {"set": {"order": "fcfs"}},
    "the same policy": {"set": {"order": "-random"}},
    "30% more demand": {"demand": 1.3},
}
_CLAIMS = (Fate.GAINS, Fate.LOSES), (Fate.GAINS_HERE, Fate.LOSES_HERE)


class Prediction(NamedTuple):
    """Changes of the mean wait, per job and then per submission, as shares of today's."""

    variant: str
    real_per_job: float
    per_job: float  # in the replay of the log itself
    real: float
    of_log: float
    change: float
    low: float
    high: float
    verdict: Verdict
    from_simulate: float  # the seconds between the log's mean wait per job and that of the benchmark `fidelity`


def _per_submission(waits: dict[str, float], jobs: list[str]) -> float:
    tasks = Counter(job.partition("_")[0] for job in jobs)
    return float(np.average([waits[job] for job in jobs], weights=[1 / tasks[job.partition("_")[0]] for job in jobs]))


def predictions(recording: Path, out: Path, copies: int | None = None) -> Iterator[Prediction]:
    """Each variant of a recording as a scenario. As in `simulate`, the jobs that could never start are left out."""
    variants = [own for own in sorted(recording.iterdir()) if own.name not in (TODAY, AGAIN)]
    variants = [own for own in variants if own.is_dir() and not own.name.startswith("snapshot")]
    scenarios = {
        own.name: {
            "slurm_conf": str(own / "slurm.conf"),
            "slurm_dumps": [str(own / "assoc.txt"), str(own / "qos.txt")],
            "refused": "reject",
        }
        for own in variants
    }
    plan = make_plan({"site": str(recording / TODAY), "scenarios": scenarios, "copies": copies}, {})
    answer, today = Answer(run_study(plan, out, lambda: nullcontext(InProcess(plan)))), Recorded(recording / TODAY)
    for folder, item in zip(variants, answer.scenarios, strict=True):
        waits = dict(Recorded(folder).waits_as_in(today))
        real = _per_submission(waits, [*waits]) / _per_submission(dict(today.waits), [*today.waits]) - 1
        of_log = item.own.of_log("mean_submission_wait") / item.today.of_log("mean_submission_wait") - 1
        expected = np.mean([*replayed_waits(today.folder, folder).values()])
        change, low, high = item.mean_wait.changes
        off = abs(item.own.of_log("mean_wait") - float(expected))
        real_per_job = float(np.mean([*waits.values()]) / np.mean([*today.waits.values()])) - 1
        per_job = item.own.of_log("mean_wait") / item.today.of_log("mean_wait") - 1
        yield Prediction(item.name, real_per_job, per_job, real, of_log, change, low, high, item.verdict, off)


def _replays(plan: WhatIfPlan, name: str, change: Change) -> Replays:
    """As a study's folder would give them."""
    runs = [plan.simulate(settings_of(change), copy) for copy in range(len(plan.scenarios))]
    rows: list[dict[str, Any]] = [{**run.metrics, "error": None, "stopped_at": None} for run in runs]
    return Replays(name, {}, rows, [Tally.from_table(*plan.tables_of(run).values()) for run in runs])


def periods(
    load: float, count: int, scratch: Path, jobs: int = 4000, names: tuple[str, ...] = tuple(_ON_PERIODS)
) -> dict[str, list[Comparison]]:
    """Each scenario's comparisons with today on many periods of one generated workload. Each user is an account."""
    whole = generate_workload(count * jobs, load=load, seed=23)
    whole, found = with_column(whole, "group", whole.jobs["user"].to_numpy()), dict[str, list[Comparison]]()
    for number in range(count):
        write_workload(whole.part(whole.jobs.slice(number * jobs, jobs)), log := scratch / f"{load}-{number}.parquet")
        site, scenarios = {"log": str(log), "set": {"order": "random"}}, {name: _ON_PERIODS[name] for name in names}
        plan = cast(WhatIfPlan, make_plan({"site": site, "scenarios": scenarios, "copies": 4, "seed": 9 * number}, {}))
        today = _replays(plan, TODAY, Change())
        for name, change in plan.study.scenarios.items():
            found.setdefault(name, []).append(Comparison(today, _replays(plan, name, change)))
    return found


def coverage(compared: list[Comparison], estimate: str, metric: str) -> float:
    """The share of the intervals that hold the ratio of the means over all periods."""
    truth = np.mean([item.own.mean(metric) for item in compared]) / np.mean(
        [item.today.mean(metric) for item in compared]
    )
    ends = [getattr(item, estimate).changes[1:] for item in compared if item.has_intervals]
    return float(np.mean([low <= truth - 1 <= high for low, high in ends])) if ends else math.nan


def claims(compared: list[Comparison]) -> list[float]:
    """The shares of the periods with a lasting verdict, with one for that log, and with either for some group."""
    verdicts = [item.of_mean for item in compared]
    fates = [{group.fate for group in groups_of(item)} for item in compared]
    overall = (Verdict.SHORTER, Verdict.LONGER), (Verdict.SHORTER_HERE, Verdict.LONGER_HERE)
    shares = [np.mean([verdict in some for verdict in verdicts]) for some in overall]
    return [*map(float, shares), *(float(np.mean([bool(own & {*some}) for own in fates])) for some in _CLAIMS)]


def _show_predictions(scratch: Path) -> None:
    data = Path(os.environ.get("SCHEDLAB_DATA", ".")).resolve()
    found = [path.parent for root in (data.parent / "real_slurm", OWN_RECORDINGS) for path in root.glob(f"*/{TODAY}")]
    print("Change of the mean wait per job: real, on the log. Per submission: real, on the log, estimate and interval.")
    print("The last figure is the seconds by which the log's replay differs from that of `simulate`.")
    for recording in sorted(found, key=lambda path: path.name):
        for row in predictions(recording, scratch / recording.name):
            figures = "".join(f"{change:+6.0%}" for change in row[1:6]) + f" ({row.low:+.0%} to {row.high:+.0%})"
            place = "none" if math.isnan(row.low) else "inside" if row.low <= row.real <= row.high else "OUTSIDE"
            print(f"{recording.name:10}{row.variant:19}{figures:48}{place:8}{row.verdict:20}{row.from_simulate:.2g}")


def _show_coverage(scratch: Path, count: int = 80) -> None:
    print(f"\nOf {count} periods: cannot keep up; coverage of the mean and of the 95th percentile;")
    print("lasting verdicts, verdicts for the log, and the same two for any group")
    for load in (0.65, 0.8):
        found = periods(load, count, scratch)
        found["the same, without copies"] = [
            Comparison(own.today, own.own.first(1)) for own in found["the same policy"]
        ]
        for name, compared in found.items():
            shares = [float(np.mean([item.falls_behind for item in compared]))]
            shares += [coverage(compared, "mean_wait", "mean_submission_wait")]
            shares += [coverage(compared, "long_wait", "p95_submission_wait"), *claims(compared)]
            print(f"{load:<6}{name:28}{''.join(f'{share:6.0%}' for share in shares)}", flush=True)


def _show_speed(scratch: Path) -> None:
    site, file = write_site(scratch / "site", 100_000), scratch / "ten.yaml"
    file.write_text(json.dumps({"scenarios": TEN_SCENARIOS}))
    usage = run_process([*SCHEDLAB, "whatif", site, file, "--workers=2", "--out", scratch / "ten"])
    show("\nten scenarios on 100,000 jobs, with two workers", usage.seconds, "s", at_most=300)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for part in (_show_predictions, _show_coverage, _show_speed):
            part(Path(name))
