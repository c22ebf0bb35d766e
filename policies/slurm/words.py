"""Single settings in Slurm's own words, as `MaxTRESPU=gres/gpu=8`, turned into changes of a machine's keys.

A word that the model would ignore is refused, since a what-if would answer that it changes nothing.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from policies.slurm.conf import KeyValues, Value
from policies.slurm.hardware import partition_keys
from policies.slurm.limits import NO_LIMIT, OF_ASSOCIATIONS, OF_QOS, LimitReader
from policies.slurm.notes import HELD_IF_LOWERED, Note, Notes
from policies.slurm.qos import FLAGS, read_qos
from policies.slurm.tres import amount_of, resource_named
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.units import parse_duration

KeyEdits = dict[tuple[str, ...], Any]
"""A value for each key of a section, or for each key and resource. None removes it."""

OF_PARTITIONS = {
    "MaxTime": ["max_time"],
    "MaxNodes": ["max_nodes"],
    "PriorityTier": ["tier"],
    "PriorityJobFactor": ["priority"],
    "Priority": ["priority", "tier"],
    "QOS": ["qos"],
    "TRESBillingWeights": ["billing"],
    "LLN": ["least_loaded"],
    "PreemptMode": ["preempt_mode"],
    "GraceTime": ["grace"],
    "DefMemPerCPU": ["memory_per_core", "memory_per_node"],
    "DefMemPerNode": ["memory_per_core", "memory_per_node"],
    "DefMemPerGPU": ["memory_per_gpu"],
}
OF_NODES_IN_PARTITIONS = ("Nodes", "OverSubscribe", "Default")  # these need the file itself

_OF_QOS = {
    "Priority": ["priority"],
    "UsageFactor": ["usage_factor"],
    "Flags": [*FLAGS.values()],
    "Preempt": ["preempts"],
    "PreemptMode": ["preempt_mode"],
    "GraceTime": ["grace"],
    "PreemptExemptTime": ["exempt"],
}
_GROUP_LIMITS = "GrpJobs GrpSubmit GrpJobsAccrue GrpTRES GrpTRESRunMins MaxWall MaxTRES MaxTRESPerNode MaxTRESMins"
_PER_OWNER = "MaxJobs MaxSubmit MaxJobsAccrue MaxTRES MaxTRESRunMins"
_QOS_LIMITS = [*_GROUP_LIMITS.split(), *(name + owner for name in _PER_OWNER.split() for owner in ("PU", "PA"))]
_ASSOCIATION_LIMITS = [*_GROUP_LIMITS.split(), "MaxJobs", "MaxSubmit", "MaxJobsAccrue"]
_SHARES = ("Fairshare", "Share", "Shares")
_WITHOUT_EFFECT = ("denyonlimit",)  # a job is refused or waits for ever, which a scenario treats alike
_TIMED = re.compile(r"max(time|wall\w*)|priority(maxage|decayhalflife|calcperiod)|preemptexempttime")
_WHERE = "the scenario"


def value_of(word: str, text: str) -> Value:
    """A time may also have a unit, as `12h`. Without one it counts minutes, as in Slurm."""
    if _TIMED.fullmatch(word.lower()) and re.fullmatch(r"[\d.]{1,12} ?[smhdw]", text):
        hours, seconds = divmod(math.ceil(parse_duration(text)), 3600)
        text = f"{hours}:{seconds // 60:02}:{seconds % 60:02}"
    return Value(word, text, _WHERE)


def spelt(word: str, known: Iterable[str], noun: str) -> str:
    """The word in Slurm's letter case. One that the model does not use is refused."""
    spelling = {name.lower(): name for name in known}
    if word.lower() not in spelling:
        hint = re.sub(r"[a-z_]+(?=['.,]| and)", lambda name: spelling.get(name[0], name[0]), suggest(word, spelling))
        raise InputError(f"the model has no {noun} {excerpt(word)}, so it cannot say what that would do. {hint}")
    return spelling[word.lower()]


