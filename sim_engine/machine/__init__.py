"""Machines that are more than a count of processors, and what jobs ask of them."""
