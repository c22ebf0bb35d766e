"""A scenario's edited Slurm files and its words for slurm.conf, read as a site."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import policies
from policies.slurm.conf_words import ConfWord, conf_words, dropped_items, idle_words, meaning, with_words
from policies.slurm.files import ENFORCES_LIMITS, Dump, SlurmFiles, read_files
from policies.slurm.folder import ASSOC, QOS, SSHARE, kind_of
from policies.slurm.limits import NO_LIMIT
from policies.slurm.notes import HELD_IF_LOWERED
from policies.slurm.site import SlurmSite, site_of
from policies.slurm.words import OF_NODES_IN_PARTITIONS, is_limit, spelt
from sim_engine import InputError, Workload
from sim_engine.base.documents import BadKeyError, Key, at_key
from sim_engine.base.errors import excerpt
from sweeps.questions.words import listed
from sweeps.scenarios.change import Change
from sweeps.scenarios.words import EVERY, needs_the_file
from sweeps.sites.records import SLURM
from sweeps.sites.site import Site

_NO_FILES = SlurmFiles("the scenario", None, {}, ())
_NEEDS_CONF = "this setting needs the site's slurm.conf. Name it with --slurm-conf."
_ON_SINGLE_JOBS = ("maxtres", "maxtresperjob", "maxtrespernode", "maxtresmins", "maxtresminsperjob")


class EditedSlurm(NamedTuple):
    """What a scenario makes of Slurm's files."""

    files: SlurmFiles
    site: SlurmSite | None  # None if the machine is today's
    settings: dict[str, Any]  # of the preset `slurm`, those that differ from today's
    enforces_limits: bool


