"""A site folder in every command, and the one model that they all replay."""

import json
import random
import shutil
import stat
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

import schedlab as library
from sim_engine import InputError
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan, open_folder, reload_plan
from tests.support.site_folders import (
    EVENTS,
    HOUR,
    RESERVATIONS,
    TWO_NODES,
    date,
    hours_waited,
    lines,
    ran,
    running,
    waiting,
    write_folder,
)
from tests.support.studies import run_here

CONF = TWO_NODES + "PriorityWeightAge=100\nPriorityWeightFairshare=1000\nAccountingStorageEnforce=limits\n"
QOS = "Name|Priority|MaxJobsPU\nnormal|0|{}\n"
STUDY = "workloads: site\nperiods: {train: 1}\ntracking: {enabled: false}\n"


@pytest.fixture
def site(tmp_path):
    """A dumped site of 40 jobs, with 5 hours of history and every kind of job that is not measured."""
    draw, jobs = random.Random(0), []
    for number in range(37):
        submit, hours = number / 2, draw.choice([0.25, 0.5, 1])
        jobs.append(ran(submit, hours, draw.choice([1, 1, 2]), submit + 0.75, User=draw.choice(["ann", "bob"])))
    jobs.insert(20, waiting(9.5, State="CANCELLED by 1", End=date(9.75)))
    jobs += [running(18.5), waiting(18.75)]
    return write_folder(
        tmp_path / "site",
        jobs,
        CONF + "CompleteWait=30\n",
        site=lines("version=1", f"start={date(5)}", f"time={date(19)}", "all_jobs=yes", "later_key=1"),
        qos=QOS.format(5),
        sshare="Account|User|RawShares|RawUsage\nroot|||9\n lab||1|9\n  lab|ann|1|9000000\n  lab|bob|1|0\n",
        events=lines(EVENTS, f"one|n1|{date(8)}|{date(10)}|DRAIN|disk|root(0)"),
        reservations=lines(RESERVATIONS, f"one|course|cpu=4|{date(12)}|{date(13)}|n2|"),
    )


def replayed(schedlab, *arguments):
    found = json.loads(schedlab("simulate", *arguments, "--json").out)
    assert found["jobs_read"] == found["jobs_simulated"] + sum(found["set_aside"].values())
    return found


@pytest.mark.slow
def test_the_command_python_and_a_study_give_the_same_waits(schedlab, site, tmp_path):
    found, in_python = replayed(schedlab, site, "--jobs-out=jobs.parquet"), library.read_site(site)
    assert (found["policy"], found["set_aside"]) == ("slurm", {"started_before": 9, "never_started": 2})
    assert pq.read_table(tmp_path / "jobs.parquet").num_rows == found["jobs_simulated"] == 29
    assert library.simulate(in_python.workload, in_python.policy).metrics["mean_wait"] == found["mean_wait"] > 0
    assert [jobs for text, jobs in in_python.omissions if text.startswith("CompleteWait")] == [40]

    (tmp_path / "study.yaml").write_text(STUDY)
    folder = run_here(tmp_path / "study.yaml", tmp_path / "out")
    assert folder.baselines["train_mean_wait"].to_pylist() == [pytest.approx(found["mean_wait"])]
    shutil.rmtree(site)
    assert repeat(folder, "slurm").matches
    for records in (folder.manifest["workloads"], reload_plan(open_folder(folder.path), None).workload_records()):
        assert (records[0]["jobs_simulated"], records[0]["set_aside"]) == (29, found["set_aside"])


