"""Before a batch job: compiling a study, and finding the files that its programs read only when they are called."""

import time

from orchestrator.execution.executor import run_in_time
from sweeps.evaluation.tasks import Evaluator
from sweeps.kinds.registry import campaign_for
from sweeps.study.plan import Plan

_SECONDS = 5.0


def rehearse(plan: Plan) -> None:
    """Begin one simulation of each of the first candidates. Their outcomes are dropped."""
    evaluator = Evaluator(plan)
    evaluator.warm_up()
    if not plan.plugins:
        return
    campaign = campaign_for(plan)
    campaign.advance(1)
    tasks = [task for task in campaign.ready if task.scenario == campaign.ready[0].scenario]
    deadline = time.monotonic() + _SECONDS
    for left, task in zip(range(len(tasks), 0, -1), tasks, strict=True):
        run_in_time(evaluator, task, max(deadline - time.monotonic(), _SECONDS / 10) / left, or_exit=False)
