"""`schedlab why SITE`, on sites whose causes can be worked out by hand, and against `simulate`."""

import csv
import gzip
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import yaml

from schedlab import InputError, why
from sweeps.questions.labels import KINDS
from sweeps.scenarios.change import Change
from sweeps.scenarios.today import Today
from sweeps.sites.site import Site
from sweeps.why.reasons import read_reasons
from tests.support import logs
from tests.support.site_folders import (
    EVENTS,
    HOUR,
    RESERVATIONS,
    TWO_NODES,
    date,
    lines,
    ran,
    running,
    waiting,
    write_folder,
)

ROOT = Path(__file__).parents[2]
RECORDING = ROOT / "benchmarks/recordings/institute/today"
LIMITED = TWO_NODES + "AccountingStorageEnforce=limits\n"
GPUS = """ClusterName=one
AccountingStorageTRES=gres/gpu,gres/gpu:a100
NodeName=n[1-2] CPUs=4 Gres=gpu:a100:1
PartitionName=plain Nodes=ALL Default=YES
SchedulerParameters=bf_interval=1,bf_resolution=1
"""
WITH_A_GPU = {"NCPUS": 1, "AllocTRES": "cpu=1,gres/gpu=1,node=1"}
ONE_JOB_EACH = lines("Name|Priority|MaxJobsPU", "normal|0|1")
ONE_NODE_IN_LAB = lines("Cluster|Account|User|Share|GrpTRES", "one|lab||1|cpu=4", "one|lab|ann|1|")
ONE_JOB_FOR_ANN = lines("Cluster|Account|User|Share|MaxJobs", "one|lab||1|", "one|lab|ann|1|1")
TWO = [ran(), ran(start=1)]

# The folder's jobs, its other files, and the hours of each cause
CASES = {
    "cores": ([ran(nodes=2), ran(start=1)], {}, {"too few free cores": 1}),
    "GPUs": (
        [ran(**WITH_A_GPU), ran(**WITH_A_GPU), ran(start=1, **WITH_A_GPU)],
        {"conf": GPUS},
        {"too few free a100 GPUs": 1},
    ),
    "fragments": ([ran(NCPUS=3), ran(NCPUS=3), ran(NCPUS=2, start=1)], {}, {"fragmented nodes": 1}),
    "priority": (
        [ran(hours=3), ran(nodes=2, start=3), ran(submit=1, hours=4, start=4)],
        {},
        {"too few free cores": 4, "behind higher priority": 2},
    ),
    "QOS": (TWO, {"conf": LIMITED, "qos": ONE_JOB_EACH}, {"limit: 1 running job per user in QOS normal": 1}),
    "account": (TWO, {"conf": LIMITED, "assoc": ONE_NODE_IN_LAB}, {"limit: 4 cores in account lab": 1}),
    "user": (TWO, {"conf": LIMITED, "assoc": ONE_JOB_FOR_ANN}, {"limit: 1 running job for user ann in account lab": 1}),
    "drain": (
        [ran(), ran(submit=2, nodes=2, start=4)],
        {"events": lines(EVENTS, f"one|n2|{date(1.5)}|{date(4)}|DRAIN|x|root")},
        {"drained nodes": 2},
    ),
    "hold": ([ran(), ran(start=2, Eligible=date(2))], {}, {"held, or not yet eligible": 2}),
    "dependency": (
        [ran(), ran(start=1, Eligible=date(1), SubmitLine="sbatch -d afterok:1 x.sh")],
        {},
        {"dependency on other jobs": 1},
    ),
    "throttle": (
        [ran(start=task, JobID=f"1_{task}", SubmitLine="sbatch --array=0-1%1 x.sh") for task in (0, 1)],
        {},
        {"array throttle": 1},
    ),
}
USERS_OWN = ("hold", "dependency", "throttle")


def folder_of(case, tmp_path):
    jobs, files, _ = CASES[case]
    return write_folder(tmp_path / "site", jobs, **files)


def hours(causes):
    return {own["name"]: round(own["seconds"] / HOUR, 2) for own in causes if own["seconds"] > 10}


@pytest.mark.parametrize("case", CASES)
def test_a_site_gets_its_known_causes(case, tmp_path):
    answer = why(folder_of(case, tmp_path), user_names=True)
    assert hours(answer.content["causes"]) == CASES[case][2]
    assert answer.content["causes"][0]["chosen_by_users"] == (case in USERS_OWN)
    assert ("Users choose 100% of the waiting" in answer.summary[0]) == (case in USERS_OWN)
    assert bool(answer.scenarios) == (case not in USERS_OWN)


