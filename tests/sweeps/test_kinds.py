"""What all kinds of study share, and that a new kind needs nothing outside its own three classes."""

import subprocess
import sys
from functools import cached_property
from types import SimpleNamespace
from typing import ClassVar

import pyarrow as pa
import pytest

from sim_engine import InputError
from sim_engine.base.documents import Section
from sim_engine.base.overrides import prefixed
from sim_engine.metrics.definitions import Metric
from sweeps.finished.report import write_report
from sweeps.finished.rerun import repeat
from sweeps.kinds.model import ModelStudy
from sweeps.kinds.registry import KINDS, Kind, read_study
from sweeps.loading import make_plan
from sweeps.report.reporter import Reporter
from sweeps.report.summary import front_section
from sweeps.study.plan import Plan, Scenario
from tests.support.studies import run_here


class Parabola(Section):
    x: float = 0


class ParabolaStudy(ModelStudy):
    kind = "parabola"
    defaults: ClassVar = {"baselines": (), "objectives": ("height",)}
    why_no_other_keys = "it is only a curve"
    variable_keys = ("parabola.x",)
    metrics: ClassVar = {name: Metric(name, "", name) for name in ("height", "slope")}
    headline = always_shown = tuple(metrics)

    parabola: Parabola

    def own_settings(self):
        return prefixed("parabola", self.parabola.model_dump())

    def resolved(self, settings):
        return settings


class ParabolaPlan(Plan):
    tables = ("points",)

    @cached_property
    def scenarios(self):
        return Scenario("train", 0), Scenario("held_out", 1)

    def simulate(self, settings, number):
        x = settings["parabola.x"] - 2
        return SimpleNamespace(metrics={"height": x**2 + self.scenarios[number].seed, "slope": 2 * x})

    def tables_of(self, run):
        return {"points": pa.Table.from_pylist([run.metrics])}


class ParabolaReporter(Reporter):
    subject, split = "a parabola", "The held-out curve lies higher."

    def conditions(self):
        return {}

    def sections(self, user_names):
        return [front_section(self.results)]


def test_a_new_kind_runs_reports_and_reruns(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "parabola", Kind(ParabolaStudy, ParabolaPlan, f"{__name__}:ParabolaReporter"))
    study = tmp_path / "study.yaml"
    study.write_text("parabola: true\nspace: {parabola.x: [0, 2, 5]}\nsearch: {sampler: grid}")
    folder = run_here(study, tmp_path / "out")
    assert folder.trials["train_height"].to_pylist() == [4, 0, 9]
    assert folder.trials["held_out_height"].to_pylist() == [None, 1, None]
    assert "on a parabola, to minimise height" in write_report(folder).read_text()
    assert repeat(folder, "1").matches
    with pytest.raises(InputError, match="machine: it does not go with 'parabola': it is only a curve"):
        read_study({"parabola": True, "machine": {"size": 4}})


@pytest.mark.parametrize("name", KINDS)
def test_a_study_reads_back_from_its_dump_and_is_never_false(name):
    study = read_study({} if KINDS[name].study.is_default else {name: {"jobs": "ping-pong"} if name == "mix" else True})
    assert study
    assert type(study) is KINDS[name].study
    assert read_study(dump := study.model_dump(mode="json")).model_dump(mode="json") == dump


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"netwrok": True}, "netwrok: unknown key. Did you mean 'network'"),
        ({"powr": True}, "powr: unknown key. Did you mean 'power'"),
        ({"effects": {"power": True}}, "effects: unknown key"),
        ({"power": {"node_wats": 1}}, "power.node_wats: unknown key. Did you mean 'node_watts'"),
    ],
)
def test_keys_are_named_as_the_file_has_them(content, message):
    with pytest.raises(InputError, match=f"^{message}"):
        read_study(content)


def test_keys_of_another_kind_may_be_switched_off():
    assert read_study({"network": True, "power": False, "petri": None}) == read_study({"network": True})


def test_a_network_scenario_has_only_a_period_and_a_seed():
    plan = make_plan({"network": True, "seed": 3}, {})
    assert plan.scenarios == (Scenario("train", 3), Scenario("held_out", 4))


@pytest.mark.slow
def test_loading_a_study_does_not_import_matplotlib():
    script = "import sys, sweeps.loading; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
