"""The description of a machine that is more than a count of processors. It knows nothing of jobs."""
