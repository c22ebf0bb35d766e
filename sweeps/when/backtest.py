"""Forecasts at many moments of a log, each made from what was known then, beside the starts that followed."""

from typing import Any, NamedTuple

import numpy as np

from sim_engine import InputError
from sim_engine.native import Floats
from sweeps.questions.breakdown import NOUNS
from sweeps.questions.words import duration_words, listed, share_words
from sweeps.report.table import Cell, Row, Table, count_cell, printable
from sweeps.when import answer
from sweeps.when.answer import Answer, Listing, duration_cell
from sweeps.when.checks import Cases, Checks
from sweeps.when.correction import Correction
from sweeps.when.draws import SHARES
from sweeps.when.forecaster import Forecaster
from sweeps.when.record import Record
from sweeps.when.scores import GOOD, POOR, UNCHECKED, Score, is_decided, trust_sentences
from sweeps.when.situation import Moment, Situation

FORECAST = "forecast"
METHODS = {
    FORECAST: "this forecast",
    "replays": "the replays, uncorrected",
    "limits": "every job runs to its limit",
    "recent_waits": "the waits of recent jobs",
    "as_long_again": "as long again as so far",
}

_WITHOUT_RANGE = ("limits", "as_long_again")
_LEAD_IN = 0.1  # of the log, from which the first forecasts learn
_RECENT = 1000  # jobs
_MOST_NAMED = 3


class Tried(NamedTuple):
    """The forecasts of a backtest that the log can judge."""

    checks: Checks
    methods: dict[str, Floats]  # per job: the low end, the median and the high end

    def score(self, method: str = FORECAST, which: Any = slice(None)) -> Score:
        score = Score.of(self.checks.only(which), self.methods[method][which])
        return (
            score._replace(coverage=np.nan, early=np.nan, late=np.nan, width=np.nan)
            if method in _WITHOUT_RANGE
            else score
        )


def try_forecasts(
    record: Record, forecaster: Forecaster, since: float, until: float, moments: int, is_of_new_jobs: bool
) -> Tried:
    """Each forecast is corrected by the same checks that it would have had at its moment."""
    past = forecaster.past(record, is_of_new_jobs, with_plans=True)
    parts, methods = list[Cases](), {name: [np.zeros((0, 3))] for name in METHODS}
    for moment in sorted(past.moments(since, until, 2 * moments)[:moments]):
        if not len((cases := past.forecast_at(moment)[0]).row):
            continue
        known = record.at(moment)
        found = (
            forecaster.correction(is_of_new_jobs)(past.checks_at(known)).applied(cases),
            Correction().applied(cases),
            past.plans[moment][:, None],
            _by_recent_waits(known, cases.waited),
            cases.waited[:, None],
        )
        is_kept = record.cancelled[cases.row] == np.inf
        parts.append(cases.only(is_kept))
        for own, seconds in zip(methods.values(), found, strict=True):
            own.append(np.broadcast_to(seconds, (len(is_kept), 3))[is_kept])
    checks, joined = (
        Checks.of(Cases.joined(parts), record, record.time),
        {name: np.concatenate(own) for name, own in methods.items()},
    )
    decided = is_decided(checks, joined[FORECAST])
    return Tried(checks.only(decided), {name: seconds[decided] for name, seconds in joined.items()})


def _by_recent_waits(known: Record, waited: Floats) -> Floats:
    """The quantiles of what was left for the latest jobs that waited at least as long. Without any, as long again."""
    started = np.flatnonzero(known.start < np.inf)[-_RECENT:]
    waits = np.sort(known.start[started] - known.submit[started])
    longer = [waits[np.searchsorted(waits, own) :] - own for own in waited.tolist()]
    return np.array([np.quantile(left if len(left) else own, SHARES) for left, own in zip(longer, waited, strict=True)])


