"""What to do at the site, to put the settings of one option into force."""

from typing import NamedTuple

from sweeps.checking.site import PBS
from sweeps.sites.site import SLURM
from sweeps.tuning.advice import Advice
from sweeps.tuning.option import Option
from sweeps.tuning.pbs import SCHED_CONFIG, pbs_cautions

CONF = "slurm-conf"  # the step that a diff can take the place of

_TITLES = {
    "qmgr": "The commands of qmgr",
    "sched-config": "The lines of sched_config",
    "commands": "The commands that change the limits",
    "undo": "The commands that restore the limits",
    "other-changes": "Further changes",
    "impossible": "What cannot be set",
}


class Step(NamedTuple):
    name: str
    text: str  # introduces the lines
    lines: list[str]

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, "What to change")


def steps_of(advice: Advice, option: Option) -> list[Step]:
    """The steps that have something to do, in order."""
    steps = [*_policy_steps(advice, option), *_limit_steps(option)]
    if option.impossible:
        steps.append(Step("impossible", f"{advice.scheduler_name} has no setting for these.", option.impossible))
    return [step for step in steps if step.lines]


def _policy_steps(advice: Advice, option: Option) -> list[Step]:
    record = advice.record
    if record.scheduler == PBS:
        if not option.pbs:
            return []
        qmgr = "Keep the output of qmgr -c 'print server' and 'print sched', to go back. Then run these as root on the "
        config = "In sched_priv/sched_config, replace the lines of these keys, and send the scheduler the signal HUP."
        return [
            Step("qmgr", qmgr + "server's host. They are untested on a real PBS.", option.pbs.commands),
            Step("sched-config", config, list(SCHED_CONFIG) if option.pbs.commands else []),
        ]
    if record.scheduler != SLURM:
        text = (
            "Nothing shows which scheduler the site runs, so these are settings of the replayed policy. For lines "
            "that you can apply, add --scheduler slurm or --scheduler pbs."
        )
        return [Step(CONF, text, advice.searched(option))]
    text = "Change these single settings in slurm.conf, keep all others, and run scontrol reconfigure."
    if record.site_settings == {} and advice.searched(option):
        text = (
            "The replay had Slurm's defaults for all but these settings, and 0 for any other weight. If the site's "
            "differ, run tune with --slurm-conf instead. Otherwise change these single settings in slurm.conf."
        )
    return [Step(CONF, text, [edit.instruction for edit in option.edits])]


def _limit_steps(option: Option) -> list[Step]:
    commands = [change.command for change in option.limits if change.command]
    text = "To change the limits, run these."
    if any(part.startswith("#") for change in option.limits for part in change.path):
        text += " They have pseudonyms. For the real names, run the same 'schedlab tune' with --user-names."
    others = [change.words for change in option.limits if not change.command]
    return [
        Step("commands", text, [command.do for command in commands]),
        Step("undo", "To go back to today's limits, run these.", [command.undo for command in commands]),
        Step("other-changes", "No single command makes these changes. Make each where your site sets it.", others),
    ]


def cautions(advice: Advice, option: Option) -> list[str]:
    """What the changes do at the site that no replay shows."""
    names = {edit.item or edit.key for edit in option.edits}
    texts = pbs_cautions(advice.log) if option.pbs else []
    if names & {"PriorityType", "SchedulerType"}:
        texts.append("If PriorityType or SchedulerType changes, restart slurmctld.")
    if names & {"bf_window", "bf_max_job_test"}:
        texts.append(
            "These settings change how long a backfill cycle takes. Check with sdiag that cycles still finish."
        )
    if option.limits:
        texts.append(
            "The log shows only what users submitted under today's limits. Under higher ones they may submit more, so "
            "watch the waits of light users."
        )
        if advice.searched(option):
            texts.append(
                "The gain may come from the limits alone. --only-limits shows what they achieve by themselves."
            )
    if advice.record.scheduler == SLURM:
        sections = {change.path[0] for change in option.limits if change.command}
        if "qos" in sections:
            texts.append("A QOS is shared by all the clusters of one accounting database.")
        if sections - {"partitions"} and any(change.today is None for change in option.limits):
            texts.append("Slurm applies a new limit only if AccountingStorageEnforce has the value limits.")
    return texts
