"""Without the compiler, and with Numba's stock pipeline, kernels give what they give as usual."""

import inspect
import itertools
import os
import sys
from pathlib import Path

import pytest

import schedlab
from sim_engine.core import loop
from tests.support.combinations import SUBJECTS, draw
from tests.support.system import LONG, run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def small_replay(subject):
    for number in itertools.count():
        try:
            case = draw(subject, number)
            if len(case.workload) <= 8:
                options = case.options | {"max_events": 2000}
                return schedlab.simulate(case.workload, schedlab.make("easy", case.settings), **options)
        except schedlab.SchedlabError:
            assert number < 500, subject


def every_stage_and_effect():
    for subject in SUBJECTS:
        result = small_replay(subject)
        yield f"{subject} {result.attempts.to_pydict()} {[float(value) for value in result.metrics.values()]}"
    small = {"topology": "dragonfly:p=1,a=2,h=1"}
    yield str(schedlab.run_network(small | {"warmup": 0, "cycles": 300}).metrics)
    yield str(schedlab.run_mix(small | {"jobs": {"pair": {"skeleton": "ping-pong", "ranks": 2}}}).metrics)


def one_plain_replay():
    yield str(schedlab.simulate(schedlab.generate_workload(300), schedlab.make("easy")).jobs.to_pydict())


def elsewhere(statement, **variables):
    program = f"from tests.sim_engine.test_fallbacks import *; {statement}"
    return run(sys.executable, "-c", program, cwd=ROOT, env=os.environ | variables, timeout=600).stdout.splitlines()


@pytest.mark.skipif(not LONG, reason="runs every stage as plain Python: set SCHEDLAB_TEST_LONG=1")
def test_interpreted_kernels_give_the_same_results():
    lines = elsewhere("print(*every_stage_and_effect(), sep='\\n')", NUMBA_DISABLE_JIT="1")
    assert lines == list(every_stage_and_effect())


def test_a_debugger_stops_on_a_line_of_the_loop():
    lines, first = inspect.getsourcelines(loop.advance.py_func)
    line = first + next(place for place, text in enumerate(lines) if "state.now = now" in text)
    commands = [f"tbreak {loop.__file__}:{line}", "continue", "print('the first instant is', now)", "continue"]
    debugger = f"import pdb; debugger = pdb.Pdb(); debugger.rcLines = {commands}"
    lines = elsewhere(f"{debugger}; debugger.run('list(one_plain_replay())')", NUMBA_DISABLE_JIT="1")
    assert f"the first instant is {schedlab.generate_workload(300).submit[0]}" in lines


def test_the_stock_pipeline_gives_the_same_schedule_and_needs_nothing_of_ours():
    statement = "print(*one_plain_replay())"
    lines = elsewhere(f"assert 'sim_engine.native.pipeline' not in sys.modules; {statement}", SCHEDLAB_STOCK_NUMBA="1")
    assert lines == list(one_plain_replay())
