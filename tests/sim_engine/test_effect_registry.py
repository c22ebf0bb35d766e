"""An effect that is declared in one place gets its keys, metrics, rules and tally, with no edit elsewhere."""

import math
from dataclasses import replace

import numpy as np
import pytest

import policies
from orchestrator.reference.combinations import combinations_page
from sim_engine import InputError, SchedlabError, Simulation, simulate
from sim_engine.base.documents import Share
from sim_engine.combinations.rules import Conflicts, Unused
from sim_engine.core.effects import set_pace
from sim_engine.core.hooks import STARTED
from sim_engine.core.state import State
from sim_engine.effects.admission import added_nodes, enlarged
from sim_engine.effects.kind import EffectKind
from sim_engine.effects.registry import METRICS, forget_parts, register_effect
from sim_engine.effects.reporting import ReportingEffect, job_tally, new_tally
from sim_engine.effects.section import EffectSection
from sim_engine.effects.settings import described_effects, effect_names, read_effects
from sim_engine.metrics import measure
from sim_engine.metrics.bounds import BoundFactors
from sim_engine.metrics.definitions import Metric
from sim_engine.native import Floats, Kernel
from tests.support.workloads import jobs


class Cooling(EffectSection):
    """Each job gets a node that cools it, and runs faster."""

    gain: Share = 0.25

    def enlarge(self, workload):
        return enlarged(workload, np.ones(len(workload), np.int64), "cooling_nodes")

    def bound_factors(self, workload, seed, others):
        return BoundFactors(1 / (1 + self.gain), 1 / (1 + self.gain))


class Cooler(ReportingEffect):
    pace: float
    starts: Floats

    def metrics(self, workload, schedule):
        return {"cooled_starts": self.starts.sum()}

    def tally(self, metric, workload):
        return job_tally(workload, self.starts, times_size=False) if metric == "cooled_starts" else None


def cool(cooler: Cooler, state: State, event: int, job: int) -> int:
    if event == STARTED:
        cooler.starts[job] += 1
        set_pace(cooler, state, job, cooler.pace)
    return 0


KERNEL = Kernel(cool, cache=False)
COOLING = EffectKind(
    "cooling",
    Cooling,
    build=lambda keys, run: Cooler(function=KERNEL.address, pace=1 + keys.gain, starts=np.zeros(len(run.workload))),
    metrics=(Metric("cooled_starts", "", "starts of cooled jobs", "sum"),),
    rules=(
        Conflicts(("power", "backfill=none"), "the toy says so"),
        Unused("it is 0", keys="gain", when=lambda own, _: own["gain"] == 0),
    ),
)

LOG, EASY = jobs(4, (0, 100, 2), (0, 100, 2)), policies.make("easy")


@pytest.fixture
def register():
    fields, metrics = effect_names(), list(METRICS)
    yield register_effect
    forget_parts(COOLING.source)
    assert (effect_names(), list(METRICS)) == (fields, metrics)


def test_it_runs_and_reports(register):
    register(COOLING)
    simulation = Simulation(LOG, EASY, effects={"cooling": True})
    tally = new_tally("cooled_starts", simulation.workload, simulation.effects)
    assert tally.so_far(simulation.run(until=50).state) == 1
    result = simulation.result()
    assert result.jobs["end"].to_pylist() == [80, 160]  # with three nodes each, they no longer fit side by side
    assert added_nodes(result.workload).tolist() == [1, 1]
    assert result.metrics["makespan_bound"] == 80
    assert list(result.metrics.items())[-1] == ("cooled_starts", 2)
    assert METRICS["cooled_starts"].needs == ("cooling",)
    assert math.isnan(simulate(LOG, EASY).metrics["cooled_starts"])


def test_its_keys_are_checked_and_listed(register):
    register(COOLING)
    assert read_effects({"Cooling.Gain": 1}).flat() == {"cooling.gain": 1, "delays": "stretch"}
    assert described_effects()["cooling"]["parameters"] == {"gain": {"default": 0.25}}
    with pytest.raises(InputError, match=r"cooling\.gian: unknown key\. Did you mean 'gain'"):
        read_effects({"cooling.gian": 1})


def test_its_rules_are_checked_and_printed(register):
    register(COOLING)
    with pytest.raises(InputError, match="cooling: it cannot be used with the effect 'power', because the toy says so"):
        simulate(LOG, EASY, effects={"cooling": True, "power.node_watts": 1})
    with pytest.raises(InputError, match="cannot be used with backfill=none"):
        simulate(LOG, policies.make("fcfs"), effects={"cooling": True})
    assert EASY.warnings(LOG, {"cooling.gain": 0}) == ["cooling.gain=0 changes nothing, since it is 0"]
    assert "| `cooling` | `power` or `backfill=none` |  | the toy says so |" in "".join(combinations_page())


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ((), "cooled_starts was given a value, but is not declared"),
        ((*COOLING.metrics, Metric("chill", "", "forgotten")), "chill is declared, but was given no value"),
    ],
)
def test_its_metrics_and_their_values_must_agree(register, metrics, message):
    register(replace(COOLING, metrics=metrics))
    with pytest.raises(SchedlabError, match=message):
        _ = simulate(LOG, EASY, effects={"cooling": True}).metrics


def test_so_must_those_of_the_core(monkeypatch):
    monkeypatch.setitem(measure.CORE_METRICS, "chill", Metric("chill", "", "forgotten"))
    with pytest.raises(SchedlabError, match="chill is declared, but was given no value"):
        _ = simulate(LOG, EASY).metrics


@pytest.mark.parametrize(
    "change", [{"name": "power"}, {"name": "delays"}, {"metrics": (Metric("mean_wait", "s", "another"),)}]
)
def test_a_name_that_is_taken_is_refused(register, change):
    with pytest.raises(InputError, match=r"already|name of a built-in metric"):
        register(replace(COOLING, **change))
    assert "cooling" not in effect_names()
