"""From settings of the preset `slurm` to the single changes of slurm.conf that bring them about."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from policies.slurm.settings import FLAGS, RAW, SCHEDULER, SWITCHES, TIMES, TRES_WEIGHTS, WEIGHTS
from sim_engine.base.units import MINUTE

MULTIFACTOR = "priority/multifactor"
LISTS = ("priorityflags", "schedulerparameters", "priorityweighttres")

_MOST_PRIORITY = 2**32 - 3  # the two above it mean "infinite" and "not set"
_MOST_SECONDS = 2**31 - 1
_MOST_DAMPENING = 2**16 - 3
_DEFAULT_ITEMS = {"priorityflags": "FAIR_TREE", "schedulerparameters": "bf_interval=30", "priorityweighttres": "CPU=0"}


class Edit(NamedTuple):
    """A key's new value, or that of one item of its list. None removes either, and "" adds an item as a bare flag."""

    key: str
    value: str | None
    item: str = ""
    partition: str = ""  # in whose line the key stands

    @property
    def written(self) -> str:
        """The item, or else the key, as the file will have it."""
        name = self.item or self.key
        return f"{name}={self.value}" if self.value else name

    @property
    def instruction(self) -> str:
        if self.partition:
            return f"in the line PartitionName={self.partition} set {self.written}"
        if not self.item:
            return f"remove {self.key}" if self.value is None else f"set {self.written}"
        if self.value is None:
            return f"from {self.key} remove {self.item}, and the whole line if nothing else is left"
        return f"in {self.key} set {self.written}" if self.value else f"to {self.key} add {self.item}"


class Edits(NamedTuple):
    edits: list[Edit]
    impossible: list[str]  # the settings, with their values, that slurm.conf cannot state


def stand_in(key: str) -> str:
    """A value that changes nothing, for an emptied list that must stay: slurmctld does not start on an empty one."""
    return _DEFAULT_ITEMS[key.lower()]


def slurm_time(seconds: float) -> str:
    """A duration in the whole minutes that Slurm keeps."""
    hours, minutes = divmod(round(seconds / MINUTE), 60)
    return f"{hours // 24}-{hours % 24:02}:{minutes:02}:00"


def edits_between(old: Mapping[str, Any], new: Mapping[str, Any], written: Mapping[str, str]) -> Edits:
    """The edits that turn the settings `old` into `new`. A setting that `old` lacks is always written.

    `written` is the present file's text by key in lower case, as far as it is known.
    """
    changed = {key: value for key, value in new.items() if key not in old or old[key] != value}
    edits = []
    kind = written.get("prioritytype", "").lower()
    if kind != MULTIFACTOR and any(key.startswith("order.") for key in changed):
        edits.append(Edit("PriorityType", MULTIFACTOR))
        if kind == "priority/basic":  # lines that Slurm ignored so far take effect
            changed |= {key: value for key, value in new.items() if key.startswith("order.")}
            unmodelled = ("PriorityWeightAssoc", "PriorityWeightTRES")
            edits += [Edit(key, None) for key in unmodelled if key.lower() in written]
            changed = {key: value for key, value in changed.items() if value or key not in TRES_WEIGHTS}
    if changed.get("backfill.bf_max_job_test") == 0:
        edits.append(Edit("SchedulerType", "sched/builtin"))
        del changed["backfill.bf_max_job_test"]
    elif old.get("backfill.bf_max_job_test") == 0 and new.get("backfill.bf_max_job_test"):
        edits.append(Edit("SchedulerType", "sched/backfill"))
        changed["backfill.bf_interval"] = new["backfill.bf_interval"]  # it may have been -1
    if changed.get("order.half_life") == 0 and "priorityusageresetperiod" not in written:
        edits.append(Edit("PriorityUsageResetPeriod", "NONE"))  # slurmctld does not start without it
    if "no_normal_all" in written.get("priorityflags", "").lower() and not all(changed.get(key, True) for key in RAW):
        edits += [Edit("PriorityFlags", None, "NO_NORMAL_ALL"), Edit("PriorityFlags", "", "NO_NORMAL_ASSOC")]
        changed = {key: new.get(key, True) for key in RAW} | changed

    overflows = sum(new.get(key, 0) for key in (*WEIGHTS, *TRES_WEIGHTS)) > _MOST_PRIORITY
    tracked = written.get("accountingstoragetres", "").lower().split(",")
    impossible = []
    for key, value in changed.items():
        is_untracked = key == "order.gpus" and "gres/gpu" not in tracked  # slurmctld would not start
        if is_untracked and not (value or old.get(key)):
            continue
        is_too_heavy = overflows and (key in WEIGHTS or key in TRES_WEIGHTS)
        own = [] if is_too_heavy or (is_untracked and value) else list(_edits_for(key, value))
        edits += own
        if not own:
            impossible.append(f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}")
    return Edits(sorted(edits, key=lambda edit: edit.key.lower() in LISTS), impossible)


