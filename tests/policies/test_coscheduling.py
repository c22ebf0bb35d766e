"""The effect `contention`, on shared nodes and in pairs, and the policies that pair jobs."""

import gzip

import numpy as np
import pytest

import policies
from policies.sharing.forecasts import _predict, new_learner
from policies.sharing.matching import Matching, match
from sim_engine import InputError, Simulation, evalys_table, generate_workload, read_machine, simulate
from sim_engine.effects.contention.monitor import new_monitor
from sim_engine.effects.contention.traits import PRESSURES, SENSITIVITIES, traits
from sim_engine.effects.settings import read_effects
from tests.support.machines import MACHINES, SHARED, demanding, on, with_columns
from tests.support.slow_sharing import SlowCoschedule, best_matching, slowdown
from tests.support.workloads import crowded, jobs, peak_use, starts, untied

ON = {"contention": True}
MODELS = ["threshold", "smooth", "queueing"]
BLIND, ORACLE = (policies.make(backfill=f"{kind}-coschedule") for kind in ("blind", "oracle"))


def with_traits(workload, seed):
    pressure, sensitivity = np.random.default_rng(seed).random((2, len(workload), 3))
    columns = dict(zip(PRESSURES + SENSITIVITIES, [*pressure.T.copy(), *sensitivity.T.copy()], strict=True))
    return with_columns(workload, **columns), pressure, sensitivity


def pressing(workload, pressure, sensitivity):
    return with_columns(workload, io_pressure=pressure, io_sensitivity=sensitivity)


def times(result):
    return result.jobs["start"].to_pylist(), result.jobs["end"].to_pylist()


def test_matching_equals_enumeration_for_ten_jobs():
    random, matching = np.random.default_rng(0), Matching.zeros(1024)
    for case in range(200):
        rows = random.integers(1, 10)
        weight = random.integers(1, 4, (10 - rows, rows)) if case % 2 else random.lognormal(8, 3, (10 - rows, rows))
        weight = weight * (random.random(weight.shape) < random.random())
        matching.rows, matching.columns, matching.weight[: weight.size] = rows, 10 - rows, weight.ravel()
        match(matching)
        pairs = [(column, row) for row, column in enumerate(matching.column_of[:rows]) if column >= 0]
        assert len(dict(pairs)) == len(pairs)
        assert all(weight[pair] > 0 for pair in pairs)
        edges = {(row, rows + column): value for (column, row), value in np.ndenumerate(weight) if value}
        assert sum(weight[pair] for pair in pairs) == pytest.approx(best_matching(edges)[0], rel=1e-12)


def test_a_pair_by_hand():
    # Together the first runs at 1/1.25 and the second at 1/1.5. The first ends at 125, when the second has 350/3 left.
    workload = pressing(jobs(4, (0, 100, 4), (0, 200, 2), (10, 10, 2)), [1, 0.5, 0], [0.5, 1, 0])
    result = simulate(workload, policies.make(backfill="oracle-coschedule", **{"backfill.tolerance": 1.5}), effects=ON)
    assert times(result) == ([0, 0, 125], [125, pytest.approx(125 + 350 / 3), 135])
    assert result.attempts.filter(np.array(result.attempt_rows < 2))["size"].to_pylist() == [2, 2]
    expected = {"max_contention_slowdown": 1.5, "sharing_rate": 2 / 3, "over_tolerance_rate": 1 / 3, "corun_error": 0}
    expected["mean_contention_slowdown"] = (1.25 + (125 + 350 / 3) / 200 + 1) / 3
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert times(simulate(workload, ORACLE, effects=ON))[0][1] == 100


@pytest.mark.parametrize("model", MODELS)
def test_pairs_against_the_slow_model(model):
    policy = policies.make("easy", {"backfill": "oracle-coschedule", "backfill.window": 4, "backfill.tolerance": 1.6})
    for seed in range(10):
        workload, u, s = with_traits(untied(seed), seed)
        result = simulate(workload, policy, effects={"contention.model": model})
        slow = SlowCoschedule(workload, lambda job, other, u=u, s=s: slowdown(model, u[job], s[job], u[other]), 4, 1.6)
        assert np.array(times(result)) == pytest.approx(np.array(slow.run()))
        assert result.metrics["sharing_rate"] > 0.1
        assert peak_use(result.attempts) <= workload.machine_size


def test_blind_pairing_is_the_oracle_of_a_world_without_contention():
    workload, calm = untied(0), {"contention.sensitivity": 0}
    assert times(simulate(workload, BLIND, effects=calm)) == times(simulate(workload, ORACLE, effects=calm))
    assert simulate(workload, BLIND, effects=ON).metrics["max_contention_slowdown"] > 1.3


