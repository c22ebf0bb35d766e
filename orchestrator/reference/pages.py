"""What each page holds."""

import inspect
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import typer

import policies
import sim_engine
from orchestrator.api.front import open_study, sweep
from orchestrator.api.study import StudyResult
from orchestrator.batch.site import SiteProfile
from orchestrator.cli.main import app
from orchestrator.output.key_descriptions import Key, keys_of
from orchestrator.output.markdown import bounded, code, literal
from orchestrator.reference.combinations import built_in, combinations_page
from orchestrator.reference.keys import study_keys
from policies.learning.algorithms import AGENTS, ALGORITHMS
from policies.parameters import StageParameter
from policies.registry import PRESETS, STAGES
from sim_engine.base.documents import Section
from sim_engine.effects.registry import UNDIVIDED
from sim_engine.effects.settings import described_effects
from sim_engine.metrics.definitions import OVERALL, Metric
from sim_engine.models.applications.settings import SYNTHETIC_KEYS
from sim_engine.models.detection.bit_flips import FlipSettings
from sim_engine.models.detection.corruption import CorruptionSettings
from sim_engine.models.detection.faults import FaultSettings
from sim_engine.models.detection.synthetic import SensorSettings
from sim_engine.models.speedup import Scaling
from sim_engine.workflows.dynamic import DynamicWorkflow
from sweeps.kinds.registry import KINDS
from sweeps.oneoff.replay import Options
from sweeps.report.table import to_markdown
from sweeps.reproduction.claims import ClaimFile
from sweeps.sites.site import read_site
from sweeps.when.question import when
from sweeps.why.asking import why

_NOTE = "`make reference` writes this page from the code."
_GUIDES = {"machine": "guide/machines.md", "training": "guide/training.md"}  # other keys are in studies.md
_GUIDES |= {"scenarios": "reference/scenarios.md", "site": "models/what-if.md"}
_GUIDES |= dict.fromkeys(("headroom", "purchase"), "guide/capacity.md")
OTHER_KEYS: dict[str, tuple[str, type[Section]]] = {  # of other files, and of commands' --set; each with its page
    "Site profiles": ("guide/clusters.md", SiteProfile),
    "A workflow": ("models/workflows.md", DynamicWorkflow),
    "Published claims": ("findings/published-claims.md", ClaimFile),
    "simulate": ("models/replay.md", Options),
    "speedup": ("models/speedup.md", Scaling),
    "detect faults": ("models/detection.md", FaultSettings),
    "detect generate": ("models/detection.md", SensorSettings),
    "detect corruption": ("models/detection.md", CorruptionSettings),
    "detect bit-flips": ("models/detection.md", FlipSettings),
}
_POOLING = {"per job": "by jobs", "per second": "by makespan", "max": "maximum", "sum": "sum"}


def pages() -> dict[str, str]:
    parts = {
        "keys.md": _keys(),
        "policies.md": _policies(),
        "combinations.md": ["# Combinations", _NOTE, *combinations_page()],
        "metrics.md": _metrics(),
        "commands.md": ["# Commands", _NOTE, *_command("schedlab", typer.main.get_command(app))],
        "python.md": _python(),
    }
    return {name: "\n\n".join(blocks) + "\n" for name, blocks in parts.items()}


def _key_table(keys: Iterator[Key]) -> str:
    return to_markdown(["Key", "Values", "Default", "Meaning"], ([code(key.name), *key[1:]] for key in keys))


def _see(page: str) -> str:
    return f"See [{page}](../{page})."


def _keys() -> Iterator[str]:
    yield "# Keys"
    yield (
        f"{_NOTE} `[]` marks the items of a list and `NAME` a name of your own. A duration is in seconds, or as `90m`, "
        "`12h` or `5y`, and an amount may be written as `5T`. A key with no default is off, or its value "
        "follows from other keys. The keys listed under a command are those that its `--set` takes."
    )
    effects = described_effects()

    def topic(key: Key) -> str:
        return first if (first := key.name.partition(".")[0]) in (*_GUIDES, *KINDS, *effects) else ""

    refused = {f"{kind}.{name}" for kind in ("mix", "calibration") for name in SYNTHETIC_KEYS}
    offered = (key for key in study_keys(listed={}) if key.name not in refused and key.name not in effects)
    for name, keys in groupby(sorted(offered, key=topic), topic):
        yield f"## {name or 'A study'}"
        page = _GUIDES.get(name, "guide/studies.md")
        yield f"An [effect](../guide/effects.md). {effects[name]['summary']}" if name in effects else _see(page)
        yield _key_table(keys)
        if name == "training":
            yield from _algorithms()
    for title, (page, section) in OTHER_KEYS.items():
        yield from (f"## {title}", _see(page), _key_table(keys_of(section, listed={})))


