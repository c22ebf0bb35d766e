import copy
import gc
import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from sim_engine.native import Block, Floats, Ints, Kernel, call_python
from sim_engine.native.records import as_records, new_records, prefetch, record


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


class Row(Block):
    left: int
    right: int


class Rows(Block):
    words: Ints


def add_across(rows: Rows, index: int) -> None:
    prefetch(rows.words, -(1 << 40))
    row = record(rows.words, index, Row)
    row.right += row.left


def test_records_lie_together_and_are_checked():
    kernel, rows = Kernel(add_across, cache=False), Rows(words=new_records(Row, 3, left=[1, 2, 3], right=10))
    kernel(rows, 2)
    assert (rows.words.tolist(), rows.words.ctypes.data % 64) == ([1, 10, 2, 10, 3, 13], 0)
    assert as_records(rows.words, Row).right.tolist() == [10, 10, 13]
    for index in (-1, 3):
        with pytest.raises(IndexError):
            kernel(rows, index)


def test_blocks_grow_and_copies_are_independent():
    kernel, first = Kernel(append, cache=False), Outer(inner=Inner(values=[0]))
    for value in (1.5, 2, 3):
        kernel(first, value)
    second = copy.deepcopy(first)
    kernel(second, 4)
    assert (first.total, first.inner.values.tolist()) == (6.5, [1.5, 2, 3, 0])
    assert (second.total, second.inner.values.tolist()) == (10.5, [1.5, 2, 3, 4])


@pytest.mark.parametrize("wrong", [(Inner(values=[0]), 1.0), (Outer(inner=Inner(values=[0])),), (None, 1.0)])
def test_wrong_arguments_are_refused_after_right_ones_too(wrong):
    kernel, outer = Kernel(append, cache=False), Outer(inner=Inner(values=[0]))
    for value in (1.5, 2.0, 3, 4):
        kernel(outer, value)
        with pytest.raises(TypeError):
            kernel(*wrong)
    assert outer.inner.values.tolist() == [1.5, 2, 3, 4]


@pytest.mark.parametrize("index", [-1, 3])
def test_these_tests_run_with_bounds_checks(index):
    def read(inner: Inner, index: int) -> float:
        return inner.values[index]

    kernel, inner = Kernel(read, cache=False), Inner(values=np.arange(6)[::2])
    assert kernel(inner, 2) == 4
    with pytest.raises(IndexError):
        kernel(inner, index)


@pytest.mark.slow
def test_the_cache_sees_an_edit_to_a_callee_and_serves_a_copy_of_the_code(tmp_path):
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
    copy = shutil.copytree(tmp_path / "toy", tmp_path / "elsewhere/toy").parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=copy, env=environment).split() == [b"2", b"1"]


def uncached(**options):
    return lambda function: Kernel(function, cache=False, **options)


def test_only_entry_points_get_machine_code_and_inlining_is_not_handed_down():
    @uncached(_nrt=False)
    def bottom(number: int) -> int:
        return number + 1

    @uncached(_nrt=False, forceinline=True)
    def middle(number: int) -> int:
        return 2 * bottom(number)

    @uncached(_nrt=False)
    def top(number: int) -> int:
        return middle(number)

    assert top(1) == 4
    results = [kernel._prepare() for kernel in (bottom, middle, top._for_python)]
    assert [any(result.library.get_defined_functions()) for result in results] == [False, False, True]
    assert [result.fndesc.inline for result in results] == [False, True, False]


def test_a_function_may_allocate_whoever_calls_it_first():
    @uncached()
    def total(count: int) -> int:
        return np.arange(count).sum()

    @uncached(_nrt=False)
    def top(count: int) -> int:
        return total(count)

    assert top(5) == 10


@uncached(_nrt=False)
def is_even(number: int) -> bool:
    if number == 0:
        return True
    return is_odd(number - 1)


@uncached(_nrt=False)
def is_odd(number: int) -> bool:
    if number == 0:
        return False
    return is_even(number - 1)


def test_functions_may_call_each_other():
    assert [is_even(number) for number in range(5)] == [True, False, True, False, True]


