"""A damaged compile cache is mended by compiling again."""

import numpy as np
import pytest

from sim_engine.native.kernel import Kernel


def triple(number: int) -> int:
    return 3 * number + 1234567


def halve(number: int) -> int:
    return number // 2


def compiles(function):
    """Whether a new process would compile it. It must give the right value either way."""
    kernel = Kernel(function, cache=True, _nrt=False)
    assert kernel(8) == function(8)
    return bool(kernel._for_python.stats.cache_misses)


def flip_a_bit(content):
    place = np.random.default_rng(len(content)).integers(len(content))
    return content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]


DAMAGES = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "one bit": flip_a_bit,
    "a constant in the machine code": lambda content: content.replace((1234567).to_bytes(4, "little"), b"\1\0\0\0"),
}


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Compile a function into an empty cache, and return its file."""
    monkeypatch.setenv("SCHEDLAB_CACHE", str(tmp_path))
    monkeypatch.setattr("sim_engine.native.kernel.source_digest", str)  # the tests are no package

    def compile_once(function):
        assert compiles(function)
        (file,) = tmp_path.rglob(f"*.{function.__name__}_*")
        return file

    return compile_once


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_compiled_again_once(cached, damage):
    file = cached(triple)
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [compiles(triple), compiles(triple)] == [True, False]


def test_the_code_of_another_function_is_not_loaded(cached):
    cached(triple).write_bytes(cached(halve).read_bytes())
    assert compiles(triple)


def test_a_file_that_can_be_neither_read_nor_written_only_costs_time(cached):
    (file := cached(triple)).unlink()
    file.mkdir()
    assert compiles(triple)
    assert list(file.parent.iterdir()) == [file]
