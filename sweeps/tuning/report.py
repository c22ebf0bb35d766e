"""Advice as tables, figures and sections of a report."""

import math

from sim_engine.metrics.harm import PROTECTED
from sweeps.checking.report import check_sections
from sweeps.report.page import ReportSection
from sweeps.report.table import Cell, Row, Table, count_cell, metric_cell, percent_cell, share_cell
from sweeps.tuning.advice import Advice
from sweeps.tuning.limits import NONE_BINDS, BindingLimit
from sweeps.tuning.option import Option
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.steps import CONF, cautions, steps_of

ON_HOLDS = "The metrics with 'eligible' in their names leave out the time on hold, which no setting shortens."


def option_table(advice: Advice) -> Table:
    def change(estimate: float, low: float, high: float) -> Cell:
        cell = percent_cell(estimate - 1)
        bounds = f" ({low - 1:+.0%} to {high - 1:+.0%})" if math.isfinite(low) else ""
        return cell._replace(text=cell.text + bounds)

    first = advice.options[0]
    shown = [item.metric for item in first.distinct(first.contrasts)]
    today = [metric_cell(item.metric, item.theirs) for item in first.contrasts if item.metric in shown]
    rows: list[list[str | Cell]] = [["today", *today, metric_cell("max_wait", first.max_wait[0]), ""]]
    for option in advice.options:
        cells = [change(*item.interval) for item in option.contrasts if item.metric in shown]
        longest = percent_cell(option.max_wait[1] / option.max_wait[0] - 1 if option.max_wait[0] else math.nan)
        if option.of_max_wait and math.isfinite(option.of_max_wait.interval.low):
            longest = change(*option.of_max_wait.interval)
        rows.append([option.label, *cells, longest, option.verdict])
    return Table(["settings", *shown, advice.longest, "verdict"], rows)


def group_table(option: Option, most: int = 5) -> Table:
    """The busiest groups of each kind, those that it harms, and the one that loses most."""
    rows: list[list[str | Cell]] = []
    for kind, groups in option.groups.items():
        if len(groups) == 1 and not groups[0].harmed:
            continue
        worst = max(groups, key=lambda group: group.new - group.today)
        for group in dict.fromkeys([*groups[:most], *[group for group in groups if group.harmed][:most], worst]):
            waits = [metric_cell("mean_wait", wait) for wait in (group.today, group.new)]
            change = metric_cell("mean_wait", group.new - group.today, signed=True)
            name = f"{group.label(kind)}, clearly worse" if group.harmed else group.label(kind)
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
        sentences.append(f"No {option.protected} waits clearly longer.")
    return sentences


def binding_text(record: TuningRecord) -> str:
    """One sentence on the limits that were searched, if the search was to include any."""
    if record.limits:
        return "Jobs waited for these limits in the training period, under today's settings, so they are searched."
    return "" if record.limits is None else NONE_BINDS


def binding_table(limits: list[BindingLimit]) -> Table:
    rows: list[Row] = [
        [
            own.name.removeprefix("the limit on "),
            own.today,
            own.tried,
            share_cell(own.share_of_waiting),
            share_cell(own.share_of_jobs),
        ]
        for own in limits
    ]
    return Table(["limit on", "today", "tried", "of the waiting", "of the jobs"], rows)


def setting_table(advice: Advice) -> Table | None:
    """The formula and the limits of each option, which are short enough to show even if none is recommended."""
    rows: list[Row] = []
    for option in advice.options:
        formula = [f"job_sort_formula = {option.pbs.formula}"] if option.pbs and option.pbs.formula else []
        depth = [f"backfill_depth = {option.settings['backfill.depth']}"] if formula else []
        rows += [[option.label, text] for text in (*formula, *depth, *(change.words for change in option.limits))]
    return Table(["settings", "change"], rows) if rows else None


def advice_sections(advice: Advice, train: float) -> list[ReportSection]:
    record = advice.record
    intervals = (
        f"Changes against today's settings on the held-out period. The {advice.level:.1%} intervals come from "
        f"{advice.basis}. The replay keeps the logged submit times, so it does not show how users would react."
    )
    table = option_table(advice) if advice.options else None
    text = [advice.conclusion, intervals, ON_HOLDS if advice.has_holds else ""]
    sections = [ReportSection("advice", "Advice", text, table=table)]
    if table := setting_table(advice):
        sections.append(ReportSection("settings", "What these settings are", table=table))
    if option := advice.featured:
        sections += _step_sections(advice, option)
        title = f"Who gains and who loses with {option.label}"
        sections.append(ReportSection("groups", title, tallies(option), table=group_table(option, most=15)))
    if record.limits is not None:
        table = binding_table(record.limits) if record.limits else None
        sections.append(ReportSection("limits", "The limits that bind", [binding_text(record)], table=table))
    return [*sections, *check_sections(record, train)]


def _step_sections(advice: Advice, option: Option) -> list[ReportSection]:
    sections = []
    for step in steps_of(advice, option):
        title, text = f"{step.title} for {option.label}", [step.text]
        if option is not advice.recommended:
            title += ", which is not recommended"
        elif step.name == CONF and option.edits and not advice.record.no_diff:
            text.append("The command 'schedlab tune' also gives them as a diff.")
        sections.append(ReportSection(step.name, title, text, table=Table(["setting"], [[own] for own in step.lines])))
    if sections:
        sections[0].text += cautions(advice, option)
    return sections
