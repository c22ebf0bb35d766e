"""Timed coloured Petri nets, and a cluster as one. docs/models.md describes them."""