@pytest.mark.parametrize("case", CASES)
def test_the_causes_of_each_job_in_the_record_add_up_to_those_of_the_site(case, tmp_path):
    """These logs were recorded by a scheduler that behaves as the model does."""
    folder, totals = folder_of(case, tmp_path), {}
    for job in why(folder).jobs["job_id"].to_pylist():
        for name, own in hours(why(folder, job, user_names=True).content["causes"]).items():
            totals[name] = totals.get(name, 0) + own
    assert totals == CASES[case][2]


@pytest.mark.parametrize("case", [case for case in CASES if case not in USERS_OWN])
def test_the_first_scenario_lowers_the_wait(case, tmp_path):
    answer = why(folder := folder_of(case, tmp_path), user_names=True)
    scenarios = yaml.safe_load(answer.scenarios)["scenarios"]
    assert scenarios == answer.content["scenarios"]
    variant = Today.of(Site(str(folder), {})).apply(Change.model_validate(next(iter(scenarios.values()))))
    assert variant.run().metrics["mean_wait"] < 0.9 * answer.content["mean_wait"]


@pytest.mark.parametrize(
    ("machine", "settings", "policy", "name"),
    [
        ({"pools": {"license_x": 1}}, {}, "easy", "larger-pool"),
        ({"max_running": 1}, {}, "easy", "double-running-job-limit"),
        ({"max_running": 1, "size": 2}, {}, "easy", "double-running-job-limit-and-grow"),
        ({"size": 2}, {}, "easy", "more-processors"),
        ({"maintenance": [{"start": 300, "duration": 5000}]}, {}, "easy", "no-downtime"),
        ({"reservations": {"x": {"start": 0, "duration": 5000, "size": 4}}}, {}, "easy", "no-reservations"),
        ({}, {"power.node_watts": 100, "power.idle_watts": 0, "power.cap": 200}, "easy", "no-power"),
        ({"size": 3}, {}, "fcfs", "backfill"),
    ],
)
def test_a_scenario_for_a_plain_log_lowers_the_wait(machine, settings, policy, name, tmp_path):
    (log := tmp_path / "jobs.csv").write_text("submit,runtime,size,license_x\n0,600,2,1\n0,600,2,1\n0,60,1,0\n")
    (file := tmp_path / "machine.yaml").write_text(yaml.safe_dump({"size": 5} | machine))
    content = why(log, machine=file, settings=settings, policy=policy).content
    site = Site(str(log), {}, machine_file=file, policy_name=policy)
    today = Today.of(site, [f"{key}={value}" for key, value in settings.items()])
    assert (
        today.apply(Change.model_validate(content["scenarios"][name])).run().metrics["mean_wait"] < content["mean_wait"]
    )


def test_an_array_counts_as_one_submission(tmp_path):
    tasks = [ran(submit=2, nodes=2, start=2 + task, JobID=f"2_{task}") for task in range(5)]
    answer = why(write_folder(tmp_path, [ran(), *tasks]))
    assert (answer.content["submissions"], answer.content["jobs"]) == (pytest.approx(2), 6)
    assert answer.content["mean_wait_per_submission"] == pytest.approx(HOUR)
    assert answer.content["mean_wait"] == pytest.approx(10 * HOUR / 6)
    assert "wait 60 minutes on average, counting an array as one job (100 minutes if" in answer.summary[0]


def test_idle_cores_get_the_cause_of_the_jobs_that_want_them(tmp_path):
    """One node idles for the hour in which a limit holds the second job. The replay's last hours do not count."""
    jobs = [ran(), ran(start=1), ran(submit=4, hours=50)]
    answer = why(write_folder(tmp_path, jobs, LIMITED, qos=ONE_JOB_EACH))
    shares = {use: share for use, share in answer.content["idle"][0]["shares"].items() if share}
    assert shares == pytest.approx({"used": 2 / 8, "limit": 1 / 8, "no_jobs": 5 / 8})
    assert "12% of the cores stand idle while jobs wait, because the jobs that want them are at a limit" in str(
        answer.summary
    )
    over_time = answer.content["over_time"]
    (queue,) = over_time["jobs"].values()
    assert queue == pytest.approx([1] * 25 + [0] * 75)
    assert (over_time["dates"][0], over_time["dates"][-1]) == (date(0), date(4))


