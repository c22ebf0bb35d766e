"""Figures and LaTeX tables as a paper needs them."""

import re
import shutil
import subprocess
from contextlib import nullcontext

import numpy as np
import pytest
from matplotlib.text import Text

from orchestrator.driver import run_study
from orchestrator.execution.executor import InProcess
from sim_engine.effects.registry import BUILT_IN_METRICS
from sweeps.finished.report import report_sections
from sweeps.kinds.registry import reporter_for
from sweeps.loading import load_plan
from sweeps.report.entries import Results
from sweeps.report.style import house_style, render
from sweeps.report.summary import front_table
from sweeps.report.table import Table, metric_cell
from sweeps.report.words import metric_words
from tests.support.studies import write_study

PLUGIN = """
from typing import Annotated
from schedlab import Duration, metric, order

@order(compiled=False)
def aged(job, half_life: Annotated[Duration, "The half-life of a wait."] = 60, size_weight: float = 0):
    return job.limit * job.size**size_weight * 0.5 ** min(job.wait / half_life, 50)

@metric
def wait_spread(jobs):
    return float(jobs["wait"].to_numpy().std())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("print")
    (place / "own.py").write_text(PLUGIN)
    space = {"order.half_life": {"low": "1h", "high": "9d", "log": True}, "order.size_weight": {"low": -1, "high": 1}}
    baselines = ["easy", {"name": "sjf", "label": "50% & [more] #1 $\\frac{"}]
    keys = {"plugins": "own.py", "policy": {"order": "aged"}, "space": space, "baselines": baselines, "periods": None}
    plan = load_plan(write_study(place, **keys))
    folder = run_study(plan, place / "out", lambda: nullcontext(InProcess(plan)))
    plan.plugins[0].uninstall()  # the report must do without it
    return folder


@pytest.fixture(scope="module")
def sections(folder):
    with house_style():
        return report_sections(reporter_for(folder))


@pytest.mark.slow
def test_figures_have_the_width_and_the_fonts_of_a_paper(sections):
    figures = {section.name: section.figure for section in sections if section.figure}
    for figure in figures.values():
        texts = [text for text in figure.findobj(Text) if text.get_text()]
        assert figure.get_figwidth() in (3.3, 7)
        assert all(7 <= text.get_fontsize() <= 9 for text in texts)
        assert [text.get_text() for text in texts if re.search(r"[a-z][_.][a-z]", text.get_text())] == []
    with house_style():
        pdf = render(figures["importance"], "pdf")
    assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)
    assert figures["importance"].legends[0].get_window_extent().x0 >= 0


@pytest.mark.slow
def test_picks_have_names_and_parameters_have_units(folder):
    results = Results(folder)
    table = front_table(results, results.front, ["train"])
    header, rows, _ = table.printed()
    by_name = {row[0].text: trial for row, trial in zip(rows, results.front, strict=False)}
    for name, metric in (("lowest slowdown", "mean_bounded_slowdown"), ("lowest maximum wait", "max_wait")):
        best = min(results.front, key=lambda trial, metric=metric: trial.score("train", metric))
        assert by_name[f"{name} (trial {best.row['trial']})"] == best
    assert re.fullmatch(r"Half-life of a wait \((h|days)\), Order size weight", ", ".join(header[-2:]))
    assert "Wait spread" in header
    assert re.match(r"policy,mean_bounded_slowdown,.*order.half_life,order.size_weight\ntrial \d+,", table.csv())


def test_a_column_has_one_unit():
    table = Table(["max_wait"], [[metric_cell("max_wait", value)] for value in (3540, 9360, 36000, 400000, np.nan)])
    header, rows, _ = table.printed()
    assert (header, [row[0].text for row in rows]) == (["Maximum wait (h)"], ["0.98", "2.60", "10.00", "111.11", "-"])
    assert table.csv().split() == ["max_wait", "3540", "9360", "36000", "400000", '""']


def test_every_metric_has_words_of_its_own():
    words = list(map(metric_words, BUILT_IN_METRICS.values()))
    assert len(set(words)) == len(words)
    assert not any("_" in text for text in words)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_tables_compile_and_fit_the_page(tmp_path, sections):
    cells = [metric_cell("max_wait", -1e6 * at) for at in range(20)]
    huge = Table(["policy", *["max_wait"] * 20, "why"], [[f"[{at}]", *cells, "some words " * 8] for at in range(40)])
    body = "\n\n".join(table.latex() for table in (huge, *(own.table for own in sections if own.table)))
    head = r"\documentclass{article}\usepackage{booktabs}\usepackage[margin=1in]{geometry}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "Output written" in log, log
    assert "Overfull" not in log
