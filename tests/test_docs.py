"""The manual's examples run, its links lead somewhere, and it explains every key."""

import doctest
import inspect
import re
import sys
from pathlib import Path

import pytest

import schedlab
from orchestrator.output.key_descriptions import keys_of
from orchestrator.reference.keys import study_keys
from orchestrator.reference.pages import OTHER_KEYS, pages
from policies.learning.algorithms import AGENTS, ALGORITHMS
from policies.learning.environment import SchedulingEnv
from policies.learning.vector_environment import SchedulingVectorEnv
from policies.registry import FEATURES, PRESETS, REWARDS, STAGES
from sim_engine.effects.registry import EFFECTS
from sweeps.loading import load_plan
from tests.support.system import run

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
# Other tests follow these from start to end.
TUTORIALS = ("write-a-policy.md", "train-an-agent.md", "tune-a-site.md", "decide-a-purchase.md")
MODEL_HEADINGS = ["Example", "How it works", "Settings", "Outputs", "Limits", "Sources"]
PUBLIC = {name: getattr(schedlab, name) for name in schedlab.__all__}
PUBLIC = {name: item for name, item in PUBLIC.items() if inspect.isfunction(item) or inspect.isclass(item)}


def examples(language):
    for name, text in PAGES.items():
        for code in re.findall(rf"```{language}\n(.*?)```", text, re.S) if not name.endswith(TUTORIALS) else ():
            yield pytest.param(code, id=name)


@pytest.mark.slow
@pytest.mark.parametrize("code", list(examples("python")))
@pytest.mark.slow
def test_python_examples(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    is_policy = re.search(r"(?m)^@(schedlab\.)?(order|estimate|backfill)\b", code) and "print(" not in code
    command = ["-m", "orchestrator", "simulate", "generated", "--set=end=2d", "--policy"] if is_policy else []
    output = run(sys.executable, *command, "example.py", cwd=tmp_path).stdout
    assert re.search(r"(?m)^mean_wait +\d" if is_policy else r"\d", output), "an example prints what it has found"
    assert not re.search(r"\bnan\b", output)


@pytest.mark.parametrize("code", list(examples("yaml")))
def test_study_examples(code, tmp_path):
    (tmp_path / "example.yaml").write_text(code)
    assert load_plan(tmp_path / "example.yaml").trials >= 1


def test_users_pages_import_only_the_front_door():
    for name, text in PAGES.items():
        if not name.startswith("docs/developing"):
            assert not re.search(r"(?m)^(from|import) (sim_engine|policies|sweeps|orchestrator)\b", text), name


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if inspect.isfunction(item)])
def test_a_public_function_explains_each_argument_and_has_an_example(name):
    arguments, _, example = inspect.getdoc(PUBLIC[name]).partition("Args:")[2].partition("Example:")
    explained = re.findall(r"\w+", " ".join(re.findall(r"(?m)^    (\S[^:]*):", arguments.partition("\n\n")[0])))
    assert explained == list(inspect.signature(PUBLIC[name]).parameters)
    assert ">>>" in example


@pytest.mark.parametrize(
    "item", [schedlab, *PUBLIC.values(), SchedulingEnv, SchedulingVectorEnv], ids=lambda item: item.__name__
)
def test_the_examples_in_docstrings(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = [(table, dict(table)) for table in (PRESETS, FEATURES, REWARDS, *STAGES.values())]
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(item, globs={}):
        runner.run(example)
    for table, entries in before:  # an example may register a stage
        table.clear()
        table.update(entries)
    assert runner.failures == 0


def test_every_key_has_a_meaning():
    sections = [*(section for _, section in OTHER_KEYS.values()), *(item.recipe for item in ALGORITHMS.values())]
    keys = [*study_keys(), *(key for section in sections for key in keys_of(section))]
    assert [key.name for key in keys if not key.meaning and key.name not in (*EFFECTS, "algorithm")] == []


def built_in(table):
    return {name: item for name, item in table.items() if Path(item.source).is_relative_to(ROOT / "policies")}


def test_every_parameter_has_a_meaning():
    kinds = [kind for table in STAGES.values() for kind in built_in(table).values()]
    assert [(kind.name, item.name) for kind in kinds for item in kind.parameters if not item.meaning] == []


def test_every_effect_agent_and_stage_is_in_the_manual():
    text = " ".join(text for name, text in PAGES.items() if name.startswith(("docs/guide", "docs/models")))
    code = " ".join(re.findall(r"`([^`\n]+)`", text))
    names = [*EFFECTS, *AGENTS, *(name for table in (PRESETS, *STAGES.values()) for name in built_in(table))]
    assert [name for name in names if not re.search(rf"\b{re.escape(name)}(?!\w)", code)] == []


@pytest.mark.parametrize("name", [name for name in PAGES if name.startswith("docs/models/")])
def test_the_pages_of_models_have_the_same_headings(name):
    assert re.findall(r"(?m)^## (.*)", PAGES[name]) == MODEL_HEADINGS


def test_the_reference_is_that_of_the_code():
    assert [name for name, text in pages().items() if PAGES[f"docs/reference/{name}"] != text] == [], "make reference"


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def is_broken(path, anchor):
    return not path.exists() or (anchor and anchor not in anchors(path))


def test_links_lead_somewhere():
    links = [
        (ROOT / name, *link) for name, text in PAGES.items() for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text)
    ]
    assert [
        (page.name, target, anchor)
        for page, target, anchor in links
        if is_broken(page.parent / target if target else page, anchor)
    ] == []


def test_the_pages_that_the_code_names_exist():
    sources = [
        path for top in ("sim_engine", "policies", "sweeps", "orchestrator") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    text = " ".join(path.read_text() for path in [*sources, *ROOT.glob("conf/**/*.yaml")])
    assert [
        link for link in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", text) if is_broken(ROOT / link[0], link[1])
    ] == []


def test_the_files_that_the_developers_pages_name_exist():
    text = " ".join(text for name, text in PAGES.items() if name.startswith(("docs/developing", "docs/architecture")))
    paths = re.findall(r"`((?:sim_engine|policies|sweeps|orchestrator|tests|benchmarks)/[a-z_/.]*)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_table_of_contents_leads_to_every_page():
    linked = {f"docs/{target}" for target in re.findall(r"\]\(([^)#]+)", PAGES["docs/README.md"])}
    assert [name for name in PAGES if name.startswith("docs/") and name not in {*linked, "docs/README.md"}] == []