def test_a_limit_on_a_full_machine_is_not_to_be_raised_alone(tmp_path):
    answer = why(write_folder(tmp_path, [ran(nodes=2), ran(start=1)], LIMITED, qos=ONE_JOB_EACH))
    assert (answer.content["causes"][0]["kind"], answer.content["causes"][0]["also_no_room"]) == ("limit", 1)
    assert (
        "For 100% of the waiting at the limit of 1 running job per user in QOS normal, the nodes" in answer.summary[0]
    )
    assert [*answer.content["scenarios"].values()] == [
        {"qos": {"normal": {"MaxJobsPerUser": 2}}, "add_nodes": {"like": "n1", "count": 1}}
    ]


def test_many_accounts_limits_are_one_cause(tmp_path):
    accounts = [f"lab{number}" for number in range(4)]
    jobs = [
        ran(submit=2 * at, start=2 * at + turn, Account=name) for at, name in enumerate(accounts) for turn in (0, 1)
    ]
    assoc = lines("Cluster|Account|User|Share|GrpTRES", *(f"one|{name}||1|cpu=4" for name in accounts))
    answer = why(write_folder(tmp_path, jobs, LIMITED, assoc=assoc), user_names=True)
    assert hours(answer.content["causes"]) == {"accounts' own limits on cores": 4}
    assert answer.content["scenarios"]["double-core-limit"] == {"accounts": {n: {"GrpTRES": "cpu=8"} for n in accounts}}


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (RECORDING, ""),
        (RECORDING, "--policy conservative"),
        (ROOT / "conf/example-site", "--set start=10d --set end=12d --set warmup=1d"),
        (ROOT / "tests/samples/site-folder-1", ""),
        (ROOT / "conf/example-site", "--set start=dump"),
        ("generated", "--policy sjf --set end=5d --set load=0.95"),
        ("generated", "--set start=2d --set end=5d --set warmup=1d --set failures.node_mtbf=20d"),
    ],
)
def test_the_parts_add_up_to_the_waits_of_simulate(schedlab, tmp_path, log, options):
    replay, content = (
        json.loads(schedlab(command, log, *options.split(), "--json", "--jobs-out", f"{command}.csv").out)
        for command in ("simulate", "why")
    )
    assert content["mean_wait"] == pytest.approx(replay["mean_wait"])
    assert (content["jobs"], content["set_aside"]) == (replay["jobs"], replay["set_aside"])
    assert sum(own["seconds"] for own in content["causes"]) == pytest.approx(replay["mean_wait"] * replay["jobs"])
    mean = content["mean_wait_per_submission"]
    assert sum(own["mean_wait_per_submission"] for own in content["kinds"].values()) == pytest.approx(mean)
    for groups in content["groups"].values():
        total = sum(own["submissions"] * sum(own["causes"].values()) for own in groups)
        assert total == pytest.approx(mean * content["submissions"])
    simulated, split = (list(csv.DictReader((tmp_path / f"{name}.csv").open())) for name in ("simulate", "why"))
    assert [row["job_id"] for row in split] == [row["job_id"] for row in simulated]
    sums = [sum(float(row[kind]) for kind in KINDS) for row in split]
    assert sums == pytest.approx([float(row["wait"]) for row in simulated], abs=1e-4)
    assert all(bool(row["main_cause"]) == (float(row["wait"]) > 1e-6) for row in split)


@pytest.mark.parametrize("write", [logs.sacct, logs.pbs, logs.table, logs.swf])
def test_any_kind_of_log_will_do(schedlab, tmp_path, write):
    (tmp_path / "log").write_text(write(logs.JOBS))
    size = "--machine-size", max(map(logs.cpus, logs.JOBS))
    site = " ".join(schedlab("why", "log", *size).out.split())
    assert "due to a lack of free processors" in site
    assert "The replay uses the policy easy" in site
    assert json.loads(schedlab("why", "log", 12, *size, "--json").out)["wait"] == logs.JOBS[1]["wait"]


def test_a_site_where_nobody_waits(schedlab, tmp_path):
    printed = schedlab(
        "why", write_folder(tmp_path / "site", [ran()]), "--out=a.html", "--jobs-out=a.csv", "--scenarios-out=a.yaml"
    )
    assert printed.out.startswith("In a replay of site, no job waits.")
    assert "there is no scenario to suggest" in printed.err
    assert sorted(path.name for path in tmp_path.glob("a.*")) == ["a.csv", "a.html"]


