"""Slurm's priorities and schedulers, and preemption, as docs/ states them, on the slow machine."""

import math

from tests.support.slow_machine import SlowMachine


def fair_tree(children, shares, usage):
    """Factors by user. `children` lists each account's members, from "root"; a user is not one of its keys."""

    def used(node):
        return sum(map(used, children[node])) if node in children else usage.get(node, 0)

    def level(node, parent):
        if shares[node] == "parent":
            return math.inf
        share = shares[node] / max(1, sum(shares[own] for own in children[parent] if shares[own] != "parent"))
        return 0 if share == 0 else math.inf if used(node) == 0 else share / (used(node) / used(parent))

    def ties(accounts):
        """Groups of users, best first."""
        levels = {node: level(node, account) for account in accounts for node in children[account]}
        groups = []
        for value in sorted(set(levels.values()), reverse=True):
            equal = [node for node in levels if levels[node] == value]
            below = ties([node for node in equal if node in children]) or [[]]
            groups += [[node for node in equal if node not in children] + below[0], *below[1:]]
        return [group for group in groups if group]

    groups = ties(["root"])
    count = sum(map(len, groups))
    return {user: sum(map(len, groups[at:])) / count for at, group in enumerate(groups) for user in group}


def classic(children, shares, usage):
    def used(node):
        return sum(map(used, children[node])) if node in children else usage.get(node, 0)

    def visit(account, entitled, effective):
        for node in children[account]:
            share = shares[node] / sum(shares[own] for own in children[account])
            own = used(node) / (used("root") or 1)
            own += (effective - own) * share * (account != "root")
            yield from (
                visit(node, entitled * share, own) if node in children else [(node, 2 ** (-own / (entitled * share)))]
            )

    return dict(visit("root", 1, 1))


