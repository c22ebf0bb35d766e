"""The answer for a job that is not yet submitted: when it would start, and what would start sooner."""

import math
from typing import Any

import numpy as np

from sim_engine import InputError
from sim_engine.base.errors import excerpt
from sim_engine.base.units import format_bytes
from sim_engine.workloads.on_machine.job_limits import asked_of, has_job_limits, job_bounds
from sweeps.questions.words import duration_words, listed
from sweeps.report.table import Row, Table, printable, share_cell
from sweeps.when import answer, unforecast
from sweeps.when.answer import Answer, Listing
from sweeps.when.forecaster import Forecaster, Starts
from sweeps.when.proposal import NEW, Proposal, slurm_time
from sweeps.when.sbatch import Options, refused
from sweeps.when.scores import AT_ONCE
from sweeps.when.situation import Moment, Situation
from sweeps.when.unforecast import PHRASES

_CLEARLY = 0.6  # of the replays, in which an alternative must be sooner to be advised
_LEAST_GAIN, _LEAST_SHARE = 120, 0.1  # in seconds, and of the wait
_PROBLEMS = {
    "larger_than_pool": "it needs more licences, or more of another pool, than the site has",
    "larger_than_limit": "it needs more than a limit of its QOS, account or partition allows at once",
    "between_windows": "its time limit is longer than the gaps between the repeats of a reservation",
}


def new_job_answer(moment: Moment, forecaster: Forecaster, options: Options, user: str | None) -> Answer:
    proposal = Proposal(moment, options, user)
    situation = moment.placed([variant.row for variant in proposal.variants])
    record, changes = situation.record, {variant.row.job_id: variant.change for variant in proposal.variants}
    ids = record.requests.ids[len(record) :].to_pylist()
    accepted = [
        name for name in changes if name in ids and not _above_job_limits(situation, len(record) + ids.index(name))
    ]
    if NEW not in accepted:
        instead = [changes[name] for name in accepted[:3]]
        remedy = f"It would be accepted with {listed(instead, 'or')}." if instead else "Ask for less."
        raise refused(f"{_problem(situation, proposal, ids)}. {remedy}")
    _check_names(situation, proposal, options)

    opening = f"If it is submitted to {printable(moment.log.name)} at {moment.words(moment.time)}, this job"
    stuck = {name for own in situation.stuck for name in (own.job_id, own.job_id.partition("_")[0])}
    if proposal.is_held or not stuck.isdisjoint(proposal.predecessors):
        reason = unforecast.HELD if proposal.is_held else unforecast.BEHIND
        summary = [f"{opening} cannot be forecast, because it {PHRASES[reason][0]}."]
        content = {
            "jobs": [],
            "not_forecast": [_unforecast(reason, None)],
            "alternatives": [],
            "draws": 0,
            "corrected": False,
            "trust": None,
        }
        return Answer(answer.heading(situation, forecaster, summary) | content, [])

    starts = forecaster.of_proposed(record, len(record) + np.array([ids.index(name) for name in accepted]))
    own, *others = (_variant_keys(situation, starts, place, changes[name]) for place, name in enumerate(accepted))
    others.sort(key=lambda other: (other["is_beyond_horizon"], other["starts_in"]))
    if own["is_beyond_horizon"]:
        summary = [
            f"{opening} would not start in the {duration_words(own['starts_in'])} that the forecast looks ahead."
        ]
        jobs, not_forecast = [], [_unforecast(unforecast.BEYOND, own["start"])]
    else:
        summary = [f"{opening} should start {answer.start_words(situation, own)}."]
        jobs, not_forecast = (
            [{"job_id": NEW, **answer.start_keys(situation, starts, 0), "partition": ",".join(proposal.partitions)}],
            [],
        )
    sentences, keys = answer.trust(situation, starts)
    summary += [*_advice(own, others), *proposal.notes, *sentences]
    content = answer.heading(situation, forecaster, summary) | {"jobs": jobs, "not_forecast": not_forecast}
    return Answer(content | {"alternatives": others, **keys}, [_listing(own, others)] if others else [])


def _unforecast(reason: str, not_before: str | None) -> dict[str, Any]:
    return {"job_id": NEW, "reason": reason, "text": f"It {PHRASES[reason][0]}.", "not_before": not_before}


