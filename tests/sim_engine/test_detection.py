"""Detectors of faulty nodes and of flipped bits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from scipy.stats import binom

from sim_engine import InputError, find_corruption, find_faults
from sim_engine.models.detection.bit_flips import flip_bits, flipped, heat_series, watch
from sim_engine.models.detection.corruption import CorruptionSettings
from sim_engine.models.detection.peers import majority, unlike_peers
from sim_engine.models.detection.readings import read_readings
from sim_engine.models.detection.synthetic import generate_readings
from sim_engine.models.detection.voids import far_from_mean, in_void

SMALL = {"nodes": 24, "groups": 1, "length": "5d", "period": "10m", "node_mtbf": "1d", "severity": 2, "lead": "3h"}
SMALL |= {"healthy": "4d"}


@pytest.fixture
def saved(tmp_path):
    def save(table):
        path = tmp_path / "readings.csv"
        path.write_text(table) if isinstance(table, str) else pyarrow.csv.write_csv(table, path)
        return path

    return save


def ring(count, seed):
    random = np.random.default_rng(seed)
    angle, radius = random.uniform(0, 2 * np.pi, count), random.normal(1, 0.03, count)
    return np.column_stack([radius * np.cos(angle), 500 + 40 * radius * np.sin(angle)])


def test_the_centre_of_a_ring_is_void_though_it_is_the_mean():
    healthy, odd = ring(2000, 0), np.array([[0, 500], [9, 500]])
    assert in_void(healthy, odd, 2, 12, 5, 3).tolist() == [True, True]
    assert in_void(healthy, odd, 2, 12, 5, 100).tolist() == [False, True]
    assert not in_void(healthy, ring(500, 1), 2, 12, 5, 3).any()
    for whiten in (False, True):
        assert far_from_mean(healthy, odd, whiten).tolist() == [False, True]


def test_raising_the_threshold_only_adds_to_the_flags():
    random = np.random.default_rng(0)
    healthy, readings = random.normal(size=(1000, 5)), random.normal(0, 1.5, (2000, 5))
    flags = np.array([in_void(healthy, readings, 3, 12, threshold, 4) for threshold in (1, 2, 5, 20, 80)])
    assert (flags[1:] >= flags[:-1]).all()
    assert (np.diff(flags.sum(axis=1)) > 0).all()


def test_a_broken_correlation_or_a_constant_that_moves_is_seen():
    random = np.random.default_rng(0)
    healthy = random.uniform(-1, 1, (3000, 2))[:, [0, 0, 1, 1]] + random.normal(0, 0.01, (3000, 4))
    healthy = np.column_stack([healthy, np.full(3000, 0.1)])
    odd = np.array([[0, 0, 0, 0, 0.1], [0.2, -0.2, 0, 0, 0.1], [0, 0, 0, 0, 0.2]])
    assert in_void(healthy, odd, 3, 12, 5, 3).tolist() == far_from_mean(healthy, odd, True).tolist() == [0, 1, 1]


@pytest.mark.parametrize("nodes", [5, 16, 100])
@pytest.mark.parametrize("noise", [0, 1])
def test_hogs_are_found_among_peers(nodes, noise):
    values = [50.0, 20, 0] + noise * np.random.default_rng(1).uniform(-1, 1, (nodes, 3))
    assert not unlike_peers(values, 16, 1.5, 0.01).any()
    values[1, 0], values[3, 1] = 99, 90
    assert np.flatnonzero(unlike_peers(values, 16, 1.5, 0.01)).tolist() == [1, 3]


def test_other_sets_judge_one_that_has_no_majority():
    values = np.full((48, 1), 10.0)
    values[0:30:3, 0] = 100 * np.arange(1, 11)  # ten of the first set
    assert np.flatnonzero(unlike_peers(values, 16, 1.5, 0.01)).tolist() == list(range(0, 30, 3))


def test_a_set_lacks_a_majority_as_often_as_the_binomial_says():
    random = np.random.default_rng(0)
    odd = random.random((1500, 8, 1)) < 0.3
    points = random.normal(0, 0.3, odd.shape) + odd * 100 * np.arange(1, 9)[:, None]
    lacking = np.mean([not majority(some, 2).any() for some in points])
    assert lacking == pytest.approx(binom.sf(3, 8, 0.3), abs=0.03)


def test_peers_that_report_at_different_times_are_all_judged(saved):
    table = generate_readings(SMALL)[0]
    jittered = pc.add(table["time"], np.random.default_rng(0).integers(0, 30, len(table)))
    together, apart = (
        find_faults(saved(table.set_column(0, "time", time)), {"method": "peers"}).account()
        for time in (table["time"], jittered)
    )
    assert (together["settings"]["period"], apart["settings"]["period"]) == (None, pytest.approx(600, abs=15))
    assert apart["judged"] > 0.95 * together["judged"]
    assert apart["faults_found"] == together["faults_found"] > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"train": "4d"},
        {"method": "mahalanobis", "train": "4d"},
        {"method": "peers"},
        {"method": "peers", "period": 600},
    ],
)
def test_alarms_announce_failures_and_use_no_later_reading(saved, settings):
    table, failures = generate_readings(SMALL)
    random = np.random.default_rng(0)
    if "period" in settings:
        table = table.set_column(0, "time", pc.add(table["time"], random.integers(0, 100, len(table))))
    table = table.set_column(8, "fan", pa.array(table["fan"].to_numpy(), mask=random.random(len(table)) < 0.002))
    found = find_faults(saved(table.take(random.permutation(len(table)))), settings)
    alarms = [(float(row["time"]), int(row["node"])) for row in found.alarms.to_pylist()]
    ahead = [
        any(row["node"] == node and -1500 < row["time"] - time <= 3 * 3600 for row in failures.to_pylist())
        for time, node in alarms
    ]
    assert len(alarms) > 10
    assert np.mean(ahead) > 0.9
    assert found.scores()["sensitivity"] > 0.3
    assert found.scores()["specificity"] > 0.99
    until = alarms[len(alarms) // 2][0]
    early = find_faults(saved(table.filter(pc.field("time") <= until)), settings).alarms
    assert early == found.alarms.slice(0, sum(time <= until for time, _ in alarms))


def test_successive_repeat_scores_and_spelling(saved):
    odd = {"n1": (2, 3, 4, 5, 6, 7), "n3": (0, 8, 9)}
    rows = [
        f"2024-05-01 10:0{minute}:00;{node};{99 if minute in odd.get(node, ()) else 10};{node == 'n1' and minute > 0}"
        for minute in range(10)
        for node in ("n1", "n2", "n3", "n4", "n5")
    ]
    path = saved("\n".join(["Timestamp;Host;Load;Faulty", *rows]))
    found = find_faults(path, {"method": "peers", "successive": 2, "repeat": "3m"})
    expected = [(3, "n1"), (6, "n1"), (9, "n3")]
    assert found.alarms.to_pylist() == [{"time": f"2024-05-01 10:0{at}:00", "node": node} for at, node in expected]
    assert found.scores() == {"sensitivity": 5 / 9, "specificity": 1 - 1 / 41, "faults": 1, "faults_found": 1}


def test_a_gap_takes_the_nodes_own_last_reading(saved):
    readings = read_readings(saved("time,node,x,rack\n1,a,5,r1\n1,b,,r2\n2,a,NA,\n2,b,7,\n3,b,,\n"))
    assert (readings.sensors, readings.ignored) == (["x"], ["rack"])
    np.testing.assert_array_equal(readings.values[:, 0], [5, np.nan, 5, 7, 7])


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("time,x,y\n1,2,3\n", {}, "no column node"),
        ("time,node\n1,2\n", {}, "0 columns of sensors"),
        ("time,node,x\n1,a,2\n2,a,hot\n", {}, "line 3: x is 'hot'"),
        ("time,node,x\n1,a,2\n1,a,3\n", {}, "line 3: node is 'a', which has a row"),
        ("time,node,x\n1,a,2\n,a,3\n", {}, "line 3: time"),
        ("time,node,x\n1,,2\n", {}, "needs a node"),
        ("time,node,x,y\n1,a,2,\n", {}, "'y' has no readings"),
        ("time,node,x,faulty\n1,a,2,2\n", {}, "not 0 or 1"),
        ("time,node,x\n1,a,2\n", {}, "train is 24h, which leaves 1 "),
        ("time,node,x\n1,a,2\n2,b,2\n3,c,2\n", {"method": "peers"}, "set period"),
        ("time,node,x\n1,a,2\n", {"method": "peers", "period": 5}, "never has"),
        ("time,node,x\n1,a,2\n", {"method": "peers", "bins": 8}, "bins: the method peers does not use it"),
    ],
)
def test_bad_tables(saved, text, settings, message):
    with pytest.raises(InputError, match=message):
        find_faults(saved(text), settings)


@pytest.mark.parametrize(("predictor", "degree"), [("last", 0), ("linear", 1), ("acceleration", 2)])
def test_each_predictor_is_exact_up_to_its_degree(predictor, degree):
    def errors(power):
        series = 3.0 + np.arange(20)[:, None] ** power * [1, -2]
        seen, _ = watch(series, CorruptionSettings(predictor=predictor), np.arange(10, 20), np.ones(10, int))
        return seen[0] - series[10:, 1]

    assert not errors(degree).any()
    assert errors(degree + 1).all()


@pytest.mark.parametrize("wrong", [1.7, 1e300, np.nan, -np.inf])
def test_a_wrong_value_raises_one_alarm_and_blinds_no_other_process(wrong):
    series = heat_series(16, 60)
    assert find_corruption(series, {"processes": 4})["alarms"] == []
    series[30, 14, 2], series[31, 1, 9], series[50, 14, 3] = wrong, 7, 7
    alarms = find_corruption(series, {"processes": 4})["alarms"]
    found = [(alarm["step"], alarm["process"], alarm["index"]) for alarm in alarms]
    assert found == [(30, 3, [14, 2]), (31, 0, [1, 9]), (50, 3, [14, 3])]


def test_replicas_follow_the_sharpest_data():
    series = np.ones((60, 4))
    series[:30, 2], series[30:, 0] = np.random.default_rng(0).random((2, 30))
    replicas = find_corruption(series, {"processes": 4, "replica_share": 0.25})["replicas"]
    assert replicas == [{"step": 8, "processes": [2]}, {"step": 38, "processes": [0]}]


def test_the_experiment_counts_what_the_detector_would_find():
    series, random = heat_series(16, 30), np.random.default_rng(0)
    step, place, bits = random.integers(8, 30, 40), random.integers(256, size=40), random.integers(30, 56, 40)
    (prediction, radius, _), _ = watch(series, CorruptionSettings(processes=4), step, place)
    outcomes = []
    for at in range(40):
        broken = series[: step[at] + 1].reshape(-1, 256).copy()
        broken[-1, place[at]] = wrong = flipped(broken[-1], int(bits[at]))[place[at]]
        outcomes.append(bool(find_corruption(broken, {"processes": 4})["alarms"]))
        assert outcomes[-1] == (abs(wrong - prediction[at]) > radius[at])
    assert 5 < sum(outcomes) < 35


def test_recall_by_bit():
    found = flip_bits({"side": 32, "steps": 60, "flips": 200, "replica_share": 1})["detectors"]
    assert found["with chosen replicas"]["recall_by_bit"] == [1] * 64
    assert found["last"]["recall"] < found["linear"]["recall"] < found["acceleration"]["recall"]
    assert found["acceleration"]["recall_by_bit"][:20] + found["acceleration"]["recall_by_bit"][62:] == [0] * 20 + [
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.array([{}] * 20), "not a whole .npy file"),
        (np.ones((20, 2), int), "holds int64"),
        (np.ones((8, 2)), "more than 8 steps"),
        (np.ones((20, 0)), r"shape \(20, 0\)"),
        (np.float64(1), r"shape \(\)"),
        (b"1,2,3", "not a whole .npy file"),
    ],
)
def test_bad_series(tmp_path, content, message):
    path = tmp_path / "series.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(InputError, match=message):
        find_corruption(path)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("time,node,heat,heat\n0,a,1,2", "several columns are called 'heat'"),
        ("time,node,heat\n1714557600000,a,1", "line 2: time is '1714557600000', which is too late to be seconds"),
    ],
)
def test_readings_that_would_be_misread(saved, table, words):
    with pytest.raises(InputError, match=words):
        read_readings(saved(table))
