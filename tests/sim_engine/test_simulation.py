import numpy as np
import pytest
from numba.core.errors import TypingError

import policies
from sim_engine import InputError, PolicyError, Simulation, simulate
from sim_engine.core.jobs import start
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.queue import find_small
from sim_engine.core.state import Scorer, Selector, View
from sim_engine.native import Kernel
from sim_engine.replay.initial_state import PolicyStages
from sim_engine.streams import stream, uniform
from tests.support.workloads import crowded, jobs, starts

EASY = policies.make("easy")


def test_a_completion_frees_processors_for_an_arrival_at_the_same_instant():
    assert starts(jobs(2, (0, 10, 2), (10, 5, 2))) == [0, 10]


def test_easy_by_hand():
    workload = jobs(
        10,
        (0, 100, 3),
        (0, 100, 3),  # both end at 100, so 10 are free then
        (1, 50, 7),  # reserved at 100, with 3 to spare
        (2, 500, 4),  # fits now, but runs past 100 on more than the spare 3
        (3, 500, 3),  # takes the spare 3
        (4, 97, 1),  # one second too long, and nothing is left to spare
        (4, 96, 1),  # ends at 100 exactly
    )
    assert starts(workload) == [0, 0, 100, 150, 3, 150, 4]


def test_a_job_is_cut_at_its_limit_unless_it_may_overrun():
    workload = jobs(1, (0, 100, 1, 30), (0, 5, 1))
    assert (starts(workload), starts(workload, overrun=True)) == ([0, 30], [0, 100])
    assert simulate(workload, EASY).jobs["killed"].to_pylist() == [True, False]
    assert simulate(workload, EASY, overrun=True).metrics["jobs_killed"] == 0


def test_a_pause_comes_after_the_last_instant_up_to_the_time():
    simulation = Simulation(jobs(1, (0, 10, 1), (10, 10, 1), (11, 1, 1)), EASY).run(until=10.5)
    assert (simulation.now, simulation.done, simulation.state.arrived) == (10, False, 2)
    assert simulation.state.size.tolist() == [1, 1, 0]  # the third job is still unknown
    assert simulation.run().done


def test_jobs_added_in_a_pause_act_as_if_they_were_in_the_log():
    whole = crowded(3, count=60, span=100)
    late = (whole.submit > 1400) & (whole.submit % 20 == 0)
    early = whole.part(whole.jobs.filter(~late))
    simulation = Simulation(early, policies.make("conservative")).run(until=1400)
    simulation.add_jobs(whole.jobs.filter(late))
    assert simulation.result().jobs == simulate(whole, policies.make("conservative")).jobs
    with pytest.raises(InputError, match="cannot join"):
        simulation.add_jobs(whole.jobs.slice(0, 1))


def test_the_event_budget_stops_a_replay():
    workload = jobs(1, *[(10 * i, 5, 1) for i in range(5)])
    assert simulate(workload, EASY, max_events=10).metrics["jobs"] == 5
    with pytest.raises(PolicyError, match="budget of 9 events with 4 of 5 jobs"):
        simulate(workload, EASY, max_events=9)


class Asking(Selector):
    cursor: int
    asked: bool
    answer: bool


def ask_about_each_job(stage: Asking, view: View) -> int:
    if stage.asked:
        if stage.answer:
            start(view, view.queue.job[stage.cursor])
        stage.cursor += 1
    stage.cursor = find_small(view, stage.cursor if stage.asked else 0)
    stage.asked = stage.cursor >= 0
    return NEED_DECISION if stage.asked else PASS_OVER


class Agent:
    kernel = Kernel(ask_about_each_job, cache=False)

    parts = ()

    def build(self):
        return PolicyStages(Scorer(), Scorer(), Asking(function=self.kernel.address))


def test_a_selector_can_pause_for_a_decision_and_be_copied_there():
    workload = crowded(4)
    simulation = Simulation(workload, Agent())
    with pytest.raises(PolicyError, match="waiting for a decision"):
        simulation.copy().result()
    decisions = 0
    while simulation.run().needs_decision:
        simulation = simulation.copy()
        simulation.state.selector.answer = True
        decisions += 1
    assert decisions == len(workload)
    assert simulation.result().jobs["start"].to_pylist() == starts(workload, "first-fit")


def test_a_policy_cannot_name_hidden_state():
    def peek(view: View) -> float:
        return view.end[0]

    with pytest.raises(TypingError, match="Unknown attribute 'end'"):
        Kernel(peek, cache=False).address  # noqa: B018


def test_streams_are_uniform_and_apart():
    draws = np.array([[uniform(stream(seed, name), i) for i in range(4000)] for seed, name in ("0a", "0b", "1a")])
    assert np.abs(np.sort(draws[0]) - np.linspace(0, 1, 4000)).max() < 0.03
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 0.06
    assert uniform(0, 0) == (0xE220A8397B1DCDAF >> 11) / 2**53  # SplitMix64's first output from state 0
