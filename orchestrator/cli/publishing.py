"""What follows a finished study: its report, its view in MLflow, and its results on the terminal."""

import shlex
from typing import TYPE_CHECKING

from orchestrator.errors import RunError
from sim_engine.errors import InputError

if TYPE_CHECKING:
    from sweeps.folder import StudyFolder
    from sweeps.report.entries import Results

_FRONT_ROWS = 12


def report_and_track(folder: "StudyFolder", user_names: bool = False) -> list[str]:
    """Write the report and update MLflow. Return where each is; a failure only warns."""
    from orchestrator.cli.output import warn
    from orchestrator.places import MLFLOW, RUNS, mlflow_store
    from sweeps.logins import LOGIN_ADVICE, login_at
    from sweeps.report.study_report import write_report

    quoted = shlex.quote(str(folder.path))
    links = []
    try:
        links.append(f"Report: {write_report(folder, user_names)}")
    except (OSError, InputError) as error:
        warn([f"the report was not written ({error}). Try again with: schedlab report {quoted}"])
    if (tracking := folder.study.tracking).enabled:
        from orchestrator.tracking.track import track

        try:
            browse = "schedlab ui" if mlflow_store(folder.path) == RUNS / MLFLOW else f"schedlab ui {quoted}"
            if track(folder, tracking.uri, restore=False, may_name=user_names or not links):
                links.append(f"MLflow: {tracking.uri or browse}")
            else:
                links.append(f"MLflow: the study's run has been deleted. To bring it back: schedlab track {quoted}")
        except (RunError, InputError) as error:
            needs_login = tracking.uri and any(login_at(tracking.uri)) and LOGIN_ADVICE not in str(error)
            advice = f"\n{LOGIN_ADVICE}" if needs_login else ""
            warn([f"{error}{advice}\nThe results are safe. Try again with: schedlab track {quoted}"])

    return links


def _print_agents(results: "Results") -> list[str]:
    """Return a line per agent that says where its weights are."""
    from orchestrator.cli.output import print_table
    from sweeps.report.agents import AgentComparison, own_objective_table

    comparison = AgentComparison(results)
    for workload in comparison.standings:
        print(f"\nAgents and baselines on the {results.kind.phrase(results.period)} of {workload}\n")
        print_table(comparison.table(workload, intervals=False))
    print("\nEach agent's own objective\n")
    print_table(own_objective_table(results))
    finals = sorted((row for row in results.runs if row["weights"]), key=lambda row: row["validation"])
    best = {row["agent"]: row["weights"] for row in finals}  # of each agent's seeds, on the validation period
    return [
        f"Weights of {agent}, for --policy: {results.folder.path / best[agent]}"
        for agent in dict.fromkeys(row["agent"] for row in results.runs)
    ]


def publish(folder: "StudyFolder") -> bool:
    """Write the report, update MLflow and print the front. A failure of the first two only warns, and gives False."""
    from orchestrator.cli.output import print_table
    from sweeps.report.entries import Results
    from sweeps.report.summary import front_table, thinned_front, verdict

    results, links = Results(folder), report_and_track(folder)
    if results.has_search:
        shown = thinned_front(results, _FRONT_ROWS)
        some = f" ({len(shown)} of {len(results.chosen)} trials)" * (len(shown) < len(results.chosen))
        print(f"\nThe front{some} and the baselines on the {results.kind.phrase(results.period)}\n")
        print_table(front_table(results, shown, [results.period]))
    for section in results.kind.findings(results):
        print("", section.title, *section.text, "", sep="\n")
        if section.table:
            print_table(section.table)
    weights = _print_agents(results) if results.study.training else []
    print(
        "", *filter(None, [results.has_search and verdict(results), *results.notes()]), "", *weights, *links, sep="\n"
    )
    if not results.counts["complete"]:
        raise RunError(f"every trial failed. The first: {folder.trials['error'][0].as_py()}")
    return len(links) == 1 + folder.study.tracking.enabled
