"""Turning Python's objects into what a study file could hold."""

import os
import uuid
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from pydantic import BaseModel

from policies import Policy
from sim_engine import InputError, Workload
from sim_engine.base.errors import excerpt
from sim_engine.programs.declarations import name_for, not_declared
from sim_engine.programs.session.script import digest_of_value

_DEEPEST = 20  # as in a file


def plain(value: Any, workloads: dict[str, Workload], key: str = "", depth: int = 0) -> Any:
    """A copy of text, numbers, lists and mappings. Each `Workload` goes into `workloads`, and a name stands for it."""

    def inner(item: Any, name: object) -> Any:
        return plain(item, workloads, f"{key}.{name}".lstrip("."), depth + 1)

    if depth > _DEEPEST:
        raise InputError(f"{excerpt(key)} is nested over {_DEEPEST} levels deep. Does the study contain itself?")
    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case os.PathLike():
            return os.fspath(value)
        case Workload():
            workloads[name := f"<Workload {len(workloads)}>"] = value
            return name
        case Policy():
            is_baseline = key.lower().startswith("baselines")
            return {"name": "easy", **({"label": value.name} if is_baseline else {}), **value.settings}
        case BaseModel():
            return value.model_dump(mode="json", exclude_unset=True)
        case Mapping():
            named = {name_for(name, f"a key of {key or 'the study'}"): item for name, item in value.items()}
            return {name: inner(item, name) for name, item in named.items()}
        case np.ndarray():
            return plain(value.tolist(), workloads, key, depth + 1)
        case list() | tuple() | range():
            return [inner(item, place) for place, item in enumerate(value)]
    if "plugins" in key.lower().split("."):
        raise InputError(f"{key} is not a file's path. Leave it out: a study finds the parts that it names by itself.")
    if isinstance(name := name_for(value, key), str):
        return name
    remedy = not_declared(value) if callable(value) else "Use text or numbers."
    remedy = "Pass a sampler as sampler=." if key.lower() == "search.sampler" else remedy
    raise InputError(f"{key} is a {type(value).__name__}, which a study cannot hold. {remedy}")


def whole(name: str, value: Any, least: int) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise InputError(f"{name} is {excerpt(value)}; it must be a whole number of at least {least}.")
    return None if value is None else int(value)


def sampler_name(sampler: Any) -> str:
    """What `search.sampler` calls an object: its class, and a hash of its settings and its random state."""
    from optuna.samplers import BaseSampler

    if not isinstance(sampler, BaseSampler):
        problem = f"sampler is {excerpt(sampler)}; it must be a name, or an object"
        raise InputError(f"{problem} such as optuna.samplers.TPESampler(seed=0).")
    return f"{type(sampler).__name__}#{(digest_of_value(sampler) or uuid.uuid4().hex)[:12]}"
