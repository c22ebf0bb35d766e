"""`schedlab submit`."""

import os
import shlex
import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.sweep import STUDY_HELP, Agents, StudyOptions
from orchestrator.errors import RunError
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import running_users_code, warn
from sim_engine.base.errors import InputError


def submit(
    options: StudyOptions,
    study: Annotated[Path | None, Argument(metavar="STUDY", help=STUDY_HELP)] = None,
    scenarios: Annotated[
        Path | None, Argument(metavar="SCENARIOS", help="A file of scenarios; STUDY is then the site, as for `whatif`.")
    ] = None,
    nodes: Annotated[int, Option(min=1, max=10_000, metavar="N", help="The number of nodes to request.")] = 1,
    time_limit: Annotated[
        str | None,
        Option("--time", metavar="TIME", help="The time limit, as 2h or HH:MM:SS. Default: 1h (--check: 4m)."),
    ] = None,
    site: Annotated[
        str | None, Option(metavar="PROFILE", help="A site profile's file, or its name in conf/sites.")
    ] = None,
    cpus: Annotated[
        int | None, Option(min=1, metavar="N", help="CPUs per node. Default: as the site profile says, or all.")
    ] = None,
    agents: Agents = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the job script, and write nothing.")] = False,
    check: Annotated[bool, Option("--check", help="Test the cluster with a short job, instead of a study.")] = False,
) -> None:
    """Run a study as a Slurm or PBS job.

    Use this command when a study is too large for one computer. A job that runs out of time saves its results and
    requeues itself. A site profile gives your account, partition and modules. --set works as for `schedlab sweep`.

    Example: `schedlab submit conf/quickstart.yaml --nodes 4 --time 2h`
    """
    from orchestrator.batch.check import PASSED, site_check_plan
    from orchestrator.batch.script import job_script, parse_time_limit
    from orchestrator.batch.site import load_site
    from orchestrator.batch.systems import SYSTEMS
    from orchestrator.places import BATCH, LOG, RUNS, SCRIPT
    from orchestrator.rehearsal import rehearse
    from orchestrator.store.store import enrol
    from sim_engine.base.atomic import write_file
    from sim_engine.base.privacy import as_private_as_inputs

    if (study is None) != check:
        raise InputError("give either a study to submit, or --check to test the cluster.")
    profile = load_site(site)
    profile = profile.model_copy(update={"cpus": cpus or profile.cpus} | ({"max_requeues": 0} if check else {}))
    seconds = parse_time_limit(time_limit or ("4m" if check else "1h"))
    if study:
        with running_users_code():
            plan, path = options.load(scenarios or study, agents, {"site.log": str(study)} if scenarios else None)
    else:
        if options.trace or options.trials or options.changes or agents:
            warn(["--check runs a study of its own, and ignores --trace, --trials, --set and --agent"])
        plan, path = site_check_plan(), options.out or RUNS / time.strftime("site-check-%Y%m%d-%H%M%S")
    flags = ["--check"] if check else ["--fail-fast"] if options.fail_fast else []
    text = job_script(path, profile, nodes, seconds, flags)
    if dry_run:
        print(text, end="")
        return

    with running_users_code():
        rehearse(plan)  # compile here, not on the allocation's time
    script, log = path / BATCH / SCRIPT, path / BATCH / LOG
    with writing_to(path):
        if not enrol(path, plan) and not check:
            more = "Raise --trials" if "search" in plan.study.top_keys() else "Add a scenario"
            print(f"The study in {path} has finished already. {more} to extend it.")
            return
        write_file(script, text)
        if check:
            log.unlink(missing_ok=True)  # the job appends to it, and an earlier check in this folder may have passed
        with as_private_as_inputs(path):  # PBS does not hand the umask on
            log.touch()
    if not check:
        _pass_login(plan.study.tracking.uri, profile.scheduler, path)
        with as_private_as_inputs(path):  # Slurm hands the umask on to the job
            job = SYSTEMS[profile.scheduler].submit(script)
        print(f"Submitted job {job}. Results will be in {path}")
        print(f"Follow it with: tail -F {shlex.quote(str(log))}")
        return
    print("Waiting for the test job, which takes under two minutes once it starts.", file=sys.stderr)
    SYSTEMS[profile.scheduler].submit(script, wait=True)
    print(report := log.read_text(errors="replace") if log.exists() else "", end="")
    if PASSED not in report:
        raise RunError(f"the site check has not passed. Its log is {log}.")


def _pass_login(address: str | None, scheduler: str, folder: Path) -> None:
    """Pass the MLflow login to a Slurm job in its environment. A PBS job gets none: others may see its variables."""
    from sweeps.study.logins import LOGIN_ADVICE, login_at

    variables = login_at(address).variables if address else {}
    if scheduler == "slurm":
        os.environ.update(variables)
    elif variables:
        later = f"schedlab track {shlex.quote(str(folder))}"
        warn([f"the job gets no login for MLflow, unless ~/.mlflow/credentials has one. {LOGIN_ADVICE} Then: {later}"])
