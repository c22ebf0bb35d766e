"""Studies as Slurm or PBS jobs."""
