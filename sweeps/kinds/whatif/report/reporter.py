"""The page of a what-if study."""

import re

from sim_engine.base.atomic import to_json, write_file
from sweeps.kinds.whatif.capacity import report as capacity
from sweeps.kinds.whatif.report import figures, tables
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.report.comparison import Comparison
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Opening, Reporter
from sweeps.report.table import printable
from sweeps.stored.folder import ANSWER, TABLES, StudyFolder

_COLUMNS = (
    "The mean wait counts an array as one submission, and so does '1 in 20 waits', which is the 95th percentile. The "
    "mean 'per job in log' and the longest wait come from the one replay of the log itself. The shares in use are "
    "those up to the log's last submit."
)
_GROUPS = (
    "The change of each group's mean wait. Dark cells are clear gains (blue) and losses (orange). Pale ones are clear "
    "for this period's jobs, but may not last. Grey figures may be chance. The tests allow for the number of groups."
)
_BACKLOG = "A site that keeps up works off each peak. Where a line only rises, waits grow for as long as demand lasts."
_INTERVALS = "The ends are those of 95% intervals, but for the longest wait they are the least and most of any replay."
_LOG = "These are single replays, with no shaking and no averaging. Today's is the one that `schedlab simulate` makes."


class WhatIfReporter(Reporter):
    split = ""

    def __init__(self, folder: StudyFolder) -> None:
        super().__init__(folder)
        self._answers: dict[bool, Answer] = {}
        self.is_synthetic = folder.manifest["workloads"][0]["synthetic"]

    def answer(self, user_names: bool = False) -> Answer:
        if user_names not in self._answers:
            self._answers[user_names] = Answer(self.results.folder, user_names)
        return self._answers[user_names]

    @property
    def subject(self) -> str:
        return self.results.folder.manifest["workloads"][0]["name"]

    def conditions(self) -> dict[str, object]:
        return {"site": self.study.identity()["site"]}

    def notes(self) -> list[str]:
        return [f"{text[0].upper()}{text[1:].rstrip('.')}." for text in self.answer().workload["warnings"]]

    def opening(self, user_names: bool) -> Opening:
        answer = self.answer(user_names)
        return Opening(f"What if? Scenarios for {answer.site}", [*map(" ".join, answer.paragraphs())], self.notes())

    def write_data(self, user_names: bool) -> None:
        """A scenario's table is named by its place in the file, which may have changed since the last report."""
        for stale in self.results.folder.path.glob(f"{TABLES}/scenario-[0-9]*"):
            stale.unlink()
        write_file(self.results.folder.path / ANSWER, to_json(self.answer(user_names).content()) + "\n")

    def sections(self, user_names: bool) -> list[ReportSection]:
        answer = self.answer(user_names)
        rows, scenarios = (answer.today, answer.scenarios), answer.scenarios
        figure = figures.waits_figure(scenarios) if scenarios else None
        text = [" ".join(answer.method()), _COLUMNS]
        found = [ReportSection("scenarios", "The scenarios beside today", text, figure, tables.main_table(*rows))]
        for number, (_, record) in enumerate(answer.searches):
            found += capacity.sections(record, user_names, number)
        changed = {item.name: answer.groups[item.name] for item in scenarios if not item.is_same}
        if figure := figures.groups_figure(changed):
            found.append(ReportSection("groups", "Who gains and who loses", [_GROUPS], figure))
        figure = figures.backlog_figure(*rows, answer.facts["period"])
        found.append(ReportSection("backlog", "Does the site keep up?", [_BACKLOG], figure))
        found += [_section_on(answer, item, number) for number, item in enumerate(scenarios, 1)]
        trust = [" ".join(answer.trust.sentences())]
        return [
            *found,
            ReportSection(
                "trust", "Today's replay and the record", trust, None, tables.trust_table(answer.trust), True
            ),
            ReportSection("intervals", "All intervals", [_INTERVALS], None, tables.interval_table(*rows), True),
            ReportSection("log-replays", "Replays of the log itself", [_LOG], None, tables.log_table(*rows), True),
        ]


def section_name(number: int, name: str) -> str:
    """Of a scenario's section and its table of groups."""
    return "-".join(["scenario", str(number), *re.findall(r"[A-Za-z0-9]+", name[:40])])


def _section_on(answer: Answer, item: Comparison, number: int) -> ReportSection:
    change = f"What changes: {answer.description(item)}." if item.own.change and answer.description(item) else ""
    text = [change, " ".join(answer.sentences_on(item)), " ".join(answer.notes_on(item))]
    table = tables.group_table(groups) if (groups := answer.groups[item.name]) and not item.is_same else None
    return ReportSection(section_name(number, item.name), f"Scenario: {printable(item.name)}", text, None, table, True)
