"""CMA-ES for mixed spaces, constraints, several objectives and any number of trials in flight.

Trials in flight are shared among strands, each a run of CMA-ES, so that none learns from draws that are long out of
date. The strands have in common the front, against which they rank their trials, and a model that screens their draws.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import ThreadpoolController

from sim_engine.native import Floats
from sim_engine.streams import stream
from sweeps.search.genes import Genes, starting_point
from sweeps.search.problem import Params, Problem
from sweeps.search.ranking import best_first, elites_of, levelled
from sweeps.search.screening import Screen
from sweeps.search.strand import Strand

WIDE_STEP, NARROW_STEP = 0.25, 0.15  # a new strand's standard deviation, as a share of each range
FAR = 0.25  # the chance that a later strand begins anywhere, and not on the front
LAG = 1.5  # the generations that a strand may have in flight
SCREENED = 32  # draws for each trial
UNSCREENED = 0.25  # the share of a strand's trials that are plain draws, since the model may be wrong
ANYWHERE, NEAR_FRONT = 0.25, 0.35  # the shares of trials that are not drawn by their strand
LATEST = 150  # the trials that the model is fitted to, besides the front

# On matrices this small, threads only take cores from the workers, and their number could change the last digits.
_on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(eq=False)
class _Trial:
    row: Floats
    scores: Floats | None = None  # the objectives, and then the violations


@dataclass
class _Lane:
    strand: Strand
    generation: list[_Trial] = field(default_factory=list)


class EvolutionSampler:
    def __init__(self, problem: Problem) -> None:
        self._space, self._genes, self._objectives = problem.space, Genes(problem.space), len(problem.signs)
        self._random = np.random.default_rng(stream(problem.seed, "cmaes"))
        self._size = max(4, problem.population_size or 5 + int(2 * math.log(len(problem.space.axes) + 1)))
        self._start = starting_point(problem.space, problem.start)
        self._lanes: list[_Lane] = []
        self._open: deque[tuple[_Trial, _Lane | None]] = deque()
        self._seen: set[tuple[tuple[str, object], ...]] = set()
        self._grid = problem.space.grid()
        self._latest: deque[_Trial] = deque(maxlen=LATEST)
        self._front: list[_Trial] = []
        self._screen: tuple[Screen, Floats] | None = None  # with the front in the model's units
        self._told = self._fitted_at = 0

    @_on_one_thread
    def ask(self) -> Params:
        lane = self._next_lane() if self._seen else None
        for row, params in self._proposals(lane):  # noqa: B007
            if tuple(params.items()) not in self._seen:
                break
        self._seen.add(tuple(params.items()))
        self._open.append((_Trial(row), lane))
        return params

    def tell(self, values: Sequence[float] | None, violations: Sequence[float], pruned: bool) -> None:
        trial, lane = self._open.popleft()
        self._told += 1
        self._latest.append(trial)
        if values is not None:
            trial.scores = np.array([*values, *violations], float)
        if values is not None and not pruned:
            both = [*self._front, trial]
            self._front = [both[at] for at in elites_of(np.array([it.scores for it in both]), self._objectives)]
        if lane:
            lane.generation.append(trial)
            if len(lane.generation) == self._size:
                self._select(lane)

    def _next_lane(self) -> _Lane:
        if len(self._open) >= LAG * self._size * len(self._lanes):
            self._lanes.append(self._new_lane())
        place = (self._told + len(self._open)) % len(self._lanes)
        if self._lanes[place].strand.is_spent:
            self._lanes[place] = self._new_lane()
        return self._lanes[place]

    def _new_lane(self) -> _Lane:
        random = self._random
        if not self._lanes:
            centre, step = self._genes.shares_of(self._start), WIDE_STEP
        elif not self._front or random.random() < FAR:
            centre, step = random.random(len(self._space.axes)), WIDE_STEP
        else:
            centre, step = self._front[random.integers(len(self._front))].row, NARROW_STEP
        return _Lane(Strand(self._genes, centre, step, self._size, random))

    def _proposals(self, lane: _Lane | None) -> Iterator[tuple[Floats, Params]]:
        """The draws, the most promising first; then points from anywhere; then the rest of a finite space."""
        if lane is None:
            yield self._genes.shares_of(self._start), self._start
            return
        rows, is_screened = self._draws(lane.strand)
        if is_screened and (fitted := self._fitted()):
            screen, front = fitted
            rows = rows[best_first(screen(self._genes.features(rows)), front, self._objectives)]
        yield from ((row, self._genes.space.at(row)) for row in rows)
        yield from ((row, self._genes.space.at(row)) for row in self._random.random(rows.shape).round(6))
        if self._space.is_finite:
            yield from ((self._genes.shares_of(point), point) for point in self._grid)

    def _draws(self, strand: Strand) -> tuple[Floats, bool]:
        """Draws for one trial, and whether the model chooses among them.

        Schedules have many local optima, so some come from anywhere, and some from all along the front. The strand
        learns from those trials too.
        """
        random, shape = self._random, (SCREENED, len(self._space.axes))
        if (lot := random.random()) < ANYWHERE:
            return random.random(shape).round(6), True
        if lot < ANYWHERE + NEAR_FRONT and self._front:
            rows = np.array([trial.row for trial in self._front])[random.integers(len(self._front), size=SCREENED)]
            near = rows + random.normal(size=shape) * random.uniform(0.03, 0.2, (SCREENED, 1))
            anew = random.random(shape) < 0.5 / shape[1]
            return np.where(anew, random.random(shape), near.clip(0, 1)).round(6), True
        return strand.draw(SCREENED), random.random() >= UNSCREENED

    def _levelled(self, trials: Sequence[_Trial]) -> Floats:
        """A trial without scores gets worse ones than any other."""
        known = levelled(np.array([trial.scores for trial in trials if trial.scores is not None]), self._objectives)
        scores = np.tile(known.max(axis=0) + 0.1, (len(trials), 1))
        scores[[trial.scores is not None for trial in trials]] = known
        return scores

    def _fitted(self) -> tuple[Screen, Floats] | None:
        """The model. It is fitted again whenever half as many trials have been told as are in flight."""
        is_due = self._told - self._fitted_at >= min(max(4, len(self._open) // 2), LATEST // 2)
        if is_due and self._front and self._told >= 8:
            trials = list(dict.fromkeys([*self._front, *self._latest]))
            scores, features = self._levelled(trials), self._genes.features(np.array([it.row for it in trials]))
            self._screen, self._fitted_at = (Screen(features, scores), scores[: len(self._front)]), self._told
        return self._screen

    @_on_one_thread
    def _select(self, lane: _Lane) -> None:
        generation, lane.generation = lane.generation, []
        if not self._front or all(trial.scores is None for trial in generation):
            lane.strand.give_up()
            return
        others = [trial for trial in self._front if trial not in generation]
        rivals = others or self._front
        scores = self._levelled([*generation, *rivals, *self._latest])
        order = best_first(scores[: self._size], scores[self._size :][: len(rivals)], self._objectives)
        lane.strand.update(np.array([generation[place].row for place in order]), len(others) < len(self._front))
