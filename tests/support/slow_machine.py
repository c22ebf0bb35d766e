"""The rules of a replay on a described machine, written to be obviously right. It shares no code with the engine.

Every question is answered from the list of all stays, booked or running, by trying every moment that could matter.
"""

import math
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import cycle
from typing import NamedTuple

from tests.support.slow_model import ORDERS

RESOURCES = ("cores", "memory", "gpus", "ssd")
WAITING = ("submitted", "accruing")  # limits that `SlowQueue` applies


@dataclass(eq=False)
class Job:
    row: int
    facts: dict
    work: float
    estimate: float
    partition: str | None = None
    nodes: int = 0
    part: dict = field(default_factory=dict)
    types: list = field(default_factory=list)
    routes: list = field(default_factory=list)  # partition, nodes, part and types, for each partition that it lists
    eligible: float = math.inf
    stay: "Stay | None" = None
    end: float = math.inf
    attempts: list = field(default_factory=list)

    def __getattr__(self, name):
        return self.facts.get(name, 0)

    @property
    def route(self):
        return self.partition, self.nodes, self.part, self.types

    def take(self, route):
        self.partition, self.nodes, self.part, self.types = route

    def demand(self, resource):
        name, _, kind = resource.partition(":")
        return self.facts.get("size" if name == "cores" else name, 0) if kind in ("", self.gpu_type) else 0


@dataclass(eq=False)
class Stay:
    begin: float
    end: float
    takes: dict  # amounts by place: a pool, a type of whole nodes, a reservation, or (type, node, resource)
    speed: float = 1


class Reserved(NamedTuple):
    reservation: str
    place: object


