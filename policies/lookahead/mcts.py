"""Monte Carlo tree search over a portfolio of heuristics, after MARS."""

import math
from typing import Annotated

from pydantic import Field

from policies.common.draws import MCTS_DRAWS
from policies.common.waiting import waited
from policies.lookahead.portfolio import KEEP_ORDER, PLAY, TRY, Portfolio, Starvation, Weight, new_portfolio, window_of
from policies.lookahead.tree import MOST_NODES, ROOT, Tree, add_child, back_up, clear, most_promising, most_visited
from policies.registry import Role, register_stage
from policies.rules import looks_ahead, unused_at_zero
from sim_engine.base.documents import Whole
from sim_engine.base.errors import InputError
from sim_engine.base.units import DAY, HOUR
from sim_engine.core.loop import NEED_DECISION, PASS_OVER
from sim_engine.core.queue import find_small, order_queue
from sim_engine.core.state import QUEUED, Selector, View
from sim_engine.metrics.definitions import SLOWDOWN_BOUND
from sim_engine.native import ROOM, Block, address_of, call_stage, compiled
from sim_engine.replay.lookahead import Lookahead, LookaheadSelector, capture, new_lookahead, rewind, run_ahead
from sim_engine.streams import uniform

_Count = Annotated[Whole, Field(le=1_000_000)]


class Walk(Selector):
    """One iteration, as the selector of the copy: down the tree, then on at random. It pauses the copy at its end."""

    portfolio: Portfolio
    tree: Tree
    depth: int
    node: int  # the last one reached
    in_tree: bool
    steps: int  # decisions so far
    first_draw: int


class Rewards(Block):
    """The weights of the rewards that make up an iteration's value. Each reward lies between 0 and 1."""

    wait: float
    slowdown: float
    utilization: float
    started_only: bool  # leave out the jobs that still wait


class Mcts(LookaheadSelector):
    walk: Walk
    rewards: Rewards
    iterations: int
    decisions: int  # passes so far in which more than one job waited and some job had free processors
    searches: int  # those of them in which the actions differed


@compiled
def _walk(walk: Walk, view: View) -> int:
    if find_small(view, 0) < 0:
        return PASS_OVER
    tree, portfolio, node = walk.tree, walk.portfolio, walk.node
    if walk.in_tree and tree.first[node] == 0:
        walk.in_tree = node == ROOT or (tree.visits[node] > 0 and tree.count + portfolio.actions <= tree.most)
        for action in range(portfolio.actions if walk.in_tree else 0):
            if window_of(portfolio, action) >= 2 * view.queue.count:  # half that window holds every job already
                break
            add_child(tree, node, action, call_stage(portfolio, view, action, TRY))
        if node == ROOT and tree.count == 2:
            return NEED_DECISION
    if walk.in_tree:
        walk.node = most_promising(tree, node)
        action = tree.action[walk.node]
        if node == ROOT:  # the n-th visits of all root actions meet the same draws, which makes them comparable
            walk.first_draw = tree.visits[walk.node] * walk.depth
    else:
        action = int(uniform(view.policy_stream, walk.first_draw + walk.steps) * portfolio.actions)
    call_stage(portfolio, view, action, PLAY)
    walk.steps += 1
    return NEED_DECISION if walk.steps == walk.depth or view.queue.count == 0 else PASS_OVER


