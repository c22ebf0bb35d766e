"""Workloads in the Petri net of power and resilience."""
