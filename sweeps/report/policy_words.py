"""A trial in the words of a sentence: what it does, and with which settings."""

from collections.abc import Mapping
from typing import Any

from policies.registry import ROLES
from policies.stage_settings import DEFAULT_STAGES
from sweeps.report.entries import Entry
from sweeps.report.summary import param_cell
from sweeps.report.table import some_of
from sweeps.report.words import listed

_MOST_SETTINGS = 12
_ORDERS = {
    **{"fcfs": "in the order of their arrival", "sjf": "shortest first", "ljf": "longest first"},
    **{"smallest-area": "smallest first", "random": "in a random order", "deadline": "by virtual deadlines"},
    **dict.fromkeys(("weighted", "pbs"), "by a weighted score of their wait, length and size"),
    **{"wfp3": "by the WFP3 score", "f1": "by the F1 score", "multifactor": "by Slurm's multifactor priority"},
}
_BACKFILLING = {
    **{"easy": "EASY backfilling", "conservative": "conservative backfilling", "none": "no backfilling"},
    **{"slurm": "Slurm's backfilling", "first-fit": "no reservations", "agent": "a trained agent"},
    "deadline": "backfilling that lets brief jobs go first",
}


def policy_words(settings: Mapping[str, Any]) -> str:
    """What a policy does. It is empty for the settings of another simulator.

    Example:
        >>> policy_words({"estimate": "last-two", "order": "sjf", "backfill": "easy"})
        'takes jobs shortest first, with EASY backfilling and the estimate stage last-two'
    """
    if not settings.keys() >= DEFAULT_STAGES.keys():
        return ""
    order, backfill = settings["order"], settings["backfill"]
    parts = [_BACKFILLING.get(backfill, f"the backfill stage {backfill}")]
    for role in ROLES:
        if role not in ("order", "backfill") and settings.get(role) != DEFAULT_STAGES.get(role):
            parts.append("short test runs" if role == "test_runs" else f"the {role} stage {settings[role]}")
    return f"takes jobs {_ORDERS.get(order, f'by the order {order}')}, with {listed(parts)}"


def params_text(trial: Entry) -> str:
    """The values that the search chose, to three digits."""
    cells = {key: param_cell(trial, key) for key in trial.params}
    texts = [f"{key}={cell if isinstance(cell, str) else cell.text.replace(',', '')}" for key, cell in cells.items()]
    return some_of(texts, most=_MOST_SETTINGS)
