"""Power caps under every policy, and the policies that mind power and price."""

import itertools
import json
import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import policies
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from policies.registry import PRESETS
from sim_engine import InputError, Simulation, read_machine, write_workload
from sim_engine.base.units import DAY, HOUR
from sim_engine.effects.energy.profiles import safe_watts, welch_p
from sweeps.loading import reload_plan
from sweeps.report.contrasts import against_baselines
from sweeps.report.entries import Results
from tests.policies.test_conformance import CASES
from tests.support.effects import effects_for
from tests.support.energy import by_second, drawing, run, write_rows
from tests.support.machines import MACHINES, demanding, with_columns
from tests.support.studies import run_here, tables, write_study
from tests.support.workloads import crowded, jobs

EXACT = {"profiles": "exact"}
THREE_TO_ONE = {"off_peak": 1, "peak": 3}


def hungry(log, seed):
    """Its clock begins shortly before noon."""
    watts = np.random.default_rng(seed).integers(20, 100, len(log))
    return replace(drawing(log, watts), local_epoch=11.5 * HOUR)


def starts(result):
    return result.jobs["start"].to_pylist()


def keeps_sizes_and_needs_only_energy(preset):
    settings = policies.make(preset).settings
    needs = {key.partition(".")[0] for key in effects_for(policies.make(preset))}
    return (
        settings.keys().isdisjoint({"allocate", "resize", "test_runs"})
        and preset != "batch-list"
        and needs <= {"power", "price"}
    )


@pytest.mark.parametrize("name", list(filter(keeps_sizes_and_needs_only_energy, PRESETS)))
def test_exact_profiles_never_break_the_cap(name, tmp_path):
    log = hungry(crowded(5, span=120), 5)
    if "rank" in name or name == "catbatch":
        log = drawing(with_columns(replace(crowded(5), local_epoch=0.0), workflow=["a"] * 40, depends_on=[""] * 40), 38)
    log = with_columns(log, job_class=np.resize(["capacity", "on-demand", ""], 40))
    log = log.on(read_machine({"preemption": {"saves_every": 0}})) if name == "round-robin" else log
    file = write_rows(tmp_path / "cap.csv", "time,cap", [(1300, 310), (1600, 600), (2000, 350), (2500, 500)])
    clock = np.arange(20_000) + log.submit[0]
    minute = (clock + log.local_epoch) // 60
    for keys, cap in (
        ({"cap": 420}, clock * 0 + 420),
        (
            {"cap": 500, "peak_cap": 310, "peak_hours": "11:55-12:05"},
            np.where((minute >= 715) & (minute < 725), 310, 500),
        ),
        (
            {"cap": 450, "cap_file": file},
            np.array([450, 310, 600, 350, 500])[np.searchsorted([1300, 1600, 2000, 2500], clock, "right")],
        ),
    ):
        result = run(log, *CASES[name], power=EXACT | keys | {"idle_watts": 10}, price=THREE_TO_ONE)
        assert (result.metrics["time_above_cap"], result.metrics["cap_excess_watts"]) == (0, 0)
        assert len(result.jobs) + result.metrics["jobs_refused"] == 40
        if name != "dvfs":
            watts = by_second(result, 10)
            assert (watts <= cap[: len(watts)]).all()
            assert watts.sum() == result.metrics["energy_joules"]


@pytest.mark.parametrize("name", ["easy", "conservative", "replan", "slurm", "genetic"])
@pytest.mark.parametrize("seed", range(3))
def test_a_constant_cap_is_a_pool_of_watts(name, seed):
    """The pools' ledgers are another implementation of reservations, held to a slow model of their own."""
    log = hungry(crowded(seed, span=60), seed)
    name, settings = ("easy", {"backfill.depth": 3}) if name == "genetic" else (name, None)
    pooled = run(log.on(read_machine({"pools": {"power": 380}})), name, settings)
    assert starts(run(log, name, settings, power=EXACT | {"cap": 380})) == starts(pooled)


@pytest.mark.parametrize("name", ["easy", "conservative", "slurm", "power-cap", "mcts", "random-agent", "genetic"])
@pytest.mark.parametrize("machine", [{}, {"maintenance": {"start": "9d", "duration": 1}}])
def test_a_stream_of_small_jobs_cannot_take_reserved_power(name, machine):
    log = jobs(10, (0, 100, 1), (1, 10, 1), *[(2 + 40 * at, 150, 1) for at in range(20)])
    log = drawing(log, [50, 90] + [20] * 20).on(read_machine(machine))
    settings = {"power-cap": {"backfill.patience": 0}, "random-agent": {"backfill.starvation": 0}}.get(name, {})
    if name == "mcts":
        settings = {"backfill.starvation": 0, "backfill.iterations": 2}
    assert starts(run(log, name, settings, power=EXACT | {"cap": 100}))[1] == 100
    assert starts(run(log, "first-fit", power=EXACT | {"cap": 100}))[1] > 800


