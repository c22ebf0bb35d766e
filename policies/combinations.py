"""To be deleted: use `policies.rules.combination_of`."""

from typing import Any

from policies.rules import combination_of
from sim_engine.combinations.rules import Remark

__all__ = ["Remark"]


class Combination:
    def __init__(self, settings: Any, workload: Any, effects: Any) -> None:
        self.effects, self.inner = effects, combination_of(settings, workload, effects)


class _Old(Remark):
    idle = property(lambda self: self.unused_key)


def policy_remarks(combination: Combination) -> list[Any]:
    return [_Old(*remark) for remark in combination.inner.remarks(of_effects=False)]


def effect_remarks(combination: Combination) -> list[Any]:
    return [_Old(*remark) for remark in combination.inner.remarks(of_effects=True)]
