"""Which types of node meet a job's constraint, such as `intel&(ib|opa)`."""

import re
from collections.abc import Mapping

import numpy as np

from sim_engine.machine.node_types import NodeType
from sim_engine.native import Ints
from sim_engine.workloads.job_table import JobTable

_ANY = -1  # as a mask of types
_TOKEN = re.compile(r"[&|,()\[\]]|[^&|,()\[\]\s]+")


def masks_by_feature(types: Mapping[str, NodeType]) -> dict[str, int]:
    masks: dict[str, int] = {}
    for at, kind in enumerate(types.values()):
        for feature in kind.features:
            masks[feature] = masks.get(feature, 0) | 1 << at
    return masks


def _evaluate(constraint: str, masks: Mapping[str, int], unknown: int) -> int:
    """As in Slurm, operators apply from left to right. Square brackets are read as round ones."""
    outer: list[tuple[int, str]] = []
    mask, operator = _ANY, "&"
    for token in _TOKEN.findall(constraint):
        if token in "&|,":
            operator = token
        elif token in ("(", "["):
            outer.append((mask, operator))
            mask, operator = _ANY, "&"
        elif token not in (")", "]"):
            mask = _combine(mask, operator, masks.get(token, unknown))
        elif outer:
            mask = _combine(*outer.pop(), mask)
    return mask


def _combine(left: int, operator: str, right: int) -> int:
    return left | right if operator == "|" else left & right


def needs_unknown_feature(constraint: str, masks: Mapping[str, int]) -> bool:
    """Whether no node meets the constraint because it names a feature that no node states."""
    return "*" not in constraint and not _evaluate(constraint, masks, 0) and bool(_evaluate(constraint, masks, _ANY))


def types_meeting_constraints(workload: JobTable, types: Mapping[str, NodeType]) -> Ints:
    """Per job, a mask of types. A constraint with counts, as `ib*2`, binds only some of a job's nodes, and is ignored.

    A feature that no node states is ignored if the job could not run otherwise, since the log shows that it once could.
    """
    texts, codes = workload.texts("constraint")
    masks = masks_by_feature(types)
    found = [_ANY if "*" in text else _evaluate(text, masks, 0) or _evaluate(text, masks, _ANY) for text in texts]
    return np.array(found, np.int64)[codes]
