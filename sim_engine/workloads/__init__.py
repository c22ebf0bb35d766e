"""Workloads: reading, generating and reshaping them."""
