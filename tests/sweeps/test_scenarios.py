"""What a scenario's keys mean: against `simulate` on edited files, and in cases that can be worked out by hand."""

import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fidelity import OWN_RECORDINGS
from sim_engine import InputError
from sim_engine.base.documents import parse_yaml, validate
from sweeps.scenarios.change import Change
from sweeps.scenarios.description import describe
from sweeps.scenarios.refitting import refit
from sweeps.scenarios.today import SAME_AS_TODAY
from sweeps.scenarios.waits import COPY, PIECE, ROW, job_waits
from tests.support.scenarios import HOUR, change, hours_waited, schedule, simulated, today_of
from tests.support.site_folders import EVENTS, RESERVATIONS, TWO_NODES, date, lines, ran, running, write_folder

WORDS = {
    "small-first": "slurm: {PriorityWeightJobSize: 30000, PriorityFavorSmall: YES, PriorityWeightAge: 500, "
    "PriorityWeightFairshare: 2000}",
    "age-only": "slurm: {PriorityWeightFairshare: 0, PriorityWeightQOS: 0, PriorityWeightJobSize: 0, "
    "PriorityWeightTRES: CPU=0}",
    "no-caps": "qos: {normal: {MaxTRESPU: -1}}",
    "tight-caps": "{qos: {normal: {MaxTRESPU: 'cpu=32,gres/gpu=3'}}, refused: reject}",
    "loose-minutes": "accounts: {genomics: {GrpTRESRunMins: cpu=3000}}",
    "no-preemption": "slurm: {PreemptType: preempt/none, PreemptMode: OFF}",
    "tiers-few-licenses": "slurm: {Licenses: {solver: 4}, PreemptType: preempt/partition_prio}",
}
ENFORCING = TWO_NODES + "AccountingStorageEnforce=limits\n"
GPUS = """ClusterName=one
NodeName=c1 CPUs=4 Features=old
NodeName=c2 CPUs=4
NodeName=a1 CPUs=4 Gres=gpu:a100:4
NodeName=v1 CPUs=4 Gres=gpu:v100:4
PartitionName=plain Nodes=c[1-2] Default=YES MaxTime=8:00:00
PartitionName=gpu Nodes=a1,v1 MaxTime=2-0 PriorityTier=3
AccountingStorageEnforce=limits
SchedulerParameters=bf_interval=1,bf_resolution=1,bf_window=20000
"""
QOS = lines("Name|Priority|MaxTRESPU|MaxTRES", "normal|0||")


def on_gpus(kind, count=4, **fields):
    return ran(Partition="gpu", ReqTRES=f"cpu=4,gres/gpu={count},gres/gpu:{kind}={count}", **fields)


@pytest.fixture
def site(tmp_path):
    def make(jobs, *assignments, **files):
        return today_of(write_folder(tmp_path / "site", jobs, **files), *assignments)

    return make


@pytest.mark.slow
@pytest.mark.parametrize("name", ["institute", "light", "busy"])
def test_recorded_variants_written_as_scenarios_give_the_schedules_of_simulate(name, request):
    if not (recording := OWN_RECORDINGS / name).is_dir():
        recording = request.getfixturevalue("data").parent / "real_slurm" / name
    if not recording.is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    today = today_of(folder := recording / "today")
    unchanged = simulated(folder)
    assert schedule(today.apply(change("{}")).run()) == unchanged
    variants = [own for own in WORDS if (recording / own).is_dir()]
    assert len(variants) >= 3
    for variant in variants:
        conf, *dumps = (recording / variant / own for own in ("slurm.conf", "assoc.txt", "qos.txt"))
        expected = simulated(folder, slurm_conf=conf, slurm_dumps=dumps)
        files = f"{{slurm_conf: ../{variant}/slurm.conf, slurm_dumps: [{dumps[0]}, {dumps[1]}], refused: reject}}"
        assert expected != unchanged
        for text in (WORDS[variant], files):
            assert schedule(today.apply(change(text)).run()) == expected, text


