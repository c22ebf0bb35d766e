"""Measurements behind docs/findings/performance.md. Run them with `make bench`."""
