"""Advice as tables, figures and sections of a report."""

import math

from sim_engine.metrics.harm import PROTECTED
from sweeps.checking.report import check_sections
from sweeps.report.page import ReportSection
from sweeps.report.table import Cell, Table, count_cell, metric_cell, percent_cell
from sweeps.tuning.advice import Advice
from sweeps.tuning.option import Option
from sweeps.tuning.search import WITHOUT_HOLDS

ON_HOLDS = "The metrics with 'eligible' in their names leave out the time on hold, which no setting shortens."


def changes_of(advice: Advice, option: Option) -> tuple[str, list[str]]:
    """An introductory sentence, and each setting to change."""
    record = advice.record
    if not record.is_slurm:
        text = "Nothing shows that the site runs Slurm, so these are settings of the preset 'slurm', not of slurm.conf."
        return text, advice.searched(option)
    text = "Change these single settings in slurm.conf, and keep all others."
    if record.site_settings == {}:
        text = (
            "The replay had Slurm's defaults for all but these settings, and 0 for any other weight. If the site's "
            "differ, run tune with --slurm-conf instead. Otherwise change these single settings in slurm.conf."
        )
    impossible = [f"Slurm has no setting for {item}" for item in option.impossible]
    return text, [*(edit.instruction for edit in option.edits), *impossible]


def cautions(option: Option) -> list[str]:
    """What the changes do in Slurm that no replay shows."""
    names = {edit.item or edit.key for edit in option.edits}
    texts = []
    if names & {"PriorityType", "SchedulerType"}:
        texts.append("If PriorityType or SchedulerType changes, restart slurmctld.")
    if names & {"bf_window", "bf_max_job_test"}:
        texts.append(
            "These settings change how long a backfill cycle takes. Check with sdiag that cycles still finish."
        )
    return texts


def option_table(advice: Advice) -> Table:
    def change(estimate: float, low: float, high: float) -> Cell:
        cell = percent_cell(estimate - 1)
        bounds = f" ({low - 1:+.0%} to {high - 1:+.0%})" if math.isfinite(low) else ""
        return cell._replace(text=cell.text + bounds)

    first = advice.options[0]
    metrics = [item.metric for item in first.contrasts]
    shown = [name for name in metrics if name == "mean_wait" or WITHOUT_HOLDS.get(name) not in metrics]
    today = [metric_cell(item.metric, item.theirs) for item in first.contrasts if item.metric in shown]
    rows: list[list[str | Cell]] = [["today", *today, metric_cell("max_wait", first.max_wait[0]), ""]]
    for option in advice.options:
        cells = [change(*item.interval) for item in option.contrasts if item.metric in shown]
        longest = percent_cell(option.max_wait[1] / option.max_wait[0] - 1 if option.max_wait[0] else math.nan)
        rows.append([option.label, *cells, longest, option.verdict])
    return Table(["settings", *shown, advice.longest, "verdict"], rows)


def group_table(option: Option, most: int = 5) -> Table:
    """The busiest groups of each kind, those that it harms, and the one that loses most."""
    rows: list[list[str | Cell]] = []
    for kind, groups in option.groups.items():
        worst = max(groups, key=lambda group: group.new - group.today)
        for group in dict.fromkeys([*groups[:most], *[group for group in groups if group.harmed][:most], worst]):
            waits = [metric_cell("mean_wait", wait) for wait in (group.today, group.new)]
            change = metric_cell("mean_wait", group.new - group.today, signed=True)
            name = f"{kind} {group.name}, clearly worse" if group.harmed else f"{kind} {group.name}"
            rows.append([name, count_cell(group.jobs), *waits, change])
    return Table(["mean wait of", "jobs", "today", option.label, "change"], rows)


def tallies(option: Option) -> list[str]:
    sentences = [
        "Of {} {}s, {} wait noticeably less and {} noticeably longer.".format(
            len(option.groups[kind]), kind, *option.tally(kind)
        )
        for kind in ("user", "account")
        if kind in option.groups
    ]
    if option.groups.keys() & set(PROTECTED) and not option.harmed:
        sentences.append("No account, partition or QOS waits clearly longer.")
    return sentences


def advice_sections(advice: Advice, train: float) -> list[ReportSection]:
    record = advice.record
    intervals = (
        f"Changes against today's settings on the held-out period. The {advice.level:.1%} intervals resample blocks of "
        "time. The replay keeps the logged submit times, so it does not show how users would react."
    )
    table = option_table(advice) if advice.options else None
    text = [advice.conclusion, intervals, ON_HOLDS * advice.has_holds]
    sections = [ReportSection("advice", "Advice", text, table=table)]
    if option := advice.featured:
        lead, changes = changes_of(advice, option)
        title = f"What to change for {option.label}"
        if option is not advice.recommended:
            title = f"The settings of {option.label}, which are not recommended"
        elif option.edits and not record.no_diff:
            lead += " The command 'schedlab tune' also gives them as a diff."
        table = Table(["setting"], [[change] for change in changes])
        sections.append(ReportSection("slurm-conf", title, [lead, *cautions(option)], table=table))
        title = f"Who gains and who loses with {option.label}"
        sections.append(ReportSection("groups", title, tallies(option), table=group_table(option, most=15)))
    return [*sections, *check_sections(record, train)]
