"""The last steps of a study: writing its report, updating MLflow, and printing the closing summary."""

import shlex
import shutil
import sys
import textwrap

from orchestrator.errors import RunError
from orchestrator.output.terminal import print_table, warn
from orchestrator.output.whatif_summary import check_none_failed, print_answer
from orchestrator.places import MLFLOW, RUNS
from sim_engine.base.errors import InputError
from sweeps.finished.report import write_report
from sweeps.kinds.registry import reporter_for
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.report.agents import AgentComparison, own_objective_table
from sweeps.report.entries import Results
from sweeps.report.reporter import Reporter
from sweeps.report.summary import front_table, thinned_front, verdict
from sweeps.stored.folder import StudyFolder
from sweeps.study.logins import LOGIN_ADVICE, login_at

_FRONT_ROWS = 12
_GRID_ROWS = 200
_WIDEST = 120  # line of a paragraph


def print_results(reporter: Reporter) -> None:
    results = reporter.results
    if found := reporter.recommendation():
        width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else sys.maxsize
        text = textwrap.fill(found.text, width, break_long_words=False, break_on_hyphens=False)
        print("", text, f"  {found.command}", sep="\n")
    if results.has_search:
        _print_trials(results)
    for section in reporter.findings():
        print("", section.title, *section.text, "", sep="\n")
        if section.table:
            print_table(section.table)
    weights = _print_agents(results) if results.study.agent_training else []
    print("", *filter(None, [results.has_search and verdict(results), *reporter.notes()]), "", *weights, sep="\n")


def _print_trials(results: Results) -> None:
    phrase = results.phrase(results.period)
    if 0 < len(results.grid) <= _GRID_ROWS:
        periods = [results.period] if results.study.search.held_out == "all" else results.folder.periods
        where = f", on the {phrase}" if len(periods) == 1 else ""
        print_table(front_table(results, results.grid, periods), f"Every point of the grid, and the baselines{where}")
        return
    shown = thinned_front(results, _FRONT_ROWS)
    some = f"{len(shown)} of the {len(results.chosen)} on " if len(shown) < len(results.chosen) else ""
    title = f"The best trials ({some}the Pareto front) and the baselines, on the {phrase}"
    print_table(front_table(results, shown, [results.period]), title)
    if results.grid:
        print(f"\nThe report's table has all {len(results.grid):,} points of the grid.")


def _print_agents(results: Results) -> list[str]:
    """Print the agents' tables, and return a line for each agent that says where its weights are."""
    comparison = AgentComparison(results)
    for workload in comparison.standings:
        title = f"Agents and baselines on the {results.phrase(results.period)} of {workload}"
        print_table(comparison.table(workload, intervals=False), title)
    if comparison.by_objective:
        pooled = ", as geometric means over the logs" if len(results.workloads) > 1 else ""
        print_table((table := comparison.verdict_table()).layout or table, f"Agents on each objective{pooled}")
    print_table(own_objective_table(results), "Each agent on the objective that it was trained for")
    finals = sorted((row for row in results.runs if row["weights"]), key=lambda row: row["validation"])
    best = {row["agent"]: row["weights"] for row in finals}  # each agent's best seed on the validation period
    agents = dict.fromkeys(row["agent"] for row in results.runs)
    return [f"Weights of {agent}, for --policy: {results.folder.path / best[agent]}" for agent in agents]


def report_and_track(folder: StudyFolder, user_names: bool = False) -> list[str]:
    """Write the report and update MLflow. Return a line for each step that worked; a step that fails only warns."""
    quoted = shlex.quote(str(folder.path))
    links = []
    try:
        links.append(f"Report: {write_report(folder, user_names)}")
    except (OSError, InputError) as error:
        warn([f"the report was not written ({error}). Try again with: schedlab report {quoted}"])
    if (tracking := folder.study.tracking).enabled:
        from orchestrator.tracking.track import track

        try:
            if where := track(folder, tracking.uri, restore=False, may_name=user_names or not links):
                browse = "schedlab ui" if where == str(RUNS / MLFLOW) else f"schedlab ui {quoted}"
                links.append(f"MLflow: {tracking.uri or browse}")
            else:
                links.append(f"MLflow: the study's run has been deleted. To bring it back: schedlab track {quoted}")
        except (RunError, InputError) as error:
            needs_login = tracking.uri and any(login_at(tracking.uri)) and LOGIN_ADVICE not in str(error)
            advice = f"\n{LOGIN_ADVICE}" if needs_login else ""
            warn([f"{error}{advice}\nThe results are safe. Try again with: schedlab track {quoted}"])
    return links


def present_answer(folder: StudyFolder, user_names: bool = False, is_printed: bool = True) -> tuple[Answer, list[str]]:
    """The last steps of a what-if study. Return its answer, and the lines of `report_and_track`."""
    answer, links = Answer(folder, user_names), report_and_track(folder, user_names)
    if is_printed:
        print_answer(answer)
    print(*links, sep="\n")
    return answer, links


def present_study(folder: StudyFolder) -> bool:
    """Write the report, update MLflow and print the summary. Return whether the first two steps both worked."""
    if isinstance(folder.study, WhatIfStudy):
        answer, links = present_answer(folder)
        check_none_failed(answer)
        return len(links) == 1 + folder.study.tracking.enabled
    reporter, links = reporter_for(folder), report_and_track(folder)
    print_results(reporter)
    print(*links, sep="\n")
    check_has_results(folder)
    return len(links) == 1 + folder.study.tracking.enabled


def check_has_results(folder: StudyFolder) -> None:
    if isinstance(folder.study, WhatIfStudy):
        check_none_failed(Answer(folder, False))
    elif "complete" not in folder.trials["state"].to_pylist():
        raise RunError(f"every trial failed. The first error was: {folder.trials['error'][0].as_py()}")
