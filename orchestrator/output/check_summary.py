"""The check of a site on the terminal."""

from typing import Any

from orchestrator.output.terminal import marked, print_table, warn
from sim_engine import Workload
from sweeps.checking import report
from sweeps.checking.groups import TIME
from sweeps.checking.record import CheckRecord
from sweeps.oneoff.workload_tables import set_aside_text

_GROUPS_SHOWN = 30


def account_of(workload: Workload) -> dict[str, Any]:
    """What became of every row of the log, as `simulate` counts them: background jobs are set aside."""
    counted = workload.foreground
    return {
        "workload": workload.name,
        "synthetic": workload.synthetic,
        "machine_size": workload.machine_size,
        "jobs_read": workload.jobs_read,
        "jobs_simulated": len(counted),
        "set_aside": dict(counted.set_aside),
        "warnings": list(workload.warnings),
    }


def print_check(workload: Workload, record: CheckRecord) -> None:
    warn(workload.warnings)
    account = account_of(workload)
    jobs = f"{account['jobs_simulated']:,} of {workload.jobs_read:,} jobs{set_aside_text(account['set_aside'])}"
    print(f"{record.today} on {marked(workload.name, workload.synthetic)}: {jobs}")
    for paragraph in ([report.verdict(record), *report.diagnosis(record)], report.agreement_text(record)):
        if paragraph:
            print("", *paragraph, sep="\n")
    groups = [group for group in record.groups if group.kind != TIME]
    shown = [*report.foremost(groups, _GROUPS_SHOWN), *(group for group in record.groups if group.kind == TIME)]
    if shown:
        print_table(report.group_table(shown), "Recorded and replayed waits, from submission")
        print("", *report.GROUP_LEGEND, sep="\n")
    if len(groups) > _GROUPS_SHOWN:
        print(f"Use --json to see all {len(record.groups):,} groups.")
    if record.steps:
        steps = ", with each step of calibration that was tried" if len(record.steps) > 1 else ""
        print_table(report.step_table(record), f"All jobs{steps}")
    print("", *report.findings(record), sep="\n", flush=True)
