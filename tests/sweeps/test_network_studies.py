"""Studies on the flit-level network."""

import json

import numpy as np
import pytest
from scipy import stats

from sim_engine import InputError
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.models.flits.run import run_network
from sweeps.finished.compare import Comparison
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan
from sweeps.report.entries import Results
from sweeps.report.statistics import over_seeds
from sweeps.stored.folder import SIMULATIONS
from tests.support.resuming import whole_and_resumed
from tests.support.studies import run_here, write_study

# Five groups of four nodes, with one link between two: minimal routing carries adversarial loads up to 1/4.
NETWORK = {"topology": "dragonfly:p=2,a=2,h=2", "packet_flits": 2, "global_latency": 10, "warmup": 300, "cycles": 900}
BASE = dict.fromkeys(("workloads", "periods", "policy", "baselines")) | {"network": NETWORK, "replay": {"seeds": 3}}
CURVES = BASE | {
    "seed": 7,
    "space": {
        "network.traffic": ["uniform", "adversarial"],
        "network.routing": ["min", "ugalg"],
        "network.load": [0.35, 0.1, 0.9],
    },
    "search": {"sampler": "grid"},
}
SEARCH = BASE | {
    "network": NETWORK | {"routing": "ugalg", "traffic": "adversarial", "load": 0.35, "detour_factor": 1},
    "space": {"network.detour_bias": {"low": 0, "high": 40}, "network.buffer_flits": {"low": 16, "high": 64}},
    "objectives": ["mean_latency", "accepted_throughput"],
    "baselines": [{"network.routing": "min"}],
    "search": {"sampler": "qmc", "trials": 6},
}


def rows_of(section):
    rows = [[getattr(cell, "value", cell) for cell in row] for row in section.table.rows]
    return [dict(zip(section.table.header, row, strict=True)) for row in rows]


def student(values):
    return [np.mean(values), *stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))]


