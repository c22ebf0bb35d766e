"""The paragraph on the recommended trial, with which the terminal and the report open."""

import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sweeps.report.contrasts import SAME, Contrast, contrast
from sweeps.report.entries import Entry, Results, successful
from sweeps.report.policy_words import params_text, policy_words
from sweeps.report.statistics import LEVEL
from sweeps.report.table import format_number, metric_cell
from sweeps.report.verdict_words import change_words, method_words, standing_sentences
from sweeps.report.words import listed, metric_words, shown
from sweeps.report.work_report import assumption_notes
from sweeps.study.schema.study import Constraint


class Recommendation(NamedTuple):
    trial: Entry
    text: str  # it ends in a colon, and the command follows
    command: str
    contrasts: list[tuple[Results, Contrast]]  # on the objectives against each baseline, at each point of the axes
    keeps_constraints: bool | None  # in the reported period; None if there are none, or they cannot be checked

    @property
    def paragraph(self) -> str:
        return f"{self.text} {self.command}"

    def content(self) -> dict[str, Any]:
        """As plain data."""
        return {
            "trial": self.trial.row["trial"],
            "params": self.trial.params,
            "settings": self.trial.settings,
            "feasible": self.trial.row["feasible"],
            "keeps_constraints": self.keeps_constraints,
            "level": LEVEL,
            "comparisons": [
                ({"point": dict(own.point)} if own.where else {}) | item.content() for own, item in self.contrasts
            ],
            "text": self.text,
            "command": self.command,
        }


def recommendation(results: Results, subject: str, folder: Path) -> Recommendation | None:
    """It is None if the study has no trial to show.

    Args:
        results: The whole study.
        subject: What it ran on.
        folder: How the command should name the study's folder.
    """
    if not (trial := results.recommended):
        return None
    sentences, found, kept = list(_what_it_is(results, trial)), list[tuple[Results, Contrast]](), None
    if trial.row["error"]:
        sentences.append(f"It failed in the {results.phrase(results.period)}, so it cannot be relied on.")
    else:
        rivals = [entry for entry in successful(results.baselines) if not results.conditions(entry)]
        found = [
            (own, contrast(own, trial, rival, metric))
            for own in (results.points or [results] if results.workloads else ())
            for rival in rivals
            for metric in results.objectives
        ]
        sentences += _how_it_compares(results, subject, found) if found else [_its_scores(results, trial, subject)]
        kept, sentence = _on_constraints(results, trial)
        sentences += [sentence, *assumption_notes(results, [trial], are_named=False)]
    if results.study.space:
        sentences.append(f"The search chose {params_text(trial)}.")
    path = f"./{folder}" if str(folder).startswith("-") else str(folder)
    command = shlex.join(["schedlab", "rerun", path, str(trial.row["trial"])])
    return Recommendation(trial, " ".join([*filter(None, sentences), "To replay it:"]), command, found, kept)


def _what_it_is(results: Results, trial: Entry) -> Iterator[str]:
    study, words, count = results.study, policy_words(trial.settings), len(results.folder.trials)
    if not study.space:
        name = "The study's policy" if trial.label == "this study" else f"The study's only trial, {trial.label},"
        yield f"{name} {words or 'ran with the settings of the study'}."
        yield "" if trial.row["feasible"] else f"It is not feasible: in training it {_fault(results, trial)}."
        return
    if trial.row["feasible"]:
        basis = "on training data alone" if study.has_held_out else "on the same data that it is judged on"
        yield f"Trial {trial.row['trial']} is recommended, chosen from {count:,} {basis}."
    else:
        yield (
            f"No trial is feasible. Trial {trial.row['trial']} comes closest, and is recommended only for that: in "
            f"training it {_fault(results, trial)}."
        )
    yield words and f"It {words}."


def _fault(results: Results, trial: Entry) -> str:
    return "runs less work than the baselines" if results.ran_less[trial.row["trial"]] else "breaks a constraint"