@pytest.mark.slow
def test_nodes_and_partitions_in_words_give_the_schedules_of_an_edited_file(tmp_path):
    rng = np.random.default_rng(1)
    jobs = [ran(at / 4, rng.integers(1, 5), rng.integers(1, 3), Partition=rng.choice(["p", "q"])) for at in range(60)]
    conf = "ClusterName=one\nNodeName=n[{0}] CPUs=4\nPartitionName=p Nodes=n[{0}]\nPartitionName=q Nodes=n[{1}] {2}\n"
    events = lines(EVENTS, *(f"one|n{n}|{date(n)}|{date(3 * n)}|DRAIN|disk|root" for n in (2, 5)))
    booked = lines(RESERVATIONS, f"one|course|cpu=8|{date(20)}|{date(24)}|n[4-5]|")
    folder = write_folder(tmp_path / "site", jobs, conf.format("1-5", "1-2", ""), events=events, reservations=booked)
    today = today_of(folder)
    for text, *edits in (
        ("add_nodes: {like: n3, hosts: 'n[6-7]'}", "1-7", "1-2", ""),
        ("add_nodes: {like: p, count: 2}", "1-7", "1-2", ""),
        ("remove_nodes: n5", "1-4", "1-2", ""),
        ("remove_nodes: 'n[3-5]'", "1-2", "1-2", ""),
        ("set: {machine.nodes.n3.count: 1}", "1-3", "1-2", ""),
        ("partitions: {q: {Nodes: 'n[1-4]', PriorityTier: 2}}", "1-5", "1-4", "PriorityTier=2"),
        ("{partitions: {q: {MaxTime: 3:00:00}}, refused: reject}", "1-5", "1-2", "MaxTime=180"),
    ):
        (tmp_path / "new.conf").write_text(conf.format(*edits))
        expected = simulated(folder, slurm_conf=tmp_path / "new.conf")
        assert schedule(today.apply(change(text)).run()) == expected != simulated(folder), text


@pytest.mark.parametrize("assignments", [(), ("start=2h",), ("start=2h", "warmup=1h", "end=5h"), ("load=2",)])
def test_a_scenario_that_changes_nothing_is_exactly_today(tmp_path, assignments):
    jobs = [ran(at / 2, 2, start=at, Eligible=date(at / 2 + 0.1)) for at in range(12)]
    today = today_of(folder := write_folder(tmp_path / "site", jobs, ENFORCING, qos=QOS), *assignments)
    assert schedule(today.apply(change("{}")).run()) == simulated(folder, *assignments)
    for text in ("slurm: {bf_interval: 1}", "slurm_conf: slurm.conf", "slurm_dumps: qos.txt", "demand: 1"):
        assert today.apply(change(text)).workload is today.workload
        assert today.review(change(text))[0] == SAME_AS_TODAY
    assert refit(today.workload, today.machine).workload.digest == today.workload.digest


def test_a_pickled_site_needs_no_files_and_its_digests_follow_their_content(tmp_path):
    folder = write_folder(tmp_path / "site", [ran(), ran(), ran()], ENFORCING, qos=QOS)
    for name, cap in (("a.txt", 4), ("b.txt", 4), ("c.txt", 8)):
        (folder / name).write_text(QOS.replace("0||", f"0|cpu={cap}|"))
    today = today_of(folder)
    same, again, other = (today.digest_of(change(f"slurm_dumps: {name}.txt")) for name in "abc")
    assert same == again != other != today.digest_of(change("{}"))
    assert today.digest == today_of(shutil.copytree(folder, tmp_path / "copy")).digest
    assert today.digest != today_of(folder, "order.age=1").digest
    stored = pickle.dumps(today)
    shutil.rmtree(folder)
    assert hours_waited(pickle.loads(stored), "{slurm_dumps: a.txt, slurm: {Licenses: x}}") == [0, 1, 2]


@pytest.mark.parametrize("time", ["2:00:00", "120", "0-2", "120:00", "2h", "'2:00:00'"])
def test_times_mean_what_they_mean_in_slurm(site, time):
    variant = site([ran()]).apply(change(f"partitions: {{plain: {{MaxTime: {time}}}}}"))
    assert variant.workload.machine.partitions["plain"].max_time == 2 * HOUR


