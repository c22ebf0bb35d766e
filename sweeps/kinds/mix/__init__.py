"""Jobs that share the flit-level network."""