@pytest.mark.slow
def test_a_studys_held_out_period_begins_with_the_queue_that_the_command_has_there(tmp_path):
    """Each hour brings two hours of work, so the job of hour N waits N hours."""
    write_folder(tmp_path / "site", [ran(hour, 2, 2) for hour in range(10)])
    waits = {}
    for name, periods in {"default": "{train: 0.5}", "cold": "{train: 0.5, warmup: 0}"}.items():
        (tmp_path / "study.yaml").write_text(STUDY.replace("{train: 1}", periods))
        waits[name] = run_here(tmp_path / "study.yaml", tmp_path / name).baselines["held_out_mean_wait"].to_pylist()
    assert hours_waited(tmp_path / "site")[5:] == [5, 6, 7, 8, 9]
    assert waits == {"default": [pytest.approx(7 * HOUR)], "cold": [pytest.approx(2 * HOUR)]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("nodes.n2.count=4", "no type of node is called 'n2'. That node is of the type 'n1'."),
        ("nodes.nn1.count=4", "no type of node is called 'nn1'. Did you mean 'n1'?"),
        ("partitions.plian.user_max_running=1", "has the partition 'plian'. Did you mean 'plain'?"),
    ],
)
def test_a_misspelt_part_of_the_machine_is_refused(schedlab, site, change, message):
    assert message in schedlab("simulate", site, f"--set=machine.{change}", status=2).err


def test_a_type_of_node_and_a_partition_can_be_added(schedlab, site):
    changes = "nodes.big.cores=16", "nodes.big.count=2", "partitions.new.nodes=[big]"
    assert replayed(schedlab, site, *(f"--set=machine.{change}" for change in changes))["machine_size"] == 40


@pytest.mark.parametrize(
    "changes", ["load=0.5", "start=3h", "end=6h", "start=4h warmup=2h", "recorded_state=false", "load=0.5 start=3h"]
)
def test_the_history_is_never_measured(schedlab, site, tmp_path, changes):
    replayed(schedlab, site, "--jobs-out=jobs.parquet", *(f"--set={item}" for item in changes.split()))
    jobs = pq.read_table(tmp_path / "jobs.parquet")
    measured = [int(job) for job in jobs.filter(jobs["measured"])["job_id"].to_pylist()]
    first = {"start=3h": 16, "start=4h warmup=2h": 19, "recorded_state=false": 11, "load=0.5 start=3h": None}
    assert min(measured) == first.get(changes, 10) if first.get(changes, 10) else min(measured) > 11
    assert max(measured) == (23 if "end" in changes else 39)


def test_any_log_can_begin_from_its_recorded_state(schedlab, tmp_path):
    """The log shows job 1 as starting late, so job 2 has to wait for it only in the recorded state."""
    write_folder(tmp_path / "site", [ran(0, 2, 2, start=4), ran(5, nodes=2, start=6)])
    waits = [
        replayed(schedlab, "site/jobs.sacct", "--set=start=5h", *more)["mean_wait"]
        for more in ([], ["--set=warmup=9h"], ["--set=recorded_state=true"])
    ]
    assert waits == [0, 0, HOUR]
    assert replayed(schedlab, "site", "--set=start=5h")["mean_wait"] == HOUR  # a folder does so by default
    for changes, message in (("start=8h", "start lies after the end"), ("load=0.5", "does not hold at another load")):
        assert message in schedlab("simulate", "site", "--set=recorded_state=true", f"--set={changes}", status=2).err


@pytest.mark.slow
def test_a_workflow_joins_a_site_at_the_start_of_its_period(schedlab, tmp_path):
    write_folder(tmp_path / "site", [ran(0, 2, 2, start=4), ran(9)], site=f"start={date(5)}")
    (tmp_path / "flow.yaml").write_text("start: only\ntasks: {only: {runtime: 600}}")
    found = json.loads(schedlab("workflow", "flow.yaml", "--among=site", "--json").out)
    assert (found["makespan"], found["batch_jobs"], found["set_aside"]) == (HOUR + 600, 1, {"started_before": 1})


