"""What `schedlab.why` and `schedlab.when` share: their arguments, and the form of their answers."""

import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sim_engine.base.errors import InputError
from sim_engine.base.overrides import flatten
from sweeps.sites.site import Site

AnyPath = str | os.PathLike[str]


class Reply(Mapping[str, Any]):
    """An answer. It has the keys of its `content`, which is what `--json` prints."""

    content: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.content)

    def __len__(self) -> int:
        return len(self.content)

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    @property
    def summary(self) -> list[str]:
        """The opening sentences."""
        return list(self.content["summary"])

    @abstractmethod
    def page(self) -> str:
        """One page of HTML that needs no other file."""


def site_of(
    site: AnyPath,
    policy: AnyPath | None,
    machine: AnyPath | None,
    machine_size: int | None,
    slurm_conf: AnyPath | None,
    slurm_dumps: Iterable[AnyPath],
    reading: Mapping[str, Any] | None,
) -> Site:
    if not isinstance(site, str | os.PathLike):
        raise InputError("the site must be the path or the name of a log. Save a workload with write_workload first.")
    dumps = [slurm_dumps] if isinstance(slurm_dumps, str | os.PathLike) else slurm_dumps
    file, conf = (None if path is None else Path(path) for path in (machine, slurm_conf))
    name = None if policy is None else os.fspath(policy)
    return Site(os.fspath(site), reading or {}, machine_size, file, conf, [Path(path) for path in dumps], name)


def assignments_of(settings: Mapping[str, Any] | None) -> list[str]:
    """As `--set` takes them."""
    return [f"{key}={json.dumps(value, default=str)}" for key, value in flatten(settings or {}).items()]
