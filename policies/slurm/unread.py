"""Which of the settings of slurm.conf that the model does not take can affect when a job starts, and of which jobs.

A setting that is not listed here has no such effect, or the log already shows its effect, as with a default time limit.
"""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from policies.slurm.conf import ABSENT, KeyValues, SlurmConf, Value
from policies.slurm.nodes import hosts_in, nodes_named
from policies.slurm.notes import (
    ALL_JOBS,
    HELD_IF_LOWERED,
    NOT_HELD,
    SITE,
    Notes,
    Scope,
    Subject,
    partition_named,
    shown,
)
from policies.slurm.settings import FLAGS, SCHEDULER, SWITCHES, TIMES, WEIGHTS
from policies.slurm.tres import MEGABYTE


class _Rule(NamedTuple):
    effect: str
    scope: Scope = ALL_JOBS
    idle: str = r"0|no|off|(.*/)?none"  # the values with which it does nothing to speak of
    needs: str = ""  # "priority" or "preemption", without which it does nothing


_WIDE, _GPUS = Scope(measure="nodes", most=1), Scope(measure="gpus")
_CONSTRAINED, _RESERVED = Scope(measure="has constraint"), Scope(measure="has reservation")
_HETEROGENEOUS = _Rule("the parts of a heterogeneous job start together", Scope(measure="option hetjob"))
_OVERTIME = _Rule("the scheduler allows jobs to overrun their limits", Scope(measure="overrun"))
_LATER = _Rule("new jobs wait for the next periodic pass of the scheduler")
_VICTIMS = _Rule("it changes which jobs are preempted", needs="preemption")
_SOCKETS = _Rule("jobs get whole sockets")

