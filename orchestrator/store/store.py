"""The one writer of a study's folder."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.execution.pool import KILLED
from orchestrator.places import BATCH, RUNS
from orchestrator.store.asked import AskedFile, read_asked
from orchestrator.store.journal import JOURNAL, Journal, outcomes_in
from orchestrator.store.lock import LOCK, only_writer
from orchestrator.store.manifest import changed_parts, check_same_study, new_manifest
from orchestrator.store.renewal import set_aside
from sim_engine import InputError
from sim_engine.base.atomic import PARTIAL, replacing, write_file
from sim_engine.base.privacy import private_folder
from sweeps.evaluation.candidates import TrainedAgent
from sweeps.evaluation.course import Course
from sweeps.evaluation.tasks import Outcome, memory_message
from sweeps.loading import open_folder
from sweeps.search.past import SearchPast
from sweeps.stored import folder as layout
from sweeps.stored.folder import StudyFolder
from sweeps.stored.records import write_record
from sweeps.stored.tables import baseline_table, simulation_tables, trial_table
from sweeps.study.plan import Plan, digest_of
from sweeps.training.records import as_policies, training_tables
from sweeps.training.trainer import Trainer

_FLUSH_SECONDS = 0.5
_FLUSH_OUTCOMES = 2000
_TIMED_OUT = re.compile(r"it did not finish within (\S+) s \(limits\.timeout\)\.")
_OUT_OF_MEMORY = re.compile(r"it ran out of memory \(limits\.memory is ([\d,]+) bytes\)\.")


def default_folder(plan: Plan, parent: Path = RUNS) -> Path:
    """The same study finds its folder again, and a changed one gets another.

    Only a folder records which files the study's programs read as they ran. If those or schedlab's code have changed
    since, or a part of the study such as a scenario, the changes are hashed into the name of the next folder to try.
    """
    name, digest = re.sub(r"[^A-Za-z0-9_]+", "-", plan.study.name).strip("-")[:60] or "study", plan.fingerprint
    while (path := parent / f"{name}-{digest[:8]}").joinpath(layout.MANIFEST).exists():
        there = open_folder(path)
        changes: list[Any] = [there.changed_reads(plan), there.changed_code(plan)]
        changes += [True] if any(changed_parts(there, plan)) else []
        if not any(changes):
            break
        digest = digest_of([digest, changes])
    return path


def check_folder(path: Path, plan: Plan) -> StudyFolder | None:
    """The study that `plan` would continue at `path`, if any. Refuses a folder that holds anything else."""
    if (path / layout.MANIFEST).exists():
        check_same_study(earlier := open_folder(path), plan)
        if (changes := earlier.changed_code(plan)) and is_done(earlier, plan):
            quoted = shlex.quote(str(earlier.path))
            raise InputError(
                f"{earlier.path} holds finished results of other code: {'; '.join(changes)}. "
                f"`schedlab report {quoted}` shows them as they are, and `schedlab sweep {quoted} --out NEW` runs the "
                "study afresh in a new folder."
            )
        return earlier
    if is_occupied(path, BATCH):
        raise InputError(f"{path} exists and is not a study's folder. Choose a new or empty one with --out.")
    return None


def is_occupied(path: Path, *ignored: str) -> bool:
    """Whether the path is a file, or a folder that holds more than a lock, partial files and the `ignored` names."""
    if not path.is_dir():
        return path.exists()
    return any(not name.startswith(PARTIAL) and name not in (LOCK, *ignored) for name in os.listdir(path))


def _write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd")


class Store:
    def __init__(self, path: Path, plan: Plan, earlier: StudyFolder | None) -> None:
        self.path = path
        self._earlier, self._plan = earlier, plan
        self._answers_kept = [-1] * len(plan.programs)
        self._unsaved: list[Outcome] = []
        self._last_flush = time.monotonic()
        self.full: OSError | None = None  # why no more can be stored
        self.manifest: dict[str, Any] = new_manifest(plan, earlier.manifest if earlier else None)

        for leftover in [*path.glob(f"{PARTIAL}*"), *path.glob(f"*/{PARTIAL}*")]:
            leftover.unlink()
        if earlier:
            self._drop_other_metrics(earlier)
        asked = _trials_to_repeat(earlier, plan)
        self.past = SearchPast(asked, self.manifest["first_baselines"])
        self._write_manifest()
        self._asked = AskedFile(path, asked)
        for number, workload in enumerate(plan.workloads):
            if self.manifest["new_parts"] or not (earlier and (path / layout.workload_file(number)).exists()):
                _write_table(path / layout.workload_file(number), workload.jobs)
            if workload.refused:
                _write_table(path / layout.refused_file(number), workload.refused)
            if workload.machine:
                write_file(path / layout.machine_file(number), workload.machine.canonical())
        for number, plugin in enumerate(plan.plugins):
            write_file(path / layout.plugin_file(number), plugin.program.source)
        for weights in plan.weights:
            write_file(path / layout.weights_file(weights.digest), weights.content)
        for file in plan.files:
            write_file(path / layout.data_file(file.digest), file.content)
        self.keep_records()
        self._journal = Journal(path / JOURNAL, plan.simulations_in_flight + _FLUSH_OUTCOMES, plan.study.metrics)

    def _drop_other_metrics(self, earlier: StudyFolder) -> None:
        """A metric that an unfinished run had added may have been changed or removed since."""
        changed = [key for key, own in earlier.manifest.get("parts", {}).items() if self._plan.parts.get(key) != own]
        if not (names := [key.removeprefix("metrics.") for key in changed if key.startswith("metrics.")]):
            return
        if (self.path / JOURNAL).exists():
            with closing(Journal(self.path / JOURNAL, 0, ())) as journal:
                write_file(self.path / JOURNAL, journal.without(names))
        if (self.path / layout.SIMULATIONS).exists():  # that run may have ended while it wrote the tables
            table = earlier.read(layout.SIMULATIONS)
            if stale := [name for name in names if name in table.column_names]:
                _write_table(self.path / layout.SIMULATIONS, table.drop_columns(stale))

    def _write_manifest(self) -> None:
        write_file(self.path / layout.MANIFEST, json.dumps(self.manifest, indent=2) + "\n")

    def keep_records(self) -> None:
        """Copy what the programs have read so far. No result that rests on it may be stored before that."""
        for number, program in enumerate(self._plan.programs):
            if (count := len(program.record.answers)) != self._answers_kept[number]:
                write_record(self.path / layout.INPUTS, number, program.record)
                self._answers_kept[number] = count

    def stored(self, retry_crashes: bool = True) -> Iterator[Outcome]:
        """The outcomes of earlier runs, but for failures that deserve another try. Read them before adding any."""
        for outcome in self._all_stored():
            if not (outcome.error and _deserves_retry(outcome.error, self._plan, retry_crashes)):
                yield outcome

    def _all_stored(self) -> Iterator[Outcome]:
        if self._earlier and (self.path / layout.SIMULATIONS).exists():
            yield from outcomes_in(self._earlier.read(layout.SIMULATIONS), self._plan.study.metrics)
        yield from self._journal.read()
        self._journal.reserve()

    def has_tables(self, task_id: str) -> bool:
        return all((self.path / layout.table_file(name, task_id)).exists() for name in self._plan.tables)

    def add(self, outcomes: Sequence[Outcome]) -> None:
        """Keep outcomes; they are on disk within half a second. If the disk is full, `full` says so."""
        try:
            self.keep_records()
            self._unsaved += outcomes
            for outcome in outcomes:
                for name, table in outcome.tables.items() if outcome.tables else ():
                    _write_table(self.path / layout.table_file(name, outcome.task_id), table)
            if len(self._unsaved) >= _FLUSH_OUTCOMES or time.monotonic() - self._last_flush >= _FLUSH_SECONDS:
                self.flush()
                self._journal.reserve()
        except OSError as error:
            self.full = error

    def add_training(self, trainer: Trainer) -> list[TrainedAgent]:
        """Write the weights and tables of finished training, and return the agents as policies."""
        for final in trainer.finals:
            write_file(self.path / layout.trained_file(final.agent, final.run.seed), final.run.weights().content)
        for name, table in training_tables(trainer).items():
            _write_table(self.path / name, table)
        return [agent for final in trainer.finals for agent in as_policies(final)]

    def flush(self) -> None:
        if self._unsaved:
            self._journal.append(self._unsaved)
        self._unsaved, self._last_flush = [], time.monotonic()
        if not self.full:
            self._asked.flush()

    def finish(self, campaign: Course) -> None:
        """Write the tables, which then replace the journal."""
        self.flush()
        pieces = simulation_tables(campaign)
        first = next(pieces)
        with replacing(self.path / layout.SIMULATIONS) as partial:  # noqa: SIM117
            with pq.ParquetWriter(partial, first.schema, compression="zstd", use_dictionary=False) as writer:
                writer.write_table(first)
                for piece in pieces:
                    writer.write_table(piece)
        _write_table(self.path / layout.TRIALS, trial_table(campaign))
        _write_table(self.path / layout.BASELINES, baseline_table(campaign))
        for name, text in campaign.files().items():
            write_file(self.path / name, text)
        self.manifest["finished"] = True
        self._write_manifest()
        (self.path / JOURNAL).unlink()

    def close(self) -> None:
        with closing(self._journal):
            self.flush()


@contextmanager
def writing(path: Path, plan: Plan) -> Iterator[StudyFolder | None]:
    """Become the only writer of the plan's folder, and yield the study that is there already, if any."""
    check_folder(path, plan)  # before the lock, which would leave a file in a folder that is not ours
    with ExitStack() as stack:
        try:
            stack.enter_context(private_folder(path))
        except OSError as error:
            raise InputError(f"{path} cannot be made: {error.strerror}. Choose another folder with --out.") from None
        stack.enter_context(only_writer(path))
        if (earlier := check_folder(path, plan)) and (changes := earlier.changed_code(plan)):
            set_aside(earlier, changes)
            earlier = None
        yield earlier


