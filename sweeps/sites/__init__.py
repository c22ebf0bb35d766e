"""A site as a user names it: a log, a machine file and Slurm's own files."""
