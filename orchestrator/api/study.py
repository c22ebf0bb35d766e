"""A study's results, as `schedlab.sweep` and `schedlab.open_study` return them."""

import functools
import html
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    import optuna
    from matplotlib.figure import Figure

    from sweeps.report.page import ReportSection
    from sweeps.stored.folder import StudyFolder

_MOST_ROWS = 20  # of the front, in a notebook


class StudyResult:
    """The results in a study's folder. Each is read when it is first asked for, and no code of the study's is run.

    Attributes:
        path: The folder.
        name: The study's name.
        finished: Whether it has run to its end. If not, it has no tables yet.
        trials: An Arrow table with a row for each trial.
        recommended: The row of the recommended trial as a dictionary, or None if no trial can be recommended.
        recommendation: The paragraph on that trial with which the report opens. It is empty if there is none.
        baselines: An Arrow table with a row for each baseline.
        simulations: An Arrow table with a row for each simulation.
        figures: The report's figures by name, as Matplotlib figures.
        tables: The report's tables by name, as Arrow tables.
        report: The path of the HTML report.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()

    @cached_property
    def _folder(self) -> "StudyFolder":
        from sweeps.loading import open_folder

        return open_folder(self.path)

    @property
    def _results(self) -> "StudyFolder":
        if not self.finished:
            raise InputError(f"the study in {self.path} has not finished. schedlab.sweep(study.path) resumes it.")
        return self._folder

    @property
    def name(self) -> str:
        return self._folder.study.name

    @property
    def finished(self) -> bool:
        return bool(self._folder.manifest["finished"])

    @property
    def trials(self) -> pa.Table:
        return self._results.trials

    @property
    def recommended(self) -> dict[str, Any] | None:
        number = self._results.recommended
        return None if number is None else self.trials.slice(number, 1).to_pylist()[0]

    @cached_property
    def recommendation(self) -> str:
        from sweeps.kinds.registry import reporter_for

        found = reporter_for(self._results).recommendation()
        return found.paragraph if found else ""

    @property
    def baselines(self) -> pa.Table:
        return self._results.baselines

    @cached_property
    def simulations(self) -> pa.Table:
        from sweeps.stored.folder import SIMULATIONS

        return self._results.read(SIMULATIONS)

    @property
    def report(self) -> Path:
        from sweeps.finished.report import write_report
        from sweeps.stored.folder import REPORT

        return self.path / REPORT if (self.path / REPORT).exists() else write_report(self._results)

    @cached_property
    def _sections(self) -> "list[ReportSection]":
        from sweeps.finished.report import report_sections
        from sweeps.kinds.registry import reporter_for
        from sweeps.report.style import house_style

        with house_style():
            return report_sections(reporter_for(self._results))

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        found = {section.name: section.figure for section in self._sections if section.figure}
        for figure in found.values():  # a notebook shows no figure by itself until pyplot has been imported
            vars(figure)["_repr_png_"] = functools.partial(_png, figure)
        return found

    @cached_property
    def tables(self) -> dict[str, pa.Table]:
        return {section.name: _as_arrow(section.table) for section in self._sections if section.table}

    def to_optuna(self, storage: Any = None, name: str | None = None) -> "optuna.Study":
        """The trials as an Optuna study, for Optuna's plots and optuna-dashboard. Its values are the training scores.

        Args:
            storage: Where to put it: a database's URL, such as `sqlite:///studies.db`, or one of Optuna's storages.
                By default it stays in memory.
            name: Its name there. The default is the name of the folder.
        """
        from sweeps.finished.as_optuna import as_optuna

        return as_optuna(self._results, storage, name or self.path.resolve().name)

    def _summary(self) -> str:
        from sweeps.stored.folder import MANIFEST

        if not ((self.path / MANIFEST).exists() and self.finished):
            return "not finished"
        counts = {"trials": len(self.trials), "on the front": sum(self.trials["on_front"].to_pylist())}
        counts["failed"] = self.trials["state"].to_pylist().count("failed")
        counts["baselines" if self._folder.study.kind != "scenarios" else "scenarios"] = len(self.baselines)
        words = (
            f"{count:,} {noun.removesuffix('s') if count == 1 else noun}" for noun, count in counts.items() if count
        )
        return ", ".join(words)

    def __repr__(self) -> str:
        return f"<StudyResult in {self.path}: {self._summary()}>"

    def _repr_html_(self) -> str:
        from sweeps.kinds.registry import reporter_for
        from sweeps.report.summary import front_table, thinned_front, verdict

        head = f"<p><code>{html.escape(str(self.path))}</code>: {self._summary()}</p>"
        if "_folder" not in vars(self) or not self.finished:
            return head
        reporter = reporter_for(self._folder)
        (title, paragraphs, notes, command), results = reporter.opening(False), reporter.results
        paragraphs = [f"{paragraphs[0]} {command}".strip(), *paragraphs[1:]]
        tables = [section.table for section in reporter.findings() if section.table]
        if not self._folder.study.has_front:
            tables = tables or [section.table for section in self._sections if section.table][:1]
        elif results.has_search:
            tables.insert(0, front_table(results, thinned_front(results, _MOST_ROWS), [results.period]))
            notes = [f"Scores are those of the {results.phrase(results.period)}.", verdict(results), *notes]
        before, after = (
            "".join(f"<p>{html.escape(text)}</p>" for text in some if text) for some in (paragraphs, notes)
        )
        return f"<h4>{html.escape(title)}</h4>{head}{before}{''.join(map(_as_html, tables))}{after}"


def _png(figure: "Figure") -> bytes:
    from sweeps.report.style import house_style, render

    with house_style():
        return render(figure, "png")


def _as_arrow(table: Any) -> pa.Table:
    """Numbers are exact, as in the report's CSV files. A column that mixes them with text is text."""
    columns = []
    for place, is_numeric in enumerate(table.numeric):
        cells = [row[place] for row in table.rows]
        if is_numeric and all(not isinstance(cell, str) or cell in ("", "-") for cell in cells):
            values = [None if isinstance(cell, str) else float(cell.value) for cell in cells]
            columns.append(pa.array(values, pa.float64(), from_pandas=True))
        else:
            columns.append(pa.array([cell if isinstance(cell, str) else cell.text for cell in cells], pa.string()))
    return pa.Table.from_arrays(columns, list(table.header))


def _as_html(table: Any) -> str:
    rows = [("th", table.header), *(("td", row) for row in table.texts)]
    lines = ("".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row) for tag, row in rows)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