@compiled
def value_of(rewards: Rewards, copy: Lookahead, began: float) -> float:
    """The weighted sum, for a copy that has run from `began` to the end of a pass. Some job runs after any pass."""
    end = copy.releases.time[0]  # the last pass counts until the next completion
    owed = 0.0  # processor-seconds of work after that
    for at in range(copy.releases.count):
        owed += copy.releases.size[at] * (copy.releases.time[at] - end)
    busy = 0.0
    for job in range(copy.arrived):
        if copy.status[job] != QUEUED:
            busy += copy.size[job] * (min(copy.end[job], end) - max(copy.start[job], began))

    jobs, waits, slowdowns = 0, 0.0, 0.0
    for at in range(copy.waiting_count):
        job = copy.waiting[at]
        start, run = copy.start[job], copy.estimate[job]
        if copy.status[job] == QUEUED:
            if rewards.started_only:
                continue
            start = end + owed / copy.machine_size  # when a full machine would have done all the work before it
            owed += copy.size[job] * run
        wait = waited(copy, job, start)
        jobs += 1
        waits += wait
        slowdowns += max(1.0, (wait + run) / max(run, SLOWDOWN_BOUND))

    value = rewards.utilization * busy / (copy.machine_size * (end - began)) if end > began else 0.0
    if jobs:
        value += rewards.wait / (1 + waits / jobs / HOUR) + rewards.slowdown * jobs / slowdowns
    return value


@compiled
def _search(stage: Mcts, view: View) -> int:
    """The action to play. It only reads the view."""
    walk, tree, copy = stage.walk, stage.walk.tree, stage.copy
    capture(copy, view)
    clear(tree)
    for _ in range(stage.iterations):
        rewind(copy, view)
        walk.node, walk.in_tree, walk.steps = ROOT, True, 0
        run_ahead(copy, math.inf, copy.arrived)
        if walk.steps == 0:
            return KEEP_ORDER
        back_up(tree, walk.node, value_of(stage.rewards, copy, view.now))
    stage.searches += 1
    return tree.action[most_visited(tree)]


@compiled
def _mcts(stage: Mcts, view: View) -> int:
    if find_small(view, 0) < 0:
        return PASS_OVER
    order_queue(view)
    portfolio, action = stage.walk.portfolio, KEEP_ORDER
    if view.queue.count > 1:
        stage.decisions += 1
        if stage.iterations:
            action = _search(stage, view)
        else:
            action = int(uniform(view.policy_stream, MCTS_DRAWS + stage.decisions) * portfolio.actions)
    call_stage(portfolio, view, action, PLAY)
    return PASS_OVER


_RULES = (unused_at_zero("iterations", "depth", "exploration", "wait", "utilization", "started_only"), looks_ahead())


@register_stage(Role.BACKFILL, "mcts", rules=_RULES)
def _build(
    iterations: Annotated[_Count, Field(ge=0), "The iterations of each search. 0 plays a random action instead."] = 64,
    depth: Annotated[_Count, Field(ge=1), "The most scheduling passes in one iteration."] = 50,
    window: Annotated[
        _Count, Field(ge=1), "The most jobs that an action sorts. With 1, the stage is `easy` plus `starvation`."
    ] = 1024,
    exploration: Annotated[Weight, "The factor c in [the search's](../models/lookahead.md#the-search) bound."] = 1.0,
    wait: Annotated[Weight, "The weight of the reward 1 / (1 + mean wait in hours)."] = 0.0,
    slowdown: Annotated[Weight, "The weight of the reward 1 / mean bounded slowdown."] = 1.0,
    utilization: Annotated[
        Weight, "The weight of utilisation from now to the first completion after an iteration's last pass."
    ] = 0.0,
    started_only: Annotated[bool, "Count only the jobs that the iteration started."] = False,
    starvation: Starvation = 3 * DAY,
) -> Mcts:
    """Search a tree of ways to sort the front of the queue before EASY, on a copy that runs on the estimates."""
    if not (wait or slowdown or utilization):
        raise InputError("backfill.wait, backfill.slowdown and backfill.utilization are all 0; make one positive.")
    tree = Tree.zeros(ROOM, most=MOST_NODES, exploration=exploration)
    walk = Walk(function=address_of(_walk), portfolio=new_portfolio(window, starvation), tree=tree, depth=depth)
    return Mcts(
        function=address_of(_mcts),
        walk=walk,
        copy=new_lookahead(walk),
        rewards=Rewards(wait=wait, slowdown=slowdown, utilization=utilization, started_only=started_only),
        iterations=iterations,
    )
