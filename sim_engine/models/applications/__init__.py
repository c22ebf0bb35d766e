"""Skeletons of applications, which run together on the flit-level network."""
