"""The files that a file of scenarios names, and the site that they describe.

A study must run where those files are not. So it keeps the log as a table and every other file as its content, and
each name becomes `NAME#HASH`. Every process that replays a scenario makes the site from these copies.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from policies.learning.weights import Weights, names_weights, open_weights
from policies.stage_settings import WEIGHTS
from sim_engine import InputError, Workload
from sim_engine.base.documents import Key, at_key
from sim_engine.base.errors import excerpt
from sim_engine.base.files import DataFile, open_file, split_reference
from sim_engine.effects.settings import SECTIONS
from sweeps.kinds.whatif.packing import conf_files, folder_files, pack, plain_file, unpack, unpack_file
from sweeps.kinds.whatif.schema import SiteKeys, WhatIfStudy
from sweeps.kinds.workloads import log_named
from sweeps.scenarios.change import Change
from sweeps.scenarios.today import Today
from sweeps.sites.site import Site
from sweeps.study.plan import Origin


@dataclass(frozen=True)
class ReadSite(Site):
    """A site whose log has been read."""

    jobs: Workload | None = None

    def read(self, seed: int = 0) -> Workload:
        return super().read(seed) if self.jobs is None else self.jobs


def site_of(keys: SiteKeys, jobs: Workload | None = None) -> ReadSite:
    """The paths in `keys` must start at the working folder."""
    reading = keys.model_dump(include={"format", "columns", "mapping", "flops"}, exclude_defaults=True)
    machine, conf = (Path(name) if name else None for name in (keys.machine, keys.slurm_conf))
    dumps = [*map(Path, keys.slurm_dumps)]
    return ReadSite(str(keys.log), reading, keys.machine_size, machine, conf, dumps, keys.policy, jobs=jobs)


def assignments_of(keys: SiteKeys, seed: int) -> list[str]:
    """The keys as `simulate --set` takes them."""
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in ({"seed": seed} | keys.set).items()]


@dataclass
class Inputs:
    """Finds the files of a study that is being loaded, and holds their contents."""

    origin: Origin
    files: dict[str, DataFile] = field(default_factory=dict)
    weights: dict[str, Weights] = field(default_factory=dict)

    def folder_of(self, *key: str | int) -> Path:
        """A path from the command line starts at the working folder, and any other at the study's file."""
        dotted = ".".join(map(str, key)).lower() + "."
        is_given = any(dotted.startswith(f"{own.lower()}.") for own in self.origin.overridden)
        return Path() if is_given else self.origin.folder

    def path(self, name: str, *key: str | int) -> str:
        return str(self.folder_of(*key) / os.path.expanduser(name))

    def located(self, keys: SiteKeys | Change, *key: str | int) -> dict[str, Any]:
        """The keys that the site and a scenario share, with paths that start at the working folder."""
        return {
            "slurm_conf": keys.slurm_conf and self.path(keys.slurm_conf, *key, "slurm_conf"),
            "slurm_dumps": tuple(self.path(name, *key, "slurm_dumps") for name in keys.slurm_dumps),
            "set": {dotted: self._pinned(dotted, value, (*key, "set", dotted)) for dotted, value in keys.set.items()},
        }

    def located_site(self, keys: SiteKeys) -> SiteKeys:
        if keys.policy and keys.policy.endswith(".py"):
            raise InputError(f"load {excerpt(keys.policy)} with --plugin, and choose its preset or stages by name.")
        is_agent = keys.policy and names_weights(keys.policy)
        changes = self.located(keys, "site") | {
            "log": str(log_named(str(keys.log), self.folder_of("site", "log"))),
            "machine": keys.machine and self.path(keys.machine, "site", "machine"),
            "policy": self._pinned(WEIGHTS, keys.policy, ("site", "policy")) if is_agent else keys.policy,
        }
        return keys.model_copy(update=changes)

    def _pinned(self, dotted: str, value: Any, key: Key) -> Any:
        """The value of a key under `set`. If it names an agent's weights or an effect's file, it gets their hash."""
        if isinstance(value, Mapping):
            return {name: self._pinned(f"{dotted}.{name}", item, key) for name, item in value.items()}
        effect, _, name = dotted.lower().partition(".")
        with at_key(*key):
            if isinstance(value, str) and dotted.lower().removeprefix("policy.") == WEIGHTS:
                weights = open_weights(value, self.folder_of(*key))
                return self.weights.setdefault(weights.digest, weights).reference(value)
            if isinstance(value, str) and effect in SECTIONS and name in SECTIONS[effect].files:
                file = open_file(value, self.folder_of(*key))
                return self.files.setdefault(file.digest, file).reference(value)
        return value

    def _packed(self, path: str, files: Mapping[str, bytes]) -> str:
        file = pack(name := Path(os.path.abspath(path)).name, files)
        return self.files.setdefault(file.digest, file).reference(name)

    def packed(self, keys: SiteKeys | Change, site: Site) -> dict[str, Any]:
        """Slurm's files of a located site or scenario, by the names of their copies."""
        beside = site.folder.jobs if site.folder else site.conf
        conf = keys.slurm_conf and self._packed(
            keys.slurm_conf, conf_files(Path(keys.slurm_conf), [beside.parent] if beside else [])
        )
        dumps = tuple(self._packed(name, plain_file(Path(name))) for name in keys.slurm_dumps)
        return {"slurm_conf": conf, "slurm_dumps": dumps}

    def packed_site(self, keys: SiteKeys, site: Site, today: Today) -> SiteKeys:
        files = (folder_files(site.folder) if site.folder else {}) | {"sha256": today.digest.encode()}
        machine = keys.machine and self._packed(keys.machine, plain_file(Path(keys.machine)))
        changes = {"log": self._packed(str(keys.log), files), "machine": machine}
        return keys.model_copy(update=self.packed(keys, site) | changes)


def unpacked(change: Change) -> Change:
    """A stored scenario, with the paths by which `today_of` has read its files."""

    def path(reference: str) -> str:
        name, digest = split_reference(reference)
        return f"{digest}/{name}"

    conf, dumps = change.slurm_conf and path(change.slurm_conf), tuple(map(path, change.slurm_dumps))
    return change.model_copy(update={"slurm_conf": conf, "slurm_dumps": dumps})


def today_of(study: WhatIfStudy, log: Workload) -> tuple[Today, list[str]]:
    """Make the site from the copies of its files, which this process must hold. It comes with `Site.doubts`."""
    with tempfile.TemporaryDirectory(prefix="schedlab-") as name:
        scratch, keys = Path(name), study.site
        paths: dict[str, Any] = {
            "log": str(unpack(str(keys.log), scratch)),
            "machine": keys.machine and str(unpack_file(keys.machine, scratch)),
            "slurm_conf": keys.slurm_conf and str(unpack_file(keys.slurm_conf, scratch)),
            "slurm_dumps": tuple(str(unpack_file(reference, scratch)) for reference in keys.slurm_dumps),
        }
        for reference in {reference for change in study.scenarios.values() for reference in change.files}:
            unpack(reference, scratch)
        site = site_of(keys.model_copy(update=paths), log)
        today = Today.of(site, assignments_of(keys, study.seed), map(unpacked, study.scenarios.values()), scratch)
        return today, site.doubts(today.workload)