def test_a_list_of_tres_changes_only_those_that_it_names(site):
    today = site([on_gpus("a100")], conf=GPUS, qos=QOS.replace("0||", "0|cpu=8,gres/gpu=6|"))
    for text, caps in (("gres/gpu=8", (8, {"gpus": 8})), ("{cpu: null}", (None, {"gpus": 6})), ("null", (None, {}))):
        qos = today.apply(change(f"qos: {{NORMAL: {{maxtresperuser: {text}}}}}")).workload.machine.qos["normal"]
        assert (qos.user_max_in_use, qos.user_max_resources) == caps


def test_limits_of_accounts_reach_their_users_though_a_listing_repeats_them(site):
    assoc = lines("Account|User|ParentName|Share|MaxJobs", "root|||1|", "lab||root|1|2", "lab|ann||1|2", "lab|bob||1|2")
    today = site([ran(), ran(), ran(1, User="bob"), ran(1, User="bob")], conf=ENFORCING, assoc=assoc, qos=QOS)
    assert hours_waited(today, "users: {bob: {MaxJobs: 1}}") == [0, 0, 0, 1]
    assert hours_waited(today, "{accounts: {lab: {MaxJobs: 1}}, users: {bob: {MaxJobs: 2}}}") == [0, 1, 0, 1]


def test_a_split_job_waits_for_all_that_its_pieces_wait(site):
    """The second job takes the machine from 2 h to 3 h, between the first two pieces of the first."""
    today = site([ran(0, 5, 2), ran(0.5, 1, 2)], "order.size=0", "order.age=100000", "order.max_age=2h")
    variant = today.apply(change("partitions: {plain: {MaxTime: 2:00:00}}"))
    result = variant.run()
    assert (variant.workload.runtime / HOUR).tolist() == [2, 2, 1, 1]
    assert [variant.workload.jobs[name].to_pylist() for name in (ROW, PIECE)] == [[0, 0, 0, 1], [0, 1, 2, 0]]
    assert (result.jobs["start"].to_numpy() - today.workload.submit[0]).tolist() == [0, 3 * HOUR, 5 * HOUR, 2 * HOUR]
    waits = job_waits(result)
    assert (waits.wait / HOUR).tolist() == [1, 1.5]
    assert ((waits.turnaround / HOUR).tolist(), waits.place.tolist()) == ([6, 2.5], [0, 3])
    assert (variant.affected.job_share, variant.affected.work_share, variant.affected.lost_work) == (0.5, 5 / 6, 0)


@pytest.mark.parametrize(
    ("rule", "hours", "sizes", "lost"),
    [
        ("split", [4, 4, 2, 1], [4, 4, 4, 4], 0),
        ("clamp", [4, 1], [4, 4], 24 / 44),
        ("reject", [1], [4], 40 / 44),
        ("{too_wide: clamp}", [4, 1, 1], [4, 4, 4], 20 / 44),
        ("{too_long: clamp}", [4, 1], [4, 4], 24 / 44),
        ("{restart: 2h}", [4, 4, 4, 4, 1], [4] * 5, 0),
    ],
)
def test_each_rule_for_a_job_that_is_too_wide_and_then_too_long(site, rule, hours, sizes, lost):
    today = site([ran(0, 5, 2), ran(20)])
    variant = today.apply(change(f"{{partitions: {{plain: {{MaxNodes: 1, MaxTime: 4h}}}}, refused: {rule}}}"))
    assert ((variant.workload.runtime / HOUR).tolist(), variant.workload.size.tolist()) == (hours, sizes)
    assert variant.affected.lost_share == pytest.approx(lost)
    assert ("No work is lost." in variant.affected.sentences()) == (not lost)
    assert variant.affected.added_time_per_job == (sum(hours) - 6) * HOUR / 2 or lost
    assert variant.affected.added_work == (24 * HOUR if "restart" in rule else 0)


