"""Reading a study's folder. Nothing in it is run until a plan from it is installed."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from policies.learning.weights import SUFFIX, open_weights
from policies.plugins import Plugin
from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import newer_format
from sim_engine.base.files import DataFile, open_file, split_reference
from sim_engine.base.privacy import note_read
from sim_engine.programs.program import UserProgram
from sim_engine.programs.record import Question, Record
from sim_engine.workloads.on_machine.admission import with_machine_limits
from sim_engine.workloads.time_limits import with_longest_limit
from sweeps.search.space import Axis, Space
from sweeps.stored.columns import marked, with_recommended
from sweeps.stored.records import read_record, restore_record
from sweeps.study.code import code_changes
from sweeps.study.metrics import read_metrics
from sweeps.study.plan import Plan
from sweeps.study.schema import Period, Study

FORMAT_VERSION = 8

MANIFEST = "manifest.json"
TRIALS = "trials.parquet"
BASELINES = "baselines.parquet"
SIMULATIONS = "simulations/part-0.parquet"
JOBS = "jobs"
RESAMPLED = "resampled.parquet"  # only format 7 has it
LINKS = "links"
TIMELINE = "timeline"
TALLIES = "tallies"
INPUTS = "inputs"
TRAINING_RUNS = "training/runs.parquet"
CURVES = "training/curves.parquet"
OWN_OBJECTIVES = "training/objectives.parquet"
TUNING = "tuning.json"
ADVICE = "advice.json"
FINDINGS = "findings.json"
ANSWER = "answer.json"
REPORT = "report.html"
FIGURES = "figures"
TABLES = "tables"
WEIGHTS = "weights"
RERUNS = "reruns"
EARLIER = "earlier"


def workload_file(number: int) -> str:
    return f"{INPUTS}/workload-{number}.parquet"


def refused_file(number: int) -> str:
    return f"{INPUTS}/refused-{number}.parquet"


def machine_file(number: int) -> str:
    return f"{INPUTS}/machine-{number}.json"


def plugin_file(number: int) -> str:
    return f"{INPUTS}/plugin-{number}.py"


def weights_file(digest: str) -> str:
    return f"{INPUTS}/weights-{digest}{SUFFIX}"


def data_file(digest: str) -> str:
    return f"{INPUTS}/data-{digest}"


def trained_file(agent: str, seed: int) -> str:
    return f"{WEIGHTS}/{agent}-{seed}{SUFFIX}"


def table_file(table: str, task_id: str) -> str:
    return f"{table}/{task_id}.parquet"


class StudyFolder:
    """Open one with `sweeps.loading.open_folder`, which knows the kinds of study and supplies the two functions."""

    def __init__(
        self, path: str | os.PathLike[str], read_study: Callable[[Any], Study], empty_plan: Callable[[Study], Plan]
    ) -> None:
        self.path, self._empty_plan = Path(path), empty_plan
        for name in (MANIFEST, workload_file(0)):  # if either is private, so is all that is made from the folder
            note_read(self.path / name)
        try:
            self.manifest: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            version = self.manifest["format_version"]
            if version > FORMAT_VERSION:
                raise newer_format(path, version, FORMAT_VERSION)
            self.study = read_study(self.manifest["study"]).with_metrics(read_metrics(self.manifest.get("metrics", ())))
        except OSError as error:
            problem = f"{path} is not a study's folder: {MANIFEST} cannot be read ({error.strerror})."
            raise InputError(f"{problem} Name the folder that `schedlab sweep` printed.") from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError, BadKeyError) as error:
            raise InputError(f"{self.path / MANIFEST} is damaged ({error}). Restore it from a copy.") from None

    def read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        try:
            with pq.ParquetFile(self.path / name) as file:
                return file.read(columns)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.path / name} is missing or damaged ({error}). Restore it from a copy.") from None

    @cached_property
    def trials(self) -> pa.Table:
        table = self.read(TRIALS)
        return table if "recommended" in table.column_names else with_recommended(self.study, table, self.baselines)

    @property
    def recommended(self) -> int | None:
        """The number of the recommended trial. There is none if all failed, or if the trials do not compete."""
        return next(iter(marked(self.trials, "recommended")), None)

    @property
    def has_advice(self) -> bool:
        """Whether `tune` wrote it. Its advice then says what is recommended, and may turn down the search's choice."""
        return (self.path / TUNING).exists()

    @cached_property
    def baselines(self) -> pa.Table:
        return self.read(BASELINES)

    @property
    def periods(self) -> list[Period]:
        return ["train", "held_out"] if self.study.has_held_out else ["train"]

    @cached_property
    def space(self) -> Space:
        whole = self.manifest["integer_parameters"]
        return Space(tuple(Axis(key, dimension, key in whole) for key, dimension in self.study.space.items()))

    def _machine(self, number: int) -> Machine:
        path = self.path / machine_file(number)
        try:
            return validate(Machine, json.loads(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None

    def plan(self) -> Plan:
        """The study as it ran, from the copies of its inputs."""
        workloads = tuple(
            Workload(
                self.read(workload_file(number)),
                entry["machine_size"],
                entry["name"],
                dict(Counter(entry["set_aside"]) - Counter(entry.get("background"))),  # those are among its jobs
                tuple(entry["warnings"]),
                entry["synthetic"],
                local_epoch=entry.get("local_epoch"),  # fitted episodes keep the log's hours and weekdays
                machine=self._machine(number) if entry.get("has_machine") else None,
                utc_offset=entry.get("utc_offset"),
                overrun=entry.get("overrun", self.manifest["study"].get("replay", {}).get("overrun")),
                refused=self.read(refused_file(number)) if entry.get("has_refused") else None,
                from_slurm=entry.get("from_slurm", False),
                among_users=entry.get("among_users", False),
            )
            for number, entry in enumerate(own | own.get("as_read", {}) for own in self.manifest["workloads"])
        )
        plugins = tuple(map(self._plugin, range(len(self.manifest["plugins"]))))
        recorded = [entry["sha256"] for entry in (*self.manifest["workloads"], *self.manifest["plugins"])]
        inputs: list[Workload | Plugin] = [*workloads, *plugins]
        if [item.digest for item in inputs] != recorded:
            raise InputError(f"a file in {self.path / INPUTS} has changed since the study ran. Restore it from a copy.")
        digests = self.manifest.get("weights", ())
        weights = tuple(open_weights(f"{weights_file(digest)}#{digest}", self.path) for digest in digests)
        files = tuple(open_file(f"{data_file(item)}#{item}", self.path) for item in self.manifest.get("files", ()))
        plan = replace(self._empty_plan(self.study), space=self.space, workloads=workloads, plugins=plugins)
        return replace(plan, weights=weights, files=files, skeletons=self._skeletons(files))

    @property
    def is_of_earlier_release(self) -> bool:
        """Whether the format is older than version 5, and so does not record which code gave its results."""
        return "code" not in self.manifest

    def plan_to_run(self) -> Plan:
        """The study for new results. An earlier release stored true run times as the limits that jobs lacked, and
        held jobs at their submit times, and new results must not inherit either."""
        plan = self.plan()
        if not self.is_of_earlier_release:
            return plan
        logs = map(with_longest_limit, plan.workloads)
        placed = (with_machine_limits(log, log.machine) if log.machine else log for log in logs)
        return replace(plan, workloads=tuple(log.released for log in placed))

    def _record(self, number: int, copy: Path) -> Record:
        """An old folder has no records, only a copy of the program, which then runs from where the copy is."""
        has_records = "programs" in self.manifest
        return restore_record(self.path / INPUTS, number) if has_records else Record(str(copy.resolve()))

    def _plugin(self, number: int) -> Plugin:
        text = Plugin.read(copy := self.path / plugin_file(number)).text
        record = self._record(number, copy)
        return Plugin(record.file, text, record)

    def _skeletons(self, files: tuple[DataFile, ...]) -> dict[str, UserProgram]:
        contents, found = {file.digest: file.content for file in files}, {}
        for number, reference in enumerate(self.study.program_files, len(self.manifest["plugins"])):
            digest = str(split_reference(reference)[1])
            record = self._record(number, self.path / data_file(digest))
            found[reference] = UserProgram(record.file, contents[digest], record)
        return found

    def _answers_that_differ(self, plan: Plan) -> Iterator[tuple[UserProgram, Question, Any]]:
        """Each read whose answer has changed, with the old answer. The plan's programs keep the answer of today."""
        successors = {number: plugin.program for number, plugin in self.successors(plan).items()}
        successors |= dict(enumerate(plan.skeletons.values(), len(self.manifest["plugins"])))
        for number, program in successors.items():
            if number < len(self.manifest.get("programs", ())):
                then = read_record(self.path / INPUTS, number).answers
                yield from ((program, question, then[question]) for question in program.record.differences(then))

    def successors(self, plan: Plan) -> dict[int, Plugin]:
        """For each of the folder's policy files, by number, the plan's with the same text or else the same name."""
        found: dict[int, Plugin] = {}
        for key, value_of in (("sha256", lambda own: own.digest), ("name", lambda own: Path(own.path).name)):
            for number, entry in enumerate(self.manifest["plugins"]):
                free = (own for own in plan.plugins if own not in found.values() and value_of(own) == entry[key])
                if number not in found and (plugin := next(free, None)):
                    found[number] = plugin
        return found

    def changed_reads(self, plan: Plan) -> dict[str, Any]:
        """What the study's programs read that has changed since the folder was written, with its new state."""
        return {
            f"{question}, which {Path(program.path).name} uses,": program.record.answers[question]
            for program, question, _ in self._answers_that_differ(plan)
            if question.verb != "library"
        }

    def changed_code(self, plan: Plan) -> list[str]:
        """How the code and the libraries that gave the folder's results differ from those that run the plan."""
        if self.is_of_earlier_release:
            return ["an earlier release of schedlab wrote the folder"]
        changes = code_changes(self.manifest["code"], plan.code)
        for program, question, version in self._answers_that_differ(plan):
            if question.verb == "library":
                library = question.subject
                changes += code_changes({library: version}, {library: program.record.answers[question]})
        return list(dict.fromkeys(changes))
