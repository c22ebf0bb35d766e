"""Studies that train agents, run in this process."""

import itertools
import json
import random
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import policies
from orchestrator.driver import run_study
from orchestrator.errors import RunError
from orchestrator.execution.executor import InProcess
from orchestrator.store import checkpoints
from policies.learning.algorithms import AGENTS
from policies.learning.episodes import with_tail
from sim_engine import InputError, simulate, write_workload
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan, open_folder, reload_plan
from sweeps.report.agents import AgentComparison
from sweeps.report.entries import Results
from sweeps.stored.folder import CURVES, OWN_OBJECTIVES, TRAINING_RUNS
from sweeps.study.schema import AgentEntry
from sweeps.training.periods import part_of
from sweeps.training.rollouts import Rollout
from tests.support.agents import some_weights, train
from tests.support.studies import run_here, trained, write_study
from tests.support.system import run as run_program
from tests.support.workloads import jobs

LOG = [{"generate": {"jobs": 1500, "machine_size": 32, "users": 6, "load": 0.9}}]
TINY = {"updates": 5, "episodes": 2, "episode_jobs": 64, "window": 4, "slots": 2, "hidden": [8], "validations": 2}
SEARCHED = {
    "name": "es",
    "space": {"sigma": {"low": 0.01, "high": 1, "log": True}, "episodes": {"low": 1, "high": 3}},
    "trials": 4,
}
MIXED = {
    "workloads": LOG,
    "search": {"trials": 6},
    "periods": None,
    "ensemble": {"search": 2, "verdict": 0},
    "objectives": ["mean_bounded_slowdown"],
    "constraints": [{"metric": "max_wait", "max": 3, "relative_to": "easy"}],
    "training": {
        "seeds": 2,
        "every_agent": TINY,
        "agents": [
            {"name": "ppo", "imitate": "sjf", "imitation_updates": 2, "overtaking_horizon": "inf"},
            {"name": "dql", "memory": 100},
            "morl",
            SEARCHED,
        ],
    },
}


def only_training(folder, *agents, **changes):
    content = {"workloads": LOG, "periods": None, "space": None, "policy": None, "training": {"agents": list(agents)}}
    return write_study(folder, **content | changes)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    place = tmp_path_factory.mktemp("mixed")
    return run_here(write_study(place, **MIXED), place / "out")