def test_successors_and_arrays_wait_for_the_last_piece(site):
    after = {"SubmitLine": "sbatch --dependency=afterok:{} x"}
    jobs = [ran(0, 3, JobID="1"), ran(0, 1, start=3, JobID="2", SubmitLine=after["SubmitLine"].format(1))]
    jobs += [ran(10, 3, JobID=f"3_{task}") for task in (1, 2)]
    today = site([*jobs, ran(10, 1, start=13, JobID="9", SubmitLine=after["SubmitLine"].format(3))])
    assert hours_waited(today, "partitions: {plain: {MaxTime: 60}}") == hours_waited(today, "{}") == [0, 3, 0, 0, 3]


def test_jobs_that_had_started_before_the_replay_stay_as_they_were(site):
    today = site([ran(0, 5, 2), ran(1.5, 1, start=5)], site=f"version=1\nstart={date(1)}\n")
    for rule in ("split", "reject"):
        text = f"{{partitions: {{plain: {{MaxTime: 60, MaxNodes: 1}}}}, refused: {rule}}}"
        assert hours_waited(today, text) == [3.5]
        assert today.apply(change(text)).affected.affected_jobs == 0
    assert hours_waited(today, "{remove_nodes: n2, refused: reject}") == [3.5]
    assert hours_waited(today, "maintenance: {start: 5h, duration: 1h, every: 3h}") == [3.5]


def test_a_limit_that_a_job_broke_today_binds_only_if_it_is_lowered(site):
    today = site([ran(0, 1, 2)], conf=ENFORCING, qos=QOS.replace("0||", "0||cpu=6"))
    for text, size in (("{}", 8), ("add_nodes: 1", 8), ("qos: {normal: {MaxTRES: cpu=7}}", 8)):
        assert today.apply(change(text)).workload.size.tolist() == [size]
    assert today.apply(change("qos: {normal: {MaxTRES: cpu=5}}")).workload.size.tolist() == [4]


@pytest.mark.parametrize(
    ("limit", "form"),
    [
        ("MaxTRESPU: gres/gpu=3", (3, 3, 1, [4])),
        ("MaxTRES: gres/gpu:a100=2", (2, 2, 1, [6])),
        ("MaxTRESPerNode: cpu=1", (1, 1, 1, [12])),
        ("MaxTRESMins: gres/gpu=480", (4, 4, 1, [2, 1])),
        ("GrpTRESRunMins: cpu=240", (4, 4, 1, [1, 1, 1])),
        ("MaxWall: 0-2", (4, 4, 1, [2, 1])),
    ],
)
def test_each_kind_of_limit_gives_the_largest_form_that_it_allows(site, limit, form):
    jobs = site([on_gpus("a100", hours=3)], conf=GPUS, qos=QOS).apply(change(f"qos: {{normal: {{{limit}}}}}")).workload
    assert (jobs.size[0], jobs.amounts("gpus")[0], jobs.amounts("nodes")[0], (jobs.runtime / HOUR).tolist()) == form


def test_a_job_with_several_partitions_keeps_those_that_accept_it(site):
    conf = "NodeName=n[1-4] CPUs=4\nPartitionName=p Nodes=n[1-2]\nPartitionName=q Nodes=n[3-4]\n"
    today = site([ran(0, 1, 2, Partition="p", SubmitLine="sbatch -p p,q x")] * 2, conf=conf)
    assert hours_waited(today, "{}") == [0, 0]
    assert hours_waited(today, "{partitions: {p: {MaxNodes: 1}}, refused: reject}") == [0, 1]


def test_jobs_whose_nodes_are_gone_move_or_count_as_lost(site):
    today = site([on_gpus("v100"), on_gpus("a100"), ran(Constraints="old")], conf=GPUS)
    assert hours_waited(today, "remove_nodes: [v100, old]") == [0, 1, 0]
    assert today.apply(change("remove_nodes: [v100, old]")).affected.counts == {"moved": 2}
    assert hours_waited(today, "{remove_nodes: [v100, old], refused: reject}") == [None, 0, None]
    assert hours_waited(today, "remove_nodes: {like: gpu}") == [None, None, 0]
    variant = today.apply(change("remove_nodes: {like: gpu}"))
    assert (variant.affected.lost_gpu_share, variant.run().metrics["jobs_not_run"]) == (1, 2 / 3)
    assert "100% of today's GPU time" in variant.affected.sentences()[-1]