@pytest.mark.parametrize("machine", ["whole nodes", "shared nodes", "speeds", "pools"])
@pytest.mark.parametrize("name", ["easy", "conservative", "dvfs", "power-cap", "slurm", "class-aware"])
def test_everything_at_once_ends_and_keeps_the_cap(machine, name):
    log = replace(demanding(3), local_epoch=11.6 * HOUR).on(read_machine(MACHINES[machine]))
    power = {"node_watts": 100, "idle_watts": 10, "spread": 0.6}
    if machine in ("whole nodes", "pools"):
        power |= {"off_after": 15, "boot_time": 7, "boot_watts": 90}
    peak = run(log, power=power).metrics["peak_watts"]
    power |= {"cap": 0.8 * peak, "peak_cap": 0.55 * peak, "peak_hours": "12-12:10"}
    for profiles in ("exact", "peak"):
        assert run(log, name, power=power | {"profiles": profiles}).metrics["time_above_cap"] == 0
    simulation = Simulation(log, policies.make(name), effects={"power": power | {"cap_announced": False}})
    twin = simulation.run(until=log.time_at(0.5)).copy()
    assert simulation.result().power == twin.result().power


@pytest.mark.parametrize("name", ["easy", "conservative"])
def test_a_drop_is_foreseen_or_measured_or_met_by_slowing_down(name, tmp_path):
    log = drawing(jobs(2, (0, 100, 1), (0, 100, 1), (60, 5, 1)), 100)
    power = {"cap_file": write_rows(tmp_path / "cap.csv", "time,cap (kW)", [(50, 0.15), (80, "")]), "static_share": 0}
    assert starts(run(log, name, power=power)) == [0, 80, 100]
    metrics = run(log, name, power=power | {"cap_announced": False}).metrics
    assert (metrics["time_above_cap"], metrics["cap_excess_watts"]) == (30, 50)
    result = run(log.window(0, 1), name, {"throttle": "dvfs"}, power=power | {"cap_announced": False})
    assert result.power["watts"].to_pylist() == pytest.approx([200, 200 * 0.9**3, 200])
    assert result.jobs["end"].to_pylist() == pytest.approx([103, 103])


def test_jobs_that_can_never_fit_are_set_aside_and_count_as_unfinished():
    rows = [(0, 5, 4), (1, 5, 1), (10, 7, 4), (11, 5, 1), (12, 13 * HOUR, 2), (13, 5, 2), (30, 5, 4), (31, 5, 1)]
    log = with_columns(jobs(4, *rows), depends_on=["", "", "", "3", "", "", "", ""]).on(
        read_machine({"dependencies": True})
    )
    result = run(log.window(10, 20, 20, 20), power={"node_watts": 10, "cap": 35, "peak_cap": 15})
    assert result.jobs.filter(result.jobs["measured"])["job_id"].to_pylist() == [4, 6]
    assert (result.workload.set_aside, result.workload.jobs_read) == ({"above_power_cap": 4}, 8)
    names = ("jobs_refused", "unfinished_work", "unfinished_work_large", "jobs_killed")
    assert [result.metrics[name] for name in names] == [2, 28 + 26 * HOUR, 28 + 26 * HOUR, 0]
    with pytest.raises(InputError, match=r"no job can ever start \(above_power_cap: 8\)"):
        run(log, power={"node_watts": 10, "cap": 5})
    with pytest.raises(InputError, match="the task 1, of size 4, can never start"):
        run(with_columns(log, workflow=["a"] * 8), power={"node_watts": 10, "cap": 35})


@pytest.mark.parametrize("name", ["fcfs", "easy", "conservative", "slurm"])
def test_a_job_that_misses_its_last_chance_is_killed(name, tmp_path):
    power = EXACT | {"cap_file": write_rows(tmp_path / "cap.csv", "time,cap", [(100, 50)])}
    metrics = run(drawing(jobs(1, (0, 90, 1), (1, 20, 1), (2, 20, 1)), [10, 80, 10]), name, power=power).metrics
    assert [metrics[name] for name in ("jobs_killed", "unfinished_work", "time_above_cap")] == [1, 20, 0]


