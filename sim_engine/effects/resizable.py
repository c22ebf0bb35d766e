"""The machines on which a running job can change what it holds."""

from sim_engine.base.errors import InputError
from sim_engine.core.state import State


def check_resizable(state: State, by: str) -> None:
    """Refuse a run whose ledger is a `Planner`, since `core.resizing` cannot change its claims."""
    if not state.has_ledger:
        return
    from sim_engine.ledgers.layout import Planner

    if isinstance(state.ledger, Planner) and not state.ledger.resizable:
        raise InputError(
            f"{by} changes the processors of running jobs, which this machine's plan cannot follow. It needs a "
            "machine without maintenance, reservations, or nodes that are shared, unequal or have several cores."
        )
