"""`--set KEY=VALUE` on the content of a study file, which has not been checked yet and may use every shorthand."""

from typing import Any

from sim_engine.base.documents import BadKeyError, Key
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten, locate, override
from sweeps.search.space import Dimension
from sweeps.study.schema.training import agent_mappings


def change_study(content: dict[str, Any], dotted: str, value: Any) -> Key:
    """Set a dotted key, and return its parts. Below `policy` and `space`, the names themselves contain dots."""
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
    holder, place, key = locate(content, parts, _written_out, dotted_names=head == "machine")
    if value is None and head == "machine" and len(key) > 2 and isinstance(holder, dict):
        if place not in holder and len(key) == 3 and str(key[1]).lower() != "preemption":
            raise BadKeyError((), f"--set {dotted}: there is no {excerpt(place)} to remove. {suggest(place, holder)}")
        holder.pop(place, None)
    else:
        holder[place] = value
    return key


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


def _written_out(value: Any, key: list[str], wanted: str) -> Any:
    """The value at `key` without the shorthand that would keep its part `wanted` from being set."""
    match key:
        case ["workloads"] if wanted == "0" and not isinstance(value, list):
            return [value or {}]
        case [_] if isinstance(value, bool):  # an effect or a kind of study that is switched on or off
            return {}
        case ["workloads", _] if isinstance(value, str):
            return {"trace": value}
        case ["training", "agents"]:
            return agent_mappings(value)
    return value
