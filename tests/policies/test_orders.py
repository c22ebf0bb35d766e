import math

import pytest

import policies
from policies import Job
from policies.orders import classic
from sim_engine import InputError, PolicyError, generate_workload
from tests.support.workloads import crowded, jobs, starts

BUSY = generate_workload(1500, 64, load=0.95, seed=1)


@pytest.mark.parametrize(
    ("order", "value"),
    [("wfp3", -512), ("unicep", -1 / 3), ("f1", 2837.60), ("f2", 80_640), ("f3", 20_810_400), ("f4", 1_618_800)],
)
def test_published_formulas(order, value):
    job = Job(
        0, submit=1000, size=64, limit=3600, estimate=3600, user=0, random=0, machine_size=64, wait=7200, now=8200
    )
    assert getattr(classic, order)(job) == pytest.approx(value, rel=1e-5)


def test_random_order_follows_the_seed():
    assert starts(BUSY, "easy", {"order": "random"}, seed=1) != starts(BUSY, "easy", {"order": "random"}, seed=2)


@pytest.mark.parametrize(
    ("weights", "same_as"),
    [
        ({}, "fcfs"),
        ({"wait": 0, "estimate": -1}, "sjf"),
        ({"wait": 0, "estimate": -1, "starvation": 0}, "fcfs"),
        ({"wait": 0, "size": 2}, "-size"),
    ],
)
def test_weighted_score_contains_the_simple_orders(weights, same_as):
    assert starts(BUSY, "easy", {"order": {"name": "weighted", **weights}}) == starts(BUSY, "easy", {"order": same_as})


def test_a_starving_job_goes_first():
    workload = jobs(1, (0, 10, 1), (1, 100, 1), *[(2 + 10 * i, 10, 1) for i in range(20)])
    shortest = {"order": "weighted", "order.wait": 0, "order.estimate": -1}
    assert starts(workload, "easy", shortest)[1] == 210
    assert starts(workload, "easy", shortest | {"order.starvation": "1m"})[1] == 70


@pytest.mark.parametrize(
    ("formula", "constants", "same_as"),
    [
        ("-(wait/estimate)**a * size", {"a": 3}, "wfp3"),
        ("size * log10(estimate) + c * log10(max(submit, 1))", {"c": 870}, "f1"),
        ("estimate", {}, "sjf"),
        ("-inf if wait >= t and not size < 0 else limit", {"t": 0}, "fcfs"),
        ("min(limit, inf, 2 * limit) + (1 < 2 < 0)", {}, "sjf"),
        ("random", {}, "random"),
    ],
)
def test_formulas_equal_the_orders_that_they_spell(formula, constants, same_as):
    assert starts(BUSY, "easy", {"order": {"name": formula, **constants}}) == starts(BUSY, "easy", {"order": same_as})


def test_changing_a_constant_compiles_nothing():
    stages = [policies.make("easy", {"order": "size**a", "order.a": a}).build().order for a in (1, -1)]
    assert stages[0].function == stages[1].function
    assert not stages[0].changes_with_time
    assert starts(BUSY, "easy", {"order": "size**a", "order.a": -1}) == starts(BUSY, "easy", {"order": "-size"})


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("__import__('os').getcwd()", "is not arithmetic"),
        ("open(size)", "no function 'open'"),
        ("size.__class__", "is not arithmetic"),
        ("[size for size in (1,)]", "is not arithmetic"),
        ("(lambda: size)()", "is not arithmetic"),
        ("size + 'a'", "is not arithmetic"),
        ("size + 1j", "is not arithmetic"),
        ("wait ^ 2", r"with \*\*"),
        ("sqr(size)", "Did you mean 'sqrt'"),
        ("log(size, 2)", "takes one argument"),
        ("size * runtime", "does not know the run time"),
        ("size * (", "never closed"),
        ("size * wiat", "order.wiat has no value.*variables are wait"),
        ("-" * 200 + "size", "nests deeper"),
        ("size+" * 400 + "1", "longer than"),
    ],
)
def test_a_formula_is_arithmetic_or_is_refused(formula, words):
    with pytest.raises(InputError, match=words):
        policies.make("easy", order=formula)


@pytest.mark.parametrize("formula", ["wait / wait", "size * (-1) ** 0.5"])
def test_nan_names_the_job(formula):
    with pytest.raises(PolicyError, match=r"NaN for job \d+ at time 10\d\d"):
        starts(crowded(1), "easy", {"order": formula})


def test_huge_powers_are_floats():
    assert all(map(math.isfinite, starts(crowded(1), "easy", {"order": "size * 9**9**9**9"})))
