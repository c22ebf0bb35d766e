"""Slurm's settings for preemption, as keys of a machine file."""

import math
from collections.abc import Iterable
from typing import Any

from policies.slurm.conf import ABSENT, KeyValues, Value
from policies.slurm.notes import SITE, Notes, Subject

Keys = dict[str, Any]

_BY = {"preempt/qos": "qos", "preempt/partition_prio": "partition"}
_MODES = {"cancel": "cancel", "requeue": "requeue", "suspend": "suspend", "on": "suspend"}
_MODIFIERS = {
    "within": "jobs preempt others of their own QOS",
    "priority": "a job preempts only jobs of a lower priority",
}


def mode_of(value: Value, subject: Subject, notes: Notes) -> str | None:
    """The mode in a list such as `SUSPEND,GANG`, or None if the list cannot be read."""
    words = value.options()
    with notes.unless_readable(value, subject):
        if words.keys() - {*_MODES, *_MODIFIERS, "off", "cluster", "gang"}:
            value.refuse("a mode of preemption")
        for word in (word for word in _MODIFIERS if word in words):
            notes.add(f"PreemptMode={word.upper()}", subject, _MODIFIERS[word])
        return next((_MODES[word] for word in words if word in _MODES), "never")
    return None


def take_preemption(conf: KeyValues, notes: Notes) -> Keys:
    """The section `preemption`. Slurm preempts only if it has a type, and the cluster's mode is not OFF."""
    by, value = _BY.get((conf.take("PreemptType") or ABSENT).text.lower()), conf.take("PreemptMode") or ABSENT
    words, exempt = value.options(), conf.take("PreemptExemptTime")
    if "gang" in words and not (by and words.keys() & {"suspend", "on"}):
        notes.add("PreemptMode=GANG", effect="jobs that oversubscribe a node take turns")
    if not (by and words.keys() - {"off", "cluster"} and (mode := mode_of(value, SITE, notes))):
        return {}
    keys: Keys = {"by": by, "mode": mode}
    if exempt and exempt.text != "-1":
        with notes.unless_readable(exempt):
            keys["exempt"] = exempt.seconds() if exempt.seconds() < math.inf else 0
    is_old = "preempt_youngest_first" in conf.get("schedulerparameters", ABSENT).options()
    return keys | {"youngest_first": is_old or "youngest_first" in conf.get("preemptparameters", ABSENT).options()}


def take_partitions_preemption(record: KeyValues, subject: Subject, notes: Notes) -> Keys:
    keys: Keys = {}
    if (value := record.take("PreemptMode")) and value.text:
        keys["preempt_mode"] = mode_of(value, subject, notes)
    if value := record.take("GraceTime"):
        with notes.unless_readable(value, subject):
            keys["grace"] = value.whole()
    return keys


def take_qos_preemption(row: KeyValues, subject: Subject, notes: Notes) -> Keys:
    """A QOS cannot have the mode OFF: Slurm takes that for the cluster's mode."""
    keys: Keys = {}
    if (value := row.take("Preempt")) and value.text:
        with notes.unless_readable(value, subject):
            if value.text.endswith("+"):
                value.refuse("whole")
            keys["preempts"] = [name.strip() for name in value.text.split(",") if name.strip()]
    if (value := row.take("PreemptMode")) and value.text.lower() not in ("", "off", "cluster"):
        keys["preempt_mode"] = mode_of(value, subject, notes)
    for key, heading in (("grace", "GraceTime"), ("exempt", "PreemptExemptTime")):
        if (value := row.take(heading)) and value.text not in ("", "-1"):
            with notes.unless_readable(value, subject):
                seconds = value.whole() if value.text.isdigit() else value.seconds()  # as `sacctmgr dump` has them
                keys |= {key: seconds} if seconds < math.inf else {}
    return keys


def cancel_instead_of_requeue(preemption: Keys, sections: Iterable[Keys]) -> None:
    """Slurm cancels a preempted job that may not be requeued."""
    for keys, key in ((preemption, "mode"), *((section, "preempt_mode") for section in sections)):
        if keys.get(key) == "requeue":
            keys[key] = "cancel"
