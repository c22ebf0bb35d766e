"""A signal ends a run in this process, whatever its simulation is doing."""

import signal
import subprocess
import sys
from contextlib import closing

import pytest

from orchestrator.processes import handling
from orchestrator.store.journal import JOURNAL, Journal
from tests.support.studies import write_study
from tests.support.system import background, until

pytestmark = pytest.mark.slow

# They hang in a study's second trial. The first signals itself, and the others make the folder `hanging`.
PLUGIN = """
import ctypes, os, signal, time
from policies import estimate

make_folder = ctypes.CDLL(None).mkdir
make_folder.argtypes, NAME = [ctypes.c_size_t, ctypes.c_int], ctypes.create_string_buffer(b"hanging")
ADDRESS = ctypes.addressof(NAME)

@estimate(compiled=False)
def sleeping(job, hang: int = 0):
    if hang:
        signal.raise_signal(signal.SIGINT)
        time.sleep(1000)
    return job.limit

@estimate(compiled=False)
def deaf(job, hang: int = 0):
    while hang:
        try:
            os.makedirs("hanging", exist_ok=True)
            time.sleep(1000)
        except BaseException:
            pass
    return job.limit

@estimate
def looping(job, hang: int = 0):
    while hang:
        make_folder(ADDRESS, 0o700)
    return job.limit
"""


@pytest.fixture(autouse=True)
def _plugin_file(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)


def stopped(folder, number, *arguments):
    """The exit status and the messages of a command that is sent this signal, if any, once it hangs."""
    command = sys.executable, "-m", "orchestrator", *arguments
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with background(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options) as process:
        until(lambda: (folder / "hanging").exists() or process.poll() is not None, 300)
        if number:
            process.send_signal(number)
        errors = process.communicate(timeout=60)[1]
    return process.returncode, errors


def study(folder, stage, **keys):
    """The arguments that run it."""
    keys |= {"plugins": ["mine.py"], "policy": {"estimate": stage}, "space": {"estimate.hang": [0, 1]}}
    write_study(folder, baselines=[], periods={"train": 1}, search={"sampler": "grid"}, **keys)
    return "sweep", "study.yaml", "--workers", 0, "--out", "out"


def saved(folder):
    """Whether each stored simulation succeeded. One that was cut short must not be stored as a failure."""
    with closing(Journal(folder / "out" / JOURNAL, 1, ["mean_wait"])) as journal:
        return [outcome.error is None for outcome in journal.read()]


def test_ctrl_c_leaves_a_python_stage_at_once(schedlab, tmp_path):
    with handling([signal.SIGINT], signal.default_int_handler):
        assert "by SIGINT with 1 simulations saved" in schedlab(*study(tmp_path, "sleeping"), status=130).err
    assert saved(tmp_path) == [True]


@pytest.mark.parametrize(
    ("number", "timeout", "expected"),
    [(signal.SIGINT, 600, (130, "stopped by SIGINT inside a simulation")), (None, 3, (1, "ran past limits.timeout"))],
)
def test_a_compiled_loop_ends_the_sweep_with_its_results_saved(tmp_path, number, timeout, expected):
    status, errors = stopped(tmp_path, number, *study(tmp_path, "looping", limits={"timeout": timeout}))
    assert (status, expected[1] in errors, saved(tmp_path)) == (expected[0], True, [True]), errors


def test_ctrl_c_ends_a_single_replay_whose_stage_swallows_it(tmp_path):
    changes = "--set", "estimate=deaf", "--set", "estimate.hang=1"
    assert stopped(tmp_path, signal.SIGINT, "simulate", "generated", "--plugin", "mine.py", *changes)[0] == 130