_SETTINGS = {
    "BurstBufferType": _Rule("jobs wait for their data to be staged", Scope(measure="burst_buffer")),
    "CompleteWait": _Rule("no job starts while another is completing"),
    "JobSubmitPlugins": _Rule("it may set priorities or partitions that the log hides", idle=r"(?!.*(lua|all_part)).*"),
    "MCSPlugin": _Rule("only jobs with the same label may share a node"),
    "NodeFeaturesPlugins": _Rule("nodes reboot to change their features", _CONSTRAINED),
    "OverTimeLimit": _OVERTIME,
    "PowerPlugin": _Rule("jobs may be held back by a cap on power"),
    "PrioritySiteFactorPlugin": _Rule("the site adds its own term to priorities", needs="priority"),
    "PriorityUsageResetPeriod": _Rule("fair-share usage is cleared periodically", idle="none|now", needs="priority"),
    "PriorityWeightAssoc": _Rule("associations add their own term to priorities", needs="priority"),
    "ResvOverRun": _Rule("jobs run on after their reservation has ended", _RESERVED),
    "TopologyPlugin": _Rule("nodes are chosen by their place in the network", _WIDE, r".*(none|flat|default)"),
}
_LISTS = {
    "PriorityFlags": {
        "ACCRUE_ALWAYS": _Rule("jobs age while they are held", Scope(measure="held"), needs="priority"),
        "DEPTH_OBLIVIOUS": _Rule("the classic fair-share formula stands in for it", needs="priority"),
        "INCR_ONLY": _Rule("a job's priority never falls", needs="priority"),
        "MAX_TRES_GRES": _Rule("GPUs are charged on top of the largest other term; MAX_TRES stands in for it", _GPUS),
    },
    "SelectTypeParameters": {
        "CR_Socket": _SOCKETS,
        "CR_Socket_Memory": _SOCKETS,
        "CR_Pack_Nodes": _Rule("tasks are packed onto a job's first nodes", _WIDE),
        "ENFORCE_BINDING_GRES": _Rule("a job's cores must lie next to its GPUs", _GPUS),
    },
    "PreemptParameters": {
        **dict.fromkeys(("min_exempt_priority", "reclaim_licenses", "reorder_count", "strict_order"), _VICTIMS),
        "suspend_grace_time": _Rule("jobs get their grace time before they are suspended", needs="preemption"),
    },
    "SchedulerParameters": {
        "batch_sched_delay": _Rule("new jobs wait up to so many seconds for a pass", idle=r"\d|10"),
        "bb_array_stage_cnt": _Rule("few tasks of an array stage data at once", Scope(measure="burst_buffer")),
        "bf_allow_magnetic_slot": _Rule("jobs are planned both in and out of magnetic reservations", _RESERVED),
        "bf_busy_nodes": _Rule("backfill prefers to reserve nodes that are busy"),
        "bf_hetjob_immediate": _HETEROGENEOUS,
        "bf_hetjob_prio": _HETEROGENEOUS,
        "bf_running_job_reserve": _Rule("running jobs take entries in backfill's table of reservations"),
        "bf_topopt_enable": _Rule("backfill chooses nodes that leave the network least fragmented", _WIDE),
        "bf_window_linear": _Rule("backfill looks ahead in other steps"),
        "defer": _LATER,
        "defer_batch": _LATER,
        "delay_boot": _Rule("jobs wait rather than have a node reboot", _CONSTRAINED),
        "enable_user_top": _Rule("users may reorder their own jobs"),
        "max_rpc_cnt": _Rule("scheduling pauses while the controller is busy"),
        "max_rpc_count": _Rule("scheduling pauses while the controller is busy"),
        "max_switch_wait": _Rule("jobs wait for nodes on few switches", Scope(measure="option switches")),
        "pack_serial_at_end": _Rule("serial jobs go to the last nodes", Scope(measure="cores", least=2, most=math.inf)),
        "preempt_reorder_count": _VICTIMS,
        "preempt_strict_order": _VICTIMS,
        "requeue_delay": _Rule("a requeued job is held for so many seconds", idle="120", needs="preemption"),
        "sched_interval": _Rule("the main scheduler goes through the whole queue at another interval", idle="60"),
        "sched_max_job_start": _Rule("a pass of the main scheduler starts only so many jobs"),
        "sched_min_interval": _Rule("passes of the main scheduler lie so many microseconds apart", idle=r"\d{1,7}"),
        "time_min_as_soft_limit": _Rule("backfill plans with the least time", Scope(measure="option time-min")),
    },
}
_UNLIMITED = "0|unlimited|infinite"
_OVERSUBSCRIBED = _Rule("several jobs may run on one core", idle="no|force:1|yes.*")  # YES needs the job's consent
_OF_PARTITIONS = {
    "DefaultTime": _Rule("jobs that request no time get MaxTime", Scope(measure="no requested time"), "none"),
    "ExclusiveTopo": _Rule("one job takes a whole block of the network"),
    "ExclusiveUser": _Rule("only one user's jobs share a node"),
    "MaxCPUsPerNode": _Rule("its jobs may use only a part of each node", idle=_UNLIMITED),
    "MaxCPUsPerSocket": _Rule("its jobs may use only a part of each socket", idle=_UNLIMITED),
    "OverSubscribe": _OVERSUBSCRIBED,
    "OverTimeLimit": _OVERTIME,
    "ReqResv": _Rule(NOT_HELD, Scope(measure="has reservation", least=1, most=math.inf)),
    "SelectTypeParameters": _SOCKETS._replace(idle="(?!.*socket).*"),
    "Shared": _OVERSUBSCRIBED,
    "State": _Rule("the replay starts its jobs all the same", idle="up"),
    "Topology": _SETTINGS["TopologyPlugin"],
}
_OF_NODES = {"RestrictedCoresPerGPU": _Rule("some cores are kept for jobs with GPUs")}
_BOUNDS = {  # on single jobs: the measure, and the unit of the value
    "MaxMemPerCPU": ("memory per core", MEGABYTE),
    "MaxMemPerNode": ("memory per node", MEGABYTE),
    "MaxNodes": ("nodes", 1),
    "MinNodes": ("nodes", 1),
}
_ACCESS = {"AllowAccounts": "account", "DenyAccounts": "account", "AllowQos": "qos", "DenyQos": "qos"}

# What the model takes, and what only resembles it, to tell a misspelt name from one that does not matter
MODELLED = {
    "": [
        *WEIGHTS.values(),
        *TIMES.values(),
        *("PriorityType", "PriorityFavorSmall", "PriorityWeightTRES", "FairShareDampeningFactor", "SchedulerType"),
        *("SelectType", "PreemptType", "PreemptMode", "PreemptExemptTime", "AccountingStorageEnforce", "JobRequeue"),
        *("DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU", "Licenses", "MaxMemPerCPU", "MaxMemPerNode", *_LISTS),
    ],
    "PriorityFlags": [*(name for name, _ in FLAGS.values()), "MAX_TRES", "NO_NORMAL_ALL"],
    "SelectTypeParameters": ["CR_CPU", "CR_CPU_Memory", "CR_Core", "CR_Core_Memory", "CR_Memory", "CR_LLN"],
    "PreemptParameters": ["youngest_first"],
    "SchedulerParameters": [*(own.name for own in SCHEDULER.values()), *SWITCHES.values(), "preempt_youngest_first"],
}
_HARMLESS = {"fair_tree", "no_normal_assoc", "schedulerport", "schedulerauth", "prepparameters", "priorityparameters"}


