"""Studies with replicas: racing, the verdict replicas, and what their failures cost."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.tasks import Evaluator, Outcome
from sweeps.loading import load_plan
from sweeps.search.samplers import OrderedSearch
from sweeps.stored.folder import SIMULATIONS
from sweeps.stored.tables import baseline_table, simulation_tables, trial_table
from tests.support.campaigns import COLUMN, drive, formula
from tests.support.studies import run_here, run_interrupted, tables, write_study

OBJECTIVES = [COLUMN["mean_bounded_slowdown"], COLUMN["max_wait"]]
RACE = {"sampler": "qmc", "trials": 70, "in_flight": 4, "prune": True}
LATE = """
from schedlab import metric

@metric(better="lower")
def late(jobs):
    return (jobs["wait"].to_numpy() > 3600).mean()
"""


@pytest.fixture
def plan(tmp_path):
    keys = {
        "workloads": [{"generate": {"jobs": 1500, "machine_size": 32, "load": 0.7}}],
        "periods": None,
        "ensemble": {"search": 8, "verdict": 3},
        "search": RACE | {"trials": 6},
    }
    return lambda **changes: load_plan(write_study(tmp_path, **keys | changes))


def congested(plan, fails=lambda task, scenario: False):
    """Each replica multiplies all policies' scores by its own factor."""

    def evaluate(task):
        if fails(task, scenario := plan.scenarios[task.scenario]):
            return Outcome(task.id, None, "it ran away.")
        values = formula(task).values
        values[OBJECTIVES] = (1 + values[OBJECTIVES]) * (1 + scenario.replica)
        return Outcome(task.id, values)

    return evaluate


def rows_of(campaign):
    return pa.concat_tables(simulation_tables(campaign)).to_pylist()


def test_a_race_keeps_the_front_and_tells_the_sampler_where_stopped_trials_would_have_ended(plan, monkeypatch):
    bound = {"metric": "max_wait", "max": 0.1, "relative_to": "easy"}
    whole = drive(study := plan(search=RACE | {"prune": False}, constraints=bound), congested(study))
    told, tell = [], OrderedSearch.tell
    monkeypatch.setattr(
        OrderedSearch, "tell", lambda self, *args, **more: told.append(args) or tell(self, *args, **more)
    )
    raced = drive(study := plan(search=RACE, constraints=bound), congested(study))
    lengths = Counter(row["trial"] for row in rows_of(raced) if row["period"] == "train")
    stopped = [trial.trial for trial in raced.trials if trial.state == "pruned"]
    assert len(stopped) > 15
    assert {lengths[number] for number in stopped} <= {2, 4}
    assert [(t.on_front, t.recommended) for t in raced.trials] == [(t.on_front, t.recommended) for t in whole.trials]
    for number in stopped:
        scores = whole.trials[number].train[OBJECTIVES]
        assert told[number][0] == pytest.approx(scores)
        assert told[number][1] == pytest.approx([scores[1] / (0.1 * whole.baselines[0].train[OBJECTIVES[1]]) - 1])


@pytest.mark.slow
def test_a_race_depends_on_neither_timing_nor_interruption(plan):
    def noisy(task):
        outcome = congested(study)(task)
        outcome.values[OBJECTIVES] *= random.Random(repr(task.settings)).lognormvariate(0, 0.5)
        return outcome

    study = plan(search={"trials": 45}, constraints={"metric": "max_wait", "max": 0.3, "relative_to": "easy"})
    first = drive(study, noisy)
    some = random.Random(0).sample(list(first.outcomes.values()), len(first.outcomes) // 2)
    other = drive(study, noisy, random.Random(1), some)
    assert "pruned" in {trial.state for trial in first.trials}
    assert (trial_table(other), baseline_table(other)) == (trial_table(first), baseline_table(first))
    assert rows_of(other) == rows_of(first)
    assert other.ran < 0.6 * first.ran


def test_only_policies_that_are_compared_run_the_verdict_replicas(plan):
    def judged(**changes):
        campaign = drive(study := plan(**changes), congested(study))
        rows = [row for row in rows_of(campaign) if row["period"] == "replicas"]
        counts = Counter(row["baseline"] or row["trial"] for row in rows)
        assert set(counts.values()) <= {3}
        return set(counts), campaign.trials

    found, trials = judged(search=RACE | {"trials": 30}, baselines=["easy", {"label": "less", "workload.load": 0.5}])
    assert found == {"easy", *(trial.trial for trial in trials if trial.picked)}
    assert any(trial.on_front and not trial.picked for trial in trials)
    grid = {"space": {"order.size": [0, 1, 2]}, "search": {"sampler": "grid"}, "ensemble": {"verdict": 3}}
    assert judged(**grid)[0] == judged(**grid, periods={"train": 1})[0] == {"easy", "sjf", 0, 1, 2}
    assert judged(space=None, search=None, baselines=[])[0] == set()


def test_a_failed_verdict_replica_costs_no_score_and_a_failed_search_replica_is_named(plan):
    def fails(task, scenario):
        return scenario.replica == 2 and (scenario.period == "replicas" or task.settings == unlucky.settings)

    clean = drive(study := plan(), congested(study))
    unlucky = next(trial for trial in clean.trials if not trial.on_front)
    campaign = drive(study, congested(study, fails))
    assert baseline_table(campaign) == baseline_table(clean)
    assert {trial.trial: trial.error for trial in campaign.trials if trial.error} == {
        unlucky.trial: f"on search replica 2 of {study.workloads[0].name}, it ran away."
    }
    assert trial_table(campaign)["held_out_max_wait"] == trial_table(clean)["held_out_max_wait"]
    errors = {(row["replica"], row["error"]) for row in rows_of(campaign) if row["period"] == "replicas"}
    assert errors == {(1, None), (2, "it ran away."), (3, None)}


def test_progress_counts_the_final_simulations_to_the_last(plan):
    campaign, seen = Campaign(study := plan()), []
    while campaign.advance() or not campaign.done:
        if campaign.ready:
            seen.append(campaign.progress)
            campaign.record(congested(study)(campaign.ready.popleft()))
    assert all(done < total for done, total, _ in seen)
    finals = [done for done, _, steps in seen if steps != "trials"]
    assert len(finals) == sum(row["period"] != "train" for row in rows_of(campaign)) == campaign.progress[1]
    assert (np.diff([*finals, campaign.progress[0]]) == 1).all()


@pytest.mark.slow
def test_a_study_that_is_killed_and_then_grows_has_the_tables_of_one_that_began_whole(tmp_path):
    (tmp_path / "late.py").write_text(LATE)
    keys = {
        "workloads": [{"generate": {"jobs": 500, "machine_size": 32, "load": 0.8}}],
        "periods": None,
        "ensemble": {"search": 3, "verdict": 2},
        "search": RACE | {"trials": 28, "prune": {"replicas": 1}},
        "baselines": "easy",
    }
    study = write_study(tmp_path, **keys)
    more = {"search.trials": 32, "baselines": ["easy", "wfp"], "plugins": str(tmp_path / "late.py")}
    more |= {"extra_metrics": ["late"]}
    whole = run_here(study, tmp_path / "whole", more)
    count = len(drive(plan := load_plan(study), Evaluator(plan).run).outcomes)
    assert run_interrupted(study, tmp_path / "grown", at=count - 1)[1] == count + 1  # among the verdict replicas
    assert tables(run_here(study, tmp_path / "grown", more).path) == tables(whole.path)
    assert "pruned" in whole.trials["state"].to_pylist()
    assert whole.read(SIMULATIONS)["late"].null_count == 0
