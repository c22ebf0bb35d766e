"""Ways to keep a power cap, after PuPPET. Without these transitions, the first job blocks the queue."""

from collections.abc import Iterator

from sim_engine.models.petri.jobs import ARRIVE, GOVERN, START, ClusterNet, NetJob, PowerUse
from sim_engine.models.petri.net import Arc, Token, Transition


def allocation(cluster: ClusterNet) -> list[Transition]:
    """A job that has nodes but no power stands aside, where it is first to start, until its patience ends."""
    petri = cluster.settings.petri

    def lacks_power(job: NetJob, free: int, use: PowerUse, aside: list[NetJob]) -> bool:
        return not job.urgent and job.nodes <= free and len(aside) < petri.window and not cluster.has_power(job, use)

    def stand_aside(now: float, job: NetJob, *_: object) -> list[Token]:
        return [cluster.aside(job._replace(urgent=True), petri.patience)]

    looks = [Arc(cluster.free, read=True), Arc(cluster.budget, read=True), Arc(cluster.aside, every=True, read=True)]
    return [
        Transition("lose patience", [Arc(cluster.aside)], lambda now, job: [cluster.queue(job)], priority=ARRIVE),
        cluster.starting("start from aside", Arc(cluster.aside, early=True), START + 0.5),
        Transition("stand aside", [Arc(cluster.queue), *looks], stand_aside, lacks_power, START),
    ]


def scaling(cluster: ClusterNet) -> list[Transition]:
    """The whole machine runs at the highest frequency that keeps the cap."""

    def level(use: PowerUse) -> float:
        return next((item for item in cluster.levels if cluster.is_within_cap(use, item)), cluster.levels[-1])

    def retime(now: float, use: PowerUse, frequency: float, running: list[NetJob]) -> Iterator[Token]:
        yield cluster.frequency(new := level(use))
        for job in running:
            yield cluster.run(cluster.progressed(job, now, frequency), now, new)

    arcs = [Arc(cluster.budget, read=True), Arc(cluster.frequency), Arc(cluster.running, every=True)]
    return [
        Transition("throttle", arcs, retime, lambda use, frequency, _: level(use) < frequency, GOVERN),
        Transition("restore", arcs, retime, lambda use, frequency, _: level(use) > frequency, GOVERN),
    ]
