"""Fitting the link-load model to slowdowns that the flit level or a real machine has shown."""