@pytest.mark.slow
def test_the_order_of_answers_changes_nothing_and_the_seed_does(mixed):
    finals = train(mixed.plan(), random.Random(0)).finals
    assert [candidate.run.weights().content for candidate in finals] == [
        (mixed.path / f"weights/{agent}-{seed}.safetensors").read_bytes()
        for agent in ("ppo", "dql", "morl", "es")
        for seed in (0, 1)
    ]
    assert len({candidate.run.best.tobytes() for candidate in finals}) == 8


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_the_same(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_MOST_SHARE", 1e9)
    study, run, calls, kills = write_study(tmp_path, **MIXED), Evaluator.run, itertools.count(1), 0

    def mortal(self, task):
        if isinstance(task, Rollout) and next(calls) % 23 == 0:
            raise KeyboardInterrupt
        return run(self, task)

    monkeypatch.setattr(Evaluator, "run", mortal)
    while not (tmp_path / "out/trials.parquet").exists():
        try:
            run_here(study, tmp_path / "out")
        except KeyboardInterrupt:
            kills += 1
            assert kills < 20, "it makes no progress"
    assert kills >= 5
    assert trained(tmp_path / "out") == trained(mixed.path)


@pytest.mark.slow
def test_more_trials_train_nothing_again_and_a_damaged_checkpoint_is_named(mixed, tmp_path, monkeypatch):
    path, sources, run = shutil.copytree(mixed.path, tmp_path / "moved"), set(), Evaluator.run
    monkeypatch.setattr(
        Evaluator, "run", lambda self, task: sources.add(getattr(task, "source", "")) or run(self, task)
    )
    plan = reload_plan(open_folder(path), 8)
    assert len(run_study(plan, path, lambda: nullcontext(InProcess(plan))).trials) == 8
    assert sources == {"", "held_out"}
    assert pq.read_table(path / TRAINING_RUNS) == mixed.read(TRAINING_RUNS)
    next((path / "checkpoints").iterdir()).write_bytes(b"torn")
    with pytest.raises(InputError, match=r"safetensors is damaged.*remove it to train that run again"):
        run_study(reload_plan(open_folder(path), 9), path, lambda: nullcontext(InProcess(plan)))


@pytest.mark.slow
def test_the_best_hyperparameters_and_the_best_checkpoint_are_kept(mixed):
    runs, curves = {row["run"]: row for row in mixed.read(TRAINING_RUNS).to_pylist()}, mixed.read(CURVES).to_pylist()
    trials = [runs[f"es trial {number}"] for number in range(4)]
    best = max(trials, key=lambda row: row["validation"])
    assert len({row["searched"] for row in trials}) == 4
    assert runs["es/0"]["recipe"] == runs["es/1"]["recipe"] == best["recipe"]
    assert json.loads(best["searched"]).items() <= json.loads(best["recipe"]).items()
    validation = part_of(mixed.plan(), 0, "validation")
    for name in ("ppo/0", "dql/1", "es/1"):
        points = [point for point in curves if point["run"] == name and point["validation"] is not None]
        kept = max(points, key=lambda point: point["validation"])
        policy = policies.make(mixed.path / runs[name]["weights"])
        metrics = simulate(with_tail(validation, policy.settings["backfill.horizon"]), policy).metrics
        assert (kept["update"], kept["validation_max_wait"]) == (runs[name]["best_update"], metrics["max_wait"])
        assert kept["validation_mean_bounded_slowdown"] == metrics["mean_bounded_slowdown"]


@pytest.mark.slow
def test_weights_do_not_depend_on_held_out_jobs(tmp_path):
    log, found = load_plan(only_training(tmp_path, "es")).workloads[0], []
    for name, after in (("same", 1.1), ("held-out", 0.6), ("training", 0.2)):
        runtime = np.where(log.submit >= log.time_at(after), np.ceil(log.runtime / 3), log.runtime)
        write_workload(
            jobs(32, *zip(log.submit, runtime, log.size, log.limit, strict=True)), tmp_path / f"{name}.parquet"
        )
        agents = [
            TINY | {"name": "es", "curriculum": True},
            TINY | {"name": "es", "label": "hard", "filtering": 1, "episode_jobs": 600},
        ]
        plan = load_plan(only_training(tmp_path, *agents, workloads=[{"trace": f"{name}.parquet", "name": "log"}]))
        found.append([(candidate.run.weights().digest, candidate.run.curve) for candidate in train(plan).finals])
    assert found[0] == found[1] != found[2]


@pytest.mark.slow
def test_a_folder_trains_as_its_file_did_on_a_log_with_a_calendar(tmp_path):
    log = load_plan(only_training(tmp_path, "es")).workloads[0]
    write_workload(replace(log, local_epoch=1.7e9), tmp_path / "log.parquet")
    folder = run_here(
        only_training(tmp_path, TINY | {"name": "es", "curriculum": True}, workloads="log.parquet"), tmp_path / "out"
    )
    curve = train(folder.plan()).finals[0].run.curve
    assert [point.get("train") for point in curve] == folder.read(CURVES)["train"].to_pylist()
    assert folder.plan().workloads[0].local_epoch == 1.7e9


@pytest.mark.slow
def test_the_report_and_reruns(monkeypatch, mixed):
    results = Results(mixed)
    comparison = AgentComparison(results)
    standings = {item.name: item for item in comparison.standings["generated"]}
    assert list(standings)[:4] == ["ppo", "dql", "morl@1,0", "morl@0.75,0.25"]
    assert (comparison.references, [entry.label for entry in results.baselines]) == (["easy", "tuned"], ["easy", "sjf"])
    held_out = mixed.plan().workloads[0].split(0.6)[1]
    ours, other, easy = (
        simulate(held_out, policies.make(name)).metrics
        for name in (mixed.path / "weights/ppo-0.safetensors", mixed.path / "weights/ppo-1.safetensors", "easy")
    )
    slowdown = (ours["mean_bounded_slowdown"] + other["mean_bounded_slowdown"]) / 2
    row = comparison.table("generated").rows[0]
    assert (row[1].value, row[3].value) == pytest.approx((slowdown, max(ours["max_wait"], other["max_wait"])))
    ratio = standings["ppo"].contrasts[0].interval
    assert ratio.estimate == pytest.approx(slowdown / easy["mean_bounded_slowdown"])
    assert ours["max_wait"] > (held_out.submit[-1] - held_out.submit[0]) / 8  # so the period is too short to tell
    assert (row[-5], row[-6].text) == ("no verdict: waits too long for the period", "-")
    monkeypatch.setattr("sweeps.report.statistics.LONGEST_WAIT", float("inf"))
    trusted = AgentComparison(Results(mixed)).standings["generated"][0].contrasts[0].interval
    assert trusted.low < ratio.estimate < trusted.high
    assert all(repeat(mixed, name).matches for name in ("ppo/1", "morl/0@1,0"))
    page = write_report(mixed).read_text()
    assert all(title in page for title in ("Agents and baselines on generated", "own objective", "Pareto front"))


def test_stored_weights_are_a_baseline_and_a_policy_to_search(tmp_path):
    (tmp_path / "mine.safetensors").write_bytes(some_weights("morl").content)
    space = {"backfill.preference": {"low": 0, "high": 1}}
    study = write_study(
        tmp_path, policy="mine.safetensors", space=space, baselines=["mine.safetensors"], search={"trials": 4}
    )
    folder = run_here(study, tmp_path / "out")
    assert folder.baselines["baseline"].to_pylist() == ["mine.safetensors"]
    assert len(set(folder.trials["train_mean_wait"].to_pylist())) > 1
    (tmp_path / "mine.safetensors").write_bytes(some_weights("morl", hidden=[4]).content)
    with pytest.raises(InputError, match=r"holds another study: policy\.name was .*; baselines\.mine\.safetensors has"):
        run_here(study, tmp_path / "out")
    (tmp_path / "mine.safetensors").unlink()
    assert repeat(open_folder(tmp_path / "out"), "2").matches
    with pytest.raises(InputError, match=r"line \d+: policy: .*mine.safetensors cannot be read"):
        load_plan(study)


def test_a_run_that_diverges_keeps_its_best_and_a_failed_rollout_is_reported(tmp_path):
    folder = run_here(only_training(tmp_path, TINY | {"name": "es", "learning_rate": 1e38}), tmp_path / "out")
    assert "es/0 diverged after" in " ".join(reporter_for(folder).notes())
    with pytest.raises(RunError, match="a rollout failed: the replay used its budget"):
        run_here(only_training(tmp_path, TINY | {"name": "es"}, replay={"max_events": 9}), tmp_path / "other")


@pytest.mark.slow
def test_on_one_node_rlscheduler_approaches_shortest_job_first(tmp_path):
    runtimes = np.random.default_rng(0).integers(600, 40_000, (120, 8))
    log = jobs(1, *((1e6 * burst, runtime, 1) for burst, some in enumerate(runtimes) for runtime in some))
    write_workload(log, tmp_path / "log.parquet")
    agent = {
        "name": "rlscheduler",
        "reward": "mean_wait",
        "episode_jobs": 32,
        "episodes": 4,
        "updates": 12,
        "filtering": 0,
        "horizon": "1d",
    }
    folder = run_here(
        only_training(tmp_path, agent, workloads="log.parquet", training={"agents": agent, "seeds": 2}, seed=9),
        tmp_path / "out",
    )
    optimum = simulate(log.split(0.6)[1], policies.make("sjf")).metrics["mean_wait"]
    rows = folder.read(OWN_OBJECTIVES).to_pylist()
    assert [row["episode_jobs"] for row in rows] == [32, 0] * 2
    assert rows[0]["trained"] == pytest.approx(rows[1]["trained"])  # the 48 bursts do not meet, and fill 12 episodes
    assert all(optimum <= row["trained"] < 1.02 * optimum < 0.8 * row["random"] for row in rows)
    assert min(row["untrained"] for row in rows) > 1.2 * optimum


@pytest.mark.slow
def test_morls_weights_move_its_trade_off(tmp_path):
    agent = {
        "name": "morl",
        "reward": ["mean_wait", "max_wait"],
        "hidden": [8],
        "updates": 40,
        "episodes": 12,
        "episode_jobs": 128,
        "overtaking_horizon": "inf",  # the bound alone would hold the longest wait
    }
    runtimes = np.random.default_rng(0).choice([1200] * 4 + [4000], 4000)
    write_workload(
        jobs(1, *((1850 * job, runtime, 1) for job, runtime in enumerate(runtimes))), tmp_path / "log.parquet"
    )
    folder = run_here(only_training(tmp_path, agent, workloads="log.parquet"), tmp_path / "out")
    rows = {entry.label: entry.row for entry in Results(folder).agents}
    for_mean, for_max = rows["morl/0@1,0"], rows["morl/0@0,1"]
    assert for_mean["held_out_mean_wait"] < 0.9 * for_max["held_out_mean_wait"]
    assert for_max["held_out_max_wait"] < 0.9 * for_mean["held_out_max_wait"]


def test_set_reaches_an_agents_keys(tmp_path):
    changes = {"training.agents": ["ppo", "es"], "training.agents.1.sigma": 0.3, "training.every_agent.updates": 7}
    agents = load_plan(write_study(tmp_path), changes).study.training.agents
    assert [(agent.name, agent.sigma, agent.updates) for agent in agents] == [("ppo", 0, 7), ("es", 0.3, 7)]


def test_another_algorithm_keeps_the_agents_keys_that_it_has_and_its_own_defaults():
    recipe = AgentEntry.model_validate({"name": "rlscheduler", "algorithm": "DQL"}).recipe({})
    assert (recipe.network, recipe.window, recipe.credit[:2]) == ("kernel", 128, (1, 4 * 3600))
    assert (recipe.minibatch, recipe.memory) == (256, 20_000)
    assert not hasattr(recipe, "trace_decay")


def test_an_agent_is_stored_as_an_earlier_release_stored_it():
    manifest = json.loads((Path(__file__).parents[1] / "samples/study-3/manifest.json").read_text())
    (stored,) = manifest["study"]["training"]["agents"]
    changed = (
        "name",
        "hidden",
        "window",
        "slots",
        "updates",
        "episodes",
        "episode_jobs",
        "validations",
        "minibatch",
        "steps",
    )
    again = AgentEntry.model_validate(stored).model_dump(mode="json")
    assert json.dumps(again, sort_keys=True) == json.dumps(stored, sort_keys=True)
    published = AgentEntry.model_validate({key: stored[key] for key in changed} | {"published": True})
    of_the_form = {"published": True, "overtaking_horizon": "inf", "discount": None, "horizon": None}
    assert published.model_dump(mode="json") == stored | of_the_form
    assert published.recipe({}).credit[:2] == (stored["discount"], stored["horizon"])


@pytest.mark.slow
def test_loading_a_study_which_runs_a_rollout_of_each_agent_does_not_import_jax(tmp_path):
    program = (
        "import sys; from sweeps.loading import load_plan;"
        f"load_plan({str(only_training(tmp_path, *AGENTS))!r}); print('jax' in sys.modules)"
    )
    assert run_program(sys.executable, "-c", program).stdout == "False\n"


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("pppo", "agents.0.name: there is no agent 'pppo'. Did you mean 'ppo'?"),
        ({"name": "ppo", "sigma": 0.1}, "sigma: ppo has no such key"),
        ({"name": "ppo", "lerning_rate": 1}, "unknown key. Did you mean 'learning_rate'?"),
        ({"name": "ppo", "trace_dekay": 1}, "trace_dekay: unknown key. Did you mean 'trace_decay'?"),
        ({"name": "ppo", "lable": "a"}, "lable: unknown key. Did you mean 'label'?"),
        ({"name": "ppo", "algorithm": "pppo"}, "algorithm: there is no 'pppo'. Did you mean 'ppo'?"),
        ({"name": "es", "episodes": 99_999, "episode_jobs": 2, "hidden": [999]}, "episodes times the network's"),
        ({"name": "ppo", "minibatch": 0}, "minibatch: the value is 0, but it should be greater than or equal to 1"),
        ({"name": "ppo", "reward": "mean_weight"}, "Did you mean 'mean_wait'?"),
        ({"name": "ppo", "reward": "pool_utilization"}, "reward: pool_utilization needs a machine with pools"),
        ({"name": "ppo", "imitate": "sjff"}, "imitate: .*sjff"),
        ({"name": "ppo", "settings": {"backfill": "none"}}, "takes the place of 'backfill'"),
        ({"name": "ppo", "label": "../x"}, "label: the value is '../x'"),
        ({"name": "ppo", "hidden": [99_999, 99_999]}, "parameters; the most"),
        ({"name": "ppo", "penalty": 1}, "no constraints for it to weigh"),
        ({"name": "ppo", "episodes": 100_000, "episode_jobs": 100_000}, "jobs in one update"),
        ({"name": "dras-pg", "observation": "jobs"}, "pair_filter: it needs the observation nodes"),
        ({"name": "mrsch", "reward": "mean_wait"}, "dfp needs the network future and the reward goal"),
        ({"name": "es", "space": {"clip": [0.1]}}, "space.clip: es has no such key to search"),
        ({"name": "es", "space": {"reward": ["max_wait"]}}, "space.reward: es has no such key to search"),
        ({"name": "es", "space": {"window": {"low": 1, "high": 8}}}, "agents.0.space.window: the value is 1"),
    ],
)
def test_mistakes_in_training_are_named_with_their_line(tmp_path, agent, message):
    with pytest.raises(InputError, match=rf"study.yaml, line \d+: training.*{message}"):
        load_plan(only_training(tmp_path, agent))