def _above_job_limits(situation: Situation, row: int) -> str:
    """Which limit on single jobs refuses the job in this row, if any does."""
    log = situation.record.requests.log
    if not (log.machine and has_job_limits(log.machine)):
        return ""
    job = log.part(log.jobs.slice(row, 1))
    for (key, resource), most in job_bounds(job.requests).items():
        if asked_of(job.requests, (key, resource), job.limit)[0] > most[0]:
            what = f"{resource}-minutes" if key.endswith("minutes") else resource.replace("gpus", "GPUs")
            amount = format_bytes(most[0]) + " of" if resource == "memory" else f"{most[0]:,.15g}"
            bound = f"a time of {slurm_time(most[0])}" if key == "max_time" else f"{amount} {what}"
            return f"a limit allows a job at most {bound}{' on each node' if key.endswith('node') else ''}"
    return ""


def _problem(situation: Situation, proposal: Proposal, ids: list[str]) -> str:
    if NEW in ids:
        return _above_job_limits(situation, len(situation.record) + ids.index(NEW))
    machine, name, reason = situation.record.machine, proposal.partitions[0], situation.refused[NEW]
    own = machine.partitions.get(name) if machine else None
    if reason == "no_partition" and own and proposal.limit > (own.max_time or math.inf):
        return f"the partition {excerpt(name)} allows a time of at most {slurm_time(own.max_time or 0)}"
    return _PROBLEMS.get(
        reason, f"{f'the partition {excerpt(name)}' if name else 'the machine'} has no nodes that can hold it"
    )


def _check_names(situation: Situation, proposal: Proposal, options: Options) -> None:
    record = situation.record
    name, known = options.get("reservation"), record.machine.reservations if record.machine else {}
    if name and name not in known:
        raise refused(f"there is no reservation {excerpt(name)} that holds nodes. Check its spelling.")
    stuck = {name for own in situation.stuck for name in (own.job_id, own.job_id.partition("_")[0])}
    for name in proposal.predecessors:
        if name not in stuck and not len(record.named({name}, np.arange(len(record)))):
            raise InputError(f"--dependency names the job {excerpt(name)}, which the log does not have. Check its id.")


def _variant_keys(situation: Situation, starts: Starts, place: int, change: str) -> dict[str, Any]:
    seconds = starts.waits.seconds[: starts.waits.far]
    gains = seconds[:, 0] - seconds[:, place]
    return {
        "options": change,
        **answer.start_keys(situation, starts, place),
        "is_beyond_horizon": bool(starts.is_open[place, 1]),
        "sooner": float(np.mean(gains > 0)),
        "later": float(np.mean(gains < 0)),
    }


def _advice(own: dict[str, Any], others: list[dict[str, Any]]) -> list[str]:
    """The best other partition comes first, since it asks for no less time."""
    latest = own["starts_in"] - max(_LEAST_GAIN, _LEAST_SHARE * own["starts_in"])
    better = [
        other
        for other in others
        if other["sooner"] >= _CLEARLY and other["starts_in"] <= latest and not other["is_beyond_horizon"]
    ]
    if not better:
        return ["No other partition or shorter limit would start it clearly sooner."] if others and latest > 0 else []
    same_time = next((other for other in better if " -t " not in f" {other['options']}"), None)
    advised = [same_time] if same_time else []
    advised += [better[0]] if not same_time or better[0]["starts_in"] < same_time["starts_in"] - _LEAST_GAIN else []
    return [
        f"With {printable(other['options'])} it should start "
        + ("at once" if other["starts_in"] < AT_ONCE else f"in about {duration_words(other['starts_in'])}")
        + ("." if other is same_time else ", if that is long enough for it.")
        for other in advised
    ]


def _listing(own: dict[str, Any], others: list[dict[str, Any]]) -> Listing:
    rows: list[Row] = [
        [
            printable(job["options"]) or "as asked",
            *answer.start_cells(job, job["is_beyond_horizon"]),
            *(share_cell(job[key]) if job["options"] else "" for key in ("sooner", "later")),
        ]
        for job in (own, *others)
    ]
    legend = "The last two columns say in how many of the replays the change starts the job sooner, or later."
    return Listing(
        "alternatives",
        "Other partitions and limits",
        Table(["options", *answer.STARTS, "sooner", "later"], rows),
        legend,
    )