def backtest_answer(
    moment: Moment, forecaster: Forecaster, since: str | None, moments: int, user_names: bool
) -> Answer:
    """The log counts up to `moment`."""
    moment = moment.for_backtest()
    situation = moment.placed(is_for_backtest=True)
    record, last = situation.record, float(situation.record.submit[-1])
    first = record.began + _LEAD_IN * (last - record.began) if since is None else moment.time_of(since, "--since")
    if since is not None and first >= last:
        raise InputError(f"--since lies after the last submission, at {moment.words(last)}. Give an earlier time.")
    waiting, new = (try_forecasts(record, forecaster, first, last, moments, is_new) for is_new in (False, True))
    groups = [
        {
            "kind": grouping.kind,
            "name": grouping.names[code],
            "phrase": grouping.phrase(code),
            **waiting.score(which=own).content(),
        }
        for grouping, code, own in answer.groups_of(situation, waiting.checks.cases.row, user_names)
    ]
    period = f"{printable(moment.log.name)} from {moment.words(min(first, last))} to {moment.words(last)}"
    content = answer.heading(situation, forecaster, _sentences(situation, period, waiting, new, groups))
    content |= {
        "since": moment.iso(min(first, last)),
        "until": moment.iso(last),
        **_scores(waiting),
        "new_jobs": _scores(new),
        "groups": groups,
    }
    content |= {"is_reliable": waiting.score().verdict == GOOD and not situation.doubts, "doubts": situation.doubts}
    titles = {"waiting": "Jobs that were waiting", "new": "Jobs at their submission"}
    listings = [
        _method_listing(name, title, own)
        for (name, title), own in zip(titles.items(), (waiting, new), strict=True)
        if len(own.checks.actual)
    ]
    return Answer(content, [*listings, *_group_listings(groups)])


def _scores(tried: Tried) -> dict[str, Any]:
    others = {name: tried.score(name).content() for name in METHODS if name != FORECAST}
    keys = ("coverage", "median_error", "median_width")
    return tried.score().content() | {
        "baselines": {name: {key: own[key] for key in keys} for name, own in others.items()}
    }


def _sentences(
    situation: Situation, period: str, waiting: Tried, new: Tried, groups: list[dict[str, Any]]
) -> list[str]:
    score = waiting.score()
    if score.verdict == UNCHECKED:
        found = [f"Too few jobs waited on {period} to judge the forecasts for waiting jobs."]
    else:
        tried = f"In {score.forecasts:,} forecasts for jobs that waited at {score.moments:,} moments on {period}"
        errors = {name: waiting.score(name).error for name in METHODS if name not in (FORECAST, "replays")}
        best = min(errors, key=errors.__getitem__)
        rule = f'The best simple rule, "{METHODS[best]}", was off by {duration_words(errors[best])}.'
        found = [*score.sentences(tried), f"A range was typically {duration_words(score.width)} wide. {rule}"]
    if score.verdict == GOOD and (
        poor := sorted((own for own in groups if own["verdict"] == POOR), key=lambda own: -own["forecasts"])
    ):
        found.append(f"The ranges held under 70% for {listed([own['phrase'] for own in poor[:_MOST_NAMED]])}.")
    if (of_new := new.score()).verdict != UNCHECKED:
        held, error = share_words(of_new.coverage), duration_words(of_new.error)
        figures = f"held {held} of the starts, and the median was off by {error}"
        found.append(f"For {of_new.forecasts:,} jobs at their submission, the ranges {figures}.")
    return [*found, *trust_sentences(None, situation.doubts)]


def _cells(score: dict[str, Any]) -> list[Cell]:
    shares = (
        Cell(score[key], "-" if np.isnan(score[key]) else f"{score[key]:.0%}") for key in ("coverage", "early", "late")
    )
    return [duration_cell(score["median_error"]), *shares, duration_cell(score["median_width"])]


_HEADER = ["error", "in range", "early", "late", "width"]


def _method_listing(name: str, title: str, tried: Tried) -> Listing:
    rows: list[Row] = [
        [words, *_cells(tried.score(method).content())]
        for method, words in METHODS.items()
        if (name, method) != ("new", "as_long_again")
    ]
    legend = '"error" and "width" are medians. "early" and "late" are the starts before and after the 80% range.'
    return Listing(name, title, Table(["method", *_HEADER], rows), legend if name == "waiting" else "")


def _group_listings(groups: list[dict[str, Any]]) -> list[Listing]:
    groups, more = answer.largest(groups, "forecasts")
    rows: list[Row] = [[NOUNS[own["kind"]], own["name"], count_cell(own["forecasts"]), *_cells(own)] for own in groups]
    return (
        [Listing("groups", "Waiting jobs by group", Table(["by", "group", "tried", *_HEADER], rows), more)]
        if rows
        else []
    )
