"""A folder with a policy file and a tiny study of it."""

from contextlib import nullcontext

from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from orchestrator.store.store import default_folder
from tests.support.studies import write_study

TINY = {
    "workloads": [{"generate": {"jobs": 60, "machine_size": 16, "load": 1.5}}],
    "periods": None,
    "baselines": ["sjf", {"order": "ljf", "label": "ljf"}],
    "objectives": ["mean_wait"],
}
HEAD = """
import bz2, functools, glob, gzip, importlib, importlib.util, json, os, pickle, runpy, sqlite3, sys
from pathlib import Path
import numpy as np
from policies import order
HERE = Path(__file__).resolve().parent

@order(compiled=False, changes_with_time=False)
def mine(job, unused: int = 0):
    return sign() * job.estimate

@functools.cache
def sign():
    {body}
"""


def study_with(project, body, at_import=False, **changes):
    (project / "mine.py").write_text(HEAD.format(body=body.format(folder=project)) + ("sign()" if at_import else ""))
    keys = {"space": {"order.unused": [0, 1, 2]}, "search": {"sampler": "grid", "trials": 1}}
    return write_study(project, **TINY | keys | {"plugins": "mine.py", "policy": {"order": "mine"}} | changes)


def run(plan, path=None):
    return run_study(plan, path or default_folder(plan), lambda: nullcontext(InProcess(plan)))


def behaves_as(folder):
    """The built-in order that every trial equals."""
    waits = {row["train_mean_wait"]: row["baseline"] for row in folder.baselines.to_pylist()}
    assert len(waits) == 2
    return {waits.get(row["train_mean_wait"], row["error"]) for row in folder.trials.to_pylist()}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
