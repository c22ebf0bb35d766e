"""Small studies for tests."""

import itertools
from contextlib import nullcontext
from unittest import mock

import pyarrow.parquet as pq
import pytest
import yaml

from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.registry import KINDS
from sweeps.loading import load_plan

SMALL = {
    "workloads": [{"generate": {"jobs": 400, "machine_size": 32, "users": 6, "load": 0.9}}],
    "periods": {"window": "1d", "warmup": "12h"},
    "policy": {"order": "weighted"},
    "space": {"order.estimate": {"low": -2, "high": 1}, "order.size": {"low": -1, "high": 1}},
    "baselines": ["easy", "sjf"],
    "search": {"trials": 30, "population": 6, "in_flight": 8},
    "tracking": {"enabled": False},
}

_PLAIN = {"space": {"order.estimate": {"low": -2, "high": 1}}, "objectives": ["mean_wait", "max_wait"]}

# Slows each simulation while the file `slow` exists, and notes who ran it. Neither changes a result.
# It asks whether it may write there, since a study keeps to the first answer about whatever a policy reads.
WITNESS = """
import os, socket, sys, time
from policies import estimate

@estimate(compiled=False)
def witness(job):
    if job.number == 0 and "submit" not in sys.argv and os.access({folder!r} + "/slow", os.W_OK):
        with open({folder!r} + "/witness", "a") as file:
            print(socket.gethostname(), os.getpid(), file=file)
        time.sleep(0.25)
    return job.limit
"""


def write_study(folder, **changes):
    """The study has no replicas, unless `ensemble` asks for some, or is None."""
    path = folder / "study.yaml"
    if not any(changes.get(name) not in (None, False) for name, kind in KINDS.items() if not kind.study.is_default):
        changes = {"ensemble": {"search": 0, "verdict": 0}} | changes
    path.write_text(
        yaml.safe_dump({key: value for key, value in (SMALL | changes).items() if value is not None}, sort_keys=False)
    )
    return path


def run_here(study, out, changes=None, **options):
    plan = load_plan(study, changes)
    return run_study(plan, out, lambda: nullcontext(InProcess(plan)), **options)


def run_interrupted(study, out, at):
    """Stop a study at its simulation number `at`, and resume it. Return its folder, and how many were begun."""
    run, calls = Evaluator.run, itertools.count(1)

    def mortal(self, task):
        if next(calls) == at:
            raise KeyboardInterrupt
        return run(self, task)

    with mock.patch.object(Evaluator, "run", mortal):
        with pytest.raises(KeyboardInterrupt):
            run_here(study, out)
        return run_here(study, out), next(calls) - 1


def tables(folder):
    names = ["trials.parquet", "baselines.parquet", "simulations"]
    return {name: pq.read_table(folder / name) for name in names}


def trained(folder):
    """All that training and the comparison leave, but for the time that they took."""
    found = {path.name: pq.read_table(path) for path in (folder / "training").iterdir()}
    found["runs.parquet"] = found["runs.parquet"].drop_columns("seconds")
    return found | tables(folder) | {path.name: path.read_bytes() for path in (folder / "weights").iterdir()}


class WatchedStudy:
    """A study that runs slowly until it is released, with the tables of an undisturbed run to compare.

    Every sweep ends with a report, whose cost grows with the parameters and objectives, so by default it has few.
    """

    def __init__(self, folder, trials=200, **changes):
        self.folder, self.inputs = folder, folder / "inputs"
        self.inputs.mkdir()
        (self.inputs / "witness.py").write_text(WITNESS.format(folder=str(folder)))
        policy, search = SMALL["policy"] | {"estimate": "witness"}, SMALL["search"] | {"trials": trials}
        changes = {"plugins": ["witness.py"], "policy": policy, "search": search, "periods": None} | _PLAIN | changes
        self.path = write_study(self.inputs, **changes)
        self.expected = tables(run_here(self.path, folder / "undisturbed").path)
        (folder / "witness").touch()
        (folder / "slow").touch()

    def seen(self):
        """(host, process id) of every simulation begun while slow."""
        return [(line.split()[0], int(line.split()[1])) for line in (self.folder / "witness").read_text().splitlines()]

    def hosts_since(self, count):
        return {host for host, _ in self.seen()[count:]}

    def release(self):
        (self.folder / "slow").unlink()
