"""Advice must rest on a replay that fits every group, spare every account, and keep the site's file to itself."""

import json
import shutil
import statistics
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import policies
from sim_engine import Workload, read_workload, simulate
from sim_engine.base.atomic import to_json
from sim_engine.metrics.harm import harm_by_group
from sweeps.checking.report import check_page, verdict
from sweeps.sites.site import Site
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.search import prepare_search
from tests.support.machines import with_columns
from tests.support.system import run
from tests.support.tutorials import QUIET, in_this_process

HOUR, DAY, BEGIN = 3600, 86_400, 1_704_067_200
GPU_CONF = """\
AccountingStorageTRES=gres/gpu
NodeName=c1 CPUs=64
NodeName=a1 CPUs=32 Gres=gpu:4
NodeName=v1 CPUs=32 Gres=gpu:4
PartitionName=cpu Nodes=c1
PartitionName=a100 Nodes=a1
PartitionName=v100 Nodes=v1
"""


def write_sacct(path, rows):
    """Each row has a submit, a wait and a run in seconds, and any other fields that differ from these."""
    usual = {"User": "u", "Account": "a", "Partition": "cpu", "TimelimitRaw": 120, "NNodes": 1, "NCPUS": 1, "gpus": 0}
    lines = []
    for number, (submit, wait, runtime, own) in enumerate(sorted(rows, key=lambda row: row[0]), 1):
        fields = {"JobID": number, **usual, **own, "State": "COMPLETED"}
        fields["AllocTRES"] = f"cpu={fields['NCPUS']}" + (f",gres/gpu={gpus}" if (gpus := fields.pop("gpus")) else "")
        for name, time in (("Submit", submit), ("Start", submit + wait), ("End", submit + wait + runtime)):
            fields[name] = datetime.fromtimestamp(BEGIN + time, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        lines.append("|".join(map(str, fields.values())))
    path.write_text("\n".join(["|".join(fields), *lines]) + "\n")
    return str(path)


def prepared(folder, rows, conf):
    (folder / "slurm.conf").write_text(conf)
    return prepare_search(Site(write_sacct(folder / "log", rows), {}, slurm_conf=folder / "slurm.conf"), {})


def gpu_days(wait=2 * HOUR):
    """Each day, many small jobs that start at once, and two that want all of one partition's GPUs."""
    rows = [(day * DAY + 60 * at, 0, 600, {}) for day in range(10) for at in range(300)]
    wide = {"Partition": "a100", "gpus": 4}
    return rows + [(day * DAY, own, 2 * HOUR, wide) for day in range(10) for own in (0, wait)]


def test_the_gpus_of_one_partition_are_not_lent_to_another(tmp_path):
    _, record = prepared(tmp_path, gpu_days(), GPU_CONF)
    waits = {
        group.name: (group.whole.replayed_mean, group.whole.replayed_p90)
        for group in record.groups
        if group.kind in ("partition", "gpu")
    }
    assert waits == {"partition cpu": (0, 0), "partition a100": (HOUR, 2 * HOUR), "GPU jobs": (HOUR, 2 * HOUR)}
    assert record.doubts == []


def test_a_small_group_that_is_off_makes_the_advice_unreliable_by_name(tmp_path):
    _, record = prepared(tmp_path, gpu_days(), GPU_CONF.replace("gpu:4", "gpu:8"))
    assert record.steps[-1].match.errors == (0, 0)
    assert [doubt.partition(" is ")[0] for doubt in record.doubts] == [
        "the mean wait of partition a100",
        "the mean wait of GPU jobs",
    ]
    assert "UNRELIABLE" in verdict(record)


def test_a_small_partition_that_cannot_run_makes_the_advice_unreliable(tmp_path):
    rows = [*gpu_days(), (DAY, HOUR, 60, {"Partition": "v100", "NCPUS": 33})]
    assert prepared(tmp_path, rows, GPU_CONF)[1].doubts == [
        "100% of the work of partition v100 cannot run on the machine as described"
    ]


def test_a_job_without_a_limit_gets_its_partitions_and_no_longer_one(tmp_path):
    conf = "NodeName=n[1-2] CPUs=4\nPartitionName=cpu Nodes=n1 MaxTime=60\nPartitionName=long Nodes=n2\n"
    rows = [
        (0, 0, 60, {"TimelimitRaw": "Partition_Limit"}),
        (2 * DAY, 0, 60, {"TimelimitRaw": 6000, "Partition": "long"}),
    ]
    (workload,) = prepared(tmp_path, rows, conf)[0].workloads
    assert (workload.limit.tolist(), workload.machine.partitions["cpu"].max_time) == ([HOUR, 360_000], HOUR)


@pytest.mark.parametrize(
    ("line", "heaviest"),
    [
        ("", 100_000),
        ("PriorityWeightQOS=3000", 3000),
        ("PriorityWeightTRES=CPU=500,GRES/gpu:a100=4000", 4000),
        ("PriorityWeightTRES=Mem=700", 700),
    ],
)
def test_no_searched_weight_drowns_one_that_the_site_has_promised(tmp_path, line, heaviest):
    space = prepared(tmp_path, gpu_days(), GPU_CONF + line)[0].study.space
    assert (space["order.age"].high, space["order.size"].high, "order.qos" in space) == (heaviest, heaviest, False)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9999), st.integers(0, 9999)), min_size=1, max_size=70))
