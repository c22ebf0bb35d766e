"""The intervals, verdicts and bounds of what-if studies."""

import numpy as np
import pytest
from scipy import stats

import policies
from benchmarks import whatif as benchmark
from sim_engine import Simulation, generate_workload, simulate
from sweeps.kinds.whatif.bounded import Budget, run_within
from sweeps.kinds.whatif.carrying import carried
from sweeps.kinds.whatif.report.intervals import discoveries, of_means, of_quantiles, steadiness
from sweeps.kinds.whatif.tally import BLOCKS, STEPS, Frame, Tally, Waits
from sweeps.questions.breakdown import breakdown
from tests.support.system import LONG


def tally_of(log, waits, rejected=()):
    rows, frame = np.arange(len(log)), Frame.of(log)
    entries = Waits(rows, log.submit, waits, log.size * log.runtime, np.zeros(len(log)))
    return frame, frame.tally(entries, np.array(rejected, np.int64), np.zeros((STEPS, 2)), {})


def test_a_tally_has_the_sums_of_a_loop_over_the_jobs_and_survives_its_table():
    log = generate_workload(600, 32, load=0.9)
    waits = simulate(log, policies.make("easy")).jobs["wait"].to_numpy()
    frame, tally = tally_of(log, waits, rejected=[3, 5])
    (sizes,) = breakdown(log)
    members = [np.ones(len(log), bool), *(sizes.codes == code for code in range(len(sizes.names)))]
    assert tally.waited.sum(axis=1) == pytest.approx([waits[own].sum() for own in members])
    assert tally.rejected.tolist() == [own[[3, 5]].sum() for own in members]
    assert np.ptp(tally.submissions[0]) <= 3
    for step in (10, 50, 95):
        begin, end = frame.step_edges[step : step + 2]
        seconds = sum(max(min(at + wait, end) - max(at, begin), 0) for at, wait in zip(log.submit, waits, strict=True))
        assert tally.backlog[step, 0] == pytest.approx(seconds / (end - begin) / len(log))
    again = Tally.from_table(tally.table())
    assert (again.spread.tolist(), again.facts) == (tally.spread.tolist(), tally.facts)


def test_the_percentile_from_bins_is_close_to_the_exact_one():
    log, random = generate_workload(5000), np.random.default_rng(1)
    waits = random.lognormal(7, 1.5, (2, len(log))) * [[1], [3]]
    contrast = of_quantiles(np.array([[tally_of(log, own)[1].spread] for own in waits]), 0.95)
    assert [contrast.today[0], contrast.scenario[0]] == pytest.approx(np.quantile(waits, 0.95, axis=1), rel=0.02)


def spells(random, groups, ratio):
    """Sums of waits in which congested spells hit all groups, both policies and neighbouring blocks alike."""
    level = np.exp(np.convolve(random.normal(size=BLOCKS + 3), np.ones(4) / 2, "valid"))
    noise = random.lognormal(0, 0.7, (2, 1, groups, BLOCKS)) * random.lognormal(0, 0.2, (2, 3, groups, BLOCKS))
    return 3600 * level * noise * np.reshape([1, ratio], (2, 1, 1, 1))


@pytest.mark.parametrize("ratio", [1, 0.6])
def test_intervals_hold_the_true_ratio_about_as_often_as_they_say(ratio):
    random = np.random.default_rng(2)
    waited = np.concatenate([spells(random, 1, ratio) for _ in range(1000)], axis=2)
    contrast = of_means(waited, np.ones_like(waited))
    assert 0.93 <= np.mean((contrast.low <= ratio * contrast.today) & (ratio * contrast.today <= contrast.high)) <= 0.99
    assert np.mean(contrast.chance < 0.05) <= 0.07 if ratio == 1 else np.mean(contrast.chance < 0.05) > 0.4


def test_among_fifty_groups_false_alarms_are_rare_and_a_real_loss_is_found():
    random, alarms, found = np.random.default_rng(3), 0, 0
    for _ in range(200):
        waited = spells(random, 50, 1)
        alarms += discoveries(steadiness(waited, np.ones_like(waited))[1]).any()
        waited[1, :, 7] *= 3
        sign, chance = steadiness(waited, np.ones_like(waited))
        found += discoveries(chance)[7] and sign[7] > 0
    assert alarms <= 0.08 * 200
    assert found >= 0.9 * 200


def test_the_rule_for_many_groups_is_that_of_scipy():
    random = np.random.default_rng(4)
    for _ in range(50):
        chances = random.random(20) ** random.integers(1, 6)
        assert discoveries(chances).tolist() == (stats.false_discovery_control(chances) <= 0.05).tolist()


def test_waits_of_nothing_have_intervals_and_a_group_in_few_blocks_has_none():
    waited, counts = np.zeros((2, 2, 3, BLOCKS)), np.ones((2, 2, 3, BLOCKS))
    waited[0, :, 1], counts[:, :, 2, 20:] = 600, 0
    contrast = of_means(waited, counts)
    assert (contrast.low[0], contrast.high[0], contrast.chance[0]) == (0, 0, 1)
    assert (contrast.high[1], contrast.chance[1]) == pytest.approx((0, 0), abs=1e-6)
    assert np.isnan(contrast.low[2])


def test_carrying_keeps_the_order_of_waits_and_makes_none_negative():
    for of_copies, of_log in ((100, 90), (100, 130), (10, 0), (0, 0)):
        values = [carried(wait, of_copies, of_log) for wait in range(300)]
        assert values == sorted(values)
        assert values[0] >= 0
        assert values[of_copies] == of_log


def test_a_replay_in_steps_is_the_whole_one_and_stops_only_beyond_both_bounds():
    log, policy = generate_workload(2000, 64, load=1.5), policies.make("easy")

    def within(*budget):
        simulation = Simulation(log, policy)
        return simulation, run_within(simulation, *log.submit[[0, -1]], Budget(*budget))

    simulation, whole = within()
    assert simulation.done
    assert simulation.result().jobs == simulate(log, policy).jobs
    assert within(0, whole.longest_queue)[1] == within(whole.effort, 0)[1] == whole
    simulation, part = within(whole.effort / 10, 10)
    assert not simulation.done
    assert 0 < part.stopped_at < 1


@pytest.mark.slow
@pytest.mark.skipif(not LONG, reason="set SCHEDLAB_TEST_LONG")
def test_on_replays_of_many_periods_intervals_hold_and_an_equal_policy_raises_few_alarms(tmp_path):
    more, same = benchmark.periods(0.65, 40, tmp_path, names=("10% more processors", "the same policy")).values()
    assert benchmark.coverage(more, "mean_wait", "mean_submission_wait") >= 0.85
    assert benchmark.claims(more)[0] >= 0.5
    assert max(benchmark.claims(same)) <= 0.15
