"""A scenario's key `demand`, on the example site."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sim_engine import InputError, Workload
from sim_engine.base.documents import Section, validate
from sweeps.questions.breakdown import breakdown
from sweeps.scenarios.demand import Demands, Jobs, describe_demand, scale_demand
from sweeps.sites.site import read_site


class Keys(Section):
    demand: Demands = ()


@cache
def today():
    return read_site(Path(__file__).parents[2] / "conf" / "example-site").workload


def scaled(demand, workload=None):
    return scale_demand(workload or today(), validate(Keys, {"demand": demand}).demand, seed=1)


def time_of(workload, resource, **keys):
    rows = Jobs(**keys).mask(workload) & ~workload.background & (workload.submit >= workload.resumed_at)
    return (workload.runtime * workload.amounts(resource))[rows].sum()


def test_no_change_of_demand_is_the_very_workload():
    assert scaled(1).workload is scaled([]).workload is today()


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_each_partition_changes_by_the_factor(factor):
    after = scaled(factor).workload
    for partition, resource in (("cpu", "size"), ("gpu", "gpus"), ("short", "size")):
        before = time_of(today(), resource, partition=partition)
        assert time_of(after, resource, partition=partition) / before == pytest.approx(factor, abs=0.02)


def test_an_account_is_named_or_given_by_its_rank_and_no_other_grows():
    name = next(own for own in breakdown(today().foreground, user_names=True) if own.kind == "account").names[1]
    result = scaled({"factor": 3, "account": name.upper()})
    assert result.workload.digest == scaled({"factor": 3, "account": "#2"}).workload.digest
    assert set(result.workload.jobs["account"].filter(result.is_copy).to_pylist()) == {name}
    assert time_of(result.workload, "size", account=name) == 3 * time_of(today(), "size", account=name)


def test_entries_apply_in_turn_and_every_job_is_told_apart():
    result = scaled([2, {"factor": 2, "jobs": "GPU"}])
    assert time_of(result.workload, "gpus") == 4 * time_of(today(), "gpus")
    assert len(set(zip(result.rows.tolist(), result.copy.tolist(), strict=True))) == len(result.workload)
    assert np.array_equal(result.workload.runtime, today().runtime[result.rows])
    assert len(result.workload.texts("user")[0]) == len(result.workload.texts("user_name")[0])


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ("20%", "give a factor, as 1.2 for 20% more"),
        (0, "demand.*0.01"),
        (1e6, "demand.*100"),
        (True, "must be a number"),
        ({"jobs": "gpu"}, "factor"),
        ({"factor": 2, "partition": "gpus"}, "demand.partition: .* Did you mean 'gpu'"),
        ([2, {"factor": 2, "account": "#999"}], "demand.1.account: no job"),
        ({"factor": 2, "jobs": "gpu", "partition": "short"}, "has no GPU jobs in the partition short"),
    ],
)
def test_mistakes_are_named(demand, message):
    with pytest.raises(InputError, match=message):
        scaled(demand)


def test_the_answer_says_what_stood_in_for_users_and_weeks():
    log = Workload.from_arrays(submit=np.arange(50) * 60, runtime=[9] * 50, size=[1] * 50, machine_size=1)
    without_users, short = scaled(1.5, log).notes
    assert "neither users nor accounts" in without_users
    assert "less than three days" in short


def test_an_account_is_described_by_name_only_on_request():
    demand = validate(Keys, {"demand": {"factor": 0.5, "account": "bio"}}).demand
    assert describe_demand(demand) == ["50% less demand from jobs of one account"]
    assert describe_demand(demand, show_names=True) == ["50% less demand from jobs of the account bio"]


def test_the_answer_says_when_a_factor_is_missed():
    log = Workload.from_arrays(submit=[0, 9, 99, 999], runtime=[9] * 4, size=[1] * 4, machine_size=1)
    assert "a factor of 1.25 in place of 1.2," in scaled(1.2, log).notes[-1]
    assert not any("in place of" in note for note in scaled(1.5, log).notes)


def test_accounts_keep_todays_numbers_in_a_scenario_that_has_other_jobs():
    demand = validate(Keys, {"demand": {"factor": 2, "account": "#2"}}).demand
    others = scaled({"factor": 5, "account": "#3"}).workload
    results = scale_demand(today(), demand, 0), scale_demand(others, demand, 0, today=today())
    assert len({name for own in results for name in own.workload.jobs["account"].filter(own.is_copy).to_pylist()}) == 1
