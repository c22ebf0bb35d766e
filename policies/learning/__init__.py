"""Scheduling as a series of choices, and the Gymnasium environment that offers them."""
