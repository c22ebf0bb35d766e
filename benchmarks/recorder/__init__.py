"""Record a real Slurm on a fast clock, so that replays have something to be compared with."""
