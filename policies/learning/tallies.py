"""Moved."""

from sim_engine.effects.reporting import new_tally
from sim_engine.effects.tallies import Tally

__all__ = ["Tally", "new_tally"]