@pytest.mark.slow
def test_the_figures_of_a_grid_hold_what_single_runs_give(tmp_path):
    folder = run_here(write_study(tmp_path, **CURVES), tmp_path / "out")
    sections = {section.name: section for section in reporter_for(folder).sections(False)}
    point = NetworkSettings(**NETWORK, traffic="adversarial", routing="ugalg", load=0.35)
    runs = [run_network(point, seed) for seed in (7, 8, 9)]

    curves = {(row["case"], row["line"], row["load"]): row for row in rows_of(sections["curves"])}
    assert len(curves) == 12
    ours, minimal = curves["adversarial", "ugalg", 0.35], curves["adversarial", "min", 0.35]
    expected = student([run.metrics["mean_latency"] for run in runs])
    assert [ours[f"mean_latency{end}"] for end in ("", " low", " high")] == pytest.approx(expected)
    assert (ours["saturated"], minimal["saturated"]) == ("no", "yes")
    assert 0.2 < minimal["accepted_throughput"] <= 0.25
    axes = sections["curves"].figure.axes[2]
    assert axes.get_title() == "adversarial"
    hollow = [line.get_xdata().tolist() for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert hollow == [[0.35, 0.9], [0.9]]

    case = ("adversarial, load 0.35", "ugalg")
    links = {row["links"]: row for row in rows_of(sections["links"]) if (row["case"], row["line"]) == case}
    use = np.array([[row["utilization"] for row in run.links.to_pylist() if row["kind"] == "global"] for run in runs])
    assert [links["global"][name] for name in ("mean", "mean low", "mean high")] == pytest.approx(student(use.mean(1)))
    assert links["global"]["busiest"] == pytest.approx(use.max(axis=1).mean())
    slices = [row["mean_latency"] for row in rows_of(sections["convergence"]) if (row["case"], row["line"]) == case]
    assert slices[5:] == pytest.approx(np.mean([run.timeline["mean_latency"].to_numpy() for run in runs], axis=0)[5:])


@pytest.mark.slow
def test_a_search_is_confirmed_on_fresh_seeds_and_resumes(tmp_path):
    study = write_study(tmp_path, **SEARCH)
    whole, cut = whole_and_resumed(study, tmp_path, 23, more_trials=8)
    assert not whole.manifest["study"].keys() & {"workloads", "periods", "policy"}
    assert whole.manifest["integer_parameters"] == ["network.buffer_flits"]

    results, rows = Results(whole), whole.read(SIMULATIONS).to_pylist()
    fresh = [row for row in rows if row["period"] == "held_out"]
    assert {row["seed"] for row in rows if row["period"] == "train"} == {0, 1, 2}
    assert {row["seed"] for row in fresh} == {3, 4, 5}
    assert {row["trial"] for row in fresh} == {None, *(entry.row["trial"] for entry in results.front)}
    pick = results.picks[0]
    ours, theirs = ([row["mean_latency"] for row in fresh if row["trial"] == who] for who in (pick.row["trial"], None))
    assert pick.score("held_out", "mean_latency") == pytest.approx(np.mean(ours))

    sections = {section.name: section for section in reporter_for(results.folder).sections(False)}
    assert "curves" not in sections
    latency, throughput = rows_of(sections["intervals"])[:2]
    assert [latency[name] for name in ("change", "low", "high")] == pytest.approx(student(np.subtract(ours, theirs)))
    assert (latency["verdict"], throughput["verdict"]) == ("better", "better")
    assert any("Saturated" in note and "network.routing=min" in note for note in reporter_for(results.folder).notes())
    again = repeat(whole, "network.routing=min")
    assert again.matches
    assert set(again.jobs["seed"].to_pylist()) == set(range(6))
    assert not any("differs" in note for note in Comparison([whole, cut]).notes)


@pytest.mark.slow
def test_the_commands_on_one_run_with_one_seed(schedlab, tmp_path):
    study, out = write_study(tmp_path, **BASE | dict.fromkeys(("replay", "space", "search"))), tmp_path / "out"
    text = "".join(schedlab("sweep", study, "--workers=0", "--out", out, "--set=network.load=0.2"))
    assert ("Warning" in text, "on the fresh seeds" in text, "no intervals" in text) == (False, True, True)
    assert {"links.png", "convergence.png"} <= {path.name for path in (out / "figures").iterdir()}
    assert json.loads(schedlab("rerun", out, 0, "--json").out)["links"].endswith("trial-0.parquet")
    replay = run_here(write_study(tmp_path, space=None), tmp_path / "replay")
    assert "is a replay study, and has no mean_latency" in schedlab("compare", out, replay.path, status=2).err


def test_studies_whose_sources_differ_are_not_comparable(tmp_path):
    study = write_study(tmp_path, **BASE | dict.fromkeys(("replay", "space", "search")))
    plain = run_here(study, tmp_path / "plain")
    other = run_here(study, tmp_path / "other", {"network.patience": 0, "network.arrivals": "periodic"})
    notes = " ".join(Comparison([plain, other]).notes)
    assert ("in its patience" in notes, "in its arrivals" in notes) == (True, True)


def test_a_key_that_a_routing_does_not_read_leaves_its_tasks_alone(tmp_path):
    plans = [load_plan(write_study(tmp_path, **SEARCH), {"network.detour_factor": factor}) for factor in (1, 3)]
    minimal, trial = (
        [plan.study.candidate(entry, {})[0] for plan in plans] for entry in (SEARCH["baselines"][0], None)
    )
    assert minimal[0] == minimal[1]
    assert trial[0] != trial[1]


def test_intervals_need_two_seeds_with_values():
    assert over_seeds(np.array([1, np.nan, 3])) == pytest.approx(student([1, 3]))
    assert over_seeds(np.array([np.nan, 3])) == pytest.approx((3, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workloads": ["kth-sp2"]}, r"line \d+: workloads: it does not go with 'network'"),
        ({"periods": {"train": 1}}, "periods: it does not go"),
        ({"failures": {"node_mtbf": "1y"}}, "failures: it does not go"),
        ({"petri": True}, "network: it does not go with 'petri'"),
        ({"replay": {"max_events": 5}}, "replay.max_events: a network study replays no log"),
        ({"search": {"prune": {}}}, "search.prune: a network study has no segments"),
        ({"space": {"load": [0.1]}}, "space.load: a network study cannot vary it"),
        ({"space": {"network.load": [0.1, 2]}}, "space.network.load: the value is 2"),
        ({"space": {"network.routing": ["min", "fpar"]}}, "space.network.routing: fpar does not fit"),
        ({"space": {"network.routing": ["par", "min"], "network.detour_bias": [5]}}, "nothing with min.*'when'"),
        ({"network": NETWORK | {"q_alpha": 0.5}}, "network.q_alpha: it does nothing with min"),
        ({"baselines": [{"network.shift": 2}]}, "baselines.0.network.shift: it does nothing"),
        ({"objectives": ["mean_wait"]}, "no metric 'mean_wait' in a network study"),
    ],
)
def test_what_a_network_cannot_honour_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_study(tmp_path, **CURVES | changes))
