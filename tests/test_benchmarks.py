"""What the benchmarks measure with."""

import sys
from pathlib import Path

import pytest

from benchmarks.measuring import run_process
from tests.support.system import run


def test_a_commands_peak_memory_is_its_own():
    held = b"x" * 200_000_000
    assert run_process([sys.executable, "-c", "b'x' * 50_000_000"]).gigabytes == pytest.approx(0.075, abs=0.025)
    del held
    with pytest.raises(RuntimeError, match="failed"):
        run_process([sys.executable, "-c", "raise SystemExit(3)"])


def test_an_unknown_suite_is_refused_before_any_runs():
    output = run(sys.executable, "-m", "benchmarks", "models", "modles", status=2, cwd=Path(__file__).parents[1])
    assert (output.stdout, "no suite 'modles'" in output.stderr) == ("", True)
