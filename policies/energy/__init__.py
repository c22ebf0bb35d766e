"""Policies that take account of power and its price. docs/models/energy.md gives their rules."""

from policies.energy import dvfs, selectors
