"""Calibrating the link-load model, against the flit level and against a table of timings."""

import gzip
import os
import shlex
from pathlib import Path

import numpy as np
import pytest

from orchestrator.driver import executor_for, run_study
from sim_engine import InputError
from sim_engine.base.documents import parse_assignments
from sim_engine.base.files import open_file
from sim_engine.effects.interference.settings import FITTED, Coefficients
from sim_engine.effects.interference.traits import PATTERNS
from sim_engine.effects.settings import read_effects
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.models.calibration.fitting import Sample, agreement
from sim_engine.models.calibration.mixes import measure_mix
from sim_engine.models.calibration.settings import Calibration
from sim_engine.models.calibration.timings import read_timings
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.calibration.report import fits_in
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan
from tests.support.slow_links import slow_round, slow_use

SMALL = "dragonfly:p=2,a=4,h=2"
HEADER = "mix,job,nodes,pattern,fraction,flits,solo,joint\n"
PAIR = "a,x,0-3+8-11,uniform,0.5,500,100,130\na,y,4-7+12-15,ring,0.8,20,1h,\n"


def plan_of(folder, text, **changes):
    (folder / "study.yaml").write_text(text)
    return load_plan(folder / "study.yaml", changes)


def finished(plan, folder):
    return run_study(plan, folder / "out", lambda: executor_for(plan, 0, None))


def made_up_timings(truth, mixes):
    """From the slow model, with these coefficients."""
    network, random, lines = NetworkSettings(topology=SMALL), np.random.default_rng(0), []
    for mix in range(mixes):
        jobs = [
            (PATTERNS[random.integers(5)], int(random.choice([20, 300, 900])), np.sort(nodes).tolist())
            for nodes in random.permutation(32).reshape(4, 8)
        ]
        alone = [slow_round(network, truth, 500, *job) for job in jobs]
        uses = [slow_use(network, *job, time / 0.7) for job, time in zip(jobs, alone, strict=True)]
        for job, time, use in zip(jobs, alone, uses, strict=True):
            joint = 30 + 70 * slow_round(network, truth, 500, *job, *(sum(uses) - use), use[0]) / time
            lines.append(f"m{mix},,{'+'.join(map(str, job[2]))},{job[0]},0.7,{job[1]},100,{joint}\n")
    return lines


@pytest.mark.slow
def test_a_fit_to_timings_finds_the_coefficients_that_made_them_and_sees_no_held_out_mix(tmp_path):
    truth = Coefficients(0.6, 120, 2.5)
    lines = made_up_timings(truth, 10)
    (tmp_path / "t.csv").write_text(HEADER + "".join(lines))
    study = f"calibration: {{topology: '{SMALL}', timings: t.csv}}"
    held_out = {f"m{item.seed}" for item in plan_of(tmp_path, study).scenarios if item.period == "held_out"}
    spoilt = [line.replace(",100,", ",50,") if line.partition(",")[0] in held_out else line for line in lines]
    (tmp_path / "t.csv").write_text(HEADER + "".join(spoilt))
    folder = finished(plan_of(tmp_path, study), tmp_path)
    (tmp_path / "t.csv").unlink()

    (fit,) = fits_in(folder)
    assert len(held_out) == 4
    assert fit.coefficients == pytest.approx(truth, rel=0.02)
    rows = {row[1]: row for row in reporter_for(folder).findings()[0].table.rows}
    assert rows["fitted"][3].value == pytest.approx(50, abs=0.2)
    assert rows["no slowdown"][3].value > 50
    effects = read_effects(parse_assignments(shlex.split(fit.settings)[1::2])).interference
    assert (effects.coefficients("min"), effects.routing, effects.topology) == (
        fit.coefficients,
        "min",
        fit.keys.topology,
    )
    assert repeat(folder, "0").matches


@pytest.mark.slow
def test_a_study_at_the_flit_level_is_fitted_and_reported(tmp_path):
    study = (
        f"calibration: {{topology: '{SMALL}', mixes: 20, duration: 3000}}\nspace: {{calibration.routing: [min, ugaln]}}"
    )
    folder = finished(plan_of(tmp_path, study), tmp_path)
    for fit in fits_in(folder):
        seen, unseen = ({*sample.jobs["mix"].to_pylist()} for sample in fit.samples.values())
        assert (len(seen), len(unseen), len(seen | unseen)) == (12, 8, 20)
        errors = {name: agreement(some, fit.last.observed) for name, some in fit.predictions(fit.last).items()}
        assert errors["fitted"].p90_error < errors["no slowdown"].p90_error
        assert errors["fitted"].rank_correlation > 0.6
        assert agreement(fit.last.alone, fit.last.jobs["round_alone"].to_numpy()).median_error < 0.25
    assert "--set interference.routing=ugaln --set interference.sharing=" in write_report(folder).read_text()
    assert (folder.path / "tables" / "coefficients.csv").exists()


