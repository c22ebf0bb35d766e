"""Bringing a study's runs up to date in place. No run is deleted, and nothing that a user has written is changed."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from orchestrator.tracking.views import NOTE, RunView, StudyView

STUDY = "schedlab.study"
ENTRY = "schedlab.entry"  # the runs of the first release lack this tag and the next
WRITTEN = "mlflow.schedlab.written"  # a digest of each tag as schedlab left it; the pages hide tags with this prefix

_PARENT, _NAME = "mlflow.parentRunId", "mlflow.runName"
_EXPERIMENT_KIND = {"mlflow.experimentKind": "custom_model_development"}

SaveArtifact = Callable[[Run, Path, str], None]  # the run, the file, and its folder among the run's artifacts


class StudyRuns:
    def __init__(self, client: MlflowClient, view: StudyView, save: SaveArtifact, location: str | None = None) -> None:
        """A new experiment keeps its artifacts at `location`, or else where its server chooses."""
        self._client, self._view, self._save, self._location = client, view, save, location

    def update(self, restore: bool) -> bool:
        """If the user has deleted the study's run, either `restore` it with its children, or return False."""
        client, view = self._client, self._view
        named = client.get_experiment_by_name(view.experiment)
        experiments = {item.experiment_id for item in [*_pages(client.search_experiments), named] if item}
        runs = self._search(sorted(experiments), f"tags.`{STUDY}` = '{view.id}'") if experiments else []
        # Its experiment may have been renamed. If the study has named another since, it gets a run there.
        entry = view.parent.entry
        parents = [run for run in runs if _PARENT not in run.data.tags and run.data.tags.get(ENTRY, entry) == entry]
        parent = max(parents, key=_precedence, default=None)
        children = [run for run in runs if parent and run.data.tags.get(_PARENT) == parent.info.run_id]
        if parent is None:
            if named:
                experiment = named.experiment_id
            else:
                experiment = client.create_experiment(view.experiment, self._location, _EXPERIMENT_KIND)
            self._revive(experiment)
            parent = self._create(experiment, view.parent, {})
        elif not _is_active(parent):
            if not restore:
                return False
            self._revive(parent.info.experiment_id)
            for run in (parent, *children):
                client.restore_run(run.info.run_id)
            children = [client.get_run(run.info.run_id) for run in children]
        self._update_children(parent, children)
        self._update(parent, view.parent)
        return True

    def _search(self, experiments: list[str], query: str = "") -> list[Run]:
        return list(_pages(partial(self._client.search_runs, experiments, query, ViewType.ALL)))

    def _revive(self, experiment: str) -> None:
        """Restore a deleted experiment, which still holds its name. That restores its runs, so delete them again."""
        if self._client.get_experiment(experiment).lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment)
            for run in self._search([experiment]):
                self._client.delete_run(run.info.run_id)

    def _update_children(self, parent: Run, runs: list[Run]) -> None:
        wanted = {view.entry: view for view in self._view.children()}
        views = dict(wanted)
        if any(run.data.tags.get(ENTRY) not in wanted for run in runs):
            views |= {view.entry: view for view in self._view.trials()}
        found, superseded = _match(runs, views)
        for entry, view in views.items():
            if entry in wanted and entry not in found:
                found[entry] = self._create(parent.info.experiment_id, view, {_PARENT: parent.info.run_id})
            if entry in found and _is_active(found[entry]):
                self._update(found[entry], view)
        for run in filter(_is_active, superseded):
            if run.data.tags.get("kind") in ("baseline", "front", "trial", "agent", "hyperparameters", "scenario"):
                self._client.set_tag(run.info.run_id, "kind", "superseded")

    def _create(self, experiment: str, view: RunView, tags: Mapping[str, str]) -> Run:
        """Create a run with the tags that identify it, so that an interrupted update is completed the next time."""
        marks = {STUDY: self._view.id, ENTRY: view.entry, WRITTEN: "{}"}
        return self._client.create_run(experiment, run_name=view.name, tags={**tags, **marks})

    def _update(self, run: Run, view: RunView) -> None:
        client, run_id, data = self._client, run.info.run_id, run.data
        now = max(int(time.time() * 1000), (run.info.end_time or 0) + 1)  # the latest point counts; clocks differ
        metrics = [Metric(key, value, now, 0) for key, value in view.metrics.items() if data.metrics.get(key) != value]
        if run.info.status == "RUNNING":  # at a fixed time, since MLflow drops a point that it has already
            metrics += [Metric(key, value, run.info.start_time, step) for key, step, value in view.curves]
        params = [Param(key, value) for key, value in view.params.items() if key not in data.params]
        changed = {key: value for key, value in view.params.items() if data.params.get(key, value) != value}
        tags = _own_tags(data.tags, {**changed, **view.tags, _NAME: view.name}) | {ENTRY: view.entry}
        for key in [key for key, value in tags.items() if value is None and key in data.tags]:
            client.delete_tag(run_id, key)
        new_tags = [RunTag(key, value) for key, value in tags.items() if value and value != data.tags.get(key)]
        if metrics or params or new_tags:
            client.log_batch(run_id, metrics, params, new_tags)
        for file, folder in view.artifacts:
            self._save(run, file, folder)
        if run.info.status == "RUNNING" or (new_tags and run.info.status != view.status):
            client.set_terminated(run_id, view.status)


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while page := search(page_token=token):
        yield from page
        if not (token := page.token):
            break