def test_new_nodes_replace_those_that_they_are_like(site):
    today = site([on_gpus("a100"), on_gpus("v100"), on_gpus("v100")], conf=GPUS)
    assert hours_waited(today, "{add_nodes: {like: v100, count: 2}, remove_nodes: v100}") == [0, 0, 0]
    other = "add_nodes: {like: v100, count: 1, gpu_type: H100}"
    assert hours_waited(today, other) == [0, 0, 1]
    assert any("cannot use the h100 GPUs" in text for text in today.review(change(other)))
    assert hours_waited(today, f"{{{other}, move: {{gpu_type: v100, to: {{gpu_type: ''}}}}}}") == [0, 0, 0]


def test_an_outage_of_every_node_takes_added_nodes_too_and_a_drain_does_not(site):
    drain = [f"one|n{n}|{date(0.5)}|{date(3)}|DRAIN|power|root" for n in (1, 2)]
    jobs = [ran(0, 0.25), ran(1, start=3), ran(1, start=3)]
    assert hours_waited(site(jobs, events=lines(EVENTS, *drain)), "add_nodes: 2") == [0, 2, 2]
    assert hours_waited(site(jobs, events=lines(EVENTS, drain[0])), "add_nodes: 1") == [0, 0, 0]
    assert hours_waited(site(jobs, events=lines(EVENTS, drain[0])), "remove_nodes: n1") == [0, 0, 1]


def test_a_merged_partition_has_all_nodes_the_longest_time_and_the_first_tier(site):
    today = site([ran(), ran(), ran(), ran(0, 20, Partition="gpu")], conf=GPUS)
    assert hours_waited(today, "{}") == [0, 0, 1, 0]
    for text, name in (("merge: [plain, gpu]", "plain"), ("merge: {all: [plain, gpu]}", "all")):
        variant = today.apply(change(text))
        assert hours_waited(today, text) == [0] * 4
        assert [(own, it.max_time, it.tier) for own, it in variant.workload.machine.partitions.items()] == [
            (name, 48 * HOUR, 1)
        ]
    shorter = today.apply(change("{merge: {all: [plain, gpu]}, partitions: {all: {MaxTime: 10h}}}"))
    assert shorter.affected.counts == {"split": 1}


def test_periods_count_from_the_beginning_of_the_replay(site):
    jobs = [ran(0, 0.5), ran(11.5, 1), ran(11.5, 1, Account="class")]
    today = site(jobs, site=f"version=1\nstart={date(10)}\n")
    assert hours_waited(today, "maintenance: {start: 2h, duration: 1h}") == [1.5, 1.5]
    assert hours_waited(today, f"maintenance: {{start: {date(12)}, duration: 1h, hosts: n1}}") == [0, 1]
    assert hours_waited(today, "reservations: {x: {start: 1h, duration: 3h, nodes: {n2: 2}, accounts: class}}") == [
        2.5,
        0,
    ]


@pytest.mark.parametrize(
    ("keys", "waits", "last_end"),
    [("", [1, 0], 7), (", saves_every: 1h, restart: 30m", [1, 0], 5.5), (", mode: cancel", [0, 0], 3)],
)
def test_a_preemptible_job_escapes_its_cap_and_pays_for_it(site, keys, waits, last_end):
    jobs = [ran(0, 4, 2, Account="free"), ran(2, 1, User="bob")]
    today = site(jobs, conf=ENFORCING, qos=QOS)
    text = f"{{qos: {{normal: {{MaxTRESPU: cpu=4}}}}, preemptible: {{account: free{keys}}}}}"
    variant = today.apply(change(text))
    result = variant.run()
    assert (variant.affected.affected_jobs, hours_waited(today, text)) == (0, waits)
    assert (result.jobs["end"].to_numpy().max() - today.workload.submit[0]) / HOUR == last_end
    assert job_waits(result).killed.tolist() == ["cancel" in keys, False]


