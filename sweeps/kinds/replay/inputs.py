"""Reading the files that only a replay study names, those of Slurm and of trained agents, into its keys."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from policies.learning.weights import Weights, names_weights, open_weights
from policies.registry import PRESETS
from policies.slurm.folder import SiteFolder
from policies.stage_settings import WEIGHTS
from sim_engine.base.documents import BadKeyError, at_key, below_key, validate
from sim_engine.base.overrides import override
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.kinds.workloads import log_named
from sweeps.search.space import Dimension
from sweeps.sites.machine import SiteMachine
from sweeps.sites.model import SiteModel
from sweeps.sites.records import SLURM, SiteRecords
from sweeps.study.plan import Origin
from sweeps.study.policies import baseline_label


def site_folder(traces: Iterable[object], folder: Path) -> SiteFolder | None:
    """The site folder that a study's workloads name. Its machine, settings and records suit no other jobs."""
    logs = [log_named(trace, folder) if isinstance(trace, str) else "" for trace in traces]
    found = [SiteFolder.find(log) for log in logs]
    if any(found) and len({log and os.path.realpath(log) for log in logs}) > 1:
        raise BadKeyError(
            ("workloads",),
            "a site folder brings its own machine and settings, so it cannot share a study with other logs or folders. "
            "Run the study once for each, with --trace, and set the results side by side with `schedlab compare`.",
        )
    return next(iter(found), None)


def at_site(study: ReplayStudy, origin: Origin) -> tuple[ReplayStudy, SiteModel | None]:
    """Write the machine and the settings from Slurm's files into the study, so that its folder does not need them."""

    def path(key: str, name: str) -> Path:
        return (Path() if key in origin.overridden else origin.folder) / os.path.expanduser(name)

    traces = [entry.trace for entry in study.workloads if not entry.is_workflow_alone]
    with at_key("workloads"):
        folder = site_folder(traces, origin.folder)
    conf = path("slurm_conf", study.slurm_conf) if study.slurm_conf else None
    dumps = [path("slurm_dumps", name) for name in study.slurm_dumps]
    records = None
    for key, is_given, files in (("slurm_conf", conf, ()), ("slurm_dumps", dumps, dumps)):
        if is_given:  # each is read alone first, so that a mistake names the right key
            with at_key(key):
                records = _records(folder, conf, files)
    if folder and not records:
        with at_key("workloads"):
            records = _records(folder, None, ())
    if not records:
        return study, None
    if "policy" in study.space and SLURM in (str(name).lower() for name in study.space["policy"].choices or ()):
        problem = "with Slurm's files, the preset slurm has the site's settings. List it under 'baselines', not here."
        raise BadKeyError(("space", "policy"), problem)
    today = {**PRESETS[SLURM].settings, **records.settings}

    def with_settings(entry: dict[str, Any]) -> dict[str, Any]:
        return {"name": SLURM} | override(today, entry) if _is_slurm(entry) else entry

    given, site = study.model_fields_set, SiteMachine(records.slurm, origin.own_machine, origin.machine_changes)
    policy = study.policy
    if "policy" not in study.space:
        policy = with_settings({"name": SLURM} | (policy if "policy" in given else {}))
    baselines = tuple(
        with_settings(entry) | {"label": baseline_label(entry)} if _is_slurm(entry) else entry
        for entry in (study.baselines if "baselines" in given else [{"name": SLURM}])
    )
    with at_key("machine"), below_key("machine"):
        machine = site.for_log(None)
    checked = validate(ReplayStudy, {"policy": policy, "baselines": baselines})
    changes = {"machine": machine, "policy": checked.policy, "baselines": checked.baselines}
    return study.model_copy(update=changes), SiteModel(site, records)


def _records(folder: SiteFolder | None, conf: Path | None, dumps: Iterable[Path]) -> SiteRecords:
    records = SiteRecords.of(folder, conf, dumps)
    assert records
    _ = records.settings  # which reads the files
    return records


def _is_slurm(entry: dict[str, Any]) -> bool:
    return str(entry.get("name")).lower() == SLURM


def pin_weights(study: ReplayStudy, folder: Path) -> tuple[ReplayStudy, tuple[Weights, ...]]:
    """Read the files of weights. Each name gets the digest of its file, so that the content identifies the study."""
    found: dict[str, Weights] = {}

    def pinned(setting: str, value: Any, *key: str | int) -> Any:
        is_preset = setting == ("policy" if key[0] == "space" else "name")
        if not ((is_preset and names_weights(value)) or (setting == WEIGHTS and isinstance(value, str))):
            return value
        with at_key(*key):
            weights = open_weights(value, folder)
        found[weights.digest] = weights
        return weights.reference(value)

    def pinned_policy(entry: dict[str, Any], *key: str | int) -> dict[str, Any]:
        return {setting: pinned(setting, value, *key) for setting, value in entry.items()}

    def pinned_dimension(name: str, dimension: Dimension) -> Dimension:
        choices = dimension.choices and tuple(pinned(name, value, "space", name) for value in dimension.choices)
        when = {
            other: tuple(pinned(other, value, "space", name, "when") for value in values)
            for other, values in dimension.when.items()
        }
        return dimension.model_copy(update={"choices": choices, "when": when})

    changes = {
        "policy": pinned_policy(study.policy, "policy"),
        "baselines": tuple(pinned_policy(entry, "baselines", at) for at, entry in enumerate(study.baselines)),
        "space": {name: pinned_dimension(name, dimension) for name, dimension in study.space.items()},
    }
    return study.model_copy(update=changes) if found else study, tuple(found[digest] for digest in sorted(found))
