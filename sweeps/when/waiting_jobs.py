"""The answer for the jobs that wait: all of them, or one."""

from collections import Counter
from typing import Any

import numpy as np

from sim_engine import InputError, Workload
from sim_engine.base.errors import excerpt
from sim_engine.native import Floats, Ints
from sweeps.questions.breakdown import NOUNS, PARTITION, weighted_quantile
from sweeps.questions.lookup import find_job
from sweeps.questions.words import duration_words, listed
from sweeps.report.table import Row, Table, count_cell, printable
from sweeps.when import answer
from sweeps.when.answer import Answer, Listing, counted, duration_cell
from sweeps.when.forecaster import Forecaster
from sweeps.when.scores import AT_ONCE, trust_sentences
from sweeps.when.situation import Situation
from sweeps.when.unforecast import BEYOND, PHRASES, Unforecast

_FEWEST_NAMED = 3  # submissions, for a group to be named in a sentence


def waiting_answer(situation: Situation, forecaster: Forecaster, job: str | None, user_names: bool) -> Answer:
    """One job gets the times that it has in the forecast for all."""
    record, moment = situation.record, situation.moment
    job, names = (None, set[str]()) if job is None else _meant(moment.log, job)
    places = (
        np.arange(len(record.queued))
        if job is None
        else np.flatnonzero(np.isin(record.queued, record.named(names, record.queued)))
    )
    stuck = [own for own in situation.stuck if job is None or names & {own.job_id, own.job_id.partition("_")[0]}]
    if not len(places):
        summary = [*(_of_one(situation, job, [], stuck) if job else _of_all(situation, [], stuck, []))]
        summary += trust_sentences(None, situation.doubts)
        content = {
            "jobs": [],
            "not_forecast": _stuck_keys(situation, stuck),
            "groups": [],
            "draws": 0,
            "corrected": False,
            "trust": None,
        }
        return Answer(answer.heading(situation, forecaster, summary) | content, _stuck_listings(stuck))

    starts, ids = forecaster.of_queued(record), record.requests.ids.take(record.queued).to_pylist()
    is_beyond, bounds = starts.is_open[places, 1], starts.waits.quantiles()[:, 1]
    stuck += [Unforecast(ids[place], BEYOND, moment.time + bounds[place]) for place in places[is_beyond]]
    first, places = places[np.argmin(starts.seconds[places, 1])], places[~is_beyond]
    places = places[np.argsort(starts.seconds[places, 1], kind="stable")]
    rows, (partitions, codes) = record.queued[places], record.requests.log.texts("partition")
    lists, list_codes = record.requests.log.texts("partitions")
    jobs = [
        {"job_id": ids[place], **answer.start_keys(situation, starts, place)}
        | {"waited": moment.time - record.submit[row], "partition": lists[list_codes[row]] or partitions[codes[row]]}
        for place, row in zip(places.tolist(), rows.tolist(), strict=True)
    ]
    weights = answer.weights_of(situation, rows)
    groups = [] if job else _groups(situation, rows, starts.seconds[places], weights, user_names)
    sentences, keys = answer.trust(situation, starts)
    opening = _of_one(situation, job, jobs, stuck) if job else _of_all(situation, jobs, stuck, groups, weights)
    if job:
        from sweeps.when.holding import held_by  # only one job's answer loads the code that tells causes apart

        keys["held_by"] = held_by(situation, forecaster, int(first), user_names)
        opening.append(
            keys["held_by"]["text"] if len(jobs) + len(stuck) == 1 else _of_task(keys["held_by"]["text"], ids[first])
        )
    content = answer.heading(situation, forecaster, [*opening, *sentences])
    content |= {"jobs": jobs, "not_forecast": _stuck_keys(situation, stuck), "groups": groups, **keys}
    listings = [_job_listing(situation, jobs)] if len(jobs) > (job is not None) else []
    return Answer(
        content,
        [*listings, *_stuck_listings(stuck if len(stuck) > (job is not None) else []), *_group_listings(groups)],
    )


def _meant(log: Workload, typed: str) -> tuple[str, set[str]]:
    """The job's name, and that with the ids of its tasks or parts. The log may lack the job, as it does a held one."""
    if not (found := find_job(log, typed)):
        name = typed.strip().partition("_[")[0] or typed
        return name, {name}
    return found.name, {found.name, *map(str, log.jobs["job_id"].take(found.rows).to_pylist())}


def _groups(
    situation: Situation, rows: Ints, seconds: Floats, weights: Floats, user_names: bool
) -> list[dict[str, Any]]:
    waited = situation.moment.time - situation.record.submit[rows]
    columns = {
        "waited": waited,
        "starts_in": seconds[:, 1],
        "starts_in_low": seconds[:, 0],
        "starts_in_high": seconds[:, 2],
    }
    return [
        {"kind": grouping.kind, "name": grouping.names[code], "phrase": grouping.phrase(code), "jobs": len(own)}
        | {"submissions": round(float(weights[own].sum()), 6)}
        | {name: weighted_quantile(values[own], weights[own], 0.5) for name, values in columns.items()}
        for grouping, code, own in answer.groups_of(situation, rows, user_names)
    ]


