"""What a sweep shows while it runs, on standard error."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from policies.plugins import with_own_places
from sim_engine.base.units import format_duration
from sweeps.report.table import format_number

_FAILURES_SHOWN = 20
_RATE_SECONDS = 10.0  # the rate is taken over about this long

_silences = [False]


@contextmanager
def silenced(is_silent: bool) -> Iterator[None]:
    """Show only failures inside the block, if `is_silent`."""
    _silences.append(is_silent)
    try:
        yield
    finally:
        _silences.pop()


class ProgressDisplay:
    """A bar on a terminal; elsewhere, such as in a batch job's log, a line at growing intervals."""

    def __init__(self, trials: int, steps: str = "trials", tasks: str = "simulations") -> None:
        self._steps, self._tasks = steps, tasks
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False
        )
        self._is_silent = _silences[-1]
        self._live = sys.stderr.isatty() and not self._is_silent
        columns = (
            TextColumn("{task.fields[steps]}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(*columns, console=self._console, disable=not self._live, auto_refresh=False)
        self._task = self._bar.add_task("starting", total=trials, steps=steps)
        self.total = trials
        self._began = self._next_update = time.monotonic()
        self._next_line = self._began + 10
        self._history: deque[tuple[float, int, int]] = deque()
        self._failed: set[str] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        if not self._is_silent:
            self._console.print(message)

    def failure(self, who: str, error: str) -> None:
        if who not in self._failed:
            self._failed.add(who)
            if len(self._failed) <= _FAILURES_SHOWN:
                self._console.print(f"{who} failed: {with_own_places(error)}")
            elif len(self._failed) == _FAILURES_SHOWN + 1:
                self.say("More trials have failed; the column 'error' of the trial table gives each reason.")

    def follow(self, done: int, total: int, steps: str, simulations: int, workers: int, last: bool = False) -> None:
        """Like `update`, for work whose total may change. Steps of another kind close the bar and begin a new one."""
        if steps != self._steps:
            self.update(self.total, simulations, workers, last=True)
            self._steps, self._next_update = steps, 0.0
            self._task = self._bar.add_task("starting", total=total, steps=steps)
            self._history.clear()
        self.total = total
        self.update(done, simulations, workers, last)

    def update(self, trials: int, simulations: int, workers: int, last: bool = False) -> None:
        now = time.monotonic()
        if now < self._next_update and not last:
            return
        self._next_update = now + 0.2
        self._history.append((now, trials, simulations))
        while len(self._history) > 2 and (now - self._history[1][0] > _RATE_SECONDS or not self._history[1][2]):
            self._history.popleft()
        then, trials_then, simulations_then = self._history[0]
        status = "1 worker" if workers == 1 else f"{workers} workers"
        if trials > trials_then and simulations > simulations_then:
            rate, left = (trials - trials_then) / (now - then), max(0, self.total - trials)
            if not self._steps.endswith(self._tasks):
                status += f", {format_number(rate)} {self._steps}/s"
            status += f", {format_number((simulations - simulations_then) / (now - then))} {self._tasks}/s"
            status += f", {format_duration(round(left / rate))} left"
        status += f", {len(self._failed)} failed" if self._failed else ""
        self._bar.update(self._task, total=self.total, completed=trials, description=status, refresh=self._live)
        if not self._live and (last or now >= self._next_line):
            self._next_line = now + max(10, min(300, (now - self._began) / 5))
            self.say(f"{self._steps} {trials}/{self.total}: {status}")