def test_harm_is_the_lower_end_of_a_paired_t_interval(rows):
    group, wait, reference = np.array(rows).T
    for number, harm in enumerate(harm_by_group(wait * 1.0, reference * 1.0, group)):
        changes, wanted = (wait - reference)[group == number].tolist(), 0
        if len(changes) > 1:
            scale = max(reference[group == number].mean(), 1200)
            chance = stats.t.ppf(0.975, len(changes) - 1) * statistics.stdev(changes) / len(changes) ** 0.5
            wanted = (
                max(0, statistics.mean(changes) - (min(chance, 0.2 * scale) if len(changes) >= 20 else chance)) / scale
            )
        assert harm == pytest.approx(wanted, abs=1e-9)


FAIR_CONF = """\
PriorityType=priority/multifactor
JobCompPass=hunter2
PriorityWeightFairshare=20000
PriorityWeightAge=100 # agreed with hunter3
PriorityWeightJobSize=20000
SchedulerParameters=bf_continue,bf_max_job_user=50
SelectType=select/linear
NodeName=n[1-32] CPUs=1
PartitionName=cpu Nodes=ALL
"""


def write_fair_site(folder, count=16_000):
    """One account runs few wide jobs, so preferring small ones would cut the mean wait at its cost."""
    (folder / "slurm.conf").write_text(FAIR_CONF)
    site, random = policies.read_slurm(folder / "slurm.conf"), np.random.default_rng(3)
    account = random.choice(3, count, p=[0.46, 0.46, 0.08])
    size = np.where(account == 2, 24, random.choice([4, 8], count))
    minutes = np.where(random.random(count) < 0.8, 10, 240) + random.integers(0, 10, count)
    submit = random.exponential(60 * (size * minutes).mean() / 32 / 0.7, count).cumsum().round()
    log = Workload.from_arrays(submit=submit, runtime=60 * minutes, size=size, user=account, machine_size=32)
    log = with_columns(log, account=[f"lab{own}" for own in account])
    waits = simulate(log.on(site.machine), policies.make("slurm", site.settings)).jobs["wait"].to_numpy()
    own = (
        {"User": f"u{who}", "Account": f"lab{who}", "TimelimitRaw": limit, "NNodes": size, "NCPUS": size}
        for who, limit, size in zip(account, minutes, log.size, strict=True)
    )
    write_sacct(folder / "jobs.sacct", zip(log.submit, waits, log.runtime, own, strict=True))


@pytest.fixture(scope="module")
def fair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fair")
    write_fair_site(folder)
    words = ["tune", "jobs.sacct", "--slurm-conf=slurm.conf", *QUIET, "--trials=32", "--out=out", "--json"]
    return folder, words, json.loads(in_this_process(*words, cwd=folder).stdout)


@pytest.mark.slow
def test_the_recommended_settings_keep_fair_share_and_spare_every_account(fair, tmp_path):
    folder, _, advice = fair
    run("patch", "-p0", "-d", folder, "-i", folder / advice["diff"]["file"], "-o", tmp_path / "new.conf")
    today, new = (policies.read_slurm(conf) for conf in (folder / "slurm.conf", tmp_path / "new.conf"))
    assert (new.settings["order.fairshare"], new.not_modelled) == (20_000, today.not_modelled)
    assert new.settings.get("backfill.bf_max_job_test", 500) >= 50

    log = read_workload(folder / "jobs.sacct", 32).on(today.machine)
    before, after = (
        simulate(log, policies.make("slurm", site.settings)).jobs["wait"].to_numpy() for site in (today, new)
    )
    account = log.texts("account")[1]
    assert after.mean() < 0.95 * before.mean()
    assert (np.bincount(account, after) < 1.25 * np.bincount(account, before)).all()


