"""The question "when?", as the command line and Python ask it."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sim_engine.base.atomic import to_json
from sim_engine.base.errors import InputError
from sweeps.questions.asking import AnyPath, Reply, assignments_of, site_of
from sweeps.sites.site import Site

if TYPE_CHECKING:  # `import schedlab` imports this module, and should stay quick
    from sweeps.when.answer import Answer

MOMENTS = 100  # of a backtest


def ask(
    site: Site,
    assignments: Sequence[str] = (),
    job: str | None = None,
    at: str | float | None = None,
    sbatch: Sequence[str] | None = None,
    user: str | None = None,
    backtest: tuple[str | None, int] | None = None,
    user_names: bool = False,
) -> "Answer":
    """`backtest` has the time from which to test, if one is given, and the number of moments."""
    from sweeps.when.forecaster import Forecaster
    from sweeps.when.sbatch import read_sbatch
    from sweeps.when.situation import Moment

    if sum(asked is not None for asked in (job, sbatch, backtest)) > 1:
        raise InputError("ask for only one of these: a waiting job, a job in the options of sbatch, or a backtest.")
    if user is not None and sbatch is None:
        raise InputError("--user says who submits a new job. Add the job's options for sbatch after `--`.")
    forecaster, options = Forecaster(site, assignments), None if sbatch is None else read_sbatch(sbatch)
    if at is not None and forecaster.options.start is not None:
        raise InputError("both --at and --set start give the moment of the forecast. Drop one.")
    moment = Moment(forecaster.site, forecaster.options.start if at is None else at)
    if backtest:
        from sweeps.when.backtest import backtest_answer

        return backtest_answer(moment, forecaster, *backtest, user_names)
    if options is not None:
        from sweeps.when.new_job import new_job_answer

        return new_job_answer(moment, forecaster, options, user)
    from sweeps.when.waiting_jobs import waiting_answer

    return waiting_answer(moment.placed(), forecaster, job, user_names)


class Forecast(Reply):
    """What `when` returns."""

    def __init__(self, answer: "Answer") -> None:
        self._answer, self.content = answer, json.loads(to_json(answer.content))

    def page(self) -> str:
        from sweeps.when.page import when_page

        return when_page(self._answer)


def when(
    site: AnyPath,
    job: str | int | None = None,
    *,
    at: str | float | None = None,
    sbatch: str | Sequence[str] | None = None,
    user: str | None = None,
    policy: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    machine: AnyPath | None = None,
    machine_size: int | None = None,
    slurm_conf: AnyPath | None = None,
    slurm_dumps: Iterable[AnyPath] = (),
    reading: Mapping[str, Any] | None = None,
    user_names: bool = False,
) -> Forecast:
    """Forecast when jobs start, as `schedlab when` does.

    Args:
        site: A site folder, a log that records waits, or the name of a public log.
        job: The id of one waiting job or array. By default the forecast is for all waiting jobs.
        at: The moment of the forecast, as a date, or as a time into the log such as `10d`. By default it is the dump's.
        sbatch: The options of a job that is not yet submitted, as `sbatch` takes them.
        user: Who submits that job.
        policy: A preset or a Python file. By default it is the site's, or else `easy`.
        settings: Keys and values as `--set` takes them, such as `{"seed": 1}`.
        machine, machine_size, slurm_conf, slurm_dumps, reading, user_names: As for `why`.

    Returns:
        An answer with the keys of `--json`. It also has the sentences of its `summary`, and a method `page` that
        returns HTML.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("jobs.sacct").write_text('''JobID|Submit|Start|ElapsedRaw|TimelimitRaw|State|NCPUS
        ... 1|2026-03-01T06:00:00|2026-03-01T06:00:00|3600|60|TIMEOUT|8
        ... 2|2026-03-01T08:00:00|2026-03-01T08:00:00|600|60|RUNNING|8
        ... 3|2026-03-01T08:10:00|Unknown|0|60|PENDING|8''')
        >>> [(job["job_id"], job["start"]) for job in schedlab.when("jobs.sacct")["jobs"]]
        [('3', '2026-03-01T09:00:00')]
    """
    words = shlex.split(sbatch) if isinstance(sbatch, str) else sbatch
    named, name = (
        site_of(site, policy, machine, machine_size, slurm_conf, slurm_dumps, reading),
        job if job is None else str(job),
    )
    return Forecast(ask(named, assignments_of(settings), name, at, words, user, user_names=user_names))