def _is_active(run: Run) -> bool:
    return run.info.lifecycle_stage == "active"


def _precedence(run: Run) -> tuple[bool, bool, bool, int]:
    """The first release left a deleted run behind at each update, and an unfinished one if that was cut short."""
    return _is_active(run), ENTRY in run.data.tags, run.info.status != "RUNNING", run.info.start_time


def _match(runs: Sequence[Run], views: Mapping[str, RunView]) -> tuple[dict[str, Run], list[Run]]:
    """Each entry's run, and the runs of no entry. A run without the tag goes by its name, or else by its parameters."""
    entries = {view.name: view.entry for view in views.values()}
    found: dict[str, Run] = {}
    left = []
    for run in sorted(runs, key=_precedence, reverse=True):
        view = views.get(run.data.tags.get(ENTRY) or entries.get(run.info.run_name, ""))
        agrees = view and all(run.data.params.get(key, value) == value for key, value in view.params.items())
        if not (view and agrees and found.setdefault(view.entry, run) is run):
            left.append(run)
    for run in [run for run in left if ENTRY not in run.data.tags]:
        is_baseline = run.data.tags.get("kind") == "baseline"
        for view in views.values():
            is_same_kind = (view.tags["kind"] == "baseline") == is_baseline
            has_its_params = view.params.items() <= run.data.params.items()
            if is_same_kind and has_its_params and found.setdefault(view.entry, run) is run:
                left.remove(run)
                break
    return found, left


def _own_tags(present: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str | None]:
    """The tags to set, or if None to remove: all but those that the user has added, edited or deleted."""
    try:
        written = dict(json.loads(present[WRITTEN]))
    except (KeyError, ValueError, TypeError):  # with no record, a name or a note that differs may be the user's
        written = {key: _digest(present.get(key)) for key in wanted.keys() - {_NAME, NOTE}}
    tags: dict[str, str | None] = {}
    for key in wanted.keys() | written.keys():
        if _digest(present.get(key)) in (written.get(key), _digest(wanted.get(key))):
            tags[key] = wanted.get(key)
            written[key] = _digest(tags[key])
    return tags | {WRITTEN: json.dumps({key: digest for key, digest in sorted(written.items()) if digest})}


def _digest(value: str | None) -> str | None:
    return None if value is None else hashlib.sha256(value.encode()).hexdigest()[:8]