@pytest.mark.slow
def test_the_search_refuses_trials_that_gain_at_an_accounts_cost(fair):
    folder, _, _ = fair
    trials, (today,) = (
        pq.read_table(folder / "out" / f"{name}.parquet").to_pylist() for name in ("trials", "baselines")
    )
    unfair = [
        row for row in trials if row["train_mean_wait"] < today["train_mean_wait"] and row["train_group_harm"] > 0.05
    ]
    assert (today["train_group_harm"], today["held_out_group_harm"]) == (0, 0)
    assert unfair
    assert not any(row["feasible"] for row in unfair)


@pytest.mark.slow
def test_harm_on_a_replica_is_measured_against_todays_waits_on_that_replica(tmp_path):
    write_fair_site(tmp_path, 1500)
    site = Site(str(tmp_path / "jobs.sacct"), {}, slurm_conf=tmp_path / "slurm.conf")
    plan, _ = prepare_search(site, {"ensemble.search": 1})
    today = plan.study.candidate(plan.study.baselines[0], {})[0]
    (number,), other = plan.in_period("train"), today | {"order.favor_small": True}
    before, after = (plan.simulate(settings, number) for settings in (today, other))
    waits = (result.measured_jobs["wait"].to_numpy() for result in (after, before))
    harm = harm_by_group(*waits, before.workload.texts("account")[1][before.workload.measured]).max()
    assert before.metrics["group_harm"] == 0 < harm == pytest.approx(after.metrics["group_harm"])
    assert np.isnan(plan.simulate(other, plan.in_period("replicas")[0]).metrics["group_harm"])


def test_the_folder_holds_no_text_of_the_sites_file(fair):
    folder, _, advice = fair
    assert ("hunter3" in advice["diff"]["text"], "hunter2" in json.dumps(advice)) == (True, False)
    assert not [file for file in (folder / "out").rglob("*") if file.is_file() and b"hunter" in file.read_bytes()]


@pytest.mark.slow
def test_a_file_in_the_place_of_the_diff_is_kept_and_single_settings_are_printed(fair, tmp_path):
    folder = shutil.copytree(fair[0], tmp_path / "copy")
    (folder / "out.diff").write_text("mine")
    done = in_this_process(*fair[1][:-1], cwd=folder)
    assert ((folder / "out.diff").read_text(), "out.diff exists" in done.stderr) == ("mine", True)
    assert "\n    set PriorityWeightAge=" in done.stdout


@pytest.mark.slow
def test_without_the_file_each_searched_setting_is_stated_alone(fair, tmp_path):
    words = ["tune", fair[0] / "jobs.sacct", "--machine-size=32", "--policy=slurm", *QUIET, "--trials=2", "--json"]
    advice = json.loads(in_this_process(*words, "--set=ensemble.verdict=0", cwd=tmp_path).stdout)
    assert any("account #" in doubt for doubt in advice["doubts"])  # the replay lacks the site's fair share
    for option in advice["options"]:
        risky = ("SchedulerParameters", "PriorityFlags", "PriorityWeightFairshare")
        assert not [line for line in option["slurm_conf"] if line.startswith(risky)]
        assert {"set PriorityFavorSmall", "in SchedulerParameters set bf_max_job_test"} <= {
            edit.partition("=")[0] for edit in option["edits"]
        }


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_kept_record_opens_whole_and_reports(version):
    sample = Path(__file__).parents[1] / "samples" / f"tuned-{version}"
    record, advice = TuningRecord.read(sample), json.loads((sample / "advice.json").read_text())
    assert record.groups
    assert json.loads(to_json(record.content())) == {key: advice[key] for key in record.content()}
    page = check_page(record, "", [])
    assert (record.groups[0].name in page, "An earlier release" in page) == (True, version == 2)


def test_the_search_keeps_within_the_sites_backfill_limits_and_leaves_holds_out(tmp_path):
    rows = [(0, DAY, 60, {"Eligible": "2024-01-02T00:00:00"}), *gpu_days()]
    rows = [(*times, {"Eligible": "Unknown"} | own) for *times, own in rows]
    study = prepared(tmp_path, rows, GPU_CONF + "SchedulerParameters=bf_max_job_part=50")[0].study
    assert study.space["backfill.bf_max_job_test"].choices == (100, 500)
    assert {bound.metric for bound in study.constraints if "wait" in bound.metric} == {
        f"{name}_eligible_wait" for name in ("mean", "p99", "max")
    }
