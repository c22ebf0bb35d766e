"""The keys of the effect `power`."""

import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Seconds, Share, Watts, at_key, lower_case
from sim_engine.base.errors import InputError
from sim_engine.base.files import open_file
from sim_engine.base.units import MAX_TIME
from sim_engine.effects.energy import jobs
from sim_engine.effects.energy.cap import SLACK, new_cap
from sim_engine.effects.energy.meter import Meter, PowerReadings, record
from sim_engine.effects.energy.model import Consumption, PowerModel
from sim_engine.effects.energy.profiles import new_profiles
from sim_engine.effects.energy.series import read_caps
from sim_engine.effects.energy.sleep import new_sleep
from sim_engine.effects.energy.steps import NO_CALENDAR, NOON_TO_MIDNIGHT, Hours, Steps, epoch_of, highest_for
from sim_engine.effects.section import ActiveEffects, EffectContext, EffectSection
from sim_engine.native import Floats, address_of
from sim_engine.workloads.arrays import span_of
from sim_engine.workloads.nodes import node_count
from sim_engine.workloads.set_aside import Reasons
from sim_engine.workloads.workload import Workload


class Power(EffectSection):
    """What jobs and idle nodes draw, nodes that switch off, and caps."""

    columns: ClassVar = ("power", "energy", "user", "user_name", "executable", "account", "group", "limit_unknown")
    files: ClassVar = ("table", "cap_file")

    node_watts: Annotated[Watts, Field(gt=0)] | None = None
    """Watts of a busy node, for the jobs that have no figure of their own. Absent: the median job's, if all have
    one."""
    idle_watts: Watts = 0
    """Watts of an idle node."""
    max_watts: Annotated[Watts, Field(gt=0)] | None = None
    """A node's rating in watts, which a cap assumes of an unknown job. Absent: the most that a node draws over the
    log."""
    table: str | None = None
    """A file of [measured power](../models/energy.md#measured-power)."""
    spread: Annotated[Share, Field(lt=1)] = 0
    """Each application gets synthetic watts, drawn uniformly within this share of `node_watts`."""
    noise: Share = 0.03
    """With `spread`: the relative standard deviation of a job around its application, kept within the spread."""

    static_share: Share = 0.3
    """The share of a job's power above idle that frequency does not change."""
    cpu_bound: Share = 1
    """The share of a job's run time that frequency does change."""

    off_after: Annotated[Seconds, Field(ge=1, le=MAX_TIME)] | None = None
    """The idle time after which a node [goes off](../models/energy.md#switching-nodes-off). Absent: never."""
    off_watts: Watts = 0
    """Watts of a node that is off."""
    boot_time: Annotated[Seconds, Field(le=MAX_TIME)] = 0
    """The time that such a node takes to boot."""
    boot_watts: Watts | None = None
    """Watts of a node while it boots. Absent: `idle_watts`."""

    cap: Watts | None = None
    """The [cap](../models/energy.md#caps) in watts, of the whole machine; at least what it draws when idle. Absent:
    none."""
    peak_cap: Watts | None = None
    """The cap in watts during `peak_hours`."""
    peak_hours: Hours = NOON_TO_MIDNIGHT
    """A part of each day by the log's wall clock, such as `22:30-06:00`."""
    cap_file: str | None = None
    """A file of [caps over time](../models/energy.md#caps), in place of `peak_cap`."""
    cap_announced: bool = True
    """Whether the scheduler knows of the cap's changes beforehand."""
    profiles: Annotated[Literal["learned", "exact", "peak"], lower_case] = "learned"
    """What the scheduler takes a waiting job to draw: what it has learned from finished ones, the truth, or
    `max_watts`."""
    margin: Annotated[Number, Field(ge=0, le=100)] = 2
    """Standard deviations that a cap adds to a learned mean."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, other in (("off_watts", "off_after"), ("boot_time", "off_after"), ("boot_watts", "boot_time")):
            if getattr(self, key) and not getattr(self, other):
                raise BadKeyError((key,), f"it has no effect without '{other}'. Set that too.")
        if self.is_changed("peak_hours") and self.peak_cap is None:
            raise BadKeyError(("peak_hours",), "it has no effect without 'peak_cap'. A price has hours of its own.")
        if self.cap_file and self.peak_cap is not None:
            raise BadKeyError(("peak_cap",), "'cap_file' says already when the cap changes. Drop one of the two.")
        if self.off_watts > self.idle_watts:
            raise BadKeyError(("off_watts",), f"it is {self.off_watts:g}, above idle_watts, {self.idle_watts:g}.")
        if self.node_watts and (least := self.node_watts * (1 - self.spread)) < self.idle_watts * (1 - 1e-12):
            problem = f"a busy node would draw {least:g} W, less than idle_watts, {self.idle_watts:g}."
            raise BadKeyError(("spread" if self.spread else "node_watts",), problem)
        if self.node_watts and self.max_watts and self.max_watts < self.node_watts:
            raise BadKeyError(("max_watts",), f"it is {self.max_watts:g}, below node_watts, {self.node_watts:g}.")
        return self

    @property
    def draws(self) -> bool:  # type: ignore[override]
        return self.spread > 0

    def _measured(self) -> jobs.Measured | None:
        with at_key("table"):
            return open_file(self.table).parsed(jobs.read_measured) if self.table else None

    def _known(self, workload: Workload) -> Floats:
        """Each job's watts per node, or 0 where neither the log nor the table gives them."""
        watts, table = jobs.logged_watts(workload), self._measured()
        return np.where(watts > 0, watts, jobs.measured_watts(workload, table)) if table else watts

    def _watts(self, workload: Workload, seed: int | None) -> Floats:
        """Each job's watts per node. Without a seed, this is the most that any seed could give."""
        known, usual = self._known(workload), self.node_watts or 0.0
        if self.spread and seed is not None:
            return np.where(known > 0, known, usual * jobs.synthetic_shares(workload, self.spread, self.noise, seed))
        return np.where(known > 0, known, usual * (1 + self.spread))

    def _caps(self, workload: Workload) -> Steps | None:
        usual = math.inf if self.cap is None else self.cap
        if self.cap_file:
            with at_key("cap_file"):
                moments, watts = open_file(self.cap_file).parsed(read_caps)
                time, are_dates = np.maximum.accumulate(moments.on_clock(workload.utc_offset)), not moments.is_bare[0]
                if workload.utc_offset is None and (moments.offset == 0).all():
                    raise InputError(
                        f"its times are in UTC, and {workload.name} does not say what its own are. "
                        "Give dates by the log's wall clock."
                    )
                if are_dates and workload.local_epoch is None:
                    raise InputError(
                        f"it has dates, and {workload.name} has no calendar. Give seconds on the log's clock."
                    )
            return Steps.of(np.r_[0, time - are_dates * epoch_of(workload)], np.r_[usual, watts])
        if self.cap is None and self.peak_cap is None:
            return None
        return Steps.daily(usual, self.peak_cap, self.peak_hours, epoch_of(workload))

    def _budget(self, workload: Workload, caps: Steps) -> Steps:
        return Steps(time=caps.time, value=caps.value - node_count(workload) * self.idle_watts, period=caps.period)

    def settled(self, workload: Workload, others: ActiveEffects) -> Self:
        if (caps := self._caps(workload)) and self._budget(workload, caps).value.min() < 0:
            least, floor = caps.value.min(), node_count(workload) * self.idle_watts
            key = "cap" if least == self.cap else "cap_file" if self.cap_file else "peak_cap"
            problem = f"{least:,.15g} W is less than the idle machine draws, {floor:,.15g} W. Give the total."
            raise BadKeyError((key,), problem)
        table = self._measured()
        if self.node_watts and self.max_watts:
            return self
        known = self._known(workload)
        if table and not jobs.measured_watts(workload, table).any():
            raise BadKeyError(("table",), f"no job of {workload.name} has a {table.key} that it lists.")
        if not (self.node_watts or known.all()):
            problem = f"it is needed, because {workload.name} records no power for {(known == 0).sum():,} jobs."
            raise BadKeyError(("node_watts",), f"{problem} Set it to the watts of a busy node, such as 300.")
        least = self.idle_watts / (1 - self.spread)
        usual = self.node_watts or min(max(float(np.median(known)), least), self.max_watts or math.inf)
        most = self.max_watts or max(usual * (1 + self.spread), float(known.max()))
        return self.model_copy(update={"node_watts": usual, "max_watts": most})

    def notes(self, workload: Workload) -> list[str]:
        unknown, caps, notes = np.count_nonzero(self._known(workload) == 0), self._caps(workload), []
        if unknown and self.spread:
            notes.append(f"synthetic: the power of {unknown:,} jobs is made up, within {self.spread:.0%} of node_watts")
        elif unknown and (self.table or unknown < len(workload)):
            notes.append(f"{unknown:,} of {len(workload):,} jobs have no measured power, and draw node_watts")
        if self.spread and not unknown:
            notes.append("power.spread changes nothing, since every job has a figure of its own")
        watts_differ = self.spread or unknown < len(workload)
        if self.profiles == "exact":
            notes.append("power.profiles is exact: the scheduler knows what each job will draw")
        elif caps and self.profiles == "learned" and not workload.has_users and watts_differ:
            notes.append("the log does not tell users apart, so power profiles go by the jobs' sizes and limits")
        if caps and caps.period and workload.local_epoch is None:
            notes.append(NO_CALENDAR)
        if caps and self.cap_file and caps.time[1] > span_of(workload)[1]:
            notes.append(f"power.cap_file begins only after the time of {workload.name}")
        if caps and (count := np.count_nonzero(self._never_fits(workload, caps, None))):
            some = f"up to {count:,}" if self.spread else f"{count:,}"
            notes.append(f"{some} jobs can never fit the power cap; see jobs_refused and unfinished_work")
        return notes

    def _never_fits(self, workload: Workload, caps: Steps, seed: int | None) -> NDArray[np.bool_]:
        budget, watts = self._budget(workload, caps), np.maximum(self._watts(workload, seed), self.boot_watts or 0)
        claim = jobs.nodes_of(workload) * (watts - self.idle_watts) / (1 + SLACK)
        length = (workload.limit * jobs.max_stretch(workload) + self.boot_time) * self.cap_announced
        refused = claim > budget.value.max()
        for job in np.flatnonzero((claim > budget.value.min()) & ~refused):
            refused[job] = highest_for(budget, workload.submit[job], length[job], claim[job]) < claim[job]
        return refused

    def refusals(self, workload: Workload, seed: int) -> Reasons:
        return {"above_power_cap": self._never_fits(workload, caps, seed)} if (caps := self._caps(workload)) else {}

    def build(self, context: EffectContext) -> Meter:
        workload, seed = context.workload, context.seed
        count, watts, caps = len(workload), self._watts(workload, seed), self._caps(workload)
        same = ("node_watts", "idle_watts", "max_watts", "off_watts", "boot_time", "static_share", "cpu_bound")
        model = PowerModel(
            **{key: getattr(self, key) for key in same},
            **dict.fromkeys(("frequency", "least_frequency", "capped_frequency"), 1.0),
            boot_watts=self.idle_watts if self.boot_watts is None else self.boot_watts,
            node_count=node_count(workload),
            nodes=jobs.nodes_of(workload),
            size=workload.size,
        )
        consumption = Consumption.zeros(count, watts=watts)
        profiles = new_profiles(model, self.margin, watts if self.profiles == "exact" else None)
        budget = self._budget(workload, caps or Steps.flat(math.inf))
        stretch = jobs.max_stretch(workload) if caps else np.zeros(0)
        meter = Meter(
            function=address_of(record),
            gates=caps is not None,
            timers=len(budget.time),
            model=model,
            consumption=consumption,
            profiles=profiles,
            cap=new_cap(profiles, consumption, budget, self.cap_announced, stretch),
            sleep=new_sleep(model, self.off_after),
            readings=PowerReadings.zeros(2 * count + 1),
            guessed=np.zeros(0),
        )
        alike = self.max_watts == self.node_watts and (watts == self.node_watts).all()  # then there is nothing to learn
        meter._workload, meter._caps, meter._learns = workload, caps, self.profiles == "learned" and not alike
        if caps:
            meter.use_profiles()
        return meter
