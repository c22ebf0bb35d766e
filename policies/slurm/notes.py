"""Notes of what Slurm's files set and the model leaves out, each with the jobs that it can touch."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from policies.slurm.conf import Value
from sim_engine.base.errors import InputError

NODES, PARTITIONS, QOS, ACCOUNTS = "NodeName=", "PartitionName=", "QOS ", "associations in "
NOT_HELD = "the replay runs the jobs that break this limit"
HELD_IF_LOWERED = f"{NOT_HELD}, except in a what-if that lowers it"

_MOST_NAMES = 3
_MOST_CHARACTERS = 60
_SECRET = re.compile(r"://|pass|secret|token|key|cert|\w@", re.IGNORECASE)


class Scope(NamedTuple):
    """The jobs that meet every condition that is given."""

    partition: str = ""
    qos: str = ""  # their own, or that of their partition
    account: str = ""  # it, or one below it
    user: str = ""
    hosts: frozenset[str] = frozenset()  # their partition has one of these nodes
    measure: str = ""  # a number that `measures.py` gives for each job, which lies outside `least` to `most`
    least: float = -math.inf
    most: float = 0
    first_decides: bool = False  # it gives way to a like limit of a level that has precedence
    column: str = ""  # "qos" or "account", which is one of `names`, or with `others` none of them
    names: frozenset[str] = frozenset()
    others: bool = False


ALL_JOBS = Scope()


class Subject(NamedTuple):
    """What a setting belongs to, such as one partition."""

    scope: Scope = ALL_JOBS
    label: str = ""
    name: str = ""

    def where(self, condition: Scope) -> Self:
        """The subject, with only those of its jobs that meet the condition too."""
        given = {key: value for key, value in condition._asdict().items() if value != getattr(ALL_JOBS, key)}
        return self._replace(scope=self.scope._replace(**given))


SITE = Subject()


def partition_named(name: str) -> Subject:
    return Subject(Scope(partition=name), PARTITIONS, name)


def jobs_with(measure: str) -> Subject:
    return Subject(Scope(measure=measure))


class Note(NamedTuple):
    item: str
    subject: Subject
    effect: str  # what Slurm does with the item, or what the replay does without it


class Notes(list[Note]):
    def add(self, item: str, subject: Subject = SITE, effect: str = "") -> None:
        self.append(Note(item, subject, effect))

    @contextmanager
    def unless_readable(self, value: Value, subject: Subject = SITE) -> Iterator[None]:
        """Note a value that the block refuses. The rest of the site can be modelled without it."""
        try:
            yield
        except InputError:
            is_cut = value.text.endswith("+")
            self.add(
                f"{shown(value)}, which cannot be read", subject, "run the command again with -P" if is_cut else ""
            )


def shown(value: Value) -> str:
    """A setting as it was written. Notes go into reports, so a value that may be a password stays out."""
    if not value.text or _SECRET.search(value.text):
        return shortened(value.key)
    return f"{shortened(value.key)}={shortened(value.text)}"


def shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def by_text(notes: Iterable[Note]) -> dict[str, list[Note]]:
    """An item that several partitions, QOS or accounts have gets one text, which names the first few of them."""
    alike: dict[tuple[str, str], list[Note]] = {}
    for note in dict.fromkeys(notes):
        alike.setdefault((note.subject.label, note.item), []).append(note)
    texts = {}
    for (label, item), own in alike.items():
        names = list(dict.fromkeys(note.subject.name for note in own))
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        texts[f"{label}{','.join(map(shortened, names[:_MOST_NAMES]))}{more}: {item}" if label else item] = own
    return texts
