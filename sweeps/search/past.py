"""What a search takes over from earlier runs in its folder, and from the program that started it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SearchPast:
    asked: list[dict[str, Any]] = field(default_factory=list)  # each trial's parameters; the search appends the rest
    first_baselines: Collection[str] | None = None  # those that the search began with; None stands for all
    sampler: Any = None  # an Optuna sampler that the user has made; only copies of it are used
