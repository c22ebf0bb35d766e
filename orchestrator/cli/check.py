"""`schedlab check`."""

import json
import shlex
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from orchestrator.cli import options
from orchestrator.cli.overwrite_guard import check_output_path
from orchestrator.errors import FAILED
from orchestrator.output.files import writing_to
from orchestrator.output.terminal import print_json, running_users_code
from sim_engine.base.atomic import write_file
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    from sweeps.conformance.case import Case
    from sweeps.conformance.suite import Finding

_CHECKS = {
    "loads": "the file runs",
    "inputs": "it does not have the log that is replayed",
    "defaults": "its parameters are accepted",
    "compiles": "it can be set up for a replay",
    "plain": "on a plain machine, every job runs once and within capacity",
    "nodes": "the same on shared nodes with GPUs",
    "pools": "the same with pools",
    "own-input": "the same on your log or machine",
    "finite": "its metrics have finite values",
    "row-order": "the order of the rows does not matter",
    "copies": "a copied replay goes on identically",
    "blind": "changing the future changes nothing before it",
    "hindsight": "it knows no run time from outside the replay",
    "sealed": "it shares no state with an effect",
    "repeats": "the same seed gives the same result",
    "any-order": "and does so after a fresh load, in another order, at another time",
}
_LOG = "Check on the first jobs of this log too. It is needed for your own columns, and to find leaks of its run times."
_SAVE = "Write the workload and the machine of each failure into this folder, for `schedlab simulate`."


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="A Python file with stages, presets, effects or metrics.")],
    log_options: options.LogOptions,
    log: Annotated[str | None, Option("--log", metavar="LOG", help=_LOG)] = None,
    machine: options.MachineFile = None,
    changes: options.Changes = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Check only this part; may be repeated.")] = None,
    save: Annotated[Path | None, Option(metavar="DIR", help=_SAVE)] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Check everything that a Python file defines.

    Do its results repeat, are its schedules possible, and is it blind to the future? The exit status is 1 if a check
    fails. --set takes the parameters of the file's stages and effects, and the keys of built-in effects. The manual's
    page reference/keys.md lists those.

    Example: `schedlab check mine.py --log jobs.swf`
    """
    from sim_engine import read_machine
    from sweeps.conformance.suite import Suite

    if log is None and log_options != options.LogOptions():
        raise InputError("--format, --columns, --map and the like say how to read the log of --log, which is missing.")
    site = log_options.site(log, machine_file=machine) if log else None
    jobs = site.model.place(site.read()).whole if site else None
    described = read_machine(machine) if machine and not site else None
    with running_users_code():
        findings = Suite(str(file), jobs, log, described, options.changed_keys(changes), only or ()).run()

    given: dict[str, Any] = {"--log": [log], "--machine": [machine], "--machine-size": [log_options.machine_size]}
    given |= {"--format": [log_options.format], "--columns": [log_options.columns], "--map": log_options.maps}
    given |= {"--flops": [log_options.flops], "--set": changes}
    again = [word for option, values in given.items() for value in values or () if value for word in (option, value)]
    rows = [_row(finding, file, again, save, force) for finding in findings]
    counts = Counter(row["status"] for row in rows)
    if as_json:
        print_json({"file": str(file), "passed": not counts["fail"], "checks": rows})
    else:
        _print(rows, file)
        print(
            f"\n{counts['pass']} passed, {counts['fail']} failed, {counts['warn']} in doubt, {counts['skip']} skipped."
        )
    if counts["fail"]:
        raise Exit(FAILED)


def _row(finding: "Finding", file: Path, again: list[Any], save: Path | None, force: bool) -> dict[str, Any]:
    part, case, commands = finding.part, finding.case, []
    if finding.status == "fail":
        commands.append(["schedlab", "check", file, *again, *(["--only", part.name] if part.name else [])])
        if case and save:
            commands.append(_saved(case, file, save / f"{part.kind}-{part.name}-{finding.check}", force))
    return {
        "kind": part.kind,
        "name": part.name,
        "check": finding.check,
        "status": finding.status,
        "message": finding.message,
        "workload": case.workload.name if case else None,
        "reproduce": [shlex.join(map(str, command)) for command in commands],
    }


def _saved(case: "Case", file: Path, stem: Path, force: bool) -> list[Any]:
    """Write the case's inputs, and return the command that replays it."""
    from sim_engine import write_workload

    jobs, machine, workload = Path(f"{stem}.parquet"), Path(f"{stem}.yaml"), case.workload
    with writing_to(stem.parent):
        stem.parent.mkdir(parents=True, exist_ok=True)
    for path in (jobs, machine):
        check_output_path(path, None, force)
    write_workload(workload, jobs, force=force)
    command = ["schedlab", "simulate", jobs, "--plugin", file]
    if workload.machine:
        with writing_to(machine):
            write_file(machine, json.dumps(workload.machine.model_dump(mode="json", exclude_defaults=True), indent=2))
        command += ["--machine", machine]
    settings = {**case.policy.settings, **case.effects, "overrun": workload.overruns}
    texts = (f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in settings.items())
    return [*command, *(word for text in texts for word in ("--set", text))]


def _print(rows: list[dict[str, Any]], file: Path) -> None:
    titles, indent = [f"{row['kind']} {row['name'] or file}" for row in rows], " " * 8
    for at, row in enumerate(rows):
        if titles[at] not in titles[:at]:
            print(f"\n{titles[at]}" if at else titles[at])
        status = row["status"].upper() if row["status"] in ("fail", "warn") else row["status"]
        print(f"  {status}  {row['check']:<10} {_CHECKS[row['check']]}")
        if message := row["message"]:
            message = f"On {row['workload']}: {message}" if row["workload"] else message
            print(textwrap.indent(textwrap.fill(message, 110, break_long_words=False, break_on_hyphens=False), indent))
        for label, command in zip(("To reproduce", "To replay it"), row["reproduce"], strict=False):
            print(f"{indent}{label}: {command}")
