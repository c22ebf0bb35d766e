"""Advice as edits, lines and diffs, held against `patch`, the reader of slurm.conf and a real slurmctld."""

import contextlib
import math
import os
import re
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import policies
from policies.slurm.edits import conf_lines, edits_between
from policies.slurm.limit_commands import limit_command, partition_edit
from policies.slurm.patching import NoDiffError, SiteFiles
from policies.slurm.settings import RAW, SCHEDULER, SWITCHES
from sim_engine import InputError
from tests.support.controller import controller
from tests.support.system import need

DAY = 86_400
NODES = "NodeName=n1 NodeAddr=127.0.0.1 CPUs=4\nPartitionName=all Nodes=n1 Default=YES\n"
DEFAULTS = policies.make("slurm").settings

FILES = {
    "plain": {
        "slurm.conf": "PriorityType=priority/multifactor\nJobCompPass=hunter2\nPriorityWeightAge=1000\n# hunter2\n"
        "PriorityFlags=SMALL_RELATIVE_TO_TIME\nSchedulerParameters=bf_continue,bf_window=60,defer\n"
    },
    "untidy": {
        "slurm.conf": "#PriorityWeightAge=5\r\nprioritytype = priority/multifactor   # café\r\n"
        "PRIORITYWEIGHTAGE=7\r\nPriorityWeightQOS=9\r\npriorityflags=small_relative_to_time # ours\r\n"
        "SchedulerParameters=bf_continue,\\\r\nBF_WINDOW=60,\\ # an hour\r\nbf_window_linear=30,bf_window=90,defer\r\n"
    },
    "included": {
        "slurm.conf": "PriorityWeightAge=1\nPriorityFlags=ACCRUE_ALWAYS\nInclude more/priority.conf\n",
        "more/priority.conf": 'PriorityFlags="SMALL_RELATIVE_TO_TIME"\n'
        "SchedulerParameters==bf_max_job_user=20,bf_continue\nPriorityWeightAge=2",
    },
    "idle": {
        "slurm.conf": "PriorityType=priority/basic\nPriorityWeightQOS=7\nPriorityWeightTRES=CPU=1000\n"
        "SchedulerType=sched/builtin\nPriorityFlags=DEPTH_OBLIVIOUS,MAX_TRES,\\\nNO_FAIR_TREE\n"
    },
    "crowded": {"slurm.conf": "PriorityFlags=NO_FAIR_TREE PriorityWeightAge=7 \\\nSchedulerParameters=defer\n"},
    "weighted": {
        "slurm.conf": "AccountingStorageTRES=gres/gpu,gres/gpu:a100\nPriorityFlags=NO_NORMAL_ALL\n"
        "PriorityWeightTRES=GRES/gpu:a100=7,gres/gpu=5,Mem=1G\nSchedulerParameters=bf_max_time=9,bf_max_job_user_part=2\n"
    },
    "bare": {"slurm.conf": ""},
}
CHANGES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(("order.age", "order.size", "order.qos", "order.fairshare"), st.integers(0, 10**6)),
        **dict.fromkeys(("order.favor_small", "order.small_relative_to_time", "order.fair_tree"), st.booleans()),
        **dict.fromkeys(
            ("order.max_age", "order.half_life", "backfill.bf_window"), st.integers(1, 10**4).map(lambda n: 60 * n)
        ),
        "backfill.bf_max_job_test": st.integers(0, 1000),
        "backfill.bf_interval": st.integers(1, 1000),
        **dict.fromkeys([*RAW, *SWITCHES], st.booleans()),
        **dict.fromkeys(("order.cpus", "order.memory", "order.nodes"), st.integers(0, 10**6).map(lambda n: n / 100)),
        **dict.fromkeys(
            ("backfill.bf_yield_interval", "backfill.bf_yield_sleep"), st.integers(1, 10**7).map(lambda n: n / 10**6)
        ),
        **{
            key: st.sampled_from([0, 2, 1000])
            for key, parameter in SCHEDULER.items()
            if parameter.zero_is_absent or not parameter.least
        },
    },
)


def write(folder, files, before=NODES):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(((before if name == "slurm.conf" else "") + text).encode("latin-1"))
    return folder / "slurm.conf"


def advise(conf, changes):
    site = policies.read_slurm(conf)
    old, new = (policies.make("slurm", settings).settings for settings in (site.settings, site.settings | changes))
    edits, impossible = edits_between(old, new, site.written)
    assert not impossible
    return site, new, edits


