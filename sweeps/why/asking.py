"""Asking why jobs wait, from Python or from the command line. Only the question that is asked imports its code."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sweeps.questions.asking import AnyPath, assignments_of, site_of

if TYPE_CHECKING:
    from sweeps.sites.replay import SingleReplay
    from sweeps.why.answer import Answer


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
    site: AnyPath,
    job: str | int | None = None,
    *,
    policy: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    machine: AnyPath | None = None,
    machine_size: int | None = None,
    slurm_conf: AnyPath | None = None,
    slurm_dumps: Iterable[AnyPath] = (),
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
        An answer with the keys of `--json`. It also has the sentences of its `summary`, an Arrow table of its `jobs`,
        the text of a file of `scenarios` for `schedlab whatif`, and a method `page` that returns HTML.

    Example:
        >>> import pathlib, schedlab
        >>> _ = pathlib.Path("jobs.csv").write_text("submit,runtime,size,wait\\n0,600,4,0\\n60,600,2,540\\n")
        >>> [(cause["name"], cause["seconds"]) for cause in schedlab.why("jobs.csv", 2)["causes"]]
        [('too few free processors', 540.0)]
    """
    from sweeps.sites.replay import SingleReplay

    named = site_of(site, policy, machine, machine_size, slurm_conf, slurm_dumps, reading)
    return explain(
        SingleReplay(named, assignments_of(settings)), None if job is None else str(job), user_names, replayed
    )
