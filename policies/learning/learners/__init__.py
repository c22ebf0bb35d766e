"""What the algorithms share: the optimiser, the networks in JAX, minibatches, returns and the replay buffer."""
