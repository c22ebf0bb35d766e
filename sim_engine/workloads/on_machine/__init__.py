"""What a machine's description means for each job: its partition, nodes and limits, and whether it can ever start."""
