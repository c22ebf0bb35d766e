import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from sim_engine import Workload, read_machine
from sim_engine.workloads.columns import set_columns
from sweeps.questions.breakdown import MOST_GROUPS, breakdown, submission_weights, weighted_mean, weighted_quantile
from sweeps.questions.trust import Trust
from sweeps.questions.words import duration_words, listed


def jobs(size, **columns):
    count = len(size)
    log = Workload.from_arrays(submit=np.arange(count) * 60, runtime=[9] * count, size=size, machine_size=4096)
    return replace(log, jobs=set_columns(log.jobs, columns))


def names_of(workload, kind, **options):
    grouping = next(grouping for grouping in breakdown(workload, **options) if grouping.kind == kind)
    return [grouping.names[code] for code in grouping.codes]


def test_sizes_are_classed_within_each_partition_and_gpu_jobs_by_their_gpus():
    partition = ["big"] * 3 + ["small"] * 2 + ["gpu"] * 3
    log = jobs([256, 4096, 3000, 1, 8, 8, 8, 2], partition=partition, gpus=[0] * 5 + [1, 4, 0])
    assert names_of(log, "size") == [
        "256 processors in big",
        *["3,000 to 4,096 processors in big"] * 2,
        *["1 processor in small", "8 processors in small"],
        *["1 GPU in gpu", "4 GPUs in gpu", "2 processors in gpu"],
    ]


def test_gpu_types_tell_any_type_from_none():
    log = jobs([1] * 3, gpus=[0, 1, 2], gpu_type=["", "", "a100"])
    assert names_of(log, "gpu_type") == ["no GPUs", "any GPU", "a100"]


def test_accounts_are_named_only_on_request():
    log = jobs([1] * 3, account=["bio", "ml", "ml"])
    assert names_of(log, "account") == ["#2", "#1", "#1"]
    assert names_of(log, "account", user_names=True) == ["bio", "ml", "ml"]


def test_partitions_come_from_the_machine_if_the_log_has_none():
    machine = read_machine({"partitions": {"narrow": {"max_size": 4}, "wide": {}}})
    assert names_of(jobs([1, 64, 2]).on(machine), "partition") == ["narrow", "wide", "narrow"]


def test_the_smallest_of_very_many_groups_are_joined():
    accounts = [f"a{number}" for number in [*range(MOST_GROUPS + 50), *range(MOST_GROUPS)]]
    counts = Counter(names_of(jobs([1] * len(accounts), account=accounts), "account"))
    assert (len(counts), counts["all others"]) == (MOST_GROUPS + 1, 50)


@pytest.mark.parametrize("seed", range(5))
def test_an_array_counts_as_one_submission(seed):
    random = np.random.default_rng(seed)
    array, waits = random.choice([-1, -1, 3, 3, 3, 9], 40), random.exponential(100, 40)
    means = [*waits[array < 0], *(waits[array == number].mean() for number in set(array) - {-1})]
    assert weighted_mean(waits, submission_weights(jobs([1] * 40, array=array))) == pytest.approx(np.mean(means))


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.95, 1])
def test_a_weighted_quantile_is_that_of_the_repeated_values(share):
    random = np.random.default_rng(1)
    values, counts = random.random(30), random.integers(0, 4, 30)
    expected = np.quantile(np.repeat(values, counts), share, method="inverted_cdf")
    assert weighted_quantile(values, counts / 7, share) == expected


def trust_in(factor_of_b, doubts=()):
    partition = np.array(["a"] * 9 + ["b"])[np.arange(800) % 10]
    recorded = np.random.default_rng(0).exponential(3600, 800)
    log = jobs([1] * 800, partition=partition, recorded_wait=recorded)
    return Trust.of(log, recorded * np.where(partition == "b", factor_of_b, 1), breakdown(log), doubts)


def test_trust_names_the_groups_that_are_off():
    assert (trust_in(1.1).off, trust_in(1.1).is_reliable) == ([], True)
    assert "off by over a quarter for jobs in partition b," in trust_in(2).sentences()[1]
    assert trust_in(9).sentences()[0].startswith("Treat this answer with caution")
    assert not trust_in(1, ["it hides jobs"]).is_reliable
    assert Trust.from_content(json.loads(json.dumps(trust_in(2).content()))) == trust_in(2)


def test_a_log_without_waits_is_said_to_be_unchecked():
    assert "could not be checked" in Trust.of(jobs([1, 1]), np.ones(2), []).sentences()[0]


def test_words():
    words = [duration_words(seconds) for seconds in (0, 1, 89, 5400, 47 * 3600, 400 * 86400)]
    assert words == ["0 seconds", "1 second", "89 seconds", "1.5 hours", "47 hours", "400 days"]
    assert [listed(list(text)) for text in ("", "a", "abc")] == ["", "a", "a, b and c"]
