"""Choosing trials: spaces, samplers, pruning and the Pareto front."""
