from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_engine import InputError, generate_workload
from sim_engine.synthetic.transforms import Additions, add_demands
from tests.support.machines import with_columns
from tests.support.workloads import crowded, jobs

G, T = 2.0**30, 2.0**40
LOG = generate_workload(4000, seed=3)
EVERYTHING = {
    "burst_buffer": {"share": 0.5, "amount": ["5T", "285T"], "log": True},
    "ssd": {"share": 0.5, "amount": ["129G", "256G"]},
    "gpus": {"share": 0.3, "amount": [1, 4], "by": "user"},
    "power": [20, 60],
    "on_demand": 0.1,
}


def added(name, value, log=LOG, **more):
    return add_demands(log, {name: value, **more}).jobs["job_class" if name == "on_demand" else name].to_numpy()


@pytest.mark.parametrize(("share", "low"), [(0.5, 5), (0.75, 5), (0.5, 20), (0.75, 20)])
def test_burst_buffer_as_in_bbsched_s1_to_s4(share, low):
    asked = added("burst_buffer", {"share": share, "amount": [f"{low}T", "285T"], "log": True}) / T
    assert np.mean(asked > 0) == share
    assert low <= asked[asked > 0].min() < asked.max() <= 285
    assert np.median(asked[asked > 0]) == pytest.approx((low * 285) ** 0.5, rel=0.1)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_ssd_as_in_bbsched_s5_to_s7(share):
    per_node = added("ssd", {"share": share, "amount": ["129G", "256G"], "others": [0, "128G"]}) / LOG.size / G
    assert np.mean(per_node >= 129) == share
    assert per_node.max() <= 256
    assert per_node[per_node < 129].mean() == pytest.approx(64, rel=0.1)


def test_amounts_are_totals_per_job():
    log = with_columns(jobs(128, (0, 9, 100), (1, 9, 17), (2, 9, 1)), nodes=[5, -1, -1])
    assert list(added("gpus", {"amount": 4, "node_size": 8}, log)) == [20, 12, 4]
    assert list(added("gpus", {"amount": 0.07, "per": "processor"}, log)) == [7, 2, 1]
    assert list(added("burst_buffer", "5T", log)) == [5 * T] * 3
    assert list(added("power", {"amount": 2.5, "per": "Processor"}, log)) == [250, 42.5, 2.5]


def test_gpu_users_differ_from_the_others():
    per_node = added("gpus", EVERYTHING["gpus"]) / LOG.size
    assert set(per_node) == {0, 1, 2, 3, 4}
    assert all(len(set(per_node[LOG.user_number == user])) == 1 for user in set(LOG.user_number))
    assert np.mean(per_node > 0) == pytest.approx(0.3, abs=0.005)


def test_power_is_consistent_within_an_application():
    per_node = added("power", [20, 60]) / LOG.size
    _, application = np.unique(np.c_[LOG.user_number, LOG.size, LOG.limit], axis=0, return_inverse=True)
    typical = (np.bincount(application, per_node) / np.bincount(application))[application]
    assert 0.02 < np.std(per_node / typical) < 0.035
    assert typical.std() > 9
    assert 20 - 1e-9 <= per_node.min() < per_node.max() <= 60 + 1e-9


def test_on_demand_jobs_may_be_small_and_short_only():
    marked = added("on_demand", {"share": 0.25, "max_size": 8, "max_limit": "1h"}) == "on-demand"
    qualifies = (LOG.size <= 8) & (LOG.limit <= 3600)
    assert not marked[~qualifies].any()
    assert marked.sum() == round(qualifies.sum() / 4)


@pytest.mark.parametrize("name", EVERYTHING)
def test_an_addition_depends_on_the_seed_and_on_no_other_addition(name):
    alone = list(added(name, EVERYTHING[name]))
    assert alone == list(added(name, EVERYTHING[name], **{key: EVERYTHING[key] for key in EVERYTHING if key != name}))
    assert alone != list(added(name, EVERYTHING[name], seed=1))


def test_additions_choose_their_jobs_independently():
    both = add_demands(LOG, EVERYTHING).jobs
    assert np.mean(both["ssd"].to_numpy() * both["burst_buffer"].to_numpy() > 0) == pytest.approx(0.25, abs=0.02)


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 60), st.floats(0, 1, width=32), st.floats(0, 1, width=32))
def test_a_larger_share_keeps_the_jobs_and_amounts_of_a_smaller(seed, count, one, other):
    log, shares = crowded(seed, count, span=9), sorted([one, other])
    few, many = (added("ssd", {"share": share, "amount": [1, "1T"]}, log, seed=seed) for share in shares)
    assert [np.count_nonzero(few), np.count_nonzero(many)] == [round(share * count) for share in shares]
    assert (few == many)[few > 0].all()


