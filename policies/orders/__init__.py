"""The built-in orders. The job with the lowest value goes first."""

# `schedlab list` shows the orders in the sequence of these imports.
from policies.orders import demand_aware, classic, deadline, multifactor, pbs  # isort: skip
