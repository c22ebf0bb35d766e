"""How often the report's 95% intervals hold the expected ratio to EASY for a period of the same length.

A long generated workload is cut into periods. One study replays each of some periods with its verdict replicas, and the
report's own function judges them. The expected ratio is the geometric mean of the ratios on all the periods.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

import policies
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from sim_engine import InputError, Workload, generate_workload, read_workload, simulate
from sim_engine.base.units import DAY, WEEK
from sim_engine.native import Floats
from sweeps.kinds.workloads import given_workloads
from sweeps.loading import load_plan
from sweeps.report.contrasts import Contrast, contrast
from sweeps.report.entries import Results
from sweeps.report.replica_statistics import pooled_ratio, relative

METRICS = ("mean_wait", "mean_bounded_slowdown", "p99_wait", "max_wait")
POLICIES = ("wfp", "sjf", "f1")
LOGS = ("kth-sp2", "sdsc-sp2", "theta-2022")

_POOLED = 5  # periods that stand for as many logs
_KEPT, _BURST, _MEMORY = 0.6, 0.25, 0.5  # of a bursty workload's jobs; the spread and correlation of a week's log rate


class Case(NamedTuple):
    load: float
    seed: int  # of the generator. It also draws the users' applications, so each case has another mix of jobs.
    jobs: int = 8000  # in a period
    is_bursty: bool = False

    def workload(self, periods: int) -> Workload:
        """A bursty one keeps a share of the jobs that drifts from week to week."""
        if not self.is_bursty:
            return generate_workload(periods * self.jobs, load=self.load, seed=self.seed)
        whole = generate_workload(round(periods * self.jobs / _KEPT), load=self.load / _KEPT, seed=self.seed)
        random, week = np.random.default_rng(self.seed), (whole.submit // WEEK).astype(int)
        shocks, fresh = random.normal(size=week[-1] + 1), math.sqrt(1 - _MEMORY**2)
        drift = np.array(list(itertools.accumulate(shocks, lambda last, shock: _MEMORY * last + fresh * shock)))
        share = _KEPT * np.exp(_BURST * drift - _BURST**2 / 2)
        return replace(whole, jobs=whole.jobs.filter(random.random(len(whole)) < share[week]))


# No rule was developed on these seeds.
CASES = (Case(0.6, 21), Case(0.8, 22), Case(0.9, 23), Case(0.7, 24, jobs=2500), Case(0.65, 25, is_bursty=True))


class Coverage(NamedTuple):
    """Of one policy in one case. The arrays have a row for each judged period, and a column for each metric."""

    found: list[list[Contrast]]
    expected: Floats  # the geometric mean of the periods' ratios; `of_means` if any value is not positive
    of_means: Floats  # the ratio of the metric's means over the periods
    days: float  # that a period lasts

    @property
    def given(self) -> NDArray[np.bool_]:
        return np.array([[not math.isnan(item.interval.low) for item in row] for row in self.found])

    def shares(self, truths: Floats) -> Floats:
        """For each metric, the share of the intervals given that hold its true ratio."""
        ends = np.array([[item.interval[1:] for item in row] for row in self.found])
        with np.errstate(invalid="ignore"):
            return ((ends[..., 0] <= truths) & (truths <= ends[..., 1])).sum(axis=0) / self.given.sum(axis=0)

    def pooled_hits(self) -> Iterator[list[bool]]:
        """Whether the intervals hold the expected ratios, for groups of periods that all have a verdict."""
        rows = [row for row, given in zip(self.found, self.given, strict=True) if given.all()]
        for group in zip(*[iter(rows)] * _POOLED, strict=False):
            pooled = (pooled_ratio([item.interval for item in own], range(_POOLED)) for own in zip(*group, strict=True))
            yield [interval.holds(truth) for interval, truth in zip(pooled, self.expected, strict=True)]


def judged(logs: dict[str, Workload], names: Sequence[str], metrics: Sequence[str], **keys: Any) -> list[Any]:
    """Run a study, and return its contrasts with EASY by policy, log and metric."""
    keys |= {"workloads": [{"trace": name, "name": name} for name in logs], "baselines": ["easy", *names]}
    with tempfile.TemporaryDirectory() as place, given_workloads(logs), redirect_stderr(StringIO()):
        (path := Path(place) / "study.yaml").write_text(yaml.safe_dump(keys))
        plan = load_plan(path)
        results = Results(run_study(plan, Path(place) / "out", lambda: nullcontext(InProcess(plan))))
        easy, *others = results.baselines
        return [[[contrast(results, own, easy, metric, log) for metric in metrics] for log in logs] for own in others]


def coverage(
    case: Case, periods: int, names: Sequence[str] = POLICIES, metrics: Sequence[str] = METRICS, **keys: Any
) -> dict[str, Coverage]:
    """Judge this many periods, and take the expected ratios from three times as many. `keys` are those of the study."""
    workload = case.workload(3 * periods)
    edges = np.linspace(0, workload.submit[-1], 3 * periods + 1)
    parts = [workload.window(start, end) for start, end in itertools.pairwise(edges)]
    logs = {f"period-{number}": part for number, part in enumerate(parts[:periods])}
    found = judged(logs, names, metrics, periods={"train": 1}, **keys)
    replays = ((simulate(part, policy).metrics for part in parts) for policy in map(policies.make, ("easy", *names)))
    easy, *others = (np.array([[own[metric] for metric in metrics] for own in some]) for some in replays)
    cells = {}
    for name, contrasts, values in zip(names, found, others, strict=True):
        ratios, of_means = relative(values, easy), relative(values.mean(axis=0), easy.mean(axis=0))
        is_positive = ((values > 0) & (easy > 0)).all(axis=0)
        geometric = np.exp(np.log(np.where(is_positive, ratios, 1)).mean(axis=0))
        cells[name] = Coverage(contrasts, np.where(is_positive, geometric, of_means), of_means, edges[1] / DAY)
    return cells


def percents(shares: Floats) -> str:
    return " ".join("   -" if math.isnan(share) else f"{share:4.0%}" for share in shares)


def _long_run(case: Case, name: str) -> float:
    """The longest wait in days over 30 periods in one piece, which shows whether a policy starves jobs."""
    return simulate(case.workload(30), policies.make(name)).metrics["max_wait"] / DAY


def generated(periods: int = 100, cases: Sequence[Case] = CASES) -> None:
    print(f"Of {periods} periods, those without a verdict; and the share of the others' intervals that hold the")
    print(f"expected ratio, and the ratio of the means, for {', '.join(METRICS)}")
    print(f"{'case':32}{'policy':8}{'withheld':>9}{'expected':>22}{'of means':>22}{'long-run max wait':>20}")
    pooled: list[list[bool]] = []
    for case in cases:
        for name, cell in coverage(case, periods).items():
            title = f"load {case.load}, {cell.days:.0f} days" + (", bursty" if case.is_bursty else "")
            shares = (percents(cell.shares(truths)) for truths in (cell.expected, cell.of_means))
            line = f"{title:32}{name:8}{(~cell.given.all(axis=1)).sum():9}   {'   '.join(shares)}"
            print(f"{line}{_long_run(case, name):18.0f} d", flush=True)
            pooled += cell.pooled_hits()
    if pooled:
        print(f"Pooled over {_POOLED} periods, {len(pooled)} intervals: {percents(np.mean(pooled, axis=0))}")


def public_logs() -> None:
    """WFP over EASY on mean bounded slowdown, on the held-out periods, by both methods."""
    try:
        logs = {name: read_workload(name) for name in LOGS}
    except InputError as error:
        print(f"The public logs are left out: {error}")
        return
    print("WFP over EASY on mean bounded slowdown: the ratio, its interval, and half its width on the log scale")
    widths: list[list[float]] = [[], []]
    for name, log in logs.items():
        for own, keys in zip(widths, ({}, {"ensemble": {"verdict": 0}}), strict=True):
            (((item,),),) = judged({name: log}, ["wfp"], ["mean_bounded_slowdown"], **keys)
            ratio, low, high = item.interval
            own.append(math.log(high / low) / 2)
            print(f"{name:12}{item.method:22}{ratio:6.2f}{low:6.2f}{high:6.2f}{own[-1]:6.2f}  {item.verdict}")
    print("Geometric means of the widths: {:.3f} and {:.3f}".format(*np.exp(np.log(widths).mean(axis=1))))


def main() -> None:
    generated()
    public_logs()
