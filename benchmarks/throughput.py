"""Trials per second on two cores: against Ray Tune with 10 ms trials, and against the bare engine with 50 ms trials.

All run the NSGA-II search of timed_search.yaml on a generated workload, sized so that a trial takes that long here.
Imports, starting Ray and its actors, and creating MLflow's database are left out on every side.
"""

import copyreg
import multiprocessing
import tempfile
import threading
import time
from collections import deque
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from benchmarks.measuring import TIMED_SEARCH, best_time, show
from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from orchestrator.execution.on_ray import local_ray, pool_on_current_ray
from orchestrator.tracking.track import MlflowClient, track
from sweeps.evaluation.campaign import Campaign
from sweeps.evaluation.scores import objective_values
from sweeps.evaluation.tasks import Evaluator, Task
from sweeps.finished.report import write_report
from sweeps.kinds.replay.schema import ReplayStudy
from sweeps.loading import load_plan
from sweeps.report.entries import Entry
from sweeps.stored.folder import StudyFolder
from sweeps.study.plan import Plan
from sweeps.study.policies import make_policy

CORES = 2


def _plan(jobs: int, trials: int) -> Plan:
    return load_plan(TIMED_SEARCH, {"workloads.0.generate": {"jobs": jobs}, "search.trials": trials, "constraints": []})


def _trial_seconds(plan: Plan) -> float:
    """The mean time of a search's trials on one core."""
    campaign, executor, times = Campaign(plan), InProcess(plan), []
    while campaign.advance() or campaign.search.told < plan.trials:
        began = time.perf_counter()
        for outcome in executor.exchange(campaign.ready, 0):
            times.append(time.perf_counter() - began)
            campaign.record(outcome)
    return sum(times) / len(times)


def _jobs_for(seconds: float) -> int:
    jobs = 20_000
    for _ in range(2):
        jobs = int(jobs * seconds / _trial_seconds(_plan(jobs, 250)))
    return jobs


def _ours(plan: Plan, folder: Path) -> tuple[StudyFolder, float, float]:
    """The study, the seconds for its search, tables and MLflow, and those for its report."""
    with local_ray(CORES), pool_on_current_ray(plan, CORES) as pool:
        while pool.workers < CORES:
            pool.exchange(deque(), 0.1)
        began = time.perf_counter()
        study = run_study(plan, folder, lambda: nullcontext(pool))
        searched = time.perf_counter()
    track(study)  # creates the database
    study.manifest["id"] += "-again"  # so that its runs are made afresh, and not found up to date
    reporting = best_time(lambda: write_report(study), 1)
    return study, searched - began + best_time(lambda: track(study), 1), reporting


def _bare_worker(plan: Plan, tasks: Any, barrier: Any) -> None:
    evaluator = Evaluator(plan)
    evaluator.warm_up()
    barrier.wait()
    for task in tasks:
        evaluator.run(task)
    barrier.wait()


def _bare_seconds(plan: Plan, study: StudyFolder) -> tuple[int, float]:
    """The study's distinct training simulations, shared out between two plain processes: no sampler, Ray or store."""
    distinct = {row["settings"]: Entry(row) for row in study.trials.select(["settings"]).to_pylist()}
    tasks = [Task("", make_policy(entry.settings).settings, 0) for entry in distinct.values()]
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(CORES + 1)
    processes = [context.Process(target=_bare_worker, args=(plan, tasks[at::CORES], barrier)) for at in range(CORES)]
    for process in processes:
        process.start()
    barrier.wait()
    began = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - began
    for process in processes:
        process.join()
    return len(tasks), seconds


_evaluators: list[Evaluator] = []  # one per Tune actor, which is reused


def _tune_trial(config: dict[str, Any], plan: Plan) -> dict[str, float]:
    if not _evaluators:
        _evaluators.append(Evaluator(plan))
    assert isinstance(plan.study, ReplayStudy)
    values = _evaluators[0].run(Task("", make_policy(plan.study.policy, config).settings, 0)).values
    assert values is not None
    return dict(zip("ab", objective_values(plan.study, values).tolist(), strict=True))


def _tune_rate(plan: Plan, folder: Path, trials: int = 200, skipped: int = 20) -> float:
    """Ray Tune with OptunaSearch, reused actors and its MLflow callback, after its first trials."""
    import optuna
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    from benchmarks import throughput  # by this name, so that Tune's actors import the trial and keep its evaluator

    copyreg.pickle(type(threading.Lock()), lambda lock: (threading.Lock, ()))  # Tune pickles the sampler
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ends: list[float] = []

    class Clock(tune.Callback):
        def on_trial_complete(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    space = {axis.key: axis.distribution() for axis in plan.space.axes}
    space |= {
        a.key: optuna.distributions.CategoricalDistribution(c) for a in plan.space.axes if (c := a.dimension.choices)
    }
    search = OptunaSearch(space, metric=["a", "b"], mode=["min", "min"], sampler=optuna.samplers.NSGAIISampler(seed=0))
    uri = f"sqlite:///{folder}/tune.db"
    MlflowClient(uri).create_experiment("tune", str(folder / "artifacts"))
    callbacks = [MLflowLoggerCallback(uri, experiment_name="tune"), Clock()]
    with local_ray(CORES):
        results = tune.Tuner(
            tune.with_parameters(throughput._tune_trial, plan=plan),
            tune_config=tune.TuneConfig(
                search_alg=search, num_samples=trials, reuse_actors=True, max_concurrent_trials=CORES
            ),
            run_config=tune.RunConfig(storage_path=str(folder), callbacks=callbacks, verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]
    return (trials - skipped) / (ends[-1] - ends[skipped - 1])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for milliseconds, trials in ((10, 6000), (50, 2000)):
            plan = _plan(_jobs_for(milliseconds / 1000), trials)
            study, seconds, reporting = _ours(plan, Path(scratch, str(milliseconds)))
            distinct, bare = _bare_seconds(plan, study)
            show(
                f"{trials:,} trials of {milliseconds} ms: measured length of one", 1000 * CORES * bare / distinct, "ms"
            )
            show("  repeats of earlier trials, which do not run again", 100 - 100 * distinct / trials, "%")
            show("  with tables and MLflow", trials / seconds, "trials/s")
            show(
                "  share of the bare engine's rate",
                100 * bare / seconds,
                "%",
                at_least=85 if milliseconds == 50 else None,
            )
            show("  the report, once", reporting, "s")
            if milliseconds == 10:
                theirs = _tune_rate(plan, Path(scratch))
                show("  Ray Tune with OptunaSearch and its MLflow callback", theirs, "trials/s")
                show("  ours against that", trials / seconds / theirs, "times", at_least=25)
                show("  the same without our repeats", distinct / seconds / theirs, "times")
