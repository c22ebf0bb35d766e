"""What a study is about to run."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.output.terminal import marked

if TYPE_CHECKING:
    from sweeps.study.ensemble_plan import EnsemblePlan
    from sweeps.study.plan import Plan


def print_plan(plan: "Plan", path: Path) -> None:
    from sweeps.kinds.whatif.run import WhatIfPlan
    from sweeps.study.checks import sample_settings
    from sweeps.study.ensemble_plan import EnsemblePlan

    if isinstance(plan, WhatIfPlan):
        print(*plan.outline(), f"Results go to {path}", sep="\n", flush=True)
        return
    for item in plan.workloads:
        print(
            f"Workload {marked(item.name, item.synthetic)}: {len(item.foreground):,} of {item.jobs_read:,} jobs "
            f"on {item.machine_size:,} processors, offered load {item.load:.2f}"
        )
    study, is_random = plan.study, set(map(plan.draws, sample_settings(plan.study)))
    if training := study.agent_training:
        for agent in training.agents:
            seeds = "1 seed" if training.seeds == 1 else f"{training.seeds} seeds"
            search = ", after a search of hyperparameters" if agent.space else ""
            print(
                f"Training {agent.title}: {seeds} of {agent.total_updates:,} updates, "
                f"each update on {agent.episodes:,} episodes of {agent.episode_jobs:,} jobs{search}"
            )
    if study.space or not training:
        trials = "1 trial" if plan.trials == 1 else f"{plan.trials:,} trials"
        print(f"Search: {trials}, chosen by {study.search.record(plan.space, plan.replica_count('train'))['summary']}")
    in_training, held_out = (len(plan.in_period(period, all(is_random))) for period in ("train", "held_out"))
    print(f"Simulations per policy: {in_training:,} in the training period, {held_out:,} in the held-out period")
    if isinstance(plan, EnsemblePlan):
        print(*_replays(plan, all(is_random), any(is_random)), sep="\n")
    if len(is_random) > 1:
        print(f"A policy that uses random numbers repeats each simulation with {study.seeds} seeds.")
    elif not any(is_random):
        print(f"Nothing in this study is random, so each segment is replayed once, not {study.seeds} times.")
    print(f"Results go to {path}", flush=True)


def _replays(plan: "EnsemblePlan", all_draw: bool, some_draw: bool) -> Iterator[str]:
    """What the replicas are for, and how many replays the study makes."""
    study, reported = plan.study, "held-out period" if plan.study.has_held_out else "whole log"
    if count := plan.replica_count("train"):
        yield f"Candidates are scored on {count:,} {'replica' if count == 1 else 'replicas'} of the training period."
    if count := plan.replica_count("replicas"):
        replays = len(plan.in_period("replicas", all_draw))
        yield f"Comparisons are judged on {count:,} {'replica' if count == 1 else 'replicas'} of the {reported}" + (
            "." if replays == count else f", which take {replays:,} replays."
        )
    for number, log in enumerate(plan.workloads):
        for use, record in plan.ensemble_record(number).items():
            if "why_not" in record:
                yield f"{marked(log.name, log.synthetic)} has no replicas for the {use}: {record['why_not']}."
    training = study.agent_training
    agents = len(training.agents) * training.seeds if training else 0
    candidates = len(study.baselines) + agents + (plan.trials if study.space or not training else 0)
    first, *later = (len(plan.in_period(period, some_draw)) for period in ("train", "held_out", "replicas"))
    more = f", and then {sum(later):,} for each policy that is compared" if sum(later) else ""
    yield f"Replays: up to {candidates * first:,} to score the policies{more}"
