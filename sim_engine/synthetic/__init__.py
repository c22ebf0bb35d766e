"""Workloads that are generated, fitted to a log, or given demands that their log does not record."""