def test_a_snapshot_is_replayed_from_its_own_time_with_what_squeue_knows(schedlab, tmp_path):
    jobs = [running(0, 3, start=1, elapsed=1), waiting(1), waiting(1.1), waiting(1.2), waiting(1.3)]
    queue = lines(
        "FEATURES|JOBID|REASON|DEPENDENCY|PARTITION",
        "a|b|2|Dependency|afterok:1(unfulfilled)|plain",
        "(null)|3|JobHeldUser|(null)|plain",
        "(null)|4|Dependency|afterany:3(unfulfilled)|plain",
        "(null)|5|Priority|(null)|plain",
    )
    write_folder(tmp_path / "site", jobs, squeue=queue, time=date(2))
    found = replayed(schedlab, "site", "--set=start=dump", "--jobs-out=jobs.parquet")
    assert found["set_aside"] == {"never_started": 2, "started_before": 1}
    table = pq.read_table(tmp_path / "jobs.parquet")
    assert list(map(int, table["job_id"].to_pylist())) == [2, 5]
    after_the_first, at_once = table["wait"].to_pylist()
    assert at_once == pytest.approx(0.7 * HOUR, abs=2)
    assert HOUR < after_the_first <= 3 * HOUR + 2


def test_a_file_replaces_the_folders_file_of_its_kind(tmp_path):
    drain = lines(EVENTS, f"one|n1|{date(0)}|{date(9)}|DOWN|disk|root(0)")
    folder = write_folder(tmp_path / "site", [ran(), ran(), ran()], CONF, qos=QOS.format(1), events=drain)
    files = {"qos": "Name|Priority\nnormal|0\n", "events": lines(EVENTS), "conf": CONF.replace("[1-2]", "[1-3]")}
    files["booked"] = f"ReservationName=r StartTime={date(0)} EndTime={date(3)} Nodes=ALL"
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def waits(conf, *dumps):
        return hours_waited(folder, conf and tmp_path / conf, [tmp_path / name for name in dumps])

    assert waits(None) == waits(None, "qos") == waits("conf", "events") == [0, 1, 2]
    assert waits(None, "qos", "events") == waits("conf", "qos") == [0, 0, 1]
    assert waits("conf", "events", "booked", "qos") == [3, 3, 3]


def test_rules_and_overruns_are_the_sites_unless_the_user_says_otherwise(schedlab, tmp_path):
    first, second = ran(ElapsedRaw=HOUR + 30, End=date(1 + 30 / HOUR), State="TIMEOUT"), ran(start=2)
    write_folder(tmp_path / "site", [first, second | {"SubmitLine": "sbatch -d afterany:1 job.sh"}])
    found = replayed(schedlab, "site")
    assert (found["max_wait"], found["work_not_run"]) == (pytest.approx(HOUR + 30, abs=2), 0)
    assert replayed(schedlab, "site/jobs.sacct", "--slurm-conf=site/slurm.conf")["max_wait"] == found["max_wait"]
    assert replayed(schedlab, "site", "--set=machine.dependencies=false")["max_wait"] == 0
    assert replayed(schedlab, "site", "--set=overrun=false")["work_not_run"] > 0


def test_a_folder_without_settings_is_replayed_as_far_as_it_can_be(schedlab, site):
    (site / "slurm.conf").unlink()
    (site / "site.txt").write_text("all_jobs=no\n")
    found = replayed(schedlab, site)
    assert (found["policy"], found["jobs_simulated"]) == ("slurm", 38)
    assert "could not see every job" in " ".join(found["warnings"])
    assert "no slurm.conf names the nodes" in schedlab("site", "show", site).out


def test_show_says_what_was_understood_and_names_no_user(schedlab, site):
    found = json.loads(schedlab("site", "show", site, "--json").out)
    assert (found["jobs_read"], found["jobs_simulated"], found["start"]) == (40, 29, date(5))
    assert found["drains"] == [{"host": "n1", "start": date(8), "duration": 2 * HOUR}]
    assert (found["qos"]["normal"]["user_max_running"], found["priority"]["fairshare"]) == (5, 1000)
    assert (found["associations_with_past_usage"], "sdiag.txt" in found["missing_files"]) == (1, True)
    text = schedlab("site", "show", site).out
    assert [part for part in ("n[1-2]", "course on n2", "n1 for 2h", "CompleteWait=30") if part not in text] == []
    assert "bob" not in text + json.dumps(found)
    assert "is not a site folder" in schedlab("site", "show", site / "jobs.sacct", status=2).err