def test_a_replay_that_misses_the_record_says_so_before_its_advice(tmp_path):
    summary = why(write_folder(tmp_path, [ran(nodes=2, start=9), ran(start=10)])).summary
    assert summary[0].startswith("In a replay of")
    assert "its mean wait is 30 minutes, and the recorded one is 9.5 hours" in summary[1]


def test_the_queue_at_the_dump_stands_beside_squeue(tmp_path):
    jobs = [running(nodes=2, hours=2), waiting(0.1, User="bo"), waiting(0.2), waiting(0.3, User="cy"), waiting(0.4)]
    reasons = ["Resources", "QOSMaxJobsPerUserLimit", "AssocGrpCpuLimit", "JobHeldUser"]
    squeue = lines(
        "JOBID|STATE|REASON", "1|RUNNING|None", *(f"{at}|PENDING|{own}" for at, own in enumerate(reasons, 2))
    )
    answer = why(write_folder(tmp_path, jobs, LIMITED, qos=ONE_JOB_EACH, squeue=squeue, time=date(0.5)))
    queue = answer.content["queue"]
    assert [(own["job_id"], own["kind"], own["agrees"]) for own in queue["jobs"]] == [
        ("2", "resource", True),
        ("3", "limit", True),
        ("4", "resource", False),
        ("5", "set_aside", None),
    ]
    assert (queue["date"], queue["jobs"][0]["waited"]) == (date(0.5), pytest.approx(0.4 * HOUR))
    assert answer.summary[-1].endswith("fits the reason that Slurm gave for 67% of the 3 that can be compared.")


def test_a_job_that_only_squeue_shows_has_a_cause_too(tmp_path):
    header = "JOBID|STATE|REASON|USER|CPUS|TIME_LIMIT|DEPENDENCY|SUBMIT_TIME"
    squeue = lines(
        header, f"1|RUNNING|None|ann|4|1:00:00||{date(0)}", f"2|PENDING|Dependency|ann|4|5:00|afterany:1|{date(0.25)}"
    )
    folder = write_folder(tmp_path, [running()], squeue=squeue, time=date(0.5))
    (job,) = why(folder).content["queue"]["jobs"]
    assert (job["job_id"], job["kind"], job["agrees"]) == ("2", "dependency", True)
    assert why(folder, 2).summary[0].startswith("Job 2 still waited after 15 minutes when the site was dumped")


def test_what_the_replay_leaves_out_or_changes_is_said(tmp_path):
    folder = write_folder(tmp_path, [running(nodes=2), waiting(0.1), waiting(0.2, nodes=3)], time=date(0.5))
    assert why(folder, policy="sjf", settings={"start": "dump"}).summary[1] == (
        "The replay could not be checked, since the log shows no wait for any of these jobs. "
        "The replay uses the policy sjf, and not the site's own. "
        "It leaves out 1 job that the machine or its limits would never let start."
    )


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))]
)
def test_squeues_usual_columns_give_reasons_too(tmp_path, saved):
    rows = "JOBID PARTITION ST NODELIST(REASON)", "7 a R n1", "8_[2-9%2] a PD (JobArrayTaskLimit)", "9 a PD (Priority)"
    (path := tmp_path / "squeue.txt").write_bytes(saved(lines(*rows)))
    assert read_reasons(path) == {"8": "JobArrayTaskLimit", "9": "Priority"}


def test_recorded_reasons_are_looked_for_in_the_replay(tmp_path):
    reason = {"Reason": "QOSMaxJobsPerUserLimit"}
    jobs = [ran(Reason="Priority"), ran(start=1, **reason), ran(submit=5, start=6, **reason)]
    assert why(write_folder(tmp_path, jobs, LIMITED, qos=ONE_JOB_EACH)).content["recorded_reasons"] == [
        {"reason": "QOSMaxJobsPerUserLimit", "jobs": 2, "jobs_with_such_a_cause": 1}
    ]