def test_other_topologies_taper_all_their_links():
    keys = Calibration(topology="torus:k=6", duration=1000, tapers=0.25)
    sample = Sample(keys, [measure_mix(keys, seed) for seed in range(2)])
    assert keys.network(0.25).local_bandwidth == 0.25
    assert sample.observed.max() > 1.1
    assert agreement(sample.alone, sample.jobs["round_alone"].to_numpy()).median_error < 0.3


@pytest.mark.skipif(not os.environ.get("SCHEDLAB_TEST_LONG"), reason="it takes seven minutes; set SCHEDLAB_TEST_LONG=1")
def test_the_shipped_study_gives_the_defaults_and_meets_its_targets(tmp_path):
    folder = finished(load_plan(Path(__file__).parents[2] / "conf" / "calibration.yaml"), tmp_path)
    for fit in fits_in(folder):
        scores = {name: agreement(some, fit.last.observed) for name, some in fit.predictions(fit.last).items()}
        assert fit.coefficients == pytest.approx(FITTED[fit.keys.routing], rel=0.1)
        assert scores["fitted"].median_error <= min(0.15, scores["no slowdown"].median_error / 2)
        assert scores["fitted"].rank_correlation >= 0.8


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_timings(open_file(str(tmp_path / "t.csv")), 72)


def test_timings_read_as_people_save_them(tmp_path):
    clean = read(tmp_path, HEADER + PAIR)["a"]
    assert clean["nodes"].to_pylist()[0] == [0, 1, 2, 3, 8, 9, 10, 11]
    assert clean["slowdown"].to_pylist() == pytest.approx([1.3, np.nan], nan_ok=True)
    messy = (
        "\ufeffTimings of March\r\nMix;Job ID;Node list;Pattern;Fraction;Flits;Slowdown\r\n"
        "a;x;[0-3, 8 - 11];Uniform;0.5;500;1.3\r\n\r\n a ;y;4-7 12-15;RING;0.8;20;\r\n"
    )
    assert str(read(tmp_path, gzip.compress(messy.encode()))["a"]) == str(clean)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4-7+", "3-7+", "line 3: nodes .* already in this mix"),
        ("12-15", "12-72", "line 3: nodes .* 0 to 71"),
        ("12-15", "15-12", "does not ascend"),
        ("4-7+12-15", "nid4", "not a list"),
        ("4-7+12-15", "64", "needs two nodes"),
        ("ring", "rings", "line 3: pattern .* none of"),
        ("0.8", "80", "line 3: fraction .* at most 1"),
        ("0.8,20", "0.8,", "line 3: flits"),
        ("100,130", "100,13", "line 2: joint .* from 0.5"),
        ("100,130", ",130", "line 2: solo"),
        ("100,130", "100,", "none of its jobs has a time"),
        ("a,y", "b,y", "no other job"),
        ("a,y", ",y", "names no mix"),
        ("solo", "alone", "needs the column slowdown"),
        ("pattern", "kind", "no column pattern"),
    ],
)
def test_bad_timings_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, (HEADER + PAIR).replace(old, new))


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("calibration: {load: 0.3}", "calibration.load"),
        ("calibration: {detour_bias: 5}", "calibration.detour_bias: it does nothing with min"),
        ("calibration: {overhead: 5}", "calibration.overhead"),
        ("calibration: {topology: 'torus:k=3'}", "24 nodes or more"),
        ("calibration: {global_bandwidth: 0.02}", "calibration.tapers"),
        ("calibration: {timings: t.csv, mixes: 9}", "calibration.mixes: it is for mixes at the flit level"),
        ("calibration: {timings: t.csv, duration: 900}\nperiods: {train: 1}", "calibration.duration"),
        ("calibration: {timings: t.csv}", "there is one mix"),
        ("calibration: {timings: none.csv}", "calibration.timings: .* cannot be read"),
        ("calibration: {timings: t.csv, topology: 'torus:k=3'}", "calibration.timings: .* line 2"),
        ("calibration: true\nspace: {calibration.mixes: [4, 5]}", "cannot vary it"),
        ("calibration: true\nsearch: {trials: 5}", "search: it does not go with 'calibration'"),
        ("calibration: true\nbaselines: [{label: a}]", "baselines: a fit is compared"),
        ("calibration: true\nperiods: {window: 1d}", "periods.window"),
        ("calibration: true\ninterference: true", "it replays no log"),
    ],
)
def test_bad_studies_are_named(tmp_path, study, message):
    (tmp_path / "t.csv").write_text(HEADER + PAIR)
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, study)
