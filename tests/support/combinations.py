"""Random combinations of stages, machines and effects. What is registered is drawn, with no entry needed here."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args, get_origin

import numpy as np

import policies
from policies.registry import ROLES, STAGES
from sim_engine import Workload, read_machine
from sim_engine.base.documents import BadKeyError
from sim_engine.base.overrides import flatten
from sim_engine.effects.settings import SECTIONS as EFFECTS
from sim_engine.effects.settings import read_effects
from sim_engine.workloads.arrays import with_column
from tests.support.agents import some_weights
from tests.support.effects import effects_for
from tests.support.machines import MACHINES, demanding, with_columns

AGENTS = [some_weights(name, window=6) for name in ("pg", "rlscheduler", "morl")]
AGENTS += [some_weights("es", observation="effects", window=6)]

ON_MACHINES = MACHINES | {
    "equal nodes": {"nodes": {"a": {"count": 16}}},
    "maintenance": {"maintenance": [{"start": 150, "duration": 40, "every": 700}], "pools": {"burst_buffer": 10}},
    "preemption": {"preemption": {"saves_every": 20, "restart": 5}, "max_running": 6},
    "queue limits": {"dependencies": True, "max_submitted": 9, "max_accruing": 2, "max_run_minutes": {"cores": 90}},
}
SUSPENSIONS = [{"saves_every": 0}, {"saves_every": 0, "restart": 2}, {"saves_every": 3}]  # which round robin needs

# Values that suit jobs of 10 to 200 s on 16 processors; None leaves a key out. An effect without an entry is drawn
# with its defaults, and switches and choices are varied in any case.
VALUES = {
    "contention": {"pressure": [None, 3], "noise": [None, 0], "model": [None, "smooth", "queueing"]},
    "malleability": {"share": [None, 0.5], "pause": [0, 5], "shrink": [None, 8], "efficiency": [None, 0.3, 1]},
    "failures": {
        "node_mtbf": [1500, 6000],
        "repair": [0, 10, 120],
        "shape": [None, 0.6],
        "spares": [None, 1],
        "give_up": [3, 30],
        ("rack_size", "rack_mtbf"): [None, (4, 5000)],
    },
    "alarms": {"lead": [5, 60], "recall": [None, 1], "precision": [None, 0.3, 1]},
    "checkpoint": {
        "interval": [10, 25, "daly", "never"],
        "cost": [0, 4, 10],
        "restart": [None, 0, 15],
        "node_bytes": [None, None, "50M"],
        ("local_interval", "local_cost"): [None, (10, 1)],
    },
    "replication": {"share": [0.3, 1], "min_size": [None, 3]},
    "corruption": {"node_mtbf": [3000], "recall": [0, 0.8], "overhead": [0, 0.1], "false_alarm_every": [None, 900]},
    "io": {"bandwidth": ["60M", "200M"], "period": [15, 60], "fraction": [0, 0.1, 0.4]},
    "interference": {"fraction": [None, 0.7], "heavy": [None, 1], "topology": [None, "dragonfly:p=2,a=3,h=1"]},
    "midplanes": {"grid": [4, "2x4"], "sensitive": [None, 1]},
    "power": {
        "node_watts": [100],
        "idle_watts": [0, 20],
        "spread": [0, 0.5],
        "cpu_bound": [None, 0.5],
        "cap": [None, 1000, 1700, 2600],
        ("peak_cap", "peak_hours"): [None, None, (900, "0:20-0:25")],
        ("off_after", "boot_time", "boot_watts"): [None, None, (10, 0, None), (20, 10, 150)],
    },
    "price": {("off_peak", "peak", "peak_hours"): [(-10, 90, "0:20-0:30"), (50, 50, "12-24")]},
    "carbon": {("off_peak", "peak", "peak_hours"): [(100, 300, "0:22-12")]},
}
# A search keeps the rules whatever its budget.
BUDGETS = {"iterations": [0, 4], "generations": [0, 3], "population": [4], "scenarios": [1, 2], "alternatives": [1, 4]}
BUDGETS["cycle"] = [20, 45, 600]  # and round robin whatever its cycle, but only a short one slices these jobs


class Case(NamedTuple):
    workload: Workload
    settings: dict
    effects: dict
    overrun: bool
    seed: int
    machine: str

    @property
    def options(self):
        return {"effects": self.effects, "overrun": self.overrun, "seed": self.seed, "max_events": 300_000}


def _one_of(random, values):
    return values[random.integers(len(values))]


def _stage(random, key, role, name):
    """Its settings, with about a third of the parameters away from their defaults."""
    settings = {key: name}
    for parameter in STAGES[role][name].parameters:
        inner, default = f"{key}.{parameter.name}", parameter.default
        if parameter.kind == "weights":
            settings[inner] = _one_of(random, AGENTS).reference("a.safetensors")
        elif inner == "test_runs.length":
            settings[inner] = _one_of(random, [10, 25, 90])
        elif parameter.name in BUDGETS:
            settings[inner] = _one_of(random, BUDGETS[parameter.name])
        elif random.random() < 0.65 or parameter.kind == "shares":
            continue
        elif parameter.kind in ("order", "estimate"):
            settings |= _stage(random, inner, parameter.kind, _one_of(random, _built_in(parameter.kind)))
        elif parameter.kind == "bool":
            settings[inner] = not default
        elif parameter.kind == "duration":
            settings[inner] = _one_of(random, [0, 10, 45, 300])
        else:
            near = (
                [1, 2, 3, 5] if parameter.kind == "int" else [0, 0.3, 0.7, 1, 2, *[default / 2] * (default < math.inf)]
            )
            least = 0.1 if name == "scaled" else parameter.minimum  # an estimate of 0 fails its simulation
            settings[inner] = min(max(_one_of(random, near), least), parameter.maximum)
    return settings


def _built_in(role):
    home = Path(policies.__file__).parent
    return sorted(name for name, kind in STAGES[role].items() if Path(kind.source).is_relative_to(home))


def _is_for_workflows(role, name):
    return Path(STAGES[role][name].source).parent.name == "workflows"


def _effect(random, name):
    keys = {}
    for key, field in EFFECTS[name].model_fields.items():
        if field.annotation is bool and random.random() < 0.25:
            keys[key] = not field.default
        elif get_origin(field.annotation) is Literal and key not in VALUES.get(name, {}) and random.random() < 0.5:
            keys[key] = _one_of(random, get_args(field.annotation))
    for key, values in VALUES.get(name, {}).items():
        if (value := _one_of(random, values)) is not None:
            keys |= dict(zip(key, value, strict=True)) if isinstance(key, tuple) else {key: value}
    return {key: value for key, value in keys.items() if value is not None}


def _workload(random, machine, has_tasks, suspends):
    log = demanding(int(random.integers(2**31)), int(_one_of(random, [8, 30, 60])))
    if random.random() < 0.4:  # times that do not tie, and that round
        log = with_column(log, "runtime", log.runtime * random.uniform(0.8, 1.2, len(log)))
        log = log if has_tasks else with_column(log, "submit", np.sort(log.submit + 10 * random.random(len(log))))
    if has_tasks:  # one that the machine cannot run is an error
        log = with_column(log, "size", np.minimum(log.size, 6 if machine else 16))
        parallelism = random.choice([0, 3, 100], len(log)) * (random.random() < 0.8)
        follows = (np.diff(log.submit, prepend=0) == 0) & (random.random(len(log)) < _one_of(random, [0, 0.5]))
        log = with_columns(
            replace(log, jobs=log.jobs.drop_columns(["depends_on", "nodes", "memory", "gpus", "ssd", "partition"])),
            workflow=log.submit.astype(str),
            depends_on=np.where(follows, np.roll(log.jobs["job_id"], 1).astype(str), ""),
            parallelism=parallelism,
            serial=0.1 * (parallelism > 0),
            failures=random.choice([0, 0, 1, 2], len(log)) * (random.random() < 0.3),
        )
    keys = ON_MACHINES.get(machine, {}) | ({"preemption": _one_of(random, SUSPENSIONS)} if suspends else {})
    if random.random() < 0.35:
        log = with_column(log, "cancelled_after", random.choice([-1.0] * 8 + [0, 10, 35, 100, 300], len(log)))
    return log.on(read_machine({"origin": float(log.submit[0])} | keys)) if keys else log


SUBJECTS = [*(f"{role}={name}" for role in ROLES for name in _built_in(role)), *EFFECTS]
"""Every built-in stage and every effect."""


def draw(subject, number, mend=True):
    """A combination with this stage or effect in it. It may well be one that has to be refused.

    With `mend`, most of the effects and keys that would be refused are left out.
    """
    random = np.random.default_rng([number, *subject.encode()])
    chosen = dict([subject.split("=")]) if "=" in subject else {}
    has_tasks = any(_is_for_workflows(*item) for item in chosen.items()) or random.random() < 0.1
    if "test_runs" in chosen and random.random() < 0.8:  # they are refused with most of the rest
        chosen["backfill"] = _one_of(random, ["easy", "easy", "replan", "first-fit", "none"])
    for role in ROLES:
        names = [name for name in _built_in(role) if has_tasks or not _is_for_workflows(role, name)]
        if (
            names
            and role != "test_runs"
            and random.random() < {"order": 0.7, "backfill": 0.9, "estimate": 0.5}.get(role, 0.25)
        ):
            chosen.setdefault(role, _one_of(random, names))
    if order := STAGES["backfill"][chosen.get("backfill", "easy")].needed_stage("order"):
        chosen["order"] = order
    if STAGES["estimate"][chosen.get("estimate", "limit")].needed_stage("correct"):
        chosen.pop("correct", None)
    settings = {key: value for role, name in chosen.items() for key, value in _stage(random, role, role, name).items()}

    share = _one_of(random, [0, 0.2, 0.5, 0.8])
    needed = flatten(effects_for(policies.Policy("", settings)))
    names = {
        subject,
        *(key.partition(".")[0] for key in needed),
        *(name for name in EFFECTS if random.random() < share),
    }
    if ("replication" in names or "migrate" in chosen) and random.random() < 0.7:  # which refuse these
        names -= {"contention", "malleability"} - {subject, *(key.partition(".")[0] for key in needed)}
    effects = {name: _effect(random, name) for name in EFFECTS if name in names}
    if effects and random.random() < 0.15:
        effects["delays"] = "kill"
    machine = _one_of(random, list(ON_MACHINES)) if random.random() < 0.6 else ""
    overrun = "delays" not in effects and random.random() < 0.15
    workload = _workload(random, machine, has_tasks, chosen.get("backfill") == "round-robin")
    effects = _less_the_refused(effects, workload, subject) if mend else effects
    return Case(workload, settings, effects, overrun, number, machine)


def _less_the_refused(effects, workload, subject):
    """Without the keys that refusals name, or few combinations of many effects would be left to run."""
    while True:
        try:
            read_effects(effects).settled(workload)
            return effects
        except BadKeyError as error:
            name, key = (*error.key, None)[:2]
            if name == subject and key is None:
                return effects
            effects[name].pop(key) if key and key in effects[name] else effects.pop(name)
