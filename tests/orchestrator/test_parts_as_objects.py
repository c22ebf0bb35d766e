"""A decorated function or class in place of its name, and the slips that go with it."""

import warnings

import pytest

import schedlab
from orchestrator.output import study_summary
from schedlab import InputError
from sweeps.finished.compare import Comparison
from sweeps.loading import open_folder

CELL = """
@schedlab.order(compiled=False)
class WidestFirst:
    def __init__(self, sign: float = -1):
        self.sign = sign
    def __call__(self, job):
        return self.sign * job.size
@schedlab.effect(metrics={"boots": "sum"}, compiled=False)
class Boot:
    def __init__(self, each: int = 1):
        self.each, self.boots = each, 0
    def on_start(self, job, world):
        self.boots += self.each
"""
KEYS = {"workloads": [{"generate": {"jobs": 60, "machine_size": 16}}], "tracking": {"enabled": False}}


@pytest.fixture
def parts(notebook):
    notebook.run(CELL)
    import __main__

    return __main__.WidestFirst, __main__.Boot


def check(**keys):
    return schedlab.sweep(KEYS | keys, dry_run=True)


def replay(policy=None, effects=None):
    return schedlab.simulate(schedlab.generate_workload(20), policy or schedlab.make(), effects=effects)


@pytest.mark.slow
def test_a_class_stands_for_its_name(parts):
    order, effect = parts
    policy = schedlab.make("easy", order=order)
    assert policy == schedlab.make("easy", order="widest_first")
    assert (policy.title, schedlab.make("easy", order="sjf").title) == ("easy with order=widest_first", "easy")
    assert replay(effects={effect: {"each": 2}}).metrics["boots"] == 40
    assert schedlab.sweep({**KEYS, effect: True}, dry_run=True).path == check(boot=True).path


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda order, _: schedlab.make(order), "use the policy easy and set order=widest_first"),
        (lambda order, _: schedlab.make(order=order(1)), "'widest_first', and each parameter .* 'order.PARAMETER'"),
        (lambda *_: schedlab.make(order=lambda job: 0), "Declare it with a decorator"),
        (lambda *_: schedlab.make(3), "give the name of a preset"),
        (lambda order, _: replay(order), "the policy is WidestFirst; pass what schedlab.make returns"),
        (lambda _, effect: replay(effects=[effect]), "as in {'boot': True}"),
        (lambda _, effect: replay(effects=effect(2)), "'boot.PARAMETER'"),
        (lambda order, _: check(policy={"order": order(1)}), "policy.order is an object of the class WidestFirst"),
        (lambda order, _: check(plugins=[order]), "plugins.0 is not a file's path"),
        (lambda *_: check(effects={"boot": True}), "Each effect is a key of the study itself"),
        (lambda *_: check(**{"boot.each": 2}), "Nest it, as in boot: {each: ...}"),
        (lambda *_: check(space={"boot.each": [1, 2]}), "Your notebook or script defines the effect 'boot'"),
    ],
)
@pytest.mark.filterwarnings("ignore:This study runs without")
def test_a_slip_is_told_its_remedy(parts, slip, words):
    with pytest.raises(InputError, match=words):
        slip(*parts)


def test_a_study_warns_of_a_cells_effect_that_it_leaves_out(parts):
    with pytest.warns(UserWarning, match="This study runs without an effect of yours.* the key 'boot': True"):
        check()


@pytest.mark.parametrize("is_on", [True, False])
def test_a_study_that_names_the_effect_does_not_warn(parts, is_on):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check(boot=is_on)
    assert not [item for item in caught if "effect of yours" in str(item.message)]


@pytest.mark.slow
def test_compare_notices_that_an_effect_was_edited(notebook, monkeypatch):
    monkeypatch.setattr(study_summary, "write_report", lambda *_: "")
    keys, folders = KEYS | {"boot": True, "objectives": ["boots"], "search": {"trials": 1}}, []
    for cell in (CELL, CELL.replace("+= self.each", "+= job.size")):
        notebook.run(cell)
        folders.append(open_folder(schedlab.sweep(keys, workers=0, quiet=True).path))
    notes = " ".join(Comparison(folders).notes)
    assert "another definition of the metric boots" in notes
    assert "in its effects, and so may its baselines: boot." in notes
