"""Random mixes of jobs, and their slowdowns at the flit level."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sim_engine.effects.interference.traffic import Traffic, add_pattern, new_traffic, pipe_latencies, route
from sim_engine.effects.interference.traits import PATTERNS, peers
from sim_engine.interconnect.placement import place_jobs
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.interconnect.topologies import build_topology
from sim_engine.models.applications.rank import Operations, Rank
from sim_engine.models.applications.run import run_mix
from sim_engine.models.applications.settings import SYNTHETIC_KEYS
from sim_engine.models.calibration.observations import Observed, table_of
from sim_engine.models.calibration.settings import Calibration
from sim_engine.native import Ints
from sim_engine.streams import stream

_PLACEMENTS = {"contiguous": 0.1, "random-group": 0.1, "random-router": 0.3, "random-node": 0.5}
_HEAVY, _LIGHT = (100, 1000), (10, 60)  # flits per rank and round
_FRACTIONS = (0.6, 1.0)
_FEWEST_ROUNDS = 3
_MOST_MESSAGES = 24  # per rank and round


def _skeleton(
    pattern: str, ranks: int, flits: int, compute: int, rounds: int, network: NetworkSettings, seed: int
) -> Callable[..., Operations]:
    """A skeleton in which a byte is a flit. A rank with more peers than packets reaches the rest in later rounds."""
    packet, cycle = network.packet_flits, network.cycle_ns / 1e9
    is_team = pattern in ("uniform", "many-to-many")
    orders = [np.random.default_rng([seed, turn]).permutation(ranks) for turn in range(rounds)]

    def skeleton(me: Rank, rounds: int) -> Operations:
        targets = peers(pattern, me.rank, ranks)
        sources = [(2 * me.rank - target) % ranks for target in targets]
        team, count = np.array([me.rank, *targets]), len(targets)
        count = min(count, _MOST_MESSAGES, -(-flits // packet)) if is_team else count
        for order in orders[:rounds]:
            if is_team:
                circle = team[np.argsort((order[team] - order[me.rank]) % ranks)].tolist()
                targets, sources = circle[1 : count + 1], circle[: -count - 1 : -1]
            yield me.compute(compute * cycle)
            for at, (source, target) in enumerate(zip(sources, targets, strict=True)):
                yield me.irecv(source)
                yield me.isend(target, (flits + at) // count)
            yield me.wait()

    return skeleton


def _ideal_cost(network: NetworkSettings, traffic: Traffic, pattern: str, nodes: Ints) -> tuple[float, float]:
    """The cycles per flit and the mean latency under ideal routing. They size a job, and depend on no fit."""
    traffic.ranks[: len(nodes)] = nodes
    add_pattern(traffic, PATTERNS.index(pattern), len(nodes))
    route(traffic, 0.0)
    crossings = traffic.loads.value * traffic.links * traffic.bandwidth / len(nodes)
    latency = 2 * network.node_latency + network.router_delay + crossings @ pipe_latencies(network)
    return traffic.loads.value.max(initial=1), float(latency)


def measure_mix(keys: Calibration, seed: int) -> pa.Table:
    """Three to five jobs that nearly fill the network, the first two of them heavy."""
    random, topology = np.random.default_rng(stream(seed, "calibration")), build_topology(keys.topology)
    network, cycles = keys.network(taper := float(random.choice(keys.tapers))), keys.duration
    weights = random.uniform(1, 2, random.integers(3, 6))
    sizes = (weights / weights.sum() * random.uniform(0.9, 1) * topology.nodes).astype(int).tolist()
    placements = random.choice([*_PLACEMENTS], len(sizes), p=[*_PLACEMENTS.values()]).tolist()
    traffic, jobs, drawn = new_traffic(network), {}, []
    for number, nodes in enumerate(map(np.sort, place_jobs(topology, sizes, placements, seed))):
        pattern, fraction = str(random.choice(PATTERNS)), random.uniform(*_FRACTIONS)
        flits = round(math.exp(random.uniform(*np.log(_HEAVY if random.random() < 0.5 or number < 2 else _LIGHT))))
        peak, latency = _ideal_cost(network, traffic, pattern, nodes)
        while (period := (flits * peak + latency) / fraction) * _FEWEST_ROUNDS > cycles and flits >= _HEAVY[0]:
            flits = flits * 3 // 4
        compute, rounds = round(period * (1 - fraction)), max(_FEWEST_ROUNDS, round(cycles / period))
        skeleton = _skeleton(pattern, len(nodes), flits, compute, rounds, network, 8 * seed + number)
        start = int(random.integers(compute + 1)) * network.cycle_ns / 1e9  # so that the jobs are out of step
        jobs[str(number)] = {"skeleton": skeleton, "nodes": nodes, "rounds": rounds, "start": start, "background": True}
        drawn.append((nodes, pattern, flits, compute, rounds))

    mix = network.model_dump(exclude=set(SYNTHETIC_KEYS)) | {"flit_bytes": 1, "jobs": jobs}
    result, observed = run_mix(mix, seed), []
    for name, (nodes, pattern, flits, compute, rounds) in zip(jobs, drawn, strict=True):
        row = result.job(name)
        period = row["runtime_alone"] * 1e9 / network.cycle_ns / rounds
        fraction, slowdown = 1 - compute / period, row["slowdown"]
        observed.append(Observed(str(seed), name, nodes, pattern, flits, fraction, slowdown, taper, period - compute))
    return table_of(observed).append_column("placement", [placements])
