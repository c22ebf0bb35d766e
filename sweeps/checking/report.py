"""A check as sentences, tables and figures."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from sim_engine.base.units import HOUR, format_duration
from sweeps.checking.groups import TIME
from sweeps.checking.match import FEWEST_JOBS, MOVING_SPAN, NEGLIGIBLE, TOLERANCE, Match
from sweeps.checking.record import Agreement, CheckRecord, GroupMatch
from sweeps.report.page import ReportSection, page_text
from sweeps.report.style import BLUE, ORANGE, PAGE, RED, add_legend, house_style, panels, time_unit
from sweeps.report.table import Cell, Table, count_cell, metric_cell, percent_cell, some_of

_MATCH_COLUMNS = ("recorded mean", "replayed mean", "error", "recorded p90", "replayed p90", "error")
_GROUPS_NAMED = 4
_GROUPS_DRAWN = 30
_NEGLIGIBLE = Cell(0, "<1m")

GROUP_LEGEND = (
    f"Errors and noise are shares of the recorded wait, and {_NEGLIGIBLE.text} means that they are within a minute.",
    "The noise is how far chance alone can move the mean. The held-out period is the last part of the log.",
    f"A group is OFF if its mean or p90 is off by over {TOLERANCE:.0%} and by more than chance explains. A mean is "
    f"judged from {FEWEST_JOBS['mean']} jobs on, and a p90 from {FEWEST_JOBS['90th-percentile']}.",
)


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _share(value: float) -> str:
    return f"{value:.1%}" if math.isfinite(value) else "unknown"


def _error_cell(error: float) -> Cell:
    return percent_cell(error) if error else _NEGLIGIBLE


def _match_cells(match: Match) -> list[Cell]:
    return [
        cell
        for pair, error in zip(match.pairs, match.errors, strict=True)
        for cell in (*(metric_cell("mean_wait", wait) for wait in pair), _error_cell(error))
    ]


def verdict(record: CheckRecord) -> str:
    """One sentence on whether the model can be trusted."""
    if record.doubts:
        return f"The model is UNRELIABLE: {some_of(record.doubts, '; ', 3)}."
    scope = ", over all jobs or in any kind of job" if any(group.kind != TIME for group in record.groups) else ""
    return f"The model can be trusted: no mean or 90th-percentile wait is clearly off by over {TOLERANCE:.0%}{scope}."


def diagnosis(record: CheckRecord) -> list[str]:
    """Which groups are off and what is likely missing there, and then any further signs. Each cause is told once."""
    off = [group for group in record.groups if group.off]
    lasting = [group for group in off if group.kind != TIME] or off
    names: dict[str, list[str]] = {cause: ["all jobs"] for cause in record.causes}
    for group in lasting:
        for cause in group.causes:
            names.setdefault(cause, []).append(f"the jobs {group.name}" if group.kind == TIME else group.name)
    opening = "The replay is off" if any(group.kind != TIME for group in off) else "For a time, the replay is off"
    sentences = [f"{opening} for {some_of(_briefs(lasting), most=_GROUPS_NAMED)}."] if lasting else []
    told = sorted(names, key=lambda cause: cause not in record.clues)[: 2 * _GROUPS_NAMED]
    sentences += [f"A likely cause for {some_of(names[cause], most=3)}: {cause}." for cause in told]
    if lasting and not names:
        sentences.append("The log shows no cause. A changed setting or a different order of the queue leaves no trace.")
    return sentences + [f"A sign of a missing rule: {clue}." for clue in record.clues if clue not in told]


def _briefs(groups: Iterable[GroupMatch]) -> list[str]:
    return [
        f"{'the jobs ' if group.kind == TIME else ''}{group.name}"
        + (f" (mean wait {error:+.0%})" if abs(error := group.whole.errors[0]) > TOLERANCE else "")
        for group in groups
    ]


def agreement_text(record: CheckRecord) -> list[str]:
    if not (own := record.agreement):
        return []
    match, span = record.kept[-1].match, _span_name(own)
    recorded, replayed, noise = map(format_duration, (match.recorded_mean, match.replayed_mean, own.mean_noise))
    texts = [
        f"The {own.jobs:,} jobs waited {recorded} on average, and wait {replayed} in the replay. Chance alone could "
        f"make a difference of {noise}, as {own.shaken_replays} replays with shaken submit times show."
    ]
    if math.isfinite(own.correlation):
        ceiling = f" Two replays that differ only by shaking reach {own.correlation_noise:.2f}."
        texts.append(f"The per-job correlation is {own.correlation:.2f}.{ceiling * (own.correlation_noise >= -1)}")
    if math.isfinite(own.moving_error):
        texts.append(
            f"The {span} is off by {_share(own.moving_error)} on average, and by {_share(own.moving_error_held_out)} "
            f"in the held-out period. Shaking alone gives {_share(own.moving_error_noise)}."
            + (" The log is too short for the usual span of two weeks." if own.moving_span < MOVING_SPAN else "")
        )
    if own.share_of_holds >= 0.005:
        texts.append(f"Holds are {own.share_of_holds:.0%} of the recorded waiting. The replay takes them as logged.")
    return texts


def _span_name(agreement: Agreement) -> str:
    if agreement.moving_span == MOVING_SPAN:
        return "two-week moving mean wait"
    return f"moving mean wait over {format_duration(agreement.moving_span)}"


def findings(record: CheckRecord) -> Iterator[str]:
    """What calibration found, and what follows from it."""
    for step in record.steps:
        if not record.agreement:
            yield from (_sentence(clause) for clause in step.finding.split("; ") if clause)
        elif step.finding:
            yield (
                _sentence(step.finding)
                if step is record.steps[0]
                else f"{'Dropped' if step.dropped else 'Kept'}: {step.finding}."
            )
    if record.steps and not record.agreement:
        yield "An earlier release made this check. Its waits leave out the time on hold."
    elif len(record.kept) > 1:
        first, last = (step.held_out.errors for step in (record.kept[0], record.kept[-1]) if step.held_out)
        for figure, before, after in zip(FEWEST_JOBS, first, last, strict=True):
            if abs(after) > abs(before) + 0.005:  # or the two would read alike
                yield f"Calibration made the held-out {figure} wait worse: {after:+.0%} against {before:+.0%}."
        yield (
            "Only 'site check' and 'tune' add the kept steps. Other commands replay the model as described, unless you "
            "give them the file that 'schedlab site check --machine-out FILE' writes."
        )


def step_table(record: CheckRecord) -> Table:
    rows: list[list[str | Cell]] = [
        [f"+ {step.name}" if at else step.name, *_match_cells(step.match)] for at, step in enumerate(record.steps)
    ]
    if not record.agreement:
        rows += [["held-out period", *_match_cells(record.held_out)]] if record.held_out else []
        return Table(["model", *_MATCH_COLUMNS], rows)
    for at, (row, step) in enumerate(zip(rows, record.steps, strict=True)):
        assert step.held_out
        error = step.training_error or 0
        outcome = f"dropped: {step.dropped}" if step.dropped else "kept" if at else ""
        row[4:6] = []
        row += [*map(_error_cell, step.held_out.errors), Cell(100 * error, f"{error:.0%}"), outcome]
    errors = "error", "p90 error", "held-out error", "held-out p90 error", "training error"
    return Table(["model", *_MATCH_COLUMNS[:2], *errors, "step"], rows)


def group_table(groups: Sequence[GroupMatch]) -> Table:
    """The noise is that of the mean, as a share of the recorded mean."""
    rows: list[list[str | Cell]] = []
    for group in groups:
        cells, share = _match_cells(group.whole), (group.noise or 0) / max(group.whole.recorded_mean, 1)
        noise = Cell(100 * share, f"{share:,.0%}") if (group.noise or 0) > NEGLIGIBLE else _NEGLIGIBLE
        noise = Cell(math.nan, "-") if group.noise is None else noise
        later = _error_cell(group.held_out.errors[0])
        rows.append(
            [group.name, count_cell(group.jobs), *cells[:3], noise, *cells[3:], later, "OFF" if group.off else ""]
        )
    return Table(["group", "jobs", *_MATCH_COLUMNS[:3], "noise", *_MATCH_COLUMNS[3:], "held-out error", ""], rows)


def foremost(groups: Sequence[GroupMatch], most: int) -> list[GroupMatch]:
    """At most this many groups, in their order. Those that are off are chosen first, and then the largest."""
    chosen = sorted(range(len(groups)), key=lambda at: (not groups[at].off, -groups[at].jobs))[:most]
    return [groups[at] for at in sorted(chosen)]


def _course_figure(record: CheckRecord, train: float) -> Figure:
    time, recorded, replayed, *shaken = np.array(record.course).T
    figure, (axes,) = panels(1, width=PAGE, height=2.8)
    (unit, name), (step, steps) = time_unit(np.max([recorded, replayed])), time_unit(max(time[-1], 3 * HOUR))
    axes.plot(time / step, recorded / unit, color=ORANGE, linestyle="--", label="recorded")
    axes.plot(time / step, replayed / unit, color=BLUE, label="replayed")
    if shaken:
        axes.fill_between(time / step, *(np.array(shaken) / unit), color=BLUE, alpha=0.2, lw=0, label="shaken replays")
    split = record.agreement.held_out_from if record.agreement else train * time[-1]
    axes.axvspan(min(split, time[-1]) / step, time[-1] / step, color="#F2F2F2", zorder=0, label="held out")
    axes.set(xlabel=f"Time since the first submit ({steps})", ylabel=f"Mean wait ({name})", ylim=(0, None))
    add_legend(figure)
    return figure


def _group_figure(groups: Sequence[GroupMatch]) -> Figure:
    recorded, replayed, noise = np.array([(*group.whole.pairs[0], group.noise or 0) for group in groups]).T
    figure, (axes,) = panels(1, width=PAGE, height=0.7 + 0.24 * len(groups))
    (unit, name), rows = time_unit(np.max([recorded, replayed])), np.arange(len(groups))
    spread = np.array([np.minimum(noise, replayed), noise]) / unit
    axes.errorbar(replayed / unit, rows, xerr=spread, fmt="o", color=BLUE, label="replayed, with its noise")
    axes.plot(recorded / unit, rows, "D", color=ORANGE, ms=5, zorder=3, label="recorded")
    axes.set_yticks(rows, [group.name + (" (off)" if group.off else "") for group in groups])
    for label, group in zip(axes.get_yticklabels(), groups, strict=True):
        label.set_color(RED if group.off else "black")
    axes.set(xlabel=f"Mean wait ({name})", xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
    add_legend(figure)
    return figure


def check_sections(record: CheckRecord, train: float) -> list[ReportSection]:
    """`train` places the held-out period in a record of an earlier release."""
    text = [verdict(record), *diagnosis(record), *agreement_text(record)]
    figure = _course_figure(record, train) if record.course else None
    sections = [ReportSection("course", "The replay against the log", text, figure)]
    rule = " ".join(GROUP_LEGEND)
    for name, title, is_time in (("group-matches", "Each group of jobs", False), ("times", "Each span of time", True)):
        if groups := [group for group in record.groups if (group.kind == TIME) == is_time]:
            text = [] if is_time else [rule, *(_sentence(group.off) for group in foremost(groups, 10) if group.off)]
            figure = None if is_time else _group_figure(foremost(groups, _GROUPS_DRAWN))
            sections.append(ReportSection(name, title, text, figure, group_table(groups)))
    if record.steps:
        text = ["Each row includes the kept steps above it. Errors are of the mean wait, unless they say otherwise."]
        sections.append(
            ReportSection("calibration", "Calibration", [*text, *findings(record)], table=step_table(record))
        )
    if record.not_modelled:
        table = Table(["setting"], [[item] for item in record.not_modelled])
        sections.append(ReportSection("not-modelled", "Settings that are not modelled", table=table))
    return sections


def check_page(record: CheckRecord, title: str, warnings: list[str]) -> str:
    """One page of HTML that needs no other file."""
    with house_style():
        return page_text(title, [], warnings, check_sections(record, 0))
