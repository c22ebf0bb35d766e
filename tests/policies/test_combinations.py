"""Any combination of stages, machine and effects is refused before it runs, or else holds every invariant."""

import contextlib
import itertools
import os
import pickle

import numpy as np
import pytest

import policies
from policies.combinations import Combination, effect_remarks, policy_remarks
from sim_engine import InputError, PolicyError, Simulation, generate_workload, simulate
from sim_engine.effects.settings import read_effects
from tests.support.accounts import check_account, outages_of
from tests.support.combinations import SUBJECTS, draw
from tests.support.machines import with_columns
from tests.support.workloads import jobs

EACH = 100 if os.environ.get("SCHEDLAB_TEST_LONG") else 3
ROUNDING = 1e-6


def begin(case):
    return Simulation(case.workload, policies.make("easy", case.settings), **case.options)


def stays_of(result):
    return (result.attempts[name].to_numpy() for name in ("start", "end", "size"))


def in_use(start, end, amount):
    """The moments at which a sum of amounts changes, and its value from each on."""
    moments, places = np.unique(np.concatenate([start, end]), return_inverse=True)
    return moments, np.cumsum(np.bincount(places, np.concatenate([amount, -amount])))


def check_capacity(case, result):
    workload, (start, end, size) = result.workload, stays_of(result)
    assert in_use(start, end, size)[1].max() <= workload.machine_size
    if not (machine := workload.machine):
        return
    for name, capacity in machine.pools.items():
        assert in_use(start, end, workload.amounts(name)[result.attempt_rows])[1].max() <= capacity, name
    if machine.max_running:
        assert in_use(start, end, np.ones(len(start)))[1].max() <= machine.max_running
    for window in machine.maintenance:
        if window.announced and not (window.size or window.nodes):
            since = start[end > start] - machine.origin - window.start + ROUNDING
            assert not ((since >= 0) & (since % (window.every or np.inf) < window.duration)).any()


def check_jobs(case, result):
    workload, metrics, jobs, rows = result.workload, result.metrics, result.jobs, result.attempt_rows
    assert workload.jobs_read == case.workload.jobs_read
    assert metrics["jobs"] + metrics["jobs_refused"] == len(case.workload)
    start, end, _ = stays_of(result)
    assert (workload.submit[rows] <= start).all()
    assert (start <= end).all()
    order = np.lexsort((end, start, rows))
    assert (end[order][:-1] <= start[order][1:])[np.diff(rows[order]) == 0].all()  # never in two places
    ran, wait, last = np.bincount(rows, end - start), jobs["wait"].to_numpy(), jobs["end"].to_numpy()
    assert wait == pytest.approx(last - workload.submit - ran, abs=ROUNDING)

    interference = read_effects(case.effects).interference
    is_reshaped = "resize" in case.settings or case.settings.get("backfill") == "batch-list"
    if not (is_reshaped or (interference and interference.can_hasten)):
        work = workload.runtime if case.overrun else np.minimum(workload.runtime, workload.limit)
        fastest = max([1, *(kind.speed for kind in (workload.machine.nodes.values() if workload.machine else ()))])
        assert (jobs["killed"].to_numpy() | (ran >= work / fastest - ROUNDING)).all()  # no work vanishes
    if workload.machine and workload.machine.dependencies:
        edges, first = workload.requests.edges, np.full(len(workload), np.inf)
        np.minimum.at(first, rows, start)
        assert (last[edges.before] <= first[edges.after]).all()
    assert not metrics["makespan_ratio"] < 1 - ROUNDING
    assert not metrics["response_ratio"] < 1 - ROUNDING


def check_energy(case, simulation, result):
    metrics, workload, power = result.metrics, result.workload, case.effects["power"]
    begin, end, watts = (result.power[name].to_numpy() for name in ("start", "end", "watts"))
    assert metrics["energy_joules"] == pytest.approx((end - begin) @ watts)
    assert watts.min() >= -ROUNDING
    if price := case.effects.get("price"):
        low, high = (metrics["energy_joules"] / 3.6e9 * price[key] for key in ("off_peak", "peak"))
        assert low - ROUNDING <= metrics["energy_cost"] <= high + ROUNDING
    pairs = case.settings.get("backfill", "").endswith("coschedule")
    is_known = power.get("profiles", "learned") != "learned"
    if is_known and power.get("cap_announced", True) and not case.overrun:
        is_delayed = "peak_cap" in power and len(case.effects.keys() - {"price", "carbon"}) > 1
        assert is_delayed or not metrics["time_above_cap"] > 0

    has_nodes = workload.machine and workload.machine.nodes
    shares = pairs or case.settings.get("backfill") == "batch-list"
    if not (has_nodes or shares or "throttle" in case.settings or "off_after" in power or power["spread"]):
        (start, stop, size), (time, down) = stays_of(result), outages_of(simulation)
        out = down @ np.diff(np.minimum(np.append(time, np.inf), end[-1]))
        idle = workload.machine_size * metrics["makespan"] - out
        busy = size @ (stop - start) * (power["node_watts"] - power["idle_watts"])
        assert metrics["energy_joules"] == pytest.approx(idle * power["idle_watts"] + busy)


