"""Setting up a replay, running it and reading its result."""
