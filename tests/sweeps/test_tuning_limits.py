"""`tune` over a site's limits, and its advice for PBS."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import orchestrator.dump
import policies
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from orchestrator.output.advice_summary import print_advice
from sim_engine import InputError, Workload, generate_workload, read_workload, simulate, write_workload
from sweeps.loading import open_folder
from sweeps.report.entries import Results
from sweeps.sites.site import Site
from sweeps.tuning.advice import Advice
from sweeps.tuning.diff_file import save_diff
from sweeps.tuning.limits import with_user_classes
from sweeps.tuning.pbs import pbs_limit_command, pbs_settings
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.search import prepare_search
from tests.support.capped_site import write_capped_site
from tests.support.machines import with_columns
from tests.support.slow_pbs import pbs_starts
from tests.support.system import need, run
from tests.support.tutorials import QUIET, in_this_process

CAP = "machine.qos.normal.user_max_in_use"


def tune(*words, cwd):
    """What the command prints, and the advice that it stores."""
    printed = in_this_process("tune", *words, *QUIET, "--out=out", cwd=cwd).stdout
    advice = json.loads((cwd / "out/advice.json").read_text())
    return printed, advice, next((own for own in advice["options"] if own["label"] == advice["recommended"]), None)


def advised(site, changes, out):
    """The advice on the limits alone, without the time that a report takes."""
    plan, record = prepare_search(site, changes | {"ensemble.verdict": 6}, scope="limits")
    folder = run_study(plan, out, lambda: nullcontext(InProcess(plan)))
    record.write(out)
    return Advice(Results(folder))


@pytest.mark.slow
def test_a_needlessly_tight_cap_is_found_and_its_account_stays_unnamed(tmp_path, capsys):
    site = write_capped_site(tmp_path / "site", cap=8, heavy_jobs=10, where="account", days=30)
    printed, advice, best = tune(site, "--only-limits", cwd=tmp_path)
    assert [limit["key"] for limit in advice["binding_limits"]] == ["machine.accounts.#1.max_in_use"]  # not MaxJobsPU
    assert [(limit["today"], limit["new"]) for limit in best["limits"]] == [(8, 32)]
    assert (best["edits"], best["affected"]["affected_jobs"], best["work_not_run"]) == ([], 0, 0)
    shown = [
        printed,
        *((tmp_path / "out" / name).read_text() for name in ("report.html", "advice.json", "manifest.json")),
    ]
    assert not any(re.search(r"bulk|person\d", text) for text in shown)

    print_advice(Advice(Results(open_folder(tmp_path / "out")), user_names=True), None)
    printed = capsys.readouterr().out
    command = "sacctmgr -i modify account where name=bulklab cluster=made-up set GrpTRES=cpu="
    assert 0 < printed.index(f"{command}32\n") < printed.index(f"{command}8\n")
    (site / "assoc.txt").write_text((site / "assoc.txt").read_text().replace("cpu=8", "cpu=32"))
    jobs = simulate(Site(str(site), {}).workload, policies.make(*Site(str(site), {}).policy)).jobs
    held_out = jobs["wait"].to_numpy()[-best["mean_wait_by"]["size"][0]["jobs"] :]
    change = best["changes"]["mean_wait"]
    assert held_out.mean() == pytest.approx(change["today"] * change["ratio"])
    assert change["high"] < 0.2


@pytest.mark.slow
def test_a_cap_that_shields_light_users_is_not_lifted(tmp_path):
    """All users share one account, partition and QOS, so only the classes of users can show the harm."""
    site = write_capped_site(tmp_path / "site", cap=48, heavy_jobs=64, days=20)
    advice = advised(Site(str(site), {}), {f"space.{CAP.upper()}": [48, "unlimited"]}, tmp_path / "out")
    capped, lifted = pq.read_table(tmp_path / "out/trials.parquet").to_pylist()
    assert lifted["train_mean_wait"] < 0.85 * capped["train_mean_wait"]
    assert (lifted["train_group_harm"] > 0.5, lifted["feasible"], capped["train_group_harm"]) == (True, False, 0)
    assert (advice.recommended, [option.limits for option in advice.options]) == (None, [[]])


def test_users_are_classed_by_their_work_in_each_partition_and_period():
    log = Workload.from_arrays(
        submit=[0, 0, 0, 0, 9, 9], runtime=[90, 5, 5, 90, 5, 90], size=[1] * 6, user=[0, 1] * 3, machine_size=1
    )
    classed = with_user_classes(with_columns(log, partition=list("aabbaa")), 0.6)
    assert [name.split()[0] + name[-1] for name in classed.jobs["user_class"].to_pylist()] == [
        *("heavya", "lighta", "lightb", "heavyb", "lighta", "heavya")
    ]


@pytest.mark.slow
def test_the_limits_of_a_real_slurm_are_searched_beside_its_weights():
    site = Site(str(Path(__file__).parents[2] / "benchmarks/recordings/institute/today"), {})
    plan, record = prepare_search(site, {}, will_run=False, scope="both")
    assert "order.age" in plan.study.space
    for limit in record.limits:
        choices = plan.study.space[limit.key].choices
        assert plan.machines[0].machine({limit.key: choices[0]}) == plan.workloads[0].machine
        assert not plan.machines[0].refitted({limit.key: min(choices)}, plan.segment(0)).is_touched.any()
    assert record.limits


@pytest.mark.slow
def test_advice_from_a_dumped_copy_is_not_offered_as_a_patch_for_the_real_file(tmp_path, capsys):
    need("awk", "patch")
    site = write_capped_site(tmp_path / "site", cap=8, heavy_jobs=10, days=30)
    (tmp_path / "etc").mkdir()
    real = shutil.move(site / "slurm.conf", tmp_path / "etc")
    copier = Path(orchestrator.dump.__file__).with_name("conf.awk")
    run("env", f"SOURCE={real}", f"STAGE={site}", "CLUSTER=made-up", "awk", "-f", copier)
    (site / "site.txt").write_text("version=1\n")
    changes, out = {f"space.{CAP}": [32], "space.machine.partitions.batch.max_time": ["45m"]}, tmp_path / "out"

    def printed_for(named):
        advice = advised(named, changes, out)
        print_advice(advice, save_diff(advice, named, out))
        return advice.recommended, capsys.readouterr().out

    best, printed = printed_for(Site(str(site), {}))
    assert "\n    in the line PartitionName=batch set MaxTime=0-00:45:00\n" in printed
    assert ("patch -p0" in printed, "with --slurm-conf" in printed) == (False, True)
    assert best.affected.counts["split"] > 0 == best.affected.lost_work == best.work_not_run
    assert f"{best.affected.counts['split']} would run in several pieces" in printed

    _, printed = printed_for(Site(str(site), {}, slurm_conf=Path(real)))  # the folder accepts it as the same study
    subprocess.run(re.search("To apply it: (.*)", printed)[1], shell=True, check=True, cwd=tmp_path)
    assert Path(real).read_text().endswith("    MaxTime=0-00:45:00 # per job\n")


def write_pbs_log(path):
    """First come, first served, where a third of the jobs are long."""
    random = np.random.default_rng(1)
    runtime, size = random.choice([600, 600, 14_400], 3000), random.choice([4, 8, 16], 3000)
    submit = 1_700_000_000 + random.exponential((runtime * size).mean() / 16 / 0.62, 3000).cumsum().astype(int)
    log = Workload.from_arrays(submit=submit, runtime=runtime, size=size, machine_size=16)
    starts = simulate(log, policies.make("easy")).jobs["start"].to_numpy().astype(int)
    path.write_text(
        "".join(
            f"01/01/2024 00:00:00;E;{at}.server;user=u{at % 5} queue=work qtime={submit[at]} start={start} "
            f"end={start + runtime[at]} Resource_List.walltime={runtime[at] // 3600}:{runtime[at] // 60 % 60}:00 "
            f"Resource_List.select=1:ncpus={size[at]} Exit_status=0\n"
            for at, start in enumerate(starts)
        )
    )


@pytest.mark.slow
def test_a_pbs_log_gets_a_formula_and_nothing_of_slurm(tmp_path):
    write_pbs_log(tmp_path / "pbs.log")
    printed, advice, best = tune("pbs.log", "--trials=24", cwd=tmp_path)
    assert (advice["scheduler"], advice["reliable"]) == ("pbs", True)
    assert "untested on a real PBS" in advice["conclusion"]
    texts = [
        file.read_bytes()
        for file in (tmp_path / "out").rglob("*")
        if file.suffix not in (".png", ".pdf") and file.is_file()
    ]
    texts = [
        re.sub(rb'base64,[^"]*|"slurm_conf": ?\[\]|"command": \[[^]]*', b"", text)
        for text in (printed.encode(), *texts)
    ]
    assert not [text for text in texts if re.search(rb"(?i)slurm|PriorityWeight|bf_window|multifactor", text)]

    directives = [shlex.split(line)[2] for line in printed.splitlines() if line.startswith("    qmgr ")]
    server = dict(re.fullmatch(r'set \w+ (\w+) = "?(.*?)"?', line).groups() for line in directives)
    assert (server["eligible_time_enable"], "\n    strict_ordering: True ALL\n" in printed) == ("True", True)
    log = read_workload(tmp_path / "pbs.log")
    log = log.window(0, log.submit[250])
    rows = np.array([log.submit, log.runtime, log.size, log.limit], int).T.tolist()
    jobs = [dict(zip(("submit", "runtime", "ncpus", "walltime"), row, strict=True)) for row in rows]
    replayed = simulate(log, policies.make("easy", best["settings"])).jobs["start"].to_pylist()
    assert replayed == pbs_starts(jobs, 16, server["job_sort_formula"], int(server["backfill_depth"]))


def test_the_scheduler_can_be_stated_for_a_log_that_does_not_tell(tmp_path):
    write_workload(generate_workload(200, 16), tmp_path / "log.swf")
    (tmp_path / "slurm.conf").write_text("NodeName=n1 CPUs=16")

    def prepared(scheduler, scope="order", **more):
        return prepare_search(Site(str(tmp_path / "log.swf"), {}, **more), {}, False, False, scheduler, scope)

    found = [prepared(scheduler) for scheduler in ("", "Slurm", "PBS")]
    assert [(plan.study.policy["order"], record.scheduler) for plan, record in found] == [
        *(("multifactor", ""), ("multifactor", "slurm"), ("pbs", "pbs"))
    ]
    with pytest.raises(InputError, match=r"--scheduler is 'lsf'\. Give slurm or pbs"):
        prepared("lsf")
    with pytest.raises(InputError, match="Slurm's files or --policy slurm are given too"):
        prepared("pbs", slurm_conf=tmp_path / "slurm.conf")
    with pytest.raises(InputError, match=r"--only-limits: No limit .* Name one to try"):
        prepared("", "limits")


def test_settings_and_limits_in_the_terms_of_pbs():
    log = generate_workload(50, 16)
    by_nodes, settings = (
        with_columns(log, nodes=log.size),
        policies.make("easy", {"order": "pbs", "order.size": 1}).settings,
    )
    assert [re.findall("ncpus|nodect", pbs_settings(settings, own).formula) for own in (log, by_nodes)] == [
        ["ncpus"],
        ["nodect"],
    ]
    assert pbs_settings(settings | {"backfill.order": "sjf"}, log) == ("", [], ["backfill.order=sjf"])
    assert [
        shlex.split(line)[2]
        for line in pbs_limit_command(("partitions", "gpu", "user_max_resources", "gpus"), None, 4.0, log)
    ] == [
        'set queue gpu max_run_res.ngpus += "[u:PBS_GENERIC=4]"',
        'set queue gpu max_run_res.ngpus -= "[u:PBS_GENERIC]"',
    ]
    assert pbs_limit_command(("partitions", "a; delete queue b", "max_running"), 1, 2, log) is None
    assert pbs_limit_command(("qos", "normal", "max_running"), 1, 2, log) is None


@pytest.mark.parametrize(("sample", "scheduler"), [("study-2", "slurm"), ("tuned-3", None), ("tuned-4", "slurm")])
def test_kept_records_tell_their_scheduler(sample, scheduler):
    folder = Path(__file__).parents[1] / "samples" / sample
    stored, found = json.loads((folder / "advice.json").read_text()), TuningRecord.read(folder).about_the_search()
    assert (found["scheduler"], found.get("binding_limits")) == (scheduler, stored.get("binding_limits"))
