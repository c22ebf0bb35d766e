"""`--set KEY=VALUE` on the content of a study file, which has not been checked yet and may use every shorthand."""

import re
from typing import Any

from policies.policy import flatten, override
from sim_engine.base.documents import BadKeyError, Key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.effects.settings import Effects
from sweeps.kinds import SECTIONS
from sweeps.study.schema import Dimension
from sweeps.study.schema.training import agent_mappings


def assign(content: dict[str, Any], dotted: str, value: Any) -> Key:
    """Set a dotted key, and return its parts. Below `policy` and `space`, names themselves hold dots."""
    head, dot, rest = dotted.partition(".")
    head = head.lower()
    if head == "policy" and rest:
        policy = content.get("policy") or {}
        base = flatten(policy) if isinstance(policy, dict) else {"name": policy}
        content["policy"] = override(base, flatten({rest: value}))
        return head, rest
    parts = [head, *rest.split(".")] if dot else [head]
    if head == "space" and rest:
        space = content.get("space")
        parts = [head, *_below_space(space, rest, value)] if isinstance(space, dict) else [head, rest]
        if isinstance(space, dict) and value is None and len(parts) == 2:
            content["space"] = {key: dimension for key, dimension in space.items() if key != rest}
            return head, rest
    node: Any = content
    depth = 0
    while (depth := depth + 1) < len(parts := _with_dotted_name(node, parts, depth - 1)):
        place = _place_in(node, parts, depth - 1)
        inner = _written_out(node.get(place) if isinstance(node, dict) else node[place], parts[:depth], parts[depth])
        node[place] = inner.copy() if isinstance(inner, dict | list) else inner or {}  # an alias may share it
        node = node[place]
    place = _place_in(node, parts, len(parts) - 1)
    if value is None and head == "machine" and len(parts) > 2 and isinstance(node, dict):
        if place not in node and len(parts) == 3 and parts[1].lower() != "preemption":
            raise BadKeyError((), f"--set {dotted}: there is no {excerpt(place)} to remove. {suggest(place, node)}")
        node.pop(place, None)
    else:
        node[place] = value
    return tuple(parts)


def _with_dotted_name(node: Any, parts: list[str], depth: int) -> list[str]:
    """The parts, with those from `depth` on joined if they spell a name in `node`, such as the user `j.doe`."""
    if isinstance(node, dict) and parts[0] == "machine" and parts[depth] not in node:
        for stop in range(len(parts), depth + 1, -1):
            if (name := ".".join(parts[depth:stop])) in node:
                return [*parts[:depth], name, *parts[stop:]]
    return parts


def _below_space(space: dict[str, Any], key: str, value: Any) -> list[str]:
    """The name of a dimension, then one of that dimension's own keys if `key` ends in one."""
    name, _, last = key.rpartition(".")
    if value is None:
        is_own_key = last in Dimension.model_fields and key not in space
    elif isinstance(value, dict | list):
        is_own_key = last in ("choices", "when") and key not in space
    else:
        is_own_key = True  # no dimension is a single value
    return [name, last] if is_own_key and name in space else [key]


def _place_in(node: Any, parts: list[str], depth: int) -> Any:
    """The index or the key, in whatever letter case it has there, that a part names."""
    part = parts[depth]
    if isinstance(node, list) and re.fullmatch(r"\d{1,9}", part) and int(part) < len(node):
        return int(part)
    if isinstance(node, dict):
        return next((known for known in node if part not in node and str(known).lower() == part.lower()), part)
    raise BadKeyError((), f"--set {'.'.join(parts)}: '{'.'.join(parts[:depth])}' has no part '{part}'. Set it whole.")


def _written_out(value: Any, key: list[str], wanted: str) -> Any:
    """The value at `key` without the shorthand that would keep its part `wanted` from being set."""
    match key:
        case [name] if isinstance(value, bool) and name in (*Effects.model_fields, *SECTIONS):
            return {}
        case ["workloads"] if wanted == "0" and not isinstance(value, list):
            return [value or {}]
        case ["workloads", _] if isinstance(value, str):
            return {"trace": value}
        case ["training", "agents"]:
            return agent_mappings(value)
    return value