def patched(conf, changes):
    """Apply the advice with `patch`, and return its diff."""
    need("patch")
    site, _, edits = advise(conf, changes)
    folder, diff = SiteFiles(conf, site.written).patch(edits)
    done = subprocess.run(["patch", "-p0", "--batch", "-d", folder], input=diff, capture_output=True)
    assert (done.returncode, re.findall(b"offset|fuzz", done.stdout)) == (0, []), (done, diff)
    return diff


def left_out(site):
    """What the model does not read must stay, but for what the advice is meant to switch off."""
    return {item for item in site.not_modelled if not re.search("DEPTH_OBLIVIOUS|WeightTRES|give the output", item)}


@given(CHANGES, st.sampled_from(list(FILES)))
@pytest.mark.slow
def test_patched_files_read_back_as_the_advice_and_keep_the_rest(tmp_path_factory, changes, kind):
    conf = write(tmp_path_factory.mktemp("site"), FILES[kind])
    site, new, _ = advise(conf, changes)
    assert b"hunter2" not in patched(conf, changes)
    edited = policies.read_slurm(conf)
    assert policies.make("slurm", edited.settings).settings == new
    assert left_out(edited) == left_out(site)


@pytest.mark.parametrize(
    "line",
    [
        "PartitionName=gpu Nodes=n1\n",
        "partitionname=gpu MAXTIME=60 Nodes=n1 maxtime=90 # ours\r\n",
        'PartitionName="gpu" Nodes=n1 \\ # more\n  MaxTime=1-0 TRESBillingWeights="CPU=1"\n',
        "PartitionName=gpu Nodes=n1   # MaxTime=5",
    ],
)
@pytest.mark.slow
def test_an_edit_of_a_partition_changes_that_partition_alone(tmp_path, line):
    need("patch")
    conf = write(tmp_path, {"slurm.conf": f"PartitionName=DEFAULT MaxTime=10\nPartitionName=gpu2 Nodes=n1\n{line}"})
    site = policies.read_slurm(conf)
    edits = [partition_edit(("partitions", "gpu", key), value) for key, value in (("max_time", 7200), ("tier", 3))]
    folder, diff = SiteFiles(conf, site.written).patch(edits)
    subprocess.run(["patch", "-p0", "--batch", "--binary", "-d", folder], input=diff, check=True)
    wanted = site.machine.partitions["gpu"].model_copy(update={"max_time": 7200, "tier": 3})
    assert policies.read_slurm(conf).machine.partitions == site.machine.partitions | {"gpu": wanted}


def test_commands_keep_odd_names_as_text():
    name = "a b;$(x)`y`*"
    command = limit_command(("accounts", name, "max_running"), 1, 2, name)
    assert shlex.split(command.do)[5:] == [f"name={name}", f"cluster={name}", "set", "GrpJobs=2"]
    assert limit_command(("qos", "a,b", "max_running"), 1, 2) is None  # it would change two QOS
    assert limit_command(("qos", "a\nb", "max_running"), 1, 2) is None


@given(CHANGES, st.sampled_from(list(FILES)))
def test_whole_lines_read_back_as_the_advice_and_keep_the_rest(tmp_path_factory, changes, kind):
    conf = write(tmp_path_factory.mktemp("site"), FILES[kind])
    site, new, edits = advise(conf, changes)
    conf.write_bytes(conf.read_bytes() + "\n".join(conf_lines(edits, site.written)).encode())
    edited = policies.read_slurm(conf)
    assert policies.make("slurm", edited.settings).settings == new
    assert left_out(edited) == left_out(site)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.text('\\\n\r#=," \tA', max_size=3)), max_size=4))
def test_a_mangled_file_is_patched_rightly_or_not_at_all(tmp_path_factory, damage):
    text = FILES["untidy"]["slurm.conf"]
    for share, cut, insert in damage:
        text = text[: int(share * len(text))] + insert + text[int(share * len(text)) + cut :]
    conf = write(tmp_path_factory.mktemp("site"), {"slurm.conf": text})
    changes = {"order.age": 12, "order.size": 3, "order.small_relative_to_time": False, "backfill.bf_window": DAY * 2}
    try:
        _, new, _ = advise(conf, changes)
    except InputError:
        return
    with contextlib.suppress(NoDiffError):
        patched(conf, changes)
        assert policies.make("slurm", policies.read_slurm(conf).settings).settings == new


