"""The built-in orders. The job with the lowest value goes first."""

from policies.orders import alignment, class_aware, classic, multifactor, weighted
