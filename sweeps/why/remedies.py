"""What to try next: scenarios for `schedlab whatif` that would lift the largest causes that users do not choose."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from sim_engine.causes.kinds import Cause, Kind
from sim_engine.machine.limits import ROOT
from sweeps.questions.labels import Label
from sweeps.questions.names import Names, counted
from sweeps.questions.words import share_words
from sweeps.report.table import printable
from sweeps.sites.replay import SingleReplay
from sweeps.why.answer import Part
from sweeps.why.split import Split

_MOST_SCENARIOS, _LEAST_SHARE = 3, 0.05
_GROWTH = 0.2  # of the nodes, or of a pool, that a scenario adds
_MOST_LIMITS = 50  # that one scenario raises
_MOSTLY = 0.5  # if the nodes were full for more of a limit's time, raising it alone does little
_SAMPLE = 1000  # jobs
_MEGABYTE = 1 << 20
_IN_PARTITION = "in partition "


class Remedy(NamedTuple):
    """`words` can follow "try". There is no `change` if it would have to name accounts or users."""

    name: str
    words: str
    change: dict[str, Any]


class Remedies:
    def __init__(self, replay: SingleReplay, split: Split, names: Names) -> None:
        self._replay, self._split, self._names, self._machine = replay, split, names, names.machine
        self._found: list[tuple[Label, float, Remedy]] = []
        self.scenarios: dict[str, dict[str, Any]] = {}
        lines = []
        for place, (label, share) in enumerate(zip(split.labels, split.shares.tolist(), strict=True)):
            if share < _LEAST_SHARE or len(self._found) == _MOST_SCENARIOS:
                break
            remedy = self._remedy(label, split.causes_of(place))
            if remedy and split.no_room_shares[place] > _MOSTLY:
                more = self._more_nodes(self._types_wanted(place))
                change = remedy.change and remedy.change | more.change
                remedy = Remedy(f"{remedy.name}-and-grow", f"{remedy.words} together with {more.words}", change)
            if not remedy or remedy.change in self.scenarios.values():
                continue
            self._found.append((label, share, remedy))
            if remedy.change:
                uses = sum(own.name == remedy.name for *_, own in self._found)
                self.scenarios[name := remedy.name + (f"-{uses}" if uses > 1 else "")] = remedy.change
                text = yaml.safe_dump({name: remedy.change}, default_flow_style=None, sort_keys=False, width=100)
                lines += [f"# {share_words(share)} of the waiting: {label.name}", *text.splitlines()]
        self.text = "".join(["scenarios:\n", *(f"  {line}\n" for line in lines)]) if lines else ""

    def sentence(self) -> str:
        if not self._found:
            return ""
        first, *others = (own.words for *_, own in self._found)
        second = f" After that, try {others[0]}." if others else ""
        return (
            f"First try {first}.{second} When one cause is lifted, jobs often meet the next, so measure the gain with "
            "schedlab whatif before you act."
        )

    def parts(self) -> list[Part]:
        text = ["The option --scenarios-out FILE saves these scenarios for schedlab whatif."] if self.text else []
        if any(not own.change for *_, own in self._found):
            text.append("A scenario for the limits of accounts or users must name them, so it needs --user-names.")
        return [Part("next", "What to try next", text, legend=text, code=self.text)] if text else []

    def _remedy(self, label: Label, causes: list[Cause]) -> Remedy | None:
        cause, machine, settings = causes[0], self._machine, self._replay.policy.settings
        if cause.kind == Kind.LIMIT:
            name = _name("double", self._names.resource(cause.resource).removesuffix("s"), "limit")
            return Remedy(name, f"doubling {label.phrase}", self._doubled(causes[:_MOST_LIMITS]))
        if cause.kind == Kind.RESOURCE and cause.resource in machine.pools:
            more = math.ceil(machine.pools[cause.resource] * _GROWTH)
            change = {"set": {f"machine.pools.{cause.resource}": _whole(machine.pools[cause.resource] + more)}}
            return Remedy("larger-pool", f"adding {self._names.amount(cause.resource, more)}", change)
        if cause.kind in (Kind.RESOURCE, Kind.FRAGMENTED):
            seconds = self._split.causes.totals(self._split.weights)
            return self._more_nodes([(own.node_types, seconds.get(own, 0)) for own in causes])
        if cause.kind == Kind.RESERVATION and machine.reservations:
            return Remedy("no-reservations", "doing without reservations", {"set": {"machine.reservations": {}}})
        if cause.kind in (Kind.RESERVATION, Kind.MAINTENANCE, Kind.DRAIN):
            words = "keeping all nodes in service, to see what drains and closures cost"
            return Remedy("no-downtime", words, {"set": {"machine.maintenance": []}})
        if (effect := "failures" if cause.kind == Kind.FAILURE else cause.name) in self._replay.effects.names:
            return Remedy(f"no-{effect}", f"doing without the effect {effect}", {"set": {effect: False}})
        if cause.kind == Kind.PRIORITY and settings["backfill"] == "none":
            return Remedy("backfill", "letting small jobs fill the gaps (backfilling)", {"set": {"backfill": "easy"}})
        if cause.kind == Kind.SCHEDULER and settings["backfill"] == "slurm":
            interval, tested = settings["backfill.bf_interval"], settings["backfill.bf_max_job_test"]
            keys = {"backfill.bf_interval": max(interval // 2, 1), "backfill.bf_max_job_test": 2 * tested or 500}
            return Remedy("quicker-backfill", "backfilling twice as often and twice as deep", {"set": keys})
        return None

    def _types_wanted(self, place: int) -> list[tuple[Sequence[str], float]]:
        """The types of node that each of the jobs may use that waited longest for a label, with its seconds."""
        split, nodes = self._split, self._machine.nodes
        own = np.flatnonzero(split.label == place)
        own = np.sort(own[np.argsort(-split.seconds[own], kind="stable")[:_SAMPLE]])
        jobs = split.workload.part(split.workload.jobs.take(split.job[own]))
        masks = jobs.requests.shapes.types.tolist() if nodes else [0] * len(own)
        types = ([name for at, name in enumerate(nodes) if mask >> at & 1] for mask in masks)
        return sorted(zip(types, split.seconds[own].tolist(), strict=True), key=lambda pair: -pair[1])

    def _more_nodes(self, wanted: list[tuple[Sequence[str], float]]) -> Remedy:
        """Of a common type that much of the waiting could use. `wanted` has types with seconds, most first."""
        nodes, totals = self._machine.nodes, dict[str, float]()
        if not nodes:
            count = math.ceil(self._replay.workload.machine_size * _GROWTH)
            return Remedy("more-processors", f"adding {self._names.amount('cores', count)}", {"add_nodes": count})
        for types, seconds in wanted:
            for name in types or nodes:
                totals[name] = totals.get(name, 0) + seconds
        like = max(totals, key=lambda name: totals[name] * nodes[name].count)
        count = math.ceil(_GROWTH * sum(nodes[name].count for name in wanted[0][0] or nodes))
        change, added, model = {"add_nodes": {"like": like, "count": count}}, counted(count, "nodes"), printable(like)
        if nodes[like].gpus:
            gpus = self._names.resource(self._names.with_gpu_type("gpus", [like]))
            kind = gpus.removesuffix(" GPUs").removesuffix("s")
            return Remedy(_name("more", kind, "nodes"), f"adding {added} with {gpus} (like {model})", change)
        if (place := self._names.place([like])).startswith(_IN_PARTITION):
            partition = place.removeprefix(_IN_PARTITION)
            words = f"adding {added} to partition {partition} (like {model})"
            return Remedy(_name("more", partition, "nodes"), words, change)
        return Remedy(_name("more nodes like", model), f"adding {added} like {model}", change)

    def _doubled(self, causes: list[Cause]) -> dict[str, Any]:
        """In Slurm's words if the limits come from its files."""
        site, change = self._replay.site, dict[str, Any]()
        if not self._names.shown and any(cause.user or cause.account not in ("", ROOT) for cause in causes):
            return {}
        for cause in causes:
            most = _whole(2 * cause.most)
            if not site.slurm or site.machine.own or site.machine.changes or cause.section in ("machine", "partitions"):
                change.setdefault("set", {})[".".join(("machine", *cause.key))] = most
                continue
            word, _, tres = cause.slurm_limit.partition(" ")
            amount = f"{math.ceil(most / _MEGABYTE)}M" if tres in ("mem", "bb") else most
            key, name = {"qos": ("qos", cause.name), "accounts": ("accounts", cause.account)}.get(
                cause.section, ("users", cause.user)
            )
            words = {"Account": cause.account} if cause.user else {}
            change.setdefault(key, {}).setdefault(name, words | {word: f"{tres}={amount}" if tres else amount})
        return change


def _name(*words: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", " ".join(words).lower()))


def _whole(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