def _edits_for(key: str, value: Any) -> Iterator[Edit]:
    """There are no edits for a value that Slurm would refuse or replace by its default."""
    if key in WEIGHTS:
        yield Edit(WEIGHTS[key], str(value))
    elif key in TRES_WEIGHTS:
        yield Edit("PriorityWeightTRES", f"{value:.15g}", TRES_WEIGHTS[key])
    elif key in SWITCHES:
        yield Edit("SchedulerParameters", "" if value else None, SWITCHES[key])
    elif key in TIMES:
        if MINUTE <= value <= _MOST_SECONDS or (value == 0 and key != "order.calc_period"):
            yield Edit(TIMES[key], slurm_time(value))
    elif key in FLAGS:
        flag, meaning = FLAGS[key]
        yield Edit("PriorityFlags", "" if value == meaning else None, flag)
        if key == "order.fair_tree" and value:
            yield Edit("PriorityFlags", None, "DEPTH_OBLIVIOUS")  # it turns Fair Tree off too
    elif parameter := SCHEDULER.get(key):
        number = round(value / parameter.unit, 6)
        if value == 0 and parameter.zero_is_absent:
            yield Edit("SchedulerParameters", None, parameter.name)
        elif parameter.least <= number <= parameter.most:
            yield Edit("SchedulerParameters", str(round(number)), parameter.name)
    elif key == "order.favor_small":
        yield Edit("PriorityFavorSmall", "YES" if value else "NO")
    elif key == "order.dampening" and value <= _MOST_DAMPENING:
        yield Edit("FairShareDampeningFactor", str(value))


def edited_value(value: str, edits: Iterable[Edit]) -> str:
    """The value of a key after these edits of it; "" if the key must go. Other items of a list stay as they are."""
    for edit in edits:
        if not edit.item:
            value = edit.value or ""
            continue
        pattern = rf"(?<![\w/:]){edit.item}(?:=[^,\s]*)?(?![\w/:])"
        if edit.value is None:
            while (shorter := re.sub(rf"{pattern},|,{pattern}|{pattern}", "", value, count=1, flags=re.I)) != value:
                value = shorter
            value = value if value.strip("=, ") else ""
        elif not re.search(pattern, value, re.I):
            value += edit.written if not value or value.endswith(",") else f",{edit.written}"
        elif edit.value:
            value = re.sub(pattern, edit.written, value, flags=re.I)
    return value


def by_key(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """The edits outside the lines of partitions."""
    keys: dict[str, list[Edit]] = {}
    for edit in edits:
        if not edit.partition:
            keys.setdefault(edit.key, []).append(edit)
    return keys


def conf_lines(edits: Sequence[Edit], written: Mapping[str, str] | None) -> list[str]:
    """Lines that replace those with the same keys. What no line can say is a comment.

    So is each change to a list if the file is not known, since a line would replace the items that the site has.
    """
    lines = []
    for key, own in by_key(edits).items():
        old = (written or {}).get(key.lower(), "")
        new = edited_value(old, own)
        if (written is None and key.lower() in LISTS) or not (new or key.lower() in LISTS):
            lines += [f"# {edit.instruction}" for edit in own]
        elif new != old:
            lines.append(f'{key}="{new}"' if " " in new else f"{key}={new or stand_in(key)}")
    return lines + [f"# {edit.instruction}" for edit in edits if edit.partition]
