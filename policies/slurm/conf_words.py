"""Changing a parsed slurm.conf word by word, and telling which words change nothing."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf
from policies.slurm.files import SlurmFiles
from policies.slurm.unread import MODELLED
from policies.slurm.words import as_words, refuse_unmodelled, spelt, value_of
from sim_engine.base.documents import BadKeyError, Key, at_key
from sim_engine.base.errors import InputError

_ENFORCED = ("associations", "limits", "qos", "safe", "all", "wckeys", "nojobs", "nosteps", "none", "0", "1", "2")
_ITEMS = {**MODELLED, "AccountingStorageEnforce": _ENFORCED}  # what each list may hold
_LISTS = {*_ITEMS, "PriorityWeightTRES", "Licenses"}
_CHOICES = {
    "PriorityType": ("priority/basic", "priority/multifactor"),
    "SchedulerType": ("sched/backfill", "sched/builtin"),
    "SelectType": ("select/cons_tres", "select/cons_res", "select/linear"),
    "PreemptType": ("preempt/none", "preempt/qos", "preempt/partition_prio"),
    "OverSubscribe": ("NO", "EXCLUSIVE"),
    "JobRequeue": ("0", "1"),
}


class ConfWord(NamedTuple):
    """One setting of slurm.conf, or one item of a setting that is a list. An empty text removes it."""

    key: Key  # where the user has written it
    word: str
    text: str
    item: str = ""
    partition: str = ""


def conf_words(words: Mapping[str, str | Mapping[str, str]], key: Key) -> list[ConfWord]:
    """The settings that stand at `key`. A scheduler's parameter may stand among them, outside its list."""
    found, parameters = [], MODELLED["SchedulerParameters"]
    for name, text in words.items():
        with at_key(*key, name):
            word = spelt(name, [*MODELLED[""], *parameters], "setting")
            if isinstance(text, str):
                item = word if word in parameters else ""
                found.append(ConfWord((*key, name), "SchedulerParameters" if item else word, text, item))
            elif word in _LISTS:
                found += [ConfWord((*key, name, item), word, own, item) for item, own in text.items()]
            else:
                raise InputError("it takes one value, and not keys with values.")
    return found


def _name_of(item: str, word: str) -> str:
    return re.split("[:*]" if word == "Licenses" else "=", item)[0].strip().lower()


def _items(values: KeyValues, word: str) -> dict[str, str]:
    listed = values.get(word.lower(), ABSENT).text.split(",") if word in _LISTS else []
    return {_name_of(item, word): item for item in reversed(listed) if item}


def dropped_items(files: SlurmFiles, word: ConfWord) -> list[str]:
    """The items of today's list that a whole new list lacks."""
    new = {_name_of(item, word.word) for item in word.text.split(",")}
    old = _items(files.conf.settings, word.word) if files.conf and not word.item else {}
    return sorted(item for name, item in old.items() if name not in new)


def _apply(conf: SlurmConf, word: ConfWord) -> None:
    values, text = conf.settings, word.text
    if word.partition:
        records = conf.records["partitionname"]
        if not any(record["partitionname"].text == word.partition for record in records):
            records.append(KeyValues(partitionname=value_of("PartitionName", word.partition)))
        values = [record for record in records if record["partitionname"].text == word.partition][-1]
    items = _items(values, word.word)
    if word.item:
        name, sign = word.item.lower(), ":" if word.word == "Licenses" else "="
        new = {"YES": word.item, "NO": "", "": ""}.get(text, f"{word.item}{sign}{text}")
        text = ",".join(filter(None, (items | {name: new}).values()))
    for item in [word.item] if word.item else filter(None, text.split(",")):
        if word.word in _ITEMS and _name_of(item, word.word) not in items:
            spelt(_name_of(item, word.word), _ITEMS[word.word], f"item of {word.word}")
    if text and word.word in _CHOICES:
        spelt(text, _CHOICES[word.word], word.word)
    values.pop(word.word.lower(), None)
    if text:
        values[word.word.lower()] = value_of(word.word, text)


def _with(files: SlurmFiles, words: Sequence[ConfWord]) -> SlurmFiles:
    conf = files.conf.copy() if files.conf else SlurmConf()
    for word in words:
        with at_key(*word.key):
            _apply(conf, word)
    return files._replace(conf=conf)


def with_words(files: SlurmFiles, words: Sequence[ConfWord]) -> SlurmFiles:
    """The files with these settings. A value that cannot be read, or that the model would ignore, is refused."""
    before = files.read_conf()
    known = {*before.notes, *before.unread}

    def check(some: Sequence[ConfWord]) -> None:
        with as_words():
            after = _with(files, some).read_conf()
        refuse_unmodelled(note for note in (*after.notes, *after.unread) if note not in known and is_meant(note.item))

    def is_meant(item: str) -> bool:  # a setting of today's that the words only bring into force is no mistake
        return "cannot be read" in item or any(word.word.lower() in item.lower() for word in words)

    try:
        check(words)
    except InputError as error:
        for count, word in enumerate(words, 1):
            with at_key(*word.key):
                check(words[:count])
        raise BadKeyError(words[0].key, str(error)) from None
    return _with(files, words)


class Meaning(NamedTuple):
    """All that the model takes from a slurm.conf."""

    settings: dict[str, Any]
    machine: tuple[Any, ...]
    enforced: set[str]


def meaning(files: SlurmFiles, defaults: Mapping[str, Any]) -> Meaning:
    """`defaults` are the settings of the preset, which hold where the file has none."""
    reading = files.read_conf()
    cancels = bool(reading.preemption) and reading.written.get("jobrequeue") == "0"
    of_machine = reading.keys, reading.cluster, [*reading.cluster.partitions], reading.preemption, cancels
    return Meaning({**defaults, **reading.settings}, of_machine, reading.enforced)


def idle_words(files: SlurmFiles, words: Sequence[ConfWord], defaults: Mapping[str, Any]) -> list[ConfWord]:
    """The words without which the model would be the same."""
    whole = meaning(_with(files, words), defaults)
    return [
        word for word in words if meaning(_with(files, [own for own in words if own is not word]), defaults) == whole
    ]
