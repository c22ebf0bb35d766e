"""What MLflow shows of a what-if study: one run, with a child run for today and for each scenario."""

import json
from pathlib import Path
from typing import Any, cast

from orchestrator.tracking.views import NOTE, RunView, StudyView
from sim_engine.base.overrides import flatten
from sweeps.kinds.whatif.report.answer import Answer
from sweeps.kinds.whatif.report.pseudonyms import without_names
from sweeps.kinds.whatif.report.reporter import WhatIfReporter, section_name
from sweeps.stored import folder as layout


class WhatIfView(StudyView):
    @property
    def _answer(self) -> Answer:
        return cast(WhatIfReporter, self._reporter).answer()

    def _study(self) -> RunView:
        answer, study = self._answer, self._results.study
        site = without_names(study.model_dump(mode="json", exclude_defaults=True)["site"])
        params = {"workloads": self._reporter.subject, "seed": study.seed, "copies": len(answer.today.own.rows)}
        params |= flatten({"site": site})
        notes = "\n\n".join([*map(" ".join, answer.paragraphs()), *self._reporter.notes()])
        tags = {"kind": "study", "folder": str(answer.folder.path.resolve()), NOTE: notes}
        entry, name = f"study in {self.experiment}", f"{study.name} on {self._reporter.subject}"
        return self._view(entry, name, params, {"scenarios": len(answer.scenarios)}, tags, artifacts=self._artifacts())

    def children(self) -> list[RunView]:
        answer, views = self._answer, []
        for number, item in enumerate([answer.today, *answer.scenarios]):
            content = answer.content_of(item) if number else answer.figures_of(item)
            params = {f"change.{key}": value for key, value in content.get("change", {}).items()}
            tags = {"kind": "scenario" if number else "baseline", "verdict": content.get("verdict")}
            notes = [content.get("description"), *(" ".join(content.get(key, ())) for key in ("summary", "notes"))]
            tags |= {"error": item.own.error, NOTE: "\n\n".join(filter(None, notes))}
            groups = self._reported / layout.TABLES / f"{section_name(number, item.name)}.csv"
            artifacts = [(groups, "")] if groups.exists() else []
            more = {"status": "FAILED" if item.own.error else "FINISHED", "artifacts": artifacts}
            views.append(self._view(f"scenario {item.name}", item.name, params, _metrics(content), tags, **more))
        return views

    def trials(self) -> list[RunView]:
        return []

    def _artifacts(self) -> list[tuple[Path, str]]:
        """The study's keys may name people, and so may its command line. Its tables hold those keys too."""
        content = {key: value for key, value in self._results.folder.manifest.items() if key != "command"}
        manifest = self.scratch / layout.MANIFEST
        manifest.write_text(json.dumps(content | {"study": without_names(content["study"])}, indent=2))
        files = [self._reported / layout.REPORT, self._reported / layout.ANSWER, manifest]
        return [(file, "") for file in files if file.exists()] + self._figures_and_tables()


def _metrics(content: dict[str, Any]) -> dict[str, float]:
    numbers = flatten({key: value for key, value in content.items() if key != "change"})
    return {
        key.removesuffix(".value"): float(value) for key, value in numbers.items() if isinstance(value, int | float)
    }
