"""Resuming a study after the code has changed. The old results move to a subfolder, and the study runs again."""

import sys
from contextlib import closing
from pathlib import Path

from orchestrator.store.asked import ASKED
from orchestrator.store.checkpoints import CHECKPOINTS
from orchestrator.store.journal import JOURNAL, Journal
from sim_engine.base.atomic import write_file
from sim_engine.base.privacy import note_read
from sweeps.stored import folder as layout
from sweeps.stored.folder import StudyFolder

_RESULTS = (
    *(layout.TRIALS, layout.BASELINES, layout.SIMULATIONS, layout.JOBS, layout.LINKS, layout.TIMELINE, JOURNAL),
    *(layout.TALLIES, layout.FINDINGS, layout.ANSWER, layout.RESAMPLED),
    *(layout.TRAINING_RUNS, layout.WEIGHTS, CHECKPOINTS, ASKED),
    *(layout.ADVICE, layout.REPORT, layout.FIGURES, layout.TABLES, layout.RERUNS),
)


def set_aside(folder: StudyFolder, changes: list[str]) -> None:
    """Leave the folder with its inputs only. If this is interrupted, calling it again completes it."""
    path = folder.path
    aside = path / layout.EARLIER / "".join(filter(str.isalnum, folder.manifest["id"]))[:8]
    stored = _count(folder)
    for copy in filter(Path.is_file, (path / layout.INPUTS).rglob("*")):
        note_read(copy)
        write_file(aside / copy.relative_to(path), copy.read_bytes())
    for name in (layout.TUNING, layout.MANIFEST):
        if (path / name).exists():
            write_file(aside / name, (path / name).read_bytes())
    for name in dict.fromkeys(name.partition("/")[0] for name in _RESULTS):
        if (path / name).exists() and not (aside / name).exists():
            (path / name).rename(aside / name)
    print(
        f"Other code began this study: {'; '.join(changes)}. Its {stored:,} stored simulations are kept in {aside}, "
        "and the whole study runs again.",
        file=sys.stderr,
    )


def _count(folder: StudyFolder) -> int:
    tasks: set[str] = set()
    if (folder.path / layout.SIMULATIONS).exists():
        tasks.update(folder.read(layout.SIMULATIONS, ["task_id"])["task_id"].to_pylist())
    if (folder.path / JOURNAL).exists():
        with closing(Journal(folder.path / JOURNAL, 0, ())) as journal:
            tasks.update(outcome.task_id for outcome in journal.read())
    return len(tasks)
