"""Studies that name a slurm.conf, against `simulate` with the same files."""

import pytest

from sim_engine import InputError
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan
from sweeps.oneoff.replay import SingleReplay
from sweeps.sites.site import Site
from tests.support.studies import run_here, write_study

CONF = """NodeName=n[1-4] CPUs=2
PriorityWeightJobSize=1000
PriorityWeightQOS=400
Licenses=unused:3
CompleteWait=30
"""
KEYS = {"workloads": "jobs.csv", "slurm_conf": "slurm.conf", "slurm_dumps": "qos.txt", "periods": {"train": 1}}
KEYS |= dict.fromkeys(("policy", "baselines", "space", "search"))


@pytest.fixture
def study(tmp_path):
    rows = (f"{40 * n},{30 + n * 37 % 200},300,{1 + n * 5 % 8},{'high' if n % 3 else 'low'}" for n in range(80))
    (tmp_path / "jobs.csv").write_text("\n".join(["submit,runtime,limit,size,qos", *rows]))
    (tmp_path / "slurm.conf").write_text(CONF)
    (tmp_path / "qos.txt").write_text("Name|Priority\nlow|0\nhigh|10\n")
    return lambda **changes: write_study(tmp_path, **KEYS | changes)


def test_trials_and_baselines_have_the_sites_settings_and_the_folder_needs_no_files(study, tmp_path):
    def alone(*changes, policy=None):
        files = tmp_path / "m.yaml", tmp_path / "slurm.conf", [tmp_path / "qos.txt"]
        return (
            SingleReplay(Site(str(tmp_path / "jobs.csv"), {}, None, *files, policy), changes).run().metrics["mean_wait"]
        )

    (tmp_path / "m.yaml").write_text("maintenance: {start: 500, duration: 100}")
    baselines = ["slurm", {"name": "slurm", "order.size": 0}, "easy"]
    path = study(machine="m.yaml", baselines=baselines, space={"order.qos": [0, 5000]}, search={"sampler": "grid"})
    folder = run_here(path, tmp_path / "out")
    waits = [alone("order.qos=0"), alone("order.qos=5000"), alone(), alone("order.size=0"), alone(policy="easy")]
    assert len(set(waits[:3])) == 3
    assert [*folder.trials["train_mean_wait"].to_pylist(), *folder.baselines["train_mean_wait"].to_pylist()] == waits
    assert folder.baselines["baseline"].to_pylist() == ["slurm", "slurm order.size=0", "easy"]
    warnings = folder.manifest["workloads"][0]["warnings"]
    assert [text for text in warnings if text.startswith("not modelled: CompleteWait=30")]

    (tmp_path / "slurm.conf").write_text(CONF.replace("=1000", "=999"))
    with pytest.raises(InputError, match=r"policy.order.size was 1000\S* and is now 999"):
        run_here(path, tmp_path / "out")
    (tmp_path / "slurm.conf").unlink()
    assert repeat(folder, "slurm").matches


def test_the_site_is_the_default_and_a_path_on_the_command_line_counts_from_there(study, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "here/slurm.conf").write_text(CONF.replace("=1000", "=7"))
    monkeypatch.chdir(tmp_path / "here")
    for changes, weight in (({}, 1000), ({"slurm_conf": "slurm.conf"}, 7)):
        loaded = load_plan(study(), changes).study
        assert [entry["order.size"] for entry in (loaded.policy, *loaded.baselines)] == [weight, weight]
    assert load_plan(study(policy="wfp")).study.policy == {"name": "wfp"}


def test_a_machine_file_that_states_a_default_replaces_slurms_value(study, tmp_path):
    (tmp_path / "m.yaml").write_text("qos: {}")
    assert [bool(load_plan(study(machine=own)).study.machine.qos) for own in (None, "m.yaml")] == [True, False]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slurm_conf": "gone.conf"}, r"line \d+: slurm_conf: .*gone.conf cannot be read"),
        ({"slurm_dumps": "jobs.csv"}, r"line \d+: slurm_dumps: .*jobs.csv"),
        ({"space": {"policy": ["slurm", "easy"]}}, "space.policy: with Slurm's files"),
        ({"petri": True}, "slurm_conf: it does not go with 'petri'"),
    ],
)
def test_mistakes_are_named(study, changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(study(**changes))
