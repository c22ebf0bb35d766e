"""Run conf/best_policy.yaml on several logs, and compare each recommended trial with EASY on the held-out period.

python -m benchmarks.best_policy --out runs/best            # the five logs of docs/findings/best-policy.md
python -m benchmarks.best_policy --test-runs kth-sp2        # one log, with test runs
python -m benchmarks.best_policy --validate                 # without the last 40% of each log
python -m benchmarks.best_policy --parts                    # no search: the preset, without each of its parts
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import schedlab
from benchmarks.measuring import CONF, show
from sweeps.kinds.registry import reporter_for
from sweeps.loading import open_folder
from sweeps.report.contrasts import Contrast, contrast

LOGS = ("kth-sp2", "ctc-sp2", "sdsc-sp2", "sdsc-blue", "theta-2022")
METRICS = ("mean_bounded_slowdown", "max_wait", "mean_wait")
_TRAIN = 0.6  # as in the studies' files
_PARTS: tuple[dict[str, Any], ...] = (
    {},
    {"order.history": 0},
    {"order.size": 0, "order.wide": 0},
    {"backfill.brief": 0},
    {"backfill.readiness": 0},
    {"backfill.wide": 2},
    {"backfill": "easy"},
)


def _against_easy(folder: Path) -> dict[str, list[Contrast]]:
    """The ratios of the recommended trial and of the other baselines, for each of the metrics."""
    results = reporter_for(open_folder(folder)).results
    policies: dict[str, Any] = {"recommended": results.recommended}
    policies |= {entry.label: entry for entry in results.baselines}
    easy = policies.pop("easy")
    return {name: [contrast(results, own, easy, key) for key in METRICS] for name, own in policies.items()}


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _text(item: Contrast) -> str:
    estimate, low, high = item.interval
    return f"{estimate:.2f}" + (f" ({low:.2f} to {high:.2f})" if low <= high else "")


def _mean(ratios: ArrayLike) -> np.ndarray:
    """The geometric mean over the first axis."""
    return np.exp(np.log(ratios).mean(axis=0))


def measure(logs: Sequence[str], out: Path, workers: int | None, test_runs: bool, validate: bool) -> None:
    """Print a table in Markdown, and then the targets. A study that `out` already holds is resumed, or only read."""
    study = CONF / ("best_policy_test_runs.yaml" if test_runs else "best_policy.yaml")
    changes = {"tracking.enabled": False} | ({"periods.train": 2 / 3} if validate else {})
    ratios: dict[str, list[list[Contrast]]] = {}
    seconds = []
    _print_row("Log", "Policy", *METRICS)
    _print_row(*["---"] * (2 + len(METRICS)))
    for log in logs:
        trace = schedlab.read_workload(log).split(_TRAIN)[0] if validate else log
        folder, began = out / "-".join([study.stem, Path(log).name, *["validation"] * validate]), time.perf_counter()
        schedlab.sweep(study, folder, trace=trace, workers=workers, changes=changes, quiet=True)
        seconds.append(time.perf_counter() - began)
        for name, own in _against_easy(folder).items():
            ratios.setdefault(name, []).append(own)
            _print_row(log, name, *map(_text, own))
    means = {name: _mean([[item.interval.estimate for item in row] for row in rows]) for name, rows in ratios.items()}
    for name, mean in means.items():
        _print_row("geometric mean", name, *(f"{ratio:.3f}" for ratio in mean))
    for name, rows in ratios.items():
        typical = _mean([[_mean(item.on_replicas or [np.nan]) for item in row] for row in rows])
        _print_row("the same on verdict replicas", name, *(f"{ratio:.3f}" for ratio in typical))
    slowdown, longest, _ = means["recommended"]
    show("mean bounded slowdown over EASY's", slowdown, "", at_most=0.25 if test_runs else 0.45)
    show("maximum wait over EASY's", longest, "", at_most=None if test_runs else 1)
    show("the longest study", max(seconds), "s", at_most=600)


def measure_parts(logs: Sequence[str]) -> None:
    """Print the slowdown and the maximum wait over EASY's on the real history of each training period."""
    periods = [schedlab.read_workload(log).split(_TRAIN)[0] for log in logs]

    def figures(policy: schedlab.Policy) -> np.ndarray:
        results = [schedlab.simulate(period, policy).metrics for period in periods]
        return np.array([[own[name] for name in METRICS[:2]] for own in results])

    easy = figures(schedlab.make("easy"))
    _print_row("Policy", *logs, "Geometric mean")
    _print_row(*["---"] * (2 + len(logs)))
    for name, changes in [("wfp", {}), *(("deadline", changes) for changes in _PARTS)]:
        ratios = figures(schedlab.make(name, changes)) / easy
        cells = (f"{slowdown:.2f}, {longest:.2f}" for slowdown, longest in [*ratios, _mean(ratios)])
        _print_row(" ".join([name, *(f"{key}={value}" for key, value in changes.items())]), *cells)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="*", default=LOGS, help="names of public logs, or paths")
    parser.add_argument("--out", type=Path, help="keep the studies in this folder, so that a second run resumes them")
    parser.add_argument("--workers", type=int, help="one for each CPU by default; 0 runs without Ray")
    parser.add_argument("--test-runs", action="store_true", help="run conf/best_policy_test_runs.yaml")
    parser.add_argument("--validate", action="store_true", help="train on the first 40%%, and report on the next 20%%")
    parser.add_argument("--parts", action="store_true", help="show what each part of the preset deadline gives")
    options = parser.parse_args(arguments)
    if options.parts:
        measure_parts(options.logs)
        return
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.logs, options.out or Path(scratch), options.workers, options.test_runs, options.validate)


if __name__ == "__main__":
    main(sys.argv[1:])
