"""Turning plain functions, compiled or not, into stages that the engine can call."""