@pytest.mark.parametrize("name", ["fcfs", "easy", "conservative", "power-cap"])
def test_an_overestimate_stalls_nothing_and_an_underestimate_is_measured(name):
    log = drawing(jobs(4, *[(0, 10, 2, 10, 1)] * 5, *[(50, 10, 2, 10, 1)] * 2), [10] * 5 + [30] * 2)
    result = run(log, name, power={"node_watts": 10, "max_watts": 1000, "cap": 100})
    assert starts(result) == [0, 10, 20, 30, 30, 50, 50]
    assert (result.metrics["time_above_cap"], result.metrics["cap_excess_watts"]) == (10, 20)
    assert result.metrics["power_accuracy"] == pytest.approx((5 + 2 / 3) / 7)


def test_welch_agrees_with_scipy():
    random = np.random.default_rng(0)
    for _ in range(100):
        old, new = random.normal(0, random.random(), random.choice([3, 9, 3000])), random.normal(0.5, 0.5, 3)
        ours = welch_p(new.mean() - old.mean(), old.var(ddof=1), len(old), new.var(ddof=1), 3)
        assert max(ours, 0.003) == pytest.approx(
            max(stats.ttest_ind(old, new, equal_var=False).pvalue, 0.003), abs=1e-4
        )


def test_profiles_pool_or_restart_and_fall_back_from_application_to_user_to_project():
    watts = [50, 52, 54, 51, 55, 56, 20, 21, 22]
    others = [(999, 1, 1, 1, 1), (999, 1, 2, 1, 1), (999, 1, 1, 1, 2), (999, 1, 1, 1, 3)]
    log = jobs(
        2, *[(10 * at, 1, 1, 1, 1) for at in range(9)], (95, 1, 1, 9, 1), (96, 1, 1, 9, 1), (97, 1, 1, 9, 1), *others
    )
    log = with_columns(drawing(log, [*watts, 70, 70, 70, 1, 1, 1, 1]), account=["a"] * 15 + ["b"])
    simulation = Simulation(log, policies.make(), effects={"power": {"node_watts": 50, "max_watts": 99, "cap": 999}})
    profiles = simulation.state.effects[0].profiles
    for until, sample in ((15, None), (45, watts[:3]), (75, watts[:6]), (85, watts[6:])):
        simulation.run(until=until)
        expected = np.mean(sample) + 2 * np.std(sample, ddof=1) if sample else 99
        assert safe_watts(profiles, 12) == pytest.approx(expected)
    simulation.run(until=99)
    assert [safe_watts(profiles, job) for job in range(12, 16)] == [23, 70, 70, 99]


@pytest.mark.parametrize("goal", ["cap", "peak", "off-peak"])
def test_the_knapsack_equals_enumeration(goal):
    random = np.random.default_rng(1)
    for count in [*random.integers(2, 11, 25), 15]:
        size, watts = random.integers(1, 9, count), random.integers(11, 60, count)
        log = replace(
            drawing(jobs(20, *[(0, 10, own) for own in size]), watts), local_epoch=(goal == "peak") * 12.0 * HOUR
        )
        subsets = np.array(list(itertools.product([1, 0], repeat=count)))  # those with earlier jobs first
        nodes, added, total = subsets @ size, subsets @ (size * (watts - 10)), subsets @ (size * watts)
        worth = {"cap": nodes * 1e6 - added - 1e9 * (added > 400), "peak": nodes * 1e6 - total, "off-peak": total}[goal]
        name, cap = ("power-cap", {"cap": 600}) if goal == "cap" else ("price-aware", {})
        result = run(log, name, power=EXACT | cap | {"idle_watts": 10}, price=THREE_TO_ONE)
        chosen, best = np.equal(starts(result), 0), subsets[np.where(nodes <= 20, worth, -np.inf).argmax()]
        if goal == "off-peak":
            assert chosen @ (size * watts) == best @ (size * watts)
        else:
            assert chosen.tolist() == best.tolist()


@pytest.mark.parametrize("settings", [{}, {"backfill.greedy": True}, {"backfill.carbon": True}])
def test_the_bill_falls_from_2400_to_1440(settings):
    log = replace(drawing(jobs(1, (0, 12 * HOUR, 1), (0, 12 * HOUR, 1)), [60, 20]), local_epoch=12 * HOUR)
    key, metric = ("carbon", "carbon_kg") if "backfill.carbon" in settings else ("price", "energy_cost")
    bills = [
        run(log, *policy, power=EXACT, **{key: THREE_TO_ONE}).metrics[metric]
        for policy in (("easy",), ("price-aware", settings))
    ]
    assert np.multiply(bills, 1e6) == pytest.approx([2400, 1440])


