"""Training the agents of a study: the rollouts of each update, the choice of a checkpoint, and held-out tests."""
