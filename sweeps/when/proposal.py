"""A job that is not yet submitted, and the other partitions and shorter limits to compare it with."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sim_engine import InputError
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.units import DAY, HOUR, MINUTE
from sim_engine.logs.formats.slurm_ids import task_ranges
from sim_engine.machine.resources import GRES, LICENSE, TYPED_GPUS
from sim_engine.workloads.on_machine.constraints import masks_by_feature, needs_unknown_feature
from sweeps.questions.words import listed
from sweeps.report.table import printable
from sweeps.when.access import Access
from sweeps.when.new_rows import NewRow
from sweeps.when.opening import SOON
from sweeps.when.sbatch import HARMLESS, MODELLED, Options, refused
from sweeps.when.situation import Moment
from sweeps.when.sizing import Size, begin_after, size_of, time_limit

NEW = "new"  # the id of the job as it is asked for

_MOST_PARTITIONS = 8  # to compare with
_SHORTER = (2, 4)  # by which the limit is divided


class Variant(NamedTuple):
    row: NewRow
    change: str  # in the options of sbatch; empty for the job as it is asked for


def slurm_time(seconds: float) -> str:
    """As sbatch takes it.

    Example:
        >>> slurm_time(5400), slurm_time(36 * 3600)
        ('1:30:00', '1-12:00:00')
    """
    days, hours, minutes = int(seconds // DAY), int(seconds % DAY // HOUR), int(seconds % HOUR // MINUTE)
    return f"{days}-{hours:02}:{minutes:02}:00" if days else f"{hours}:{minutes:02}:00"


class Proposal:
    """`variants` begin with the job as it is asked for. `notes` say what the forecast assumes or leaves out."""

    def __init__(self, moment: Moment, options: Options, user: str | None) -> None:
        self._moment, self._options, self._access = moment, options, Access(moment.site, moment.log)
        self._machine = machine = self._access.machine
        asked = [name for name in options.get("partition", "").split(",") if name]
        if machine.partitions and (unknown := [name for name in asked if name not in machine.partitions]):
            raise refused(f"there is no partition {excerpt(unknown[0])}. {suggest(unknown[0], machine.partitions)}")
        asked = asked or list(machine.partitions)[:1] or [""]
        self.owner = self._access.owner(options, user, asked[0])
        if not (partitions := [name for name in asked if not self._access.bar(name, self.owner)]):
            raise refused(f"{self._access.bar(asked[0], self.owner)}. Choose another partition.")
        self.is_held, self.partitions = "hold" in options, partitions
        self._size = self._size_in(partitions[0])
        self.notes = list(self._check())
        limit = time_limit(options)
        self.limit = (
            limit if limit < math.inf else min(self._access.default_time(partitions[0]), self._max_time(partitions[0]))
        )
        self.variants = [self._variant(0, partitions, self.limit, "")]
        for own, shorter, change in self._alternatives():
            variant = self._variant(len(self.variants), own, shorter, change)
            self.variants += [variant] if variant.row.size <= moment.log.machine_size else []

    def _size_in(self, partition: str) -> Size:
        own = self._machine.partitions.get(partition)
        kinds = [self._machine.nodes[name] for name in (own and own.nodes) or self._machine.nodes]
        return size_of(self._options | ({"partition": partition} if partition else {}), kinds)

    def _max_time(self, partition: str) -> float:
        own, qos = self._machine.partitions.get(partition), self._machine.qos.get(self.owner.qos)
        return min((own and own.max_time) or math.inf, (qos and qos.max_time) or math.inf)

    def _check(self) -> Iterator[str]:
        """Refuse what Slurm would, and name what the model cannot take into account."""
        machine, options, size = self._machine, self._options, self._size
        if size.processors > self._moment.log.machine_size:
            raise refused(
                f"it needs {size.processors:,} processors, and the machine has {self._moment.log.machine_size:,}."
            )
        if "array" in options and not all(task_ranges(f"0_[{options['array']}]")):
            raise refused(f"--array is {excerpt(options['array'])}; it must be a list such as 1-10%4.")
        ignored = [f"--{name}" for name in options if name not in (*MODELLED, *HARMLESS)]
        ignored += ["--exclusive=" + options["exclusive"]] if options.get("exclusive") else []
        lacking = {"partition": not machine.partitions, "qos": not machine.qos, "constraint": not machine.nodes}
        ignored += [f"--{name}" for name, lacks in lacking.items() if lacks and name in options]
        ignored += ["its memory"] if size.memory and not any(kind.memory for kind in machine.nodes.values()) else []
        if machine.nodes and needs_unknown_feature(options.get("constraint", ""), self._features()):
            raise refused(f"no node has the features {excerpt(options['constraint'])}. Change --constraint.")
        ignored += ["the counts in --constraint"] if "*" in options.get("constraint", "") else []
        ignored += self._unmodelled_resources()
        if ignored:
            yield f"The forecast leaves out {listed(ignored)}, which the model of this site lacks."
        if "array" in options:
            yield "The forecast is for the first task of the array."
        if self.owner.is_typical:
            yield "This assumes a typical user. Fair share and limits differ among users, so name yours with --user."

    def _features(self) -> dict[str, int]:
        """A machine with many kinds of node keeps only the features that its log asks for, so Slurm's count too."""
        slurm = self._moment.site.slurm
        stated = (name for own in (slurm.cluster.nodes.values() if slurm else ()) for name in own.node.features)
        return dict.fromkeys(stated, -1) | masks_by_feature(self._machine.nodes)

    def _unmodelled_resources(self) -> Iterator[str]:
        """What no node or pool has is refused, unless the machine is only a count or the log shows jobs that had it."""
        described, nodes = self._moment.site.machine.for_log(None), self._machine.nodes.values()
        pools = {name.lower() for name in (described.pools if described else ())}
        for name in self._size.resources:
            kind = self._size.gpu_type if name == "gpus" else ""
            stated = TYPED_GPUS + kind if kind else name
            if name.lower() in pools or (not name.startswith(LICENSE) and any(own.amount_of(stated) for own in nodes)):
                continue
            words = (
                f"{kind} GPUs".strip() if name == "gpus" else name.removeprefix(GRES).replace(LICENSE, "the licence ")
            )
            is_logged = kind in self._moment.log.texts("gpu_type")[0] if kind else name in self._moment.log.column_names
            if nodes and not is_logged:
                raise refused(f"it asks for {printable(words)}, which the site does not have. Check the spelling.")
            yield printable(words)

    def _alternatives(self) -> Iterator[tuple[list[str], float, str]]:
        """Each with its partitions, its limit and the change to the options."""
        has_gpus, limit = "gpus" in self._size.resources, self.limit
        others = [
            name
            for name in self._machine.partitions
            if [name] != self.partitions and "reservation" not in self._options
        ]
        others = [
            name
            for name in others
            if not self._access.bar(name, self.owner) and self._access.suits(name, self.owner, has_gpus)
        ]
        names, codes = self._moment.log.texts("partition")
        jobs = dict(zip(names, np.bincount(codes).tolist(), strict=True))
        for name in sorted(others, key=lambda name: -jobs.get(name, 0))[:_MOST_PARTITIONS]:
            if (longest := self._max_time(name)) >= limit:
                yield [name], limit, f"-p {name}"
            elif longest >= limit / (2 * _SHORTER[-1]) or limit == math.inf:
                yield [name], longest, f"-p {name} -t {slurm_time(longest)}"
        whole = limit if limit < math.inf else float(self._moment.log.limit.max())
        for shorter in dict.fromkeys(math.ceil(whole / part / MINUTE) * MINUTE for part in _SHORTER):
            yield from [(self.partitions, shorter, f"-t {slurm_time(shorter)}")] if shorter < whole else []

    def _variant(self, number: int, partitions: list[str], limit: float, change: str) -> Variant:
        size, time = self._size_in(partitions[0]), self._moment.time
        delay = begin_after(self._options, datetime.fromisoformat(self._moment.iso(time)))
        row = NewRow(
            f"{NEW}-{number}" if number else NEW,
            time + SOON,
            limit,
            size.processors,
            size.nodes,
            size.memory,
            *(self.owner.user, self.owner.account, partitions[0], self.owner.qos),
            reservation=self._options.get("reservation", ""),
            depends_on=" ".join(self.predecessors),
            eligible=time + delay if delay > SOON else -1,
            line=f"{size.line} --partition={','.join(partitions)}" if len(partitions) > 1 else size.line,
        )
        return Variant(row, change)

    @property
    def predecessors(self) -> list[str]:
        text = self._options.get("dependency", "")
        clause = r"(after(any|ok|notok|corr):)?\d+(_\d+)?(:\d+(_\d+)?)*"
        if text and not re.fullmatch(f"{clause}(,{clause})*", text, re.ASCII):
            problem = "a forecast follows only afterany, afterok, afternotok and aftercorr, joined by commas"
            raise InputError(f"--dependency is {excerpt(text)}, but {problem}. Change it, or drop it.")
        return re.findall(r"\d+(?:_\d+)?", text)
