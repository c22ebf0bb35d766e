"""What the model leaves out, ranked by how many of a log's jobs it touches."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from policies.slurm.measures import measured, options_in
from policies.slurm.notes import Note, Notes, Scope, by_text, jobs_with, shortened
from sim_engine.machine.limits import ROOT
from sim_engine.machine.machine import Machine
from sim_engine.machine.node_types import host_numbers
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.native import Ints
from sim_engine.workloads.workload import Workload

_MOST_OPTIONS = 100
_EVERY_GROUP = -1

_Level = tuple[str, ...]  # a QOS, an association, an account, a partition or the whole site


class Omission(NamedTuple):
    """Something that Slurm does and the model does not, with the number of a log's jobs that it touches."""

    text: str
    jobs: int


class _Group(NamedTuple):
    """Jobs that the same levels cover."""

    partitions: list[str]
    qos: str
    accounts: list[str]  # its own, and those above it
    levels: list[_Level]  # in Slurm's order of precedence


def ranked_omissions(notes: Iterable[Note], log: Workload, machine: Machine) -> list[Omission]:
    """The cost grows with the jobs times the texts, however many accounts and users a text stands for."""
    texts = by_text([*notes, *_notes_of(log, machine)])
    scopes: dict[_Level, list[tuple[str, Scope]]] = {}
    for text, alike in texts.items():
        for scope in dict.fromkeys(note.subject.scope for note in alike):
            scopes.setdefault(_level_of(scope), []).append((text, scope))
    everywhere = [item for item in scopes.get((), ()) if not (item[1].hosts or item[1].first_decides)]
    scopes[()] = [item for item in scopes.get((), ()) if item[1].hosts or item[1].first_decides]
    groups, group = _groups(log, machine, any(scope.user for own in scopes.values() for _, scope in own))
    bounds = _bounds(groups, scopes, machine)
    for text, scope in everywhere:
        bounds.setdefault(text, {}).setdefault(scope.measure, {})[_EVERY_GROUP] = (scope.least, scope.most)
    found = []
    for text, measures in bounds.items():
        touched = np.zeros(len(log), bool)
        for measure, own in measures.items():
            ranges = np.tile(own.pop(_EVERY_GROUP, (-math.inf, math.inf)), (len(groups), 1))
            ranges[list(own)] = np.reshape(list(own.values()), (-1, 2))
            values = measured(log, measure) if measure else 1
            if measure == "nodes" and machine.nodes:  # a log that does not count nodes gets as few as hold each job
                fewest = np.ceil(log.size / max(kind.cores for kind in machine.nodes.values()))
                values = np.where(np.isnan(values), fewest, values)
            touched |= (values < ranges[group, 0]) | (values > ranges[group, 1] * (1 + 1e-9))
        effect = texts[text][0].effect
        found.append(Omission(f"{text} ({effect})" if effect else text, int(touched.sum())))
    return sorted((item for item in found if item.jobs), key=lambda item: (-item.jobs, item.text))


def _notes_of(log: Workload, machine: Machine) -> Notes:
    """What jobs asked for and the model does not give them."""
    notes = Notes()
    names = dict.fromkeys(name for text in log.texts("other_options")[0] for name in sorted(options_in(text)))
    for name in list(names)[:_MOST_OPTIONS]:
        item = "heterogeneous jobs" if name == "hetjob" else f"the option --{shortened(name)} of jobs"
        notes.add(item, jobs_with(f"option {name}"))
    known = {*machine.pools, *(GRES + name.lower() for kind in machine.nodes.values() for name in kind.gres)}
    for column in sorted(log.column_names - known) if machine.nodes else ():
        for prefix, noun in ((LICENSE, "licence"), (GRES, "generic resource")):
            if column.startswith(prefix):
                item = f"the {noun} {shortened(column.removeprefix(prefix))}, of which slurm.conf gives no amount"
                notes.add(item, jobs_with(column), "no job waits for it")
    effect = "the replay only approximates which nodes they allow"
    notes.add("constraints with counts or brackets", jobs_with("counted features"), effect)
    return notes


def _level_of(scope: Scope) -> _Level:
    if scope.qos:
        return ("qos", scope.qos.lower())
    if scope.account:
        return ("account", scope.account.lower(), scope.user)
    return ("partition", scope.partition) if scope.partition else ()


def _groups(log: Workload, machine: Machine, by_user: bool) -> tuple[list[_Group], Ints]:
    """The groups, and each job's place among them."""
    columns = [log.texts(name) for name in ("partition", "partitions", "qos", "account")]
    columns.append(log.texts("user_name") if by_user else ([""], np.zeros(len(log), np.int64)))
    group = np.zeros(len(log), np.int64)
    for names, codes in columns:
        group = pa.array(group * len(names) + codes).dictionary_encode().indices.to_numpy().astype(np.int64)
    member = np.zeros(group.max() + 1, np.int64)
    member[group] = np.arange(len(log))
    default, groups = next(iter(machine.partitions), ""), []
    for row in zip(*([names[code] for code in codes[member].tolist()] for names, codes in columns), strict=True):
        partition, several, qos, account, user = row
        partitions = (several or partition or default).split(",")
        shared = [own.qos for name in partitions if (own := machine.partitions.get(name)) and own.qos]
        all_qos = [qos, *shared] if qos in machine.qos and machine.qos[qos].before_partition else [*shared, qos]
        accounts = [name.lower() for name in (*machine.lineage(account), ROOT)]
        levels: list[_Level] = [("qos", name.lower()) for name in all_qos]
        levels += [("account", accounts[0], user), *(("account", name, "") for name in accounts)]
        levels += [*(("partition", name) for name in partitions), ()]
        groups.append(_Group(partitions, qos.lower(), accounts, list(dict.fromkeys(levels))))
    return groups, group


def _bounds(
    groups: list[_Group], scopes: dict[_Level, list[tuple[str, Scope]]], machine: Machine
) -> dict[str, dict[str, dict[int, tuple[float, float]]]]:
    """By text, measure and group, the range outside which a job is touched."""

    @cache
    def has_any(partition: str, hosts: frozenset[str]) -> bool:
        kinds = machine.partitions[partition].nodes if partition in machine.partitions else ()
        return any(not hosts.isdisjoint(host_numbers(machine.nodes[kind].hosts)) for kind in kinds or machine.nodes)

    def covering(group: _Group) -> Iterator[tuple[str, Scope]]:
        decided = set()
        for text, scope in (item for level in group.levels for item in scopes.get(level, ())):
            if scope.partition or scope.hosts:
                own = [name for name in group.partitions if scope.partition in ("", name)]
                if not any(has_any(name, scope.hosts) if scope.hosts else True for name in own):
                    continue
            names = group.accounts if scope.column == "account" else [group.qos]
            if scope.column and (not names[0] or scope.names.isdisjoint(names) != scope.others):
                continue
            if scope.first_decides:
                if (limit := (scope.measure, scope.most < math.inf, not scope.qos and not scope.account)) in decided:
                    continue
                decided.add(limit)
            yield text, scope

    found: dict[str, dict[str, dict[int, tuple[float, float]]]] = {}
    for at, group in enumerate(groups):
        for text, scope in covering(group):
            bounds = found.setdefault(text, {}).setdefault(scope.measure, {})
            least, most = bounds.get(at, (-math.inf, math.inf))
            bounds[at] = (max(least, scope.least), min(most, scope.most))
    return found
