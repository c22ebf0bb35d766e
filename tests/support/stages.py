"""Users' stages that are written inside tests."""

import itertools
from pathlib import Path

import pytest

import policies
from policies.registry import STAGES
from tests.support.system import LONG

EXAMPLES = Path(__file__).parents[2] / "conf" / "examples"

BOTH_WAYS = pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
LONG_ONLY = pytest.mark.skipif(not LONG, reason="it takes seconds to compile: set SCHEDLAB_TEST_LONG")
BOTH_WAYS_IF_LONG = pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=LONG_ONLY)])

_PREFIX, _numbers = "of-a-test-", itertools.count()


def named(decorator, code, prefix="", **options):
    """Register a function or a class under a new name, and return that."""
    name = f"{prefix}{_PREFIX}{next(_numbers)}"
    decorator(code, name=name, **options)
    return name


def forget_named():
    for kinds in STAGES.values():
        for name in [name for name in kinds if _PREFIX in name]:
            del kinds[name]


def example(file, name):
    """Load an example, and return the function or the class of a name."""
    return getattr(policies.load(EXAMPLES / f"{file}.py").program.main, name)
