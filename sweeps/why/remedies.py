"""What to try next: scenarios for `schedlab whatif` that would lift the largest causes that users do not choose."""

import math
from collections import Counter
from typing import Any, NamedTuple

import yaml

from sim_engine.causes.kinds import Cause, Kind
from sim_engine.machine.limits import ROOT
from sweeps.questions.words import listed, share_words
from sweeps.report.table import printable
from sweeps.sites.replay import SingleReplay
from sweeps.why.answer import Part
from sweeps.why.labels import Label
from sweeps.why.names import Names, counted
from sweeps.why.split import Split

_MOST_SCENARIOS, _LEAST_SHARE = 3, 0.05
_GROWTH = 0.2  # of the nodes, or of a pool, that a scenario adds
_MOST_LIMITS = 50  # that one scenario raises
_MEGABYTE = 1 << 20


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
        tries = listed([own.words for *_, own in self._found], "or")
        return (
            f"Next, try {tries}. When one cause is lifted, jobs often meet the next, so measure the gain with "
            "schedlab whatif before you act."
        )

    def parts(self) -> list[Part]:
        text = (
            ["Save this with --scenarios-out next.yaml, and then run: schedlab whatif SITE next.yaml"]
            if self.text
            else []
        )
        if any(not own.change for *_, own in self._found):
            text.append("A scenario for the limits of accounts or users must name them, so it needs --user-names.")
        return [Part("next", "What to try next", text, legend=text, code=self.text)] if text else []

    def _remedy(self, label: Label, causes: list[Cause]) -> Remedy | None:
        cause, machine, settings = causes[0], self._machine, self._replay.policy.settings
        if cause.kind == Kind.LIMIT:
            return Remedy("double-the-limit", f"doubling {label.phrase}", self._doubled(causes[:_MOST_LIMITS]))
        if cause.kind == Kind.RESOURCE and cause.resource in machine.pools:
            more = math.ceil(machine.pools[cause.resource] * _GROWTH)
            change = {"set": {f"machine.pools.{cause.resource}": _whole(machine.pools[cause.resource] + more)}}
            return Remedy("larger-pool", f"adding {self._names.amount(cause.resource, more)}", change)
        if cause.kind in (Kind.RESOURCE, Kind.FRAGMENTED):
            return self._more_nodes(causes)
        if cause.kind == Kind.RESERVATION and machine.reservations:
            return Remedy("no-reservations", "doing without reservations", {"set": {"machine.reservations": {}}})
        if cause.kind in (Kind.RESERVATION, Kind.MAINTENANCE, Kind.DRAIN):
            words = "keeping all nodes in service, to see what drains and idle reservations cost"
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

    def _more_nodes(self, causes: list[Cause]) -> Remedy:
        """Of a common type that much of this waiting could use."""
        nodes, names = self._machine.nodes, self._names
        if not nodes:
            count = math.ceil(self._replay.workload.machine_size * _GROWTH)
            return Remedy("more-processors", f"adding {names.amount('cores', count)}", {"add_nodes": count})
        seconds, wanted = self._split.causes.totals(self._split.weights), Counter[str]()
        for cause in causes:
            for name in cause.node_types or nodes:
                wanted[name] += seconds.get(cause, 0)  # type: ignore[assignment]
        like = max(wanted, key=lambda name: wanted[name] * nodes[name].count)
        count = math.ceil(_GROWTH * sum(nodes[name].count for name in causes[0].node_types or nodes))
        words = f"adding {counted(count, 'nodes')} like {printable(like)}"
        return Remedy("more-nodes", words, {"add_nodes": {"like": like, "count": count}})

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


def _whole(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