def is_done(earlier: StudyFolder | None, plan: Plan) -> bool:
    if earlier is None or not earlier.manifest["finished"] or earlier.manifest["trials"] != plan.trials:
        return False
    then, now = ([*study.parts().items(), *sorted(study.shown_metrics)] for study in (earlier.study, plan.study))
    if then != now:
        return False
    has_same_parts = earlier.manifest.get("parts", plan.parts) == plan.parts or earlier.changed_code(plan)
    return bool(has_same_parts) and not _has_retries(earlier, plan)


def _has_retries(earlier: StudyFolder, plan: Plan) -> bool:
    errors = earlier.read(layout.SIMULATIONS, ["error"])["error"].drop_null().unique().to_pylist()
    return any(_deserves_retry(error, plan) for error in errors)


def _trials_to_repeat(earlier: StudyFolder | None, plan: Plan) -> list[dict[str, Any]]:
    """A sampler of ours chooses its trials again from the seed, unless its search has ended and stays as it is."""
    if earlier is None:
        return []
    has_ended = earlier.manifest["finished"] or earlier.manifest.get("new_parts")
    stays = has_ended and (earlier.path / layout.SIMULATIONS).exists() and not _has_retries(earlier, plan)
    asked = read_asked(earlier.path) if stays or plan.study.search.is_own else []
    return asked if plan.study.search.is_own or len(asked) == plan.trials else []


