"""The built-in ways of choosing which waiting jobs start."""

from policies.backfilling import conservative, deadline, easy, greedy, preemptive, round_robin, slurm
