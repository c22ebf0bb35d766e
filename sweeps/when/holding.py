"""What holds one waiting job at the moment of the forecast."""

from typing import Any

import numpy as np

from sim_engine.causes.kinds import Cause, Kind
from sim_engine.causes.observer import Observer
from sim_engine.causes.results import Obstacle
from sweeps.questions.labels import label_of
from sweeps.questions.names import Names
from sweeps.questions.words import listed
from sweeps.report.table import printable
from sweeps.when.arrivals import Arrivals
from sweeps.when.forecaster import Forecaster
from sweeps.when.opening import SOON, open_replay
from sweeps.when.situation import Situation

_MOST_NAMED = 3


def held_by(situation: Situation, forecaster: Forecaster, place: int, user_names: bool) -> dict[str, Any]:
    """`place` is the job's among the record's queued jobs. `text` has the sentences."""
    record, moment = situation.record, situation.moment
    row = record.queued[place]
    listing = moment.listing.get(record.requests.ids[row].as_py())
    reason = printable(listing.reason) if listing and listing.reason not in ("", "None") else None
    of_slurm = [f"Slurm gives the reason {reason}."] if reason else []
    if record.ready[row] > record.time + SOON:
        text = f"It may not begin before {moment.words(record.ready[row])}."
        return {"kind": Kind.HELD.value, "jobs": [], "slurm_reason": reason, "text": text}

    arrivals = Arrivals(record, 0)
    opening = open_replay(record, forecaster.policy, np.zeros(0, np.int64), arrivals, forecaster.options.seed)
    observer, job = (
        Observer(opening.simulation).run(until=record.time),
        int(opening.places[len(record.running) + place]),
    )
    waiting = observer.waiting()
    if not (causes := [cause for own, cause in zip(waiting.job, waiting.causes, strict=True) if own == job]):
        text = " ".join(["The model finds nothing that holds it now.", *of_slurm])
        return {"kind": None, "jobs": [], "slurm_reason": reason, "text": text}
    names, obstacle = Names(record.requests.log, user_names), observer.obstacle(job)
    jobs = opening.simulation.workload.jobs["job_id"].take(np.array(obstacle.jobs, np.int64)).to_pylist()
    cause = f"It is waiting because of {label_of(causes[0], names).phrase}"
    text = " ".join([f"{cause}{_detail(causes[0], obstacle, jobs, names)}.", *of_slurm])
    return {"kind": causes[0].kind.value, "jobs": jobs, "slurm_reason": reason, "text": text}


def _detail(cause: Cause, obstacle: Obstacle, jobs: list[str], names: Names) -> str:
    if cause.kind == Kind.RESOURCE:
        needed, free = names.amount(cause.resource, obstacle.needed), names.number(cause.resource, obstacle.free)
        return f": it needs {needed}, with {free} free"
    more = obstacle.job_count - min(len(jobs), _MOST_NAMED)
    some = listed([*map(printable, jobs[:_MOST_NAMED]), *([f"{more:,} more"] if more > 0 else [])])
    verb = {Kind.LIMIT: ", which is taken up by", Kind.DEPENDENCY: ", namely", Kind.PRIORITY: ", namely"}.get(
        cause.kind
    )
    return f"{verb} {'jobs' if obstacle.job_count > 1 else 'job'} {some}" if verb and jobs else ""