def _of_all(
    situation: Situation,
    jobs: list[dict[str, Any]],
    stuck: list[Unforecast],
    groups: list[dict[str, Any]],
    weights: Floats | None = None,
) -> list[str]:
    moment, count = situation.moment, len(jobs) + len(stuck)
    where = f"on {printable(moment.log.name)} at {moment.words(moment.time)}"
    if not count:
        return [
            f"No job waits {where}."
            + (" Name an earlier moment with --at, or try --backtest." if moment.is_dump else "")
        ]
    found = [f"{counted(count, 'job')} {'waits' if count == 1 else 'wait'} {where}."]
    if len(jobs) == 1:
        found.append(f"Job {printable(jobs[0]['job_id'])} should start {answer.start_words(situation, jobs[0])}.")
    elif jobs:
        assert weights is not None
        medians = np.array([job["starts_in"] for job in jobs])
        half, most = (duration_words(max(weighted_quantile(medians, weights, share), 60)) for share in (0.5, 0.9))
        arrays = "Counting an array as one, half" if weights.min() < 1 else "Half"
        whom = "of those that can be forecast" if stuck else "of them"
        both = f"{arrays} {whom} should start within {half}, and nine in ten within {most}."
        found.append(f"Nearly all {whom} should start within {most}." if half == most else both)
    named = [own for own in groups if own["kind"] == PARTITION and own["submissions"] >= _FEWEST_NAMED]
    if len(named) > 1 and (slowest := max(named, key=lambda own: own["starts_in"]))["starts_in"] > AT_ONCE:
        found.append(
            f"The {slowest['phrase']} have the longest to go, typically {duration_words(slowest['starts_in'])}."
        )
    if stuck:
        reasons = [
            f"{jobs:,} {PHRASES[reason][jobs > 1]}"
            for reason, jobs in Counter(own.reason for own in stuck).most_common()
        ]
        found.append(f"{counted(len(stuck), 'job')} cannot be forecast: {listed(reasons)}.")
    return found


def _of_one(situation: Situation, job: str, jobs: list[dict[str, Any]], stuck: list[Unforecast]) -> list[str]:
    moment, name, count = situation.moment, printable(job), len(jobs) + len(stuck)
    now = f"At {moment.words(moment.time)}"
    if not count:
        return [f"{now}, job {name} no longer waits: {_fate(situation, job)}."]
    if count > 1:
        found = [f"{now}, {count:,} tasks of job {name} wait."]
        for which, own in (("first", jobs[:1]), ("last", jobs[1:][-1:] * (not stuck))):
            found += [f"The {which} should start {answer.start_words(situation, task)}." for task in own]
        reasons = [
            f"{tasks:,} {PHRASES[reason][tasks > 1]}"
            for reason, tasks in Counter(own.reason for own in stuck).most_common()
        ]
        return [*found, f"{counted(len(stuck), 'task')} cannot be forecast: {listed(reasons)}."] if stuck else found
    if stuck:
        bound = stuck[0].not_before
        later = "" if bound is None else f" It is unlikely to start before {moment.words(bound)}."
        return [f"{now}, the start of job {name} cannot be forecast, because it {PHRASES[stuck[0].reason][0]}.{later}"]
    waited = f"{now}, job {name} has waited for {duration_words(jobs[0]['waited'])}."
    return [waited, f"It should start {answer.start_words(situation, jobs[0])}."]


def _of_task(text: str, task: str) -> str:
    return f"Task {printable(task)} {text.removeprefix('It ')}" if text.startswith("It ") else text


def _fate(situation: Situation, job: str) -> str:
    record, moment = situation.record, situation.moment
    if not len(rows := record.named(_meant(moment.log, job)[1], np.arange(len(record)))):
        raise InputError(
            f"{moment.log.name} has no job {excerpt(job)} that can be replayed and was submitted by "
            f"{moment.words(moment.time)}. Give the id as the log has it, such as 1234 or 1234_7."
        )
    last = rows[-1]
    return f"it started at {moment.words(record.start[last])}" if record.start[last] < np.inf else "it was cancelled"


def _stuck_keys(situation: Situation, stuck: list[Unforecast]) -> list[dict[str, Any]]:
    return [
        {"job_id": job_id, "reason": reason, "text": f"It {PHRASES[reason][0]}."}
        | {"not_before": None if bound is None else situation.moment.iso(bound)}
        for job_id, reason, bound in stuck
    ]


def _job_listing(situation: Situation, jobs: list[dict[str, Any]]) -> Listing:
    moment, has_partitions = situation.moment, any(job["partition"] for job in jobs)
    rows: list[Row] = [
        [
            printable(job["job_id"]),
            *([printable(job["partition"])] if has_partitions else []),
            duration_cell(job["waited"]),
            *([moment.words(moment.time + job["starts_in"])] if moment.has_dates else []),
            *answer.start_cells(job),
        ]
        for job in jobs
    ]
    header = [
        "job",
        *(["partition"] if has_partitions else []),
        "waited",
        *(["likely start"] if moment.has_dates else []),
        *answer.STARTS,
    ]
    return Listing("jobs", "Forecast starts", Table(header, rows))


def _stuck_listings(stuck: list[Unforecast]) -> list[Listing]:
    rows = [[printable(own.job_id), f"It {PHRASES[own.reason][0]}."] for own in stuck]
    return [Listing("not-forecast", "Jobs that cannot be forecast", Table(["job", "why"], rows))] if rows else []


def _group_listings(groups: list[dict[str, Any]]) -> list[Listing]:
    groups, more = answer.largest(groups, "jobs")
    rows: list[Row] = [
        [
            NOUNS[own["kind"]],
            own["name"],
            count_cell(own["jobs"]),
            duration_cell(own["waited"]),
            *answer.start_cells(own),
        ]
        for own in groups
    ]
    legend = f"Each time is the median over the group's jobs, where an array counts as one. {more}".strip()
    return (
        [Listing("groups", "By group", Table(["by", "group", "jobs", "waited", *answer.STARTS], rows), legend)]
        if rows
        else []
    )
