"""Giving a stored replay study more baselines, metrics and policy files, without its own file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from policies.learning.weights import names_weights
from policies.plugins import Plugin
from policies.stage_settings import WEIGHTS
from sim_engine.base.documents import BadKeyError, at_key
from sim_engine.programs.program import running
from sweeps.kinds.replay.checks import check_with_machines
from sweeps.kinds.replay.own_metrics import own_metrics
from sweeps.kinds.replay.run import ReplayPlan
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.sites.records import SLURM

GROWING_KEYS = ("baselines", "extra_metrics", "plugins")


def with_files(plan: ReplayPlan, files: Sequence[Any]) -> ReplayPlan:
    """Install these policy files too. Each takes the place of a stored one with the same name."""
    plugins = list(plan.plugins)
    for place, name in enumerate(files):
        with at_key("plugins", place):
            plugin = Plugin.read(os.path.expanduser(str(name)), for_study=True)
            names = [Path(own.path).name for own in plugins]
            number = names.index(own) if (own := Path(plugin.path).name) in names else len(plugins)
            for earlier in plugins[number : number + 1]:
                earlier.uninstall()
            plugin.install()
            plugins[number : number + 1] = [plugin]
    return replace(plan, plugins=tuple(plugins))


def grown(plan: ReplayPlan, study: ReplayStudy) -> ReplayPlan:
    """The stored plan with the baselines and metrics of `study`. A stored baseline is kept if its label is named."""
    stored = {plan.study.label(entry): entry for entry in plan.study.baselines}
    baselines = []
    for place, entry in enumerate(study.baselines):
        is_named = entry.keys() == {"name"} and entry["name"] in stored
        baselines.append(stored[str(entry["name"])] if is_named else entry)
        needs_files = str(entry.get("name")).lower() == SLURM or names_weights(entry.get("name")) or WEIGHTS in entry
        if needs_files and baselines[-1] not in stored.values():
            problem = "it may need a site's files or weights, which the folder lacks. Add it to the study's YAML file."
            raise BadKeyError(("baselines", place), problem)
    names = tuple(Path(plugin.path).name for plugin in plan.plugins)
    study = study.model_copy(update={"baselines": tuple(baselines), "plugins": names})
    plan = replace(plan, study=study.with_metrics(own_metrics(study, plan.plugins)))
    with running(plan.programs):
        _ = check_with_machines(plan.study, plan.machines) if study.changes_machine else plan.with_space()
        plan.check()
    return plan
