"""Run some of the benchmarks; by default, that of the engine."""

import argparse
import importlib
from pathlib import Path

from sim_engine import SchedlabError

SUITES = (
    "engine",
    "machines",
    "sites",
    "windows",
    "reading",
    "tune",
    "fidelity",
    "when",
    "capacity",
    "why",
    "whatif",
    "environment",
    "agents",
    "learning",
    "plugins",
    "predictions",
    "speculation",
    "short_runs",
    "lookahead",
    "forecasts",
    "sharing",
    "placement",
    "workflows",
    "resilience",
    "models",
    "detection",
    "network",
    "applications",
    "interference",
    "active",
    "quickstart",
    "best_policy",
    "driver",
    "ray_patches",
    "throughput",
    "search",
    "replicas",
    "coverage",
    "metrics",
    "fitting",
    "energy",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; folders of recordings may follow fidelity"
    )
    parser.add_argument("--cqsim", type=Path, help="a checkout of CQSim to time beside the engine")
    parser.add_argument("--booksim", type=Path, help="a BookSim 2 binary to time beside the flit-level network")
    arguments = parser.parse_args()
    rivals = {"engine": [arguments.cqsim], "network": [arguments.booksim]}
    suites = arguments.suites or [name for name, (path,) in rivals.items() if path] or ["engine"]
    recordings = [word for word in suites if word not in SUITES and "fidelity" in suites and Path(word).is_dir()]
    suites = [suite for suite in suites if suite not in recordings]
    inputs = rivals | {"fidelity": [Path(word).resolve() for word in recordings]}
    if unknown := [suite for suite in suites if suite not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    for suite in suites:
        try:
            importlib.import_module(f"benchmarks.{suite}").main(*inputs.get(suite, []))
        except SchedlabError as error:
            parser.exit(2, f"Error: {error}\n")
