"""The causes of waiting as docs/models/causes.md states them, on the slow models. Every job is judged afresh each time.

It shares no code with the observer. A cause is a pair of its kind and, where that is certain, its resource.
"""

import math
from collections import Counter, defaultdict
from contextlib import contextmanager

from tests.support.slow_machine import WAITING, Reserved

PERIOD = ("period", "")
RANKS = ("limit", "limit alone", "shut out", "no room", "taken", "room")
_RARITY = ("gpus:", "gpus", "gres_", "ssd", "cores", "memory")


class SlowCauses:
    """Wraps the pass of a `SlowQueue` or a `SlowSlurm`, and notes the cause of each waiting job after it."""

    def __init__(self, model, select, machine):
        self.model, self.select, self.pools, self.history = model, select, machine.get("pools", {}), []
        self.is_named, self.is_slurm = hasattr(model, "periods"), hasattr(model, "licenses")

    def run(self):
        """Each instant's time, with the causes by row."""

        def select():
            self.select()
            with self.changed(booked={}):
                self.history.append((self.model.now, self.causes()))

        self.model.run(select)
        return dict(self.history)

    def seconds(self):
        sums = defaultdict(Counter)
        for (begin, causes), (end, _) in zip(self.history, self.history[1:], strict=False):
            for row, cause in causes.items():
                sums[row][cause] += end - begin
        return {row: dict(+own) for row, own in sums.items() if +own}

    @contextmanager
    def changed(self, **values):
        before = {name: getattr(self.model, name, None) for name in values}
        vars(self.model).update(values)
        yield
        vars(self.model).update(before)

    def request(self, job):
        """Nodes, tasks, the part of a task, and the types that suit it."""
        if not self.is_named:
            return job.nodes, job.nodes, job.part, job.types
        nodes, tasks, part, suited = self.model.request(job)
        return nodes, tasks, part, list(dict.fromkeys(name for name, _ in suited))

    def free_nodes(self, name):
        """For each node of a type: what it has free, and whether it is in service. Counted nodes only if idle."""
        model, kind = self.model, self.model.types[name]
        held = Counter()
        for job in model.running:
            for place, amount in job.stay.takes.items():
                held[place.place if isinstance(place, Reserved) else place] += amount
        if kind["shared"] or self.is_named:
            closed = self.closed(name, model.now)
            return [
                ({r: round(kind.get(r, 0) - held[name, node, r], 6) for r in model.resources}, node not in closed)
                for node in range(kind["count"])
            ]
        stays, now = model.stays(), model.now
        in_service = model.free(name, now, now, stays) * (model.free("open", now, now, stays) >= 0)
        return [
            ({r: kind.get(r, 0) for r in model.resources}, n < in_service) for n in range(kind["count"] - held[name])
        ]

    def closed(self, name, end):
        """The nodes of a type that known periods take at some time from now until `end`."""
        model, kind, now = self.model, self.model.types[name], self.model.now
        if self.is_named:
            periods = [own[2:] for own in model.periods if own[2] <= now or (not own[1] and own[2] < end)]
            return {node for _, last, nodes in periods for own, node in nodes if own == name and last > now}
        stays = [
            stay for known, stay in model.windows if known <= now < stay.end and (stay.begin <= now or stay.begin < end)
        ]
        if any("open" in stay.takes for stay in stays):
            return set(range(kind["count"]))
        if kind["shared"]:
            return {node for node in range(kind["count"]) for stay in stays if (name, node, "cores") in stay.takes}
        return set(range(kind["count"] - max(model.free(name, now, end, stays), 0)))

    def open_nodes(self, job):
        """How many of the job's nodes no period takes while it would run, and how many it has."""
        model, types = self.model, self.request(job)[3]
        end = model.now + job.estimate / min(model.types[name]["speed"] for name in types)
        nodes = sum(model.types[name]["count"] for name in types)
        return nodes - sum(len(self.closed(name, end)) for name in types), nodes

    def takes_whole(self, job):
        is_exclusive = self.is_named and (job.exclusive or self.model.partition_of(job).get("exclusive"))
        return is_exclusive or not any(self.model.types[name]["shared"] for name in self.request(job)[3])

    def fewest(self, job):
        nodes, tasks, part, types = self.request(job)
        return max(nodes, math.ceil(tasks / max(self.model.types[name]["cores"] // part["cores"] for name in types)))

    def room(self, job, only_in_service=False):
        """How many of the job's tasks each node could take."""
        nodes, tasks, part, types = self.request(job)
        found = []
        for name in types:
            kind = self.model.types[name]
            for free, in_service in self.free_nodes(name):
                is_whole = self.takes_whole(job) or not kind["shared"]
                fits = all(free[r] >= part[r] for r in part) and not (is_whole and free["cores"] < kind["cores"])
                if fits and (in_service or not only_in_service):
                    counted = [r for r in part if part[r] and (nodes == tasks or r in ("cores", "memory"))]
                    found.append(
                        1 if is_whole and nodes == tasks else min(int(free[r] / part[r] + 1e-9) for r in counted)
                    )
        return found

    def short_pool(self, job):
        used = {name: sum(own.facts[name] for own in (*self.model.running, job)) for name in self.pools}
        return next((name for name, most in self.pools.items() if used[name] > most), None)

    def has_room(self, job):
        return not self.short_pool(job) and self.model.stay_at(job, self.model.now) is not None

    def has_room_without_periods(self, job):
        stays = {own: own.stay.takes for own in self.model.running}
        for own, takes in stays.items():
            own.stay.takes = {place.place if isinstance(place, Reserved) else place: n for place, n in takes.items()}
        with self.changed(windows=[], periods=[]):
            found = self.has_room(job)
        for own, takes in stays.items():
            own.stay.takes = takes
        return found

    def own_reservation(self, job):
        own = self.model.reservation_of(job)
        if own and self.is_named:
            reserved = self.model.reserved[own]
            nodes, tasks, part, suited = self.model.request(job)
            room = sorted(
                (self.model.room(job, part, node, math.inf) for node in suited if node in reserved), reverse=True
            )
            return own if len(room) >= nodes and sum(room[: nodes or None]) >= tasks else None
        return own

    def shortage(self, job):
        if pool := self.short_pool(job):
            return "resource", pool
        _, tasks, part, types = self.request(job)
        asked = sorted((r for r in part if part[r]), key=lambda r: [r.startswith(own) for own in _RARITY].index(True))
        free = [own for name in types for own, serves in self.free_nodes(name) if serves or self.own_reservation(job)]
        for r in asked:
            need = part[r] * (tasks if r in ("cores", "memory") else self.fewest(job))
            if self.takes_whole(job):
                need = max(need, self.fewest(job) * min(self.model.types[name][r] for name in types))
            if need > round(sum(own[r] for own in free), 6):
                return "resource", r.partition(":")[0]
        room = self.room(job, only_in_service=True)
        is_only_threatened = self.has_room_without_periods(job) and len(room) >= self.fewest(job) and sum(room) >= tasks
        return (
            ("resource", asked[0].partition(":")[0])
            if self.takes_whole(job) or is_only_threatened
            else ("fragmented", "")
        )

    def limit(self, job):
        model = self.model
        if (
            job.array_throttle
            and not self.is_slurm
            and sum(own.array == job.array for own in model.running) >= job.array_throttle
        ):
            return "throttle", ""
        for what, most, counts in model.caps(job):
            held = what not in WAITING and model.holds(job, what)
            if held and sum(model.holds(own, what) for own in (*model.running, job) if counts(own)) > most + 1e-9:
                return "limit", ""
        return None

    def rank(self, job):
        """How near the job is to a start in its present partition."""
        model, own = self.model, self.own_reservation(job)
        if self.limit(job):
            return "limit alone" if self.has_room(job) else "limit"
        if self.has_room(job):
            return "room"
        spans = [period[2:4] for period in model.periods if period[0] == own] if self.is_named and own else []
        if own and job.reservation == own and any(model.now < last for _, last in spans):
            is_live = any(first <= model.now < last for first, last in spans)
            return "no room" if is_live and not self.has_room_without_periods(job) else "shut out"
        if not own and self.open_nodes(job)[0] < self.fewest(job):
            return "shut out"
        return "taken" if self.has_room_without_periods(job) else "no room"

    def closes(self, job):
        has_pools = any(job.facts[name] for name in self.model.machine.get("pools", {}))
        partition = self.model.partition_of(job) if self.is_slurm and not has_pools else {}
        return set(partition.get("nodes", self.model.types))

    def causes(self):
        model, homes, ranks, closed, crowd, found = self.model, {}, {}, set(), {}, {}
        for job in model.queue:
            homes[job], tried = job.route, []
            for route in [job.route, *job.routes] if self.is_slurm else [job.route]:
                job.take(route)
                tried.append((self.rank(job), route))
                closed |= self.closes(job) if tried[-1][0] in ("shut out", "no room", "taken") else set()
            ranks[job], route = max(tried, key=lambda own: RANKS.index(own[0]))
            job.take(route)
            if ranks[job] == "taken":
                crowd[job] = set(self.request(job)[3]), self.request(job)[1] / sum(self.room(job))
        for job, rank in ranks.items():
            types = set(self.request(job)[3])
            open_nodes, nodes = self.open_nodes(job)
            is_crowded = (
                sum(share for own, share in crowd.values() if own & types) > 2 + 1e-9 and 2 * open_nodes > nodes
            )
            if rank == "room":
                found[job.row] = "priority" if types & closed else "scheduler", ""
            elif rank.startswith("limit"):
                found[job.row] = self.limit(job)
            else:
                found[job.row] = self.shortage(job) if rank == "no room" or (rank == "taken" and is_crowded) else PERIOD
        for job, route in homes.items():
            job.take(route)
        return found | self.causes_outside()

    def causes_outside(self):
        model = self.model
        if self.is_slurm:
            waiting = (
                job for job in model.jobs if job.submit <= model.now and not job.attempts and job not in model.queue
            )
            return {job.row: ("dependency", "") for job in waiting}
        is_free = {job: all(own in model.finished for own in model.before[job]) for job in model.held()}
        return {
            job.row: ("limit" if free and job not in model.submitted_at else "dependency", "")
            for job, free in is_free.items()
        }