@contextmanager
def as_words() -> Iterator[None]:
    """The readers' errors without their place in a file, which a word does not have."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith(_WHERE):
            raise
        raise InputError(str(error).removeprefix(f"{_WHERE}: ").partition(" If it is cut short")[0]) from None


def refuse_unmodelled(notes: Iterable[Note]) -> None:
    for note in notes:
        if note.effect != HELD_IF_LOWERED:
            effect = f" ({note.effect})" if note.effect else ""
            raise InputError(f"the model cannot follow {note.item}{effect}. Change or remove it.")


def partition_edits(word: str, text: str) -> KeyEdits:
    """The keys of a partition that a word of its line in slurm.conf sets.

    Example:
        >>> partition_edits("MaxTime", "90"), partition_edits("maxtime", "UNLIMITED")
        ({('max_time',): 5400.0}, {('max_time',): None})
    """
    word, notes = spelt(word, [*OF_PARTITIONS, *OF_NODES_IN_PARTITIONS], "setting of partitions"), Notes()
    value, is_off = value_of(word, text), text.lower() in (*NO_LIMIT, "infinite")
    with as_words():
        if not is_off and word in ("MaxTime", "MaxNodes"):
            _refuse_zero(value.seconds() if word == "MaxTime" else value.whole(0, 10**9 - 1))
        record = KeyValues({"partitionname": Value("", "", ""), **({} if is_off else {word.lower(): value})})
        keys = partition_keys(record, {}, False, notes)
    refuse_unmodelled(notes)
    return {(key,): keys.get(key) for key in OF_PARTITIONS[word]}


def qos_edits(word: str, text: str) -> KeyEdits:
    """The keys of a QOS that `sacctmgr modify qos` would change. A list of TRES changes only those that it names.

    Example:
        >>> qos_edits("MaxTRESPU", "gres/gpu=8,cpu=-1")
        {('user_max_resources', 'gpus'): 8, ('user_max_in_use',): None}
    """
    if (edits := _limit_edits(LimitReader(OF_QOS, Notes()), word, text)) is not None:
        return edits
    word, notes = spelt(word, [*_OF_QOS, *_QOS_LIMITS], "setting of a QOS"), Notes()
    value = value_of(word, "" if text == "-1" else text)
    for flag in value.options().values() if word == "Flags" else ():
        spelt(flag.key, [*FLAGS, *_WITHOUT_EFFECT], "flag")
    with as_words():
        keys = read_qos([KeyValues({"name": Value("", "qos", ""), word.lower(): value})], True, notes)["qos"]
    refuse_unmodelled(notes)
    return {(key,): keys.get(key) for key in _OF_QOS[word]}


def association_edits(word: str, text: str) -> KeyEdits:
    """As `qos_edits`, for an account or for one of its users."""
    if (edits := _limit_edits(LimitReader(OF_ASSOCIATIONS, Notes()), word, text)) is not None:
        return edits
    value = value_of(spelt(word, [*_SHARES, *_ASSOCIATION_LIMITS], "setting of accounts and users"), text)
    with as_words():
        return {("shares",): "parent" if text.lower() == "parent" else 1 if text in ("", "-1") else value.whole()}


def is_limit(word: str) -> bool:
    """Whether a word of a QOS or an association counts only if AccountingStorageEnforce has `limits`."""
    return word.lower().startswith(("max", "grp"))


def _limit_edits(reader: LimitReader, word: str, text: str) -> KeyEdits | None:
    if not (found := reader.key_of(word.lower())):
        return None
    (key, only), value, is_off = found, value_of(word, text), text.lower() in (*NO_LIMIT, "infinite")
    in_use = (key.replace("resources", "in_use"),) if key.endswith("resources") and not key.startswith("job") else None
    if is_off and not only:
        return dict.fromkeys([(key,), *([in_use] if in_use else [])])
    with as_words():
        if only is None:
            return {(key,): _refuse_zero(value.seconds() if key == "max_time" else value.whole())}
        edits: KeyEdits = {}
        for item in [value._replace(key=only)] if only else value.options().values():
            if not (resource := resource_named(item.key)) or not (item.text or only):
                problem = f"{excerpt(item.key)} is not a resource with an amount"
                raise InputError(f"{problem}. Write a list such as cpu=64,mem=1T,gres/gpu=4.")
            amount = None if item.text.lower() in NO_LIMIT else amount_of(item, resource)
            if amount is not None and not key.startswith("job"):
                _refuse_zero(amount)
            edits[in_use if in_use and resource == "cores" else (key, resource)] = amount
        return edits


def _refuse_zero(limit: float) -> float:
    if not limit:
        raise InputError(
            "a limit of 0 lets no job run, which the model cannot follow. Write -1 to remove the limit. To bar jobs "
            "from a resource, write a limit on single jobs, as MaxTRES: gres/gpu=0."
        )
    return limit


def edited_keys(keys: Mapping[str, Any], edits: KeyEdits) -> dict[str, Any]:
    """A section's keys after the edits."""
    changed = dict(keys)
    for (key, *resource), value in edits.items():
        if resource:
            amounts = {**changed.get(key, {})}
            name = next((name for name in amounts if name.lower() == resource[0].lower()), resource[0])
            value = {own: amount for own, amount in (amounts | {name: value}).items() if amount is not None}
        changed[key] = value
    return {key: value for key, value in changed.items() if value is not None}