def test_a_preemptible_qos_can_lift_the_limits_of_accounts_and_open_other_partitions(site):
    assoc = lines("Account|User|ParentName|Share|GrpTRES", "root|||1|", "lab||root|1|cpu=4")
    today = site([ran(), ran(), ran(), ran(9, Account="other")], conf=GPUS, qos=QOS, assoc=assoc)
    assert hours_waited(today, "preemptible: {account: lab}") == [0, 1, 2, 0]
    assert hours_waited(today, "preemptible: {account: lab, lifts: all}") == [0, 0, 1, 0]
    assert hours_waited(today, "preemptible: {account: lab, lifts: all, also_in: gpu}") == [0, 0, 0, 0]


def test_copies_of_a_split_job_are_folded_apart(site):
    today = site([ran(24 * at, 3, User=f"u{at}") for at in range(6)])
    variant = today.apply(change("{partitions: {plain: {MaxTime: 60}}, demand: 2}"), replica=1)
    waits = job_waits(variant.run())
    assert (len(variant.workload), COPY in variant.workload.column_names) == (36, True)
    assert sorted(zip(waits.row.tolist(), waits.copy.tolist(), strict=True)) == [
        (r, c) for r in range(6) for c in (0, 1)
    ]
    assert (waits.turnaround - waits.wait).tolist() == [3 * HOUR] * 12


@pytest.mark.parametrize("text", ["partitions: {p: {MaxNodes: 1}}", "set: {machine.partitions.p.max_nodes: 1}"])
def test_a_log_without_slurms_files_keeps_its_partitions_and_its_counts_of_nodes(tmp_path, text):
    folder = write_folder(tmp_path / "site", [ran(0, 1, 2, Partition="q"), ran(0, 1, 2, Partition="p")], conf=None)
    assert today_of(folder / "jobs.sacct").apply(change(text)).workload.size.tolist() == [8, 4]


