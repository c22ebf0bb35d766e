"""Running the comparisons of a file of claims, and the folder that keeps their results."""

import json
import math
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from orchestrator.driver import run_study
from orchestrator.errors import FAILED, RunError
from orchestrator.execution.executor import Executor
from orchestrator.store.lock import only_writer
from orchestrator.store.store import default_folder, is_occupied
from sim_engine import InputError
from sim_engine.base.atomic import to_json, write_file
from sim_engine.base.documents import BadKeyError, Document, below_key
from sim_engine.base.errors import MissingDataError, newer_format
from sweeps.loading import load_plan
from sweeps.reproduction import table
from sweeps.reproduction.claims import ClaimGroup, PublishedClaims, Row
from sweeps.reproduction.measuring import Finding, NoValueError, ProbeMeter, StudyMeter
from sweeps.reproduction.probes import PROBES
from sweeps.study.code import deciding_code
from sweeps.study.plan import Plan, digest_of

FORMAT_VERSION = 2

RECORD = "reproduction.json"
MARKDOWN = "table.md"
CSV = "table.csv"
STUDIES = "studies"
MEASURING_CODE = (
    *(f"sweeps/reproduction/{name}.py" for name in ("measuring", "probes", "replaying")),
    *(f"sweeps/report/{name}.py" for name in ("contrasts", "replicas", "replica_statistics", "block_bootstrap")),
    *(f"sweeps/report/{name}.py" for name in ("statistics", "doubts", "entries", "accounts", "job_tables")),
)

Opener = Callable[[Plan], AbstractContextManager[Executor]]


def versions() -> dict[str, str]:
    """The versions of all that decides a row's result: the code of studies, and the code that measures them."""
    return deciding_code(trains=True, also=MEASURING_CODE)


