"""A finished study's results on the terminal."""

from orchestrator.cli.output import print_table
from sweeps.report.agents import AgentComparison, own_objective_table
from sweeps.report.entries import Results
from sweeps.report.reporter import Reporter
from sweeps.report.summary import front_table, thinned_front, verdict

_FRONT_ROWS = 12
_GRID_ROWS = 200


def print_results(reporter: Reporter) -> None:
    results = reporter.results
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
        print(f"\nThe grid and the baselines{f' on the {phrase}' if len(periods) == 1 else ''}\n")
        print_table(front_table(results, results.grid, periods))
        return
    shown = thinned_front(results, _FRONT_ROWS)
    some = f" ({len(shown)} of {len(results.chosen)} trials)" if len(shown) < len(results.chosen) else ""
    print(f"\nThe front{some} and the baselines on the {phrase}\n")
    print_table(front_table(results, shown, [results.period]))
    if results.grid:
        print(f"\nThe report's table has all {len(results.grid):,} points of the grid.")


def _print_agents(results: Results) -> list[str]:
    """Return a line per agent that says where its weights are."""
    comparison = AgentComparison(results)
    for workload in comparison.standings:
        print(f"\nAgents and baselines on the {results.phrase(results.period)} of {workload}\n")
        print_table(comparison.table(workload, intervals=False))
    print("\nEach agent's own objective\n")
    print_table(own_objective_table(results))
    finals = sorted((row for row in results.runs if row["weights"]), key=lambda row: row["validation"])
    best = {row["agent"]: row["weights"] for row in finals}  # of each agent's seeds, on the validation period
    return [
        f"Weights of {agent}, for --policy: {results.folder.path / best[agent]}"
        for agent in dict.fromkeys(row["agent"] for row in results.runs)
    ]
