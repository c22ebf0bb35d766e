"""Reinforcement learning: the Gymnasium environment, agents in the compiled loop, and algorithms that train them."""