def _algorithms() -> Iterator[str]:
    yield "## Algorithms"
    yield "An agent also takes the keys of its `algorithm`. [Named agents](policies.md#agents) change some defaults."
    for name, (recipe, _, _) in ALGORITHMS.items():
        own_keys = (key for key in keys_of(recipe) if key.name in recipe.own_defaults())
        yield from (f"### {name}", str(recipe.__doc__), _key_table(own_keys))


def _settings(values: dict[str, object]) -> str:
    return ", ".join(code(f"{key}={literal(value)}") for key, value in values.items())


def _parameter(parameter: StageParameter) -> str:
    default = "" if parameter.default is None else f"={literal(parameter.default, parameter.kind == 'duration')}"
    kind = bounded(parameter.kind, [("≥", parameter.minimum), ("≤", parameter.maximum)])
    return f"{code(parameter.name + default)} ({kind}): {parameter.meaning}"


def _policies() -> Iterator[str]:
    yield from ("# Policies", f"{_NOTE} [Policies](../guide/policies.md) explains them, and leads to each one's page.")
    yield "## Presets"
    rows = [[code(name), item.summary, _settings(dict(item.settings))] for name, item in built_in(PRESETS)]
    yield to_markdown(["Name", "Does", "Settings"], rows)
    for role, kinds in STAGES.items():
        stages = built_in(kinds)
        rows = [[code(name), kind.summary, "<br>".join(map(_parameter, kind.parameters))] for name, kind in stages]
        yield from (f"## {role}", to_markdown(["Stage", "Does", "Parameters, with their defaults"], rows))
    rows = [[code(name), kind.summary, _settings(kind.recipe.model_dump(mode="json"))] for name, kind in AGENTS.items()]
    yield from ("## Agents", to_markdown(["Name", "Is", "Hyperparameters"], rows))


def _metric_table(metrics: Sequence[Metric], of_replay: bool = True) -> str:
    columns = {
        "Name": [code(item.name) for item in metrics],
        "Unit": [item.unit for item in metrics],
        "Formula": [item.formula.replace("*", r"\*") for item in metrics],
        "Best": ["highest" if item.maximize else "lowest" for item in metrics],
    }
    if of_replay:
        columns["Over segments"] = [_pooling(item) for item in metrics]
        columns["Needs"] = ["users" if item.needs_users else " or ".join(map(code, item.needs)) for item in metrics]
    kept = {title: cells for title, cells in columns.items() if any(cells)}
    return to_markdown(list(kept), zip(*kept.values(), strict=True))


def _pooling(metric: Metric) -> str:
    if metric.over:
        return "the ratio of the pooled values"
    return "by on-demand jobs" if metric.pooling == "per job" and metric.weight != "jobs" else _POOLING[metric.pooling]


def _metrics() -> Iterator[str]:
    yield from ("# Metrics", f"{_NOTE} [Replays](../models/replay.md) says which jobs and which time they cover.")
    yield from ("## For all jobs and each size class", _metric_table(OVERALL))
    yield from ("## For all jobs only", _metric_table(UNDIVIDED))
    for study in (kind.study for kind in KINDS.values() if not kind.study.is_default):
        yield from (f"## In a {study.kind} study", _metric_table(tuple(study.metrics.values()), of_replay=False))


def _command(name: str, command: Any) -> Iterator[str]:
    if not hasattr(command, "commands"):
        rows = [[code(_usage(item)), _meaning(item)] for item in command.params if not item.hidden]
        yield from (f"## {name}", inspect.cleandoc(command.help), to_markdown(["Argument", "Meaning"], rows))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner) if not inner.hidden else ()


def _usage(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def _meaning(parameter: Any) -> str:
    takes_value = parameter.param_type_name == "option" and not parameter.is_flag
    default = f" Default: {code(parameter.default)}." if takes_value and parameter.default is not None else ""
    return (parameter.help or "") + default


def _python() -> Iterator[str]:
    yield from ("# Python", f"{_NOTE} [What keeps working](../compatibility.md) says what is promised of these names.")
    yield "`import schedlab` provides them all, and `help(schedlab.NAME)` shows the arguments of each, with an example."
    public = {name: getattr(package, name) for package in (sim_engine, policies) for name in package.__all__}
    public |= {item.__name__: item for item in (read_site, when, why, sweep, open_study, StudyResult)}
    named = {name: item for name, item in sorted(public.items()) if inspect.isfunction(item) or inspect.isclass(item)}
    rows = [[code(name + _arguments(item)), _summary(item)] for name, item in named.items()]
    yield to_markdown(["Name", "Does"], rows)


def _arguments(member: Any) -> str:
    if inspect.isclass(member):
        return ""
    signature = inspect.signature(member)
    bare = [item.replace(annotation=item.empty) for item in signature.parameters.values()]
    return re.sub("=<[^>]*>", "=...", str(signature.replace(parameters=bare, return_annotation=signature.empty)))


def _summary(member: Any) -> str:
    return " ".join((member.__doc__ or "").partition("\n\n")[0].split())
