"""A combination of stages, machine and effects is refused if the rules say so, and else holds every invariant."""

import contextlib
import itertools
import os
import pickle
import re
from unittest import mock

import numpy as np
import pytest

import policies
from orchestrator.reference.combinations import declared_rules
from policies.registry import ROLES, STAGES
from policies.rules import combination_of
from policies.stage_settings import complete_settings
from sim_engine import InputError, PolicyError, Simulation, generate_workload, simulate
from sim_engine.combinations.features import FEATURES
from sim_engine.combinations.rules import (
    Caution,
    Combination,
    Conflicts,
    Needs,
    OnlyEffects,
    Requirement,
    Trait,
    as_tuple,
)
from sim_engine.effects.settings import SECTIONS, read_effects
from tests.support.accounts import check_account, outages_of
from tests.support.combinations import SUBJECTS, draw
from tests.support.machines import with_columns
from tests.support.slow_refusals import REFUSALS, violations
from tests.support.workloads import jobs

EACH = 100 if os.environ.get("SCHEDLAB_TEST_LONG") else 3
ROUNDING = 1e-6

RULES = declared_rules()
RELATIONS = {Needs: "needs", Conflicts: "conflicts", OnlyEffects: "only"}
REASONS = {
    (part, RELATIONS[type(rule)], as_tuple(rule.names), rule.key): rule.reason
    for part, rules in RULES.items()
    for rule in rules
    if isinstance(rule, Requirement)
}
# The refusals that depend on the numbers drawn, and not on which parts meet
BAD_VALUES = re.compile(
    r"are all 0|half_life is 0|bf_resolution is 0|backfill\.cycle|estimate\.restart is|backfill\.then is an order"
    r"|predicted needs `by`|gives requests, not predictions|backfill\.preference is|the task \S+ of size \d+, can never"
    r"|some jobs exceed|it has no effect with|limits per user need|bf_yield_interval must be"
)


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
    if "test_runs" in case.settings:  # a stopped test is no service
        is_test = (jobs["test_run"].to_numpy() == "stopped")[rows] & (start == jobs["test_start"].to_numpy()[rows])
        ran = np.bincount(rows, (end - start) * ~is_test)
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
        assert ((last[edges.before] <= first[edges.after]) | (ran[edges.after] == 0)).all()  # or it was cancelled
    if "cancelled_after" in workload.column_names:
        life = workload.jobs["cancelled_after"].to_numpy()
        assert (last <= workload.submit + life)[life >= 0].all()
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
    combination = combination_of(policies.make("easy", case.settings).settings, case.workload, effects)
    remarks = combination.remarks(of_effects=False) + combination.remarks(of_effects=True)
    for key in filter(None, (remark.unused_key for remark in remarks)):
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


def expected_reasons(case):
    """The declared reasons of the listed refusals that a case meets."""
    with mock.patch.object(Combination, "check"):  # so that a refused policy also gets its defaults
        settings = complete_settings(case.settings)
    return [REASONS[part, *refusal[1:4]] for part, refusal in violations(settings, case.effects, case.workload)]


def accepted(subject, numbers, attempt, mend=True):
    """The cases that `attempt` accepts, with its results. It must refuse exactly the listed ones, with their reason."""
    for number in numbers:
        reasons = []
        try:
            case = draw(subject, number, mend)
            reasons = expected_reasons(case)
            outcome = attempt(case)
        except InputError as error:
            if not (any(f"because {reason}." in str(error) for reason in reasons) or BAD_VALUES.search(str(error))):
                pytest.fail(f"draw {number} of {subject} was refused with: {error} Expected: {reasons}")
        else:
            assert not reasons, f"draw {number} of {subject} should have been refused"
            yield case, outcome


def test_the_declared_refusals_are_the_listed_ones():
    assert set(REASONS) == {(part, *refusal[1:4]) for refusal in REFUSALS for part in refusal.parts.split()}


def test_rules_name_only_what_exists():
    traits = {rule.name for rules in RULES.values() for rule in rules if isinstance(rule, Trait)}
    assert all(" " in name for name in {*traits, *FEATURES})
    assert not traits & FEATURES.keys()
    used = set()
    for part, rules in RULES.items():
        role, _, stage = part.partition("=")
        keys = [item.name for item in STAGES[role][stage].parameters] if stage else []
        keys += SECTIONS[part].model_fields if part in SECTIONS else ()
        for rule in rules:
            if isinstance(rule, Requirement):
                used |= {*as_tuple(rule.names)}
                assert rule.key in ("", *keys), part
            elif isinstance(rule, Caution):
                used |= {*as_tuple(rule.given), *as_tuple(rule.unless)}
                assert set(as_tuple(getattr(rule, "keys", ()))) <= set(keys), part
    assert used - {*RULES, *ROLES, *FEATURES, *traits} == set()
    assert traits - used == {
        "no effect on run times",
        "ranking without estimates",
    }  # two warnings ask for these in code


@pytest.mark.slow
def test_the_checker_refuses_the_listed_combinations_and_no_others():
    def check_rules(case):
        combination_of(policies.make("easy", case.settings).settings, case.workload, read_effects(case.effects)).check()

    count = sum(len(list(accepted(subject, range(2 * EACH), check_rules, mend=False))) for subject in SUBJECTS)
    assert 0.2 < count / (2 * EACH * len(SUBJECTS)) < 0.8


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.slow
def test_invariants_hold(subject):
    checked = 0
    for case, simulation in itertools.islice(accepted(subject, range(400 * EACH), begin), EACH):
        print(case)
        check_unless_hopeless(case, simulation)
        checked += 1
    assert checked == EACH, "too few combinations run; see tests/support/effects.py"


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.slow
def test_a_replay_from_a_recorded_state_has_the_same_jobs_and_metrics(subject):
    for case, simulation in itertools.islice(accepted(subject, range(400 * EACH), begin), max(1, EACH // 10)):
        print(case)
        log, time = case.workload, case.workload.time_at(0.6) + 5
        record = np.random.default_rng(case.seed).choice([0.0, 0, 30, 500], len(log))
        record[-1] = 500
        resumed = begin(case._replace(workload=with_columns(log, recorded_wait=record).from_recorded_state(time)))
        twin, result, whole = resumed.copy(), resumed.result(), simulation.result().metrics
        assert (result.workload.jobs_read, twin.result().attempts) == (log.jobs_read, result.attempts)
        assert result.attempts["start"].to_numpy().min() >= time
        assert not any(np.isinf(value) for value in result.metrics.values())
        for name in ("mean_wait", "utilization", "energy_joules", "useful_work", "idle_time", "lost_work"):
            assert np.isnan(whole[name]) or result.metrics[name] >= -ROUNDING, name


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
