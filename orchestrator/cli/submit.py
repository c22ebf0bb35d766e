"""`schedlab submit`."""

import os
import shlex
import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.options import Agents, Changes, FailFast, Out, Trace, Trials
from orchestrator.cli.sweep import prepare
from orchestrator.errors import RunError
from sim_engine.base.errors import InputError


def submit(
    study: Annotated[Path | None, Argument(metavar="STUDY", help="The study's YAML file, or its folder.")] = None,
    nodes: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Nodes to ask for.")] = 1,
    time_limit: Annotated[
        str | None,
        Option("--time", metavar="TIME", help="Per job, as 2h or HH:MM:SS. Default: 1h, or with --check 4m."),
    ] = None,
    site: Annotated[str | None, Option(metavar="PROFILE", help="A YAML file, or a name in conf/sites.")] = None,
    cpus: Annotated[
        int | None, Option(min=1, metavar="N", help="CPUs per node. Default: the profile's, or all.")
    ] = None,
    agents: Agents = None,
    trace: Trace = None,
    trials: Trials = None,
    out: Out = None,
    changes: Changes = None,
    fail_fast: FailFast = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the job script, and write nothing.")] = False,
    check: Annotated[bool, Option("--check", help="Test the site with a short job, and wait for it.")] = False,
) -> None:
    """Run a study as a Slurm or PBS job.

    The job requeues itself until the study is done.
    """
    from orchestrator.batch.check import PASSED, site_check_plan
    from orchestrator.batch.script import job_script, parse_time_limit
    from orchestrator.batch.site import load_site
    from orchestrator.batch.systems import SYSTEMS
    from orchestrator.cli.output import running_users_code, warn, writing_to
    from orchestrator.places import BATCH, LOG, RUNS, SCRIPT
    from orchestrator.rehearsal import rehearse
    from orchestrator.store.store import enrol
    from sim_engine.base.atomic import write_file
    from sim_engine.base.privacy import as_private_as_inputs

    if (study is None) != check:
        raise InputError("give either a study to submit, or --check.")
    profile = load_site(site)
    profile = profile.model_copy(update={"cpus": cpus or profile.cpus} | ({"max_requeues": 0} if check else {}))
    seconds = parse_time_limit(time_limit or ("4m" if check else "1h"))
    if study:
        with running_users_code():
            plan, path = prepare(study, trace, trials, out, changes, agents)
    else:
        if trace or trials or changes or agents:
            warn(["--check runs a study of its own, and ignores --trace, --trials, --set and --agent"])
        plan, path = site_check_plan(), out or RUNS / time.strftime("site-check-%Y%m%d-%H%M%S")
    text = job_script(path, profile, nodes, seconds, ["--check"] if check else ["--fail-fast"] * fail_fast)
    if dry_run:
        print(text, end="")
        return

    with running_users_code():
        rehearse(plan)  # compile here, not on the allocation's time
    script, log = path / BATCH / SCRIPT, path / BATCH / LOG
    with writing_to(path):
        if not enrol(path, plan) and not check:
            print(f"The study in {path} has finished already. Ask for more trials to extend it.")
            return
        write_file(script, text)
    if not check:
        _pass_login(plan.study.tracking.uri, profile.scheduler, path)
        with as_private_as_inputs(path):  # Slurm hands the umask on to the job and its log
            job = SYSTEMS[profile.scheduler].submit(script)
        print(f"Submitted job {job}. Results will be in {path}")
        print(f"Follow it with: tail -F {shlex.quote(str(log))}")
        return
    log.unlink(missing_ok=True)  # Slurm appends to it, and an earlier check in this folder may have passed
    print("Waiting for the test job, which takes under two minutes once it starts.", file=sys.stderr)
    SYSTEMS[profile.scheduler].submit(script, wait=True)
    print(report := log.read_text(errors="replace") if log.exists() else "", end="")
    if PASSED not in report:
        raise RunError(f"the site check has not passed. Its log is {log}.")


def _pass_login(address: str | None, scheduler: str, folder: Path) -> None:
    """A Slurm job inherits this environment, which only its owner can see. PBS may show a job's variables to anyone."""
    from orchestrator.cli.output import warn
    from sweeps.study.logins import LOGIN_ADVICE, login_at

    variables = login_at(address).variables if address else {}
    if scheduler == "slurm":
        os.environ.update(variables)
    elif variables:
        later = f"schedlab track {shlex.quote(str(folder))}"
        warn([f"the job gets no login for MLflow, unless ~/.mlflow/credentials has one. {LOGIN_ADVICE} Then: {later}"])
