"""Asking why jobs wait, from Python or from the command line. Only the question that is asked imports its code."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_engine.base.errors import InputError
from sim_engine.base.overrides import flatten
from sweeps.sites.site import Site

if TYPE_CHECKING:
    from sweeps.sites.replay import SingleReplay
    from sweeps.why.answer import Answer

_Path = str | os.PathLike[str]


def explain(replay: "SingleReplay", job: str | None, user_names: bool, replayed: bool) -> "Answer":
    from sweeps.questions.names import Names
    from sweeps.why import job_answer, job_case, set_aside
    from sweeps.why.site_answer import SiteAnswer
    from sweeps.why.snapshot import Queue

    names = Names(replay.workload, user_names)
    if job is None:
        return SiteAnswer(replay, names).answer()
    if case := job_case.examine(replay, job, replayed):
        return job_answer.JobAnswer(replay, case, names).answer()
    if answer := Queue(replay, names).answer_for(job, replay):
        return answer
    raise set_aside.not_found(replay.placed.whole, job)


def why(
    site: _Path,
    job: str | int | None = None,
    *,
    policy: _Path | None = None,
    settings: Mapping[str, Any] | None = None,
    machine: _Path | None = None,
    machine_size: int | None = None,
    slurm_conf: _Path | None = None,
    slurm_dumps: Iterable[_Path] = (),
    reading: Mapping[str, Any] | None = None,
    replayed: bool = False,
    user_names: bool = False,
) -> "Answer":
    """Split the waiting at a site, or the wait of one job, by cause, as `schedlab why` does.

    Args:
        site: A site folder, a log file, a public log's name, or `generated`.
        job: The id of one job or array. By default, the answer is for all jobs.
        policy: A preset, a Python file or an agent's weights. By default it is the site's Slurm, or else `easy`.
        settings: The keys of the command's `--set`, with their values, as in `{"order": "sjf", "load": 0.9}`.
        machine, machine_size, slurm_conf, slurm_dumps: As the command's options of these names.
        reading: How to read the log: the arguments `format`, `columns`, `mapping` and `flops` of `read_workload`.
        replayed: Whether to explain the job's wait in the site's replay, and not its recorded wait.
        user_names: Whether to show the real names of users and accounts.

    Returns:
        An answer with the sentences of its `summary`, the `content` that `--json` prints, an Arrow table of its `jobs`,
        the text of a file of `scenarios` for `schedlab whatif`, and a method `page` that returns HTML.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("jobs.csv").write_text("submit,runtime,size,wait\\n0,600,4,0\\n60,600,2,540\\n")
        >>> [(cause["name"], cause["seconds"]) for cause in schedlab.why("jobs.csv", 2).content["causes"]]
        [('too few free processors', 540.0)]
    """
    from sweeps.sites.replay import SingleReplay

    if not isinstance(site, str | os.PathLike):
        raise InputError("why takes the path or the name of a log. Save a workload with write_workload first.")
    dumps = [slurm_dumps] if isinstance(slurm_dumps, str | os.PathLike) else slurm_dumps
    file, conf = (None if path is None else Path(path) for path in (machine, slurm_conf))
    name = None if policy is None else os.fspath(policy)
    named = Site(os.fspath(site), reading or {}, machine_size, file, conf, [Path(path) for path in dumps], name)
    changes = [f"{key}={json.dumps(value, default=str)}" for key, value in flatten(settings or {}).items()]
    return explain(SingleReplay(named, changes), None if job is None else str(job), user_names, replayed)