def _its_scores(results: Results, trial: Entry, subject: str) -> str:
    """For a study without baselines, or of another simulator, whose own sections judge the differences."""
    if results.points:
        return "There is no baseline to compare it with."

    def scores(entry: Entry) -> list[str]:
        return [metric_cell(metric, entry.score(results.period, metric.name)).text for metric in metrics]

    metrics, reference = [results.study.metrics[name] for name in results.objectives], results.reference
    own = listed([f"{metric_words(metric)} is {text}" for metric, text in zip(metrics, scores(trial), strict=True)])
    sentence = f"In the {results.phrase(results.period)} on {subject}, its {own}"
    if not reference:
        return f"{sentence}. There is no baseline to compare it with."
    return f"{sentence}, against {listed(scores(reference))} for {reference.label}. These scores alone are no verdict."


def _how_it_compares(results: Results, subject: str, found: Sequence[tuple[Results, Contrast]]) -> Iterator[str]:
    metrics, items = results.study.metrics, [item for _, item in found]
    history = "real held-out history" if results.study.has_held_out else "real history"
    logs, first = len(found[0][0].workloads), items[0].baseline
    where = f"the {history} of {subject if logs == 1 else f'{logs} logs, by the geometric mean'}"
    changes = (
        change_words([item for item in items if (item.baseline, item.metric) == (first, metric)], metrics[metric])
        for metric in results.objectives
    )
    figures = listed([f"its {text}" for text in changes if text])
    yield f"On {where}, against {shown(first)}, {figures}." if figures else f"It was replayed on {where}."
    if given := [item for item in items if not math.isnan(item.interval.low) and item.verdict != SAME]:
        yield f"The {LEVEL:.0%} intervals come from {method_words(given)}."
    yield from standing_sentences(items, metrics)


def _on_constraints(results: Results, trial: Entry) -> tuple[bool | None, str]:
    """Whether the trial keeps the constraints in the reported period, by the rule of the search, and a sentence."""
    if not (constraints := results.study.constraints):
        return None, ""
    checks = [_checked(results, trial, constraint) for constraint in constraints]
    noun = "the constraint" if len(constraints) == 1 else f"all {len(constraints)} constraints"
    if broken := [text for holds, text in checks if holds is False]:
        noun = "a constraint" if len(broken) == 1 else "constraints"
        return False, f"It broke {noun} in that period: {listed(broken)}."
    if any(holds is None for holds, _ in checks):
        return None, "Its constraints cannot be checked in that period, because a score is missing."
    return True, f"It kept {noun} in that period" + (f": {checks[0][1]}." if len(checks) == 1 else ".")


def _checked(results: Results, trial: Entry, constraint: Constraint) -> tuple[bool | None, str]:
    """Whether one constraint holds at every point, and its tightest case in words."""
    metric, period, cases = results.study.metrics[constraint.metric], results.period, []
    for own in results.points or [results]:
        value, scale = own.here(trial).score(period, metric.name), 1.0
        if constraint.relative_to is not None:
            rival = next(entry for entry in own.baselines if entry.label == constraint.relative_to)
            value, scale = own.ranked([trial, rival], period, [metric.name])[:, 0].tolist()
        for sign, bound in ((-1, constraint.min), (1, constraint.max)):
            if bound is not None:
                excess = sign * (value - bound * scale) / (abs(bound * scale) or 1)
                cases.append((excess, value, scale, sign, bound, own.where))
    if np.isnan([case[0] for case in cases]).all():
        return None, ""
    excess, value, scale, sign, bound, where = cases[int(np.nanargmax([case[0] for case in cases]))]
    amount, limit = (metric_cell(metric, number).text for number in (value, bound))
    if constraint.relative_to is not None:
        ratio = f"{format_number(value / scale)} times that of" if scale else f"{amount} against 0 for"
        amount, limit = f"{ratio} {constraint.relative_to}", f"{bound:g}"
    text = f"its {metric_words(metric)} is {amount}{where and f' at {where}'}"
    return excess <= 0, f"{text}, where at {'most' if sign > 0 else 'least'} {limit} is allowed"
