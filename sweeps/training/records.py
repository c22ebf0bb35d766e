"""What finished training leaves: the policies to compare, and the tables of runs, curves and own objectives."""

import json
from collections.abc import Iterator

import pyarrow as pa

from policies.stage_settings import WEIGHTS
from sweeps.evaluation.candidates import TrainedAgent
from sweeps.stored.folder import CURVES, OWN_OBJECTIVES, TRAINING_RUNS, trained_file
from sweeps.training.trainer import AgentRun, Trainer

_FIGURES = ("train", "validation", "loss", "entropy")


def as_policies(item: AgentRun) -> Iterator[TrainedAgent]:
    """A trained agent as a policy. An agent with several objectives gives a policy for each of a few preferences."""
    run, weights = item.run, item.run.weights()
    entry = {"backfill": "agent", WEIGHTS: weights.reference(trained_file(item.agent, run.seed))}
    even, *others = run.preferences(2)
    for preference in sorted([even, *others], reverse=True):
        shares = ",".join(f"{share:.3g}" for share in preference)
        at, settings = ("", {}) if preference == even else (f"@{shares}", {"backfill.preference": shares})
        yield TrainedAgent(entry | settings | {"label": item.label + at}, item.agent + at, run.seed, weights)


def training_tables(trainer: Trainer) -> dict[str, pa.Table]:
    """The tables by the name of their file."""
    items = trainer.agent_runs
    runs = [
        {
            "run": item.label,
            "agent": item.agent,
            "trial": item.trial,
            "seed": item.run.seed,
            "searched": json.dumps(item.params),
            "recipe": json.dumps(item.run.recipe.model_dump(mode="json")),
            "parameters": item.run.design.size,
            "updates": item.run.updates,
            "diverged": item.run.updates < item.run.total or "validation" not in item.run.curve[-1],
            "decisions": item.run.curve[-1]["decisions"],
            "seconds": item.run.seconds,
            "overtaking_horizon": item.run.horizon,
            "best_update": item.run.best_point["update"],
            "untrained_validation": item.run.curve[0]["validation"],
            "validation": item.run.best_point["validation"],
            "weights": trained_file(item.agent, item.run.seed) if item.trial is None else None,
        }
        for item in items
    ]
    points = [{"run": item.label, **point} for item in items for point in item.run.curve]
    figures = dict.fromkeys([*_FIGURES, *(key for key in points[0] if key.startswith("validation_"))], pa.float64())
    curves = pa.schema({"run": pa.string(), "update": pa.int64(), "decisions": pa.int64()} | figures)
    table = pa.Table.from_pylist(runs)
    return {
        TRAINING_RUNS: table.set_column(2, "trial", table["trial"].cast(pa.int64())),
        CURVES: pa.Table.from_pylist(points, curves),
        OWN_OBJECTIVES: pa.Table.from_pylist(list(_own_objectives(trainer))),
    }


def _own_objectives(trainer: Trainer) -> Iterator[dict[str, object]]:
    for item, rollout, report in trainer.tests:
        for place, reward in enumerate(item.run.recipe.reward):
            scores = [float(result.scores[place]) for result in report.results]
            metric = trainer.plan.study.metrics.get(reward)
            sign = -1 if metric and not metric.maximize else 1
            yield {
                "agent": item.agent,
                "seed": item.run.seed,
                "workload": trainer.plan.workloads[rollout.workload].name,
                "reward": reward,
                "episode_jobs": rollout.jobs,
                **{who: sign * score for who, score in zip(("trained", "untrained", "random"), scores, strict=True)},
                "beats_random": scores[0] > scores[2],
            }
