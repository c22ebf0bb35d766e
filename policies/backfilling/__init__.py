"""The built-in ways of choosing which waiting jobs start."""

from policies.backfilling import conservative, easy, greedy

__all__ = ["conservative", "easy", "greedy"]