def test_plain_numba_functions_keep_their_own_code_and_can_call_ours():
    @uncached(_nrt=False, forceinline=True)
    def double(number: int) -> int:
        return 2 * number

    @numba.njit(forceinline=True)
    def theirs(number):
        return double(number) + 1

    @uncached()
    def top(number: int) -> int:
        return theirs(number)

    assert top(3) == theirs(3) == 7


@pytest.mark.parametrize("running", [True, False])
def test_a_failed_compilation_leaves_the_collector_as_it_was(running):
    @uncached()
    def wrong(inner: Inner) -> float:
        return inner.missing

    (gc.enable if running else gc.disable)()
    try:
        with pytest.raises(TypingError, match="missing"):
            wrong(Inner(values=[0]))
        assert gc.isenabled() == running
    finally:
        gc.enable()


LAYERS = """
from sim_engine.native import Stage, address_of, allocating, call_stage, compiled, inlined

@allocating
def leaf(number: int) -> int:
    if number < 0:
        raise ValueError("negative", number)
    print([number])  # needs the function's Python constants
    return number + 1

@inlined
def middle(number: int) -> int:
    return 2 * leaf(number)

@compiled
def first(number: int) -> int:
    return middle(number)

@compiled
def second(stage: Stage, number: int) -> int:
    return middle(number) + leaf(number)

@compiled
def through(stage: Stage, number: int) -> int:
    return call_stage(stage, number)

def staged(number):
    return through(Stage(function=address_of(second)), number)

def show(*functions):
    for function in functions:
        print(function(1))
        try:
            function(-1)
        except ValueError as error:
            print(*error.args)
    print("loaded", len(leaf.stats.cache_hits), len(middle.stats.cache_hits))
    print("compiled", len(leaf.stats.cache_misses), len(middle.stats.cache_misses))
"""


@pytest.mark.slow
def test_code_cached_by_different_processes_fits_together(tmp_path):
    (tmp_path / "layers.py").write_text(LAYERS)
    environment = os.environ | {"SCHEDLAB_CACHE": str(tmp_path / "cache")}

    def run(functions):
        command = [sys.executable, "-c", f"from layers import *; show({functions})"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()

    first, staged = ["[1]", "4", "negative -1"], ["[1]", "[1]", "6", "negative -1"]
    assert run("first") == [*first, "loaded 0 0", "compiled 1 1"]
    assert run("staged") == [*staged, "loaded 1 1", "compiled 0 0"]
    assert run("staged, first") == [*staged, *first, "loaded 0 0", "compiled 0 0"]


@pytest.mark.slow
def test_a_shared_function_is_compiled_once_and_found_by_callers_from_the_cache(tmp_path):
    source = LAYERS.replace("import Stage,", "import Stage, shared,").replace(
        "@inlined\ndef middle", "@shared\ndef middle"
    )
    source += "@inlined\ndef between(number: int) -> int:\n    return middle(number)\n"
    source += "@compiled\ndef one(number: int) -> int:\n    return between(number)\n"
    source += "@compiled\ndef other(number: int) -> int:\n    return between(number) + 1\n"
    source += "middle.stats = middle._kernel.stats\n"
    (tmp_path / "layers.py").write_text(source)
    environment = os.environ | {"SCHEDLAB_CACHE": str(tmp_path / "cache")}
    for function, value, leaf in (("one", "4", "compiled 1 0"), *[("other", "5", "compiled 0 0")] * 2):
        command = [sys.executable, "-c", f"from layers import *; show({function})"]
        lines = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
        assert lines == ["[1]", value, "negative -1", "loaded 0 0", leaf]


def test_zeros_fills_the_arrays_that_are_not_given_including_inherited_ones():
    class Counts(Block):
        count: Ints
        given: Floats

    class Sums(Counts):
        total: Floats
        scale: float

    sums = Sums.zeros(2, given=[7.5], scale=3)
    assert (sums.count.tolist(), sums.total.tolist(), sums.given.tolist(), sums.scale) == ([0, 0], [0, 0], [7.5], 3)
    assert not hasattr(Counts.zeros(1), "total")
