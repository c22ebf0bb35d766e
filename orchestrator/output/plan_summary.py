"""What a study is about to run."""

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.output.terminal import marked

if TYPE_CHECKING:
    from sweeps.study.plan import Plan


def print_plan(plan: "Plan", path: Path) -> None:
    from sweeps.kinds.whatif.run import WhatIfPlan
    from sweeps.study.checks import sample_settings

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
        print(f"Search: {trials}, chosen by the sampler {study.search.sampler}")
    in_training, held_out = (len(plan.in_period(period, all(is_random))) for period in ("train", "held_out"))
    print(f"Simulations per policy: {in_training:,} in the training period, {held_out:,} in the held-out period")
    if len(is_random) > 1:
        print(f"A policy that uses random numbers repeats each simulation with {study.seeds} seeds.")
    elif not any(is_random):
        print(f"Nothing in this study is random, so each segment is replayed once, not {study.seeds} times.")
    print(f"Results go to {path}", flush=True)