def test_only_the_values_change_and_comments_breaks_and_line_ends_stay(tmp_path):
    conf = write(tmp_path, FILES["untidy"], before="")
    patched(conf, {"order.age": 70, "order.size": 5, "order.small_relative_to_time": False, "backfill.bf_window": 7200})
    assert conf.read_bytes().decode("latin-1") == (
        "#PriorityWeightAge=5\r\nprioritytype = priority/multifactor   # café\r\n"
        "PRIORITYWEIGHTAGE=70\r\nPriorityWeightQOS=9\r\n # ours\r\n"
        "SchedulerParameters=bf_continue,\\\r\nbf_window=120,\\ # an hour\r\n"
        "bf_window_linear=30,bf_window=120,defer\r\nPriorityWeightJobSize=5\r\n"
    )


def test_a_linked_file_and_one_that_is_included_from_elsewhere_are_patched(tmp_path):
    write(tmp_path, {"etc/real.conf": f"{NODES}Include {tmp_path}/opt/p.conf\n", "opt/p.conf": "PriorityWeightAge=1\n"})
    os.symlink(tmp_path / "etc/real.conf", tmp_path / "slurm.conf")
    patched(tmp_path / "slurm.conf", {"order.age": 2})
    assert (tmp_path / "opt/p.conf").read_text() == "PriorityWeightAge=2\n"
    assert (tmp_path / "slurm.conf").read_text().startswith("PriorityType=priority/multifactor\n")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"PriorityWeightAge=1\nInclude gone.conf\n", "is not there"),
        (b"BOOT_TIME = 2024-01-01T00:00:00\nPriorityWeightAge = 1\n", "scontrol show config"),
        ("PriorityWeightAge=1\n".encode("utf-16"), "as slurmctld reads it"),
    ],
)
def test_there_is_no_diff_of_what_is_not_the_whole_file(tmp_path, content, reason):
    (tmp_path / "slurm.conf").write_bytes(content)
    with pytest.raises(NoDiffError, match=reason):
        SiteFiles(tmp_path / "slurm.conf", {"priorityweightage": "1"})


def test_the_weight_of_gpus_leaves_that_of_one_type(tmp_path):
    conf = write(tmp_path, FILES["weighted"])
    patched(conf, {"order.gpus": 0.5})
    assert "PriorityWeightTRES=GRES/gpu:a100=7,GRES/gpu=0.5,Mem=1G\n" in conf.read_text()


def test_without_the_file_no_line_replaces_a_list():
    new = {"order.age": 5, "order.small_relative_to_time": False, "backfill.bf_window": DAY}
    assert conf_lines(edits_between({}, new, {}).edits, None) == [
        "PriorityType=priority/multifactor",
        "PriorityWeightAge=5",
        "# from PriorityFlags remove SMALL_RELATIVE_TO_TIME, and the whole line if nothing else is left",
        "# in SchedulerParameters set bf_window=1440",
    ]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("backfill.bf_window", math.inf),
        ("backfill.bf_window", 31 * DAY),
        ("backfill.bf_interval", 0),
        ("backfill.bf_max_job_test", 10**6 + 1),
        ("order.half_life", math.inf),
        ("order.calc_period", 0),
        ("order.age", 2**32),
        ("order.dampening", 2**16),
        ("order.gpus", 5),  # unless GPUs are tracked
        ("order.cpus", 2.0**32),
        ("backfill.bf_max_job_start", 10_001),
        ("backfill.bf_max_time", 0.5),
        ("backfill.bf_yield_sleep", 0),
        ("backfill.test_time", 1),
        ("place", "best-fit"),
    ],
)
def test_a_value_that_slurm_cannot_take_is_no_edit(key, value):
    edits, impossible = edits_between(DEFAULTS, DEFAULTS | {key: value}, {"prioritytype": "priority/multifactor"})
    assert (edits, [item.partition("=")[0] for item in impossible]) == ([], [key])


@pytest.fixture(scope="module")
def slurmctld():
    with controller() as running:
        yield running


def shown_by(slurmctld, conf):
    shown, log = slurmctld.load(conf)
    assert shown, log
    assert not re.search("Invalid|Bad value|too high", log)
    return {key: value.strip() for key, value in re.findall(r"^(\w+) += (.*)", shown, re.M)}