def check_remarks(case, result):
    """What a warning says changes nothing can be left out."""
    effects = read_effects(case.effects).settled(case.workload, case.overrun)
    combination = Combination(policies.make("easy", case.settings).settings, case.workload, effects)
    for key in filter(None, (remark.idle for remark in policy_remarks(combination) + effect_remarks(combination))):
        name, _, inner = key.partition(".")
        settings = {other: value for other, value in case.settings.items() if not f"{other}.".startswith(f"{key}.")}
        fewer = {other: keys for other, keys in case.effects.items() if other != key}
        if name in fewer:
            fewer[name] = {other: value for other, value in fewer[name].items() if other != inner}
        with contextlib.suppress(InputError):  # such as delays=kill with no effect left
            without = begin(case._replace(settings=settings, effects=fewer)).result()
            for column in ("start", "end"):
                assert without.jobs[column].to_numpy() == pytest.approx(result.jobs[column].to_numpy()), key


def check(case, simulation):
    twin = simulation.run(until=simulation.workload.time_at(0.5)).copy()
    result = check_account(simulation) if "activities" in simulation.effects else simulation.result()
    check_capacity(case, result)
    check_jobs(case, result)
    if "power" in case.effects:
        check_energy(case, simulation, result)
    for again in (twin.result(), begin(pickle.loads(pickle.dumps(case))).result()):
        assert again.attempts == result.attempts
        assert repr(again.metrics) == repr(result.metrics)
    check_remarks(case, result)


def check_unless_hopeless(case, simulation):
    """An estimate above the limit may fit between no two windows, which the run can only find out as it goes."""
    try:
        check(case, simulation)
    except PolicyError as error:
        if not ("repeating" in str(error) and (simulation.state.estimate > simulation.state.limit).any()):
            raise


def runnable(subject):
    """The cases that are not refused, each with its simulation."""
    for number in range(400 * EACH):
        try:
            yield (case := draw(subject, number)), begin(case)
        except InputError:
            continue


@pytest.mark.parametrize("subject", SUBJECTS)
def test_invariants_hold(subject):
    checked = 0
    for case, simulation in itertools.islice(runnable(subject), EACH):
        print(case)
        check_unless_hopeless(case, simulation)
        checked += 1
    assert checked == EACH, "too few combinations run; see tests/support/effects.py"


@pytest.mark.parametrize(
    ("stage", "effect"), [({"resize": "malleable"}, "malleability"), ({"backfill": "blind-coschedule"}, "contention")]
)
@pytest.mark.parametrize("seed", range(5))
def test_jobs_that_grow_or_take_over_processors_keep_to_the_cap(stage, effect, seed):
    power = {"node_watts": 100, "idle_watts": 20, "spread": 0.6, "cap": 2600, "profiles": "exact"}
    workload = generate_workload(300, machine_size=32, load=0.7, seed=seed)
    result = simulate(workload, policies.make("easy", stage), effects={effect: True, "power": power}, seed=seed)
    assert len(result.attempts) > len(result.jobs) or result.metrics["sharing_rate"] > 0
    assert 2400 < result.metrics["peak_watts"] <= 2600 + ROUNDING


def test_the_bounds_allow_for_shrunken_jobs_whose_transfers_take_no_longer():
    effects = {"malleability": {"share": 1, "pause": 0, "efficiency": 1}, "io": {"bandwidth": 1e30, "fraction": 0.45}}
    result = simulate(jobs(16, *[(0, 100, 8)] * 16), policies.make("malleable"), effects=effects)
    assert result.metrics["makespan_bound"] <= result.metrics["makespan"] < 100 * 8 * 16 / 16


def test_catbatch_finishes_its_batch_when_an_earlier_category_is_ready_late():
    columns = {"workflow": ["w"] * 3, "depends_on": ["", "1", ""], "think_time": [0, 5, 0], "failures": [0, 0, 1]}
    tasks = with_columns(jobs(4, (0, 1, 1), (0, 1, 1), (0, 100, 1)), **columns)
    assert simulate(tasks, policies.make("catbatch")).jobs["start"].to_pylist() == [0, 201, 101]


def test_the_quantile_estimate_is_the_limit_until_an_error_is_known():
    log = jobs(1, (0, 5, 1, 50, 1), (10, 5, 1, 50, 1), (20, 5, 1, 50, 1), (20, 5, 1, 50, 2))
    assert simulate(log, policies.make("easy", {"estimate": "quantile", "estimate.risk": 1})).estimates[2] == 50