class SlowSlurm(SlowMachine):
    """A cycle follows each event, start and change of order, whether or not it can do anything."""

    def __init__(self, workload, machine, settings, **options):
        super().__init__(workload, machine, **options)
        self.settings = {key.partition(".")[2]: value for key, value in settings.items()}
        self.cycles, self.last_seen = set(), None
        listed = machine.get("accounts", {})
        members = {(name, int(user)): own for name in listed for user, own in listed[name].get("users", {}).items()}
        for job in self.jobs:
            is_open = job.account in listed and "users" not in listed[job.account]
            if is_open or not machine.get("only_listed_users"):
                members.setdefault((job.account, job.user), 1)
        accounts = {name: own for name, own in ({name: {} for name, _ in members} | listed).items() if name != "root"}
        self.children = {name: [] for name in ("root", *accounts)}
        self.shares = {name: account.get("shares", 1) for name, account in accounts.items()} | members
        for name, account in accounts.items():
            self.children[account.get("parent", "root")].append(name)
        for member in members:
            self.children[member[0]].append(member)

    def key(self, job):
        values, machine = self.settings, self.machine
        time = self.now // values["calc_period"] * values["calc_period"] if values["calc_period"] else self.now
        size = job.size / sum(kind["count"] * kind["cores"] for kind in self.types.values())
        size = (size + job.nodes / sum(kind["count"] for kind in self.types.values())) / 2
        factors = {
            "age": min(1, max(0, time - job.eligible) / values["max_age"]),
            "size": 1 - size if values["favor_small"] else size,
            "fairshare": values["fairshare"] and self.fair_shares(time).get((job.account, job.user), 0),
        }
        for factor, key, own, default in (("partition", "partitions", job.partition, 1), ("qos", "qos", job.qos, 0)):
            priorities = {name: rules.get("priority", default) for name, rules in machine.get(key, {}).items()}
            factors[factor] = priorities.get(own, 0) / max([1, *priorities.values()])
        priority = max(1, math.floor(sum(values[name] * factor for name, factor in factors.items()) + 1e-6))
        return -machine.get("partitions", {}).get(job.partition, {}).get("tier", 1), -priority

    def fair_shares(self, time):
        usage, life = {}, self.settings["half_life"]
        for job in (job for job in self.jobs if job.attempts and job.attempts[0] < time):
            seconds = (
                life
                / math.log(2)
                * (0.5 ** ((time - min(job.end, time)) / life) - 0.5 ** ((time - job.attempts[0]) / life))
            )
            usage[job.account, job.user] = usage.get((job.account, job.user), 0) + job.size * seconds
        return (fair_tree if self.settings["fair_tree"] else classic)(self.children, self.shares, usage)

    def alarms(self):
        values = self.settings
        interval, period = values["bf_interval"], values["calc_period"]
        if not (interval and period and self.queue and (values["age"] or values["fairshare"])):
            return self.cycles
        latest = self.now // period * period
        return self.cycles | {math.ceil(time / interval) * interval for time in (latest, latest + period)}

    def select(self):
        values, waiting = self.settings, len(self.queue)
        interval = values["bf_interval"]
        is_cycle = not interval or self.now % interval == 0
        if is_cycle and not self.at_event and self.queue == self.last_seen:
            return
        homes = {job: job.route for job in self.queue}
        tries = [(job, route) for job in self.queue for route in job.routes]
        tries.sort(key=lambda own: (own[0].take(own[1]), self.key(own[0]), own[0].row))
        self.start_in_order(tries, math.inf if is_cycle else values["queue_depth"])
        if is_cycle:
            self.cycle(tries)
        for job in self.queue:
            job.take(homes[job])
        self.booked = {}
        self.last_seen = list(self.queue) if is_cycle and len(self.queue) == waiting else None
        if interval and (not is_cycle or len(self.queue) < waiting):
            self.cycles.add((self.now // interval + 1) * interval)

    def waiting(self, tries):
        """Each job that limits let start, with its array in this partition."""
        for job, route in tries:
            if job in self.queue:
                job.take(route)
                if self.within_limits(job):
                    yield job, (job.array, job.partition) if job.array > 0 else object()

    def start_in_order(self, tries, left):
        usable, failed = set(self.types), set()
        for job, array in self.waiting(tries):
            if left and array not in failed:
                left -= 1
                own = set(self.machine.get("partitions", {}).get(job.partition, {}).get("nodes", self.types))
                if not (own & usable and self.try_start(job, usable)):
                    usable -= own
                    failed.add(array)

    def cycle(self, tries):
        values, tested, planned, too_late, times = self.settings, [], [], [], set()
        step, window_end = values["bf_resolution"], self.now + values["bf_window"]
        for job, array in self.waiting(tries):
            if array in too_late or (job.array > 0 and planned.count(array) >= values["bf_max_job_array_resv"]):
                continue
            has_turns = tested.count(job.user) < (values["bf_max_job_user"] or math.inf)
            if len(tested) < values["bf_max_job_test"] and has_turns:
                tested.append(job.user)
                if self.try_start(job):
                    continue
                if (stay := self.earliest(job)).begin > window_end:
                    too_late.append(array)
                    continue
                if 1 + len(times) >= (values["bf_node_space_size"] or values["bf_max_job_test"]):
                    return
                self.booked[job, job.partition] = stay
                planned.append(array)
                edges = (stay.begin // step, math.ceil((stay.begin + job.estimate) / step))
                times |= {edge for edge in edges if (edge + 1) * step <= window_end}


class SlowPreemptive(SlowMachine):
    def __init__(self, workload, machine, settings):
        super().__init__(workload, machine)
        self.settings = settings

    def own(self, job, role):
        return self.settings[f"{role}.{job.job_class or 'other'}"]

    def key(self, job):
        return -math.inf if job.job_class == "on-demand" else job.submit - self.own(job, "order")

    def alarms(self):
        return [job.submit + self.settings["backfill.grace"] for job in self.queue if job.job_class == "on-demand"]

    def fits_without(self, job, victims):
        running, self.running = self.running, [other for other in self.running if other not in victims]
        fits, self.running = self.within_limits(job) and self.stay_at(job, self.now), running
        return fits

    def select(self):
        for job in [job for job in self.queue if job.job_class == "on-demand"]:
            if self.within_limits(job) and self.now >= job.submit + self.settings["backfill.grace"]:
                able = [own for own in self.running if own.job_class != "on-demand"]
                able = [own for own in able if len(own.attempts) <= self.own(own, "backfill")]
                able.sort(key=lambda own: (own.attempts[-1], own.row))
                self.make_room(job, able)
            self.try_start(job)
        self.sort_queue()
        self.easy()

    def make_room(self, job, able):
        suffixes = (able[first:] for first in range(len(able), -1, -1))
        victims = next((some for some in suffixes if self.fits_without(job, some)), [])
        for victim in list(victims):
            if self.fits_without(job, [own for own in victims if own is not victim]):
                victims.remove(victim)
        for victim in victims:
            self.preempt(victim)

    def preempt(self, job):
        costs = self.machine.get("preemption", {})
        restart, every = costs.get("restart", 0), costs.get("saves_every", math.inf)
        paid = restart * (len(job.attempts) > 1)
        done = max(0, (self.now - job.attempts[-1]) * job.stay.speed - paid)
        saved = done - done % every if every else done
        job.work += restart - paid - saved
        job.estimate += restart - paid - saved
        job.end = math.inf
        self.running.remove(job)
        self.queue.append(job)
