"""What runs inside a Ray actor."""

import fcntl
import os
import resource
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.execution.executor import run_in_time
from orchestrator.provenance import code_digest
from sim_engine import InputError
from sim_engine.base.folders import cache_folder
from sim_engine.programs.record import Answers, Question
from sweeps.evaluation.tasks import Evaluator, Outcome, Work
from sweeps.study.code import deciding_code
from sweeps.study.plan import Plan, digest_of

Guesses = list[dict[Question, Any]]  # per program


class SimulationActor:
    """If a user's program reads a file that its record lacks, this node's copy is a guess that the driver checks."""

    def __init__(self, plan: Plan, drivers_code: str) -> None:
        self._plan, self._drivers_code = plan, drivers_code
        self._evaluator: Evaluator | None = None
        self._records = [program.record for program in plan.programs]
        self._confirmed = [dict(record.answers) for record in self._records]
        for record in self._records:
            record.is_orphan = False  # only the driver can tell whether the program's file still exists

    def run(
        self, tasks: Sequence[Work], additions: Sequence[Answers] = ()
    ) -> tuple[list[Outcome[Any]], float, Guesses]:
        """`additions` are what the driver has added to each record since its last call."""
        if additions:
            self._update_records(additions)
        # Prepared here, since an exception in a constructor reaches the driver only as a dead actor.
        self._evaluator = evaluator = self._evaluator or self._prepare()
        began, timeout = time.perf_counter(), self._plan.study.limits.timeout
        outcomes = [run_in_time(evaluator, task, timeout, or_exit=True) for task in tasks]
        guesses = [
            {question: answer for question, answer in record.answers.items() if question not in confirmed}
            for record, confirmed in zip(self._records, self._confirmed, strict=True)
        ]
        return outcomes, time.perf_counter() - began, guesses

    def _update_records(self, additions: Sequence[Answers]) -> None:
        """Update the records. A program that was given a wrong guess may have kept it, so it is loaded again."""
        was_wrong = False
        programs = self._plan.programs
        for program, confirmed, (answers, contents) in zip(programs, self._confirmed, additions, strict=True):
            record = program.record
            confirmed |= answers
            record.contents |= contents
            if any(record.answers.get(item, answer) != answer for item, answer in answers.items()):
                record.answers, was_wrong = {}, True
                program.unload()
            record.answers |= confirmed
        if was_wrong and self._evaluator:
            self._check_libraries()
            self._plan.install()
            self._evaluator.warm_up()

    def _check_libraries(self) -> None:
        """Raise if this node lacks a library that a program imports."""
        for program in self._plan.programs:
            for question in list(program.record.answers):
                if question.verb == "library" and program.record.look(question):
                    program.require_library(question.subject)

    def _prepare(self) -> Evaluator:
        node, remedy = os.uname().nodename, "Install the same on both."
        if code_digest() != self._drivers_code:
            raise InputError(f"{node} has other schedlab code than the driver. {remedy}")
        for name, version in deciding_code(trains=self._plan.study.agent_training is not None).items():
            if version != self._plan.code[name]:
                raise InputError(f"{node} has {name} {version}, and the driver {self._plan.code[name]}. {remedy}")
        self._check_libraries()
        evaluator = Evaluator(self._plan)
        _warm_up_once_per_node(evaluator, digest_of([self._drivers_code, self._plan.fingerprint, str(cache_folder())]))
        if self._plan.study.limits.memory:
            _limit_memory(self._plan.study.limits.memory)
        return evaluator


def _warm_up_once_per_node(evaluator: Evaluator, key: str) -> None:
    """The first actor on a node fills the disk cache while the others wait; then they all load it at once."""
    path = Path(os.environ.get("SCHEDLAB_NODE_FOLDER") or tempfile.gettempdir(), f"schedlab-{os.getuid()}.warm")
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if marker.read(len(key)) != key:
            evaluator.warm_up()
            marker.seek(0)
            marker.write(key)
    evaluator.warm_up()


def _limit_memory(more: int) -> None:
    """Let the process allocate `more` bytes beyond what it holds now; past that, Python raises MemoryError."""
    status = Path("/proc/self/status")
    if status.exists():
        held = int(status.read_text().partition("VmData:")[2].split()[0]) << 10
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (held + more if hard < 0 else min(held + more, hard), hard))
