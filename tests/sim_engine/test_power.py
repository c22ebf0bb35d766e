"""Power, sleeping nodes, prices and carbon."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter

import numpy as np
import pytest

import policies
from sim_engine import InputError, Simulation, generate_workload, read_machine, read_workload
from sim_engine.base.units import DAY, HOUR, WEEK
from sim_engine.core.hooks import OUTAGE, notify
from sim_engine.effects.settings import read_effects
from tests.support.energy import PRICES, by_second, drawing, run, write_rows
from tests.support.machines import with_columns
from tests.support.workloads import crowded, jobs

MEGAWATT = {"node_watts": 1e6}


def on_date(workload, date):
    return replace(workload, local_epoch=(datetime.fromisoformat(date) - datetime(1970, 1, 1)).total_seconds())


def hourly(path, first, values, suffix=""):
    times = (datetime.fromisoformat(first) + timedelta(hours=hour) for hour in range(len(values)))
    return write_rows(
        path, "time,price", [(f"{time}{suffix}", value) for time, value in zip(times, values, strict=True)]
    )


@pytest.mark.parametrize("seed", range(3))
def test_two_keys_give_busy_and_idle_node_seconds_exactly(seed):
    log = crowded(seed)
    result, plain = run(log, seed=seed, power={"node_watts": 300, "idle_watts": 70}), run(log)
    busy = (np.minimum(log.runtime, log.limit) * log.size).sum()
    assert result.metrics["energy_joules"] == 300 * busy + 70 * (8 * plain.metrics["makespan"] - busy)
    assert result.jobs == plain.jobs
    assert plain.power is None
    assert np.isnan(
        [plain.metrics["energy_joules"], result.metrics["time_above_cap"], result.metrics["energy_cost"]]
    ).all()


@pytest.mark.parametrize("seed", range(4))
def test_energy_cost_and_carbon_are_integrals_of_power_also_with_preemption(seed):
    random = np.random.default_rng(seed)
    log = drawing(on_date(crowded(seed, span=80), "2020-01-01 11:30"), random.integers(10, 90, 40))
    log = with_columns(log, job_class=random.choice(["on-demand", "", ""], 40))
    price, carbon = {"off_peak": -5, "peak": 40}, {"off_peak": 100, "peak": 300, "peak_hours": "22-11:55"}
    result = run(log, "class-aware", power={"idle_watts": 20}, price=price, carbon=carbon)
    watts, metrics, series = by_second(result, 20), result.metrics, result.power.to_pydict()
    clock = 11.5 * HOUR + log.submit[0] + np.arange(len(watts))
    assert metrics["interruptions"]
    assert (metrics["energy_joules"], metrics["peak_watts"]) == (watts.sum(), watts.max())
    assert metrics["energy_cost"] == pytest.approx(watts @ np.where(clock < 12 * HOUR, -5, 40) / 3.6e9)
    assert metrics["carbon_kg"] == pytest.approx(watts @ np.where(clock < 715 * 60, 300, 100) / 3.6e9)
    assert np.repeat(series["watts"], np.subtract(series["end"], series["start"]).astype(int)).tolist() == list(watts)


def test_a_flat_tariff_bills_price_times_energy_of_the_measured_period():
    log = jobs(2, (0, 50, 1), (20, 10, 1), (25, 100, 1)).window(20, 21, warmup=20, cooldown=9)
    metrics = run(log, power={"node_watts": 9}, price={"flat": -7}).metrics
    assert (metrics["energy_joules"], metrics["energy_cost"]) == (180, pytest.approx(-7 * 180 / 3.6e9))


def test_the_log_comes_first_then_the_table_then_node_watts(tmp_path):
    log = jobs(2, *[(10 * job, 10, 2, 5 if job == 1 else 10) for job in range(4)])
    log = with_columns(log, power=[80.0, 0, 0, 0], energy=[1.0, 600, 0, 0])
    table = write_rows(tmp_path / "t.csv", "Job ID,watts", [(1, 1), (3, 10), (3.0, 30), (3, ""), (9, 5)])
    effects = read_effects({"power": {"node_watts": 7, "table": table}}).settled(log)
    assert run(log, power=effects.power).power["watts"].to_pylist() == [80, 60, 0, 20, 14]
    assert effects.notes(log) == ["1 of 4 jobs have no measured power, and draw node_watts"]
    assert effects.power.max_watts == 40


ENLARGING = [{"failures.node_mtbf": 1e12, "replication": True}, {"midplanes.grid": 1}]


@pytest.mark.parametrize("effects", ENLARGING)
@pytest.mark.parametrize(("figure", "value"), [("node_watts", 100), ("power", 200), ("energy", 2000)])
def test_nodes_that_an_effect_adds_draw_what_the_table_says_of_the_others(tmp_path, effects, figure, value):
    power = {"table": write_rows(tmp_path / "t.csv", f"job_id,{figure}", [(1, value)])}
    assert run(jobs(4, (0, 10, 2)), power=power, **effects).metrics["peak_watts"] == 400


def test_the_warning_counts_jobs_that_only_their_replicas_put_above_the_cap():
    log, effects = jobs(4, (0, 10, 2), (0, 10, 1)), ENLARGING[0] | {"power": {"node_watts": 100, "cap": 300}}
    assert run(log, **effects).metrics["jobs_refused"] == 1
    assert any(note.startswith("1 jobs can never fit") for note in policies.make().warnings(log, effects))


def test_a_bad_table_is_found_before_the_run_whatever_else_is_given(tmp_path):
    power = {"node_watts": 3, "max_watts": 4, "table": write_rows(tmp_path / "t.csv", "job_id,volts", [(1, 1)])}
    with pytest.raises(InputError, match=r"power\.table: .* needs one of the columns"):
        read_effects({"power": power}).settled(jobs(1, (0, 1, 1)))


@pytest.mark.parametrize(("time", "is_late"), [(0, False), (105, False), (1_700_000_000, True)])
def test_a_file_of_caps_that_begins_after_the_log_is_named(tmp_path, time, is_late):
    power = {"node_watts": 3, "cap_file": write_rows(tmp_path / "caps.csv", "time,cap", [(time, 50)])}
    notes = policies.make().warnings(jobs(1, (100, 10, 1)), {"power": power})
    assert notes == ["power.cap_file begins only after the time of workload"] * is_late


def test_made_up_power_is_labelled_and_alike_within_an_application():
    log = jobs(1, *[(job, 1, 1, 1 + job % 7, job % 20) for job in range(400)])
    log, power = with_columns(log, executable=np.arange(400) % 40), {"node_watts": 100, "spread": 0.5}
    watts = run(log, power=power).power["watts"].to_numpy()
    assert 50 <= watts.min() < 60 < 140 < watts.max() <= 150
    assert 0.02 < (watts.reshape(10, 40).std(axis=0) / watts.reshape(10, 40).mean(axis=0)).mean() < 0.04
    assert run(log.window(100, 200), power=power).power["watts"].to_pylist() == list(watts[100:200])
    assert run(log, seed=1, power=power).power["watts"].to_pylist() != list(watts)
    assert read_effects({"power": power}).notes(log)[0].startswith("synthetic")


@pytest.mark.parametrize(("shared", "nodes"), [(False, 2), (True, 1.25)])
def test_whole_nodes_count_whole_and_shared_ones_by_cores(shared, nodes):
    log = jobs(12, (0, 10, 5)).on(read_machine({"nodes": {"a": {"count": 3, "cores": 4, "shared": shared}}}))
    assert run(log, power={"node_watts": 100, "idle_watts": 8}).metrics["peak_watts"] == nodes * 92 + 24


def test_nodes_that_are_down_draw_nothing():
    effects = {"power": {"node_watts": 100, "idle_watts": 10}}
    simulation = Simulation(jobs(4, (0, 100, 1), (30, 10, 1)), policies.make(), effects=effects).run(until=30)
    simulation.state.down, simulation.state.free = 2, 0
    notify(simulation.state, OUTAGE, 2)
    assert simulation.result().power["watts"].to_pylist() == [130, 200, 110]


def test_idle_nodes_go_off_and_delay_the_job_that_wakes_them():
    power = {"node_watts": 100, "idle_watts": 10, "off_after": 50, "off_watts": 1, "boot_time": 5, "boot_watts": 200}
    result = run(jobs(4, (0, 60, 1), (70, 20, 3), (100, 60, 1)), power=power)
    series = result.power.to_pydict()
    changes = [next(same) for _, same in groupby(zip(series["start"], series["watts"], strict=True), itemgetter(1))]
    assert changes == [(0, 130), (50, 103), (60, 13), (70, 411), (75, 301), (95, 31), (100, 121), (145, 103)]
    assert (result.jobs["end"].to_pylist(), result.metrics["jobs_killed"]) == ([60, 95, 160], 0)


@pytest.mark.parametrize("seed", range(4))
def test_sleeping_agrees_with_a_model_that_names_its_nodes(seed):
    log = drawing(crowded(seed, span=400), 50)
    result = run(log, power={"idle_watts": 10, "off_after": 35, "off_watts": 2})
    busy = ((by_second(result, 0)) / 50).astype(int)
    last_used, joules = np.full(8, -1), 0  # the lowest nodes are always the ones in use
    for second, count in enumerate(busy):
        last_used[:count] = second
        joules += 50 * count + np.where(second - last_used[count:] > 35, 2, 10).sum()
    assert result.metrics["energy_joules"] == joules < by_second(result, 10).sum()


@pytest.mark.parametrize(
    ("date", "keys", "suffix", "hour"),
    [
        ("2023-03-25 05:00", {}, "", 5),
        ("2023-03-25 05:00", {"zone": "UTC", "log_zone": "America/Chicago"}, "", 10),
        ("2023-03-25 05:00", {"log_zone": "UTC-1:00"}, "+02:00", 8),
        ("2023-03-26 05:00", {"zone": "Europe/Berlin", "log_zone": "UTC+1"}, "", 30),
        ("2023-03-26 01:00", {"zone": "Europe/Berlin", "log_zone": "UTC"}, "", 27),
        ("1996-07-07 05:00", {"scale": 2}, "", 2 * 29),  # a Sunday, as is the second day of the series
    ],
)
def test_series_are_aligned_by_zone_and_weekday(tmp_path, date, keys, suffix, hour):
    file = hourly(tmp_path / "p.csv", "2023-03-25", range(48), suffix)
    log = on_date(jobs(1, (0, HOUR, 1)), date)
    assert run(log, power=MEGAWATT, price={"file": file, **keys}).metrics["energy_cost"] == hour


def test_the_hour_that_comes_twice(tmp_path):
    rows = [(f"2023-10-29 0{hour}:00", 10**at) for at, hour in enumerate((1, 2, 2, 3))]
    price, log = {"file": write_rows(tmp_path / "p.csv", "Date,EUR", rows)}, jobs(1, (0, 3 * HOUR, 1))
    log = on_date(log, "2023-10-29 01:00")
    assert run(log, power=MEGAWATT, price=price | {"zone": "Europe/Berlin"}).metrics["energy_cost"] == 111
    assert run(log, power=MEGAWATT, price=price).metrics["energy_cost"] == 111
    write_rows(tmp_path / "p.csv", "Date,EUR", [(time.replace("29", "28"), value) for time, value in rows])
    with pytest.raises(InputError, match=r"line 4.*as on line 3; if summer time ends there, set 'zone'"):
        run(log, power=MEGAWATT, price=price)


def test_a_period_beyond_the_series_is_refused_unless_it_may_repeat(tmp_path):
    price = {"file": hourly(tmp_path / "p.csv", "2023-01-02", np.arange(8 * 24) // 24)}
    drains, spans = (
        on_date(jobs(1, *rows), "2021-01-04") for rows in ([(0, 9 * DAY, 1)], [(0, 1, 1), (9 * DAY, 1, 1)])
    )
    for log in (drains, spans):
        with pytest.raises(
            InputError, match=r"covers 2023-01-02 00:00 to 2023-01-10 00:00.*2021-01-04 00:00 to 2021-01-13"
        ):
            run(log, power=MEGAWATT, price=price)
    assert run(drains, power=MEGAWATT, price=price | {"repeat": True}).metrics["energy_cost"] == 24 * (21 + 0 + 1)


def test_the_shift_keeps_the_season_and_holds_for_every_window(tmp_path):
    days = [(datetime(2023, 1, 1) + timedelta(day), day) for day in range(365)]
    log = on_date(generate_workload(300), "2001-08-06")
    effects = read_effects({"power": MEGAWATT, "price.file": write_rows(tmp_path / "p.csv", "day,price", days)})
    settled = effects.settled(log)
    assert datetime(2001, 8, 6) + timedelta(weeks=settled.flat()["price.shift_weeks"]) == datetime(2023, 8, 7)
    assert settled.settled(log.split(0.5)[1]) == settled


def test_real_prices(data):
    prices = np.loadtxt(data / PRICES, delimiter=",", skiprows=1, usecols=1)
    log = on_date(jobs(1, (0, 52 * WEEK, 1)), "2023-01-01")
    cost = run(log, power=MEGAWATT, price={"file": PRICES, "zone": "Europe/Berlin"}).metrics["energy_cost"]
    skipped, doubled = prices[84 * 24 + 2], prices[301 * 24 + 2]
    assert cost == pytest.approx(prices[: 52 * 168].sum() - skipped + doubled, abs=1e-6)
    with pytest.raises(InputError, match=r"price\.repeat"):
        run(read_workload("theta-2022"), power=MEGAWATT, price={"file": PRICES})


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"power": {"idle_watts": 5}}, "power.node_watts: it is needed, .* no power for 1 jobs"),
        ({"power": {"node_watts": 4, "idle_watts": 5}}, "less than idle_watts"),
        ({"power": {"node_watts": 9, "boot_time": 5}}, "boot_time: it has no effect without 'off_after'"),
        (
            {"power": {"node_watts": 9, "idle_watts": 5, "cap": 9}},
            "power.cap: 9 W is less than the idle machine draws, 10",
        ),
        ({"power": {"node_watts": 9, "peak_cap": 9, "peak_hours": "9-25"}}, "not a part of the day"),
        ({"price": {"flat": 1}}, "price: it needs the effect 'power'"),
        ({"power": MEGAWATT, "carbon": {"peak": 1}}, "carbon: it has peak. Give"),
        ({"power": MEGAWATT, "price": {"flat": 1, "zone": "UTC"}}, "no effect without 'file'"),
        ({"power": MEGAWATT, "price": {"file": "a", "zone": "../x"}}, "no time zone"),
    ],
)
def test_bad_keys(effects, message):
    with pytest.raises(InputError, match=message):
        run(jobs(2, (0, 1, 1)), **effects)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("price.file", "time,price\n2023-01-01,1\n2023-01-02,\n", "at least two rows with values"),
        ("price.file", "time,price\n2023-01-01 00:00Z,1\n2023-01-09 00:00,1\n", "line 3.*all times or none"),
        ("price.file", "time,price\n2023-01-01 00:00Z,1\n2023-01-09 00:00Z,1\n", "price.log_zone"),
        ("price.file", "time,north,south\n2023-01-01,1,2\n2023-01-09,1,2\n", "set 'column'"),
        ("price.file", "Report,\n,\ntime,price\n44939.5,1\n44940,2\n", "line 4.*Unix times since 1980"),
        ("power.cap_file", "time,cap\n1,\n", "no other row has a cap"),
        ("power.cap_file", "time,cap\n2023-01-01,1\n", "no calendar"),
        ("power.cap_file", "time,cap\n44927,1\n44939.5,2\n", "line 2.*spreadsheet's count of days"),
        ("power.table", "job_id,watts\n7,1\n", "no job of workload has a job_id"),
        ("power.table", "job_id,watts\n1,-1\n", "line 2.*negative"),
        ("power.table", "job_id,volts\n1,1\n", "needs one of the columns node_watts"),
    ],
)
def test_bad_files(tmp_path, key, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        run(jobs(2, (0, 1, 1)), power=MEGAWATT, **{key: str(tmp_path / "a.csv")})
