"""The whole answer of a what-if study, which the terminal, the JSON, the page and MLflow all show."""

import json
from functools import cached_property
from typing import Any

from sim_engine import InputError
from sim_engine.base.errors import newer_format
from sweeps.kinds.whatif.campaign import FINDINGS_VERSION
from sweeps.kinds.whatif.capacity import answers as capacity
from sweeps.kinds.whatif.report import sentences
from sweeps.kinds.whatif.report.comparison import Comparison
from sweeps.kinds.whatif.report.groups import Group, groups_of
from sweeps.kinds.whatif.report.pseudonyms import without_names
from sweeps.kinds.whatif.report.replays import stored_replays
from sweeps.questions.trust import Trust
from sweeps.questions.words import duration_words, listed
from sweeps.report.table import printable
from sweeps.stored.folder import FINDINGS, StudyFolder

ANSWER_VERSION = 1

_MEANS = ("jobs_affected", "jobs_rejected", "work_lost", "gpu_work_lost", "work_repeated", "work_left", "gpu_work_left")


class Answer:
    """Users and accounts have pseudonyms, unless `user_names` is true."""

    def __init__(self, folder: StudyFolder, user_names: bool = False) -> None:
        self.folder, self.user_names = folder, user_names
        today, *others = stored_replays(folder)
        self.today = Comparison(today, today)
        self.scenarios = [Comparison(today, own) for own in others]
        self.facts = today.facts(user_names)
        self.trust = Trust.from_content(self.facts["trust"])
        self._warns = not (self.trust.overall and self.trust.overall.is_off)  # else one warning covers all groups
        self.workload = folder.manifest["workloads"][0]
        self.site = printable(self.workload["name"])

    @cached_property
    def groups(self) -> dict[str, list[Group]]:
        return {item.name: groups_of(item, self.user_names) for item in self.scenarios}

    @cached_property
    def searches(self) -> list[tuple[str, Any]]:
        """The key of each search, `headroom` or `purchase`, with what it found."""
        path = self.folder.path / FINDINGS
        try:
            content = json.loads(path.read_bytes())
            if content["version"] > FINDINGS_VERSION:
                raise newer_format(path, content["version"], FINDINGS_VERSION)
            return [(search["key"], search["record"]) for search in content["searches"]]
        except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None

    @cached_property
    def _named(self) -> list[Comparison]:
        """The scenarios of the file, without those that a search has found."""
        return [item for item in self.scenarios if item.name in self.folder.study.changes]  # type: ignore[attr-defined]

    def paragraphs(self) -> list[list[str]]:
        """The sentences that open the answer."""
        found = [capacity.sentences(record, self.user_names) for _, record in self.searches]
        found.append(
            [
                *sentences.of_today(self.today, self.site),
                *sentences.opening(self._named, self.groups, self.user_names, self._warns),
            ]
        )
        made_up = ["The jobs are made up, so this answer describes no real site."] if self.workload["synthetic"] else []
        for place, own in enumerate(found[:-1]):  # searches repeat each other's remarks on the demand
            found[place] = [text for text in own if not any(text in earlier for earlier in found[:place])]
        return [own for own in (*found, [*self.trust.sentences(), *made_up]) if own]

    def description(self, item: Comparison) -> str:
        """What a scenario changes, in words."""
        return item.own.facts(self.user_names).get("description", "")

    def notes_on(self, item: Comparison) -> list[str]:
        """What a scenario assumes, and what became of the jobs that it affects."""
        return item.own.facts(self.user_names).get("notes", [])

    def sentences_on(self, item: Comparison) -> list[str]:
        groups = [] if item.is_same else self.groups[item.name]
        return [*sentences.of_scenario(item), *sentences.of_groups(groups, self._warns)]

    def details_on(self, item: Comparison) -> list[str]:
        """As `sentences_on`, without what the opening and the main table have said."""
        whole = sentences.of_scenario(item)
        in_table = (
            whole[:1] if item.own.is_complete and item.verdict == item.of_mean else []
        )  # any other verdict needs its explanation
        said = whole if item in sentences.told_in_full(self._named) else in_table
        rest = [text for text in self.sentences_on(item) if text not in said or item.own.error]
        return rest or ["No group clearly gains or loses." if item.own.is_complete else "Its replay did not finish."]

    def method(self) -> list[str]:
        """How to read the main table."""
        copies, period = len(self.today.own.rows) - 1, duration_words(self.facts["period"])
        count = self.today.own.of_log("jobs")
        jobs = f"{count:,.0f} job{'s' if count > 1 else ''} of {period}"
        shaken = f", and on {copies} {'copy' if copies == 1 else 'copies'} with slightly moved submit times"
        found = [f"Each scenario was replayed on the log's {jobs}{shaken if copies else ''}."]
        if any(item.own.is_complete and len(item.own.rows) <= copies for item in self.scenarios):
            found.append("A scenario with a very long queue had fewer copies.")
        if self.today.has_intervals:
            found.append("The 95% interval is the range of the change to expect in such a period with similar demand.")
        else:
            found.append("The log is too short for intervals.")
        for record in (capacity.content(own, self.user_names) for key, own in self.searches if key == "purchase"):
            if conditions := capacity.conditions_of(record):
                found.append(f"The rows of the purchases are with {listed(conditions)}, and are compared with today.")
        return [*found, "Users are assumed to submit the same jobs whatever the waits."]

    def figures_of(self, item: Comparison) -> dict[str, Any]:
        """The numbers of today or of a scenario, for JSON."""
        own = item.own
        return {
            "mean_submission_wait": item.mean_wait.content(),
            "p95_submission_wait": item.long_wait.content(),
            "max_wait": item.longest_wait.content(),
            **{metric: item.in_use(metric).content() for metric in ("processors_in_use", "gpus_in_use")},
            **{metric: own.mean(metric) for metric in _MEANS},
            "keeps_up": item.keeps_up,
            "log_replay": {metric: own.of_log(metric) for metric in self.folder.study.headline},
        }

    def content_of(self, item: Comparison) -> dict[str, Any]:
        """A scenario for JSON."""
        return {
            "name": item.name,
            "description": self.description(item),
            "change": item.own.change if self.user_names else without_names(item.own.change),
            "verdict": item.verdict.value,
            "summary": self.sentences_on(item),
            "notes": self.notes_on(item),
            "error": item.own.error,
            "stopped_at": item.own.stop and item.own.stop["stopped_at"],
            "copies": len(item.own.rows),
            "demand_reached": item.own.facts(False).get("demand_reached", []),
            "same_as_today": item.is_same,
            **self.figures_of(item),
            "groups": [group.content() for group in self.groups[item.name]],
        }

    def content(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = [(key, capacity.content(record, self.user_names)) for key, record in self.searches]
        return {
            "version": ANSWER_VERSION,
            "summary": [sentence for paragraph in self.paragraphs() for sentence in paragraph],
            "workload": self.workload["name"],
            "synthetic": self.workload["synthetic"],
            "policy": self.facts["policy"],
            "period": self.facts["period"],
            "copies": len(self.today.own.rows),
            "today": self.figures_of(self.today),
            "scenarios": [*map(self.content_of, self.scenarios)],
            "headroom": [record for key, record in found if key == "headroom"],
            "purchase": next((record for key, record in found if key == "purchase"), None),
            "trust": self.trust.content(),
            "warnings": self.workload["warnings"],
        }
