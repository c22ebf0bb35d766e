"""The jobs that a replay runs.

`JobTable` holds the data, and the modules above it derive one table from another. `Workload` offers those as methods.
"""
