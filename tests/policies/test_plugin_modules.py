"""A policy file imports from beside it, and its modules are its own."""

import importlib
import os
import sys

import pytest

import policies
from sim_engine import InputError, generate_workload, simulate

LOG = generate_workload(jobs=60, machine_size=16, load=1.5)


def waits(*name, **stages):
    return simulate(LOG, policies.make(*name, **stages)).jobs["wait"].to_pylist()


def write(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)
    return folder / f"{next(iter(texts))}.py"


def test_a_compiled_stage_calls_a_module_beside_it_and_follows_its_edits(tmp_path):
    mine = "import helper\nfrom policies import order\n@order\ndef mine(job): return helper.key(job.estimate)"
    for sign, like in (("+", "sjf"), ("-", "ljf")):
        path = write(tmp_path, mine=mine, helper=f"def inner(x): return {sign}x\ndef key(x): return inner(x)")
        assert waits(path) == waits(order=like)
    assert waits(order="sjf") != waits(order="ljf")


@pytest.mark.parametrize("statement", ["import helper", "helper = importlib.import_module('helper')"])
def test_modules_of_one_name_do_not_mix(tmp_path, monkeypatch, statement):
    monkeypatch.syspath_prepend(write(tmp_path / "host", helper="SIGN = 0").parent)
    monkeypatch.setitem(sys.modules, "helper", importlib.import_module("helper"))
    for name, sign in (("one", 1), ("two", -1)):
        text = f"import importlib\nfrom policies import order\n@order(compiled=False)\ndef {name}(job):\n"
        text += f"    {statement}\n    return helper.SIGN * job.estimate"
        policies.load(write(tmp_path / name, mine=text, helper=f"SIGN = {sign}"))
    for name, like in (("one", "sjf"), ("two", "ljf"), ("one", "sjf")):
        assert waits(order=name) == waits(order=like)
    policies.load(write(tmp_path, other=""))
    assert sys.modules["helper"].SIGN == 0
    monkeypatch.undo()
    del sys.modules["helper"]


def test_a_policy_by_its_file_follows_the_data_that_it_loads_and_is_otherwise_loaded_once(tmp_path, capsys):
    text = "from policies import order\nprint('loaded')\nSIGN = int(open(__file__ + '.txt').read())\n"
    path = write(tmp_path, mine=text + "@order(compiled=False)\ndef mine(job): return SIGN * job.estimate")
    for sign, like in (("1", "sjf"), ("-1", "ljf")):
        (tmp_path / "mine.py.txt").write_text(sign)
        assert waits(path) == waits(path) == waits(order=like)
    assert capsys.readouterr().out == "loaded\n" * 2


def test_a_file_beside_it_hides_no_library(tmp_path):
    fault = "raise RuntimeError"
    main = "import colorsys, policies, yaml, helper"
    path = write(tmp_path, mine=main, colorsys=fault, policies=fault, yaml=fault, helper="import policies\n" + STAGE)
    real = open, os.stat
    assert policies.make(path).settings["order"] == "inner"
    assert (open, os.stat) == real


STAGE = "@policies.order\ndef inner(job): return 1"


@pytest.mark.parametrize(
    ("helper", "words"),
    [("\n1 / 0", r"helper.py, line 2: ZeroDivisionError"), ("\n\ndef", r"helper.py, line 3: SyntaxError")],
)
def test_a_fault_in_a_module_is_put_down_to_it(tmp_path, helper, words):
    with pytest.raises(InputError, match=words):
        policies.load(write(tmp_path, mine="import helper", helper=helper))
