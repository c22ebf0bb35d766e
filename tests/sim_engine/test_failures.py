"""Failures, checkpoints, replicas and corruption, against a slow model and closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import policies
from sim_engine import InputError, Simulation, Workload, read_machine, simulate
from sim_engine.effects.resilience.calendar import ALARM, Renewals
from sim_engine.reliability import best_interval, daly_interval, segment_time
from tests.support import slow_failures
from tests.support.accounts import check_account, outages_of
from tests.support.machines import MACHINES, SITES, demanding, on, submitted, with_columns
from tests.support.workloads import crowded, jobs

EASY = policies.make("easy")
PAPER = {"failures.node_mtbf": 14_400, "failures.repair": 60, "checkpoint.cost": 600, "checkpoint.restart": 600}


def alike(count, runtime, size=1, machine_size=None):
    ones = np.ones(count, int)
    return Workload.from_arrays(
        submit=0 * ones, runtime=runtime * ones, size=size * ones, machine_size=machine_size or size
    )


@pytest.fixture
def listed(tmp_path):
    def write(*rows, header="time,node,repair"):
        path = tmp_path / f"{header[-5:]}.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return str(path)

    return write


def test_a_struck_job_goes_on_from_its_checkpoint_ahead_of_later_jobs(listed):
    effects = {"failures.log": listed((250, 1, 40)), "checkpoint": {"interval": 100, "cost": 10, "restart": 5}}
    result = simulate(jobs(2, (0, 300, 2), (1, 50, 2)), EASY, effects=effects)
    assert result.attempts["start"].to_pylist() == [0, 290, 395]
    names = ("lost_work", "checkpoint_overhead", "recovery_time", "down_time", "idle_time", "interruptions")
    assert [result.metrics[name] for name in names] == [60, 40, 10, 40, 40, 1]
    assert result.estimates.tolist() == [300, 50]


@pytest.mark.parametrize("seed", range(24))
def test_equals_the_slow_model(seed, listed):
    workload, random = crowded(seed, count=12), np.random.default_rng(seed)
    rows = np.column_stack(
        [1001 + 7 * random.integers(0, 150, 40), random.integers(0, 8, 40), random.integers(1, 60, 40)]
    )
    rows = [tuple(row) for row in rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]].tolist()]
    local, spares = [(10**9, 1, 1), (8, 1, 2), (10, 2, 0)][seed % 3], seed % 4 // 2 * 2
    keys = {"interval": 30, "cost": 4, "restart": 3} | dict(
        zip(("local_interval", "local_cost", "local_restart"), local, strict=True)
    )
    effects = {"failures": {"log": listed(*rows), "spares": spares}, "checkpoint": keys}
    result = check_account(Simulation(workload, policies.make("fcfs"), effects=effects))
    expected, account = slow_failures.replay(workload, rows, 30, 4, 3, local, spares)
    assert result.metrics["interruptions"] > 0
    starts = sorted(zip(result.attempt_rows.tolist(), result.attempts["start"].to_pylist(), strict=True))
    assert starts == [(row, time) for row, job in enumerate(expected) for time in job.starts]
    assert result.jobs["end"].to_pylist() == [job.end for job in expected]
    names = {
        "useful": "useful_work",
        "lost": "lost_work",
        "checkpoint": "checkpoint_overhead",
        "recovery": "recovery_time",
    }
    names |= {"idle": "idle_time", "down": "down_time"}
    assert {key: result.metrics[name] for key, name in names.items()} == {key: account[key] for key in names}


def makespans(runtime, effects, seeds=range(12), size=1):
    return np.array(
        [simulate(alike(1, runtime, size), EASY, seed=seed, effects=effects).metrics["makespan"] for seed in seeds]
    )


def within_sampling_interval(samples, expected, precision):
    """At 99.9%, and with an interval narrow enough to mean something."""
    margin = stats.t.ppf(0.9995, len(samples) - 1) * stats.sem(samples)
    return abs(np.mean(samples) - expected) < margin < precision * expected


@pytest.mark.parametrize("size", [1, 16])
def test_a_long_job_takes_what_the_closed_form_says(size):
    """The form ignores that other nodes may fail during a repair, so many nodes are repaired at once."""
    segments, repair = 3000, 60 if size == 1 else 0
    effects = PAPER | {"failures.node_mtbf": 14_400 * size, "failures.repair": repair, "checkpoint.interval": 3600}
    each, last = segment_time(3600, np.array([600, 0]), 600, repair, 14_400)
    assert within_sampling_interval(makespans(3600 * segments, effects, size=size), (segments - 1) * each + last, 0.012)


@pytest.mark.slow
def test_without_checkpoints_a_job_starts_afresh():
    effects = {"failures.node_mtbf": 1000, "failures.repair": 60}
    samples = [
        simulate(alike(500, 1500), EASY, seed=seed, effects=effects).metrics["makespan"] / 500 for seed in range(20)
    ]
    assert within_sampling_interval(samples, 1060 * math.expm1(1.5), 0.05)


def test_a_sweep_of_the_interval_finds_dalys_optimum():
    intervals = 3766.5 * np.geomspace(0.5, 2, 7)
    times = [makespans(4e7, PAPER | {"checkpoint.interval": interval}, range(2)).mean() for interval in intervals]
    square, linear, _ = np.polyfit(np.log(intervals), times, 2)
    assert np.argmin(times) == 3
    assert math.exp(-linear / (2 * square)) == pytest.approx(best_interval(600, 14_400), rel=0.06)
    by_name = makespans(4e7, PAPER | {"checkpoint.interval": "daly"}, range(2))
    assert (
        by_name.tolist()
        == makespans(4e7, PAPER | {"checkpoint.interval": daly_interval(600, 14_400)}, range(2)).tolist()
    )


def test_intervals_follow_size_levels_and_recall():
    def intervals(**more):
        effects = {"failures.node_mtbf": 1e6, "checkpoint": {"interval": "young", "cost": 50, "local_cost": 2}} | more
        made = Simulation(jobs(16, (0, 9, 1), (0, 9, 16)), EASY, effects=effects).effects["activities"]
        return [*made.shared.interval, *made.local.interval]

    assert intervals() == pytest.approx([10_000, 2500, math.inf, math.inf])
    assert intervals(**{"alarms.recall": 0.75, "checkpoint.on_alarm": True})[:2] == pytest.approx([20_000, 5000])
    racks = {"failures.rack_size": 4, "failures.rack_mtbf": 4e6, "checkpoint.local_interval": "young"}
    assert intervals(**racks) == pytest.approx([20_000, 10_000, 2000, 500])


@pytest.mark.parametrize("shape", [0.7, 1, 2])
def test_times_between_failures_are_weibull_at_a_steady_rate(shape):
    def source():
        return Renewals(2000, 1, 100, shape, 5, 0.0, 1, "test")

    failures = source().up_to(3000)
    gaps = np.diff(failures.time[order := np.lexsort((failures.time, failures.node))])
    early = (np.diff(failures.node[order]) == 0) & (failures.time[order][:-1] < 500)
    assert (
        stats.kstest(gaps[early] - 5, stats.weibull_min(shape, scale=100 / math.gamma(1 + 1 / shape)).cdf).pvalue > 0.01
    )
    assert (failures.time < 30).sum() == pytest.approx(2000 * 30 / 105, rel=0.2)
    assert len(failures.time) == pytest.approx(2000 * 3000 / 105, rel=0.02)
    in_pieces = source()
    pieces = np.concatenate([in_pieces.up_to(time).time for time in (1, 50, 51, 900, 3000)])
    assert np.sort(pieces).tolist() == np.sort(failures.time).tolist()


def test_a_rack_fails_whole():
    effects = {"failures": {"rack_size": 4, "rack_mtbf": 500, "repair": 10}}
    simulation = Simulation(alike(100, 100, 1, 10), EASY, effects=effects).run()
    time, down = outages_of(simulation)
    settled = down[np.append(np.diff(time) > 0, True)]
    assert set(np.abs(np.diff(settled))) == {2, 4}  # the last rack has two nodes


def test_all_policies_meet_the_same_failures():
    def outages(policy, seed=0):
        effects = {"failures": {"node_mtbf": 3000, "repair": 20, "shape": 0.7}, "alarms.lead": 50}
        time, down = outages_of(
            Simulation(crowded(1, span=400), policies.make(policy), seed=seed, effects=effects).run()
        )
        return list(zip(time[time < 4500], down, strict=False))

    assert len(outages("easy")) > 10
    assert outages("easy") == outages("sjf") == outages("conservative") == outages("fault-aware") != outages("easy", 1)


def test_reservations_count_on_the_usual_repair_and_not_the_true_one(listed):
    workload = jobs(2, (0, 5, 1), (20, 10, 2), (21, 50, 1), (22, 200, 1))
    for policy in ("easy", "conservative"):
        for repair in (100, 1000):  # the median is 100 either way
            log = listed((10, 1, repair), (5000, 0, 100), (6000, 0, 100))
            starts = simulate(workload, policies.make(policy), effects={"failures.log": log}).jobs["start"].to_pylist()
            assert starts[2] == 21
            assert starts[3] >= 110
            assert starts[1] == 10 + repair


def test_a_job_that_never_gets_through_is_given_up_on():
    result = check_account(
        Simulation(jobs(2, (0, 1e6, 1), (0, 10, 2)), EASY, effects={"failures": {"node_mtbf": 100, "repair": 1}})
    )
    assert (result.metrics["jobs_abandoned"], result.metrics["jobs_killed"]) == (1, 1)
    assert (result.metrics["unfinished_work"], result.metrics["useful_work"]) == pytest.approx((1e6, 20))
    assert result.jobs["killed"].to_pylist() == [True, False]


@pytest.mark.parametrize("policy", ["fcfs", "conservative", "easy++"])
def test_a_job_for_which_enough_nodes_are_never_up_is_given_up_on(policy):
    workload = jobs(
        100, (0, 1, 1, 5, 1), (5000, 10, 100, 10, 1), (5001, 10, 100, 10, 1), (5002, 1, 1, 5, 2), (1e6, 1, 1, 5, 1)
    )
    result = simulate(workload, policies.make(policy), effects={"failures": {"node_mtbf": "1h", "repair": "1h"}})
    assert result.jobs["killed"].to_pylist() == [False, True, True, False, False]


def test_a_job_that_never_started_has_no_part_in_the_means_over_what_jobs_did(listed):
    effects = {
        "failures": {"log": listed((5, 0, 1000), (20, 0, 1000), (30, 0, 1000)), "give_up": 1},
        "power": {"node_watts": 100, "cap": 1000},
        "interference": True,
    }
    metrics = simulate(jobs(2, (0, 1, 1), (10, 10, 2)), EASY, effects=effects).metrics
    assert [metrics[name] for name in ("jobs_abandoned", "power_accuracy", "mean_groups")] == [1, 1, 1]


def test_give_up_counts_the_returns_to_a_point_after_the_first(listed):
    failures = {"log": listed(*((10 * turn, 0, 1) for turn in range(1, 9))), "give_up": 3}
    metrics = simulate(jobs(1, (0, 100, 1)), EASY, effects={"failures": failures}).metrics
    assert (metrics["jobs_abandoned"], metrics["interruptions"]) == (1, 4)


def test_a_preempted_job_keeps_its_checkpoint():
    workload = with_columns(jobs(1, (0, 300, 1), (250, 10, 1)), job_class=["capacity", "on-demand"])
    effects = {"checkpoint": {"interval": 100, "cost": 10, "restart": 5}}
    result = check_account(Simulation(workload, policies.make("class-aware"), effects=effects))
    assert (result.jobs["end"].to_pylist(), result.metrics["lost_work"]) == ([365, 260], 30)


def test_a_hard_limit_kills_a_job_that_checkpoints_have_delayed():
    effects = {"checkpoint": {"interval": 100, "cost": 10}, "delays": "kill"}
    metrics = simulate(jobs(1, (0, 300, 1, 305)), EASY, effects=effects).metrics
    assert (metrics["makespan"], metrics["jobs_killed"], metrics["unfinished_work"]) == (305, 1, 15)
    assert math.isnan(metrics["makespan_ratio"])


def test_alarms_have_their_precision_and_recall():
    effects = {
        "failures.node_mtbf": 1000,
        "failures.repair": 100,
        "alarms": {"precision": 0.4, "recall": 0.7, "lead": 50},
    }
    calendar = Simulation(alike(1, 1e5, 1, 50), EASY, effects=effects).effects["failures"].calendar
    alarms, failures = set(), set()
    for _ in range(15):
        calendar.extend()
        for time, node, kind, until in zip(calendar.time, calendar.node, calendar.kind, calendar.until, strict=True):
            (alarms if kind == ALARM else failures).add((node, until if kind == ALARM else time))
            assert kind != ALARM or until - time == pytest.approx(50)
    assert len(alarms & failures) / len(alarms) == pytest.approx(0.4, abs=0.015)
    assert len(alarms & failures) / len(failures) == pytest.approx(0.7, abs=0.015)


def test_an_alarm_triggers_a_checkpoint_only_if_it_is_worth_its_cost(listed):
    def lost(precision):
        alarms = {"file": listed((500, "n0"), header="time,node"), "precision": precision}
        keys = {"interval": "never", "cost": 100, "restart": 0, "on_alarm": True}
        effects = {"failures.log": listed((700, "n0", 1)), "alarms": alarms, "checkpoint": keys}
        return simulate(jobs(1, (0, 1000, 1)), EASY, effects=effects).metrics["lost_work"]

    assert (lost(0.21), lost(0.19)) == (100, 700)


def test_a_job_lives_until_a_process_has_no_copy(listed):
    def attempts(share, *nodes):
        effects = {
            "failures.log": listed(*((10 * (at + 1), node, 500) for at, node in enumerate(nodes))),
            "replication.share": share,
        }
        result = check_account(Simulation(jobs(8, (0, 100, 2)), EASY, effects=effects))
        return result.attempts["end"].to_pylist()[:-1], result.metrics["replica_overhead"]

    assert attempts(1, 0, 1, 0) == ([], 200)  # the twins are 0 and 2, and 1 and 3
    assert attempts(1, 0, 1, 3) == ([30], 200)
    assert attempts(0.5, 1) == ([], pytest.approx(100))
    assert attempts(0.5, 0) == ([10], pytest.approx(100))


def test_duplication_gives_the_mean_time_of_the_birthday_problem():
    pairs, mtbf = 8, 1000
    effects = {"failures": {"node_mtbf": mtbf, "repair": 0, "give_up": 4000}, "replication": True}
    attempts = simulate(alike(1, 1e5, pairs, 2 * pairs), EASY, effects=effects).attempts
    lives = (attempts["end"].to_numpy() - attempts["start"].to_numpy())[:-1]
    failures_to_stop = 1 + 4**pairs / math.comb(2 * pairs, pairs)
    assert within_sampling_interval(lives, failures_to_stop * mtbf / (2 * pairs), 0.04)


@pytest.mark.parametrize(("recall", "share", "focus"), [(0, 0, 1), (0.6, 0, 1), (0.3, 0.25, 2), (0, 1, 1)])
def test_wrong_results_are_as_likely_as_the_closed_form_says(recall, share, focus):
    count, effects = 3000, {"corruption": {"node_mtbf": 4000, "recall": recall, "focus": focus, "overhead": 0.25}}
    effects |= {"replication.share": share, "checkpoint": {"interval": 100, "cost": 1}}
    metrics = check_account(Simulation(alike(count, 800, 4, 8), EASY, effects=effects)).metrics
    noticed = 1 - (1 - share) ** focus * (1 - recall)
    assert (
        stats.binomtest(metrics["wrong_results"], count, -math.expm1(-4 / 4000 * 1000 * (1 - noticed))).pvalue > 0.001
    )
    assert metrics["useful_work"] == pytest.approx(count * 4 * 1000)
    computing = (metrics["useful_work"] + metrics["lost_work"] / (1 + share)) / 4000
    assert metrics["interruptions"] == pytest.approx(computing * noticed, rel=0.07)


def test_false_alarms_roll_back_too():
    effects = {"corruption": {"node_mtbf": 1e20, "false_alarm_every": 1000}}
    samples = [
        simulate(alike(300, 1000), EASY, seed=seed, effects=effects).metrics["makespan"] / 300 for seed in range(20)
    ]
    assert within_sampling_interval(samples, 1000 * math.expm1(1), 0.04)


EVERYTHING = {
    "failures": {"node_mtbf": 500, "repair": 6, "shape": 0.7, "rack_size": 2, "rack_mtbf": 9000, "spares": 1},
    "alarms.lead": 15,
    "checkpoint": {
        "interval": 31,
        "cost": 2,
        "node_bytes": "4M",
        "local_interval": 11,
        "local_cost": 1,
        "on_alarm": True,
    },
    "corruption": {"node_mtbf": 400, "recall": 0.7, "overhead": 0.1},
    "io": {"bandwidth": "40M", "period": 17, "fraction": 0.2},
}


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm", "class-aware", "genetic"])
@pytest.mark.parametrize("machine", [*MACHINES, "named nodes", "several partitions"])
def test_the_account_holds_on_every_machine(machine, policy):
    seed = len(machine) + len(policy)
    log = submitted(seed, 30) if machine in SITES else demanding(seed)
    workload = on(log, (MACHINES | SITES)[machine] | {"preemption": {"saves_every": 7}})[0]
    effects = EVERYTHING | {"checkpoint.stagger": seed % 2 == 1}
    whole = check_account(Simulation(workload, policies.make(policy), seed=seed, effects=effects))
    assert whole.metrics["interruptions"] > 0
    paused = Simulation(workload, policies.make(policy), seed=seed, effects=effects).run(until=1300)
    assert paused.copy().result().attempts == whole.attempts


def test_a_shared_node_strikes_all_its_jobs(listed):
    machine = read_machine({"nodes": {"a": {"count": 2, "cores": 2, "shared": True}}})
    workload = jobs(4, (0, 100, 1), (0, 100, 1), (0, 100, 1)).on(machine)
    result = simulate(workload, EASY, effects={"failures.log": listed((10, 0, 500))})
    assert result.jobs["start"].to_pylist() == [10, 100, 0]
    assert result.metrics["down_time"] == 2 * 190


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"failures": True}, "failures: say when nodes fail"),
        ({"failures.node_mtfb": 5}, "failures.node_mtfb: unknown key. Did you mean 'node_mtbf'"),
        ({"failure.node_mtbf": 5}, "failure: unknown key. Did you mean 'failures'"),
        ({"failures.node_mtbf": "soon"}, "failures.node_mtbf: 'soon' is not a duration"),
        ({"failures.rack_size": 4}, "both 'rack_size' and 'rack_mtbf'"),
        ({"failures": {"node_mtbf": 1, "repair": 0}}, "over 20,000,000 nodes would fail"),
        ({"failures": {"node_mtbf": 9, "system": 2}}, "failures.system: .* needs failures.log"),
        ({"failures.log": "absent.csv"}, "failures.log: absent.csv cannot be read"),
        ({"checkpoint.cost": 5}, "checkpoint.interval: it needs the effect 'failures' or"),
        ({"checkpoint.interval": 0}, "checkpoint.interval: 0 must be young, daly, never"),
        ({"checkpoint": {"interval": 9, "node_bytes": "1G"}}, "checkpoint.node_bytes: .* Set io.bandwidth"),
        ({"checkpoint": {"interval": 9, "on_alarm": True}}, "checkpoint.on_alarm: it needs the effect 'alarms'"),
        ({"alarms": True}, "alarms: it needs the effect 'failures'"),
        ({"replication": True}, "replication: it needs the effect 'failures' or"),
        ({"corruption.recall": 0.5}, "corruption.node_mtbf: this key is required"),
        ({"delays": "kill"}, "delays: it is kill, but no effect is on"),
    ],
)
def test_bad_settings(effects, message):
    with pytest.raises(InputError, match=message):
        simulate(jobs(8, (0, 1e7, 1)), EASY, effects=effects)