class Reproduction:
    """A result is kept with all that decides it, so a changed row, study or piece of code is measured again."""

    def __init__(self, claims: PublishedClaims, path: Path, full: bool) -> None:
        self.claims, self.path, self._full = claims, path, full
        self.meters: dict[str, ProbeMeter | StudyMeter] = {}
        self.missing: dict[str, str] = {}  # by comparison, the data that it lacks
        self.failures: dict[str, str] = {}  # by row
        self._budget = "full" if full else "default"
        self._stored = self._read()
        self._outdated: set[str] = set()  # comparisons whose stored results a run must not set beside its own
        self._keys = {item.name: self._keys_of(item) for item in claims.comparisons}

    def _keys_of(self, comparison: ClaimGroup) -> list[str]:
        with self.claims.document.blame(), below_key(*self._place(comparison), "study"):
            try:
                source = comparison.probe or repr(Document(self.claims.study_file(comparison)).content)
            except InputError as error:
                raise BadKeyError((), str(error)) from error
        return [digest_of([source, repr(comparison.changes(self._full)), row.measure])[:16] for row in comparison.rows]

    def _place(self, comparison: ClaimGroup) -> tuple[str, int]:
        return "comparisons", self.claims.names.index(comparison.name)

    def _read(self) -> dict[str, Any]:
        path, remedy = self.path / RECORD, "Choose another folder with --out."
        if not path.exists():
            if is_occupied(self.path):
                raise InputError(f"{self.path} exists and holds no {RECORD}. {remedy}")
            return {}
        try:
            record = json.loads(path.read_bytes())
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise newer_format(path, version, FORMAT_VERSION)
            if record["budget"] != self._budget:
                raise InputError(f"{self.path} holds results at the {record['budget']} budget. {remedy}")
            return {
                name: {key: own[key] for key in ("study", "inputs", "versions")}
                | {"rows": {key: _finding(found) for key, found in own["rows"].items()}}
                for name, own in record["comparisons"].items()
            }
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy. Or: {remedy}") from None

    def prepare(self, comparison: ClaimGroup) -> None:
        """Load the comparison's study and check its rows. Missing data is noted; any other mistake is raised."""
        meter: ProbeMeter | StudyMeter
        with self.claims.document.blame(), below_key(*self._place(comparison)):
            if comparison.probe:
                meter = ProbeMeter(PROBES[comparison.probe], self._full)
            else:
                try:
                    meter = StudyMeter(load_plan(self.claims.study_file(comparison), comparison.changes(self._full)))
                except InputError as error:
                    if cause := _missing_data(error):
                        self.missing[comparison.name] = str(cause)
                        return
                    raise BadKeyError(("study",), str(error)) from error
            for place, row in enumerate(comparison.rows):
                with below_key("rows", place):
                    meter.check(row)
        self.meters[comparison.name] = meter

    def run(self, open_executor: Opener) -> None:
        """Run each prepared comparison that has no result yet, and write the table after each."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with only_writer(self.path):
                self._stored = self._read()
                self._outdated = set(self.from_other_code())
                self._write()
                for comparison in self.claims.comparisons:
                    if comparison.name in self.meters:
                        self._run(comparison, open_executor)
        except OSError as error:
            raise RunError(f"{self.path} cannot be written: {error.strerror or error}.") from error

    def _run(self, comparison: ClaimGroup, open_executor: Opener) -> None:
        meter, keys = self.meters.pop(comparison.name), self._keys[comparison.name]
        plan = meter.plan if isinstance(meter, StudyMeter) else None
        inputs, earlier = plan and digest_of([plan.fingerprint, plan.parts]), self._stored.get(comparison.name)
        study = plan and f"{STUDIES}/{default_folder(plan, self.path / STUDIES).name}"
        is_same = earlier and (earlier["inputs"], earlier["study"]) == (inputs, study)
        if earlier and is_same and comparison.name not in self._outdated and earlier["rows"].keys() >= set(keys):
            return
        print(f"Running {comparison.name}", file=sys.stderr, flush=True)
        began, rows = time.process_time(), {}
        if isinstance(meter, StudyMeter) and study:
            try:
                folder = run_study(meter.plan, self.path / study, lambda: open_executor(meter.plan))
            except RunError as error:
                if error.status != FAILED:  # stopped, or without its cluster
                    raise
                self.failures |= dict.fromkeys(keys, str(error))
                self._write()
                return
            meter.read(folder)
        for key, row in zip(keys, comparison.rows, strict=True):
            try:
                rows[key] = meter.measure(row)
            except NoValueError as error:
                self.failures[key] = str(error)
        self._stored[comparison.name] = {"study": study, "inputs": inputs, "versions": [versions()], "rows": rows}
        self._outdated.discard(comparison.name)
        self._write()
        print(f"{comparison.name} took {time.process_time() - began:.1f} s of this process's CPU time", file=sys.stderr)

    def lines(self) -> list[table.Line]:
        return [
            table.Line(comparison.name, row, self._result(comparison, row, key))
            for comparison in self.claims.comparisons
            for row, key in zip(comparison.rows, self._keys[comparison.name], strict=True)
        ]

    def _result(self, comparison: ClaimGroup, row: Row, key: str) -> Finding | str:
        if key in self.failures:
            return f"Failed: {self.failures[key]}"
        found = self._stored.get(comparison.name, {}).get("rows", {}).get(key)
        if found and comparison.name not in self._outdated:
            return found
        if comparison.name in self.missing:
            return f"Data missing: {self.missing[comparison.name]}"
        return "Not run since the code or its libraries changed." if found else "Not run yet."

    def from_other_code(self) -> list[str]:
        now = [versions()]
        return [name for name in self.claims.names if name in self._stored and self._stored[name]["versions"] != now]

    def _write(self) -> None:
        comparisons = {
            name: own | {"rows": {key: found._asdict() for key, found in own["rows"].items()}}
            for name, own in self._stored.items()
        }
        record = {"format_version": FORMAT_VERSION, "budget": self._budget, "comparisons": comparisons}
        write_file(self.path / RECORD, to_json(record) + "\n")
        write_file(self.path / MARKDOWN, table.markdown(lines := self.lines()))
        write_file(self.path / CSV, table.csv(lines))


def _finding(stored: dict[str, Any]) -> Finding:
    found = Finding(**stored)
    numbers = (*found[:4], found.work_not_run)
    estimate, low, high, largest, share = (math.nan if value is None else float(value) for value in numbers)
    return Finding(estimate, low, high, largest, str(found.over), bool(found.maximize), share, str(found.doubt))


def _missing_data(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, MissingDataError):
        error = error.__cause__
    return error