def test_the_result_is_labelled_and_the_log_is_kept():
    log = crowded(1)
    result = add_demands(log, Additions.model_validate(EVERYTHING))
    assert (result.synthetic, log.synthetic) == (True, False)
    assert all(name in result.warnings[-1] for name in ("synthetic", "burst_buffer", "ssd", "gpus", "power", "demand"))
    assert result.jobs.select(log.jobs.column_names) == log.jobs
    assert add_demands(log, {}) is log
    assert Additions.model_validate(Additions.model_validate(EVERYTHING).model_dump(mode="json")) == Additions(
        **EVERYTHING
    )


def test_real_columns_are_not_overwritten_unasked():
    log = with_columns(jobs(10, (0, 9, 1), (1, 9, 1), (2, 9, 5)), gpus=[0.0, 2.0, 0.0], job_class=["urgent", "", ""])
    with pytest.raises(InputError, match=r"gpus: .* has this column already.*replace: true"):
        add_demands(log, {"gpus": 1})
    assert list(added("gpus", {"amount": 1, "replace": True}, log)) == [1, 1, 5]
    assert list(added("on_demand", {"share": 1, "max_size": 1}, log, classes=True)) == [
        "urgent",
        "on-demand",
        "capability",
    ]
    classed = add_demands(log, {"classes": True})
    assert classed.jobs["job_class"].to_pylist() == ["urgent", "gpu", "capability"]
    assert not classed.synthetic
    assert "data-heavy, which needs the column memory, ssd, burst_buffer or pooled_memory" in classed.warnings[0]
    with pytest.raises(InputError, match="job_class already"):
        add_demands(classed, {"on_demand": 0.5})


@pytest.mark.parametrize(
    ("additions", "message"),
    [
        ({"gpu": 1}, "gpu: unknown key. Did you mean 'gpus'"),
        ({"gpus": {"amount": 1, "shar": 1}}, "gpus.shar: unknown key. Did you mean 'share'"),
        ({"gpus": {"share": 0.5}}, "gpus.amount: this key is required"),
        ({"gpus": {"amount": 1, "share": 50}}, "gpus.share: the value is 50"),
        ({"gpus": {"amount": 1, "by": "user"}}, "gpus.by: workload has no column 'user'"),
        ({"gpus": True}, "True is not an amount"),
        ({"ssd": [4, 1]}, "ssd.amount: .* the lowest and the highest"),
        ({"ssd": []}, "ssd.amount: .* the lowest and the highest"),
        ({"ssd": "1e300"}, "too much"),
        ({"ssd": "5X"}, "'5X' is not an amount"),
        ({"ssd": {"amount": [0, 1], "log": True}}, "cannot start at 0"),
        ({"on_demand": {"share": 1, "max_limit": "1m"}}, "on_demand.max_limit: at 60 no job .* at least 90"),
    ],
)
def test_mistakes_are_named(additions, message):
    with pytest.raises(InputError, match=message):
        add_demands(jobs(4, (0, 90, 1)), additions)


def test_made_up_users_keep_campaigns_and_know_neither_run_times_nor_later_jobs():
    nameless = replace(LOG, jobs=LOG.jobs.set_column(LOG.jobs.column_names.index("user"), "user", [np.full(4000, -1)]))
    log = add_demands(nameless, {"users": {"count": 30, "gap": "6h"}})
    user, latest = log.jobs["user"].to_numpy(), {}
    assert log.synthetic
    assert f"user ({len(set(user))} users)" in log.warnings[-1]
    openers = []
    for row, request in enumerate(zip(log.size, log.limit, strict=True)):
        if request in latest and log.submit[row] - log.submit[latest[request]] <= 6 * 3600:
            assert user[row] == user[latest[request]]
        else:
            openers.append(user[row])
        latest[request] = row
    expected = len(openers) / np.arange(1, 31) / (1 / np.arange(1, 31)).sum()
    assert (abs(np.bincount(openers, minlength=31)[1:] - expected) < 4 * np.sqrt(expected)).all()

    earlier = nameless.jobs.slice(0, 1000).set_column(2, "runtime", [np.ones(1000)])
    again = add_demands(replace(nameless, jobs=earlier), {"users": {"count": 30, "gap": "6h"}})
    assert again.jobs["user"].to_pylist() == user[:1000].tolist()
    with pytest.raises(InputError, match="has users already"):
        add_demands(LOG, {"users": 30})


def test_new_run_times_keep_the_power_that_a_logged_energy_implies():
    log = with_columns(jobs(4, (0, 10, 1), (0, 20, 1)), energy=[3000.0, 0])
    assert add_demands(log, {"runtimes": {"values": [50]}}).jobs["energy"].to_pylist() == [15_000, 0]