def preset_settings(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    return policies.make(SLURM, settings).settings


@dataclass(frozen=True)
class SlurmSources:
    """Today's files, and those that scenarios name. Each is read once, and is not needed afterwards."""

    today: SlurmFiles
    kinds: tuple[str, ...]  # of today's dumps
    site_folder: Path | None
    folder: Path  # from which the scenarios' paths count
    _read: dict[tuple[str, str], tuple[str, SlurmFiles]] = field(default_factory=dict)

    @classmethod
    def of(cls, site: Site, folder: Path) -> "SlurmSources":
        if not (records := site.records):
            return cls(_NO_FILES, (), None, folder)
        kinds = [kind for kind, paths in records.files.files.items() if kind in (ASSOC, QOS, SSHARE) for _ in paths]
        beside = records.files.jobs and records.files.jobs.parent
        return cls(records.parsed, tuple(kinds), beside or (site.conf and site.conf.parent), folder)

    def _file(self, key: str, name: str) -> tuple[str, SlurmFiles]:
        if (key, name) not in self._read:
            path = self.folder / os.path.expanduser(name)
            with at_key(key):
                if key == "slurm_conf":
                    self._read[key, name] = "", read_files(path, (), None, self.site_folder)
                elif (kind := kind_of(path)) in (ASSOC, QOS, SSHARE):
                    self._read[key, name] = kind, read_files(None, [path], None, None)
                else:
                    raise InputError(
                        f"{path} holds what {kind} does, and a scenario can replace only the associations, the QOS and "
                        "the shares. Add periods with the keys 'maintenance' and 'reservations'."
                    )
        return self._read[key, name]

    def named(self, change: Change) -> SlurmFiles:
        """Today's files with the scenario's in their place. As on the command line, the scenario's dumps come last."""
        files = self.today
        if change.slurm_conf:
            files = self._file("slurm_conf", change.slurm_conf)[1]._replace(dumps=files.dumps)
            files = files._replace(gpu_types=files.gpu_types or self.today.gpu_types)
        if given := [self._file("slurm_dumps", name) for name in change.slurm_dumps]:
            kept = [dump for kind, dump in zip(self.kinds, files.dumps, strict=True) if kind not in dict(given)]
            files = files._replace(dumps=(*kept, *(own.dumps[0] for _, own in given)))
        return files

    def words(self, change: Change, has_slurms_nodes: bool) -> list[ConfWord]:
        words, conf = conf_words(change.slurm, ("slurm",)), self.named(change).conf
        known = {own["partitionname"].text for own in conf.records["partitionname"]} if conf else set()
        for name, own in change.partitions.items():
            for word in filter(needs_the_file, own):
                key, spelling = ("partitions", name, word), spelt(word, OF_NODES_IN_PARTITIONS, "")
                if not (conf and has_slurms_nodes):
                    raise BadKeyError(key, _NEEDS_CONF)
                if name not in known and (name == EVERY or "nodes" not in map(str.lower, own)):
                    raise BadKeyError(key, f"slurm.conf has no partition {excerpt(name)}. A new one needs 'Nodes'.")
                words.append(ConfWord(key, spelling, own[word], partition=name))
        return words

    def edited(self, change: Change, has_slurms_nodes: bool) -> EditedSlurm:
        files, words = self.named(change), self.words(change, has_slurms_nodes)
        if not (words or change.files):
            return EditedSlurm(files, None, {}, _enforces_limits(files))
        changed = with_words(files, words) if words else files
        with at_key("slurm_conf" if change.slurm_conf else "slurm"):
            old, new = (meaning(own, {}) for own in (self.today, changed))
            before, after = preset_settings(old.settings), preset_settings(new.settings)
        settings = {key: value for key, value in after.items() if before.get(key) != value}
        if not files.conf and words:
            for word in words:
                is_of_machine = meaning(with_words(files, [word]), {}).machine != old.machine
                if is_of_machine or word.word == "AccountingStorageEnforce":
                    raise BadKeyError(word.key, _NEEDS_CONF)
            changed, new = files, old
        site = None
        if (old.machine, old.enforced) != (new.machine, new.enforced) or change.slurm_dumps:
            with at_key("slurm_conf" if change.slurm_conf else "slurm_dumps" if change.slurm_dumps else "slurm"):
                site = site_of(changed)
        return EditedSlurm(changed, site, settings, _enforces_limits(changed))

    def idle(self, change: Change, has_slurms_nodes: bool) -> list[Key]:
        """The keys of the words for slurm.conf without which the model would be the same."""
        words = self.words(change, has_slurms_nodes)
        return [word.key for word in idle_words(self.named(change), words, preset_settings({}))] if words else []

    def remarks(self, change: Change, log: Workload, edited: EditedSlurm) -> Iterator[str]:
        """What a reader must know about the named files, and about lists that the words replace."""
        files = self.named(change)
        for word in conf_words(change.slurm, ("slurm",)):
            if word.text and (dropped := dropped_items(files, word)):
                yield f"{word.word} replaces the whole of today's list, so {listed(dropped)} would be gone."
        if not change.files:
            return
        if change.slurm_conf:
            name, defaults = Path(change.slurm_conf).name, preset_settings({})
            if meaning(files, defaults) == meaning(self.today, defaults):
                yield f"{name} differs from today's slurm.conf in nothing that the model uses."
        old = {tuple(row) for dump in self.today.dumps for row in _rows(dump)}
        for dump in files.dumps[len(files.dumps) - len(change.slurm_dumps) :]:
            yield from self._dump_remarks(dump, old, edited.enforces_limits)
        known = {text for text, _ in site_of(self.today).omissions(log)}
        for text, jobs in (edited.site or site_of(files)).omissions(log):
            if text not in known and HELD_IF_LOWERED not in text:
                shown = text.partition(": ")[2] if text.startswith("associations in") else text
                shown = re.sub(r"Accounts=\S+", "Accounts", shown)
                yield f"The model leaves out what the edited files say here, which can touch {jobs:,} jobs: {shown}."

    def _dump_remarks(self, dump: Dump, old: set[tuple[Any, ...]], is_enforced: bool) -> Iterator[str]:
        rows = _rows(dump)
        if any(rows == _rows(own) for own in self.today.dumps):
            yield f"{dump.name} is the same as today's."
        limits = [(word, text) for row in rows if tuple(row) not in old for word, text in row if is_limit(word)]
        if not is_enforced and any(text.lower() not in NO_LIMIT for _, text in limits):
            yield f"The limits in {dump.name} have no effect, since AccountingStorageEnforce lacks 'limits'."
        elif any(word not in _ON_SINGLE_JOBS and re.search(r"(^|=)0(,|$)", text) for word, text in limits):
            yield f"{dump.name} has a limit of 0, which the model takes as no limit, though Slurm would hold the jobs."


def _rows(dump: Dump) -> list[list[tuple[str, str]]]:
    return [[(word, value.text) for word, value in row.items()] for row in dump.rows]


def _enforces_limits(files: SlurmFiles) -> bool:
    if not files.conf:
        return True
    stated = files.conf.settings.get("accountingstorageenforce")
    return bool(stated and ENFORCES_LIMITS & set(stated.text.lower().split(",")))
