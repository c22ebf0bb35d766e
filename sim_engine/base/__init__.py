"""Plumbing that knows nothing of scheduling: errors, units, YAML documents, and reading and writing files."""
