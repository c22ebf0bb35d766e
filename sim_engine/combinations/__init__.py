"""Which stages, effects, machines and workloads can run together: the rules that parts declare, and their checker."""
