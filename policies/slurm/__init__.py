"""Slurm's fair share, and its configuration files. The stages are `orders.multifactor` and `backfilling.slurm`."""