def test_users_and_accounts_are_named_only_on_request(schedlab, tmp_path):
    private = {"User": "zelda", "Account": "quux"}
    jobs = [
        ran(**private),
        ran(start=1, **private),
        ran(submit=3, nodes=2, start=5),
        ran(submit=3, Reservation="zelda_7", **private),
    ]
    assoc = ONE_JOB_FOR_ANN.replace("lab", "quux").replace("ann", "zelda") + "one|lab|ann|1|\n"
    reservations = lines(RESERVATIONS, f"one|zelda_7|cpu=4|{date(3)}|{date(5)}|n1|")
    folder = write_folder(tmp_path / "site", jobs, LIMITED, assoc=assoc, reservations=reservations)
    for job in (None, 2, 3, 4):
        hidden, shown = (why(folder, job, user_names=asked) for asked in (False, True))
        everything = str([hidden.content, hidden.scenarios, hidden.jobs.to_pylist(), hidden.parts])
        assert ("zelda" in everything, "quux" in everything) == (False, False)
        assert "zelda" in str(shown.content)
    assert "so it needs --user-names" in " ".join(schedlab("why", folder).out.split())


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_hostile_names_stay_text(schedlab, tmp_path):
    script, formula = "<script>$x^$\x1b[2J</script>", "=1+1"
    rows = [[formula, 0, 600, 4, 0, script, script, "a"], ["<i>", 0, 600, 4, 600, "b", "b", script]]
    with (tmp_path / "jobs.csv").open("w") as file:
        csv.writer(file).writerows([["job_id", "submit", "runtime", "size", "wait", "user", "account", "qos"], *rows])
    machine = {"size": 4, "qos": {script: {"max_in_use": 4}, "a": {}}, "accounts": {script: {}}}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(machine))
    for job in ([], ["<i>"]):
        outputs = "--out=page.html", "--jobs-out=table.csv", "--force"
        printed = schedlab("why", "jobs.csv", *job, "--machine=m.yaml", "--user-names", *outputs).out
        page = Tags((tmp_path / "page.html").read_text())
        assert "\x1b" not in printed + page.text
        assert "<script>$x^$" in printed
        assert "<script>$x^$" in page.text
        assert "img" in page.tags
        assert page.tags.isdisjoint({"script", "i"})
        assert f'"{formula}' not in (tmp_path / "table.csv").read_text()


@pytest.mark.parametrize("columns", [80, 120])
def test_the_sentences_and_the_bars_fit_the_terminal(schedlab, tmp_path, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    opening, _, rest = schedlab("why", folder_of("priority", tmp_path)).out.partition("The waiting by cause")
    bars = rest.partition("Over time")[2].partition("By size")[0]
    assert columns - 20 < max(map(len, opening.splitlines())) <= columns
    assert max(map(len, bars.splitlines())) == columns
    assert "█" in bars


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere"),
        ("site --set lod=1", "Did you mean 'load'?"),
        ("site --out page.txt", "must end in .html"),
        ("site --jobs-out site/old.csv", "replace it with --force"),
        ("site 1 --scenarios-out next.yaml", "is for a whole site"),
        ("site 77", "site has no job '77'. Its first and last jobs are '1' and '2'."),
        ("site 1@2", "has the id '1' once, so there is no @2"),
        ("site 1@0", "there is no @0"),
        ("site [", "has no job '['"),
        ("site .", "has no job '.'"),
    ],
)
def test_bad_input(schedlab, tmp_path, arguments, message):
    (folder_of("cores", tmp_path) / "old.csv").write_text("kept")
    assert message in schedlab("why", *arguments.split(), status=2).err
    assert (tmp_path / "site/old.csv").read_text() == "kept"


def test_python_wants_the_name_of_a_log():
    with pytest.raises(InputError, match="the path or the name of a log"):
        why(np.zeros(3))


@pytest.mark.parametrize(
    ("names", "causes"),
    [
        ([""], ["maintenance"]),
        (["upgrade", "upgrade#2"], ["reservation upgrade (all nodes)"]),
        (["january", "february", "march", "april"], ["reservations of all nodes"]),
    ],
)
def test_a_reservation_of_all_nodes_is_named_unless_there_are_many(names, causes, tmp_path):
    (log := tmp_path / "jobs.csv").write_text(lines("submit,runtime,size", *(f"{1000 * at},60,1" for at in range(4))))
    periods = [{"start": 1000 * at, "duration": 500, "name": name} for at, name in enumerate(names)]
    (file := tmp_path / "machine.yaml").write_text(yaml.safe_dump({"size": 5, "maintenance": periods}))
    assert [own["name"] for own in why(log, machine=file)["causes"]] == causes
