"""The keys of one scenario."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Section, listed
from sim_engine.base.errors import excerpt
from sim_engine.machine.node_types import Names
from sim_engine.machine.periods import Maintenance, Reservation
from sweeps.scenarios.affected import Refusal
from sweeps.scenarios.demand import Demands
from sweeps.scenarios.moves import Merges, Move
from sweeps.scenarios.nodes import AddedNodes, RemovedNodes
from sweeps.scenarios.preemptible import Preemptible
from sweeps.scenarios.words import Settings, Words
from sweeps.values import Name

_MOST = 1000  # entries under one key
_PLACES = {  # by the beginnings of Slurm's words
    ("maxtime", "defaulttime", "prioritytier"): "`partitions: {cpu: {MaxTime: 1-0}}`",
    ("max", "grp"): "`qos: {normal: {MaxTRESPerUser: gres/gpu=8}}`, or under 'partitions', 'accounts' or 'users'",
    ("fairshare", "share"): "`accounts: {physics: {Fairshare: 20}}`",
    ("priority", "scheduler", "bf_"): "`slurm: {PriorityWeightAge: 10000}`",
}


def _plain(value: Any) -> Any:
    """A value as JSON has it, so that a stored scenario is the same one."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value - value != 0:
        return str(value)
    if value is None or isinstance(value, bool):
        return value
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    raise ValueError(f"{excerpt(value)} is neither a text, a number, a list nor keys with values.")


class Change(Section):
    """What one scenario changes. Without any key it is today.

    Example:
        >>> Change.model_validate({"partitions": {"gpu": {"MaxTime": 90}}, "refused": "reject"}).partitions
        {'gpu': {'MaxTime': '90'}}
    """

    slurm_conf: str | None = None
    """An edited slurm.conf, in place of today's."""
    slurm_dumps: Names = ()
    """Edited dumps of associations, QOS or shares, each in place of today's of that kind."""
    slurm: Settings = Field(default_factory=dict, max_length=100)
    """Settings of slurm.conf, as `PriorityWeightAge: 10000`."""
    partitions: dict[Name, Words] = Field(default_factory=dict, max_length=_MOST)
    """For each partition, settings of its line in slurm.conf, as `MaxTime: 1-0`. `DEFAULT` stands for all."""
    qos: dict[Name, Words] = Field(default_factory=dict, max_length=_MOST)
    """For each QOS, what `sacctmgr modify qos` would set, as `MaxTRESPU: gres/gpu=8`."""
    accounts: dict[Name, Words] = Field(default_factory=dict, max_length=_MOST)
    """For each account, its `Fairshare` and its limits, in the words of `sacctmgr`."""
    users: dict[Name, Words] = Field(default_factory=dict, max_length=_MOST)
    """As `accounts`, for each user in all of the user's accounts, or in the one that `Account` names."""
    add_nodes: Annotated[tuple[AddedNodes, ...], listed] = Field(default=(), max_length=_MOST)
    """Nodes to add."""
    remove_nodes: Annotated[tuple[RemovedNodes, ...], listed] = Field(default=(), max_length=_MOST)
    """Nodes to remove."""
    merge: Merges = Field(default_factory=dict, max_length=_MOST)
    """Partitions that become one, as `[batch, short]`, or under a new name, as `{all: [batch, short]}`."""
    maintenance: Annotated[tuple[Maintenance, ...], listed] = Field(default=(), max_length=_MOST)
    """Further maintenance periods. A `start` that is no date counts from the beginning of the replayed period."""
    reservations: dict[Name, Reservation] = Field(default_factory=dict, max_length=_MOST)
    """Further reservations, by name."""
    preemptible: Preemptible | None = None
    """A preemptible QOS, and the jobs that would use it."""
    move: Annotated[tuple[Move, ...], listed] = Field(default=(), max_length=100)
    """Jobs that would ask for another partition, QOS, type of GPU, feature or reservation."""
    policy: Name | None = None
    """Another preset in place of today's policy."""
    set: Annotated[dict[str, Any], BeforeValidator(_plain)] = Field(default_factory=dict, max_length=_MOST)
    """Dotted keys of the policy, the effects and the machine, as `simulate --set` takes them. They apply last."""
    demand: Demands = ()
    """A factor for the demand of all jobs or of some."""
    refused: Refusal = Refusal()
    """What happens to the jobs that the scenario would refuse: `split`, `clamp` or `reject`."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_loose_setting(cls, value: Any) -> Any:
        for key in map(str, value if isinstance(value, Mapping) else ()):
            for beginnings, example in _PLACES.items():
                if key.lower().startswith(beginnings) and key.lower() not in cls.model_fields:
                    raise BadKeyError((key,), f"say what this setting of Slurm's belongs to, as in {example}.")
        return value

    @property
    def files(self) -> tuple[str, ...]:
        """The paths that it names, with slurm.conf first."""
        return (*([self.slurm_conf] if self.slurm_conf else []), *self.slurm_dumps)
