"""What a report says of the replicas behind its scores and its intervals."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sim_engine.base.units import format_duration
from sweeps.report.entries import Results
from sweeps.report.table import some_of
from sweeps.report.words import listed

_METHODS = {"blocks": "shuffling blocks of time", "users": "shuffling each user's weeks", "shaking": "shaking arrivals"}
_WITHOUT = {
    "search": "its training period cannot be resampled, so its training scores are those of its real history",
    "verdict": "its {} cannot be resampled, so its intervals come from blocks of one replay's jobs",
}


def _records(results: Results, use: str) -> dict[str, Mapping[str, Any]]:
    return {name: own["ensemble"][use] for name, own in results.workloads.items() if use in own.get("ensemble", {})}


def searched(results: Results) -> list[Mapping[str, Any]]:
    """How each workload that has search replicas was resampled."""
    return [record for record in _records(results, "search").values() if record["replicas"]]


def _range(seconds: Iterable[float]) -> str:
    ordered = sorted(seconds)
    return " to ".join(dict.fromkeys(map(format_duration, (ordered[0], ordered[-1]))))


def scoring_sentences(results: Results) -> Iterator[str]:
    """What the training scores are, and how the reported period was resampled."""
    if records := searched(results):
        methods = listed([_METHODS[name] for name in dict.fromkeys(records[0]["method"])], "or")
        yield (
            f"Training scores are geometric means over {records[0]['replicas']} replicas of the training period, which "
            f"last {_range(own['length'] for own in records)} and are made by {methods}. So a maximum there is that "
            "of a typical replica. Held-out scores are those of the real history."
        )
    if resampled := list(results.resampled.values()):
        yield (
            f"The {resampled[0].replicas} replicas behind the verdicts are as long as the "
            f"{results.phrase(results.period)}, and are drawn from it in blocks of "
            f"{_range(own.block for own in resampled)}."
        )


def resampling_notes(results: Results) -> Iterator[str]:
    """A note on totals that were scored on replicas, and one for each reason for which workloads have none."""
    if (records := searched(results)) and (totals := results.study.totals):
        yield (
            f"Training scores of {listed(totals)}, and any bounds on them, are those of a replica that lasts "
            f"{_range(own['length'] for own in records)} and has unmeasured jobs around it. For those of the whole "
            "training period, set ensemble.search to 0."
        )
    for use, consequence in _WITHOUT.items():
        by_reason: dict[str, list[str]] = {}
        for name, record in _records(results, use).items():
            if not record["replicas"]:
                by_reason.setdefault(record["why_not"], []).append(name)
        for reason, names in by_reason.items():
            yield f"{some_of(names)}: {consequence.format(results.phrase(results.period))} ({reason})."