ADVICE = {
    "order.age": 2**31,
    "order.size": 77,
    "order.favor_small": True,
    "order.small_relative_to_time": False,
    "order.fair_tree": True,
    "order.max_age": 28 * DAY,
    "order.half_life": 0,
    "backfill.bf_window": 30 * DAY,
    "backfill.bf_max_job_test": 100,
}


@pytest.mark.parametrize(
    ("kind", "flags", "kept"),
    [
        ("plain", "", "bf_continue,defer"),
        ("untidy", "", "bf_continue,bf_window_linear=30,defer"),
        ("included", "", "=bf_max_job_user=20,bf_continue"),
        ("idle", "MAX_TRES", "bf_interval=30"),
    ],
)
def test_slurmctld_loads_the_patched_files_and_shows_the_advised_values(slurmctld, tmp_path, kind, flags, kept):
    conf = write(tmp_path, FILES[kind], slurmctld.plumbing + NODES)
    patched(conf, ADVICE)
    shown = shown_by(slurmctld, conf)
    wanted = {
        "PriorityType": "priority/multifactor",
        "SchedulerType": "sched/backfill",
        "PriorityWeightAge": str(2**31),
        "PriorityWeightJobSize": "77",
        "PriorityWeightQOS": "9" if kind == "untidy" else "0",
        "PriorityWeightTRES": "(null)",
        "PriorityFavorSmall": "Yes",
        "PriorityMaxAge": "28-00:00:00",
        "PriorityDecayHalfLife": "00:00:00",
        "PriorityFlags": flags,
    }
    assert {key: shown[key] for key in wanted} == wanted
    assert set(shown["SchedulerParameters"].split(",")) == {*kept.split(","), "bf_window=43200", "bf_max_job_test=100"}


def test_slurmctld_takes_every_parameter_at_its_highest_value(slurmctld, tmp_path):
    conf = write(tmp_path, FILES["bare"], slurmctld.plumbing + NODES)
    highest = {key: own.most * own.unit for key, own in SCHEDULER.items() if own.name != "bf_max_job_user"}
    changes = {key: float(value) if "yield" in key else value for key, value in highest.items()}
    changes |= dict.fromkeys([*RAW, *SWITCHES], True) | {"order.cpus": 3, "order.memory": 0.03}
    changes["backfill.bf_max_job_part"] -= 1  # Slurm complains unless it is below bf_max_job_test
    patched(conf, changes)
    shown = shown_by(slurmctld, conf)
    assert shown["PriorityWeightTRES"] == "CPU=3,Mem=0.03"
    (tmp_path / "shown").write_text(slurmctld.load(conf)[0])
    site = policies.read_slurm(tmp_path / "shown")
    assert site.settings.items() >= changes.items()
    assert any("NO_NORMAL_ALL" in text for text in site.not_modelled) == ("NO_NORMAL_ALL" in shown["PriorityFlags"])
    conf.write_text(conf.read_text().replace("bf_max_job_start=10000", "bf_max_job_start=10001"))
    assert "Invalid SchedulerParameters bf_max_job_start" in slurmctld.load(conf)[1]


def test_slurmctld_loads_the_whole_lines_where_an_empty_one_would_stop_it(slurmctld, tmp_path):
    conf = write(tmp_path, FILES["plain"], slurmctld.plumbing + NODES)
    site, _, edits = advise(conf, {"order.small_relative_to_time": False})
    text = conf.read_text()
    conf.write_text(text + "\n".join(conf_lines(edits, site.written)) + "\n")
    assert shown_by(slurmctld, conf)["PriorityFlags"] == ""
    conf.write_text(text + "PriorityFlags=\n")
    assert slurmctld.load(conf)[0] is None


@pytest.mark.parametrize("kind", ["untidy", "idle"])
def test_what_scontrol_shows_gives_the_settings_of_the_file_but_no_diff(slurmctld, tmp_path, kind):
    conf = write(tmp_path, FILES[kind], slurmctld.plumbing + NODES)
    patched(conf, {"order.fair_tree": False, "order.half_life": DAY})
    (tmp_path / "shown").write_text(slurmctld.load(conf)[0])
    file, shown = (policies.read_slurm(path) for path in (conf, tmp_path / "shown"))
    assert policies.make("slurm", shown.settings).settings == policies.make("slurm", file.settings).settings
    with pytest.raises(NoDiffError, match="scontrol show config"):
        SiteFiles(tmp_path / "shown", shown.written)
