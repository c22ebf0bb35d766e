"""Slurm's priorities and schedulers, and preemption, as docs/ states them, on the slow machine."""

import math
from collections import Counter

from tests.support.slow_machine import SlowMachine
from tests.support.slow_nodes import SlowNamedNodes
from tests.support.slow_slurm_preemption import SlowSlurmPreemption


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
        self.settings = {key.partition(".")[2]: value for key, value in settings.items()}
        pools = machine.get("pools", {})
        self.licenses = {name: pools[name] for name in pools if "license" in name and not self.settings["bf_licenses"]}
        machine = machine | {"pools": {name: pools[name] for name in pools.keys() - self.licenses}}
        super().__init__(workload, machine, place=settings.get("place", "first-fit"), **options)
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
        kinds = [self.types[name] for name in self.partition_of(job).get("nodes", self.types)]
        weights = {"cores": values["cpus"], "memory": values["memory"], "gpus": values["gpus"]}
        terms = [values[name] * factor for name, factor in factors.items()]
        for name, weight in (weights | machine.get("resource_priority", {})).items():
            total = sum(kind["count"] * kind.get(name, 0) for kind in kinds)
            total = (machine["pools"] | self.licenses).get(name, total)
            terms.append(total and weight * job.demand(name) / total)
        terms.append(values["nodes"] * job.nodes / sum(kind["count"] for kind in kinds))
        tier = self.partition_of(job).get("tier", 1)
        return self.depth(job), not self.names_reservation(job), -tier, -max(1, math.floor(sum(terms) + 1e-6))

    def depth(self, job):
        return 0

    def partition_of(self, job):
        return self.machine.get("partitions", {}).get(job.partition, {})

    def names_reservation(self, job):
        return job.reservation in self.machine.get("reservations", {})

    def charge(self, job):
        weights = self.partition_of(job).get("billing", {"cores": 1})
        terms = {
            name: weight * job.demand(name) / (2**30 if name == "memory" else 1) for name, weight in weights.items()
        }
        if self.machine.get("billing_rule") == "max":
            licenses = sum(terms.pop(name) for name in list(terms) if "license" in name)
            return (max(terms.values()) + licenses) * self.factor(job)
        return sum(terms.values()) * self.factor(job)

    def runs(self, job):
        """The start and the end of each attempt."""
        return [(start, job.end) for start in job.attempts]

    def fair_shares(self, time):
        life, accounts = self.settings["half_life"], self.machine.get("accounts", {})
        kept = 0.5 ** (max(0, time - self.jobs[0].submit) / life)
        usage = Counter(
            {
                (name, int(user)): kept * used
                for name in accounts
                for user, used in accounts[name].get("usage", {}).items()
            }
        )
        for job in self.jobs:
            for start, end in (run for run in self.runs(job) if run[0] < time):
                seconds = (
                    life / math.log(2) * (0.5 ** ((time - min(end, time)) / life) - 0.5 ** ((time - start) / life))
                )
                usage[job.account, job.user] += self.charge(job) * seconds
        return (fair_tree if self.settings["fair_tree"] else classic)(self.children, self.shares, usage)

    def alarms(self):
        values = self.settings
        interval, period = values["bf_interval"], values["calc_period"]
        if not (interval and period and self.queue and (values["age"] or values["fairshare"])):
            return self.cycles
        latest = self.now // period * period
        return self.cycles | {math.ceil(time / interval) * interval for time in (latest, latest + period)}

    def select(self):
        values, attempts = self.settings, sum(len(job.attempts) for job in self.jobs)
        interval = values["bf_interval"]
        is_cycle = not interval or self.now % interval == 0
        if is_cycle and not self.at_event and self.queue == self.last_seen:
            return
        homes = {job: job.route for job in self.queue}
        tries = [(job, route) for job in self.queue for route in job.routes]
        keys = {(job, route[0]): (job.take(route), self.key(job))[1] for job, route in tries}
        tries = [(job, route, -keys[job, route[0]][-1]) for job, route in tries]
        tries.sort(key=lambda own: (keys[own[0], own[1][0]], own[0].row))
        self.start_in_order(tries, math.inf if is_cycle else values["queue_depth"])
        is_hurried = is_cycle and self.tests_in_time() < self.tests_in_time(is_quiet=True)
        if is_cycle:
            self.cycle(tries)
        for job in self.queue:
            job.take(homes.get(job, job.route))
        self.booked = {}
        is_settled = is_cycle and not is_hurried and attempts == sum(len(job.attempts) for job in self.jobs)
        self.last_seen = list(self.queue) if is_settled else None
        if interval and not is_settled:
            self.cycles.add((self.now // interval + 1) * interval)

    def waiting(self, tries):
        """Each job that still waits, with its array in this partition, and whether it may hold others back."""
        for job, route, priority in tries:
            if job in self.queue:
                job.take(route)
                is_old = self.now - job.eligible >= self.settings["bf_min_age_reserve"]
                array = (job.array, job.partition) if job.array > 0 else object()
                yield job, array, is_old and priority >= self.settings["bf_min_prio_reserve"]

    def within_limits(self, job):
        held = {name: sum(own.facts[name] for own in (*self.running, job)) for name in self.licenses if job.facts[name]}
        return all(held[name] <= self.licenses[name] for name in held) and super().within_limits(job)

    def is_shut_out(self, job):
        return False

    def start_in_order(self, tries, left):
        values, usable, failed, tried = self.settings, set(self.types), set(), Counter()
        for job, array, holds_back in self.waiting(tries):
            if left and array not in failed and tried[job.partition] < (values["partition_job_depth"] or math.inf):
                left -= 1
                tried[job.partition] += 1
                own = set(self.partition_of(job).get("nodes", self.types))
                if not (own & usable and self.try_start(job, usable)):
                    failed.add(array)
                    is_blocking = holds_back and (values["assoc_limit_stop"] or self.within_limits(job))
                    if is_blocking and not (self.names_reservation(job) or self.is_shut_out(job)):
                        usable -= own

    def tests_in_time(self, is_quiet=False):
        values = self.settings
        tests, work, pause = values["bf_max_job_test"], values["bf_yield_interval"], values["bf_yield_sleep"]
        if not values["test_time"]:
            return tests
        seconds = (values["bf_max_time"] or values["bf_interval"]) * work / (work + pause)
        times = [time for job in self.jobs for time in (job.submit, job.end)]
        events = sum(self.now - values["bf_interval"] < time <= self.now for time in times)
        if events and not (is_quiet or values["bf_continue"]):
            seconds = min(seconds, work * math.ceil(values["bf_interval"] / pause / events))
        return min(tests, int(seconds / values["test_time"]))

    def takes_turn(self, job, tested):
        values = self.settings
        counts = (cap for cap in self.caps(job) if cap[0] == "running")
        if any(sum(map(is_counted, self.running)) >= most for _, most, is_counted in counts):
            return False
        owners = {"part": job.partition, "user_part": (job.user, job.partition), "assoc": (job.user, job.account)}
        owners |= {} if values["bf_max_job_assoc"] else {"user": job.user}
        if any(tested[name, owner] >= (values[f"bf_max_job_{name}"] or math.inf) for name, owner in owners.items()):
            return False
        tested.update(owners.items())
        return True

    def cycle(self, tries):
        values, tested, planned, rejected, times = self.settings, Counter(), Counter(), set(), set()
        step, window_end = values["bf_resolution"], self.now + values["bf_window"]
        tests, starts = self.tests_in_time(), values["bf_max_job_start"] or math.inf
        for job, array, holds_back in self.waiting(tries):
            if not (tests and starts):
                return
            if array in rejected or planned[array] >= max(1, values["bf_max_job_array_resv"]):
                continue
            rejected.add(array)
            if not self.takes_turn(job, tested):
                continue
            tests -= 1
            if self.try_start(job):
                starts -= 1
                rejected.remove(array)
                continue
            has_enough = planned[job.partition] >= (values["bf_job_part_count_reserve"] or math.inf)
            has_enough |= values["bf_one_resv_per_job"] and planned[job] > 0
            never = self.machine.get("qos", {}).get(job.qos, {}).get("no_reserve")
            if has_enough or never or not (holds_back and self.within_limits(job)):
                continue
            if (stay := self.earliest(job)).begin > window_end:
                continue
            if 1 + len(times) >= (values["bf_node_space_size"] or values["bf_max_job_test"]):
                return
            self.booked[job, job.partition] = stay
            rejected.remove(array)
            planned.update([array, job.partition, job])
            edges = (stay.begin // step, math.ceil((stay.begin + job.estimate) / step))
            times |= {edge for edge in edges if (edge + 1) * step <= window_end}


def model_of(workload, machine, settings, **options):
    """The slow model with the parts that this machine calls for."""
    kinds = machine.get("nodes", {}).values()
    is_named = any(kind.get("shared") or kind.get("hosts") for kind in kinds)
    parts = [SlowSlurmPreemption] if "by" in machine.get("preemption", {}) else []
    parts += [SlowNamedNodes] if is_named else []
    return type("Model", (*parts, SlowSlurm), {})(workload, machine, settings, **options)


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
