"""The QOS in the output of `sacctmgr`, as keys of a machine file."""

import math
import re
from collections.abc import Iterable
from typing import Any

from policies.slurm.conf import ABSENT, KeyValues
from policies.slurm.limits import OF_QOS, LimitReader
from policies.slurm.listings import name_in
from policies.slurm.notes import NOT_HELD, QOS, Notes, Scope, Subject
from policies.slurm.preemption import take_qos_preemption

Keys = dict[str, Any]

FLAGS = {
    "partitionmaxnodes": "lifts_max_nodes",
    "overpartqos": "before_partition",
    "partitiontimelimit": "lifts_max_time",
    "noreserve": "no_reserve",
}


def read_qos(rows: Iterable[KeyValues], with_limits: bool, notes: Notes) -> dict[str, Keys]:
    """Each QOS has only the keys that its row states."""
    reader, found = LimitReader(OF_QOS, notes), {}
    for row in rows:
        name, flags = name_in(row["name"]), row.get("flags", ABSENT).options()
        subject = Subject(Scope(qos=name), QOS, name)
        keys: Keys = {key: True for flag, key in FLAGS.items() if flag in flags}
        if (value := row.take("priority")) and value.text:
            keys["priority"] = value.whole()
        if (value := row.take("usagefactor")) and value.text:
            with notes.unless_readable(value, subject):
                if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]*|,[0-9]{1,2}|,[0-9]{4,})?([Ee][-+]?0?[0-9])?", value.text):
                    value.refuse("a number")
                keys["usage_factor"] = float(value.text.replace(",", "."))
        if row.get("flags", ABSENT).text.endswith("+"):
            notes.add("Flags, which are cut short", subject, "run the command again with -P")
        if "requiresreservation" in flags:
            outside = Scope(measure="has reservation", least=1, most=math.inf)
            notes.add("Flags=RequiresReservation", subject.where(outside), NOT_HELD)
        keys |= take_qos_preemption(row, subject, notes)
        if with_limits and "relative" in flags:
            notes.add("Flags=Relative", subject, "its limits are percentages, and none of them is applied")
        elif with_limits:
            keys |= reader.limits(row, subject)
        found[name] = keys
    return found


def merged_qos(dumps: Iterable[dict[str, Keys]]) -> dict[str, Keys]:
    """The QOS of several dumps. Where two state the same key, the later one holds."""
    merged: dict[str, Keys] = {}
    spelling: dict[str, str] = {}
    for name, keys in (item for dump in dumps for item in dump.items()):
        merged.setdefault(spelling.setdefault(name.lower(), name), {}).update(keys)
    for keys in merged.values():  # a QOS that no dump lists has no job that the model could preempt
        keys["preempts"] = [spelling[name.lower()] for name in keys.get("preempts", ()) if name.lower() in spelling]
    return merged
