"""Results of other code or other libraries are neither served nor added to."""

import pytest

from orchestrator.reproduction import MEASURING_CODE
from orchestrator.store.store import default_folder
from sweeps.evaluation.tasks import Evaluator
from sweeps.finished.rerun import repeat
from sweeps.loading import load_plan
from sweeps.study import code
from tests.support.projects import TINY, contents, run, study_with
from tests.support.studies import run_here, tables, write_study


@pytest.fixture
def other_code(monkeypatch):
    """Change the engine, as an upgrade would: every wait is then a second longer."""

    def change():
        run = Evaluator.run
        monkeypatch.setattr(code, "_source_digest", lambda also: "other")
        monkeypatch.setattr(Evaluator, "run", lambda *given: (out := run(*given))._replace(values=out.values + 1))

    return change


@pytest.mark.slow
def test_results_of_other_code_are_neither_served_nor_added_to(project, other_code, schedlab, monkeypatch):
    monkeypatch.setattr("orchestrator.output.study_summary.present_study", lambda folder: None)
    study = write_study(project, **TINY, search={"trials": 2})
    old = run(load_plan(study))
    before, waits = contents(old.path), old.trials["train_mean_wait"].to_pylist()
    other_code()
    new = run(load_plan(study))
    assert new.trials["train_mean_wait"].to_pylist() == pytest.approx([wait + 1 for wait in waits], rel=0.1)
    assert new.trials != old.trials
    for command in ([study, "--out", old.path], [old.path]):
        assert "other code: schedlab's code has changed" in schedlab("sweep", *command, status=2).err
    assert "stored scores come from other code" in schedlab("rerun", old.path, "0", "--jobs-out=jobs.csv").err
    schedlab("sweep", old.path, "--out=afresh", "--workers=0")
    assert tables(project.parent / "afresh") == tables(new.path)
    assert contents(old.path) == before

    assert "the whole study runs again" in schedlab("sweep", old.path, "--trials=3", "--workers=0").err
    assert tables(old.path) == tables(run_here(study, project / "whole", {"search.trials": 3}).path)
    (kept,) = old.path.glob("earlier/*")
    assert contents(kept) == {name: content for name, content in before.items() if name.name != ".lock"}


@pytest.mark.parametrize(("library", "matters"), [("numpy", True), ("PyYAML", True), ("jax", False), ("ray", False)])
def test_the_libraries_that_decide_results_are_part_of_a_study(project, monkeypatch, library, matters):
    study, version = study_with(project, "import yaml; return 1"), code.metadata.version
    folder = run(load_plan(study))
    monkeypatch.setattr(code.metadata, "version", lambda name: "99" if name == library else version(name))
    monkeypatch.setattr(code, "library_version", code.library_version.__wrapped__)  # as in a new process
    assert (default_folder(load_plan(study)) != folder.path) == matters
    assert [change.endswith("is now 99") for change in repeat(folder, "0").other_code][:1] == [True] * matters


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        ("sweeps/report/page.py", False),
        ("sweeps/kinds/mix/report.py", False),
        ("sweeps/kinds/mix/run.py", True),
        ("policies/estimates.py", True),
    ],
)
def test_only_code_that_decides_results_counts(tmp_path, monkeypatch, name, matters):
    monkeypatch.setattr(code, "_ROOT", tmp_path)
    digests = set()
    for text in ("one", "two"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        digests.add(code._source_digest.__wrapped__(()))
    assert len(digests) == 1 + matters


@pytest.mark.parametrize("pattern", [*code._NOT_DECIDING, *MEASURING_CODE])
def test_every_listed_source_exists(pattern):
    assert list(code._ROOT.glob(pattern))
