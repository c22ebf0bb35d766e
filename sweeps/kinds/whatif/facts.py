"""What the replay of the log itself records for the answer, once with pseudonyms and once with names."""

from collections.abc import Callable
from typing import Any

from sweeps.questions.breakdown import breakdown, submission_weights
from sweeps.questions.trust import Trust
from sweeps.scenarios.change import Change
from sweeps.scenarios.description import describe
from sweeps.scenarios.today import SAME_AS_TODAY, Today
from sweeps.scenarios.waits import JobWaits


def _both_ways(key: str, value: Callable[[bool], Any]) -> dict[str, Any]:
    return {key: value(False), f"{key}_named": value(True)}


def facts_of_scenario(today: Today, change: Change) -> dict[str, Any]:
    unit = "node" if today.machine.nodes else "processor"
    remarks = [text for text in today.review(change) if text != SAME_AS_TODAY]
    notes = [*today.apply(change).affected.sentences(), *remarks]
    description = _both_ways("description", lambda named: describe(change, named, unit))
    return {"notes": notes, "demand_reached": list(today.apply(change).reached), **description}


def facts_of_today(today: Today, doubts: list[str], waits: JobWaits, period: float) -> dict[str, Any]:
    jobs, by_row = today.jobs, waits.by_row(len(today.jobs))
    groupings = {named: breakdown(jobs, named) for named in (False, True)}

    def groups(named: bool) -> list[tuple[str, str, str]]:
        return [(own.kind, name, own.phrase(at)) for own in groupings[named] for at, name in enumerate(own.names)]

    return {
        "policy": today.policy.name,
        "period": period,
        "has_arrays": bool((submission_weights(jobs) < 1).any()),
        **_both_ways("groups", groups),
        **_both_ways("trust", lambda named: Trust.of(jobs, by_row, groupings[named], doubts).content()),
    }
