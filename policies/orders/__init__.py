"""The built-in orders. The job with the lowest value goes first."""

from policies.orders import class_aware, classic, multifactor, weighted

__all__ = ["class_aware", "classic", "multifactor", "weighted"]
