"""What would do nothing in a combination is refused or named."""

import pytest

import policies
from sim_engine import InputError, Simulation, add_demands, generate_workload, read_machine
from sweeps.loading import load_plan
from tests.support.agents import some_weights
from tests.support.machines import WHOLE
from tests.support.studies import write_study

LOG = add_demands(generate_workload(50, 8), {"burst_buffer": 1})
POWER, FAILING = {"power.node_watts": 100}, {"failures.node_mtbf": "1y"}
SEER = some_weights("es", observation="effects")


def remarks(settings, effects=None, machine=None):
    workload = LOG.on(read_machine(machine)) if machine else LOG
    return [text for text in policies.make("easy", settings).warnings(workload, effects) if "synthetic" not in text]


@pytest.mark.parametrize(
    ("settings", "effects", "warning", "remedy"),
    [
        ({"place": "best-fit"}, {}, "place=best-fit changes nothing", {"machine": {"nodes": WHOLE}}),
        ({"correct": "doubling"}, {}, "since the estimate is the limit", {"settings": {"estimate": "last-two"}}),
        (
            {"estimate": "last-two", "backfill": "none"},
            {},
            "nor backfill=none reads it",
            {"settings": {"order": "sjf"}},
        ),
        (
            {"backfill.order": "multifactor", "backfill.order.max_age": 60},
            {},
            "backfill.order.max_age=60 changes nothing, since backfill.order.age is 0",
            {"settings": {"backfill.order.age": 1}},
        ),
        (
            {"backfill": "knapsack", "backfill.pool_weight": 2},
            {},
            "the machine has no pools",
            {"machine": {"pools": {"burst_buffer": 1}}},
        ),
        (
            {"order": "predicted", "order.by": "random"},
            {},
            "order.predictor is unused",
            {"settings": {"order.by": "f1"}},
        ),
        (
            {"share": "fcfs"},
            {"io.fraction": 0},
            "share=fcfs changes nothing",
            {"effects": {"checkpoint.interval": "1h"}},
        ),
        ({"throttle": "dvfs"}, POWER, "throttle=dvfs changes nothing", {"effects": {"power.cap": 1e4}}),
        (
            {"backfill": "price-aware"},
            POWER | {"price.off_peak": 1, "price.peak": 1},
            "the price is the same at all hours",
            {"effects": {"price.peak": 2}},
        ),
        ({"backfill": "mcts"}, FAILING, "mcts looks ahead without failures", {"effects": {"failures": False}}),
        ({}, {"contention": True}, "no node is shared", {"settings": {"backfill": "coschedule"}}),
        ({}, {"malleability": True}, "nothing resizes", {"settings": {"resize": "malleable"}}),
        (
            {},
            FAILING | {"alarms.file": None, "alarms.recall": 1},
            "nothing heeds",
            {"settings": {"migrate": "knapsack"}},
        ),
        ({}, {"checkpoint.interval": "1h"}, "checkpoints only take time", {"effects": FAILING}),
        ({}, POWER | {"power.margin": 1}, "power.margin=1 changes nothing", {"effects": {"power.cap": 1e4}}),
        (
            {"backfill": "agent", "backfill.weights": SEER.reference("a.safetensors")},
            {},
            "a.safetensors was trained to observe effects",
            {"effects": POWER},
        ),
    ],
)
def test_a_warning_names_it_until_it_matters(settings, effects, warning, remedy):
    assert sum(warning in text for text in remarks(settings, effects)) == 1
    mended = remarks(settings | remedy.get("settings", {}), effects | remedy.get("effects", {}), remedy.get("machine"))
    assert not any(warning in text for text in mended)


@pytest.mark.parametrize("name", ["fcfs", "easy", "easy++", "conservative", "slurm", "bbsched", "mcts", "speculative"])
def test_presets_raise_none_on_a_plain_log(name):
    assert policies.make(name).warnings(LOG) == []


@pytest.mark.parametrize(
    ("settings", "effects", "message"),
    [
        ({"migrate": "knapsack"}, FAILING, "migrate=knapsack needs the effect 'alarms'"),
        (
            {"throttle": "dvfs", "throttle.min_frequency": 0.5},
            POWER,
            "throttle.min_frequency=0.5 needs a power cap",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(settings, effects, message):
    with pytest.raises(InputError, match=message):
        Simulation(LOG, policies.make("easy", settings), effects=effects)


def test_a_study_names_what_none_of_its_policies_uses(tmp_path):
    def warnings(**keys):
        return " ".join(load_plan(write_study(tmp_path, policy=None, **keys)).warnings(0))

    world = {"malleability": True, "power": {"node_watts": 9}}
    found = warnings(space={"place": ["first-fit", "best-fit"]}, baselines=["easy", "dvfs"], **world)
    assert "place=best-fit changes nothing" in found
    assert "nothing resizes" in found
    space = {"throttle": ["dvfs"], "throttle.frequency": {"low": 0.5, "high": 1}}
    assert "changes nothing" not in warnings(space=space, baselines=["easy", "malleable"], **world)
