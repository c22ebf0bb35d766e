"""Decisions about the network: which of its nodes a job gets, and whether it should wait for better ones."""

from policies.network import placement
