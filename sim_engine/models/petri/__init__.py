"""Timed coloured Petri nets, and a cluster as one."""
