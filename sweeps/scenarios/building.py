"""The steps by which a scenario's keys turn today's machine, and what jobs ask of it, into the scenario's."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sim_engine import InputError, Machine, Workload
from sim_engine.base.documents import BadKeyError, Key, at_key, below_key
from sim_engine.base.errors import excerpt
from sim_engine.machine.periods import Reservation, ReservedPeriod
from sim_engine.workloads.arrays import user_column
from sim_engine.workloads.on_machine.calendar import on_the_logs_clock
from sweeps.scenarios.change import Change
from sweeps.scenarios.machines import changed_machine, checked
from sweeps.scenarios.moves import merged, moved, named
from sweeps.scenarios.nodes import types_like, with_added, without_removed
from sweeps.scenarios.preemptible import with_preemptible
from sweeps.scenarios.words import EVERY, Editor, needs_the_file

_Period = TypeVar("_Period", bound=ReservedPeriod)


class Built(NamedTuple):
    machine: Machine  # the very one that was given, if no key concerns it
    jobs: Workload  # today's, with the partitions and QOS that they name on that machine
    idle: list[Key]  # the keys that changed nothing
    limits: list[tuple[Key, Machine, Machine]]  # the keys that set a limit, with the machine before and after each


def entries(key: str, items: tuple[Any, ...]) -> Iterator[tuple[Key, Any]]:
    """Each entry of a list with its key. A single one may have been written without a list."""
    return (((key, at) if len(items) > 1 else (key,), item) for at, item in enumerate(items))


def build(
    change: Change, machine: Machine, log: Workload, keys: Mapping[str, Any], enforces_limits: bool, lead: float
) -> Built:
    """Apply a scenario's keys in the order that docs/reference/scenarios.md gives.

    Args:
        change: The scenario.
        machine: Today's machine, or the one that the scenario's files describe.
        log: Today's jobs.
        keys: The dotted keys of the machine under the scenario's `set`.
        enforces_limits: Whether Slurm enforces the limits of QOS and associations.
        lead: The seconds from the machine's origin to the beginning of the replayed period.
    """
    given, jobs, of_today = machine, log, [*machine.nodes]
    new_partitions = change.partitions.keys() - {EVERY}
    for key, added in entries("add_nodes", change.add_nodes):
        with below_key(*key), at_key():
            size = machine.processors or log.machine_size
            machine = with_added(machine, size, added, of_today, new_partitions, is_apart=bool(change.remove_nodes))
    for key, removed in entries("remove_nodes", change.remove_nodes):
        with below_key(*key), at_key():
            machine = without_removed(machine, machine.processors or log.machine_size, removed, of_today)
    with below_key("merge"):
        jobs, machine = merged(jobs, machine, change.merge)
    machine = _with_periods(change, machine, log, lead)

    partitions = {
        name: {word: text for word, text in words.items() if not needs_the_file(word)}
        for name, words in change.partitions.items()
    }
    used = {text for words in partitions.values() for word, text in words.items() if word.lower() == "qos"}
    used |= {move.to.qos or "" for move in change.move} | ({change.preemptible.name} if change.preemptible else set())
    editor = Editor(machine, jobs, enforces_limits)
    editor.add_qos(change.qos, used)
    if change.preemptible:
        with below_key("preemptible"), at_key():
            editor.jobs, editor.machine = with_preemptible(log, jobs, editor.machine, change.preemptible)
    editor.partitions(partitions)
    editor.qos(change.qos)
    editor.accounts(change.accounts)
    editor.users(change.users)
    machine, jobs = editor.machine, editor.jobs
    if machine is not given:
        try:
            machine = checked(machine)
        except BadKeyError as error:
            raise BadKeyError((), f"its machine cannot be modelled: {error}") from None
    with below_key("set"), at_key():
        machine = changed_machine(machine, keys, jobs)
    for key, move in entries("move", change.move):
        with below_key(*key), at_key():
            jobs = moved(log, jobs, machine, move)
    return Built(machine, jobs, editor.idle, editor.limits)


def _with_periods(change: Change, machine: Machine, log: Workload, lead: float) -> Machine:
    if not (change.maintenance or change.reservations):
        return machine

    def placed(key: Key, period: _Period) -> _Period:
        with below_key(*key), at_key():
            return _placed(period, machine, log, lead)

    for name in change.reservations.keys() & machine.reservations.keys():
        raise BadKeyError(("reservations", name), "the site already has a reservation of this name. Choose another.")
    maintenance = [placed(key, period) for key, period in entries("maintenance", change.maintenance)]
    reservations = {name: placed(("reservations", name), own) for name, own in change.reservations.items()}
    hardware: dict[str, Any] = {
        "nodes": machine.nodes,
        "size": None if machine.nodes else machine.size or log.machine_size,
    }
    checked(Machine.model_construct(**hardware, maintenance=tuple(maintenance), reservations=reservations))
    periods = {"maintenance": (*machine.maintenance, *maintenance), "reservations": machine.reservations | reservations}
    return machine.model_copy(update=periods)


def _placed(period: _Period, machine: Machine, log: Workload, lead: float) -> _Period:
    """A period whose names and times are checked. Its nodes may be named as `like` names them."""
    changes: dict[str, Any] = {} if isinstance(period.start, datetime) else {"start": period.start + lead}
    if period.nodes and machine.nodes:
        changes["nodes"] = {}
        for name, count in period.nodes.items():
            with at_key("nodes", name):
                if len(kinds := types_like(machine, name)) > 1:
                    raise InputError(f"{excerpt(name)} stands for several types of node: {', '.join(kinds)}. Name one.")
            changes["nodes"][kinds[0]] = changes["nodes"].get(kinds[0], 0) + count
    if isinstance(period, Reservation):
        for key, column in (("users", user_column(log)), ("accounts", "account")):
            with at_key(key):
                changes[key] = tuple(
                    named(name, log.texts(column)[0], f"{key[:-1]} with jobs called") for name in getattr(period, key)
                )
    period = period.model_copy(update=changes)
    with at_key("start"):
        start = (
            on_the_logs_clock(Machine.model_construct(maintenance=(period,), origin=machine.origin), log).origin or 0
        )
        first, last = max(log.submit[log.measured][0], log.resumed_at), max(log.submit[-1], log.resumed_at)
        backlog = (log.replayed_runtime * log.size)[::-1].cumsum()[::-1] / log.machine_size
        end = max(last, (log.submit + backlog).max()) + log.limit.max()
        if start > end or (start + period.duration <= first and not period.every):
            side = "after the last job" if start > last else "before the replay begins"
            raise InputError(f"the period lies {side}, so it would change nothing. Give a time such as 2d.")
    return period
