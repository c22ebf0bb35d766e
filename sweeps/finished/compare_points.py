"""Comparing studies that have axes, at each point that several of them share."""

from collections.abc import Sequence
from pathlib import Path

from sim_engine import InputError
from sweeps.finished.compare import Comparison
from sweeps.report.page import ReportSection, write_page
from sweeps.report.style import house_style
from sweeps.report.table import Row, Table, some_of
from sweeps.report.words import capital, point_words
from sweeps.stored.folder import StudyFolder
from sweeps.stored.points import at_each_point


def _workloads(folder: StudyFolder) -> list[str]:
    return [record["sha256"] for record in folder.manifest["workloads"]]


class PointComparison:
    """A study without axes takes part at the points that have exactly its workloads."""

    def __init__(self, folders: Sequence[StudyFolder]) -> None:
        Comparison(folders)  # refuses studies that cannot be compared anywhere
        views = [at_each_point(folder) for folder in folders]
        groups: dict[str, dict[int, StudyFolder]] = {}
        for number, own in enumerate(views):
            for view in own:
                groups.setdefault(point_words(dict(sorted(view.point.items()))), {})[number] = view
        for group in groups.values():
            known = list(map(_workloads, group.values()))
            group |= {at: own for at, own in enumerate(folders) if not views[at] and _workloads(own) in known}
        shared = {where: [own[at] for at in sorted(own)] for where, own in groups.items() if len(own) > 1}
        for folder in folders:
            if not any(own.path == folder.path for group in shared.values() for own in group):
                raise InputError(
                    f"{folder.path} shares no point of the axes with another of these studies, and scores at different "
                    f"points cannot be compared. Run them at the same ones, such as {next(iter(groups))}."
                )
        self.points = {where: Comparison(group) for where, group in shared.items()}
        self.phrase = next(iter(self.points.values())).phrase
        places: dict[str, list[str]] = {}
        for where, comparison in self.points.items():
            for note in comparison.notes:
                places.setdefault(note, []).append(where)
        self.notes = [
            note if len(own) == len(shared) else f"At {'; '.join(own)}: {note}" for note, own in places.items()
        ]
        if alone := [where for where in groups if where not in shared]:
            self.notes.append(f"These points are left out, since only one study has them: {some_of(alone, '; ', 8)}.")

    def table(self) -> Table:
        tables = {where: comparison.table() for where, comparison in self.points.items()}
        header = list(dict.fromkeys(name for table in tables.values() for name in table.header))
        rows: list[Row] = []
        for where, table in tables.items():
            by_name = (dict(zip(table.header, row, strict=True)) for row in table.rows)
            rows += [[where, *(own.get(name, "") for name in header)] for own in by_name]
        return Table(["point", *header], rows)

    def write(self, folder: Path) -> Path:
        where, last = list(self.points.items())[-1]
        text = f"Each study's picks on the {self.phrase}, at each point. The figure has the fronts at {where}."
        studies = dict.fromkeys(name for comparison in self.points.values() for name in comparison.studies)
        with house_style():
            figure = last.figure()
            figure.axes[0].set_title(capital(where))
            section = ReportSection("comparison", "Fronts", [text], figure, self.table())
            return write_page(folder, "Comparison of studies", [", ".join(studies)], self.notes, [section])


def compared(folders: Sequence[StudyFolder]) -> Comparison | PointComparison:
    return PointComparison(folders) if any(map(at_each_point, folders)) else Comparison(folders)
