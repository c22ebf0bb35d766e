"""Checking a replay of a site against the waits that its log records, and saying what the model lacks."""
