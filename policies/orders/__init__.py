"""The built-in orders. The job with the lowest value goes first."""

from policies.orders import classic, weighted

__all__ = ["classic", "weighted"]
