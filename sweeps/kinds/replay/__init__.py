"""Scheduling policies on the engine."""
