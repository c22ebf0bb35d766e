"""Every declared key and parameter meets infinity, NaN, denormals and huge numbers. Names keep their spelling."""

import importlib
import math
import pkgutil
import typing

import pytest
from pydantic import ValidationError

import policies
import sim_engine
import sweeps
from policies.learning.recipes import Recipe
from policies.registry import STAGES
from sim_engine import InputError, read_machine
from sim_engine.base.documents import Section, parse_assignments, parse_yaml, validate
from sim_engine.effects.resilience.settings import Checkpoint
from sweeps.loading import load_plan
from tests.support.studies import write_study

NEVER = [math.nan, -math.inf, 5e-324, -1e-320, 1e-200, 1e200, -1.7e308, 10**200, "1e-320", "1e200y", "nan"]
MAY_BE_INFINITE = {"backfill.patience", "backfill.tolerance", "correct.factor"}  # beside durations


def sections(kind=Section):
    """But not those of the users' effects that other tests have declared, whose durations may be infinite."""
    for below in kind.__subclasses__():
        if below.__module__ != "policies.effects.declaration":
            yield below
        yield from sections(below)


def is_numeric(annotation):
    return annotation in (int, float) or any(map(is_numeric, typing.get_args(annotation)))


def test_no_key_takes_them():
    for package in (sim_engine, sweeps):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    tried = 0
    for section in {item for item in sections() if item.__module__.startswith(("sim_engine", "sweeps", "policies"))}:
        for key in (key for key, field in section.model_fields.items() if is_numeric(field.annotation)):
            means_never = (section is Checkpoint and key.endswith("interval")) or key == "overtaking_horizon"
            infinite = [] if means_never else [math.inf]
            for value in (*(item for item in NEVER if not isinstance(item, str)), *infinite):
                with pytest.raises(ValidationError) as refusal:
                    section.model_validate({key: value} | ({"name": "ppo"} if issubclass(section, Recipe) else {}))
                blamed = [error["loc"][0] if error["loc"] else error["msg"] for error in refusal.value.errors()]
                assert any(key in text for text in blamed), (section, key, value)
            tried += 1
    assert tried > 300


def test_a_parameter_takes_infinity_only_where_it_means_never():
    endless = set()
    for role, kinds in STAGES.items():
        for parameter in (item for kind in kinds.values() for item in kind.parameters):
            key = f"{role}.{parameter.name}"
            if parameter.kind not in ("float", "int", "duration", "shares"):
                continue
            for value in NEVER:
                with pytest.raises(InputError, match=key):
                    parameter.check(key, value)
            try:
                parameter.check(key, math.inf)
            except InputError:
                continue
            endless |= set() if parameter.kind == "duration" else {key}
    assert endless == MAY_BE_INFINITE


def test_a_users_parameter_may_be_infinite_if_its_default_is(plugin):
    plugin("@order\ndef mine(job, weight: float = 1.0, most: float = math.inf):\n    return weight\n")
    assert policies.make("easy", {"order": "mine", "order.most": "inf"}).settings["order.most"] == math.inf
    with pytest.raises(InputError, match=r"order\.weight is inf; it must be a finite number"):
        policies.make("easy", {"order": "mine", "order.weight": math.inf})


@pytest.mark.parametrize(
    ("dimension", "message"),
    [
        ({"low": 0, "high": 1, "step": 1e-320}, "step: 1e-320 is too close to 0"),
        ({"low": 0, "high": 1, "step": 1e-30}, "too small for the range"),
        ({"low": 1e6, "high": 1e6 + 1e-3, "step": 1e-9}, "too small for the range"),
        ({"low": -1.7e308, "high": 1}, "low: .* is too large"),
        ([0, math.inf, 1], "must be a finite number"),
    ],
)
def test_a_space_refuses_them(tmp_path, dimension, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_study(tmp_path, space={"order.size": dimension}))


class Names(Section):
    name: str | None = None
    names: tuple[str, ...] = ()
    sizes: dict[str, float] = {}  # noqa: RUF012


@pytest.mark.parametrize("text", ["1.10", "1.0e+3", "007", "1_2", "0x1F", "12:30", "+5", "2024-01-15", ".5", "12"])
def test_a_name_that_looks_like_a_number_keeps_its_spelling(text):
    found = validate(Names, parse_yaml(f"name: {text}\nnames: [{text}]\nsizes:\n  {text}: 1.50\n  no: 1_000"))
    assert (found.name, found.names, found.sizes) == (text, (text,), {text: 1.5, "no": 1000})
    assert validate(Names, parse_assignments([f"name={text}"])).name == text


def test_a_no_break_space_is_named():
    with pytest.raises(InputError, match="no-break spaces"):
        parse_yaml("a:\xa01\nb: 2\n".encode())


def test_partitions_1_1_and_1_10_are_two(tmp_path):
    (path := tmp_path / "machine.yaml").write_text(
        "size: 8\npartitions:\n  1.1: {max_size: 1}\n  1.10: {max_size: 2}\n"
    )
    assert {name: item.max_size for name, item in read_machine(path).partitions.items()} == {"1.1": 1, "1.10": 2}