def note_unread(conf: SlurmConf, hosts: Collection[str], active: Collection[str], notes: Notes) -> None:
    """Add the settings that nobody has taken. `active` has "priority" and "preemption" if the site uses them."""

    def apply(rules: Mapping[str, _Rule], values: KeyValues, subject: Subject = SITE, before: str = "") -> None:
        for key, rule in rules.items():
            if not (value := values.get(key.lower())) or rule.needs not in ("", *active):
                continue
            is_idle = re.fullmatch(rule.idle, value.text, re.IGNORECASE) if value.text else not before
            if not is_idle:
                notes.add(before + shown(value), subject.where(rule.scope), rule.effect)

    for key, rules in _LISTS.items():
        items = conf.settings.get(key.lower(), ABSENT).options()
        apply(rules, items, before=f"{key}=")
        _note_misspelt(items, [*MODELLED[key], *rules], f"{key}=", notes)
    apply(_SETTINGS, conf.settings)
    _note_misspelt(conf.settings, [*MODELLED[""], *_SETTINGS], "", notes)
    _note_bounds(conf.settings, SITE, notes)
    _note_power_saving(conf, hosts, notes)
    for record in conf.records["partitionname"]:
        subject = partition_named(record["partitionname"].text)
        apply(_OF_PARTITIONS, record, subject)
        _note_bounds(record, subject, notes)
        _note_access(record, subject, notes)
    for record in filter(None, conf.records["nodename"]):
        if record.keys() & map(str.lower, _OF_NODES):
            apply(_OF_NODES, record, nodes_named(record["nodename"]))
    for record in conf.records["downnodes"]:
        with notes.unless_readable(down := record["downnodes"]):
            subject = SITE if down.text.upper() == "ALL" else Subject(nodes_named(down).scope)
            notes.add(shown(down), subject, "the replay uses these nodes")


def _note_misspelt(values: KeyValues, known: Iterable[str], before: str, notes: Notes) -> None:
    """Only the name is shown, since nothing is known of the value."""
    spelling = {name.lower(): name for name in known}
    for key in [key for key in values if key not in spelling and key not in _HARMLESS][:1000]:
        if nearest := difflib.get_close_matches(key[:100].strip(), spelling, n=1, cutoff=0.88):
            name = shown(values[key]._replace(text=""))
            notes.add(before + name, effect=f"it is no setting of Slurm's. Is it meant to be {spelling[nearest[0]]}?")


def _note_bounds(values: KeyValues, subject: Subject, notes: Notes) -> None:
    for key, (measure, unit) in _BOUNDS.items():
        value = values.get(key.lower(), ABSENT)
        if re.fullmatch("[0-9]{1,15}", value.text) and (bound := int(value.text) * unit) > (key == "MinNodes"):
            least, most = (bound, math.inf) if key == "MinNodes" else (-math.inf, bound)
            broken = Scope(measure=measure, least=least, most=most, first_decides=unit > 1)
            notes.add(shown(value), subject.where(broken), HELD_IF_LOWERED if key == "MaxNodes" else NOT_HELD)


def _note_access(record: KeyValues, subject: Subject, notes: Notes) -> None:
    """Slurm ignores a list of those who are denied if there is one of those who are allowed."""
    decided = set()
    for key, column in _ACCESS.items():
        value = record.get(key.lower(), ABSENT)
        if value.text.upper() not in ("", "ALL") and column not in decided:
            decided.add(column)
            barred = Scope(column=column, names=frozenset(value.options()), others=key.startswith("Allow"))
            notes.add(shown(value), subject.where(barred), NOT_HELD)


def _note_power_saving(conf: SlurmConf, hosts: Collection[str], notes: Notes) -> None:
    def is_on(value: Value) -> bool:
        return value.text.isdigit() and "suspendprogram" in conf.settings

    effect = "jobs wait for idle nodes to power up"
    spared, time = conf.settings.get("suspendexcnodes", ABSENT), conf.settings.get("suspendtime", ABSENT)
    exempt = conf.settings.get("suspendexcparts", ABSENT).options()
    with notes.unless_readable(spared):
        if not (saving := frozenset(hosts).difference(hosts_in(spared))) and hosts:
            return
        for record in conf.records["partitionname"] or [KeyValues()]:
            name, own = record.get("partitionname", ABSENT).text, record.get("suspendtime", time)
            if is_on(own) and name.lower() not in exempt:
                notes.add(shown(own), Subject(Scope(partition=name, hosts=saving)), effect)