@pytest.mark.parametrize("model", MODELS)
def test_zero_pressure_gives_solo_times(model):
    effects, plain = {"contention.model": model, "contention.pressure": 0}, untied(1)
    for workload, name in ((plain, "coschedule"), (on(plain, {"nodes": SHARED})[0], "easy")):
        result = simulate(workload, policies.make(name), effects=effects)
        assert np.diff(times(result), axis=0)[0] == pytest.approx(workload.runtime)
        assert result.metrics["sharing_rate"] > 0.3
        assert result.metrics["max_contention_slowdown"] == 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["easy", "conservative"])
@pytest.mark.parametrize("stated", [True, False])
def test_on_shared_nodes_a_job_does_its_work_at_the_pace_of_its_worst_node(model, name, stated):
    workload = untied(2, machine_size=20)
    if stated:
        workload, u, s = with_traits(workload, 2)
    else:
        u, s = (traits(workload, columns, "user", 0.1, 0) for columns in (PRESSURES, SENSITIVITIES))
    nodes = {"a": {"count": 3, "cores": 4, "shared": True}, "b": {"count": 2, "cores": 8, "shared": True}}
    workload = workload.on(read_machine({"nodes": nodes}))
    run = Simulation(workload, policies.make(name), effects={"contention.model": model})
    result, claims = run.result(), run.state.ledger.claims
    places = [set(claims.counter[first:stop] - 1) for first, stop in zip(claims.first, claims.stop, strict=True)]

    def pressure(job, node):
        cores = -(-workload.size[job] // len(places[job]))
        return u[job] if stated else np.minimum(1, u[job] * 2 * cores / (4 if node < 3 else 8))

    (start, end), done, worst = np.array(times(result)), np.zeros(len(workload)), 1
    edges = np.unique([start, end])
    for begin, seconds in zip(edges, np.diff(edges), strict=False):
        running = np.flatnonzero((start <= begin) & (begin < end))
        for job in running:
            others = {n: [pressure(j, n) for j in running if j != job and n in places[j]] for n in places[job]}
            slowest = max(slowdown(model, pressure(job, n), s[job], sum(others[n], np.zeros(3))) for n in others)
            done[job], worst = done[job] + seconds / slowest, max(worst, slowest)
    assert done == pytest.approx(workload.runtime)
    assert result.metrics["max_contention_slowdown"] == pytest.approx(worst)
    assert result.metrics["mean_contention_slowdown"] == pytest.approx(np.mean((end - start) / workload.runtime))
    assert worst > 1.05


def test_an_interrupted_job_leaves_its_node():
    workload = pressing(jobs(2, (0, 100, 1), (1, 100, 1), (21, 30, 1)), [1, 1, 0], [1, 0, 0])
    workload = with_columns(workload, job_class=["capability", "capacity", "on-demand"])
    workload = workload.on(read_machine({"nodes": {"a": {"count": 1, "cores": 2, "shared": True}}}))
    # The first does 1 s alone, 10 s by 21, 30 s by 51 and 50 s by 151.
    assert times(simulate(workload, policies.make("class-aware"), effects=ON))[1] == [160, 151, 51]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_job_takes_over_from_a_partner_that_is_interrupted(failing):
    rows = [(0, 100, 4), (0, 100, 4)]
    rows[failing] = (0, 30, 4, 500)  # planned to end later, so it holds the processors
    columns = {"workflow": ["w", "w"], "depends_on": ["", ""], "failures": [failing == 0, failing == 1]}
    workload = with_columns(jobs(4, *rows), **columns | {"failures": np.array(columns["failures"], int)})
    run = Simulation(workload, BLIND, effects={"contention.pressure": 0})
    assert run.run(until=10).state.size.tolist() == [4 * (job == failing) for job in (0, 1)]
    result = run.result()
    assert (result.jobs["end"][failing].as_py(), result.jobs["end"][1 - failing].as_py()) == (60, 100)
    assert result.metrics["utilization"] == 1
    assert len(evalys_table(result)) == len(result.attempts)


@pytest.mark.parametrize("pools", [{}, {"burst_buffer": 10}])
def test_the_oracle_never_delays_the_head_nor_passes_the_limit(pools):
    for seed in range(10):
        workload = untied(seed)
        buffer = np.random.default_rng(seed).choice([0, 3, 6], 50) * bool(pools)
        workload = with_columns(workload, burst_buffer=buffer).on(read_machine({"pools": pools}))
        run = Simulation(workload, ORACLE, effects=ON, seed=seed)
        state, promised = run.state, {}
        for time in np.unique([workload.submit, run.copy().result().jobs["end"]]):
            run.run(until=time)
            if state.queue.count:
                job, shadow = state.selector.head.job, state.selector.head.shadow
                assert shadow <= promised.get(job, np.inf) + 1e-6
                promised[job] = shadow
            assert buffer[state.running[: state.running_count]].sum() <= 10
        assert promised
        assert all(state.start[job] <= time + 1e-6 for job, time in promised.items())
        assert 1 < run.result().metrics["max_contention_slowdown"] <= 1.3


def test_the_processors_follow_the_later_planned_end():
    # The first is planned to end at 50 and the second at 80, until the first outlives its plan.
    workload = jobs(4, (0, 100, 4), (0, 70, 4, 160), (1, 10, 4))
    policy = policies.make("easy", {"backfill": "blind-coschedule", "estimate": "scaled", "estimate.factor": 0.5})
    run = Simulation(workload, policy, effects={"contention.pressure": 0})
    assert run.run(until=40).state.size[:2].tolist() == [0, 4]
    assert run.run(until=60).state.size[:2].tolist() == [4, 0]
    assert run.state.selector.head.shadow == 100


def test_corrections_and_hard_limits_keep_the_books():
    for seed in range(6):
        workload, effects = crowded(seed, span=60), read_effects(ON | {"delays": "kill" if seed % 2 else "stretch"})
        policy = policies.make("coschedule", {"estimate": "last-two", "correct": "stepwise", "backfill.tolerance": 2})
        result = simulate(workload, policy, effects=effects)
        assert peak_use(result.attempts) <= workload.machine_size
        area = np.minimum(workload.runtime, workload.limit) @ workload.size / workload.machine_size
        assert result.metrics["makespan"] >= area / effects.bound_factors(workload, 0).jobs_per_processor


@pytest.mark.parametrize("model", MODELS)
def test_the_learner_beats_blind_pairing_and_its_bound_covers(model):
    workload, effects = generate_workload(6000, 64, load=1.0, users=40, seed=1), {"contention.model": model}
    later = workload.window(workload.time_at(0.5), np.inf, warmup=np.inf)
    learnt, blind = (
        simulate(later, policy, effects=effects).metrics for policy in (policies.make("coschedule"), BLIND)
    )
    assert learnt["sharing_rate"] > 0.02
    assert learnt["corun_coverage"] > 0.9
    assert learnt["corun_error"] < 0.1
    assert (
        learnt["over_tolerance_rate"] / learnt["sharing_rate"]
        < 0.2 * blind["over_tolerance_rate"] / blind["sharing_rate"]
    )


def test_the_learner_carries_over_to_pairs_that_it_has_not_seen():
    random = np.random.default_rng(0)
    pressure, sensitivity = random.random((2, 30, 3))
    own, other = random.integers(0, 30, (2, 6000))
    seen = (own + other) % 5 > 0
    true = np.array(
        [slowdown("threshold", pressure[a], sensitivity[a], pressure[b]) for a, b in zip(own, other, strict=True)]
    )
    monitor = new_monitor(np.arange(30), 30, (own[seen], other[seen], true[seen]))
    monitor.pressure = pressure.ravel()
    learner = new_learner(monitor, 0.05)
    predicted = [(_predict(learner, a, b), learner.expected)[1] for a, b in zip(own[~seen], other[~seen], strict=True)]
    assert np.abs(predicted - true[~seen]).mean() < 0.25 * np.abs(true - true.mean()).mean()


def test_trials_teach_what_a_pair_is_like():
    rows = [(0, 100, 4, 100, 1), (0, 100, 4, 100, 2)]
    workload = jobs(4, *((1000 * turn, *row[1:]) for turn in range(8) for row in rows))
    for sensitivity, paired in ((0.1, [True] * 8), (0.9, [True] + [False] * 7)):
        log = pressing(workload, [1.0] * 16, [sensitivity] * 16)
        begun = starts(log, "coschedule", {"backfill.explore": 1}, effects=ON)
        assert np.equal(begun[::2], begun[1::2]).tolist() == paired
    assert starts(log, "coschedule", {"backfill.explore": 0, "backfill.tolerance": 1.1}, effects=ON) == starts(log)


def test_jobs_of_an_application_resemble_each_other_in_every_window():
    workload = generate_workload(2000, 64, users=20)
    drawn = traits(workload, PRESSURES, "user", 0.1, 3)
    spread = [np.log(drawn[workload.user_number == user]).std(axis=0) for user in range(5)]
    assert np.mean(spread) == pytest.approx(0.1, rel=0.2)
    assert np.log(drawn).std() > 0.5
    later = workload.split(0.5)[1]
    assert (traits(later, PRESSURES, "user", 0.1, 3) == drawn[-len(later) :]).all()
    with_programs = with_columns(workload, executable=np.arange(2000) % 3)
    assert read_effects(ON).settled(with_programs).notes(with_programs) == [
        "contention: the jobs' pressures and sensitivities are synthetic, drawn per executable"
    ]


@pytest.fixture
def table(tmp_path):
    def write(content, **keys):
        (tmp_path / "coruns.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        keys = {"model": "table", "measurements": str(tmp_path / "coruns.csv")} | keys
        return {"contention": keys}

    return write


@pytest.mark.parametrize(
    "content",
    [
        "application,partner,slowdown\nann,bob,1.4\nann,bob,1.6\nbob,ann,0.98\n",
        gzip.compress(
            "\ufeffOur runs\r\n\r\nApp;Partner;Solo time;Joint time\r\nann;bob;1h;90m\r\nbob;ann;5;5\r\n".encode(),
            mtime=0,
        ),
    ],
)
def test_a_table_as_the_truth(table, content):
    workload = jobs(1, (0, 100, 1), (0, 300, 1), (1000, 100, 1), (1000, 100, 1))
    workload, effects = with_columns(workload, user_name=["ann", "bob", "ann", "eve"]), table(content)
    assert times(simulate(workload, BLIND, effects=effects))[1] == pytest.approx([150, 300, 1125, 1125])
    notes = " ".join(read_effects(effects).settled(workload).notes(workload))
    assert "25.0% of the jobs" in notes
    assert "7 of 9 ordered pairs" in notes


def test_a_table_as_training_data(table):
    rows = [f"{a},{b}.0,{1.05 if (a, b) in ((1, 2), (2, 1)) else 1.8}\n" for a in (1, 2, 3) for b in (1, 2, 3)]
    content = "application,partner,slowdown\n" + "".join(rows * 40)
    for partner, pretrain, begins in ((2, True, 0), (3, True, 100), (3, False, 0)):
        workload = jobs(1, (0, 100, 1, 100, 1), (0, 100, 1, 100, partner))
        assert starts(workload, "coschedule", effects=table(content, pretrain=pretrain)) == [0, begins]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("application,slowdown\na,1\n", {}, "no column partner"),
        ("application,partner,solo\na,b,1\n", {}, "needs the column slowdown, or both"),
        ("application,partner,slowdown\na,b,1\na,b,0.2\n", {}, "line 3: slowdown is .*from 0.5 to 100"),
        ("application,partner,slowdown\na,b,\n", {}, "line 2: .*not a positive number"),
        ("application,partner,slowdown\na,,1\n", {}, "line 2: .*names no application"),
        ("", {"measurements": None}, "contention.model: it is table, but"),
        ("application,partner,slowdown\na,b,1\n", {"pressure": 2}, "contention.pressure: it is 2"),
        ("application,partner,slowdown\na,b,1\n", {"model": "smooth", "pretrain": False}, "nothing reads"),
        ("application,partner,slowdown\na,b,1\n", {"application": "executable"}, "no such column"),
    ],
)
def test_bad_tables_and_keys(table, content, keys, message):
    with pytest.raises(InputError, match=message):
        simulate(untied(0), BLIND, effects=table(content, **keys))


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="backfill=coschedule needs the effect 'contention'"):
        starts(untied(0), "coschedule")
    with pytest.raises(InputError, match="job 1 has io_pressure 40"):
        starts(pressing(jobs(1, (0, 1, 1)), [40], [1]), effects=ON)
    for machine, message in (
        ("shared nodes", "coschedule cannot be used with a machine with"),
        ("limits", "max_in_use"),
    ):
        with pytest.raises(InputError, match=message):
            starts(on(demanding(0), MACHINES[machine])[0], "coschedule", effects=ON)
    with pytest.raises(InputError, match="resize=malleable cannot be used with backfill=coschedule"):
        starts(untied(0), "coschedule", {"resize": "malleable"}, effects=ON | {"malleability": True})


