"""How stages declare themselves and their parameters."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest
from pydantic import Field

import policies
from policies.parameters import Duration
from policies.registry import ROLES, STAGES, Role, forget, register_stage
from sim_engine import InputError
from sim_engine.base.documents import Share, Whole
from sim_engine.core.state import Scorer
from sim_engine.replay.initial_state import PolicyStages


class Shared(NamedTuple):
    risk: Annotated[Share, "A chance."] = 0.5
    delay: Duration = 60.0


@pytest.fixture
def calls():
    made = []

    @register_stage(Role.ORDER, "declared")
    def build(depth: Annotated[Whole, Field(ge=1, le=5000)] = 1, *, shared: Shared, greedy: bool = False) -> Scorer:
        """A summary on
        two lines.

        A remark.
        """
        made.append((depth, shared, greedy))
        return Scorer()

    yield made
    forget(__file__)


def test_a_build_function_declares_its_stage(calls):
    kind = STAGES["order"]["declared"]
    assert (kind.summary, kind.source) == ("A summary on two lines.", __file__)
    assert [item.name for item in kind.parameters] == ["depth", "risk", "delay", "greedy"]
    policies.make("easy", {"order": {"name": "declared", "depth": 2, "delay": "1h"}}).build()
    assert calls == [(2, Shared(0.5, 3600.0), False)]


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [("depth", "1e3", 1000), ("depth", 2.0, 2), ("depth", np.int64(3), 3), ("risk", 1, 1.0), ("greedy", "TRUE", True)],
)
def test_values_get_the_declared_type(calls, key, given, value):
    found = policies.make("easy", {"order": "declared", f"order.{key}": given}).settings[f"order.{key}"]
    assert found == value
    assert type(found) is type(value)


@pytest.mark.parametrize(
    ("key", "given", "wanted"),
    [
        ("depth", 5001, "a whole number of at least 1 and at most 5,000"),
        ("risk", "high", "a number of at least 0 and at most 1"),
        ("greedy", 1, "true or false"),
    ],
)
def test_a_refusal_states_the_whole_range(calls, key, given, wanted):
    with pytest.raises(InputError, match=rf"order\.{key} is {given!r}; it must be {wanted}\."):
        policies.make("easy", {"order": "declared", f"order.{key}": given})


def test_every_default_is_valid_and_of_its_type():
    """`make` does not check defaults, to save time."""
    parameters = [item for kinds in STAGES.values() for kind in kinds.values() for item in kind.parameters]
    plain = [item for item in parameters if item.default is not None and item.kind not in ROLES]
    assert len(plain) > 100
    assert [item.name for item in plain if repr(item.check(item.name, item.default)) != repr(item.default)] == []


def test_the_engine_knows_each_role_by_its_name():
    assert set(PolicyStages._fields) == set(ROLES)
