"""Other histories that a workload might have had: replicas of one of its periods."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from sim_engine.base.errors import InputError, check_count, excerpt
from sim_engine.base.units import MINUTE, format_duration
from sim_engine.native import Floats
from sim_engine.streams import stream
from sim_engine.workloads.arrays import work
from sim_engine.workloads.block_length import block_length, cycle_of
from sim_engine.workloads.draws import Circle, Stretches
from sim_engine.workloads.moving import Copies
from sim_engine.workloads.shaking import shaken_times
from sim_engine.workloads.source import Source
from sim_engine.workloads.workload import Workload

Method = Literal["blocks", "users", "shaking"]

EDGE = 0.25  # of a sample's length, for its lead-in
TRAIL = 0.5  # and for the arrivals behind it
TOTAL = EDGE + 1 + TRAIL
SAMPLE_JOBS = 10_000  # that a sample measures by default, unless its least number of cycles has more
MOST_JOBS = 20_000_000  # in a sample

_SAMPLE_CYCLES = 12
_FEWEST_JOBS = 10  # that a sample measures on average
_FEWEST_BLOCKS, _MOST_BLOCKS = 2, 100_000
_SHAKEN_SHARE, _MOST_SHAKE = 0.1, 5 * MINUTE
_LEAST_SHARE = 0.1  # of its usual number of jobs. A sample with fewer is drawn again, since it would be mostly noise.
_ATTEMPTS = 1000  # to draw something that has a job to measure. The first tenth of them insist on enough jobs.


class Ensemble:
    """Resamples a period of a workload, to show what else might have happened in it.

    A draw depends only on the period's jobs, its seed and its number. Arrays, workflows and dependencies move as a
    whole, and the jobs get new ids. A held job arrives at its release, as it does in `Workload.window`.

    Args:
        workload: The jobs, on their machine.
        start: The start of the period, in seconds on the log's clock. By default, it is the first submit.
        end: The end of the period. By default, it is just after the last submit.
        block: The length of a block in seconds. Whole weeks keep each job's hour of the week, and whole days its hour
            of the day. By default, it follows from how long congestion lasts in the period.

    Attributes:
        block: The length of a block in seconds.
        blocks: How many blocks fit in the period.
        length: The default length of a `sample`, in seconds.

    Example:
        >>> import schedlab
        >>> ensemble = schedlab.Ensemble(schedlab.generate_workload(jobs=1000))
        >>> results = [schedlab.simulate(ensemble.replica(number), schedlab.make("easy")) for number in (1, 2, 1)]
        >>> first, second, again = (result.metrics["mean_wait"] for result in results)
        >>> first == again != second
        True
    """

    def __init__(
        self, workload: Workload, start: float = -math.inf, end: float = math.inf, block: float | None = None
    ) -> None:
        if not start < end:
            raise InputError("the period of an ensemble must start before it ends.")
        log = self._log = workload.released
        if log.warmup_jobs:
            start = max(start, float(log.submit[log.warmup_jobs]))
        if log.cooldown_jobs:
            end = min(end, float(log.submit[-log.cooldown_jobs]))
        self._start, self._end, self._source = start, end, Source(log, start, end)
        source, span = self._source, self._source.span
        if block is None:
            block = block_length(source.offsets, work(source.jobs) / log.machine_size, span)
        elif not span / _MOST_BLOCKS <= block <= span / _FEWEST_BLOCKS:
            raise InputError(
                f"{log.name} is resampled over {format_duration(span)}, which must hold from {_FEWEST_BLOCKS} to "
                f"{_MOST_BLOCKS:,} blocks. Give a {'shorter' if block > span / _FEWEST_BLOCKS else 'longer'} block."
            )
        self.block, self.blocks = float(block), span / block
        circle = self._circle = Circle(span, cycle := cycle_of(self.block), round(block / cycle))
        self._rate = int(np.count_nonzero(source.is_counted)) / span
        wanted = max(_SAMPLE_CYCLES, math.ceil(SAMPLE_JOBS / self._rate / cycle))
        self.length = float(cycle * max(1, min(wanted, circle.cycles // TOTAL)))

    def __repr__(self) -> str:
        return f"<Ensemble of {self._log.name}: {self.blocks:.0f} blocks of {format_duration(self.block)}>"

    def replica(self, number: int, seed: int = 0, warmup: float = 0.0) -> Workload:
        """Another history of the period, in blocks that are drawn with replacement.

        Replicas vary about as much as other periods of this length would, so they show how sure a comparison is.

        Args:
            number: Which replica, from 1.
            seed: The seed of the whole ensemble.
            warmup: The real jobs of this many seconds before the period are simulated too, but not measured.

        Example:
            >>> import schedlab
            >>> log = schedlab.generate_workload(jobs=1000)
            >>> replica = schedlab.Ensemble(log, start=log.time_at(0.6)).replica(1)
            >>> bool(log.time_at(0.6) <= replica.submit[0] and replica.submit[-1] <= log.submit[-1])
            True
        """
        if not warmup >= 0:
            raise InputError(f"the warm-up is {warmup}; it cannot be negative.")
        source, (stretches, copies) = self._source, self._drawn_with_repeats(number, seed)
        jobs = source.in_the_log(copies, self._start - warmup)
        refused = source.refused(stretches)
        return replace(jobs, warmup_jobs=int(np.searchsorted(jobs.submit, self._start)), refused=refused)

    def arrivals(self, number: int, seed: int = 0) -> Floats:
        """When the measured jobs of a `replica` arrive, in order. This is quicker than making it.

        Args:
            number: Which replica, from 1.
            seed: The seed of the whole ensemble.

        Example:
            >>> import schedlab
            >>> ensemble = schedlab.Ensemble(schedlab.generate_workload(jobs=1000))
            >>> ensemble.arrivals(1).tolist() == ensemble.replica(1).submit.tolist()
            True
        """
        source, real = self._source, self._log.foreground.submit
        strays = np.searchsorted(real, [self._start, source.start, source.end, self._end])
        kept = np.concatenate([real[strays[0] : strays[1]], real[strays[2] : strays[3]]])
        if source.start == self._log.resumed_at:  # the jobs that waited then
            kept = np.concatenate([kept, real[self._log.foreground.queued_at < source.start]])
        return np.sort(np.concatenate([kept, self._counted_arrivals(self._drawn_with_repeats(number, seed)[1])]))

    def sample(self, number: int, seed: int = 0, method: Method = "blocks", length: float | None = None) -> Workload:
        """A shorter workload like the period, to tune or train a policy on.

        A lead-in fills the machine before the measured jobs, and further jobs arrive behind them, so that a starved job
        is not rescued by an emptying queue. They last a quarter and a half of the length. No job appears twice, unless
        all this takes longer than the period.

        Args:
            number: Which sample, from 1.
            seed: The seed of the whole ensemble.
            method: `blocks` shuffles blocks of all jobs, `users` shuffles each user's weeks, and `shaking` takes a
                stretch of the real history and moves a tenth of its arrivals by up to five minutes.
            length: The seconds in which the measured jobs arrive. By default, it is the ensemble's `length`.

        Example:
            >>> import schedlab
            >>> sample = schedlab.Ensemble(schedlab.generate_workload(jobs=1000)).sample(1, method="users")
            >>> sample.warmup_jobs > 0, sample.cooldown_jobs > 0
            (True, True)
        """
        source, circle, length = self._source, self._circle, self.length if length is None else length
        self.check_method(method)
        self.check_length(length)
        total = TOTAL * length
        most = math.ceil(min(_MOST_SHAKE, self.block / 24)) if method == "shaking" else 0

        def draw(random: np.random.Generator) -> tuple[Stretches, Copies, float, float]:
            begin = math.floor(random.random() * max(circle.span - total, 0))  # prices and drains differ by date
            end = begin + total
            slots = circle.slots(begin, end)
            if method == "blocks":
                stretches = circle.stretches(random, circle.without_repeats(random, slots), begin, end)
            elif method == "users":
                stretches = circle.stretches(random, circle.for_each(random, slots, source.users), begin, end)
            else:
                stretches = circle.in_place(begin, end)
            copies = source.copies(stretches, circle.cycle, origin := source.start + begin, source.start + end)
            if most:
                submit = source.jobs.submit[copies.row]
                moved = shaken_times(submit + copies.shift, random, most, origin, _SHAKEN_SHARE)
                copies = copies._replace(shift=moved - submit)
            return stretches, copies, origin + EDGE * length, origin + (1 + EDGE) * length

        enough = _LEAST_SHARE * self._rate * length
        stretches, copies, start, end = self._first_with_jobs(draw, f"sample.{method}", number, seed, enough)
        jobs, refused = source.alone(copies, on_time=most), source.refused(stretches)
        before, stop = map(int, np.searchsorted(jobs.submit, [start, end]))
        return replace(jobs, warmup_jobs=before, cooldown_jobs=len(jobs) - stop, refused=_within(refused, start, end))

    def check_method(self, method: str) -> None:
        """Refuse a method that `sample` lacks, or that the log does not suit.

        Args:
            method: Its name.

        Example:
            >>> import schedlab
            >>> schedlab.Ensemble(schedlab.generate_workload(jobs=1000)).check_method("users")
        """
        if method not in get_args(Method):
            raise InputError(f"there is no method {excerpt(method)}. Choose blocks, users or shaking.")
        if method == "users" and not self._source.jobs.user_number.max() > 0:
            raise InputError(f"{self._log.name} does not tell users apart in this period. Use the method blocks.")

    def check_length(self, length: float) -> None:
        """Refuse a length at which a `sample` would have hardly any jobs, or too many.

        Args:
            length: In seconds.

        Example:
            >>> import schedlab
            >>> schedlab.Ensemble(schedlab.generate_workload(jobs=1000)).check_length(7 * 86400)
        """
        least, most = _FEWEST_JOBS / self._rate, MOST_JOBS / TOTAL / self._rate
        most = min(most, _MOST_BLOCKS * self.block)
        if not least <= length <= most and length != self.length:
            raise InputError(
                f"at that length, a replica of {self._log.name} would have too {'many' if length > most else 'few'} "
                f"jobs. Give a length from {format_duration(least)} to {format_duration(most)}."
            )

    def _drawn_with_repeats(self, number: int, seed: int) -> tuple[Stretches, Copies]:
        source, circle = self._source, self._circle

        def draw(random: np.random.Generator) -> tuple[Stretches, Copies, float, float]:
            drawn = circle.with_repeats(random, circle.slots(0, circle.span))
            stretches = circle.stretches(random, drawn, 0, circle.span)
            return stretches, source.copies(stretches, circle.cycle, source.start, source.end), source.start, source.end

        return self._first_with_jobs(draw, "replica", number, seed)[:2]

    def _counted_arrivals(self, copies: Copies) -> Floats:
        return (self._source.jobs.submit[copies.row] + copies.shift)[self._source.is_counted[copies.row]]

    def _first_with_jobs(
        self,
        draw: Callable[[np.random.Generator], tuple[Stretches, Copies, float, float]],
        name: str,
        number: int,
        seed: int,
        enough: float = 0,
    ) -> tuple[Stretches, Copies, float, float]:
        """`draw` also returns when the measured arrivals start and end. It is called until there are some."""
        check_count("the number of a replica", number, 1, 2**63)
        random = np.random.default_rng(stream(seed, f"{name}.{number}"))
        for attempt in range(_ATTEMPTS):
            _, copies, start, end = drawn = draw(random)
            arrivals = self._counted_arrivals(copies)
            if np.count_nonzero((start <= arrivals) & (arrivals < end)) > enough * (attempt < _ATTEMPTS / 10):
                return drawn
        raise InputError(f"the jobs of {self._log.name} come in so few bursts that a replica has none. Lengthen it.")


def _within(refused: pa.Table | None, start: float, end: float) -> pa.Table | None:
    if refused is None:
        return None
    submit = refused["submit"].to_numpy()
    return refused.filter((start <= submit) & (submit < end))