@pytest.fixture
def bare(tmp_path):
    """Two jobs of 4 processors for 100 s, which request no time, on a machine of 4."""
    rows = [f"{job} 0 0 100 4 -1 -1 4 -1 -1 1 {job} -1 -1 -1 -1 -1 -1" for job in (1, 2)]
    (tmp_path / "log.swf").write_text(lines("; MaxProcs: 4", *rows))
    return today_of(tmp_path / "log.swf")


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("add_nodes: 4", [100, 100]),
        ("remove_nodes: 2", [200, 400]),
        ("set: {machine.size: 8}", [100, 100]),
        ("set: {machine.user_max_in_use: 2}", [200, 200]),
        ("users: {1: {GrpTRES: cpu=2}}", [200, 300]),
        ("partitions: {DEFAULT: {MaxTime: 1}}", [60, 100, 160, 200]),
        ("maintenance: {start: 150, duration: 50}", [100, 300]),
        ("{policy: fcfs, set: {power.node_watts: 100}}", [100, 200]),
    ],
)
def test_a_log_without_a_machine(bare, text, ends):
    variant = bare.apply(change(text))
    assert (variant.run().jobs["end"].to_pylist(), variant.affected.lost_work) == (ends, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("add_nodes: {count: 1, gpus: 4}", "add_nodes.gpus: the log does not describe its nodes"),
        ("remove_nodes: 4", "remove_nodes.count: it is 4, and the machine has 4"),
        ("slurm: {PriorityWeightAge: 5}", "slurm: .* Replay it with --policy slurm"),
        ("slurm: {Licenses: 'x:1'}", "slurm.Licenses: this setting needs the site's slurm.conf"),
        ("preemptible: {users: 1}", "only the policy slurm preempts"),
    ],
)
def test_what_a_log_without_a_machine_cannot_answer(bare, text, message):
    with pytest.raises(InputError, match=message):
        bare.apply(change(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slurm: {PriorityWeightAg: 1}", "slurm.PriorityWeightAg: .* Did you mean 'PriorityWeightAge'"),
        ("slurm: {OverTimeLimit: 5}", "the model has no setting 'OverTimeLimit'"),
        ("slurm: {SchedulerParameters: {bf_windw: 5}}", "Did you mean 'bf_window'"),
        ("slurm: {bf_window: 99999999}", "out of range"),
        ("slurm: {PreemptType: preempt/qso}", "Did you mean 'preempt/qos'"),
        ("slurm: {PriorityWeightTRES: 'CPU=x'}", "cannot be read"),
        ("slurm: {MaxMemPerCPU: 100}", "cannot follow MaxMemPerCPU"),
        ("slurm: {PriorityWeightQOS: 5, PriorityMaxAge: soon}", "^slurm.PriorityMaxAge: PriorityMaxAge is 'soon'"),
        ("partitions: {gpus: {MaxTime: 5}}", "partitions.gpus: .* Did you mean 'gpu'"),
        ("partitions: {gpu: {AllowQos: x}}", "no setting of partitions 'AllowQos'"),
        ("partitions: {gpu: {MaxTime: 0}}", "a limit of 0"),
        ("partitions: {gpu: {Nodes: x9}}", "partitions.gpu.Nodes: no NodeName line defines 'x9'"),
        ("partitions: {gpu: {QOS: nrmal}}", "Did you mean 'normal'"),
        ("qos: {nrmal: {MaxJobsPU: 1}}", "Did you mean 'normal'"),
        ("qos: {normal: {MaxTRESPU: gres/gpus=1}}", "Did you mean 'gres/gpu'"),
        ("qos: {normal: {MaxTRESPU: 8}}", "Write a list such as"),
        ("qos: {normal: {MaxTRESPU: gres/gpu=0}}", "a limit of 0"),
        ("qos: {normal: {GrpTRESMins: cpu=5}}", "no setting of a QOS"),
        ("qos: {normal: {Flags: Relative}}", "no flag 'Relative'"),
        ("{qos: {normal: {MaxJobsPU: 1}}, slurm: {AccountingStorageEnforce: qos}}", "lacks 'limits'"),
        ("accounts: {labb: {Fairshare: 2}}", "Did you mean 'lab'"),
        ("users: {anne: {MaxJobs: 2}}", "Did you mean 'ann'"),
        ("add_nodes: {like: a10, count: 1}", "add_nodes.like: .* Did you mean 'a100'"),
        ("add_nodes: 2", "say which nodes are meant"),
        ("add_nodes: {like: a1, hosts: v1}", "already has a node 'v1'"),
        ("add_nodes: {like: a1, count: 1, partitions: gpus}", "Did you mean 'gpu'"),
        ("remove_nodes: {like: a1, count: 2}", "there are 1 such nodes"),
        ("remove_nodes: 'c[1-2],a1,v1'", "no node would be left"),
        ("merge: [plain, gpus]", "Did you mean 'gpu'"),
        ("merge: [plan, plain, gpu]", "there is no partition 'plan'"),
        ("maintenance: {start: 900d, duration: 1h}", "would change nothing"),
        ("maintenance: {start: 0, duration: 1h, hosts: x}", "maintenance.0.hosts: no node is named 'x'"),
        ("reservations: {x: {start: 0, duration: 1h, hosts: c1, users: anne}}", "Did you mean 'ann'"),
        ("move: {max_time: 30, to: {partition: gpu}}", "no job .* meets all"),
        ("move: {to: {gpu_type: h100}}", "move.to.gpu_type: there is no type of GPU"),
        ("preemptible: {}", "no job would be left to preempt"),
        ("set: {machine.qos.nrmal.priority: 5}", "Did you mean 'normal'"),
        ("set: {machine.nodes.a2.count: 5}", "no type of node is called 'a2'"),
        ("set: {start: 1h}", "give it with --set"),
        ("slurm_conf: absent.conf", "slurm_conf: .*absent.conf"),
        ("slurm_dumps: events.txt", "can replace only the associations"),
    ],
)
def test_a_key_that_could_only_look_like_no_change_is_refused(site, text, message):
    today = site([on_gpus("a100"), running()], conf=GPUS, qos=QOS, events=lines(EVENTS))
    with pytest.raises(InputError, match=message):
        today.review(change(text))


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("partitions: {gpu: {MaxTime: 2-0, PriorityTier: 1}}", "Setting MaxTime of the partition gpu changes nothing"),
        ("slurm: {PriorityType: priority/basic, PriorityWeightAge: 5}", "PriorityWeightAge changes nothing"),
        ("set: {order.age: 0, machine.partitions.gpu.tier: 3, order.size: 1}", "order.age and machine.partitions"),
        ("slurm: {SchedulerParameters: bf_window=60}", "bf_interval=1 and bf_resolution=1 would be gone"),
        ("accounts: {lab: {Fairshare: 5}}", "gives that no weight"),
        ("accounts: {lab: {MaxJobs: 5}}", "MaxJobs of an account has no effect, since another limit"),
        ("qos: {spare: {MaxJobsPU: 5}}", "No job uses the QOS spare"),
        ("qos: {normal: {Preempt: spare}}", "do not switch it on"),
        ("partitions: {gpu: {MaxTime: 7-0}}", "none grows or runs longer"),
        ("partitions: {gpu: {MaxNodes: 7}}", "Every job already keeps to the lower limit"),
        ("slurm: {PreemptType: preempt/qos, PreemptMode: REQUEUE}", "No job can preempt another"),
        ("partitions: {new: {Nodes: c1}}", "No job uses the partition new"),
        ("slurm_conf: comment.conf", "in nothing that the model uses"),
        ("slurm_conf: comment.conf", "can touch 2 jobs: CompleteWait=30"),
        ("slurm_dumps: zero.txt", "has a limit of 0"),
        ("{slurm_dumps: zero.txt, slurm: {AccountingStorageEnforce: null}}", "have no effect, since Accounting"),
    ],
)
def test_a_key_without_effect_is_stated(site, tmp_path, text, sentence):
    qos = lines("Name|Priority|MaxJobsPU", "normal|0|3", "spare|0|")
    today = site([on_gpus("a100"), ran()], conf=GPUS, qos=qos, zero=qos.replace("|3", "|0"))
    (tmp_path / "site" / "comment.conf").write_text(f"# new\n{GPUS}CompleteWait=30\n")
    sentences = " ".join(today.review(change(text)))
    assert sentence in sentences
    assert "lab" not in sentences


