"""Advice as tables, figures and sections of a report."""

import math

import numpy as np
from matplotlib.figure import Figure

from sim_engine.base.units import DAY
from sim_engine.metrics.harm import PROTECTED
from sweeps.report.page import ReportSection
from sweeps.report.style import BLUE, ORANGE, add_legend, panels, time_unit
from sweeps.report.table import Cell, Table, count_cell, metric_cell, percent_cell, some_of
from sweeps.tuning.advice import Advice
from sweeps.tuning.match import TOLERANCE, Match
from sweeps.tuning.option import Option
from sweeps.tuning.record import TuningRecord

_MATCH_COLUMNS = ("recorded mean", "replayed mean", "error", "recorded p90", "replayed p90", "error")


def _match_cells(match: Match) -> list[Cell]:
    waits = [metric_cell("mean_wait", wait) for wait in vars(match).values()]
    mean, p90 = (percent_cell(error) if error else Cell(0, "none") for error in match.errors)
    return [*waits[:2], mean, *waits[2:], p90]


def match_table(record: TuningRecord) -> Table:
    matches = [(f"+ {step.name}" if at else step.name, step.match) for at, step in enumerate(record.steps)]
    matches += [("held-out period", record.held_out)] if record.held_out else []
    return Table(["model", *_MATCH_COLUMNS], [[name, *_match_cells(match)] for name, match in matches])


def group_match_table(record: TuningRecord, most: int | None = None) -> Table:
    """Groups that match badly come first. One that does so only in the held-out period gets a second row."""
    rows: list[list[str | Cell]] = []
    for group in sorted(record.groups, key=lambda group: not group.doubt)[:most]:
        rows.append([group.name, count_cell(group.jobs), *_match_cells(group.whole)])
        if group.doubt and max(map(abs, group.whole.errors)) <= TOLERANCE:
            rows.append([f"{group.name}, held out", "", *_match_cells(group.held_out)])
    return Table(["group", "jobs", *_MATCH_COLUMNS], rows)


def findings(record: TuningRecord) -> list[str]:
    clauses = [clause for step in record.steps for clause in step.finding.split("; ") if clause]
    return [f"{clause[0].upper()}{clause[1:]}." for clause in clauses]


def match_verdict(record: TuningRecord) -> str:
    if record.doubts:
        return f"Advice from this replay is UNRELIABLE: {some_of(record.doubts, '; ')}."
    scope = ", over all jobs and in each group" if record.groups else ""
    return f"The replay is within {TOLERANCE:.0%} of the recorded mean and 90th-percentile wait{scope}."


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
        advice = "Afterwards, check with sdiag that real ones still finish."
        texts.append(f"A backfill cycle costs the replay no time. {advice}")
    return texts


def option_table(advice: Advice) -> Table:
    def change(estimate: float, low: float, high: float) -> Cell:
        cell = percent_cell(estimate - 1)
        bounds = f" ({low - 1:+.0%} to {high - 1:+.0%})" if math.isfinite(low) else ""
        return cell._replace(text=cell.text + bounds)

    first = advice.options[0]
    today = [metric_cell(item.metric, item.theirs) for item in first.contrasts]
    rows: list[list[str | Cell]] = [["today", *today, metric_cell("max_wait", first.max_wait[0]), ""]]
    for option in advice.options:
        cells = [change(*item.interval) for item in option.contrasts]
        longest = percent_cell(option.max_wait[1] / option.max_wait[0] - 1 if option.max_wait[0] else math.nan)
        rows.append([option.label, *cells, longest, option.verdict])
    return Table(["settings", *(item.metric for item in first.contrasts), "max_wait", "verdict"], rows)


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
        "Of {} {}s, {} wait less and {} wait longer.".format(len(option.groups[kind]), kind, *option.tally(kind))
        for kind in ("user", "account")
        if kind in option.groups
    ]
    if option.groups.keys() & set(PROTECTED) and not option.harmed:
        sentences.append("No account, partition or QOS waits clearly longer.")
    return sentences


def _course_figure(record: TuningRecord, train: float) -> Figure:
    time, *waits = np.array(record.course).T
    figure, (axes,) = panels(1, width=8, height=2.8)
    unit, name = time_unit(np.max(waits))
    for label, own, colour in zip(("recorded", "replayed"), waits, (ORANGE, BLUE), strict=True):
        axes.plot(time / DAY, own / unit, marker=".", color=colour, label=label)
    axes.axvspan(train * time[-1] / DAY, time[-1] / DAY, color="#F2F2F2", zorder=0, label="held out")
    axes.set(xlabel="days since the first submit", ylabel=f"mean wait ({name})", ylim=(0, None))
    add_legend(figure)
    return figure


def advice_sections(advice: Advice, train: float) -> list[ReportSection]:
    record = advice.record
    intervals = (
        f"Changes against today's settings on the held-out period. The {advice.level:.1%} intervals resample blocks of "
        "time. The replay keeps the logged submit times, so it does not show how users would react."
    )
    table = option_table(advice) if advice.options else None
    sections = [ReportSection("advice", "Advice", [advice.conclusion, intervals], table=table)]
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
    text = [match_verdict(record), *findings(record)]
    text += ["Each row includes the corrections above it. Time on hold does not count as wait."]
    figure = _course_figure(record, train) if record.course else None
    sections.append(ReportSection("calibration", "The replay against the log", text, figure, match_table(record)))
    if record.groups:
        text = [f"The advice is unreliable if a group's replayed wait is off by over {TOLERANCE:.0%} and a minute."]
        table = group_match_table(record)
        sections.append(ReportSection("group-matches", "Each group against the log", text, table=table))
    if record.not_modelled:
        table = Table(["setting"], [[item] for item in record.not_modelled])
        sections.append(ReportSection("not-modelled", "Settings that are not modelled", table=table))
    return sections