def test_show_claims_no_recorded_state_before_the_first_job(schedlab, site):
    assert "from the recorded state" in " ".join(schedlab("site", "show", site).out.split())
    (site / "site.txt").write_text(lines("version=1", f"start={date(-5)}"))
    assert "recorded" not in schedlab("site", "show", site).out


def test_the_trace_commands_take_only_the_jobs_that_ended(schedlab, site):
    found = json.loads(schedlab("trace", "inspect", site, "--json").out)
    assert (found["jobs_simulated"], found["machine_size"]) == (len(library.read_workload(site)), 8) == (37, 8)
    assert "40 jobs read: 37 written" in schedlab("trace", "convert", site, "out.swf").out


def test_the_folders_files_are_inputs(schedlab, site, tmp_path):
    (tmp_path / "link.csv").symlink_to(site / "events.txt")
    assert "is an input" in schedlab("simulate", site, "--jobs-out=link.csv", "--force", status=2).err
    (site / "sshare.txt").chmod(0o600)
    schedlab("simulate", site, "--jobs-out=jobs.csv")
    assert stat.S_IMODE((tmp_path / "jobs.csv").stat().st_mode) == 0o600
    (tmp_path / "study.yaml").write_text(STUDY)
    before = load_plan(tmp_path / "study.yaml").fingerprint
    (site / "events.txt").write_text(lines(EVENTS))
    assert load_plan(tmp_path / "study.yaml").fingerprint != before


def test_a_study_changes_the_folders_machine_and_takes_no_second_log(site, tmp_path):
    (path := tmp_path / "study.yaml").write_text("machine: {max_running: 3}\nspace: {policy: [easy, sjf]}\n")
    machine = load_plan(path, {"machine.nodes.n1.count": 5}, str(site)).workloads[0].machine
    assert (machine.max_running, machine.processors, len(machine.maintenance)) == (3, 20, 2)
    path.write_text("workloads: [site, site/jobs.sacct]\n")
    with pytest.raises(InputError, match="line 1: workloads: a site folder brings its own machine"):
        load_plan(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["busy/today", "light/tight-caps"])
def test_what_a_recording_says_of_the_real_schedule_changes_no_replay(data, tmp_path, name):
    if not (source := data.parent / "real_slurm" / name).is_dir():
        pytest.skip("needs the folder 'real_slurm' beside SCHEDLAB_DATA")
    shutil.copytree(source, tmp_path / "site", copy_function=shutil.copyfile)
    header, *rows = (line.split("|") for line in (source / "jobs.sacct").read_text().splitlines())
    draw, place = random.Random(0), {name: at for at, name in enumerate(header)}
    for row in rows:
        row[place["Priority"]], row[place["Reason"]] = str(draw.randrange(9999)), draw.choice(["None", "Resources"])
        if row[place["NodeList"]] != "None assigned":
            row[place["NodeList"]], delay = f"c{draw.randint(1, 8)}", timedelta(seconds=draw.randrange(HOUR))
            for at in (place[key] for key in ("Start", "End") if row[place[key]] != "Unknown"):
                row[at] = (datetime.fromisoformat(row[at]) + delay).isoformat()
    (tmp_path / "site/jobs.sacct").write_text(lines(*map("|".join, [header, *rows])))
    real, scrambled = (library.read_site(folder) for folder in (source, tmp_path / "site"))
    assert real.workload.jobs["recorded_wait"] != scrambled.workload.jobs["recorded_wait"]
    assert not any(account.usage for account in real.workload.machine.accounts.values())  # its database was new
    assert (
        len({str(library.simulate(own.workload, own.policy).jobs["start"].to_pylist()) for own in (real, scrambled)})
        == 1
    )
