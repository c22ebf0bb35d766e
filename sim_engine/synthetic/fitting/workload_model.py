"""A model of one log, from which synthetic workloads of any length and load are drawn."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import ndtri

from sim_engine.base.errors import InputError, check_count
from sim_engine.base.units import DAY
from sim_engine.machine.resources import GRES, IN_BYTES, LICENSE
from sim_engine.native import Floats, Ints
from sim_engine.streams import stream
from sim_engine.synthetic.fitting.histograms import COMMON, Histograms, ranks
from sim_engine.synthetic.fitting.sessions import Activity, Drawn, Grouping, changes
from sim_engine.synthetic.generator import GOLDEN_STEP, check_load
from sim_engine.workloads.arrays import applications, demand_names, groups, has_limit, numbers, requested_limit, work
from sim_engine.workloads.classes import CLASSES
from sim_engine.workloads.cycles import MONDAY, Cycle, week_clock
from sim_engine.workloads.job_table import ON_DEMAND
from sim_engine.workloads.time_limits import with_longest_limit
from sim_engine.workloads.workload import Workload

MAX_JOBS = 10_000_000

_PERIOD = 3 * DAY
_WORK_SHARES = (0.1, 0.5)  # of light, and of light and medium sessions; heavy work comes at other hours than tests do
_TILTS = 5
_MAX_TILT = 0.5  # per round, in standard deviations

_STEPS_PER_OCTAVE = 8
_OUR_NAMES = ("", ON_DEMAND, *CLASSES)


def fit_workload(workload: Workload) -> "WorkloadModel":
    """Fit a model to a workload. The model's `generate(jobs, load, seed)` draws synthetic workloads like it.

    Args:
        workload: The log to imitate. The model keeps none of its rows or names.

    Example:
        >>> import schedlab
        >>> len(schedlab.fit_workload(schedlab.generate_workload(jobs=300)).generate(jobs=1000, load=0.9))
        1000
    """
    if workload.load == math.inf:
        raise InputError(f"{workload.name}: all jobs are submitted at once, so there are no arrivals to fit.")
    return WorkloadModel(workload)


class WorkloadModel:
    """Counts and histograms that describe a log, without its rows or names."""

    def __init__(self, log: Workload) -> None:
        self._name, self._machine_size, self._jobs, self._load = log.name, log.machine_size, len(log), log.load
        self._overruns = log.overruns
        self._whole_seconds = not ((log.submit % 1).any() or (log.runtime % 1).any())
        self._requests, request = _distinct_requests(log)
        _, example = np.unique(request, return_index=True)
        application = applications(log)
        self._owner = groups(log.user_number[example] if log.has_users else application[example])
        self._pool = groups(_pools(log, application)[example])

        clock = week_clock(log)
        ends = clock[0], clock[-1]
        self._first, self._has_calendar = clock[0], log.local_epoch is not None
        used = log.runtime / np.where(has_limit(log), log.limit, 1)
        order = np.argsort(self._owner[request], kind="stable")
        request, clock, used, job_work = request[order], clock[order], used[order], work(log)[order]
        owner, pool = self._owner[request], self._pool[request]
        grouping = Grouping.find(owner, request, clock)
        session, follows = grouping.session, ~changes(grouping.session)

        self._used = Histograms(pool, used)
        self._likeness = _likeness(pool, used, grouping.run)
        silent = np.setdiff1d(owner, owner[follows])  # they never need a gap, but a pool cannot be empty
        gaps = np.concatenate([np.diff(clock, prepend=0)[follows], np.zeros(len(silent))])
        self._gaps = Histograms(np.concatenate([owner[follows], silent]), gaps + 1)

        begins, heaviness = clock[~follows], _heaviness(np.bincount(session, job_work).astype(np.float64))
        # Light sessions hold most of the jobs, so their cycle counts jobs; the others count once each.
        arrivals = clock[heaviness[session] == 0], begins[heaviness == 1], begins[heaviness == 2]
        self._cycles = [Cycle.fit(times, *ends) for times in arrivals]

        self._periods = periods = int(np.clip(round((ends[1] - ends[0]) / _PERIOD), 1, len(log)))
        share = np.choose(heaviness, [cycle.share_at(begins, *ends) for cycle in self._cycles])
        period = np.minimum(share * periods, periods - 1).astype(np.int64)[session]
        self._period_work = np.bincount(period, job_work, periods)
        self._activity = Activity(owner, request, period, periods, grouping)

    def generate(self, jobs: int | None = None, load: float | None = None, seed: int = 0) -> Workload:
        """Draw a workload of `jobs` jobs whose offered load is `load`. Both default to the log's."""
        if jobs is not None:
            check_count("jobs", jobs, 2, max(MAX_JOBS, self._jobs))
        if load is not None:
            check_load(load)
        jobs, load = jobs or self._jobs, load or self._load
        random = np.random.default_rng(stream(seed, "fitted workload"))
        passes = -(-jobs // self._jobs)
        drawn = self._activity.draw(passes, random)
        runtime, job_work = self._run_times(drawn, passes, random)
        session = drawn.grouping.session
        session_work = np.bincount(session, job_work).astype(np.float64)

        kept = self._thin(session, session_work, jobs, random)
        span = float(job_work[kept].sum() / (self._machine_size * load))
        span = max(1, round(span)) if self._whole_seconds else span
        submit = self._submit_times(drawn, session_work, jobs / self._jobs, span, random)
        kept = kept[np.argsort(submit[kept], kind="stable")]
        submit = submit[kept]
        submit[0], submit[-1] = 0, span
        return self._workload(submit, runtime[kept], self._requests.take(drawn.request[kept]), seed)

    def _run_times(self, drawn: Drawn, passes: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Run times and work. Each pool's histogram is dealt out whole, to its jobs in the order of a random score.

        Jobs of a run share part of the score. A period's scores are then shifted until its work is near the log's:
        users hold back when the machine is full, so independent run times would overload some weeks.
        """
        run, count = drawn.grouping.run, len(drawn.request)
        score = math.sqrt(self._likeness) * random.standard_normal(run[-1] + 1)[run]
        score += math.sqrt(1 - self._likeness) * random.standard_normal(count)
        pool, within = self._pool[drawn.request], random.random(count)
        size, limit = (self._requests[name].to_numpy()[drawn.request] for name in ("size", "limit"))
        wanted = np.tile(self._period_work, passes)
        for _ in range(_TILTS + 1):
            quantile = (ranks(pool, score) + within) / np.bincount(pool)[pool]
            runtime = self._used.at(pool, quantile) * np.where(limit > 0, limit, 1)
            runtime = np.maximum(1, np.rint(runtime)) if self._whole_seconds else runtime
            job_work = size * (runtime if self._overruns else np.minimum(runtime, np.where(limit > 0, limit, np.inf)))
            shortfall = wanted[drawn.period] / np.bincount(drawn.period, job_work)[drawn.period]
            score += np.clip(np.log(shortfall), -_MAX_TILT, _MAX_TILT)
        return runtime, job_work

    def _thin(self, session: Ints, session_work: Floats, jobs: int, random: np.random.Generator) -> Ints:
        """The jobs to keep: all of the whole passes, and of the last pass an even sample of light to heavy sessions."""
        whole = len(session) - self._jobs
        last = session[whole:] - session[whole]
        place = np.argsort(np.lexsort((session_work[session[whole] :], np.log2(np.bincount(last)).astype(np.int64))))
        priority = (random.random() + place * GOLDEN_STEP) % 1
        return np.concatenate([np.arange(whole), whole + np.argsort(priority[last], kind="stable")[: jobs - whole]])

    def _submit_times(
        self, drawn: Drawn, session_work: Floats, passes: float, span: float, random: np.random.Generator
    ) -> Floats:
        """Each pass goes once round the log's periods, from a random one. The cycles keep their length at any load."""
        session = drawn.grouping.session
        opens = changes(session)
        turn, period = np.divmod(drawn.period[opens], self._periods)
        place = ((period + random.random(len(period))) / self._periods + random.random(turn[-1] + 1)[turn]) % 1
        share = (turn + place * np.minimum(1, passes - turn)) / passes
        clocks = [cycle.clock_at(share, self._first, self._first + span) for cycle in self._cycles]
        begins = np.choose(_heaviness(session_work), clocks) - self._first

        gaps = self._gaps.at(self._owner[drawn.request], random.random(len(session))) - 1
        elapsed = np.cumsum(np.rint(gaps) if self._whole_seconds else gaps)
        submit = (begins[session] + elapsed - elapsed[opens][session]) % span
        return np.floor(submit) if self._whole_seconds else submit

    def _workload(self, submit: Floats, runtime: Floats, requests: pa.Table, seed: int) -> Workload:
        columns: dict[str, NDArray | pa.ChunkedArray] = {"job_id": np.arange(1, len(submit) + 1)}
        columns |= {"submit": submit, "runtime": runtime} | {name: requests[name] for name in requests.column_names}
        limit = requests["limit"].to_numpy()
        if (limit == 0).any():
            columns |= {"limit": np.where(limit > 0, limit, runtime), "limit_unknown": limit == 0}
        made = Workload(
            pa.table(columns),
            self._machine_size,
            f"fitted to {self._name}",
            warnings=(f"synthetic: every job is drawn, with seed {seed}, from a model of {self._name}",),
            overrun=self._overruns,
            synthetic=True,
            local_epoch=float(MONDAY + self._first) if self._has_calendar else None,
        )
        return with_longest_limit(made)


def _pools(log: Workload, application: Ints) -> Ints:
    """Jobs that share a histogram of run times: an application's, or those of rare ones of like size and limit."""
    common = np.bincount(application)[application] >= COMMON
    limit_octave = np.where(has_limit(log), np.floor(np.log2(log.limit)), np.inf)
    return groups(np.where(common, application, -1), np.floor(np.log2(log.size)), limit_octave)


def _heaviness(session_work: Floats) -> Ints:
    """Per session, 0 for light, 1 for medium and 2 for heavy."""
    order = np.argsort(session_work, kind="stable")
    return np.searchsorted(_WORK_SHARES, session_work[order].cumsum() / session_work.sum())[np.argsort(order)]


def _likeness(pool: Ints, values: Floats, run: Ints) -> float:
    """The correlation of neighbours in a run, by normal scores within their pools."""
    ties = np.random.default_rng(0).random(len(values))  # or equal values would rank in their order, and look alike
    score = ndtri((ranks(pool, groups(values) + ties) + 0.5) / np.bincount(pool)[pool])
    follows = np.flatnonzero(~changes(run))
    this, before = score[follows], score[follows - 1]
    spread = math.sqrt((this @ this) * (before @ before))
    return float(np.clip(this @ before / spread, 0, 1)) if spread else 0.0


def _distinct_requests(workload: Workload) -> tuple[pa.Table, Ints]:
    """A table of the requests without names or one-off amounts, and each job's row in it. A limit of 0 is none."""
    present = workload.jobs.column_names
    users = workload.user_number if workload.has_users else np.full(len(workload), -1)
    columns = {
        "size": workload.size,
        "limit": _coarse(requested_limit(workload)),
        "user": np.where(users < 0, -1, users + 1),
    }
    columns |= {name: numbers(workload, name).astype(np.int64) for name in ("nodes", "queue") if name in present}
    for name in demand_names(workload):
        amounts = workload.amounts(name)
        columns[name] = _coarse(amounts) if name in (*IN_BYTES, "power") else amounts
    texts = {name: workload.texts(name) for name in ("account", "partition", "qos", "job_class") if name in present}

    request = groups(*columns.values(), *(index for _, index in texts.values()))
    _, example = np.unique(request, return_index=True)
    renamed = {
        name: f"{prefix}{number}"
        for prefix in (LICENSE, GRES)
        for number, name in enumerate((name for name in columns if name.startswith(prefix)), 1)
    }
    table = {renamed.get(name, name): values[example] for name, values in columns.items()}
    for column, (names, index) in texts.items():
        kept = _OUR_NAMES if column == "job_class" else ("",)
        new = [name if name in kept else f"{column}-{number}" for number, name in enumerate(names, 1)]
        table[column] = pa.array(new, pa.string()).take(index[example])
    return pa.table(table), request


def _coarse(amounts: Floats) -> Floats:
    """Amounts that few jobs share, rounded to a grid within the range of the log."""
    values, index, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    rare = (counts < COMMON) & (values > 0)
    grid = np.exp2(np.rint(_STEPS_PER_OCTAVE * np.log2(values[rare])) / _STEPS_PER_OCTAVE)
    values[rare] = np.minimum(grid if (values % 1).any() else np.rint(grid), values[-1])
    return values[index]
