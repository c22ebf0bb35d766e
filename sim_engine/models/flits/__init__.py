"""A flit-level simulation of a network, with a loop of its own."""
