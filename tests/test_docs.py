"""The manual's examples run, and it explains every key."""

import re
import sys
from pathlib import Path

import pytest

from orchestrator.reference.keys import keys_of
from orchestrator.reference.pages import OTHER_KEYS, pages
from policies.learning.algorithms import AGENTS
from policies.registry import PRESETS, STAGES
from sim_engine.effects.settings import Effects, described_effects
from sweeps.loading import load_plan
from sweeps.study.schema import Study
from tests.support.system import run

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(language):
    found = [
        (name, code) for name, text in PAGES.items() for code in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]
    return [pytest.param(code, id=name) for name, code in found]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    as_policy = ["-m", "orchestrator", "simulate", "generated", "--set=end=2d", "--policy"] * ("@order" in code)
    output = run(sys.executable, *as_policy, "example.py", cwd=tmp_path).stdout
    assert re.search(r"(?m)^mean_wait +\d" if as_policy else r"\d", output), "an example prints what it has found"
    assert not re.search(r"\bnan\b", output)


@pytest.mark.parametrize("code", examples("yaml"))
def test_study_examples(code, tmp_path):
    (tmp_path / "example.yaml").write_text(code)
    assert load_plan(tmp_path / "example.yaml").trials >= 1


@pytest.mark.parametrize("section", [Study, *(section for _, section in OTHER_KEYS.values())])
def test_every_key_has_a_meaning(section):
    assert [key.name for key in keys_of(section) if not key.meaning and key.name not in described_effects()] == []


def built_in(table):
    return {name: item for name, item in table.items() if Path(item.source).is_relative_to(ROOT / "policies")}


def test_every_parameter_has_a_meaning():
    kinds = [kind for table in STAGES.values() for kind in built_in(table).values()]
    assert [(kind.name, item.name) for kind in kinds for item in kind.parameters if not item.meaning] == []


def test_every_effect_agent_and_stage_is_in_the_manual():
    wanted = {
        "effects.md": list(Effects.model_fields),
        "agents.md": list(AGENTS),
        "policies.md": [name for table in (PRESETS, *STAGES.values()) for name in built_in(table)],
    }
    for page, names in wanted.items():
        code = " ".join(re.findall(r"`([^`\n]+)`", PAGES[page]))
        assert [name for name in names if not re.search(rf"\b{re.escape(name)}(?!\w)", code)] == [], page


def test_the_reference_is_that_of_the_code():
    stored = {path.name: path.read_text() for path in ROOT.glob("docs/reference/*")}
    assert stored == pages(), "run: make reference"


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                assert anchor in [line.lstrip("# ").lower().replace(" ", "-") for line in path.read_text().splitlines()]