def test_keys_that_work_get_no_such_statement(site):
    today = site([ran(), ran()], conf=ENFORCING + "PriorityWeightFairshare=5\n", qos=QOS)
    text = "{qos: {normal: {MaxJobsPU: 1}}, accounts: {lab: {Fairshare: 5, GrpJobs: 1}}, slurm: {bf_window: 5}}"
    assert today.review(change(text)) == []


@pytest.mark.slow
def test_each_example_of_the_reference_changes_the_example_site():
    root = Path(__file__).parents[2]
    today = today_of(root / "conf/example-site", "start=25d", "end=32d")
    blocks = re.findall(r"```text\n(.*?)```", (root / "docs/reference/scenarios.md").read_text(), re.S)
    scenarios = parse_yaml("".join(blocks).replace("start: 10d", "start: 1d"))
    assert len(scenarios) > 15
    for name, keys in scenarios.items():
        sentences = " ".join(today.review(validate(Change, keys)))
        assert not re.search("changes nothing|no effect|No job uses", sentences), name


def test_a_description_hides_users_and_accounts_unless_asked():
    scenario = change("{users: {ann: {MaxJobs: 2}}, accounts: {lab: {GrpTRES: -1}}, set: {machine.accounts.lab: 1}}")
    assert describe(scenario) == "no GrpTRES of an account; MaxJobs of a user at 2; a change to the machine's accounts"
    assert "MaxJobs of ann at 2" in describe(scenario, user_names=True)


def test_a_split_never_depends_on_how_jobs_are_named(bare):
    log = replace(bare.workload, jobs=bare.workload.jobs.set_column(0, "job_id", [["a b", ""]]))
    machine = bare.machine.model_validate({"size": 8, "partitions": {"all": {"max_time": 60}}})
    result = replace(bare.apply(change("{}")), workload=refit(log, machine).workload).run()
    assert result.jobs["end"].to_pylist() == [60, 100, 60, 100]


def test_nodes_of_almost_the_same_speed_give_almost_the_same_waits():
    today = today_of(Path(__file__).parents[2] / "conf" / "example-site", "end=10d")
    same, faster = (
        today.apply(change(f"add_nodes: {{like: a01, count: 1, speed: {speed}}}")).run().metrics["mean_wait"]
        for speed in ("1", "1.000000001")
    )
    assert faster == pytest.approx(same, rel=1e-3)
