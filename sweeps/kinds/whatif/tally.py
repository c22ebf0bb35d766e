"""What is kept of one replay: sums by block of time and group of jobs, whose size does not grow with the log."""

import hashlib
import json
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sim_engine import Workload
from sim_engine.metrics.occupancy import mean_level
from sim_engine.native import Floats, Ints
from sweeps.questions.breakdown import Grouping, breakdown, submission_weights

BLOCKS = 48  # with equal numbers of submissions; intervals join them into a few long ones
FEWEST_SUBMISSIONS = 50  # a shorter log gets neither shaken copies nor intervals
STEPS = 96  # equal spans of time, in which the backlog is followed
WAIT_EDGES = np.concatenate([[0], 2 ** np.arange(0, 30, 1 / 8)])  # of the bins in which waits are counted, in seconds


class Waits(NamedTuple):
    """One entry for each job that a replay measures."""

    row: Ints  # of today's job that it is or copies; -1 if today's replay does not measure it
    submit: Floats
    wait: Floats
    work: Floats  # processor-seconds
    gpu_work: Floats


@dataclass(frozen=True)
class Tally:
    """Group 0 is all jobs. The groups of `Frame.groupings` follow it, one kind after the other."""

    submissions: Floats  # by group and block
    waited: Floats  # by group and block: the sum of the submissions' waits
    rejected: Floats  # by group: today's submissions that cannot run
    spread: Floats  # by block and bin of `WAIT_EDGES`: submissions
    backlog: Floats  # by step: the mean shares of all submissions, of all work and of all GPU work that wait
    in_use: Floats  # by step: the mean shares of the processors and of the GPUs that jobs hold
    facts: dict[str, Any]

    def table(self) -> pa.Table:
        """One row, in which each array is a list of numbers, or of such lists."""
        columns = {item.name: [getattr(self, item.name).tolist()] for item in fields(self)[:-1]}
        return pa.table(columns | {"facts": [json.dumps(self.facts)]})

    @classmethod
    def of_nothing(cls, facts: dict[str, Any]) -> Self:
        """For a replay that was stopped."""
        empty = np.zeros(0)
        return cls(empty, empty, empty, empty, empty, empty, facts)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        row = table.to_pylist()[0]
        arrays = {item.name: np.array(row[item.name], float) for item in fields(cls)[:-1]}
        return cls(**arrays, facts=json.loads(row["facts"]))


@dataclass(frozen=True)
class Frame:
    """Today's jobs, with the groups and the times by which every scenario is tallied."""

    groupings: list[Grouping]
    weights: Floats
    submit: Floats
    block_edges: Floats
    step_edges: Floats  # from the beginning of the replayed period to its last submit

    @classmethod
    def of(cls, jobs: Workload) -> Self:
        weights, submit = submission_weights(jobs), jobs.logged_submit
        times = np.sort(submit[jobs.measured])
        passed = weights[jobs.measured][np.argsort(submit[jobs.measured], kind="stable")].cumsum()
        places = np.searchsorted(passed, passed[-1] * np.arange(1, BLOCKS) / BLOCKS, "right")
        begin = max(times[0], jobs.resumed_at)
        steps = np.linspace(begin, max(times[-1], begin + 1), STEPS + 1)
        return cls(breakdown(jobs), weights, submit, times[places.clip(0, len(times) - 1)], steps)

    def weights_of(self, rows: Ints) -> Floats:
        return np.where(rows >= 0, self.weights[rows], 1.0)

    def _by_group(self, rows: Ints, block: Ints, values: Floats) -> Floats:
        known = rows >= 0
        sums = [np.bincount(block, values, BLOCKS)]
        for _, names, codes in self.groupings:
            sums.append(np.bincount(codes[rows[known]] * BLOCKS + block[known], values[known], len(names) * BLOCKS))
        return np.concatenate(sums).reshape(-1, BLOCKS).astype(float)

    def tally(self, waits: Waits, rejected: Ints, in_use: Floats, facts: dict[str, Any]) -> Tally:
        """`rejected` are rows of today's jobs."""
        weights, bins = self.weights_of(waits.row), len(WAIT_EDGES)
        block = np.searchsorted(self.block_edges, waits.submit, "right")
        place = np.searchsorted(WAIT_EDGES, waits.wait.clip(0), "right") - 1
        backlog = [
            mean_level(waits.submit, waits.submit + waits.wait, amount / (amount.sum() or 1), self.step_edges)
            for amount in (weights, waits.work, waits.gpu_work)
        ]
        digest = hashlib.sha256(waits.row.tobytes() + waits.wait.tobytes()).hexdigest()[:16]
        return Tally(
            submissions=self._by_group(waits.row, block, weights),
            waited=self._by_group(waits.row, block, weights * waits.wait),
            rejected=self._by_group(rejected, np.zeros_like(rejected), self.weights[rejected])[:, 0],
            spread=np.bincount(block * bins + place, weights, BLOCKS * bins).reshape(BLOCKS, bins).astype(float),
            backlog=np.transpose(backlog).clip(0),
            in_use=np.nan_to_num(in_use),
            facts=facts | {"digest_of_waits": digest},
        )
