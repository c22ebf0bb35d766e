"""Estimates that learn from the jobs that have finished, and what is expected of a job that outlives its own."""

from policies.prediction import corrections, oracle, predictor, quantile, regression, trip, trust
