"""The sections of a report that show the Pareto front and the course of the search."""

from collections.abc import Iterator

from sweeps.evaluation.equal_work import needs_equal_work
from sweeps.report import search_figures
from sweeps.report.entries import Results
from sweeps.report.page import ReportSection
from sweeps.report.search_analysis import hypervolume_trace, importances
from sweeps.report.summary import RATIOS_EXPLAINED, front_table, verdict
from sweeps.report.table import Cell, Table, count_cell


def front_section(results: Results) -> ReportSection:
    same_work = (
        "runs as much of the work as the others, "
        if results.accounts.is_stored and needs_equal_work(results.study)
        else ""
    )
    text = [
        f"A trial is on the Pareto front if it {same_work}meets the constraints, and no other such trial beats it on "
        "every objective in training. The picks are the trials of the front that this report examines closely: the "
        "one that balances the objectives best, and the best one for each objective.",
        "The table has every point of the grid." if results.grid else "",
        verdict(results),
        RATIOS_EXPLAINED if "response_ratio" in results.with_ratios else "",
    ]
    periods = results.folder.periods
    table = front_table(results, results.grid or results.chosen, periods, ratios=True)
    figure = search_figures.pareto_figure(results)
    return ReportSection("pareto", "Pareto front and baselines", text, figure, table, folded=len(table.rows) > 30)


def search_sections(results: Results, difference: str) -> Iterator[ReportSection]:
    """`difference` says why training and held-out scores differ, other than by the search."""
    if not results.study.space:
        return
    if results.study.has_held_out and results.chosen:
        text = (
            f"{difference} If the front leads the baselines in training but not in the {results.phrase('held_out')}, "
            "the search has overfitted."
        )
        yield ReportSection(
            "generalization", "Training against held-out", [text], search_figures.generalization_figure(results)
        )
    if results.feasible.any():
        counts, volumes = hypervolume_trace(results)
        text = (
            "The hypervolume is the share of a fixed box of training scores that the trials so far have beaten. If it "
            "is still rising at the end, more trials will help. Each study has its own box, so the values cannot be "
            "compared between studies."
        )
        rows = [[count_cell(int(n)), Cell(float(v), f"{v:.3f}")] for n, v in zip(counts, volumes, strict=True)]
        figure = search_figures.hypervolume_figure(counts, volumes)
        yield ReportSection(
            "hypervolume", "Progress of the search", [text], figure, Table(["trials", "hypervolume"], rows), True
        )
    if shares := importances(results):
        text = (
            "How strongly each parameter separates the best tenth of the trials from the rest, measured by PED-ANOVA."
        )
        cells = [[key, *(Cell(own[key], f"{own[key]:.2f}") for own in shares.values())] for key in results.study.space]
        table = Table(["parameter", *shares], cells)  # type: ignore[arg-type]
        yield ReportSection(
            "importance", "Parameter importance", [text], search_figures.importance_figure(shares), table, True
        )
