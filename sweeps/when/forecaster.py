"""A site's policy and the keys of `--set`, and the forecast that they give for some jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

import policies
from policies.registry import ROLES, Role
from policies.stage_settings import knows_the_future
from sim_engine import InputError
from sim_engine.base.documents import Section, Whole, validate
from sim_engine.base.errors import excerpt, suggest
from sim_engine.base.overrides import flatten, override
from sim_engine.native import Floats, Ints
from sweeps.sites.replay import Options, split_assignments
from sweeps.sites.site import Site
from sweeps.when.checks import Cases, Checks, Past, scale_of
from sweeps.when.correction import Correction
from sweeps.when.draws import Draws, Effort, Waits
from sweeps.when.possible import made_possible
from sweeps.when.record import Bools, Record
from sweeps.when.scores import Score, rolling_score

_FEWEST_DRAWS = 9  # the fewest of which a range of 80% can be read off
_WORK = 800_000


def _finite(value: object) -> object:
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError("it must be finite.")
    return value


_Moment = Annotated[str | float | None, BeforeValidator(_finite)]


class ForecastOptions(Section):
    seed: Whole = Field(default=0, ge=0)
    """The seed of the run times and the arrivals that are drawn."""
    draws: Whole = Field(default=200, ge=_FEWEST_DRAWS, le=10_000)
    """The most replays. Where they are slow there are fewer."""
    effort: Whole = Field(default=1, ge=1, le=1000)
    """Multiplies the work that the replays may take, so that they are more and look further ahead."""
    calibrate: bool = True
    """Whether the replays' times are corrected by how far off they were in the site's past."""
    start: _Moment = Field(default=None, description="duration, date or `dump`")
    """The moment of the forecast, as `--at` gives it."""


class Starts(NamedTuple):
    """A forecast for some jobs. Times count from its moment."""

    waits: Waits
    seconds: Floats  # per job: the low end, the median and the high end
    is_open: Bools  # which of those are only lower bounds, since the replays ended before
    is_corrected: bool  # the past has moved the medians, and not only the ends of the ranges
    score: Score


class Forecaster:
    def __init__(self, site: Site, assignments: Sequence[str] = ()) -> None:
        settings, of_effects, of_machine, others = split_assignments(assignments)
        self.site = site = replace(site, machine_changes=of_machine) if of_machine else site
        name, own = site.policy or ("easy", {})
        self.policy = policies.make(name, override(own, flatten(settings)))
        if knows_the_future(self.policy.settings):
            raise InputError(
                "a forecast cannot use an oracle, since nobody knows the run times yet. Choose another stage."
            )
        if Role.TEST_RUNS in self.policy.settings:
            raise InputError(
                "a forecast cannot use test_runs, since the record does not show which jobs have had their tests. "
                "Leave out test_runs."
            )
        for key in [*of_effects, *(key for key in others if key not in ForecastOptions.model_fields)]:
            if key in of_effects or key.partition(".")[0] in (*Options.model_fields, "add"):
                raise InputError(
                    f"--set {excerpt(key)} has no meaning for a forecast, which begins from the record. Drop it."
                )
            known = [*ROLES, *ForecastOptions.model_fields, "machine", *self.policy.settings]
            raise InputError(f"--set has no key {excerpt(key)}. {suggest(key, known)}")
        self.options = validate(ForecastOptions, others)

    def of_queued(self, record: Record) -> Starts:
        draws, rows = Draws(record, self.policy, self.options.seed), record.queued
        waits = draws.of_queued(np.arange(len(rows)), self._effort(record))
        return self._corrected(record, rows, waits, record.ready[rows], is_of_new_jobs=False)

    def of_proposed(self, record: Record, rows: Ints) -> Starts:
        waits = Draws(record, self.policy, self.options.seed, rows).of_proposed(self._effort(record))
        return self._corrected(record, rows, waits, record.begins[rows - len(record)], is_of_new_jobs=True)

    def _effort(self, record: Record) -> Effort:
        return Effort(self.options.draws, _FEWEST_DRAWS, _WORK * scale_of(record) * self.options.effort)

    def _corrected(self, record: Record, rows: Ints, waits: Waits, begins: Floats, is_of_new_jobs: bool) -> Starts:
        checks = self.past(record, is_of_new_jobs).checks_at(record)
        correct = self.correction(is_of_new_jobs)
        correction, delay = correct(checks), np.maximum(begins - record.time, 0)[:, None]
        cases = Cases.of(record, rows, np.maximum(waits.quantiles() - delay, 0))  # a begin time is exact
        seconds = made_possible(record, rows, correction.applied(cases) + np.ceil(delay), waits)
        return Starts(
            waits, seconds, waits.open_quantiles(), correction.moves_median, rolling_score(checks, record, correct)
        )

    def past(self, record: Record, is_of_new_jobs: bool, with_plans: bool = False) -> Past:
        return Past(record, self.policy, self.options.seed, self.options.effort, is_of_new_jobs, with_plans)

    def correction(self, is_of_new_jobs: bool) -> Callable[[Checks], Correction]:
        """The function that makes a `Correction` from checks."""
        return lambda checks: Correction.of(checks, not is_of_new_jobs) if self.options.calibrate else Correction()
