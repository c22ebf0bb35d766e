"""Named nodes as the backfill stage `slurm` chooses and reserves them, written from docs/models/slurm.md."""

import math
from itertools import groupby

from tests.support.slow_machine import Reserved, Stay


class SlowNamedNodes:
    """Mixed into a `SlowMachine`. A node is (type, number), and a stay takes amounts of (type, number, resource)."""

    def lay_out_windows(self, origin):
        self.nodes = [(name, number) for name, kind in self.types.items() for number in range(kind["count"])]
        types, self.types = self.types, {name: kind | {"shared": True} for name, kind in self.types.items()}
        windows, self.types = super().lay_out_windows(origin), types
        self.periods = []
        for known, stay in windows:
            taken = {place[:2] for place in stay.takes if not isinstance(place, Reserved | str)}
            name = next((place.reservation for place in stay.takes if isinstance(place, Reserved)), None)
            self.periods.append((name, known > -math.inf, stay.begin, stay.end, taken or set(self.nodes)))
        return [(known, Stay(stay.begin, stay.end, {})) for known, stay in windows]

    def request(self, job):
        """The number of nodes (0 for any), the number of tasks, what a task needs, and the nodes that suit it."""
        if 0 < job.task_cores < job.size:
            tasks = job.size // job.task_cores if job.size % job.task_cores == 0 else job.size
            by_node = any(job.demand(r) for r in self.resources if r not in ("cores", "memory"))
            nodes = 0 if job.any_nodes and not by_node else job.nodes
            part = job.part | {
                r: math.ceil(1000 * job.demand(r) / tasks) / 1000 for r in ("cores", "memory") if r in job.part
            }
            rules = self.machine.get("partitions", {}).get(job.partition, {})
            suited = [node for node in self.nodes if self.may_use(job, node[0], rules)]
            room = {node: self.room(job, part, node, math.inf) for node in suited}
            if nodes < tasks and holds(room, nodes, tasks):
                return nodes, tasks, part, [node for node in suited if room[node]]
        return job.nodes, job.nodes, job.part, [node for node in self.nodes if node[0] in job.types]

    def length(self, job):
        return job.estimate / min(self.types[name].get("speed", 1) for name, _ in self.request(job)[3])

    def left(self, node, resource, time):
        held = sum(job.stay.takes.get((*node, resource), 0) for job in self.running if job.stay.end > time)
        return round(self.types[node[0]].get(resource, 0) - held, 6)

    def takes_whole(self, job, node):
        rules = self.machine.get("partitions", {}).get(job.partition, {})
        return job.exclusive or rules.get("exclusive") or not self.types[node[0]]["shared"]

    def room(self, job, part, node, time):
        """How many tasks the node can take."""
        left = {r: self.left(node, r, time) for r in part}
        if any(left[r] < part[r] for r in part) or (
            self.takes_whole(job, node) and left["cores"] < self.types[node[0]]["cores"]
        ):
            return 0
        return min(int(left[r] / part[r] + 1e-9) for r in ("cores", "memory") if part.get(r))

    def in_service(self, job, begin, end):
        """The sets of nodes that the job may use: inside its reservation first, then outside."""
        nodes, tasks, part, suited = self.request(job)
        own = self.reservation_of(job)
        if own and not holds(
            {n: self.room(job, part, n, math.inf) for n in suited if n in self.reserved[own]}, nodes, tasks
        ):
            own = None
        is_confined = own and job.reservation == own
        spans = [(first, last) for name, _, first, last, _ in self.periods if own and name == own]

        def free_of_periods(but):
            return [
                node
                for node in suited
                if not any(
                    node in taken and (first <= self.now < last if is_sudden else first < end and begin < last)
                    for name, is_sudden, first, last, taken in self.periods
                    if not but or name != but
                )
            ]

        if any(first <= begin < last and (is_confined or end <= last) for first, last in spans):
            yield [node for node in free_of_periods(own) if node in self.reserved[own]]
        if not (is_confined and any(begin < last for _, last in spans)):
            yield free_of_periods(None)

    def is_shut_out(self, job):
        nodes, tasks, part, suited = self.request(job)
        needed = max(nodes, math.ceil(tasks / max(self.types[name]["cores"] // part["cores"] for name, _ in suited)))
        return all(len(nodes) < needed for nodes in self.in_service(job, self.now, self.now + self.length(job)))

    def booked_span(self, stay):
        step = self.settings["bf_resolution"]
        return stay.begin // step * step, max(stay.end // step, stay.begin // step + 1) * step

    def stay_at(self, job, begin, usable=None):
        end = begin + self.length(job)
        pools = {name: job.facts[name] for name in self.machine.get("pools", {}) if job.facts[name]}
        if any(self.free(pool, begin, end, self.stays()) < amount for pool, amount in pools.items()):
            return None
        spans = [(*self.booked_span(stay), stay) for stay in self.booked.values()]
        booked = {place[:2] for first, last, stay in spans if first <= end and begin < last for place in stay.takes}
        nodes, tasks, part, _ = self.request(job)
        for offered in self.in_service(job, begin, end):
            offered = [node for node in offered if node not in booked and (usable is None or node[0] in usable)]
            room = {node: count for node in offered if (count := self.room(job, part, node, begin))}
            if holds(room, nodes, tasks):
                for ready in sorted(
                    {self.now, begin} | {own.stay.end for own in self.running if own.stay.end > self.now}
                ):
                    room = {node: count for node in offered if (count := self.room(job, part, node, ready))}
                    if holds(room, nodes, tasks):
                        break
                takes = dict(pools)
                for node, count in self.choose(job, room, nodes, tasks, part, ready).items():
                    for r in part:
                        amount = part[r] * (count if r in ("cores", "memory") else 1)
                        takes[*node, r] = self.types[node[0]].get(r, 0) if self.takes_whole(job, node) else amount
                speed = min(self.types[place[0]].get("speed", 1) for place in takes if place not in pools)
                return Stay(begin, begin + job.estimate / speed if begin == self.now else end, takes, speed=speed)
        return None

    def earliest(self, job):
        moments = {time for stay in self.stays() for time in (stay.begin, stay.end)}
        moments |= {self.booked_span(stay)[1] for stay in self.booked.values()}
        moments = sorted(
            time for time in moments | {self.now} if self.now <= time <= self.now + self.settings["bf_window"]
        )
        return next(filter(None, (self.stay_at(job, time) for time in moments)), Stay(math.inf, math.inf, {}))

    def weight(self, node):
        return self.types[node[0]].get("weight", 1)

    def choose(self, job, room, nodes, tasks, part, time):
        """The tasks on each chosen node."""
        if self.place == "best-fit":
            left = {n: sum((self.left(n, r, time) - part[r]) / self.largest[r] for r in self.largest) for n in room}
            chosen = fill({}, sorted(room, key=lambda node: round(left[node], 9)), room, nodes, tasks)
        elif self.machine.get("partitions", {}).get(job.partition, {}).get("least_loaded"):
            chosen = fill({}, sorted(room, key=lambda node: (self.weight(node), -room[node])), room, nodes, tasks)
        else:
            chosen = self.best_fit(dict.fromkeys(room, 1) if 1 < nodes == tasks else room, nodes, tasks)
        return (
            chosen
            if sum(chosen.values()) == tasks
            else fill({}, sorted(room, key=lambda n: -room[n]), room, nodes, tasks)
        )

    def best_fit(self, room, nodes, tasks):
        groups = groupby(self.nodes, lambda node: (node in room, self.weight(node)))
        runs, chosen = [list(run) for (has_room, _), run in groups if has_room], {}
        while runs and (missing := tasks - sum(chosen.values())):
            lightest = [run for run in runs if self.weight(run[0]) == min(self.weight(own[0]) for own in runs)]

            def total(run):
                return sum(room[node] for node in run)

            enough = [run for run in lightest if total(run) >= missing and len(run) >= nodes - len(chosen)]
            run = min(enough, key=total) if enough else max(lightest, key=total)
            runs.remove(run)
            alone = [node for node in run if room[node] >= missing and nodes - len(chosen) <= 1]
            fill(chosen, [min(alone, key=room.get)] if alone else run, room, nodes, tasks)
        return chosen


def holds(room, nodes, tasks):
    largest = sorted(filter(None, room.values()), reverse=True)
    return len(largest) >= nodes and sum(largest[: nodes or None]) >= tasks


def fill(chosen, order, room, nodes, tasks):
    for node in order:
        missing, still_needed = tasks - sum(chosen.values()), nodes - len(chosen)
        if missing and (still_needed != 1 or room[node] >= missing):
            chosen[node] = min(room[node], missing - max(still_needed - 1, 0))
    return chosen