@pytest.mark.parametrize(("key", "ahead"), [("price", 11), ("carbon", 0)])
def test_dear_hours_go_by_what_is_published(tmp_path, key, ahead):
    values = np.random.default_rng(0).integers(-50, 200, 96)
    file = write_rows(tmp_path / "p.csv", "time,value", zip(9000 * DAY + HOUR * np.arange(96), values, strict=True))
    log = replace(jobs(1, (0, 80 * HOUR, 1)), local_epoch=9000 * DAY)
    settings = {"throttle": "dvfs", "throttle.dear": 0.5, "throttle.carbon": key == "carbon"}
    power = {"node_watts": 8, "static_share": 0, "cpu_bound": 0}
    series = run(log, "easy", settings, power=power, **{key: {"file": file, "zone": "UTC"}}).power.to_pydict()
    watts = np.repeat(series["watts"], (np.subtract(series["end"], series["start"]) / HOUR).astype(int))
    dear = [values[hour] > values[max(0, hour + ahead - 24) : hour + ahead].mean() for hour in range(1, 80)]
    assert watts[1:].tolist() == np.where(dear, 1, 8).tolist()


@pytest.mark.parametrize("static", [0.2, 0.5, 0.9])
def test_energy_is_least_at_the_frequency_of_the_closed_form(static):
    levels, power = np.arange(30, 101) / 100, {"node_watts": 100, "static_share": static}
    energy = [
        run(jobs(1, (0, 10, 1)), "dvfs", {"throttle.frequency": f}, power=power).metrics["energy_joules"]
        for f in levels
    ]
    assert energy == pytest.approx(100 * (static + (1 - static) * levels**3) * 10 / levels)
    assert levels[np.argmin(energy)] == pytest.approx(min(1, (static / (2 - 2 * static)) ** (1 / 3)), abs=0.006)


def test_only_the_cpu_bound_share_slows_and_only_power_above_idle_falls():
    power = {"node_watts": 100, "idle_watts": 20, "static_share": 0.5, "cpu_bound": 0.25}
    result = run(jobs(1, (0, 40, 1)), "dvfs", {"throttle.frequency": 0.5}, power=power)
    assert result.power.to_pylist() == [{"start": 0, "end": 50, "watts": 20 + 40 + 5, "cap": None}]


@pytest.mark.parametrize(
    ("name", "effects", "message"),
    [
        ("dvfs", {}, "dvfs needs the effect 'power'"),
        ("power-cap", {"power.node_watts": 1}, "power-cap needs a power cap"),
        ("price-aware", {"power.node_watts": 1}, "price-aware with backfill.carbon=false needs the effect 'price'"),
    ],
)
def test_a_policy_names_what_it_lacks(name, effects, message):
    with pytest.raises(InputError, match=message):
        run(jobs(1, (0, 1, 1)), name, **effects)


def test_the_command_accounts_for_every_job_and_draws_power(tmp_path, schedlab):
    write_workload(jobs(4, (0, 10, 4), (0, 10, 2), (0, 10, 2)), tmp_path / "log.swf")
    command = ["simulate", "log.swf", "--set=power.node_watts=10", "--set=power.cap=30", "--set=price.flat=3.6e9"]
    printed = json.loads(schedlab(*command, "--json", "--plot=a.svg").out)
    assert (printed["jobs_read"], printed["jobs_simulated"], printed["set_aside"]) == (3, 2, {"above_power_cap": 1})
    assert (printed["energy_cost"], printed["carbon_kg"], printed["effects"]["power.cap"]) == (400, None, 30)
    assert "kW, and cap" in (tmp_path / "a.svg").read_text()
    text = schedlab(*command).out
    assert "energy_joules" in text
    assert "carbon_kg" not in text


def test_a_study_searches_the_cap_and_keeps_its_files(tmp_path):
    write_rows(tmp_path / "p.csv", "time,price", [(f"2023-01-0{day}", day) for day in range(1, 9)])
    study = write_study(
        tmp_path,
        periods=None,
        power={"node_watts": 100, "spread": 0.3},
        price={"file": "p.csv", "repeat": True},
        policy={"name": "power-cap"},
        space={"power.cap": [1200, 2000]},
        objectives=["peak_watts", "energy_cost", "work_not_run"],
        search={"sampler": "grid"},
    )
    folder = run_here(study, tmp_path / "out")
    trials = tables(folder.path)["trials.parquet"].to_pydict()
    assert trials["train_peak_watts"][0] < trials["train_peak_watts"][1]
    assert trials["held_out_jobs_refused"][0] > 0
    assert not math.isnan(folder.manifest["workloads"][0]["effects"]["price.shift_weeks"])
    contrasts = against_baselines(Results(folder))
    assert {item.verdict for item in contrasts if item.trial == "trial 0"} == {"no verdict: different work"}
    (tmp_path / "p.csv").unlink()
    plan = reload_plan(folder, None)
    resumed = run_study(plan, folder.path, lambda: nullcontext(InProcess(plan)))
    assert tables(resumed.path)["trials.parquet"].to_pydict() == trials
