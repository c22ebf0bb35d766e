"""The results of one replay, on the terminal."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from orchestrator.output.terminal import print_table
from sim_engine import Result
from sim_engine.effects.registry import METRICS
from sim_engine.metrics.custom import CUSTOM_METRICS
from sim_engine.metrics.definitions import BOUNDS, OVERALL, SIZE_CLASSES
from sweeps.evaluation.equal_work import NotRun, share_text
from sweeps.oneoff.workload_tables import set_aside_text
from sweeps.report.table import Table, metric_cell


def print_replay(title: str, account: Mapping[str, Any], result: Result) -> None:
    metrics, set_aside = result.metrics, set_aside_text(account["set_aside"])
    print(f"{title}, {account['machine_size']:,} processors, offered load {account['load']:.2f}")
    print(f"{account['jobs_read']:,} jobs read: {account['jobs_simulated']:,} simulated{set_aside}")
    print(not_run_sentence(metrics))
    suffixes = ["", *(f"_{name}" for name in SIZE_CLASSES)]
    overall = [item.name for item in OVERALL]
    rows: Any = [[name, *(metric_cell(name, metrics[name + end]) for end in suffixes)] for name in overall]
    heading = "Metrics by job size (`schedlab list` defines them)"
    print_table(Table(["metric", "all jobs", *SIZE_CLASSES], rows), heading)
    with_holds, without = (
        [metric_cell("mean_wait", metrics[f"{figure}_{wait}"]).text for figure in ("mean", "p99", "max")]
        for wait in ("wait", "eligible_wait")
    )
    if "eligible" in result.jobs.column_names and without != with_holds:
        mean, p99, longest = without
        print(
            "\nThese waits include the time for which the log shows jobs as held. Without that time, "
            f"the mean wait is {mean}, the 99th percentile {p99} and the longest {longest}."
        )
    print(f"\n{_bounds_sentence(metrics)}")
    of_effects = [name for name, value in metrics.items() if METRICS[name].needs and not math.isnan(value)]
    if of_effects:
        rows = [[name, metric_cell(name, metrics[name])] for name in of_effects]
        print_table(Table(["metric", "value"], rows), "Metrics of the effects")
    if CUSTOM_METRICS:
        rows = [[name, metric_cell(item.definition, metrics[name])] for name, item in CUSTOM_METRICS.items()]
        print_table(Table(["metric", "value"], rows), "Your metrics")
    if result.classes:
        rows = [[name, *(metric_cell(*item) for item in own.items())] for name, own in result.classes.items()]
        print_table(Table(["class", *next(iter(result.classes.values()))], rows), "Metrics by class of job")
    if count := metrics["interruptions"]:
        print(f"\nJobs were interrupted {count:,} times, and lost {metrics['lost_work']:,.0f} processor-seconds.")
    if "test_run" in result.jobs.column_names:
        print(_tests_sentence(result))
    if result.resources:
        print("\nUtilisation: " + ", ".join(f"{name} {share:.1%}" for name, share in result.resources.items()))


def not_run_sentence(metrics: Mapping[str, float]) -> str:
    shares = NotRun(*(metrics[name] for name in NotRun._fields))
    work, jobs = map(share_text, shares)
    text = f"Work not run: {work}" + (f", with {jobs} of the jobs set aside." if shares.jobs_not_run else ".")
    if shares.differs_from(NotRun(0, 0)):
        text += " The other jobs wait less as a result, so compare this run only with one that leaves out as much work."
    return text


def _tests_sentence(result: Result) -> str:
    outcomes = Counter(result.jobs.filter(result.jobs["measured"])["test_run"].to_pylist())
    return (
        f"\nTest runs: {outcomes['ended']:,} jobs ended in theirs, {outcomes['went on']:,} went on running, and "
        f"{outcomes['stopped']:,} were stopped. Stopped tests took {result.metrics['lost_to_tests']:.2%} of the "
        "machine's time, which counts as waiting and not as utilisation."
    )


def _bounds_sentence(metrics: Mapping[str, float]) -> str:
    if math.isnan(metrics["makespan_ratio"]):
        return "The results are not compared with their lower bounds, because the bounds assume that all the work runs."
    makespan, response, *ratios = (metric_cell(item.name, metrics[item.name]).text for item in BOUNDS)
    return (
        f"The makespan is {ratios[0]} times its lower bound of {makespan}, "
        f"and the mean response time is {ratios[1]} times its lower bound of {response}."
    )
