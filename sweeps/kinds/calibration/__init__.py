"""Fitting the link-load model to mixes of jobs that are measured or simulated at flit level."""