class SlowMachine:
    def __init__(self, workload, machine, order="fcfs", place="first-fit", overrun=False, factor=1):
        """`machine` is the mapping of a machine file, with plain numbers, and times counted from the first submit."""
        self.machine, self.order, self.place, self.known_sections = machine, order, place, {}
        self.types = machine.get("nodes") or {"": {"count": workload.machine_size}}
        self.types = {name: {"cores": 1, "speed": 1, "shared": False} | kind for name, kind in self.types.items()}
        for kind in self.types.values():
            kind |= {f"gres_{name}": count for name, count in kind.get("gres", {}).items()}
        counted = [*RESOURCES, *{r for kind in self.types.values() for r in kind if r.startswith("gres_")}]
        self.largest = {r: most for r in counted if (most := max(kind.get(r, 0) for kind in self.types.values()))}
        for kind in self.types.values():
            kind |= {f"gpus:{name}": count for name, count in kind.get("gpu_types", {}).items()}
        self.resources = [*self.largest, *{r for kind in self.types.values() for r in kind if ":" in r}]
        self.queue, self.running, self.booked, self.finished = [], [], {}, []
        self.jobs = [
            Job(row, job, job["runtime"] if overrun else min(job["runtime"], job["limit"]), factor * job["limit"])
            for row, job in enumerate(workload.jobs.to_pylist())
        ]
        for job in self.jobs:
            self.route(job)
        self.capacity = {"open": 0, **machine.get("pools", {})}
        for name, kind in self.types.items():
            self.capacity[name] = kind["count"]
            self.capacity |= {(name, n, r): kind.get(r, 0) for n in range(kind["count"]) for r in self.resources}
        self.windows = self.lay_out_windows(machine.get("origin", self.jobs[0].submit))

    def route(self, job):
        partitions = self.machine.get("partitions") or {None: {}}
        named, listed = job.facts.get("partition") or "", (job.partitions or "").split(",")
        listed = [name for name in (listed if named in ("", *listed) else named.split(",")) if name in partitions]
        for name in listed or partitions:
            rules, job.partition = partitions[name], name
            fits_size = rules.get("min_size", 1) <= job.size <= rules.get("max_size", math.inf)
            ran_there = name == named and job.facts.get("started_at", -1) >= 0  # whatever the partition accepts today
            if (ran_there or (fits_size and job.limit <= rules.get("max_time", math.inf))) and self.split(job, rules):
                if len(listed) < 2 or self.within_limits(job):
                    job.routes.append(job.route)
                if not listed:
                    break
        assert job.routes, f"{job} should have been set aside"
        job.take(next((route for route in job.routes if route[0] == named), job.routes[0]))

    def may_use(self, job, name, rules):
        """Constraints are written with brackets here, so Python's own operators can evaluate them."""
        stated = {feature for kind in self.types.values() for feature in kind.get("features", ())}
        features = {feature: feature in self.types[name].get("features", ()) for feature in stated}
        return name in rules.get("nodes", self.types) and (
            not (stated and job.constraint) or eval(job.constraint, features)
        )

    def split(self, job, rules):
        totals = {r: job.demand(r) for r in self.resources}
        counts = [max(math.ceil(totals[r] / max(kind.get(r, 0), 1e-3)) for r in totals) for kind in self.types.values()]
        stated = job.facts.get("nodes", 0) > 0 and "nodes" in self.machine and not job.any_nodes
        for nodes in [*[job.facts.get("nodes")] * stated, *(sorted(counts) if job.task_cores or not stated else ())]:
            part = {
                r: -(-total // nodes) if r == "cores" else math.ceil(1000 * total / nodes) / 1000
                for r, total in totals.items()
            }
            job.nodes, job.part, job.types = nodes, part, []
            able = {name: kind for name, kind in self.types.items() if self.may_use(job, name, rules)}
            able = {name: kind for name, kind in able.items() if all(part[r] <= kind.get(r, 0) for r in part)}
            for name, kind in able.items():
                if sum(other["count"] for other in able.values() if other["shared"] == kind["shared"]) >= nodes:
                    job.types.append(name)
            if job.types:
                return True
        return False

    def lay_out_windows(self, origin):
        """(when the scheduler learns of it, stay)."""
        windows, self.reserved = [], {}
        named = [
            *self.machine.get("reservations", {}).items(),
            *((None, w) for w in self.machine.get("maintenance", [])),
        ]
        hosts = {name: kind.get("hosts") or [None] * kind["count"] for name, kind in self.types.items()}
        spoken_for = [host for _, window in named for host in window.get("hosts", [])]
        turns = {
            name: cycle(sorted(range(len(own) - 1, -1, -1), key=lambda node, own=own: own[node] in spoken_for))
            for name, own in hosts.items()
        }
        for name, window in named:
            counts, takes = {"": window["size"]} if "size" in window else window.get("nodes", {}), {}
            for kind, own in self.types.items():
                nodes = {node for node, host in enumerate(hosts[kind]) if host in window.get("hosts", [])}
                count = len(nodes) + counts.get(kind, 0)
                while own["shared"] and len(nodes) < count:
                    nodes.add(next(turns[kind]))
                for node in sorted(nodes) if own["shared"] else [None] * (count > 0):
                    whole = {kind: count} if node is None else {(kind, node, r): own.get(r, 0) for r in self.resources}
                    takes |= whole if node is None else {(kind, node, "cores"): own["cores"]}
                    if name:
                        takes |= {Reserved(name, place): -amount for place, amount in whole.items()}
                        self.reserved.setdefault(name, []).append((kind, node))
            takes = takes or {"open": 1}
            for repeat in range(int(30_000 // window["every"]) if "every" in window else 1):
                begin = origin + window["start"] + repeat * window.get("every", 0)
                known = -math.inf if window.get("announced", True) else begin
                windows.append((known, Stay(begin, begin + window["duration"], takes)))
        return windows

    def stays(self):
        known = [stay for when, stay in self.windows if when <= self.now]
        return [
            stay for stay in (*known, *(job.stay for job in self.running), *self.booked.values()) if stay.end > self.now
        ]

    def free(self, place, begin, end, stays):
        stays = [stay for stay in stays if place in stay.takes]
        moments = {begin} | {time for stay in stays for time in (stay.begin, stay.end) if begin < time < end}
        used = (sum(stay.takes[place] for stay in stays if stay.begin <= time < stay.end) for time in moments)
        return round(self.capacity.get(place, 0) - max(used), 6)

    def reservation_of(self, job):
        reservations = self.machine.get("reservations", {})
        mine = [name for name, window in reservations.items() if job.user in window.get("users", [])]
        return job.facts["reservation"] if job.facts.get("reservation") in reservations else next(iter(mine), None)

    def stay_at(self, job, begin, usable=None):
        """Where the job would run if it started then, or None."""
        stays = self.stays()
        pools = {name: job.facts[name] for name in self.machine.get("pools", {}) if job.facts[name]} | {"open": 0}
        options = []
        if name := self.reservation_of(job):
            options.append((self.types[self.reserved[name][0][0]]["speed"], name))
        tiers = dict.fromkeys((kind["speed"], kind["shared"]) for kind in self.types.values())
        for speed, shared in sorted(tiers, key=lambda tier: -tier[0]):
            kinds = [n for n in job.types if self.types[n]["shared"] == shared and (usable is None or n in usable)]
            if speed in [self.types[n]["speed"] for n in kinds]:
                options.append((speed, [n for n in kinds if self.types[n]["speed"] >= speed]))
        for speed, where in options:
            end = begin + job.estimate / speed
            takes = (self.pick_reserved if isinstance(where, str) else self.pick)(job, where, begin, end, stays)
            if takes and all(
                self.free(place, begin, end, stays) >= amount for place, amount in (takes | pools).items()
            ):
                return Stay(begin, end, takes | pools, speed)
        return None

    def pick_reserved(self, job, name, begin, end, stays):
        takes, wanted = {}, job.nodes
        for kind, node in self.reserved[name]:
            if (
                kind not in job.types
                or self.free(kind if node is None else (kind, node, "cores"), begin, end, stays) < 0
            ):
                continue
            one = {kind: 1} if node is None else {(kind, node, r): amount for r, amount in job.part.items() if amount}
            room = min(self.free(Reserved(name, place), begin, end, stays) // one[place] for place in one)
            if (nodes := min(room, wanted, wanted if node is None else 1)) > 0:
                takes |= {Reserved(name, place): nodes * amount for place, amount in one.items()}
                wanted -= nodes
        return None if wanted else takes

    def pick(self, job, kinds, begin, end, stays):
        nodes = []
        for name in kinds:
            kind = self.types[name]
            for node in range(kind["count"] if kind["shared"] else max(0, self.free(name, begin, end, stays))):
                free = {
                    r: self.free((name, node, r), begin, end, stays) if kind["shared"] else kind.get(r, 0)
                    for r in job.part
                }
                if all(free[r] >= job.part[r] for r in free if job.part[r]):
                    nodes.append((sum((free[r] - job.part[r]) / self.largest[r] for r in self.largest), name, node))
        if self.place == "best-fit":
            nodes.sort(key=lambda node: round(node[0], 9))
        takes = {}
        for _, name, node in nodes[: job.nodes]:
            if self.types[name]["shared"]:
                takes |= {(name, node, r): amount for r, amount in job.part.items() if amount}
            else:
                takes[name] = takes.get(name, 0) + 1
        return takes if len(nodes) >= job.nodes else None

    def earliest(self, job):
        moments = {time for stay in self.stays() for time in (stay.begin, stay.end) if time > self.now}
        return next(filter(None, (self.stay_at(job, time) for time in sorted({self.now} | moments))))

    def sections(self, job):
        """Those that cover a job, by their path in the machine, in the order in which Slurm asks them."""
        if (key := (job, job.partition)) not in self.known_sections:
            self.known_sections[key] = self.find_sections(job)
        return self.known_sections[key]

    def find_sections(self, job):
        qos = [self.machine.get("partitions", {}).get(job.partition, {}).get("qos"), job.qos]
        if self.machine.get("qos", {}).get(job.qos, {}).get("before_partition"):
            qos.reverse()
        paths = [(), ("partitions", job.partition), *(("qos", name) for name in qos)]
        paths += [("accounts", job.account, "user_limits", str(job.user)), ("accounts", job.account)]
        while paths[-1][1] != "root":
            paths.append(("accounts", self.machine.get("accounts", {}).get(paths[-1][1], {}).get("parent", "root")))
        return {path: reduce(lambda keys, key: keys.get(key, {}), path, self.machine) for path in paths}

    def holds(self, job, what):
        if what.startswith("minutes:"):
            minutes = job.limit / 60
            if job in self.running:
                minutes = max(0, minutes - max(0, self.now // 300 * 300 - job.attempts[-1]) / 60) * self.factor(job)
            return minutes * self.holds(job, what.partition(":")[2]) if self.factor(job) else 0
        if what == "billing":
            weights = self.machine.get("partitions", {}).get(job.partition, {}).get("billing", {"cores": 1})
            return math.floor(sum(weight * job.demand(name) for name, weight in weights.items()))
        if what == "nodes":
            kinds = [self.types[name] for name in job.types]
            return job.nodes * min(job.part["cores"] / kind["cores"] if kind["shared"] else 1 for kind in kinds)
        return 1 if what == "running" else job.size if what == "in_use" else job.demand(what)

    def factor(self, job):
        return self.machine.get("qos", {}).get(job.qos, {}).get("usage_factor", 1)

    def caps(self, job):
        """Each limit that may hold the job: what it counts, its value, and a test for the jobs that it counts."""
        set_by_qos, set_by_account = set(), set()
        for path, rules in self.sections(job).items():
            kind = path[0] if path and self.machine.get("limit_rule") == "first" else None
            for prefix in ("", "user_", "account_"):
                limits = {what: rules.get(f"{prefix}max_{what}") for what in ("running", "in_use", *WAITING)}
                limits |= {f"minutes:{what}": most for what, most in rules.get(f"{prefix}max_run_minutes", {}).items()}
                for what, most in (limits | rules.get(f"{prefix}max_resources", {})).items():
                    if most is None or (kind in ("qos", "accounts") and (prefix, what) in set_by_qos):
                        continue
                    same = {"": [], "user_": ["user"], "account_": ["account"]}[prefix]
                    if kind == "qos":
                        set_by_qos.add((prefix, what))
                    elif kind == "accounts" and prefix:
                        is_count = what in ("running", "submitted")
                        if what in set_by_account or (is_count and ("account_", what) in set_by_qos):
                            continue
                        set_by_account.add(what)
                        same = ["user", "account"]
                    yield what, most, partial(self.is_counted_with, job, same, path)

    def is_counted_with(self, job, same, path, peer):
        return all(peer.facts[key] == job.facts[key] for key in same) and path in self.sections(peer)

    def within_limits(self, job):
        return all(
            sum(self.holds(peer, what) for peer in (*self.running, job) if counts(peer)) <= most + 1e-9
            for what, most, counts in self.caps(job)
            if what not in WAITING and self.holds(job, what)
        )

    def try_start(self, job, usable=None):
        stay = self.within_limits(job) and self.stay_at(job, self.now, usable)
        if stay:
            self.start(job, stay)
        return bool(stay)

    def start(self, job, stay):
        self.queue.remove(job)
        self.running.append(job)
        job.stay, job.end = stay, self.now + job.work / stay.speed
        job.attempts.append(self.now)

    def key(self, job):
        waited = self.now - job.submit
        return ORDERS[self.order](job.size, job.estimate, waited, job.submit - self.jobs[0].submit)

    def alarms(self):
        return []

    def run(self, select):
        """The starts of each job's attempts."""
        self.now = -math.inf
        ids = {str(job.job_id): job for job in self.jobs}
        while len(self.finished) < len(self.jobs):
            waiting = [job for job in self.jobs if not job.attempts and job not in self.queue]
            for job in waiting:
                before = [ids[name] for name in (job.depends_on or "").split() if name in ids]
                before *= self.machine.get("dependencies", False)
                job.eligible = max([job.submit, *(other.end + job.think_time for other in before)])
            times = [time for job in waiting for time in (job.submit, job.eligible)]
            times += [time for job in self.running for time in (job.end, job.stay.end)]
            times += [time for _, stay in self.windows for time in (stay.begin, stay.end)]
            event = min(time for time in [*times, math.inf] if time > self.now)
            self.now = min(time for time in [event, *self.alarms()] if time > self.now)
            self.at_event = self.now == event

            self.ended = [job for job in self.running if job.end == self.now]
            self.running = [job for job in self.running if job not in self.ended]
            self.finished += self.ended
            self.upset = any(when == self.now for when, _ in self.windows)
            for job in [job for job in self.running if job.stay.end == self.now]:
                self.extend(job)
            self.queue += [job for job in waiting if job.eligible == self.now]
            self.sort_queue()
            select()
        return [job.attempts for job in self.jobs]

    def sort_queue(self):
        self.queue.sort(key=lambda job: (self.key(job), job.row))

    def extend(self, job):
        stay, self.upset = job.stay, True
        overdue = self.now - (stay.begin + job.limit / stay.speed)
        stay.end = self.now - overdue if overdue < 0 else self.now + max(60, overdue)
        stay.takes = {own.place if isinstance(own, Reserved) else own: amount for own, amount in stay.takes.items()}

    def none(self):
        for job in list(self.queue):
            if self.within_limits(job) and not self.try_start(job):
                return

    def easy(self, depth=1):
        for job in list(self.queue):
            if not self.try_start(job) and self.within_limits(job) and len(self.booked) < depth:
                self.booked[job] = self.earliest(job)
        self.booked = {}

    def conservative(self):
        if self.upset:
            self.booked = {}
        freed = self.ended
        while True:
            held = [job for job in self.queue if job in self.booked and freed]
            for job in held + [job for job in self.queue if job not in self.booked]:
                if self.within_limits(job):
                    self.booked.pop(job, None)
                    self.booked[job] = self.earliest(job)
            for job in list(self.queue):
                if job in self.booked and self.booked[job].begin == self.now and self.within_limits(job):
                    self.start(job, self.booked.pop(job))
            freed = [self.booked.pop(job) for job in list(self.booked) if not self.within_limits(job)]
            if not freed:
                return
