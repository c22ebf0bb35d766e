"""Routers that learn are measured once they have settled."""

import json

import pytest

from sim_engine import run_mix, run_network
from sim_engine.models.flits.router_training import THROUGHPUT, Period, have_settled

SMALL = "dragonfly:p=2,a=4,h=2"
ADVERSARIAL = {"topology": SMALL, "routing": "q-adaptive", "traffic": "adversarial", "load": 0.3}


@pytest.mark.slow
def test_a_load_that_detours_can_carry_is_carried_as_at_the_end_of_a_very_long_run():
    settled, untrained = (run_network(ADVERSARIAL | keys).metrics for keys in ({}, {"learning": 0}))
    late = run_network(ADVERSARIAL | {"learning": 0, "warmup": 300_000, "cycles": 30_000}).metrics
    assert (untrained["saturated"], untrained["unsettled"], untrained["learning_cycles"]) == (1, 1, 0)
    assert (settled["saturated"], settled["unsettled"]) == (0, 0)
    assert settled["accepted_throughput"] == pytest.approx(0.3, rel=0.02)
    assert settled["mean_latency"] == pytest.approx(late["mean_latency"], rel=0.15)
    assert settled["offered_load"] == run_network(ADVERSARIAL | {"routing": "valn"}).metrics["offered_load"]


@pytest.mark.slow
def test_the_peak_of_latency_is_not_taken_for_the_end():
    """Just above the 1/8 of minimal paths, latency stays near 1,000 cycles for long before it falls."""
    assert run_network(ADVERSARIAL | {"load": 0.13}).metrics["mean_latency"] < 300


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (Period(2000, 2e6, 2e8, 1e6), True),
        (Period(2000, 2.1e6, 2.1e8, 1.05e6), False),
        (Period(2000, 2e6, 2.3e8, 1e6), False),
        (Period(2000, 2e6, 2e8, 1.1e6), False),
        (Period(2000, 0, 0, 0), False),
    ],
)
def test_throughput_latency_and_detours_must_each_agree(last, expected):
    steady = [Period(1000, 1e6, 1e8, 5e5)] * 3
    assert not have_settled(steady, THROUGHPUT)
    assert have_settled([*steady, last], THROUGHPUT) is expected


def test_the_command_says_when_the_cap_came_first(schedlab):
    options = [f"--{key}={value}" for key, value in ADVERSARIAL.items()]
    done = schedlab("network", *options, "--set", "learning=9000", "--json")
    found = json.loads(done.out)
    assert (found["learning_cycles"], found["unsettled"]) == (9000, 1)
    assert "had not settled" in done.err
    assert "learning has no effect" in schedlab("network", "--set", "learning=9000", status=2).err


@pytest.mark.slow
def test_a_study_says_which_trials_had_not_settled(schedlab, tmp_path):
    study = {"network": ADVERSARIAL | {"cycles": 500}, "space": {"network.learning": [4000]}}
    (tmp_path / "study.yaml").write_text(json.dumps(study | {"tracking": {"enabled": False}}))
    schedlab("sweep", "study.yaml", "--workers", 0, "--out", "out", "--set", "search.sampler=grid")
    page = (tmp_path / "out/report.html").read_text()
    assert "had not settled" in page
    assert "up to 4,000 cycles" in page


@pytest.mark.slow
def test_jobs_run_on_routers_that_have_practised_them():
    mix = {"topology": SMALL, "routing": "q-adaptive", "jobs": ["adversarial:ranks=72"]}
    settled, untrained = (run_mix(mix | keys).metrics for keys in ({}, {"learning": 0}))
    assert (settled["unsettled"], untrained["unsettled"]) == (0, 1)
    assert settled["mean_comm_time"] < 0.9 * untrained["mean_comm_time"]
    on_one_node = run_mix(mix | {"jobs": ["ping-pong:ranks_per_node=2"]}).metrics
    assert (on_one_node["learning_cycles"], on_one_node["unsettled"]) == (0, 0)
