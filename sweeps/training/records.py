"""What finished training leaves: weights, the policies to compare, and tables. docs/training.md has the columns."""

import json
from collections.abc import Iterator

import pyarrow as pa

from policies.learning.rewards import AT_ONCE
from policies.policy import WEIGHTS
from sim_engine.metrics.definitions import METRICS
from sweeps.evaluation.campaign import Contender
from sweeps.stored.folder import CURVES, OWN_OBJECTIVES, TRAINING_RUNS, trained_file
from sweeps.training.trainer import Candidate, Trainer

_FIGURES = ("train", "validation", "loss", "entropy")


def contenders(candidate: Candidate) -> Iterator[Contender]:
    """A trained agent as a policy; one with several objectives, at weights from one to another."""
    run, weights = candidate.run, candidate.run.weights()
    entry = {"backfill": "agent", WEIGHTS: weights.reference(trained_file(candidate.agent, run.seed))}
    even, *others = run.preferences(2)
    for preference in sorted([even, *others], reverse=True):
        shares = ",".join(f"{share:.3g}" for share in preference)
        at, settings = ("", {}) if preference == even else (f"@{shares}", {"backfill.preference": shares})
        yield Contender(entry | settings | {"label": candidate.label + at}, candidate.agent + at, run.seed, weights)


def training_tables(trainer: Trainer) -> dict[str, pa.Table]:
    """By file name."""
    candidates = trainer.candidates
    runs = [
        {
            "run": candidate.label,
            "agent": candidate.agent,
            "trial": candidate.trial,
            "seed": candidate.run.seed,
            "searched": json.dumps(candidate.params),
            "recipe": json.dumps(candidate.run.recipe.in_use()),
            "parameters": candidate.run.design.size,
            "updates": candidate.run.updates,
            "diverged": candidate.run.updates < candidate.run.total or "validation" not in candidate.run.curve[-1],
            "decisions": candidate.run.curve[-1]["decisions"],
            "seconds": candidate.run.seconds,
            "best_update": candidate.run.best_point["update"],
            "untrained_validation": candidate.run.curve[0]["validation"],
            "validation": candidate.run.best_point["validation"],
            "weights": trained_file(candidate.agent, candidate.run.seed) if candidate.trial is None else None,
        }
        for candidate in candidates
    ]
    points = [{"run": candidate.label, **point} for candidate in candidates for point in candidate.run.curve]
    figures = dict.fromkeys([*_FIGURES, *(key for key in points[0] if key.startswith("validation_"))], pa.float64())
    curves = pa.schema({"run": pa.string(), "update": pa.int64(), "decisions": pa.int64()} | figures)
    table = pa.Table.from_pylist(runs)
    return {
        TRAINING_RUNS: table.set_column(2, "trial", table["trial"].cast(pa.int64())),
        CURVES: pa.Table.from_pylist(points, curves),
        OWN_OBJECTIVES: pa.Table.from_pylist(list(_own_objectives(trainer))),
    }


def _own_objectives(trainer: Trainer) -> Iterator[dict[str, object]]:
    for candidate, number, jobs, report in trainer.tests:
        for place, reward in enumerate(candidate.run.recipe.reward):
            scores = [float(played.scores[place]) for played in report.plays]
            sign = 1 if reward in AT_ONCE or METRICS[reward].maximize else -1
            yield {
                "agent": candidate.agent,
                "seed": candidate.run.seed,
                "workload": trainer.plan.workloads[number].name,
                "reward": reward,
                "episode_jobs": jobs,
                **{who: sign * score for who, score in zip(("trained", "untrained", "random"), scores, strict=True)},
                "beats_random": scores[0] > scores[2],
            }
