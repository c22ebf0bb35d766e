"""The outcome of a check, as plain data that can be stored and shown again."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from sweeps.checking.calibration import Step
from sweeps.checking.match import Match


class GroupMatch(NamedTuple):
    name: str
    jobs: int
    whole: Match
    held_out: Match  # NaN if it has no job then
    kind: str = ""
    noise: float | None = None  # of the mean over the whole log, in seconds
    off: str = ""  # a clause on the first figure that is beyond both the tolerance and the noise
    causes: tuple[str, ...] = ()  # what is likely missing, if it is off


@dataclass(frozen=True)
class Agreement:
    """Figures over all the jobs that were checked. Each `noise` is what shaken replays show against the plain one."""

    jobs: int
    shaken_replays: int
    mean_noise: float  # in seconds
    correlation: float
    correlation_noise: float
    moving_span: float
    moving_error: float
    moving_error_held_out: float
    moving_error_noise: float
    share_of_holds: float  # in the recorded waiting
    held_out_from: float  # seconds since the first checked submit


@dataclass(frozen=True, kw_only=True)
class CheckRecord:
    """Waits count from submission, except in the records of versions 1 and 2, which have no `agreement`."""

    today: str  # the name of today's policy
    steps: list[Step]  # in the order in which they were tried
    held_out: Match | None
    doubts: list[str]
    not_modelled: list[str]
    course: list[list[float]]  # a time, the recorded and replayed mean wait around it, and the range of shaken ones
    groups: list[GroupMatch] = field(default_factory=list)
    agreement: Agreement | None = None
    causes: list[str] = field(default_factory=list)  # what is likely missing, if all jobs together are off
    clues: list[str] = field(default_factory=list)  # signs of what the model lacks, whether or not a group is off

    @property
    def kept(self) -> list[Step]:
        return [step for step in self.steps if not step.dropped]

    def content(self) -> dict[str, Any]:
        """The keys of `--json`."""
        content = {
            "reliable": not self.doubts,
            "doubts": self.doubts,
            "calibration": [self._step(step) for step in self.kept],
            "held_out_match": self.held_out and asdict(self.held_out),
            "group_matches": [self._group(group) for group in self.groups],
            "not_modelled": self.not_modelled,
        }
        if not self.agreement:
            return content
        dropped = [self._step(step) | {"dropped": step.dropped} for step in self.steps if step.dropped]
        return content | {
            "dropped_steps": dropped,
            "agreement": asdict(self.agreement),
            "causes": self.causes,
            "clues": self.clues,
        }

    def _step(self, step: Step) -> dict[str, Any]:
        more = {"held_out_match": asdict(step.held_out), "training_error": step.training_error} if step.held_out else {}
        return {"step": step.name, "finding": step.finding, **asdict(step.match), **more}

    def _group(self, group: GroupMatch) -> dict[str, Any]:
        content = {
            "name": group.name,
            "jobs": group.jobs,
            **asdict(group.whole),
            "held_out_match": asdict(group.held_out),
        }
        more = {"kind": group.kind, "noise": group.noise, "off": group.off, "causes": list(group.causes)}
        return content | (more if self.agreement else {})
