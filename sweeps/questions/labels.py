"""The engine's causes in a reader's words. Causes that get the same label are reported as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sim_engine.causes.kinds import Cause, Kind
from sim_engine.machine.limits import ROOT
from sweeps.questions.names import Names
from sweeps.report.table import printable

USERS_CHOICE = (Kind.HELD, Kind.DEPENDENCY, Kind.THROTTLE)

_MOST_OWNERS = 3  # if more accounts or users have the same kind of limit, a site's answer takes them together
_PLAIN = {  # a name for tables, and a phrase that can follow "is due to"
    Kind.BEFORE_REPLAY: ("before the replay begins", "the time before the replay begins"),
    Kind.HELD: ("held, or not yet eligible", "holds and begin times"),
    Kind.REQUEUE: ("pause after a preemption", "the pause after a preemption"),
    Kind.DEPENDENCY: ("dependency on other jobs", "dependencies on other jobs"),
    Kind.THROTTLE: ("array throttle", "throttles on arrays"),
    Kind.MAINTENANCE: ("maintenance", "maintenance"),
    Kind.DRAIN: ("drained nodes", "drained nodes"),
    Kind.FAILURE: ("failed nodes", "failed nodes"),
    Kind.PRIORITY: ("behind higher priority", "room being kept for jobs of higher priority"),
    Kind.SCHEDULER: ("scheduler's delay", "the scheduler's own delay"),
}


class Label(NamedTuple):
    """`kind` is the engine's, or `unexplained`. `limit` is the name that Slurm has for a limit."""

    kind: str
    name: str
    phrase: str
    resource: str = ""
    limit: str = ""

    @property
    def is_users_choice(self) -> bool:
        return self.kind in USERS_CHOICE

    def content(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "chosen_by_users": self.is_users_choice,
            "resource": self.resource or None,
            "slurm_limit": self.limit or None,
        }


_CLOSURES = Label(Kind.MAINTENANCE.value, "reservations of all nodes", "reservations that close all nodes")
UNEXPLAINED = Label("unexplained", "not explained", "something that the model lacks")
KINDS = (*(kind.value for kind in Kind), UNEXPLAINED.kind)


def label_of(cause: Cause, names: Names) -> Label:
    kind = cause.kind.value
    if cause.kind == Kind.MAINTENANCE and cause.name in names.closures:
        name = names.reservation(cause.name)
        return Label(kind, f"reservation {name} (all nodes)", f"the reservation {name} of all nodes")
    if cause.kind in _PLAIN:
        return Label(kind, *_PLAIN[cause.kind])
    if cause.kind == Kind.RESERVATION:
        name = names.reservation(cause.name)
        return Label(kind, f"reservation {name}", f"the reservation {name}")
    if cause.kind == Kind.GATE:
        return Label(kind, f"refused by the effect {cause.name}", f"refusals by the effect {cause.name}")
    if cause.kind == Kind.LIMIT:
        words = _limit_words(cause, names)
        return Label(kind, f"limit: {words}", f"the limit of {words}", cause.resource, cause.slurm_limit)
    resource = names.with_gpu_type(cause.resource, cause.node_types)
    is_clear = cause.kind == Kind.RESOURCE and resource.startswith("gpus:")
    place = "" if is_clear else f" {names.place(cause.node_types)}".rstrip()
    if cause.kind == Kind.FRAGMENTED:
        return Label(kind, f"fragmented nodes{place}", f"fragmentation{place} (enough is free, but in small pieces)")
    noun = names.resource(resource)
    few = "few" if noun.endswith("s") or noun.startswith("units") else "little"
    return Label(kind, f"too {few} free {noun}{place}", f"a lack of free {noun}{place}", resource)


def _limit_words(cause: Cause, names: Names) -> str:
    each = f" per {cause.scope}" if cause.scope and cause.section != "user_limits" else ""
    if cause.section == "user_limits":
        owner = f" for user {names.user(cause.user)} in account {names.account(cause.account)}"
    elif cause.section == "accounts" and cause.account != ROOT:
        owner = f" in account {names.account(cause.account)}"
    else:
        noun = {"qos": "QOS", "partitions": "partition"}.get(cause.section)
        owner = f" in {noun} {printable(cause.name)}" if noun else "" if each else " on the whole machine"
    return f"{names.amount(cause.resource, cause.most)}{each}{owner}"


def site_labels(causes: Sequence[Cause], names: Names) -> list[Label]:
    """As `label_of`, but the many limits that accounts or users have on one resource share a label.

    So do the reservations of all nodes, if there are many.
    """
    sorts = [replace(cause, account="", user="", most=0) if cause.account else None for cause in causes]
    owners, labels = Counter(sorts), []
    closures = {cause for cause in causes if cause.kind == Kind.MAINTENANCE and cause.name in names.closures}
    for cause, sort in zip(causes, sorts, strict=True):
        if sort and owners[sort] > _MOST_OWNERS:
            whose = "users'" if sort.scope or sort.section == "user_limits" else "accounts'"
            words = f"{whose} own limits on {names.resource(sort.resource)}"
            labels.append(Label(sort.kind.value, words, f"the {words}", sort.resource, sort.slurm_limit))
        else:
            is_one_of_many = cause in closures and len(closures) > _MOST_OWNERS
            labels.append(_CLOSURES if is_one_of_many else label_of(cause, names))
    return labels
