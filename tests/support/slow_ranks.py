"""Ranks as an MPI library runs them: rounds one by one, and messages matched in queues while they run."""

from collections import defaultdict
from types import SimpleNamespace

from sim_engine.models.flits.fabric import is_idle, post, step
from sim_engine.models.flits.initial_state import build_fabric


def run_slowly(network, nodes, programs, rounds):
    """A program is a list of (name, peer or cycles or request, flits, tag). Return each rank's end and time blocked.

    The end of a rank that is stuck is None.
    """
    fabric, flying = build_fabric(network, 0), []
    sent, asked = defaultdict(list), defaultdict(int)
    ends, blocked = [None] * len(programs), [0] * len(programs)

    def send(rank, peer, flits, tag):
        message = SimpleNamespace(arrived=peer == rank)
        sent[rank, peer, tag].append(message)
        if peer != rank:
            post(fabric, nodes[rank], nodes[peer], flits, fabric.now, len(flying))
            flying.append(message)
        return lambda: message.arrived

    def receive(rank, peer, _, tag):
        queue, turn = sent[peer, rank, tag], asked[peer, rank, tag]
        asked[peer, rank, tag] += 1
        return lambda: turn < len(queue) and queue[turn].arrived

    def wait(rank, is_done):
        while not is_done():
            yield "blocked"
            blocked[rank] += 1

    def life(rank):
        for _ in range(rounds):
            requests = {}
            for at, (name, *arguments) in enumerate(programs[rank]):
                if name == "compute":
                    yield from ["busy"] * arguments[0]
                elif name == "wait":
                    yield from wait(rank, requests.pop(arguments[0]))
                else:
                    requests[at] = (send if "send" in name else receive)(rank, *arguments)
                    if not name.startswith("i"):
                        yield from wait(rank, requests.pop(at))
            for request in requests.values():
                yield from wait(rank, request)
        ends[rank] = fabric.now

    lives = [life(rank) for rank in range(len(programs))]
    while "busy" in [next(each, None) for each in lives] or not is_idle(fabric):
        step(fabric)
        for tag in fabric.delivered[: fabric.delivered_count]:
            flying[tag].arrived = True
    return ends, blocked