def check_has_sampler(path: Path, plan: Plan) -> None:
    """For a run without the user's sampler: refuse if there are trials to choose, since no folder keeps a sampler."""
    plan.study.search.check_installed()
    if plan.study.search.is_own and plan.space.axes:
        earlier = check_folder(path, plan)
        known = len(read_asked(path)) if earlier and not earlier.changed_code(plan) else 0
        if known < plan.trials:
            kind = plan.study.search.sampler.partition("#")[0]
            raise InputError(
                f"{plan.trials - known:,} trials remain to be chosen by a {kind} "
                "that was made in Python, and a folder keeps no sampler. Call schedlab.sweep with that sampler, made "
                "in the same way, as sampler=."
            )


def _deserves_retry(error: str, plan: Plan, retry_crashes: bool = True) -> bool:
    """Whether the failure met a limit that has since been raised, or may have been the system's fault."""
    limits = plan.study.limits
    if found := _TIMED_OUT.fullmatch(error):
        return float(found[1]) < float(f"{limits.timeout:g}")
    if found := _OUT_OF_MEMORY.fullmatch(error):
        return limits.memory is None or int(found[1].replace(",", "")) < limits.memory
    return retry_crashes and error in (KILLED, memory_message(None))  # another process may have been the cause


def enrol(path: Path, plan: Plan) -> bool:
    """Store a study and its inputs for a job to run later, whatever then becomes of the original files.

    Return False if the study has been run already.
    """
    check_has_sampler(path, plan)
    with writing(path, plan) as earlier:
        if is_done(earlier, plan):
            return False
        Store(path, plan, earlier).close()
    return True
