"""Forecasts for jobs that are not yet submitted."""

import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedlab import InputError, when
from sim_engine.machine.node_types import NodeType
from sweeps.when.sbatch import MODELLED, read_sbatch
from sweeps.when.sizing import begin_after, size_of, time_limit
from tests.support.snapshots import date, history, job, minutes, reasons, write_snapshot

CONF = """\
SelectType=select/cons_tres
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu
Licenses=matlab:2
NodeName=n[1-2] CPUs=8 RealMemory=8000 Features=intel
NodeName=s1 CPUs=8 RealMemory=8000
NodeName=g1 CPUs=8 RealMemory=8000 Gres=gpu:a100:2
PartitionName=main Nodes=n[1-2] Default=YES MaxTime=1-0
PartitionName=spare Nodes=s1 MaxTime=1-0
PartitionName=also Nodes=s1 MaxTime=1-0
PartitionName=owned Nodes=s1 AllowAccounts=rich
PartitionName=gpu Nodes=g1 MaxTime=4:00:00
"""
FILES = {
    "qos": "Name|Priority|MaxTRESPU|MaxTRES\nnormal|0||\nsmall|0|cpu=2|\ntiny|0||cpu=1\nvip|0||\n",
    "assoc": "Account|User|Share|QOS|Def QOS\nroot||1||\nlab||1||\nlab|ann|1|normal,small,tiny|normal\nlab|bob|1||\n"
    "rich||1||\nrich|eve|1||\n",
}
GIGABYTE = 1 << 30
NODES = [NodeType(count=4, cores=32, memory=128 * GIGABYTE, gpus=4)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One node of `main` is busy for 40 more minutes. The other is kept for a job that needs both for an hour."""
    on_gpu = job(99, -9000, -9000, -8990, 100, Partition="gpu", User="bob", SubmitLine="sbatch --gres=gpu:1")
    jobs = [
        *history([60] * 30, limit=60),
        on_gpu,
        job(100, -20, -20, limit=60),
        job(101, -5, limit=60, cpus=16, NNodes=2),
    ]
    return write_snapshot(tmp_path_factory.mktemp("site"), jobs, CONF, **FILES)


def ask(site, words, user="ann"):
    return when(site, sbatch=words, user=user, settings={"draws": 9, "calibrate": False})


def test_other_partitions_and_shorter_limits_are_compared_without_competing(site):
    answer = ask(site, "-c8 -t 2:00:00")
    assert minutes(answer) == {"new": 100}
    found = {own["options"]: (round(own["starts_in"] / 60), own["sooner"]) for own in answer["alternatives"]}
    assert found == {"-p spare": (0, 1), "-p also": (0, 1), "-t 0:30:00": (0, 1), "-t 1:00:00": (100, 0)}
    assert answer["summary"][1] == "With -p spare it should start at once."


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-p main,spare -c8", 0),
        ("-p spare --begin=now+3hours", 180),
        ("-p spare -d afterok:100", 40),
        ("-p gpu -G2", 0),
    ],
)
def test_lists_of_partitions_begin_times_and_dependencies(site, words, expected):
    assert minutes(ask(site, words))["new"] == pytest.approx(expected, abs=0.6)


def test_what_the_forecast_leaves_out_is_said(site):
    text = " ".join(ask(site, "-w n1 --mail-type=ALL -a 1-9%2", user=None)["summary"])
    assert "leaves out --nodelist," in text
    assert "first task" in text
    assert "typical user" in text
    assert reasons(ask(site, "-H")) == {"new": "held"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-p gpus", "no partition 'gpus'. Did you mean 'gpu'"),
        ("-p gpu -t 5:00:00", "a time of at most 4:00:00. It would be accepted with -p main"),
        ("-p owned", "closed to this account"),
        ("-c 9", "no nodes that can hold it"),
        ("-n 99", "the machine has 32"),
        ("--mem=9G", "no nodes that can hold it"),
        ("--gres=gpu:1", "no nodes that can hold it. It would be accepted with -p gpu"),
        ("-p gpu --gres=gpu:h100:1", "h100 GPUs, which the site does not have"),
        ("-L ansys", "the licence ansys"),
        ("-L matlab:3", "more licences"),
        ("-C amd", "no node has the features"),
        ("-q none", "no QOS 'none'"),
        ("-q vip", "may not use the QOS"),
        ("-q small -c4", "more than a limit"),
        ("-q tiny -c2", "at most 1 cores"),
        ("-A nobody", "no account 'nobody'"),
        ("-A rich", "no association"),
        ("--reservation=none", "no reservation"),
        ("-t soon", "--time is 'soon'"),
        ("-N 0", "--nodes is '0'"),
        ("--mem=1G --mem-per-cpu=1G", "exclude each other"),
        ("-a 1-x", "--array is"),
    ],
)
def test_what_slurm_would_refuse_is_refused(site, words, message):
    with pytest.raises(InputError, match=f"^Slurm would refuse this job: .*{message}"):
        ask(site, words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--partiton=gpu", "Did you mean '--partition'"),
        ("--gpu=2", "Spell it out"),
        ("-Y", "no option '-Y'"),
        ("-t", "needs a value"),
        ("-n1 : -n2", "heterogeneous"),
        ("-n1 missing.sh", "nor a script"),
        ("-d singleton", "follows only"),
        ("-d afterok:555", "which the log does not have"),
        ("-b whenever", "--begin is"),
    ],
)
def test_options_are_never_silently_dropped(site, words, message):
    with pytest.raises(InputError, match=message):
        ask(site, words)


def test_a_script_gives_its_options_and_the_command_line_overrules_them(schedlab, site, tmp_path):
    lines = [
        "\ufeff#!/bin/sh",
        "#SBATCH -p spare -J 'a b' # -p gpu",
        "",
        "##SBATCH -c 1",
        "#SBATCH --mem-per-cpu 10 -t 5",
    ]
    (tmp_path / "job").write_text("\r\n".join([*lines, "srun x", "#SBATCH -N 9"]), newline="")
    options = read_sbatch(["-Hc4", "--mem=1G", "--time=9", "job", "-p", "mine"])
    assert options == {
        "partition": "spare",
        "job-name": "a b",
        "time": "9",
        "hold": "",
        "cpus-per-task": "4",
        "mem": "1G",
    }
    answer = json.loads(schedlab("when", site, "--json", "--set=draws=9", "--", "job").out)
    assert [(own["partition"], own["start_low"]) for own in answer["jobs"]] == [("spare", date(1 / 60))]
    (tmp_path / "empty.sh").touch()
    assert "is empty" in schedlab("when", site, "--", "empty.sh", status=2).err
    assert "as asked" in schedlab("when", site, "--set=draws=9", "--", "-c8", "-t120").out


@pytest.mark.parametrize(
    ("words", "processors", "nodes", "gigabytes", "gpus"),
    [
        ("", 1, 1, 0, 0),
        ("-n 40", 40, 2, 0, 0),
        ("-n 4 -c 20 --mem-per-cpu=1G", 80, 4, 80, 0),
        ("-N 2-4 --ntasks-per-node=8 --mem=16GB --gres=gpu:2", 16, 2, 32, 4),
        ("-n 10 --ntasks-per-node=4", 10, 3, 0, 0),
        ("--gpus=8 --cpus-per-gpu=3 --mem-per-gpu=2048", 24, 2, 16, 8),
        ("-n 6 --gpus-per-task=a100:2", 6, 3, 0, 12),
        ("--mem=0", 1, 1, 128, 0),
    ],
)
def test_sizes(words, processors, nodes, gigabytes, gpus):
    size = size_of(read_sbatch(words.split()), [NODES[0].model_copy(update={"gpu_types": {"a100": 4}})])
    assert (*size[:3], size.resources.get("gpus", 0)) == (processors, nodes, gigabytes * GIGABYTE, gpus)


def test_times():
    assert [time_limit({"time": text}) / 60 for text in ("90", "1:30", "1:30:00", "1-2")] == [90, 2, 90, 26 * 60]
    texts = ("now+90", "16:00", "11:00", "4:00pm", "tomorrow", "teatime", "2026-03-05T13:00", "2020-01-01")
    hours = [begin_after({"begin": text}, datetime(2026, 3, 4, 12)) / 3600 for text in texts]
    assert hours == [0.025, 4, 23, 4, 12, 4, 25, 0]


VALUES = st.one_of(
    st.text("0129:-,+%GM.", max_size=12), st.text(max_size=5), st.sampled_from(["gpu:2", "9" * 30, "now+9"])
)


@settings(max_examples=100)
@given(
    st.lists(
        st.one_of(st.builds("--{}={}".format, st.sampled_from(MODELLED), VALUES), VALUES.map("-{}".format)), max_size=4
    )
)
def test_any_options_give_a_size_or_a_message(words):
    try:
        options = read_sbatch(words)
        size, limit, delay = size_of(options, NODES), time_limit(options), begin_after(options, datetime(2026, 3, 4))
    except InputError:
        return
    assert size.processors >= size.nodes >= 1
    assert limit >= 60
    assert min(size.memory, delay) >= 0


def test_options_for_sbatch_without_the_dashes_get_a_hint(schedlab):
    assert "Options for sbatch go after `--`" in schedlab("when", "mysite", "-p", "gpu", status=2).err
