"""A user's effect on the command line and in a study: switched, kept apart, and reported without its code."""

import json
import pickle
from pathlib import Path

import pytest

from policies import plugins
from sim_engine import InputError
from sim_engine.effects.registry import _RESERVED_KEYS, BUILT_IN_EFFECTS, EFFECTS
from sweeps.kinds.registry import KINDS
from sweeps.loading import make_plan, open_folder
from sweeps.sites.replay import Options

pytestmark = pytest.mark.slow

FILE = """
import math
from schedlab import Duration, effect, order

@effect(compiled=False, metrics={"paused": {"pooling": "sum", "unit": "s"}})
class Boot:
    '''Nodes take a while to boot.'''
    def __init__(self, delay: Duration = 60, until: Duration = math.inf):
        self.delay, self.until, self.paused = delay, until, 0
    def on_start(self, job, world):
        if world.now < self.until:
            world.pause(job, self.delay)
            self.paused += self.delay * world.is_measured(job)

@order(compiled=False)
def narrow(job):
    return job.size
"""
PLAIN = {"workloads": [{"generate": {"jobs": 100, "machine_size": 16}}], "tracking": {"enabled": False}}
STUDY = PLAIN | {
    "plugins": ["boot.py"],
    "boot": {"delay": "2m"},
    "periods": {"warmup": "1d"},
    "space": {"boot.delay": ["1m", "10m"]},
    "objectives": ["mean_wait", "paused"],
    "constraints": [{"metric": "paused", "max": "3h"}],
    "baselines": ["easy", {"name": "easy", "boot": False, "label": "instant"}],
}


@pytest.fixture(autouse=True)
def _file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("boot.py").write_text(FILE)


def unload():
    for plugin in [own for own in plugins._installed.values() if own.path.endswith("boot.py")]:
        plugin.uninstall()
    assert "boot" not in EFFECTS


@pytest.mark.parametrize("option", ["--plugin", "--policy"])
def test_simulate_insists_on_a_switch(schedlab, option):
    command = ("simulate", "generated", option, "boot.py", "--set", "end=1d")
    assert "Turn it on with --set boot=true, or leave it off with" in schedlab(*command, status=2).err
    on = json.loads(schedlab(*command, "--set", "boot.delay=5m", "--json").out)
    assert (on["paused"], on["effects"]["boot.delay"]) == (300 * on["jobs"], 300)
    assert json.loads(schedlab(*command, "--set", "boot=false", "--json").out)["paused"] is None
    listed = json.loads(schedlab("list", "--plugin", "boot.py", "--json").out)
    assert listed["effects"]["boot"]["summary"] == "Nodes take a while to boot."
    assert listed["metrics"]["paused"]["unit"] == "s"


def test_a_study_runs_reruns_and_reports_without_the_file(schedlab):
    Path("study.yaml").write_text(json.dumps(STUDY))
    schedlab("sweep", "study.yaml", "--workers", "0", "--out", "out")
    unload()
    Path("boot.py").unlink()
    folder = open_folder("out")
    assert folder.manifest["study"]["boot"] == {"delay": 120, "until": "inf"}
    rows = folder.read("simulations/part-0.parquet").to_pylist()
    delays = {round(row["paused"] / row["jobs"]) for row in rows if row["baseline"] != "instant"}
    assert delays == {60, 120, 600}
    Path("out/report.html").unlink()
    schedlab("report", "out")
    assert "paused" in Path("out/report.html").read_text()
    assert "boot" not in EFFECTS
    assert json.loads(schedlab("rerun", "out", "0", "--json").out)["matches_stored"]


def test_a_worker_gets_it_and_other_studies_do_not():
    other = PLAIN | {"power": {"node_watts": 5}}
    before = make_plan(other, {})
    identity = before.fingerprint, before.task_id("", 0), before.study.model_dump(), list(before.study.metrics)
    plan = make_plan(STUDY | {"boot": False}, {})
    task, sent = plan.task_id("", 0), pickle.dumps(plan)
    after = make_plan(other, {})
    assert (after.fingerprint, after.task_id("", 0), after.study.model_dump(), list(after.study.metrics)) == identity
    for keys in ({"boot": True}, {"space": {"boot.delay": [1, 2]}}):
        with pytest.raises(InputError, match=r"boot: unknown key.* list its file under 'plugins'"):
            make_plan(PLAIN | keys, {})
    unload()
    received = pickle.loads(sent)
    received.install()
    result = received.simulate(received.study.candidate(None, {"boot.delay": 7})[0], 0)
    assert (result.metrics["paused"], received.task_id("", 0)) == (7 * result.metrics["jobs"], task)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"boot": None, "bot": True}, "bot: unknown key. Did you mean 'boot'"),
        ({"objective": "max_wait"}, "objective: unknown key. Did you mean 'objectives'"),
        ({"boot": {"dely": 1}}, "boot.dely: unknown key. Did you mean 'delay'"),
        ({"boot": [1]}, "boot: .* it should be keys with values"),
        ({"space": {"boot.delay": ["soon"]}}, "boot.delay"),
        ({"boot": ...}, "defines the effect 'boot'. Turn it on with 'boot: true'"),
    ],
)
def test_mistakes_in_a_study_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        make_plan({key: value for key, value in (STUDY | keys).items() if value is not ...}, {})


def test_no_effect_can_take_the_name_of_another_key():
    from policies.registry import ROLES

    keys = {*ROLES, *Options.model_fields, *(key for kind in KINDS.values() for key in kind.study.top_keys())}
    assert keys - BUILT_IN_EFFECTS.keys() - _RESERVED_KEYS == set()
