"""A record of each user's finished jobs, which all predictors share, and the simplest predictor that uses it."""

from typing import Annotated

from policies.registry import Role, register_stage
from sim_engine.combinations.features import USERS
from sim_engine.combinations.rules import Needs
from sim_engine.core.jobs import run_time
from sim_engine.core.state import Batch, Scorer, View
from sim_engine.native import Floats, Ints, address_of, compiled, floats, inlined, ints
from sim_engine.workloads.arrays import applications
from sim_engine.workloads.workload import Workload

RECENT = 8  # run times kept per user

ByRequest = Annotated[bool, "Learn from jobs with the same user, size and limit, which works without users' names."]
NEEDS_USERS = Needs(
    USERS,
    "it learns from each user's earlier jobs",
    "Set {key}.by_request=true to learn from jobs of the same size and limit.",
    key="by_request",
    when=lambda own, _: not own["by_request"],
)


class Predictor(Scorer):
    """Its function first learns from each job that `next_finished` returns, then predicts for the arriving job."""

    user: Ints  # per job; -1 for nobody
    finished: Ints  # per user: jobs so far
    recent: Floats  # per user: a ring of the latest run times
    seen: int  # of `View.finished`
    by_request: bool

    def prepare(self, workload: Workload) -> None:
        self.user = applications(workload) if self.by_request else self.users_of(workload)
        count = self.user.max() + 1
        self.finished, self.recent = ints(count), floats(RECENT * count)

    def users_of(self, workload: Workload) -> Ints:
        return workload.user_number


@inlined
def next_finished(stage: Predictor, view: View) -> int:
    """Add the next finished job to its user's history and return it, or return -1 if none is left."""
    while stage.seen < view.finished_count:
        job = view.finished[stage.seen]
        user = stage.user[job]
        stage.seen += 1
        if user >= 0 and run_time(view, job) > 0:  # a job that was given up on has none
            stage.recent[RECENT * user + stage.finished[user] % RECENT] = run_time(view, job)
            stage.finished[user] += 1
            return job
    return -1


@inlined
def known(stage: Predictor, job: int) -> int:
    """How many jobs this job's user has finished."""
    return stage.finished[stage.user[job]] if stage.user[job] >= 0 else 0


@inlined
def earlier(stage: Predictor, job: int, back: int) -> float:
    """The run time of the user's latest finished job, or of the one `back` before that."""
    user = stage.user[job]
    return stage.recent[RECENT * user + (stage.finished[user] - 1 - back) % RECENT]


@compiled
def _last_two(stage: Predictor, view: View, batch: Batch) -> int:
    """After Tsafrir, Etsion and Feitelson (TPDS 2007)."""
    while next_finished(stage, view) >= 0:
        pass
    job = batch.job[0]
    batch.key[0] = view.limit[job]
    if known(stage, job) >= 2:
        batch.key[0] = min(view.limit[job], (earlier(stage, job, 0) + earlier(stage, job, 1)) / 2)
    return 0


@register_stage(Role.ESTIMATE, "last-two", rules=(NEEDS_USERS,))
def _new_last_two(by_request: ByRequest = False) -> Predictor:
    """The mean run time of the user's last two finished jobs."""
    return Predictor.zeros(0, function=address_of(_last_two), by_request=by_request)