def test_one_shared_node_stretches_phases_by_demand_over_capacity():
    workload = pressing(jobs(9, *[(0, 100, 3)] * 3), [0.5, 0.75, 0.75], [0.3] * 3)
    workload = workload.on(read_machine({"nodes": {"all": {"count": 1, "cores": 9, "shared": True}}}))
    assert times(simulate(workload, policies.make("easy"), effects=ON))[1] == pytest.approx([70 + 30 * 2] * 3)


def test_alignment_ranks_backfill_candidates_and_spare_bandwidth_gives_easy():
    # The second job is the head. Two processors and most of the network are free, but little I/O.
    workload = jobs(8, (0, 100, 6), (1, 10, 8), (1, 10, 2), (1, 10, 2))
    workload = with_columns(workload, io=[7, 0, 3, 0], network=[0, 0, 0, 2]).on(
        read_machine({"pools": {"io": 10, "network": 10}})
    )
    assert starts(workload) == [0, 100, 1, 11]
    assert starts(workload, "easy", {"backfill.order": "alignment"}) == [0, 100, 11, 1]
    for plain in map(crowded, range(5)):
        log = with_columns(plain, io=plain.runtime, network=plain.limit)
        assert starts(log.on(read_machine({"pools": {"io": 1e6, "network": 1e6}}))) == starts(plain)
