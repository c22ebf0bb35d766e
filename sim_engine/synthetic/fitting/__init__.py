"""Synthetic workloads fitted to a log."""
