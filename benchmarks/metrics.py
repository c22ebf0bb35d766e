"""How often the 95% intervals of users' metrics hold the expected ratio, and what such a metric costs."""

import tempfile
import time
from pathlib import Path

import numpy as np

import policies
from benchmarks.coverage import Case, coverage, percents
from sim_engine import generate_workload, simulate

_PLUGIN = """
import numpy as np
from schedlab import metric

def gini(values):
    return float((2 * np.arange(len(values)) + 1 - len(values)) @ np.sort(values) / (len(values) * values.sum()))

def by_user(jobs):
    counts = np.bincount(user := jobs["user"].to_numpy())
    return np.bincount(user, jobs["bounded_slowdown"].to_numpy())[counts > 0] / counts[counts > 0]

metric(lambda jobs: gini(jobs["wait"].to_numpy()), name="gini_of_waits")
metric(lambda jobs: gini(by_user(jobs)), name="gini_of_users")
metric(lambda jobs: by_user(jobs).max(), name="worst_user", pooling="max")
metric(lambda jobs: np.average(jobs["wait"].to_numpy(), weights=jobs["size"].to_numpy()), name="wait_by_size")
metric(lambda jobs: (jobs["wait"].to_numpy() < 3600).mean(), name="share_within_an_hour")
metric(lambda jobs: (jobs["wait"].to_numpy() > 86400).sum(), name="jobs_over_a_day", pooling="sum")
metric(lambda jobs: jobs["wait"].to_numpy().mean() - 86400, name="wait_less_a_day")
"""
_METRICS = (
    *("gini_of_waits", "gini_of_users", "worst_user", "wait_by_size"),
    *("share_within_an_hour", "jobs_over_a_day", "wait_less_a_day"),
)
_CASES = (Case(0.7, 26),)


def _cost(jobs: int) -> None:
    workload, seconds = generate_workload(jobs), np.full(2, np.inf)
    for _ in range(5):
        times, result = [time.process_time()], simulate(workload, policies.make("easy"))
        metrics = result.metrics
        times.append(time.process_time())
        _ = metrics["gini_of_users"]
        seconds = np.minimum(seconds, np.diff([*times, time.process_time()]))
    print("{:,} jobs: replay {:.1f} ms, table and Gini {:.1f} ms".format(jobs, *1e3 * seconds))


def main(periods: int = 50) -> None:
    with tempfile.TemporaryDirectory() as place:
        (path := Path(place) / "metrics.py").write_text(_PLUGIN)
        cells = [coverage(case, periods, ["wfp"], _METRICS, plugins=[str(path)])["wfp"] for case in _CASES]
        print("WFP over EASY: the intervals given, and the share of them that hold the expected ratio")
        print(f"{'load':24}" + "".join(f"{case.load:12}" for case in _CASES))
        for column, name in enumerate(_METRICS):
            figures = ((cell.given[:, column].sum(), cell.shares(cell.expected)[[column]]) for cell in cells)
            print(f"{name:24}" + "".join(f"{count:7} {percents(share)}" for count, share in figures))
        for jobs in (20_000, 200_000):
            _cost(jobs)
