"""Studies of job mixes, and the command for one mix."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

from sim_engine import InputError, run_mix
from sim_engine.base import files
from sim_engine.models.applications.rank import Rank
from sim_engine.models.applications.results import MIX_METRICS
from sim_engine.models.applications.skeletons import SKELETONS
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.compare import Comparison
from sweeps.finished.rerun import repeat
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan, reload_plan
from sweeps.report.entries import Results
from tests.support.networks import SMALL
from tests.support.resuming import whole_and_resumed
from tests.support.studies import run_here, tables, write_study
from tests.support.system import LONG, SCHEDLAB, run

ROOT = Path(__file__).parents[2]
JOBS = {
    "ring": {"skeleton": "mine.py", "ranks": 12, "rounds": 3, "work": 1e-7},
    "measured": {"skeleton": "matrix", "sizes": "sizes.csv", "nodes": "0+9+30", "scale": 0.5},
    "bully": {"skeleton": "uniform", "size": 1024, "rounds": 2, "background": True},
}
MIX = {"topology": SMALL, "placement": "random-node", "jobs": JOBS}
GRID = dict.fromkeys(("workloads", "periods", "policy", "baselines")) | {
    "mix": MIX,
    "replay": {"seeds": 2},
    "space": {"mix.placement": ["random-node", "hybrid"], "mix.jobs.ring.size": [64, "1K"]},
    "search": {"sampler": "grid"},
}


@pytest.fixture
def inputs(tmp_path):
    (folder := tmp_path / "inputs").mkdir()
    shutil.copy(ROOT / "conf/example_skeleton.py", folder / "mine.py")
    (folder / "sizes.csv").write_text("0,900,10\n5,0,0\n700,0,0\n")
    return folder


@pytest.fixture
def schedlab(schedlab):
    return lambda line, status=0: schedlab(*line.split(), status=status)


def forget(inputs):
    shutil.rmtree(inputs)
    files._recent.clear()
    files._held.clear()


@pytest.mark.slow
def test_a_grid_reports_what_single_runs_give_and_keeps_its_files(inputs, tmp_path, monkeypatch):
    study = write_study(inputs, **GRID)
    whole, cut = whole_and_resumed(study, tmp_path, 5)
    assert not any("differs" in note for note in Comparison([whole, cut]).notes)
    assert any("measured by 0.5" in note for note in reporter_for(whole).notes())

    table = reporter_for(whole).sections(False)[0].table
    rows = {tuple(row[:2]): dict(zip(table.header, row, strict=True)) for row in table.rows}
    with monkeypatch.context() as patch:
        patch.chdir(inputs)
        mix = MIX | {"placement": "hybrid", "jobs": JOBS | {"ring": JOBS["ring"] | {"size": 1024}}}
        runs = [run_mix(mix, seed).job("ring") for seed in (0, 1)]
    row = rows["ring", "3: hybrid, ring.size=1K"]
    assert len(rows) == 12
    assert row["in company"].value == pytest.approx(1e6 * np.mean([job["comm_time"] for job in runs]))
    assert row["alone"].value == pytest.approx(1e6 * np.mean([job["comm_time_alone"] for job in runs]))
    assert row["worst slowdown"].value == max(job["comm_slowdown"] for job in runs)

    plan = load_plan(study)
    (inputs / "sizes.csv").write_text("0,1,1\n1,0,1\n1,1,0\n")
    assert load_plan(study).fingerprint != plan.fingerprint == reload_plan(whole, None).fingerprint
    with pytest.raises(InputError, match=r"holds another study: mix.jobs.measured.sizes was"):
        run_here(study, whole.path)
    settings, carried = Results(whole).picks[0].settings, pickle.dumps(plan)
    forget(inputs)
    assert Evaluator(pickle.loads(carried)).replay(settings, 0).metrics["mix_time"] > 0
    files._held.clear()
    assert repeat(whole, "3").matches


@pytest.mark.slow
def test_a_search_through_the_commands(inputs, schedlab):
    search = {
        "space": {"mix.jobs.bully.messages": {"low": 1, "high": 6}},
        "baselines": [{"mix.placement": "hybrid"}],
        "search": {"sampler": "qmc", "trials": 3},
    }
    shutil.copy(inputs / "mine.py", "here.py")
    schedlab(f"sweep {write_study(inputs, **GRID | search)} --workers=0 --out=out --set=mix.jobs.ring.skeleton=here.py")
    assert json.loads(Path("out/manifest.json").read_text())["integer_parameters"] == ["mix.jobs.bully.messages"]
    assert "baseline mix.placement=hybrid" in Path("out/tables/comm_time.csv").read_text()
    assert "mean_comm_time" in Path("out/tables/intervals.csv").read_text()
    assert json.loads(schedlab("rerun out 0 --json").out)["jobs"].endswith("trial-0.parquet")


@pytest.mark.skipif(not LONG, reason="starts Ray and MLflow: set SCHEDLAB_TEST_LONG=1")
def test_workers_on_ray_give_the_same_tables(inputs, tmp_path):
    study = write_study(inputs, **GRID | {"tracking": None})
    run(*SCHEDLAB, "sweep", study, "--workers=1", "--out=ray", cwd=tmp_path)
    assert tables(tmp_path / "ray") == tables(run_here(study, tmp_path / "here").path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": True}, "mix: it does not go with 'network'"),
        ({"workloads": ["kth-sp2"]}, "workloads: it does not go with 'mix'"),
        ({"mix": MIX | {"q_alpha": 0.5}}, r"line \d+: mix.q_alpha: it does nothing with min"),
        ({"mix": MIX | {"alone": False}, "objectives": ["max_comm_slowdown"]}, "needs each job's run alone"),
        ({"mix": MIX | {"jobs": ["absent.py"]}}, "mix.jobs.absent.skeleton: .*absent.py cannot be read"),
        ({"space": {"mix.load": [0.1]}}, "space.mix.load: a mix study cannot vary it"),
        ({"space": {"mix.jobs.rin.ranks": [2]}}, "Did you mean 'mix.jobs.ring.ranks'"),
        ({"space": {"mix.jobs.ring.sise": [2]}}, "space.mix.jobs.ring.sise: unknown key. Did you mean 'size'"),
        ({"space": {"mix.jobs.ring.heavy": [True]}}, "only the placement hybrid reads it"),
        ({"space": {"mix.jobs.ring.ranks": [2, 80]}}, "they need 84 nodes.*This is with mix.jobs.ring.ranks=80"),
        ({"space": {"mix.jobs.measured.sizes": ["other.csv"]}}, "a study cannot vary files"),
        (
            {"baselines": [{"mix.jobs.ring.size": -1}]},
            "mix.jobs.ring: rank 0: .*, line 7: -1 is not an amount.*This is with",
        ),
    ],
)
def test_what_a_mix_cannot_honour_is_refused_before_it_starts(inputs, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_study(inputs, **GRID | changes))


def test_the_command_for_one_mix(inputs, schedlab):
    jobs = [f"{inputs}/mine.py:ranks=8,size=1K", "milc:ranks=16,rounds=1", "storage:nodes=3+4,write=1K"]
    line = f"network --topology {SMALL} --placement random-node --set io_nodes=1 --job {' --job '.join(jobs)}"
    output = schedlab(f"{line} --set seed=3 --json --jobs-out jobs.csv --links-out links.csv")
    found = json.loads(output.out, parse_constant=pytest.fail)
    expected = run_mix({"topology": SMALL, "placement": "random-node", "io_nodes": 1, "jobs": jobs}, 3)
    assert found["jobs"][1] == expected.job("milc")
    assert run_mix(found["settings"], 3).metrics == expected.metrics == {name: found[name] for name in MIX_METRICS}
    assert pyarrow.csv.read_csv("jobs.csv")["job"].to_pylist() == ["mine", "milc", "storage"]
    assert "milc by 0.001" in output.err
    assert re.search(r"alone \(us\).*mine +8 +random-node.*io_time", schedlab(line).out, re.S)
    assert "alone" not in schedlab(f"{line} --set alone=false").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--job stencil --load 0.2", "load: it belongs to synthetic traffic"),
        ("--job stencil --timeline-out t.csv", "--timeline-out works only with synthetic traffic"),
        ("--job stencil --set detour_bias=1", "detour_bias: it does nothing with min"),
        ("--job stencil:nodes=0-7 --placement hybrid", "every job has its own placement"),
        ("--job stencil --placement hybrid --set placement=hybrid", "Keep one"),
        ("--placement hybrid", "Add --job"),
    ],
)
def test_refusals(schedlab, line, message):
    assert message in schedlab(f"network {line}", 2).err


def test_the_list_has_the_skeletons(schedlab):
    assert json.loads(schedlab("list --json").out)["mix"]["skeleton"]["milc"]["parameters"]["size"] == {
        "default": 497664
    }
    assert "\nnekbone " in schedlab("list").out


def test_the_manual_names_what_the_reference_does_not():
    page = (ROOT / "docs/models/applications.md").read_text()
    code = set(re.findall(r"[\w+-]+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    operations = [name for name in vars(Rank) if not name.startswith(("_", "check"))]
    parameters = [key for skeleton in SKELETONS.values() for key in skeleton.parameters]
    columns = run_mix({"topology": SMALL, "jobs": "ping-pong"}).jobs.column_names
    names = {*SKELETONS, *parameters, *operations, *columns}
    assert {name.removesuffix("_alone") for name in names} - code == set()
