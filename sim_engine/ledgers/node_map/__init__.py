"""The ledger that keeps account of each node by name, chooses nodes as Slurm does, and books them whole."""
