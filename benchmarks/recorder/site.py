"""What describes a site that can be recorded."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Submission(NamedTuple):
    at: float  # seconds from the start of the recording
    user: str
    options: str  # of sbatch
    runtime: int
    patience: float | None = None  # the seconds after which the user cancels it if it still waits
    follows: bool = False  # whether it depends on the user's previous submission


class Variant(NamedTuple):
    settings: str = ""  # lines that replace those of slurm.conf with the same key
    limits: Sequence[str] = ()  # sacctmgr commands that run after the site's own


class RecordedSite(NamedTuple):
    settings: str  # the lines of slurm.conf, less the nodes and partitions
    hardware: str  # the nodes and partitions
    gres: str  # gres.conf
    users: Sequence[str]
    accounts: Sequence[str]  # sacctmgr commands that run before the controller starts
    limits: Sequence[str]  # those that run after, when the database knows the site's GPUs and licences
    variants: dict[str, Variant]  # besides `today` and `today-again`, which change nothing
    submissions: Callable[[int, float, float], Iterator[Submission]]  # from the seed, the hours and the demand
    operations: Callable[[float], list[tuple[float, str]]]  # from the hours: the operator's commands and their times
