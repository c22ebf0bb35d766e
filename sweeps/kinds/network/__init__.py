"""Synthetic traffic on the flit-level network."""
