"""The tree of a search. A node stands for the actions on the way to it, and keeps no state of the machine."""

import math

from sim_engine.native import Block, Floats, Ints, call_python, inlined

ROOT = 0
MOST_NODES = 1 << 20


class Tree(Block):
    """A node's children are the nodes from `first` to `stop`; it has none until it is expanded."""

    parent: Ints
    first: Ints
    stop: Ints
    action: Ints
    fingerprint: Ints  # of the jobs that the action starts
    visits: Ints
    total: Floats  # of the values of those visits
    count: int
    most: int  # nodes; iterations go on when it is full, but expand nothing

    exploration: float
    lowest: float  # of all values so far
    highest: float


@inlined
def clear(tree: Tree) -> None:
    tree.count, tree.lowest, tree.highest = 1, math.inf, -math.inf
    tree.first[ROOT] = tree.stop[ROOT] = tree.visits[ROOT] = 0
    tree.total[ROOT] = 0.0


@inlined
def add_child(tree: Tree, node: int, action: int, fingerprint: int) -> None:
    """Add an action to the node that is being expanded, unless an earlier one starts the same jobs."""
    for child in range(tree.first[node], tree.stop[node]):
        if tree.fingerprint[child] == fingerprint:
            return
    child = tree.count
    if child == len(tree.parent):
        call_python(tree, "grow")
    tree.parent[child], tree.action[child], tree.fingerprint[child] = node, action, fingerprint
    tree.first[child] = tree.stop[child] = tree.visits[child] = 0
    tree.total[child] = 0.0
    tree.count = tree.stop[node] = child + 1
    if tree.first[node] == 0:
        tree.first[node] = child


@inlined
def most_promising(tree: Tree, node: int) -> int:
    """The first child that has no visit, or else the one with the highest upper confidence bound."""
    reach = tree.exploration * (tree.highest - tree.lowest) * math.sqrt(2 * math.log(tree.visits[node]))
    best, best_bound = tree.first[node], -math.inf
    for child in range(tree.first[node], tree.stop[node]):
        if tree.visits[child] == 0:
            return child
        bound = tree.total[child] / tree.visits[child] + reach / math.sqrt(tree.visits[child])
        if bound > best_bound:
            best, best_bound = child, bound
    return best


@inlined
def back_up(tree: Tree, node: int, value: float) -> None:
    tree.lowest, tree.highest = min(tree.lowest, value), max(tree.highest, value)
    while True:
        tree.visits[node] += 1
        tree.total[node] += value
        if node == ROOT:
            return
        node = tree.parent[node]


@inlined
def most_visited(tree: Tree) -> int:
    """Among the root's children. A tie goes to the higher value, and then to the earlier action."""
    best = tree.first[ROOT]
    for child in range(best + 1, tree.stop[ROOT]):
        lead = tree.visits[child] - tree.visits[best]
        if lead > 0 or (lead == 0 and tree.total[child] > tree.total[best]):
            best = child
    return best
