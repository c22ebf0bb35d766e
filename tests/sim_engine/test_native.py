import copy
import os
import subprocess
import sys

import numpy as np
import pytest

from sim_engine.native import Block, Floats, Kernel, call_python


class Inner(Block):
    values: Floats


class Outer(Block):
    count: int
    total: float
    inner: Inner


def append(outer: Outer, value: float) -> None:
    if outer.count == len(outer.inner.values):
        call_python(outer.inner, "grow")
    outer.inner.values[outer.count] = value
    outer.count += 1
    outer.total += value


def test_blocks_grow_and_copies_are_independent():
    kernel, first = Kernel(append, cache=False), Outer(inner=Inner(values=[0]))
    for value in (1.5, 2, 3):
        kernel(first, value)
    second = copy.deepcopy(first)
    kernel(second, 4)
    assert (first.total, first.inner.values.tolist()) == (6.5, [1.5, 2, 3, 0])
    assert (second.total, second.inner.values.tolist()) == (10.5, [1.5, 2, 3, 4])


@pytest.mark.parametrize("index", [-1, 3])
def test_these_tests_run_with_bounds_checks(index):
    def read(inner: Inner, index: int) -> float:
        return inner.values[index]

    kernel, inner = Kernel(read, cache=False), Inner(values=np.arange(6)[::2])
    assert kernel(inner, 2) == 4
    with pytest.raises(IndexError):
        kernel(inner, index)


def test_the_cache_is_used_and_sees_an_edit_to_a_callee(tmp_path):
    (tmp_path / "toy").mkdir()
    head = "from sim_engine.native import compiled\n"
    (tmp_path / "toy/__init__.py").write_text(
        head + "from toy.callee import inner\n@compiled\ndef outer() -> int:\n    return inner()\n"
    )
    program = "import toy; print(toy.outer(), len(toy.outer._for_python.stats.cache_hits))"
    environment = os.environ | {"SCHEDLAB_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    outputs = []
    for value in (1, 1, 2):
        (tmp_path / "toy/callee.py").write_text(head + f"@compiled\ndef inner() -> int:\n    return {value}\n")
        outputs.append(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment).split())
    assert outputs == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
