"""Studies on the Petri net."""

import json

import numpy as np
import pytest

from sim_engine import InputError, run_petri
from sim_engine.effects.registry import METRICS
from sim_engine.models.petri.metrics import NET_METRICS
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.compare import Comparison
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import KINDS, reporter_for
from sweeps.loading import load_plan
from sweeps.report.entries import Results
from sweeps.stored.folder import SIMULATIONS
from sweeps.study.metrics import metric_named
from tests.support.resuming import whole_and_resumed
from tests.support.studies import run_here, write_study

POWER = {"node_watts": 300, "idle_watts": 100}
PLAIN = {
    "workloads": [{"generate": {"jobs": 90, "machine_size": 16, "users": 4, "load": 0.7}}],
    "periods": {"window": "4h", "warmup": "3h", "cooldown": "3h"},
    "power": POWER,
    "objectives": ["mean_wait", "energy_joules"],
    **dict.fromkeys(("policy", "space", "baselines", "search")),
}
NET = PLAIN | {
    "petri": True,
    "periods": None,
    "failures": {"node_mtbf": "3d"},
    "checkpoint": True,
    "space": {"petri.frequency": {"low": 0.6, "high": 1}, "petri.global_every": {"low": 1, "high": 4}},
    "baselines": [{"label": "plain"}, {"failures": False, "checkpoint": False}],
    "search": {"sampler": "active", "trials": 12},
}


def test_without_failures_each_window_is_that_of_an_fcfs_replay(tmp_path):
    net = run_here(write_study(tmp_path, **PLAIN, petri=True), tmp_path / "net")
    fcfs = {"policy": "fcfs", "baselines": []}
    replay = run_here(write_study(tmp_path, **PLAIN | fcfs), tmp_path / "replay")
    ours, theirs = net.read(SIMULATIONS), replay.read(SIMULATIONS)
    assert len(ours) > 3
    assert not {*ours["task_id"].to_pylist()} & {*theirs["task_id"].to_pylist()}
    for name in (NET_METRICS.keys() & METRICS.keys()) - {"checkpoint_overhead", "recovery_time"}:
        assert ours[name].to_pylist() == pytest.approx(theirs[name].to_pylist()), name
        assert net.trials[f"held_out_{name}"][0].as_py() == pytest.approx(replay.trials[f"held_out_{name}"][0].as_py())
    row = net.trials.to_pylist()[0]
    assert row["train_jobs_per_day"] == pytest.approx(row["train_jobs"] * 86400 / row["train_makespan"])
    assert "differs from net in its kind" in Comparison([net, replay]).notes[0]
    assert net.manifest["study"]["power"] == POWER | {"cap": None}
    assert "petri" not in replay.manifest["study"]


@pytest.mark.slow
def test_a_search_resumes_reruns_and_reports(tmp_path):

    study = write_study(tmp_path, **NET)
    whole, _ = whole_and_resumed(study, tmp_path, 9, more_trials=14)
    assert whole.manifest["integer_parameters"] == ["petri.global_every"]
    with pytest.raises(InputError, match=r"petri\.spread was 0"):
        run_here(study, whole.path, {"petri.spread": 0.5})

    results = Results(whole)
    plain, safe = results.baselines
    assert safe.label == "failures=False checkpoint=False"
    assert plain.score("train", "interruptions") > 0 == safe.score("train", "interruptions")
    assert repeat(whole, "11").matches
    assert repeat(whole, "plain").matches
    assert "generated: failures are synthetic." in reporter_for(results.folder).notes()
    assert {"pareto", "intervals", "gains"} <= {
        section.name for section in reporter_for(results.folder).sections(False)
    }


def test_a_whole_log_is_the_run_of_the_command_and_each_window_has_its_own_failures(tmp_path):
    changes = {"periods": {"train": 1}, "seed": 5, "space": {"petri.frequency": [0.8]}, "baselines": []}
    folder = run_here(write_study(tmp_path, **NET | changes), tmp_path / "out")
    keys = {"power": POWER, "failures.node_mtbf": "3d", "checkpoint": {}, "petri.frequency": 0.8, "seed": 5}
    alone, row = run_petri(folder.plan().workloads[0], keys).metrics, folder.trials.to_pylist()[0]
    assert list(alone) == list(NET_METRICS)
    assert alone == pytest.approx({name: row[f"train_{name}"] for name in alone})

    plan = load_plan(write_study(tmp_path, **NET))
    timelines = [Evaluator(plan).replay(json.loads(row["settings"]), number).result.timeline for number in (0, 1)]
    first = [own["time"][np.argmax(own["down"].to_numpy() > 0)].as_py() - own["time"][0].as_py() for own in timelines]
    assert min(first) > 0
    assert abs(first[0] - first[1]) > 1


def test_a_bad_mix_between_the_corners_fails_its_trial_alone(tmp_path):
    space = {"petri.frequency": {"low": 0.6, "high": 1}, "petri.min_frequency": {"low": 0.5, "high": 0.95}}
    changes = {"petri": {"capping": "dvfs"}, "power": POWER | {"cap": 4500}, "space": space, "periods": None}
    study = write_study(tmp_path, **PLAIN | changes | {"search": {"sampler": "qmc", "trials": 8}})
    rows = run_here(study, tmp_path / "out").trials.to_pylist()
    bad = [row["param_petri.min_frequency"] >= row["param_petri.frequency"] for row in rows]
    assert 0 < sum(bad) < len(bad)
    assert ["must be below" in (row["error"] or "") for row in rows] == bad


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "easy"}, r"line \d+: policy: it does not go with 'petri'"),
        ({"io": {"bandwidth": "1G"}}, "io: it does not go with 'petri'"),
        ({"training": {"agents": "es"}}, "training: it does not go"),
        ({"power": POWER | {"noise": 0.03}}, "power.noise: the net takes only node_watts"),
        ({"failures": {"log": "missing.csv"}}, "failures.log: the net takes only"),
        ({"replay": {"overrun": True}}, "replay.overrun: the net runs"),
        ({"machine": {"size": 16, "pools": {"bb": 10}}}, "machine.pools: the net runs"),
        ({"space": {"backfill": ["easy"]}}, "space.backfill: a petri study cannot vary it"),
        ({"space": {"petri.windw": [1]}}, "Did you mean 'petri.window'"),
        ({"space": {"petri.window": [2]}}, "space.petri.window: it does nothing without"),
        ({"space": {"checkpoint": ["daly"]}}, "space.checkpoint: give true or false"),
        ({"baselines": ["easy"]}, "baselines.0.name: a petri study cannot vary it"),
        ({"baselines": [{"failures": False}]}, "daly needs failures.node_mtbf.*This is with failures=False"),
        ({"baselines": [{"power": False, "power.cap": 1}]}, "baselines.0.power.cap: power is false"),
        ({"objectives": ["lost_work"]}, "no metric 'lost_work' in a petri study"),
        ({"power": None}, "energy_joules needs power"),
        ({"petri": False, "objectives": ["work_redone"]}, "no metric 'work_redone'"),
    ],
)
def test_what_the_net_cannot_honour_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_study(tmp_path, **NET | changes))


def test_a_metric_means_the_same_in_every_kind():
    for kind in (kind.study for kind in KINDS.values()):
        assert all(metric == metric_named(name) for name, metric in kind.metrics.items())
        assert {*kind.headline, *kind.always_shown} <= kind.metrics.keys()
