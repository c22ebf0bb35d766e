"""Signs that a log does not show all that the site ran."""

import re
from collections.abc import Iterator

from sim_engine.machine.limits import ROOT
from sim_engine.machine.machine import Machine
from sim_engine.workloads.workload import Workload


def hidden_jobs(log: Workload, machine: Machine, private_data: str) -> Iterator[str]:
    """The setting that sacct obeys may stand in slurmdbd.conf alone, so the dumps' other users are a sign too."""
    listed = {user for account in machine.accounts.values() for user in account.users} - {ROOT}
    is_private = bool({"jobs", "all"} & set(private_data.split(",")))
    if not log.has_users and log.user_number.max() == 0 and (is_private or len(listed) > 1):
        sign = "slurm.conf has PrivateData=jobs" if is_private else f"the site has {len(listed):,} users"
        yield (
            f"the log holds the jobs of one user, and {sign}. Under PrivateData=jobs, sacct -a shows only the caller's "
            "jobs, so the replay runs on a nearly empty machine and its waits say nothing of the site's. Export the "
            "log as root, or as an operator of Slurm's database"
        )


def hidden_gpus(log: Workload, machine: Machine, tracked: str) -> Iterator[str]:
    if not any(kind.gpus for kind in machine.nodes.values()):
        return
    is_tracked, asking = re.search(r"gres/gpu\b", tracked), int((log.amounts("gpus") > 0).sum())
    if not is_tracked and not asking:
        yield (
            "the log hides GPUs: the nodes have some, but AccountingStorageTRES lacks gres/gpu, so no job shows any. "
            "Jobs never wait for a GPU in the replay, and their waits come out too short. Add SubmitLine to sacct's "
            "fields, which shows the GPUs that were asked for on the command line"
        )
    elif not is_tracked:
        yield (
            f"the log may hide GPUs: {asking:,} jobs show some, but AccountingStorageTRES lacks gres/gpu, so those "
            "that a script asked for with #SBATCH may be missing, and the waits for GPUs may come out too short"
        )
    elif not asking:
        yield (
            "the nodes have GPUs, but no job of the log shows any, so none waits for a GPU in the replay. If jobs did "
            "use them, export the log with the fields ReqTRES and AllocTRES"
        )
    elif "gres/gpu:" not in tracked and log.texts("gpu_type")[0] == [""] and _mixes_gpu_types(machine):
        yield (
            "the log hides the types of GPUs: a partition has several, but AccountingStorageTRES names none. Every job "
            "takes any GPU in the replay, so waits for one type come out too short. Add SubmitLine to sacct's fields, "
            "which shows the types that were asked for on the command line"
        )


def _mixes_gpu_types(machine: Machine) -> bool:
    groups = [partition.nodes for partition in machine.partitions.values()] or [()]
    return any(
        len({kind for name in own or machine.nodes for kind in machine.nodes[name].gpu_types}) > 1 for own in groups
    )
