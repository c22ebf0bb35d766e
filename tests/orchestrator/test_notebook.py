"""The example notebook in a real Jupyter kernel, which starts a real Ray."""

import os
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

from orchestrator.execution.ray_setup import short_folder
from sweeps.finished.rerun import repeat
from sweeps.loading import open_folder

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NOTEBOOK = ROOT / "conf/examples/notebook.ipynb"

BEFORE = """
import os, signal
def state():
    return dict(os.environ), os.getcwd(), [signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGALRM)]
for name in [name for name in os.environ if name.startswith("MLFLOW")]:
    del os.environ[name]
before = state()
"""
AFTER = """
import ray
assert state() == before, set(state()[0].items()) ^ set(before[0].items())
assert not ray.is_initialized()
"""
AGAIN = """
from concurrent.futures import ThreadPoolExecutor
from orchestrator.execution.on_ray import local_ray

@schedlab.metric
def wait_in_hours(jobs):
    return hours(jobs["wait"].to_numpy().mean())

def sweep(out=None, **options):
    sampler, more = optuna.samplers.TPESampler(seed=0), {"extra_metrics": ["wait_in_hours"]}
    return schedlab.sweep(keys | more, out, trials=40, sampler=sampler, **options)

grown = ThreadPoolExecutor().submit(sweep, workers=1).result()
assert grown.path == study.path and grown.trials == sweep("here", workers=0).trials
assert state() == before
HOUR = 60
with local_ray(2):
    changed = sweep()
    assert ray.get(ray.remote(num_cpus=2)(lambda: 7).remote(), timeout=120) == 7
assert changed.path != study.path and changed.trials != grown.trials
"""


def run(folder, *more):
    """Run the notebook, then these cells. Return the outputs of each cell that has code."""
    book = nbformat.read(NOTEBOOK, 4)
    assert not any(cell.get("outputs") for cell in book.cells)
    book.cells = [nbformat.v4.new_code_cell(BEFORE), *book.cells, *map(nbformat.v4.new_code_cell, (AFTER, *more))]
    variables = {"PYTHONPATH": f"{ROOT}{os.pathsep}{os.environ['PYTHONPATH']}", "IPYTHONDIR": str(folder / "ipython")}
    with short_folder() as sockets:
        kernel = AsyncKernelManager(
            transport="ipc", ip=str(sockets / "kernel"), connection_file=str(sockets / "k.json")
        )
        client = NotebookClient(book, kernel, timeout=900, startup_timeout=300)
        client.execute(cwd=folder, env=os.environ | variables, cleanup_kc=True)
    return [cell.outputs for cell in book.cells if cell.cell_type == "code"]


def shown(outputs, kind):
    return [output.data[kind] for output in outputs if kind in output.get("data", ())]


def test_the_example_runs_on_ray_and_its_folder_needs_no_notebook(tmp_path):
    _, _, study, table, plot, figure, _ = run(tmp_path)
    assert "40 trials" in shown(study, "text/html")[0]
    assert "held_out_max_wait" in shown(table, "text/html")[0]
    assert len(shown(plot, "image/png")) == len(shown(figure, "image/png")) == 1
    (folder,) = (tmp_path / "runs").iterdir()
    assert repeat(open_folder(folder), "39").matches


@pytest.mark.skipif(not os.environ.get("SCHEDLAB_TEST_LONG"), reason="starts Ray three times: set SCHEDLAB_TEST_LONG")
def test_a_notebook_goes_on_in_a_thread_and_on_a_ray_of_its_own(tmp_path):
    run(tmp_path, AGAIN)
    assert len(list((tmp_path / "runs").iterdir())) == 2
