"""The limits in a row of associations or QOS, as keys of a machine file."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from policies.slurm.conf import KeyValues, Value
from policies.slurm.notes import HELD_IF_LOWERED, NOT_HELD, Notes, Scope, Subject, shortened, shown
from policies.slurm.tres import amount_of, resource_named
from sim_engine.machine.limits import JOB_LIMITS
from sim_engine.machine.resources import GRES, MAX_AMOUNT, MAX_MACHINE_SIZE

Keys = dict[str, Any]

INHERITED = ("user_max_running", "user_max_submitted", "user_max_accruing", "max_time", *JOB_LIMITS)

NO_LIMIT = ("", "-1", "unlimited")
_MAX_WALL = ("maxwall", "maxwalldurationperjob")
_OLD_RESOURCES = {"cpus": "cpu", "cpu": "cpu", "nodes": "node", "mem": "mem", "memory": "mem"}


class Headings(NamedTuple):
    """The headings of each limit, by its key in a machine file. `*` stands for TRES, or for one resource, as CPUs."""

    jobs: dict[str, list[str]]
    resources: dict[str, list[str]]


def _each(stems: str, *endings: str) -> list[str]:
    return [stem + ending for stem in stems.split() for ending in endings or ("",)]


def _on_jobs(prefix: str, first: str, *endings: str) -> dict[str, list[str]]:
    stems = {"running": "{}jobs", "submitted": "{0}submit {0}submitjobs", "accruing": "{}jobsaccrue"}
    return {f"{prefix}max_{key}": _each(own.format(first), *endings) for key, own in stems.items()}


def _on_resources(prefix: str, first: str, *endings: str) -> dict[str, list[str]]:
    stems = {"resources": f"{first}*", "run_minutes": f"{first}*runmins {first}*runmin"}  # cut to its column
    return {f"{prefix}max_{key}": _each(own, *endings) for key, own in stems.items()}


_USER, _ACCOUNT = ("user_", "max", "pu", "peruser"), ("account_", "max", "pa", "peraccount", "peracct")
OF_ASSOCIATIONS = Headings(_on_jobs("", "grp") | _on_jobs("user_", "max"), _on_resources("", "grp"))
OF_QOS = Headings(
    _on_jobs("", "grp") | _on_jobs(*_USER) | _on_jobs(*_ACCOUNT),
    _on_resources("", "grp") | _on_resources(*_USER) | _on_resources(*_ACCOUNT),
)

# Limits on single jobs decide only which jobs Slurm accepts. Each has its key, if the machine has one, and its
# measure, in which {} is the resource.
_PER_JOB = {
    **dict.fromkeys(_each("max*", "", "perjob"), ("job_max_resources", "{}")),
    **dict.fromkeys(_each("min*", "", "perjob"), ("", "{}")),
    **dict.fromkeys(_each("max*mins", "", "perjob"), ("job_max_minutes", "{} minutes")),
    "max*pernode": ("job_max_per_node", "{} per node"),
}
_BUDGET = "jobs wait once this budget is spent"
_OTHERS = {
    **dict.fromkeys(("grptresmins", "grpcpumins", "grpwall"), _BUDGET),
    **dict.fromkeys(_each("minpriothres", "", "h", "hold"), "jobs of a lower priority get no reservation"),
    **dict.fromkeys(_each("usagethres", "", "hold"), "jobs wait while their account's usage is too high"),
    "maxtresrunminsp": "the heading is cut short; run the command again with -P",
    "limitfactor": "it scales the limits of associations",
}


def _spelt(pattern: str) -> list[tuple[str, str]]:
    """Each heading, with the one resource that it counts, or "" if it is a list."""
    return [(pattern.replace("*", word), name) for word, name in {"tres": "", **_OLD_RESOURCES}.items()]


class LimitReader:
    """Reads the limits in rows of one kind, and notes those that are not modelled."""

    def __init__(self, headings: Headings, notes: Notes) -> None:
        self._notes = notes
        self._jobs = {heading: key for key, own in headings.jobs.items() for heading in own}
        self._resources = {
            heading: (key, name)
            for key, own in headings.resources.items()
            for it in own
            for heading, name in _spelt(it)
        }
        self._per_job = {heading: (*rule, name) for it, rule in _PER_JOB.items() for heading, name in _spelt(it)}

    def limits(self, row: KeyValues, subject: Subject) -> Keys:
        """A limit of 0 closes an account or a QOS today. The log's jobs ran all the same, so it counts as none."""
        keys: Keys = {}
        for heading, value in row.items():
            if value.text.lower() in NO_LIMIT:
                continue
            with self._unless_readable(value, subject, self._is_essential(heading)):
                for key, limit in self._limit(heading, value, subject).items():
                    keys[key] = dict(sorted((keys.get(key, {}) | limit).items())) if isinstance(limit, dict) else limit
        return {key: limit for key, limit in keys.items() if limit}

    def key_of(self, heading: str) -> tuple[str, str | None] | None:
        """The key that a heading sets, with the one resource that it counts: "" for a list, and None for no amounts."""
        if heading in self._jobs or heading in _MAX_WALL:
            return self._jobs.get(heading, "max_time"), None
        key, _, name = self._per_job.get(heading, ("", "", ""))
        return (key, name) if key else self._resources.get(heading)

    def _unless_readable(self, value: Value, subject: Subject, is_essential: bool) -> AbstractContextManager[None]:
        return nullcontext() if is_essential else self._notes.unless_readable(value, subject)

    def _is_essential(self, heading: str) -> bool:
        """Whether a replay without the limit would be too wrong to be of use."""
        key, name = self._resources.get(heading) or (self._jobs.get(heading, ""), "")
        return heading.startswith("maxwall") or (key.endswith(("_running", "_resources")) and not name)

    def _limit(self, heading: str, value: Value, subject: Subject) -> Keys:
        if key := self._jobs.get(heading):
            if not value.whole() and key.endswith("accruing"):
                self._notes.add(shown(value), subject, "their jobs gain no priority from age")
            return {key: min(value.whole(), MAX_MACHINE_SIZE)}
        if heading in self._resources:
            key, name = self._resources[heading]
            amounts = {own: amount for own, amount in self._amounts(value, name, subject).items() if amount}
            if key.endswith("_minutes") or "cores" not in amounts:
                return {key: amounts}
            return {key.replace("resources", "in_use"): min(amounts.pop("cores"), MAX_MACHINE_SIZE), key: amounts}
        if heading in _MAX_WALL and 0 < value.seconds() < math.inf:
            broken = Scope(measure="requested time", most=value.seconds(), first_decides=True)
            self._notes.add("MaxWall, for longer requests", subject.where(broken), HELD_IF_LOWERED)
            return {"max_time": value.seconds()}
        if heading in self._per_job:
            key, measure, name = self._per_job[heading]
            for resource, amount in (amounts := self._amounts(value, name, subject)).items():
                least, most = (-math.inf, amount) if key else (amount, math.inf)
                broken = Scope(measure=measure.format(resource), least=least, most=most, first_decides=True)
                self._notes.add(value.key, subject.where(broken), HELD_IF_LOWERED if key else NOT_HELD)
            return {key: amounts} if key else {}
        if heading in _OTHERS and value.text.strip("0.") and (heading, value.text) != ("limitfactor", "1.000000"):
            self._notes.add(value.key, subject, _OTHERS[heading])
        return {}

    def _amounts(self, listed: Value, only: str, subject: Subject) -> dict[str, int]:
        """From a list such as `cpu=100,mem=1T`, or from the amount of `only` that resource."""
        amounts = {}
        for value in [listed._replace(key=only)] if only else listed.options().values():
            if value.text.lower() in NO_LIMIT and not value.key.endswith("+"):
                continue
            if not value.text:
                self._notes.add(
                    f"the end of {listed.key}, which is cut short", subject, "run the command again with -P"
                )
            elif resource := resource_named(value.key):
                with self._unless_readable(listed, subject, not resource.startswith(("billing", "burst_buffer", GRES))):
                    amounts[resource] = min(amount_of(value, resource), int(MAX_AMOUNT))
            else:
                self._notes.add(f"{listed.key} on {shortened(value.key)}", subject, "the model has no such resource")
        return amounts
